//! `init`.

use anyhow::ensure;

use super::loop_args::InitArgs;
use super::{bad_input, print, quoted};
use crate::runner::Refusal;
use crate::scenario;

pub fn init(InitArgs { dir, flags }: &InitArgs) -> anyhow::Result<()> {
    let written = match flags.subject.subject() {
        Some(subject) => scenario::init_from_flags(dir, &subject, &flags.overrides()),
        None => {
            let why = "say what to loop, with --helm, --apply, or --up and --down; or pass no flag, for an example";
            let mut options = std::env::args_os().take_while(|arg| arg != "--");
            ensure!(
                !options.any(|arg| arg.as_encoded_bytes().starts_with(b"-")),
                Refusal(why.into())
            );
            scenario::init(dir)
        }
    };
    let path = written.map_err(bad_input)?;
    let more = flags
        .of_the_run_alone()
        .into_iter()
        .map(|(flag, value)| format!(" {flag} {}", quoted(&value)));
    let (shown, typed, more) = (path.display(), quoted(&path), String::from_iter(more));
    print(&format!("wrote {shown}\nrun it with: soakloop run {typed}{more}\n"));
    Ok(())
}
