//! Releasing what a run holds: its locks, its processes and its private folder.

use std::time::{Duration, Instant};

use anyhow::Context;

use crate::cluster::{in_use, kubeconfig, lock};
use crate::embedded;
use crate::keeper::{Role, RunRecord, StateDir};
use crate::process::{GRACE, Process, Signaller, Unreached};

/// How long a keeper may take to exit after its last process has.
const KEEPER_EXIT: Duration = Duration::from_secs(2);

/// Lifts the run's locks and lets its held processes go on.
pub async fn thaw(state: &StateDir, record: &mut RunRecord) -> anyhow::Result<()> {
    // Processes that woke before the lock is gone would fail on it.
    lift_locks(state, record, true).await?;
    Ok(Signaller { sudo: record.sudo }.resume(&state.keepers(|_| true))?)
}

/// Lifts the run's locks and ends all that it owns. What fails can be tried again.
pub async fn stop(state: &StateDir, record: &mut RunRecord) -> anyhow::Result<()> {
    let signaller = Signaller { sudo: record.sudo };
    // Held processes end under the lock, so that a script's exit trap does not uninstall anything.
    let steps = end_processes(state, |role| role != Role::Cluster, signaller, GRACE);
    let lifted = lift_locks(state, record, false).await;
    end_processes(state, |role| role == Role::Cluster, signaller, GRACE).and(steps)?;
    lifted?;
    release_leases(state, record).await;
    state.remove();
    Ok(())
}

/// Like [`stop`], but keeps the private folder. With `keeps_setup`, what `setup` left running lives on.
pub async fn clear_for_resume(
    state: &StateDir,
    record: &mut RunRecord,
    keeps_setup: bool,
) -> anyhow::Result<()> {
    let signaller = Signaller { sudo: record.sudo };
    let mut doomed = state.keepers(|role| role == Role::Step);
    doomed.retain(|keeper| !(keeps_setup && state.is_excused(*keeper)));
    doomed.extend(state.keepers(|role| matches!(role, Role::Service | Role::Load)));
    end_keepers(&doomed, signaller, GRACE)?;
    // An embedded cluster is unlocked once it has started again, unless that can be done now.
    if lift_locks(state, record, true).await.is_err() {
        lift_locks(state, record, false).await?;
    }
    end_processes(state, |role| role == Role::Cluster, signaller, GRACE)?;
    release_leases(state, record).await;
    state.let_go();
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
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(())
}

/// Removes the private folder of a run that is over, but for what `stop` needs to find its processes.
pub fn tidy(state: &StateDir) {
    let keepers = state.keepers(|_| true);
    if Process::descendants(&keepers).is_empty() {
        return state.remove();
    }
    state.remove_all_but(&["run.json", "keepers"]);
}

/// An embedded cluster that is about to end, or has ended, needs no unlocking.
async fn lift_locks(
    state: &StateDir,
    record: &mut RunRecord,
    embedded_too: bool,
) -> anyhow::Result<()> {
    let embedded_too = embedded_too && !state.keepers(|role| role == Role::Cluster).is_empty();
    let mut result = Ok(());
    for cluster in record.clusters.iter_mut().filter(|cluster| cluster.locked) {
        let lifted = async {
            if embedded_too || !cluster.embedded {
                lock::unlock(
                    &kubeconfig::connect(&cluster.kubeconfig).await?.api,
                    Some(&record.id),
                )
                .await?;
            }
            anyhow::Ok(())
        };
        let lifted = lifted.await.with_context(|| format!("cannot lift the lock on cluster {}; try again when it answers, or if it is gone for good, delete {}", cluster.name, state.path().display()));
        cluster.locked = lifted.is_err();
        result = result.and(lifted);
    }
    state.save(record)?;
    result
}

async fn release_leases(state: &StateDir, record: &RunRecord) {
    // The folders tell, and not the record: a run can be killed between taking a Lease and recording it.
    let folders = std::fs::read_dir(state.path().join("clusters")).into_iter().flatten().flatten();
    for folder in folders.map(|entry| entry.path()).filter(|folder| !embedded::is_in(folder)) {
        if let Ok(connection) = kubeconfig::connect(&embedded::kubeconfig(&folder)).await {
            in_use::release(&connection.api, &record.id).await;
        }
    }
}
