//! Sources outside Kubernetes. None of them announces changes, so each look reads them.

mod containers;
mod files;
mod firewall;
mod kernel;
mod listing;
mod probe;
mod processes;
mod thrifty;
mod units;

use std::path::PathBuf;
use std::sync::Arc;

use soakloop_reports::model::Snapshot;
use soakloop_reports::model::text::escaped;

use self::kernel::Table;
use self::listing::Listing;
use self::thrifty::thrifty;
use super::Source;
use crate::keeper::StateDir;
use crate::process::Shell;
use crate::redact::Redactor;
use crate::settings::{Engine, Host};

/// What the sources need to know of their run.
pub struct Site {
    pub shell: Shell,
    pub state: StateDir,
    pub run_dir: PathBuf,
    /// For text that a report shows in pieces or as a name, where it is too late to redact it.
    /// It must learn nothing more, or the same text would read differently at two looks.
    pub redactor: Redactor,
}

/// The sources that `host` asks for. Processes that run now belong to the baseline.
pub fn sources(host: &Host, site: &Site) -> Vec<Arc<dyn Source>> {
    let mut sources = Vec::new();
    if host.processes {
        let sees_podman = host.containers == Some(Engine::Podman);
        sources.push(thrifty(processes::Processes::new(&site.state, sees_podman)));
    }
    if !host.files.is_empty() {
        sources.push(thrifty(files::Files::new(&host.files, site)));
    }
    if let Some(engine) = host.containers {
        let shell = site.shell.clone();
        sources.push(thrifty(containers::Containers { engine, images: host.images, shell }));
    }
    let tables =
        [(host.mounts, Table::Mounts), (host.links, Table::Links), (host.ports, Table::Ports)];
    sources.extend(tables.into_iter().filter(|(on, _)| *on).map(|(_, table)| thrifty(table)));
    sources.extend(host.firewall.then(|| thrifty(firewall::Firewall(site.shell.clone()))));
    sources.extend(host.units.then(|| thrifty(units::Units(site.shell.clone()))));
    sources.extend(host.probes.iter().map(|probe| thrifty(probe::Lines::new(probe, site))));
    sources
}

/// The reason why a source that only Linux has is blind elsewhere.
fn needs_linux() -> Result<(), String> {
    cfg!(target_os = "linux").then_some(()).ok_or_else(|| "observing this needs Linux".into())
}

/// Runs `read` off the runtime's threads. If it does not finish, `kinds` are unreadable.
async fn blocking(kinds: &[&str], read: impl FnOnce() -> Snapshot + Send + 'static) -> Snapshot {
    tokio::task::spawn_blocking(read).await.unwrap_or_else(|error| {
        let mut listing = Listing::new(Host::SOURCE);
        kinds.iter().for_each(|kind| listing.cannot_read(kind, error.to_string()));
        listing.into()
    })
}
