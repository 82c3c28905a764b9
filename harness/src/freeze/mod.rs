//! What a frozen run holds, and how it is released: its locks, its processes and its private folder.

mod locks;
mod scrub;

use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use self::locks::set_locks;
use self::locks::{lift_locks, pinned_kubeconfigs};
pub use self::scrub::scrub;
use crate::cluster::{in_use, kubeconfig};
use crate::keeper::{Role, RunRecord, StateDir};
use crate::process::{GRACE, Process, Signaller, Unreached, blocking};
use crate::redact;

/// How long a keeper may take to exit after its last process has.
const KEEPER_EXIT: Duration = Duration::from_secs(2);

/// Lifts the run's locks and lets its held processes go on.
pub async fn thaw(state: &StateDir, record: &mut RunRecord) -> anyhow::Result<()> {
    // Processes that woke before the lock is gone would fail on it.
    lift_locks(state, record, true).await?;
    Ok(Signaller { sudo: record.sudo }.resume(&state.keepers(|_| true))?)
}

/// Lifts the run's locks and ends all that it owns. What fails can be tried again.
pub async fn stop(
    state: &StateDir,
    record: &mut RunRecord,
    is_scrubbed: bool,
) -> anyhow::Result<()> {
    let signaller = Signaller { sudo: record.sudo };
    // Held processes end under the lock, so that a script's exit trap does not uninstall anything.
    let steps = end_processes(state, |role| role != Role::Cluster, signaller, GRACE);
    let lifted = lift_locks(state, record, false).await;
    end_processes(state, |role| role == Role::Cluster, signaller, GRACE).and(steps)?;
    lifted?;
    release_leases(state, record).await;
    remove_finished_state(state, is_scrubbed);
    Ok(())
}

/// Like [`stop`], but keeps the private folder. With `keeps_setup`, what `setup` left running lives on.
pub async fn clear_for_resume(
    state: &StateDir,
    record: &mut RunRecord,
    keeps_setup: bool,
) -> anyhow::Result<()> {
    let signaller = Signaller { sudo: record.sudo };
    let mut ending = state.keepers(|role| role == Role::Step);
    ending.retain(|keeper| !(keeps_setup && state.is_in_baseline(*keeper)));
    ending.extend(state.keepers(|role| matches!(role, Role::Service | Role::Load)));
    end_keepers(&ending, signaller, GRACE)?;
    // A private cluster is unlocked once it has started again, unless that can be done now.
    if lift_locks(state, record, true).await.is_err() {
        lift_locks(state, record, false).await?;
    }
    end_processes(state, |role| role == Role::Cluster, signaller, GRACE)?;
    release_leases(state, record).await;
    state.take_killed_keepers();
    state.end_hold();
    Ok(())
}

/// Ends the processes of the `wanted` roles, and waits for their keepers.
pub fn end_processes(
    state: &StateDir,
    wanted: impl Fn(Role) -> bool,
    signaller: Signaller,
    grace: Duration,
) -> Result<(), Unreached> {
    end_keepers(&state.keepers(wanted), signaller, grace)
}

fn end_keepers(
    keepers: &[Process],
    signaller: Signaller,
    grace: Duration,
) -> Result<(), Unreached> {
    signaller.end(keepers, grace)?;
    let began = Instant::now();
    while keepers.iter().any(|keeper| keeper.is_alive()) && began.elapsed() < KEEPER_EXIT {
        blocking(|| std::thread::sleep(Duration::from_millis(2)));
    }
    Ok(())
}

/// Removes a finished run's private folder. If processes remain, or secrets in the run directory,
/// what `stop` needs to remove them stays.
pub fn remove_finished_state(state: &StateDir, is_scrubbed: bool) {
    if !is_scrubbed {
        state.remove_all_but(&["run.json", "keepers", "redaction.key", redact::SAVED]);
    } else if Process::descendants(&state.keepers(|_| true)).is_empty() {
        state.remove();
    } else {
        state.remove_all_but(&["run.json", "keepers"]);
    }
}

async fn release_leases(state: &StateDir, record: &RunRecord) {
    let is_private =
        |file: &PathBuf| record.clusters.iter().any(|it| it.is_private && it.kubeconfig == *file);
    for file in pinned_kubeconfigs(state, record).into_iter().flatten().filter(|it| !is_private(it))
    {
        if let Ok(connection) = kubeconfig::connect(&file).await {
            in_use::release(&connection.api, &record.id).await;
        }
    }
}
