//! A run's private folder: what it owns, and all that must not be uploaded with the run directory.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::protocol::Role;
use crate::process::{Process, boot_id, control_groups, own_trouble, remove_tree};

/// The file that holds a [`RunRecord`].
const RECORD: &str = "run.json";

/// What later commands need to know of a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunRecord {
    pub id: String,
    pub scenario: String,
    pub run_dir: PathBuf,
    pub runner: Process,
    /// The boot in which `runner` started.
    pub boot: String,
    pub sudo: bool,
    pub clusters: Vec<ClusterRecord>,
}

impl RunRecord {
    pub fn is_running(&self) -> bool {
        self.boot == boot_id() && self.runner.is_alive()
    }
}

/// A cluster that a run may have locked.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClusterRecord {
    pub name: String,
    pub kubeconfig: PathBuf,
    /// Whether it ends with the run. The renamed keys keep earlier releases' records readable.
    #[serde(rename = "embedded")]
    pub is_private: bool,
    #[serde(rename = "transient")]
    pub comes_and_goes: bool,
    /// Set before the lock is asked for, so that a run killed in between is still released.
    pub locked: bool,
    /// Set together with `locked`, and not cleared by `thaw`.
    pub was_locked: bool,
}

/// The private folder of one run.
#[derive(Clone, Debug)]
pub struct StateDir(pub(super) PathBuf);

impl StateDir {
    /// Makes the folder for one of a run's loops, which are numbered from 1.
    pub fn create(run: &str, worker: u64) -> anyhow::Result<Self> {
        let path =
            root()?.join(if worker == 1 { run.to_owned() } else { format!("{run}.{worker}") });
        make_private(&path.join("keepers"))
            .with_context(|| format!("cannot create {}", path.display()))?;
        Ok(Self(path))
    }

    /// The folders of this user's runs that still own something, oldest first.
    pub fn all() -> anyhow::Result<Vec<Self>> {
        let entries = fs::read_dir(root()?)?.map(|entry| Ok(Self(entry?.path())));
        let mut all = entries.collect::<io::Result<Vec<_>>>()?;
        all.retain(|state| state.has(RECORD));
        all.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(all)
    }

    /// The folders of one run's loops, with their records.
    pub fn of_run(id: &str) -> anyhow::Result<Vec<(Self, RunRecord)>> {
        let its =
            Self::all()?.into_iter().filter(|state| state.0.file_prefix() == Some(id.as_ref()));
        its.filter_map(|state| state.record().map(|record| Some((state, record?))).transpose())
            .collect()
    }

    /// Absent if the run has ended meanwhile.
    pub fn record(&self) -> anyhow::Result<Option<RunRecord>> {
        self.load(RECORD).with_context(|| {
            format!("cannot tell what a run owns; lift any lock with `soakloop thaw --context`, and delete {}", self.0.display())
        })
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.join(name).exists()
    }

