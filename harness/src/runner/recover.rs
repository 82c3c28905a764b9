//! What a loop keeps in its private folder so that it can be resumed, and how it picks up from there.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use soakloop_reports::model::text::{count, seconds};
use soakloop_reports::model::{Event, FindingType, Phase};
use soakloop_reports::render::finding_line;
use soakloop_reports::run::Key;

use super::machine::Patience;
use super::{Runner, Session};
use crate::cluster::lock;
use crate::journal::Progress;
use crate::keeper::StateDir;
use crate::observe::Look;

/// The baseline as it was taken, and what has been reported since.
const BASELINE: &str = "baseline.json";
const REPORTED: &str = "reported.json";

/// The number of the iteration that has begun and has not been uninstalled.
const INSTALLED: &str = "installed";

/// Stands from a freeze until a resume has got as far as the next iteration. It holds the time until
/// which controllers may be backing off, once that is known.
const FROZEN: &str = "frozen.json";

/// The longest pause of client-go's default rate limiter.
const LONGEST_BACKOFF: Duration = Duration::from_secs(1000);

/// How many of the differences that a resumed run accepts it names.
const DIFFERENCES_SHOWN: usize = 10;

/// Whether the loop got as far as its baseline, and not as far as the end of `teardown`.
pub fn has_baseline(state: &StateDir) -> bool {
    state.path().join(BASELINE).exists()
}

/// Records that the loop is frozen: what it has left in the world has been reported.
pub fn mark_frozen(state: &StateDir) -> std::io::Result<()> {
    fs::write(state.path().join(FROZEN), "")
}

/// For how long the controllers of a frozen loop may be backing off; absent if it is not frozen.
///
/// They were `refused` for so long. The answer is kept for the next resume, in case this one fails.
pub fn backoff(state: &StateDir, refused: Duration) -> std::io::Result<Option<Duration>> {
    if !state.path().join(FROZEN).exists() {
        return Ok(None);
    }
    let now = SystemTime::now();
    let until = (now + refused.min(LONGEST_BACKOFF)).max(state.load(FROZEN).unwrap_or(now));
    state.replace(FROZEN, &until)?;
    Ok(Some(until.duration_since(now).unwrap_or_default()))
}

impl Runner {
    fn file(&self, name: &str) -> PathBuf {
        self.state.path().join(name)
    }

    pub(super) fn check_saved(&self, saved: std::io::Result<()>) {
        if let Err(error) = saved {
            self.journal
                .cannot_write(&format!("cannot write in {}: {error}", self.state.path().display()));
        }
    }

    pub(super) fn save_baseline(&self) {
        let _ = fs::remove_file(self.file(FROZEN));
        self.check_saved(self.state.replace(BASELINE, &self.judge.original()));
    }

    pub(super) fn save_reported(&self) {
        let reported = self.judge.reported();
        if !reported.is_empty() || self.file(REPORTED).exists() {
            self.check_saved(self.state.replace(REPORTED, &reported));
        }
    }

    pub(super) fn mark_installed(&self, iteration: Option<u64>) {
        match iteration {
            Some(number) => self.check_saved(fs::write(self.file(INSTALLED), number.to_string())),
            None => drop(fs::remove_file(self.file(INSTALLED))),
        }
    }

    pub(super) fn forget_baseline(&self) {
        [BASELINE, REPORTED, INSTALLED, FROZEN]
            .into_iter()
            .for_each(|name| drop(fs::remove_file(self.file(name))));
    }

    /// Takes the place of `setup` and of taking the baseline.
    ///
    /// If that fails, the loop ends with no `teardown` and stays fit for another attempt.
    pub(super) async fn recover(&mut self) {
        self.pick_up().await;
        if self.machine.is_halted() {
            self.check_saved(self.state.hold());
        }
    }

    async fn pick_up(&mut self) {
        if let Err(error) = self.restore().await {
            return self.halt(&error.context("cannot resume"));
        }
        self.recovering =
            fs::read_to_string(self.file(INSTALLED)).ok().and_then(|text| text.parse().ok());
        let restarted = tokio::select! {
            restarted = self.restart_services() => restarted,
            () = self.interrupt.clone().comes() => Ok(()),
        };
        if let Err(error) = restarted {
            return self.halt(&error.context("cannot resume"));
        }
        if self.recovering.is_some() {
            self.run_phase(Phase::Down).await;
        }
        self.mark_installed(None);
        self.recovering = None;
        if self.was_frozen {
            self.run_phase(Phase::Reset).await;
        }
        self.add_host_sources();
        let interrupt = self.interrupt.clone();
        tokio::select! {
            () = self.accept_the_world() => {}
            () = interrupt.comes() => {}
        }
    }

