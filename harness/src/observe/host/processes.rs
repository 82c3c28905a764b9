//! The processes that the iterations started. Their keepers adopt them however they detach.

use std::collections::HashMap;
use std::thread::sleep;
use std::time::Duration;

use serde_json::json;
use soakloop_reports::model::{Owner, Snapshot};

use super::listing::{Listing, owner};
use super::{Polled, escaped, on_thread};
use crate::keeper::{Role, StateDir};
use crate::observe::Source;
use crate::process::{Process, ProcessInfo};
use crate::settings::Host;

const KIND: &str = "Process";

/// What podman runs for as long as a container does, by the 15 bytes of a name that Linux keeps.
const PODMAN_HELPERS: [&str; 7] = [
    "conmon",
    "slirp4netns",
    "pasta",
    "pasta.avx2",
    "rootlessport",
    "fuse-overlayfs",
    "aardvark-dns",
];

/// A keeper exits within about this long of its last process.
const KEEPER_EXIT: Duration = Duration::from_millis(1);

/// How often the list is read while a keeper lives and nothing shows below it.
const MOST_READINGS: usize = 50;

/// Arguments after this many bytes are left out of a command line.
const COMMAND_BYTES: usize = 400;

#[derive(Clone)]
struct Processes {
    state: StateDir,
    /// Whether podman's containers are observed, and so stand for their helpers.
    sees_podman: bool,
}

pub fn source(state: &StateDir, sees_podman: bool) -> impl Source + use<> {
    let linux = cfg!(target_os = "linux");
    let description =
        if linux { "processes left running" } else { "no processes (that needs Linux)" };
    let processes = Processes { state: state.clone(), sees_podman };
    let mut source = Polled::new(description, processes, Processes::read);
    source.is_inert = |processes| processes.keepers().is_empty();
    source
}

impl Processes {
    /// Only Linux lets a keeper adopt orphans.
    fn keepers(&self) -> Vec<Process> {
        let mut keepers = self.state.keepers(|role| {
            matches!(role, Role::Step | Role::Service) && cfg!(target_os = "linux")
        });
        keepers.retain(|keeper| !self.state.is_in_baseline(*keeper));
        keepers
    }

    /// A process that forks and exits while the list is read hides its child from that reading.
    /// Only its keeper's exit proves that nothing is left. Also returns whether the list is proved whole.
    fn descendants(&self) -> (Vec<ProcessInfo>, bool) {
        let mut found = Vec::new();
        for _ in 0..MOST_READINGS {
            sleep(KEEPER_EXIT);
            let keepers = self.keepers();
            found = Process::descendants(&keepers);
            if keepers.iter().all(|keeper| found.iter().any(|seen| seen.parent == keeper.pid)) {
                return (found, true);
            }
        }
        (found, false)
    }

    async fn read(self) -> Snapshot {
        if self.keepers().is_empty() {
            return Snapshot::default();
        }
        let read = move || {
            // A process that a freeze has suspended had no chance to end, so it is no leftover.
            let is_held = self.state.is_held();
            let (mut found, is_whole) = self.descendants();
            found.retain(|seen| !(is_held && seen.stopped));
            let found = found.into_iter().map(|seen| (command_line(&seen), seen));
            let mut listing = list(found, self.sees_podman);
            if !is_whole {
                let why =
                    "a command has left a process that does not show in /proc, as under `hidepid`";
                listing.cannot_read(KIND, why.into());
            }
            listing.snapshot
        };
        on_thread(&[KIND], read).await
    }
}

/// Takes processes with their command lines, parents before their children.
fn list(found: impl Iterator<Item = (String, ProcessInfo)>, sees_podman: bool) -> Listing {
    let mut listing = Listing::new(Host::SOURCE);
    // A process that is left out stands here as `None`, and hides its children too.
    let mut parents: HashMap<i32, Option<Owner>> = HashMap::new();
    for (command, seen) in found {
        let Process { pid, started } = seen.process;
        let parent = parents.get(&seen.parent).cloned();
        let is_helper = sees_podman && PODMAN_HELPERS.contains(&seen.name.as_str());
        if is_helper || is_pause(&seen.name, &command) || parent == Some(None) {
            parents.insert(pid, None);
            continue;
        }
        let (name, uid) = (format!("{}[{pid}]", seen.name), format!("{pid}-{started}"));
        parents.insert(pid, Some(owner(KIND, &name, &uid)));
        let mut resource = listing.resource(KIND, &name, &json!({"summary": command}));
        resource.uid = Some(uid);
        resource.owners.extend(parent.flatten());
        listing.push(resource);
    }
    listing
}

/// Rootless podman's first call leaves a process that holds its user namespace open, on purpose.
fn is_pause(name: &str, command: &str) -> bool {
    name == "podman pause" || (name == "catatonit" && command.ends_with(" -P"))
}

/// Leaves out whole arguments only, because a secret that was cut in two would not be redacted.
fn command_line(seen: &ProcessInfo) -> String {
    let bytes = std::fs::read(format!("/proc/{}/cmdline", seen.process.pid)).unwrap_or_default();
    let mut words = Vec::new();
    let mut length = 0;
    for word in bytes.split(|byte| *byte == 0).filter(|word| !word.is_empty()) {
        length += word.len();
        if length > COMMAND_BYTES {
            words.push("...".to_owned());
            break;
        }
        words.push(escaped(word));
    }
    if words.is_empty() { seen.name.clone() } else { words.join(" ") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn podmans_helpers_count_only_while_its_containers_are_not_observed() {
        let found = [(2, 1, "catatonit -P"), (3, 1, "conmon -c x"), (4, 3, "nginx")].map(
            |(pid, parent, command)| {
                let name = command.split(' ').next().unwrap().to_owned();
                let process = Process { pid, started: 0 };
                (command.to_owned(), ProcessInfo { process, parent, name, stopped: false })
            },
        );
        assert!(list(found.iter().cloned(), true).lines().is_empty());
        assert_eq!(
            list(found.into_iter(), false).lines(),
            [
                r#"Process conmon[3] {"summary":"conmon -c x"}"#,
                r#"Process nginx[4] < conmon[3] {"summary":"nginx"}"#
            ]
        );
    }
}
