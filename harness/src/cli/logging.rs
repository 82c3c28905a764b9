//! soakloop's own log, `soakloop.log` in the run directory.

use std::path::Path;

use tracing::Level;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::redact::{LogFile, Redactor};

/// Starts the log. Dropping the result writes out what is still queued.
pub fn start(run_dir: &Path, redactor: &Redactor) -> std::io::Result<WorkerGuard> {
    let file = LogFile::open(&run_dir.join("soakloop.log"), redactor)?;
    // By default the writer drops lines when its queue is full, and sets aside megabytes for it.
    let (writer, guard) =
        NonBlockingBuilder::default().lossy(false).buffered_lines_limit(1024).finish(file);
    let wanted = std::env::var("SOAKLOOP_LOG").ok().and_then(|targets| targets.parse().ok());
    let targets = wanted.unwrap_or_else(|| Targets::new().with_target("soakloop", Level::DEBUG));
    let layer = tracing_subscriber::fmt::layer().with_ansi(false).with_writer(writer);
    let _ = tracing_subscriber::registry().with(layer).with(targets).try_init();
    Ok(guard)
}
