//! Adds to a phase's finding what the cluster was waiting for, and its cause.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use chrono::Utc;
use soakloop_reports::model::text::{count, one_line, shortened};
use soakloop_reports::model::{Consequence, Finding, FindingType, Id, Phase};
use walkdir::WalkDir;

use super::Runner;
use crate::judge::{Obstacle, cause, failed_tests};
use crate::logs::log_url;
use crate::process::blocking;
use crate::steps::Job;
use crate::text_file;

const OBSTACLES_SHOWN: usize = 8;
const LEFTOVERS_KEPT: usize = 100;
const LEFTOVERS_SHOWN: usize = 5;

/// The most that is read of a step's output, from its end, and of each JUnit file.
const OUTPUT_READ: u64 = 4 << 20;
const JUNIT_READ: u64 = 64 << 20;

/// The hold waits for this.
const LOG_TIMEOUT: Duration = Duration::from_secs(2);

/// How often the live line learns what the phase is waiting for.
const LOOK_EVERY: Duration = Duration::from_secs(2);

impl Runner<'_> {
    pub(super) async fn diagnose(&mut self, finding: &mut Finding, job: &Job) {
        let (phase, now, is_slow) = (finding.phase, Utc::now(), finding.type_ == FindingType::Slow);
        let output = blocking(|| job.output_of_step(OUTPUT_READ));
        let said = format!("{}\n{}", finding.message, finding.details.join("\n"));
        let (mut obstacles, mut lines) = self.observer.recorder.with_history(|history| {
            let slower = if is_slow { history.slower_than_usual(phase, now) } else { Vec::new() };
            (history.obstacles(phase, &said, now), slower)
        });
        if let Some(first) = obstacles.first_mut()
            && let Some(line) = self.last_log_line(first).await
        {
            first.words += &format!("; its log says: {line}");
        }
        // A command may fail for reasons of its own while something is still starting.
        let root =
            obstacles.first().filter(|it| it.is_fault || finding.type_ != FindingType::Failed);
        if !is_slow {
            let tests = blocking(|| self.tests_in_junit_files())
                .unwrap_or_else(|| failed_tests::in_output(&output));
            finding.cause =
                Some(cause::of_tests(&tests).or(root.map(|it| it.cause.clone())).unwrap_or_else(
                    || match finding.type_ == FindingType::Timeout {
                        true => "timed out".to_owned(),
                        false => cause::of_exit(&finding.message, &output),
                    },
                ));
            self.iteration.awaited.extend(
                obstacles
                    .iter()
                    .filter(|_| root.is_some())
                    .flat_map(|it| &it.chain)
                    .map(|id| (id.clone(), phase)),
            );
        }
        let headline =
            if lines.is_empty() { root.map(ToString::to_string) } else { Some(lines.remove(0)) };
        let others =
            obstacles.iter().map(ToString::to_string).filter(|it| Some(it) != headline.as_ref());
        lines.extend(others.clone().take(OBSTACLES_SHOWN));
        let more = others.count().saturating_sub(OBSTACLES_SHOWN);
        lines.extend((more > 0).then(|| format!("and {more} more that are not ready")));
        finding.message.extend(headline.map(|it| format!("; {it}")));
        lines.extend(self.note_leftovers(finding));
        finding.details.splice(..0, lines);
    }

    /// Lists what the iteration began with, and returns a line that says so.
    fn note_leftovers(&self, finding: &mut Finding) -> Option<String> {
        let all = self.observer.judge.leftovers();
        let leftover =
            |id: &&Id| Consequence { type_: FindingType::Leftover, id: Id::clone(id), uid: None };
        finding.began_with = all.iter().take(LEFTOVERS_KEPT).map(leftover).collect();
        let mut names: Vec<String> =
            all.iter().take(LEFTOVERS_SHOWN).map(ToString::to_string).collect();
        names.extend((all.len() > LEFTOVERS_SHOWN).then(|| "and more".into()));
        (!all.is_empty()).then(|| {
            format!(
                "the iteration began with {} of earlier ones, {}",
                count(all.len(), "leftover"),
                names.join(", ")
            )
        })
    }

    async fn last_log_line(&self, obstacle: &Obstacle) -> Option<String> {
        let (pod, (container, is_previous)) = obstacle.root().zip(obstacle.container.as_ref())?;
        let cluster = self.clusters.all().iter().find(|it| it.spec.name == *pod.source)?;
        let capabilities = cluster.driver().capabilities();
        let api = cluster
            .attached()
            .filter(|_| capabilities.runs_pods_here || !capabilities.is_private)?
            .connection
            .api
            .clone();
        let url = format!(
            "{}&previous={is_previous}&tailLines=5&limitBytes=65536",
            log_url(pod, container)
        );
        let log = tokio::time::timeout(LOG_TIMEOUT, api.get_as(&url, "*/*")).await.ok()?.ok()?;
        // It is redacted before it is cut, since half a secret would not be found.
        let log = self.worker.redactor.text(&String::from_utf8_lossy(&log)).to_string();
        Some(one_line(&shortened(log.lines().rfind(|line| !line.trim().is_empty())?, 300)))
    }

    fn tests_in_junit_files(&mut self) -> Option<BTreeSet<String>> {
        let failed = |path: &PathBuf| {
            let bytes = text_file::read_start(path, JUNIT_READ).unwrap_or_default();
            failed_tests::in_junit(&encoding_rs::UTF_8.decode(&bytes).0)
        };
        let tests: BTreeSet<_> = self.new_junit_files().iter().flat_map(failed).collect();
        (!tests.is_empty()).then_some(tests)
    }

    /// The iteration's XML files that were written since the last call.
    pub(super) fn new_junit_files(&mut self) -> Vec<PathBuf> {
        let all =
            WalkDir::new(self.worker.artifacts(self.machine.iteration())).into_iter().flatten();
        let files = all.filter(|it| {
            it.file_type().is_file() && it.path().extension().is_some_and(|it| it == "xml")
        });
        let stamped = files
            .map(|it| (it.path().to_owned(), it.metadata().ok().and_then(|it| it.modified().ok())));
        stamped
            .filter(|file| self.iteration.junit_files.insert(file.clone()))
            .map(|(path, _)| path)
            .collect()
    }

    /// Keeps the progress line told of what the phase is waiting for. It never returns.
    pub(super) async fn show_waiting(&self, phase: Phase) {
        if self.machine.iteration().is_none() || self.clusters.all().is_empty() {
            return std::future::pending().await;
        }
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let first = self
                .observer
                .recorder
                .peek(|history| history.obstacles(phase, "", Utc::now()).into_iter().next());
            self.worker.journal.show_waiting(first.map(|it| it.to_string()));
        }
    }

    /// Marks the findings about what a phase was waiting for when it failed, and puts them first.
    pub(super) fn link_to_failure(&self, findings: &mut [Finding]) {
        for finding in findings
            .iter_mut()
            .filter(|it| matches!(it.type_, FindingType::Leftover | FindingType::Stuck))
        {
            let phase = finding.ids().find_map(|id| self.iteration.awaited.get(&id).copied());
            finding.held_up = phase;
            finding
                .details
                .extend(phase.map(|phase| format!("this is what {phase} was waiting for")));
        }
        findings.sort_by_key(|finding| finding.held_up.is_none());
    }
}
