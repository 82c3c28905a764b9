//! What a run does for GitHub Actions: a step summary, and annotations.

use std::io::Write;
use std::path::Path;
use std::sync::LazyLock;

use soakloop_reports::render;
use soakloop_reports::run::Run;

use super::{print, tell};

/// The word that turns workflow commands back on. Absent elsewhere than in GitHub Actions.
static TOKEN: LazyLock<Option<String>> = LazyLock::new(|| {
    let in_actions = std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true");
    in_actions.then(|| format!("{:032x}", rand::random::<u128>()))
});

/// Turns workflow commands off: a quoted line of a log could look like one.
pub fn begin() {
    TOKEN.iter().for_each(|token| print(&format!("::stop-commands::{token}\n")));
}

pub fn end(dir: &Path) {
    let summary = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty());
    let run = (summary.is_some() || TOKEN.is_some()).then(|| Run::load(dir).ok()).flatten();
    if let Some(token) = &*TOKEN {
        let annotations = run.as_ref().map(|run| render::annotations(&run.tally));
        print(&format!("::{token}::\n{}", annotations.unwrap_or_default()));
    }
    let Some((path, run)) = summary.zip(run) else { return };
    let file = std::fs::File::options().create(true).append(true).open(&path);
    if let Err(error) = file.and_then(|mut file| writeln!(file, "\n{}", render::markdown(&run))) {
        tell(&format!("warning: cannot write the step summary {}: {error}\n", path.display()));
    }
}
