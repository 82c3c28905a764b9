//! The `run` step.

use std::path::Path;
use std::time::Instant;

use soakloop_reports::model::text::{count, shortened};

use super::kind::{Kind, Site};
use crate::settings::{Checked, Command, Context, Key, Spanned, commands};

/// A program and its arguments. A command written as a string arrives wrapped in a shell.
#[derive(Clone, Debug)]
pub struct Run {
    pub argv: Vec<String>,
}

impl Kind for Run {
    type Raw = Command;
    const IS_LOCAL: bool = true;

    fn parse(cx: &mut Context, key: &Spanned<Command>, _: &Key<String>) -> Checked<Self> {
        Ok(Self { argv: commands::build(cx, key)? })
    }

    fn describe(&self, _: &Path) -> String {
        format!("run {}", first_line(&self.argv))
    }

    async fn act(&self, site: &Site<'_>) -> anyhow::Result<Instant> {
        site.job.run_command(self.argv.clone(), site.cluster).await
    }
}

/// The first line of a command, without the shell around it.
pub fn first_line(argv: &[String]) -> String {
    let text = match argv {
        [shell, flags, script] if shell.ends_with("sh") && ["-c", "-ec"].contains(&&**flags) => {
            script.clone()
        }
        _ => argv.join(" "),
    };
    let mut lines = text.trim().lines();
    let first = shortened(lines.next().unwrap_or_default(), 80);
    match lines.count() {
        0 => first.into_owned(),
        more => format!("{first} (and {})", count(more, "more line")),
    }
}
