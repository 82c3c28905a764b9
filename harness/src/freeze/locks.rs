//! Sets and lifts a run's locks. Each is on record from before it is asked for until it is gone.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use anyhow::{Context, bail};
use chrono::Utc;
use futures::future::join_all;
use soakloop_reports::model::Event;

use crate::attach::Attached;
use crate::cluster::{kubeconfig, lock};
use crate::drivers;
use crate::journal::Journal;
use crate::keeper::{ClusterRecord, Role, RunRecord, StateDir};

/// Locks the clusters that may be locked, and tells the journal how it went.
pub async fn set_locks(
    clusters: &[Arc<Attached>],
    state: &StateDir,
    record: &mut RunRecord,
    journal: &Journal,
) {
    let allowed = Vec::from_iter(clusters.iter().map(|cluster| match cluster.no_lock {
        Some(why) => bail!(why),
        None if !state.is_held() => bail!("the freeze could not be recorded"),
        None => fs::write(mark(&cluster.record.kubeconfig), "").context("it could not be recorded"),
    }));
    let marked = clusters.iter().filter(|it| is_marked(&it.record.kubeconfig));
    let locking = marked.map(|cluster| cluster.connection.context.clone()).collect();
    save_marks(clusters, state, record);
    journal.emit(Event::Freezing { locking });

    let (run, since) = (&record.id, Utc::now());
    let attempts = clusters.iter().zip(allowed).map(async |(cluster, allowed)| {
        allowed?;
        lock::lock(&cluster.connection.api, run, since).await
    });
    let (mut locked, mut unlocked) = (Vec::new(), Vec::new());
    for (attempt, cluster) in join_all(attempts).await.into_iter().zip(clusters) {
        let context = &cluster.connection.context;
        let Err(why) = attempt else {
            locked.push(context.clone());
            continue;
        };
        unlocked.push(format!("{context} is not locked: {why:#}"));
        if !why.is::<lock::PartlySet>() {
            let _ = unmark(&cluster.record.kubeconfig);
        }
    }
    if !unlocked.is_empty() {
        save_marks(clusters, state, record);
    }
    journal.emit(Event::Frozen { locked, unlocked });
}

/// Succeeds only when no cluster has the run's lock. A private cluster that is about to end, or has
/// ended, needs no unlocking.
pub async fn lift_locks(
    state: &StateDir,
    record: &mut RunRecord,
    private_too: bool,
) -> anyhow::Result<()> {
    let private_too = private_too && !state.keepers(|role| role == Role::Cluster).is_empty();
    let mut result = Ok(());
    for file in pinned_kubeconfigs(state, record)? {
        let recorded = record.clusters.iter_mut().find(|cluster| cluster.kubeconfig == file);
        let (is_locked, is_private) =
            recorded.as_ref().map_or((false, false), |it| (it.locked, it.is_private));
        let needs_unlock = (private_too || !is_private)
            && (is_locked
                || is_marked(&file)
                || state.is_held() && shows_lock(&file, &record.id).await);
        let lifted = if needs_unlock { unlock(&file, &record.id).await } else { Ok(()) };
        let name = file.parent().and_then(Path::file_name).unwrap_or_default().display();
        let lifted = lifted.and_then(|()| Ok(unmark(&file)?)).with_context(|| format!("cannot lift the lock on cluster {name}; try again when it answers, or if it is gone for good, delete {}", state.path().display()));
        recorded.into_iter().for_each(|cluster| cluster.locked = lifted.is_err());
        result = result.and(lifted);
    }
    // A record that still says `locked` only makes the next command ask again.
    let _ = state.save(record);
    result
}

/// One for each cluster of a loop. A run can be killed before it records one, so its folders count too.
pub fn pinned_kubeconfigs(state: &StateDir, record: &RunRecord) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::from_iter(record.clusters.iter().map(|it| it.kubeconfig.clone()));
    let folder = state.path().join("clusters");
    if folder.try_exists()? {
        for entry in
            fs::read_dir(&folder).with_context(|| format!("cannot read {}", folder.display()))?
        {
            let file = drivers::kubeconfig(&entry?.path());
            files.extend(Some(file).filter(|file| !files.contains(file)));
        }
    }
    Ok(files)
}

/// For `status` and `resume`. The marks are enough to lift the locks, so a failure changes nothing.
fn save_marks(clusters: &[Arc<Attached>], state: &StateDir, record: &mut RunRecord) {
    let recorded = clusters.iter().map(|cluster| {
        let locked = is_marked(&cluster.record.kubeconfig);
        ClusterRecord { locked, was_locked: locked, ..cluster.record.clone() }
    });
    record.clusters = recorded.collect();
    let _ = state.save(record);
}

/// The file that says that a cluster may be locked. It is empty, so that a full disk takes it.
fn mark(kubeconfig: &Path) -> PathBuf {
    kubeconfig.with_file_name("locked")
}

fn is_marked(kubeconfig: &Path) -> bool {
    mark(kubeconfig).try_exists().unwrap_or(true)
}

fn unmark(kubeconfig: &Path) -> io::Result<()> {
    if is_marked(kubeconfig) { fs::remove_file(mark(kubeconfig)) } else { Ok(()) }
}

/// Whether a cluster that is not on record as locked says otherwise.
async fn shows_lock(file: &Path, run: &str) -> bool {
    let holder = async { lock::holder(&kubeconfig::connect(file).await?.api).await };
    holder.await.is_ok_and(|holder| holder.is_some_and(|holder| holder.run == run))
}

async fn unlock(file: &Path, run: &str) -> anyhow::Result<()> {
    lock::unlock(&kubeconfig::connect(file).await?.api, Some(run)).await.map(drop)
}
