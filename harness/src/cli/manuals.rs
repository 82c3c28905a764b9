//! `completions`, `man` and `schema`: what shells, `man` and editors read.

use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use super::args::Cli;
use super::print_whole;

/// The command line without the subcommands that only soakloop itself calls.
fn public() -> clap::Command {
    let all = Cli::command();
    let about = all.get_about().cloned().unwrap_or_default();
    let visible = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    clap::Command::new("soakloop")
        .version(env!("CARGO_PKG_VERSION"))
        .about(about)
        .subcommands(visible)
}

pub fn completions(shell: Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut public(), "soakloop", &mut script);
    print_whole(&String::from_utf8_lossy(&script))
}

/// One page, with a section for each subcommand.
pub fn man() -> anyhow::Result<()> {
    let (mut command, mut page) = (public().disable_help_subcommand(true), Vec::new());
    command.build();
    let top = Man::new(command.clone());
    top.render_title(&mut page)?;
    top.render_name_section(&mut page)?;
    top.render_synopsis_section(&mut page)?;
    for own in command.get_subcommands() {
        let (man, mut section) = (Man::new(own.clone()), Vec::new());
        man.render_synopsis_section(&mut section)?;
        man.render_description_section(&mut section)?;
        man.render_options_section(&mut section)?;
        let section = String::from_utf8_lossy(&section).replace("\n.SH ", "\n.SS ");
        page.extend(
            format!(".SH \"SOAKLOOP {}\"\n{section}", own.get_name().to_uppercase()).bytes(),
        );
    }
    page.extend(format!(".SH \"EXIT STATUS\"\n{}.\n", super::args::EXIT_CODES).bytes());
    print_whole(&String::from_utf8_lossy(&page))
}