    async fn restore(&mut self) -> anyhow::Result<()> {
        let original = self.state.load(BASELINE).context("its baseline cannot be read")?;
        self.judge.restore(original, self.state.load(REPORTED).unwrap_or_default());
        self.relearn();
        if !self.attach_all(Phase::Up).await {
            anyhow::bail!("a cluster is out of reach");
        }
        for cluster in self.clusters.iter().flatten().filter(|cluster| cluster.record.embedded) {
            if lock::unlock(&cluster.connection.api, Some(&self.record.id)).await? {
                // Its controllers have just started, and were refused only since.
                self.backoff = self.backoff.max(self.began.elapsed());
            }
        }
        // A killed run has not scrubbed its last iteration, and `down` is about to delete the Secrets.
        self.world.look(Look::Confirmed).await;
        self.journal.scrub_all();
        Ok(())
    }

    /// Feeds the run's calm phases and its gauges to the slow limits and the trends again.
    fn relearn(&mut self) {
        let Session { past: Some(past), .. } = &*self.session else { return };
        for iteration in &past.run.iterations {
            let was_slow = iteration.found.contains(&FindingType::Slow);
            for phase in [Phase::Up, Phase::Test, Phase::Down, Phase::Settle] {
                let samples = iteration.samples(Key { phase, step: None, provoked: false });
                for took in samples.flat_map(Duration::try_from_secs_f64) {
                    self.climbs.time(phase, took);
                    if !was_slow {
                        self.learners.entry(phase).or_default().record(took);
                    }
                }
            }
        }
        // Services start afresh, and so do their own gauges.
        for gauge in &self.scenario.gauges {
            for (_, value) in past.run.gauges.get(&gauge.name).into_iter().flatten() {
                self.climbs.gauge(&gauge.name, *value, 0.0);
            }
        }
        self.climbs.dismiss();
    }

    /// Starts the services that were running, which `down` may well need.
    async fn restart_services(&self) -> anyhow::Result<()> {
        let mut started = Vec::new();
        for (&phase, spec) in &self.scenario.phases {
            for (step, service) in
                spec.services().filter(|(_, it)| self.services.was_left_running(&it.name))
            {
                if started.contains(&&service.name) {
                    continue;
                }
                started.push(&service.name);
                let (job, progress) = (self.job(phase), Progress::default());
                let start =
                    tokio::time::timeout(spec.timeout, job.start(service, step.cluster, &progress));
                start
                    .await
                    .context("it timed out")
                    .flatten()
                    .with_context(|| format!("service {}", service.name))?;
                if phase == Phase::Setup {
                    self.services
                        .keepers(&service.name)
                        .into_iter()
                        .try_for_each(|it| self.state.excuse(it))?;
                }
            }
        }
        Ok(())
    }

    /// Waits for the world to match the baseline. What still differs is no iteration's fault.
    async fn accept_the_world(&mut self) {
        // A pause that doubles at each refusal is never longer than the time since the first.
        let wait = self
            .session
            .past
            .as_ref()
            .and_then(|past| past.wait)
            .unwrap_or(self.backoff.min(LONGEST_BACKOFF));
        if !wait.is_zero() {
            let time = seconds(wait.as_secs_f64());
            self.journal.note(format!(
                "waiting {time} for controllers that the lock made back off; --wait sets this"
            ));
            tokio::time::sleep(wait).await;
        }
        let settled = self.wait_for_baseline(Patience::Full).await;
        if settled.now.gaps.iter().any(|gap| self.is_cluster_lost(gap)) {
            return self.give_up_on(settled.now);
        }
        let findings = self.judge.absorb(settled.difference, &settled.now);
        if !findings.is_empty() {
            let lines = findings
                .iter()
                .take(DIFFERENCES_SHOWN)
                .map(|finding| format!("\n{}", finding_line(finding)));
            let things = count(findings.len(), "difference");
            let text = format!(
                "{things} from before the resume joined the baseline:{}",
                String::from_iter(lines)
            );
            // After a kill it may be a leak that nothing has reported, and that later iterations now hide.
            self.journal.emit(if self.was_frozen {
                Event::Note { text }
            } else {
                Event::Trouble { text }
            });
        }
        // What was logged while the world came to rest is no iteration's fault either.
        for alarm in self.alarms.take() {
            match alarm.type_ {
                FindingType::Log => self.journal.note(finding_line(&alarm)),
                _ => self.alarms.raise(alarm),
            }
        }
        self.save_reported();
        let _ = fs::remove_file(self.file(FROZEN));
        self.journal.emit(Event::BaselineTaken { observes: self.world.describe() });
    }
}
