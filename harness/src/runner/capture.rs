//! Gathers what the run knows for a bundle.

use soakloop_reports::model::Finding;
use soakloop_reports::render;
use soakloop_reports::tally::Tally;

use super::{Runner, folder_name};
use crate::bundle::{self, Request};
use crate::diverge;
use crate::keeper::Role;
use crate::observe::Look;
use crate::process::blocking;
use crate::record::playback;

/// Comparing a larger history with the passing ones would keep the collectors waiting for seconds.
const LARGEST_COMPARED: u64 = 4 << 20;

impl Runner<'_> {
    /// Returns false if a bundle was due and could not be written.
    pub(super) async fn capture(&mut self) -> bool {
        if self.planner.policy().captures_first_only
            && !self.iteration.plan.wants_bundle
            && self.has_happened_before()
        {
            return true;
        }
        let processes = self.processes();
        self.observer.catch_up();
        self.iteration.simulated.record(&self.clusters, &self.worker.journal);
        let (Self { worker, observer, .. }, iteration) = (&*self, self.machine.latest());
        let (journal, dir) = (&worker.journal, worker.journal.dir());
        let placed = |number: u64| (number, dir.join(folder_name(number)));
        let is_its = |finding: &&Finding| finding.raised_in() == iteration;
        let findings: Vec<_> =
            journal.read(|it| it.findings.iter().filter(is_its).cloned().collect());
        let (sightings, ends_run) = (worker.bundles.see(&findings), self.machine.is_stopping());
        let variant = iteration.and_then(|number| worker.scenario.variant_of(number));
        let passing = self.last_passing.get(&variant.map(|it| it.name.clone())).copied();
        let run = bundle::Run {
            id: &worker.id,
            seed: worker.seed,
            dir,
            worker: worker.number().map(|_| worker.log_folder(None)),
            iteration: iteration.map(placed),
            passing: passing.filter(|passing| Some(*passing) != iteration).map(placed),
            findings,
            repeat: (sightings.is_repeat() && !ends_run).then(|| worker.bundles.repeat(iteration)),
            difference: match iteration {
                Some(_) => observer.judge.since_baseline(&observer.look(Look::Glance).await),
                None => Vec::new(),
            },
            processes,
            pod_logs: observer.pod_logs.saved(),
            artifacts: (worker.artifacts(None), iteration.map(|_| worker.artifacts(iteration))),
        };
        let clusters = self.clusters.present().into_iter().map(|cluster| bundle::Cluster {
            name: cluster.record.name.clone(),
            api: cluster.connection.api.clone(),
            source: cluster.source.clone(),
            logs: cluster.logs.clone(),
        });
        let request = Request {
            folder: &dir.join(bundle::FOLDER),
            name: worker.bundles.name(iteration),
            summary: blocking(|| self.summary(iteration)),
            scenario: Some(&self.worker.scenario),
            run: Some(run),
            clusters: clusters.collect(),
            shell: self.commands.observing_shell(&self.iteration.plan, &self.clusters),
            redactor: &self.worker.redactor,
        };
        let written = bundle::write(request).await;
        match &written {
            Ok(it) => worker.bundles.add(it, iteration, sightings, ends_run),
            Err(error) => self.halt(format!("cannot write the bundle: {error:#}")),
        }
        written.is_ok()
    }

    /// Whether earlier iterations had all the faults of this one.
    fn has_happened_before(&self) -> bool {
        let faults = || self.iteration.review.findings.iter().filter(|it| it.is_anomaly());
        faults().next().is_some()
            && self.worker.journal.read(|tally| {
                let earlier =
                    tally.findings.iter().filter(|it| it.raised_in() != self.machine.latest());
                faults()
                    .flat_map(Finding::faults)
                    .all(|new| earlier.clone().flat_map(Finding::faults).any(|old| old == new))
            })
    }

    /// The run's summary, and where the iteration first departs from the passing ones.
    fn summary(&self, iteration: Option<u64>) -> String {
        let (journal, dir) = (&self.worker.journal, self.worker.journal.dir());
        let history = iteration.and_then(|number| playback::of_iteration(dir, number));
        let line = match iteration.zip(history.and_then(|path| Some(path.metadata().ok()?.len()))) {
            None => None,
            Some(_) if !journal.read(Tally::has_any_passed) => None,
            // Reading histories takes a while, for which the journal must not be held.
            Some((number, ..=LARGEST_COMPARED)) => {
                diverge::top_line(dir, number, &journal.read(Clone::clone))
            }
            Some(_) => Some(
                "the history is too large to compare at a capture; run `soakloop diverge`".into(),
            ),
        };
        journal.read(render::summary) + &line.map(|line| format!("\n{line}\n")).unwrap_or_default()
    }

    /// The run's processes with what they wait on, as they were before any hold.
    pub(super) fn processes(&self) -> String {
        let keepers =
            || self.worker.state.keepers(|role| matches!(role, Role::Step | Role::Service));
        self.iteration.held_processes.clone().unwrap_or_else(|| bundle::process_tree(&keepers()))
    }
}
