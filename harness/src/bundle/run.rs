//! What a bundle takes from the run itself.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use soakloop_reports::model::Finding;

use super::archive::Archive;
use super::files;
use crate::journal::{AUDIT, HISTORY};
use crate::logs::SavedLog;
use crate::redact::Document;

pub struct Run<'a> {
    pub id: &'a str,
    pub seed: u64,
    pub dir: &'a Path,
    /// The folder with the logs of this loop's `setup`, in a run that has several loops.
    pub worker: Option<PathBuf>,
    /// The iteration's number and folder. There is none before the first.
    pub iteration: Option<(u64, PathBuf)>,
    /// The latest iteration that passed, likewise.
    pub passing: Option<(u64, PathBuf)>,
    pub findings: Vec<Finding>,
    /// Present if the bundle only repeats a fault.
    pub repeat: Option<Repeat>,
    /// One line for each departure from the baseline.
    pub difference: Vec<String>,
    /// The run's processes, from [`super::process_tree`].
    pub processes: String,
    pub pod_logs: Vec<SavedLog>,
    /// The folders that `setup` and the iteration had as `SOAKLOOP_ARTIFACTS`.
    pub artifacts: (PathBuf, Option<PathBuf>),
}

/// What keeps a bundle cheap when earlier ones have shown its faults.
pub struct Repeat {
    /// The uids of the objects that may be abridged, the latest first.
    pub earlier_leftovers: Vec<String>,
    /// As an earlier bundle has them. Starting the tools takes as long as all the rest.
    pub versions: Option<String>,
}

impl Run<'_> {
    /// Returns what the manifest says of the run.
    pub(super) async fn collect(&self, archive: &mut Archive<'_>) -> io::Result<Value> {
        archive.json("findings.json", Document::Finding, serde_json::to_value(&self.findings)?)?;
        let difference: String = self.difference.iter().map(|line| format!("{line}\n")).collect();
        archive.text("difference.txt", difference)?;
        archive.text("host/processes.txt", &self.processes)?;
        let (own, passing) = (self.iteration.as_ref(), self.passing.as_ref());
        let (setup_artifacts, artifacts) = &self.artifacts;
        let groups = [
            ("logs", logs_in(own.map(|(_, folder)| &**folder))),
            ("logs/run", [logs_in(Some(self.dir)), logs_in(self.worker.as_deref())].concat()),
            ("logs/passing", logs_in(passing.map(|(_, folder)| &**folder))),
            ("artifacts", if_present(artifacts.as_ref())),
            ("artifacts/setup", if_present(Some(setup_artifacts))),
        ];
        for (to, paths) in groups {
            files::collect_own(archive, to, &paths).await?;
        }
        for (number, folder) in own.into_iter().chain(passing) {
            let path = |stem| format!("history/{stem}-{number}.jsonl");
            archive.json_lines(&path("iteration"), Document::HistoryLine, &folder.join(HISTORY))?;
            archive.json_lines(&path("audit"), Document::AuditLine, &folder.join(AUDIT))?;
        }
        let [own, passing] = [own, passing].map(|iteration| iteration.map(|(number, _)| number));
        Ok(
            json!({"run": self.id, "seed": self.seed, "iteration": own, "passing_iteration": passing}),
        )
    }
}

fn if_present(folder: Option<&PathBuf>) -> Vec<PathBuf> {
    Vec::from_iter(folder.filter(|folder| folder.exists()).cloned())
}

fn logs_in(folder: Option<&Path>) -> Vec<PathBuf> {
    let entries = folder.and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
    let is_log = |path: &PathBuf| path.extension().is_some_and(|ending| ending == "log");
    entries.map(|entry| entry.path()).filter(is_log).collect()
}
