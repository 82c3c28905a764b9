//! The exit codes. CI jobs depend on them.

use soakloop_reports::model::Verdict;

use crate::runner::Refusal;
use crate::settings::ScenarioError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// The run was clean, or the command did its job.
    Done = 0,
    /// The software under test went wrong.
    Anomaly = 1,
    /// Bad arguments or a bad scenario. Nothing ran.
    BadInput = 2,
    /// soakloop could not see or write, or `setup` or `teardown` failed.
    Unknown = 3,
    /// A signal ended the run.
    Interrupted = 130,
}

impl From<Option<Verdict>> for Exit {
    fn from(verdict: Option<Verdict>) -> Self {
        match verdict {
            Some(Verdict::Clean) => Self::Done,
            Some(Verdict::Anomaly) => Self::Anomaly,
            Some(Verdict::Interrupted) => Self::Interrupted,
            Some(Verdict::Unknown) | None => Self::Unknown,
        }
    }
}

/// Marks an error as the user's to put right.
pub fn bad_input(error: impl Into<anyhow::Error>) -> anyhow::Error {
    Refusal(format!("{:#}", error.into())).into()
}

/// Prints an error, and returns its code.
pub fn report(error: &anyhow::Error) -> Exit {
    let text = format!("{error:#}");
    super::tell(&format!("error: {}\n", text.trim_end().trim_start_matches("error: ")));
    if error.is::<Refusal>() || error.is::<ScenarioError>() {
        Exit::BadInput
    } else {
        Exit::Unknown
    }
}