    pub fn discard(&self, name: &str) {
        let _ = fs::remove_file(self.0.join(name));
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Makes a folder inside this one.
    pub fn folder(&self, relative: impl AsRef<Path>) -> io::Result<PathBuf> {
        let path = self.0.join(relative);
        make_private(&path).map(|()| path)
    }

    pub fn save(&self, record: &RunRecord) -> io::Result<()> {
        self.replace(RECORD, record)
    }

    /// Writes one of its files as JSON, in one rename.
    pub fn replace(&self, name: &str, value: &impl Serialize) -> io::Result<()> {
        let draft = self.0.join(format!("{name}.new"));
        let mut file = io::BufWriter::new(fs::File::create(&draft)?);
        serde_json::to_writer(&mut file, value)?;
        // Without the sync, a power cut can leave an empty file under the final name.
        file.into_inner()?.sync_data()?;
        fs::rename(draft, self.0.join(name))
    }

    pub fn load<T: DeserializeOwned>(&self, name: &str) -> anyhow::Result<Option<T>> {
        load(&self.0.join(name))
    }

    /// The key for this run's redaction marks. The first call stores `fresh` as that key.
    pub fn redaction_key(&self, fresh: &[u8]) -> io::Result<Vec<u8>> {
        let path = self.0.join("redaction.key");
        if !path.exists() {
            fs::write(&path, fresh)?;
        }
        fs::read(path)
    }

    /// From now on the keepers leave their processes alone when the run exits.
    pub fn hold(&self) -> io::Result<()> {
        fs::write(self.0.join("held"), "")
    }

    pub fn end_hold(&self) {
        self.discard("held");
    }

    pub fn is_held(&self) -> bool {
        self.has("held")
    }

    /// The living keepers whose role is `wanted`.
    pub fn keepers(&self, wanted: impl Fn(Role) -> bool) -> Vec<Process> {
        let recorded = self.recorded_keepers().into_iter();
        recorded
            .filter(|(keeper, role)| wanted(*role) && keeper.is_alive())
            .map(|it| it.0)
            .collect()
    }

    /// Takes the keepers that were killed off the record, and says whether there were any. One that
    /// ends by itself has removed its file before.
    pub fn take_killed_keepers(&self) -> bool {
        let ended = self.recorded_keepers().into_iter().filter(|(keeper, _)| !keeper.is_alive());
        ended
            .filter(|(keeper, role)| fs::remove_file(self.keeper_file(*keeper, *role)).is_ok())
            .count()
            > 0
    }

    fn recorded_keepers(&self) -> Vec<(Process, Role)> {
        let folder = self.0.join("keepers");
        let entries = fs::read_dir(&folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let entries = entries.inspect_err(|error| {
            // The folder goes when its run has ended.
            if error.kind() != io::ErrorKind::NotFound {
                own_trouble::report(format!("cannot read {}: {error}", folder.display()));
            }
        });
        let boot = boot_id();
        let parse = |name: &str| {
            let [pid, started, role, of] = *name.splitn(4, '_').collect::<Vec<_>>() else {
                return None;
            };
            let keeper = Process { pid: pid.parse().ok()?, started: started.parse().ok()? };
            (of == boot).then_some((keeper, serde_json::from_value(role.into()).ok()?))
        };
        entries.iter().flatten().filter_map(|entry| parse(entry.file_name().to_str()?)).collect()
    }

    /// Counts these keepers' processes, present and future, as part of the baseline.
    pub fn add_to_baseline(&self, keepers: &[Process]) -> io::Result<()> {
        keepers.iter().try_for_each(|Process { pid, started }| {
            fs::write(self.folder("excused")?.join(format!("{pid}-{started}")), "")
        })
    }

    pub fn is_in_baseline(&self, keeper: Process) -> bool {
        self.0.join(format!("excused/{}-{}", keeper.pid, keeper.started)).exists()
    }

    pub(super) fn add_keeper(&self, keeper: Process, role: Role) -> io::Result<()> {
        fs::write(self.keeper_file(keeper, role), "")
    }

    pub(super) fn remove_keeper(&self, keeper: Process, role: Role) {
        let _ = fs::remove_file(self.keeper_file(keeper, role));
    }

    pub fn remove_all_but(&self, kept: &[&str]) {
        for cluster in fs::read_dir(self.0.join("clusters")).into_iter().flatten().flatten() {
            if let Err(error) = control_groups::remove(&cluster.path()) {
                tracing::warn!("cannot remove a node's control groups: {error}");
            }
        }
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        for entry in entries.filter(|entry| kept.iter().all(|kept| entry.file_name() != *kept)) {
            let _ = remove_tree(&entry.path());
        }
    }

    /// Deletes the folder, credentials and cluster data included.
    pub fn remove(&self) {
        // The record goes last, so that `stop` still finds the rest if this is killed halfway.
        self.remove_all_but(&[RECORD]);
        if let Err(error) = fs::remove_dir_all(&self.0) {
            tracing::warn!("cannot remove {}: {error}", self.0.display());
        }
    }

    /// The file is empty and its name holds the data, so that `down` can start on a full disk.
    fn keeper_file(&self, Process { pid, started }: Process, role: Role) -> PathBuf {
        self.0.join(format!("keepers/{pid}_{started}_{role:?}_{}", boot_id()))
    }
}

/// Reads a JSON file that soakloop wrote. Only one that does not exist is absent.
pub fn load<T: DeserializeOwned>(path: &Path) -> anyhow::Result<Option<T>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        read => read.with_context(|| format!("cannot read {}", path.display()))?,
    };
    serde_json::from_slice(&bytes)
        .map(Some)
        .with_context(|| format!("{} is damaged", path.display()))
}

fn make_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn root() -> anyhow::Result<PathBuf> {
    let variable =
        |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if let Some(chosen) = variable("SOAKLOOP_STATE_DIR") {
        make_private(&chosen)
            .with_context(|| format!("cannot create SOAKLOOP_STATE_DIR, {}", chosen.display()))?;
        return Ok(std::path::absolute(chosen)?);
    }
    let usual = variable("XDG_STATE_HOME").or_else(|| Some(variable("HOME")?.join(".local/state")));
    let usual = usual.map(|base| base.join("soakloop"));
    if let Some(usual) = usual.filter(|path| path.is_absolute() && make_private(path).is_ok()) {
        return Ok(usual);
    }
    // Containers often run as a user with no home.
    let uid = rustix::process::getuid().as_raw();
    let fallback = std::env::temp_dir().join(format!("soakloop-{uid}"));
    let ours = make_private(&fallback)
        .and_then(|()| fs::symlink_metadata(&fallback))
        .is_ok_and(|made| made.is_dir() && made.uid() == uid);
    ensure!(ours, "found no private folder for credentials; set SOAKLOOP_STATE_DIR to one");
    Ok(fallback)
}
