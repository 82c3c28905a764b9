//! An iteration's recorded history in words, ready to be drawn.

use chrono::{DateTime, Utc};

/// What happened to the objects of one iteration.
#[derive(Clone, Debug, Default)]
pub struct Timeline {
    /// Those that findings are about come first.
    pub lives: Vec<Lifetime>,
    /// What is missing, and why.
    pub gaps: Vec<String>,
}

/// One incarnation of one object.
#[derive(Clone, Debug, Default)]
pub struct Lifetime {
    /// Its kind, namespace and name.
    pub name: String,
    /// Whether a finding is about it.
    pub has_finding: bool,
    /// Absent if it is older than the iteration.
    pub created: Option<DateTime<Utc>>,
    /// Absent if it outlived the iteration.
    pub gone: Option<DateTime<Utc>>,
    /// In the order in which they were committed.
    pub changes: Vec<Change>,
}

/// One change to an object.
#[derive(Clone, Debug)]
pub struct Change {
    /// When.
    pub at: DateTime<Utc>,
    /// What, and by whom.
    pub words: String,
    /// Lines that begin with `+`, `-` or a space.
    pub diff: Vec<String>,
}
