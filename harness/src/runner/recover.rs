//! How a resumed loop picks up from its checkpoint.

use std::time::Duration;

use anyhow::Context;
use soakloop_reports::model::text::{count, seconds};
use soakloop_reports::model::{Event, FindingType, Phase};
use soakloop_reports::render::finding_line;

use super::Runner;
use super::checkpoint::LONGEST_BACKOFF;
use super::machine::Patience;
use crate::journal::Progress;
use crate::observe::Look;
use crate::process::awake;
use crate::steps;

/// How many of the differences that a resumed run accepts it names.
const DIFFERENCES_SHOWN: usize = 10;

impl Runner<'_> {
    /// Takes the place of `setup` and of taking the baseline.
    ///
    /// If that fails, the loop ends with no `teardown` and stays fit for another attempt.
    pub(super) async fn recover(&mut self) {
        let picked_up = self.pick_up().await.context("cannot resume");
        self.or_halt(picked_up);
        if self.machine.is_halted() {
            self.worker.check_saved(self.worker.state.hold());
        }
    }

    async fn pick_up(&mut self) -> anyhow::Result<()> {
        let worker = self.worker.clone();
        let past = worker.past.as_ref().context("the loop has a baseline, but its run is new")?;
        let installed = worker.checkpoint().restore(&mut self.observer.judge)?;
        self.timings.relearn(&past.run, &worker.scenario.gauges);
        anyhow::ensure!(self.attach(Phase::Up).await, "a cluster is out of reach");
        let mut backoff = past.backoffs[worker.position];
        let was_frozen = backoff.is_some();
        if self.clusters.unlock_private().await? {
            // Its controllers have just started, and were refused only since.
            backoff = backoff.max(Some(self.iteration.began.elapsed()));
        }
        // A killed run has not scrubbed its last iteration, and `down` is about to delete the Secrets.
        self.observer.look(Look::Confirmed).await;
        worker.journal.scrub_all();
        worker.interrupt.unless(self.prepare_subject()).await.transpose()?;
        self.iteration.recovering = installed;
        let past_variant = past.run.variant_of(installed.unwrap_or(0));
        self.iteration.plan.variant =
            worker.scenario.variants.iter().find(|it| Some(&*it.name) == past_variant).cloned();
        worker.interrupt.unless(self.restart_services()).await.transpose()?;
        if installed.is_some() {
            self.run_phase(Phase::Down).await;
        }
        worker.checkpoint().mark_uninstalled();
        self.iteration.recovering = None;
        if was_frozen {
            self.run_phase(Phase::Reset).await;
        }
        self.iteration.plan.variant = None;
        let shell = self.commands.observing_shell(&self.iteration.plan, &self.clusters);
        self.observer.add_host(shell, self.clusters.all());
        // A pause that doubles at each refusal is never longer than the time since the first.
        let wait = past.wait.unwrap_or(backoff.unwrap_or_default().min(LONGEST_BACKOFF));
        worker.interrupt.unless(self.add_differences_to_baseline(wait, was_frozen)).await;
        self.put_back().await;
        Ok(())
    }

    /// Starts the services that were running, which `down` may well need.
    async fn restart_services(&self) -> anyhow::Result<()> {
        let (services, mut started) = (&self.commands.services, Vec::new());
        for (phase, cluster, service) in steps::services(self.phases()) {
            let name = &service.name;
            if !services.was_left_running(name) || started.contains(&name) {
                continue;
            }
            started.push(name);
            let (job, progress) = (self.job(phase), Progress::default());
            let start = awake::within(job.timeout, job.start(service, cluster, &progress));
            let outcome = start.await.context("it timed out").flatten();
            outcome.with_context(|| format!("service {name}"))?;
            if phase == Phase::Setup {
                job.state.add_to_baseline(&services.keepers(name))?;
            }
        }
        Ok(())
    }

    /// Waits for the world to match the baseline. What still differs is no iteration's fault.
    async fn add_differences_to_baseline(&mut self, wait: Duration, was_frozen: bool) {
        let worker = self.worker.clone();
        if !wait.is_zero() {
            let time = seconds(wait.as_secs_f64());
            worker.journal.note(format!(
                "waiting {time} for controllers that the lock made back off; --wait sets this"
            ));
            tokio::time::sleep(wait).await;
        }
        let settled = self.observer.wait_for_baseline(Patience::Full).await;
        if self.clusters.lost(&settled.now.gaps).is_some() {
            return self.give_up(settled.now.gaps);
        }
        let findings = self.observer.judge.add_to_baseline(settled.difference, &settled.now);
        if !findings.is_empty() {
            let things = count(findings.len(), "difference");
            let mut text = format!("{things} from before the resume joined the baseline:");
            let shown = findings.iter().take(DIFFERENCES_SHOWN);
            text.extend(shown.map(|finding| format!("\n{}", finding_line(finding))));
            // After a kill it may be a leak that nothing has reported, and that later iterations now hide.
            let event = if was_frozen { Event::Note { text } } else { Event::Trouble { text } };
            worker.journal.emit(event);
        }
        // What was logged while the world came to rest is no iteration's fault either.
        for alarm in worker.alarms.take() {
            if alarm.type_ == FindingType::Log {
                worker.journal.note(finding_line(&alarm))
            } else {
                worker.alarms.raise(alarm)
            }
        }
        self.observer.save_reported();
        worker.checkpoint().mark_thawed();
        self.observer.announce_baseline();
    }
}
