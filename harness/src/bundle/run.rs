//! What a bundle takes from the run itself.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};
use soakloop_reports::model::Finding;

use super::archive::Archive;
use super::files;
use crate::journal::{AUDIT, HISTORY};
use crate::logs::SavedLog;
use crate::redact::Document;

/// The size and time for a folder of logs or artifacts.
pub const FOLDER_LIMIT: u64 = 128 << 20;
pub const FOLDER_TIME: Duration = Duration::from_secs(60);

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
    /// One line for each departure from the baseline.
    pub difference: Vec<String>,
    /// The run's processes, from [`super::process_tree`].
    pub processes: String,
    pub pod_logs: Vec<SavedLog>,
    /// The folders that `setup` and the iteration had as `SOAKLOOP_ARTIFACTS`.
    pub artifacts: (PathBuf, Option<PathBuf>),
}

impl Run<'_> {
    /// Returns what the manifest says of the run.
    pub(super) async fn collect(&self, archive: &mut Archive<'_>) -> io::Result<Value> {
        archive.json("findings.json", Document::Finding, serde_json::to_value(&self.findings)?)?;
        archive.text(
            "difference.txt",
            &self.difference.iter().map(|line| format!("{line}\n")).collect::<String>(),
        )?;
        archive.text("host/processes.txt", &self.processes)?;
        let own = self.iteration.as_ref().map(|(_, folder)| folder.as_path());
        let passing = self.passing.as_ref().map(|(_, folder)| folder.as_path());
        let (setup_artifacts, artifacts) = &self.artifacts;
        let groups = [
            ("logs", logs_in(own)),
            (
                "logs/run",
                logs_in(Some(self.dir))
                    .into_iter()
                    .chain(logs_in(self.worker.as_deref()))
                    .collect(),
            ),
            ("logs/passing", logs_in(passing)),
            ("artifacts", artifacts.iter().filter(|folder| folder.exists()).cloned().collect()),
            (
                "artifacts/setup",
                setup_artifacts.exists().then(|| setup_artifacts.clone()).into_iter().collect(),
            ),
        ];
        for (to, paths) in groups {
            files::collect(archive, to, &paths, FOLDER_LIMIT, FOLDER_TIME).await?;
        }
        for (number, folder) in self.iteration.iter().chain(&self.passing) {
            archive.json_lines(
                &format!("history/iteration-{number}.jsonl"),
                Document::HistoryLine,
                &folder.join(HISTORY),
            )?;
            archive.json_lines(
                &format!("history/audit-{number}.jsonl"),
                Document::AuditLine,
                &folder.join(AUDIT),
            )?;
        }
        let number =
            |iteration: &Option<(u64, PathBuf)>| iteration.as_ref().map(|(number, _)| *number);
        Ok(
            json!({"run": self.id, "seed": self.seed, "iteration": number(&self.iteration), "passing_iteration": number(&self.passing)}),
        )
    }
}

fn logs_in(folder: Option<&Path>) -> Vec<PathBuf> {
    let entries = folder.and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
    entries
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|ending| ending == "log"))
        .collect()
}
