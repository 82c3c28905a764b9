//! Sources outside Kubernetes. None of them announces changes, so each look reads them.

mod attributes;
mod containers;
mod files;
mod firewall;
mod kernel;
mod listing;
pub mod node_files;
mod polled;
mod probe;
mod processes;
mod routes;
mod units;

use std::path::PathBuf;
use std::sync::Arc;

use soakloop_reports::model::Snapshot;
use soakloop_reports::model::text::escaped;

use self::listing::Listing;
use self::polled::Polled;
use super::Source;
use crate::keeper::StateDir;
use crate::process::{Failure, Shell};
use crate::redact::Redactor;
use crate::settings::{Engine, Host};

/// What the sources need from their run.
pub struct RunContext {
    pub shell: Shell,
    pub state: StateDir,
    pub run_dir: PathBuf,
    /// For text that a report shows in pieces or as a name, where it is too late to redact it.
    /// It must learn nothing more, or the same text would read differently at two looks.
    pub redactor: Redactor,
}

/// The sources that `host` asks for. Processes that run now belong to the baseline.
pub fn sources(host: &Host, run: &RunContext) -> Vec<Arc<dyn Source>> {
    let mut sources: Vec<Arc<dyn Source>> = Vec::new();
    if host.processes {
        let sees_podman = host.containers == Some(Engine::Podman);
        sources.push(Arc::new(processes::source(&run.state, sees_podman)));
    }
    if !host.files.is_empty() {
        sources.push(Arc::new(files::source(&host.files, run)));
    }
    if let Some(engine) = host.containers {
        sources.push(Arc::new(containers::source(engine, host.images, &run.shell)));
    }
    for table in kernel::tables(host) {
        sources.push(Arc::new(Polled::new(table.description, table, kernel::read)));
    }
    if host.routes {
        sources.push(Arc::new(Polled::new("routes", run.shell.clone(), routes::read)));
    }
    if host.firewall {
        sources.push(Arc::new(Polled::new("firewall rules", run.shell.clone(), firewall::read)));
    }
    if host.units {
        sources.push(Arc::new(Polled::new("systemd units", run.shell.clone(), units::read)));
    }
    sources.extend(host.probes.iter().map(|probe| Arc::new(probe::source(probe, run)) as _));
    sources
}

/// The reason why a source that only Linux has is blind elsewhere.
fn needs_linux() -> Result<(), Failure> {
    let elsewhere = || Failure::Other("observing this needs Linux".into());
    cfg!(target_os = "linux").then_some(()).ok_or_else(elsewhere)
}

/// Runs `read` off the runtime's threads. If it does not finish, `kinds` are unreadable.
async fn on_thread(kinds: &[&str], read: impl FnOnce() -> Snapshot + Send + 'static) -> Snapshot {
    tokio::task::spawn_blocking(read).await.unwrap_or_else(|error| {
        let mut listing = Listing::new(Host::SOURCE);
        kinds.iter().for_each(|kind| listing.cannot_read(kind, error.to_string()));
        listing.snapshot
    })
}
