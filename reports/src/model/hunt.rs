//! What provocations and hunts add to a run: stories, coverage and reproductions.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

/// One line of what happened around a provocation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moment {
    /// Absent for a line that sums up.
    pub at: Option<DateTime<Utc>>,
    /// The line.
    pub text: String,
    /// Whether it is soakloop's doing.
    pub is_provocation: bool,
}

/// How far a hunt has come with the candidates of one pattern.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    /// What one of them is called, such as `crash point`.
    pub pattern: String,
    /// Those that have acted.
    pub covered: usize,
    /// Those that were given up, because they never matched anything.
    pub missed: usize,
    /// All that the hunt means to try.
    pub total: usize,
}

/// A file of provocations that a hunt has written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reproduction {
    /// Its name in the run directory.
    #[serde(default = "first_file")]
    pub file: String,
    /// The provocations in it.
    pub provocations: Vec<String>,
    /// How many trials of them failed in the same way.
    pub hits: u64,
    /// How many there were.
    pub trials: u64,
    /// The signatures and causes that it brings on.
    #[serde(default)]
    pub faults: Vec<String>,
    /// Whether the hunt is done with it.
    #[serde(default)]
    pub is_final: bool,
}

impl Reproduction {
    /// The name of the file for a hunt's fault of this number, from 1.
    pub fn file(number: usize) -> String {
        if number == 1 { "repro.toml".into() } else { format!("repro-{number}.toml") }
    }
}

fn first_file() -> String {
    Reproduction::file(1)
}
