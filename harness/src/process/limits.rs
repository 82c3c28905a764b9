//! The limits that soakloop inherits from its shell.

use std::sync::OnceLock;

use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

/// Each watched kind takes a connection. macOS refuses more than its `OPEN_MAX`.
const WANTED_FILES: u64 = if cfg!(target_os = "macos") { 10_240 } else { 65_536 };

static INHERITED_FILES: OnceLock<Option<u64>> = OnceLock::new();

/// Raises the limit on open files as far as is allowed.
pub fn raise_open_files() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    INHERITED_FILES.get_or_init(|| current);
    let wanted = WANTED_FILES.min(maximum.unwrap_or(u64::MAX));
    if current.is_some_and(|current| current < wanted) {
        set_open_files(wanted);
    }
}

/// The limit as it was. The software under test gets it back, so that it runs as it would by hand.
pub fn inherited_open_files() -> Option<u64> {
    *INHERITED_FILES.get()?
}

/// If this fails, the limit stays as it is.
pub fn set_open_files(limit: u64) {
    let _ =
        setrlimit(Resource::Nofile, Rlimit { current: Some(limit), ..getrlimit(Resource::Nofile) });
}

/// Makes a write past `ulimit -f` fail, where it would end the process. Children are not affected.
pub fn survive_large_files() -> std::io::Result<()> {
    signal(SignalKind::from_raw(Signal::XFSZ.as_raw())).map(drop)
}
