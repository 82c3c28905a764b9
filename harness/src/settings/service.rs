//! What a `start` step says of its service.

use std::time::Duration;

use regex::bytes::Regex;

/// A command that runs in the background.
#[derive(Clone, Debug)]
pub struct Service {
    /// Safe in a file name.
    pub name: String,
    pub argv: Vec<String>,
    pub ready: Option<Ready>,
    /// If absent, only the phase's timeout applies.
    pub timeout: Option<Duration>,
}

/// How to tell that a service is ready.
#[derive(Clone, Debug)]
pub enum Ready {
    Port(u16),
    Log(Regex),
    Run(Vec<String>),
}
