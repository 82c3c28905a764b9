//! A loop's view of the world: its sources, its baseline and its history.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use soakloop_reports::model::text::seconds;
use soakloop_reports::model::{Event, Finding, Snapshot};
use tokio::sync::broadcast::Receiver;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::machine::Patience;
use super::settling::{Looked, Settling, stillness};
use super::{Session, Worker, reported};
use crate::attach::{self, Attached, Attacher, Cluster};
use crate::judge::{Difference, IterationHistory, Judge, is_starting_node};
use crate::logs::{PodLogs, Rules, SavedLogs};
use crate::observe::{Change, Look, Source, World, host};
use crate::process::Shell;
use crate::record::{Recorder, Report};
use crate::scenario::Settle;

/// How often to glance when no change is announced.
const GLANCE_EVERY: Duration = Duration::from_millis(100);

pub struct Observer {
    worker: Worker,
    world: World,
    pub judge: Judge,
    pub recorder: Recorder,
    pub pod_logs: PodLogs,
}

/// The last look of a `settle`.
pub struct Settled {
    pub now: Snapshot,
    pub difference: Difference,
    /// When the world last began to match the baseline, if it does.
    pub clean_since: Option<Instant>,
    /// Whether waiting longer could not have changed it.
    pub is_final: bool,
}

impl Observer {
    pub fn new(worker: &Worker, log_rules: &Rules) -> Self {
        let (alarms, journal) = (worker.alarms.clone(), worker.journal.clone());
        let report = move |report| match report {
            Report::Found(finding) => alarms.raise(*finding),
            Report::CannotWrite(what) => journal.cannot_write(&what),
        };
        let (world, judge) = (World::default(), Judge::new(&worker.scenario.allow));
        let recorder = Recorder::start(world.feed(), worker.redactor.clone(), report);
        let saved = SavedLogs::new(worker.state.path().join("pod-logs"), worker.redactor.clone());
        let saved = worker.scenario.follow_pods.then_some(saved);
        let pod_logs = PodLogs::new(log_rules, &worker.journal, saved);
        Self { worker: worker.clone(), world, judge, recorder, pod_logs }
    }

    pub fn attacher(&self) -> Attacher {
        Attacher {
            feed: self.world.feed(),
            redactor: self.worker.redactor.clone(),
            recorder: self.recorder.clone(),
            journal: self.worker.journal.clone(),
            claimant: attach::claimant(&self.worker.id, &self.worker.run_dir),
        }
    }

    pub fn add(&mut self, source: Arc<dyn Source>) {
        self.world.add(source);
    }

    /// Adds the sources on this machine: those of `[host]`, and real nodes.
    pub fn add_host(&mut self, shell: Shell, clusters: &[Arc<Cluster>]) {
        let worker = &self.worker;
        let (state, run_dir) = (worker.state.clone(), worker.run_dir.clone());
        let redactor = worker.redactor.snapshot(state.path());
        let run = host::RunContext { shell, state, run_dir, redactor };
        host::sources(&worker.scenario.host, &run).into_iter().for_each(|it| self.world.add(it));
        for cluster in clusters {
            for node in cluster.driver().real_nodes(&cluster.dir) {
                self.world.add(Arc::new(host::node_files::source(&cluster.spec.name, &node, &run)));
            }
        }
    }

    pub async fn look(&self, look: Look) -> Snapshot {
        self.world.look(look).await
    }

    pub fn announce_baseline(&self) {
        self.worker.journal.emit(Event::BaselineTaken { observes: self.world.describe() });
    }

    pub fn save_reported(&mut self) {
        let changes = self.judge.take_unsaved_reports();
        self.worker.check_saved(reported::append(&self.worker.state, &changes));
    }

    /// Begins an iteration's history, and follows the pods of these clusters.
    pub fn begin(&mut self, iteration: u64, clusters: impl Iterator<Item = Arc<Attached>>) {
        self.pod_logs.forget_ended();
        for it in clusters {
            self.pod_logs.follow(&it.record.name, &it.connection.api, &it.source, &self.world);
        }
        if !self.worker.scenario.clusters.is_empty() {
            self.recorder.begin(iteration, self.worker.log_folder(Some(iteration)));
        }
    }

    /// Records all that has been seen, so that the history's findings so far are among the alarms.
    pub fn catch_up(&self) {
        self.recorder.with_history(|_| ());
    }

    /// An iteration's findings, from its last look and its history.
    pub fn conclude(
        &mut self,
        difference: Difference,
        now: &Snapshot,
        counts_crashes: bool,
    ) -> Vec<Finding> {
        self.recorder.with_history(|history| {
            let mut findings = self.judge.conclude(difference, now, history);
            findings.extend(history.final_findings(&findings));
            findings.extend(history.harm(&findings, counts_crashes));
            findings
        })
    }

    /// Ends the watches and the pods' logs.
    pub fn close(&mut self) {
        self.pod_logs.end();
        self.world = World::default();
    }

    /// Returns the world once it has stopped changing, for the baseline.
    pub async fn wait_for_stillness(&mut self) -> Snapshot {
        let Session { scenario, journal, .. } = &*self.worker;
        let settle = scenario.settle;
        let quiet = stillness(settle, !scenario.clusters.is_empty());
        let deadline = Instant::now() + settle.timeout;
        let mut now = self.world.look(Look::Confirmed).await;
        while !self.world.is_inert() {
            self.judge.rebase(now.clone());
            sleep(quiet).await;
            let before = std::mem::replace(&mut now, self.world.look(Look::Confirmed).await);
            let difference = self.judge.compare(&now);
            for field in self.judge.count_idle_changes(&difference) {
                journal.note(format!("{field} keeps changing by itself, so it is not compared"));
            }
            let same_gaps = now.gaps.is_empty() || now.gaps.len() == before.gaps.len();
            let starting = now.resources.values().find(|it| is_starting_node(it, Utc::now()));
            if same_gaps && difference.lines().is_empty() && starting.is_none() {
                break;
            }
            if Instant::now() >= deadline {
                let waited = seconds(settle.timeout.as_secs_f64());
                let gap = now.gaps.first().map(|gap| gap.reason.clone());
                let node = starting.map(|node| format!("{} is not ready", node.id));
                let why =
                    difference.lines().into_iter().next().or(node).or(gap).unwrap_or_default();
                journal.note(format!(
"the world did not hold still in {waited}, so the baseline is taken as it is ({why})"));
                break;
            }
        }
        now
    }

    /// Looks at the world until [`Settling`] has seen enough.
    pub async fn wait_for_baseline(&self, patience: Patience) -> Settled {
        self.wait_for_baseline_with(self.worker.scenario.settle, patience).await
    }

    pub async fn wait_for_baseline_with(&self, settle: Settle, patience: Patience) -> Settled {
        let mut settling = Settling::new(settle, patience, Instant::now());
        loop {
            let (mut changes, began) = (self.world.changes(), Instant::now());
            let mut now = self.world.look(Look::Confirmed).await;
            let mut difference = self.compare(&now, Look::Confirmed);
            let looked = Looked { began, ended: Instant::now() };
            self.worker.journal.show_settling(self.judge.awaited(&difference, &now));
            if !self.judge.is_final(&difference, &now) {
                let grace_left = difference.last_deadline().map(|at| at - Utc::now());
                let may_resolve_itself = || difference.may_resolve_itself(&now);
                if let Some(until) = settling.differed(looked, grace_left, may_resolve_itself) {
                    self.wait_for_a_clean_glance(until, &mut changes).await;
                    continue;
                }
            } else if let Some(until) = settling.matched(looked).filter(|_| !self.world.is_inert())
            {
                let broken = self.next_break(until, &mut changes, &mut now).await;
                let differs = || {
                    difference = self.compare(&now, Look::Confirmed);
                    !difference.is_empty()
                };
                if !broken.is_some_and(|kind| settling.broke(kind, Instant::now(), differs)) {
                    continue;
                }
            }
            let (is_final, clean_since) = (
                self.judge.is_final(&difference, &now),
                settling.clean_since.filter(|_| difference.is_empty()),
            );
            self.worker.journal.show_settling(None);
            return Settled { now, difference, clean_since, is_final };
        }
    }

    /// Returns when the watches have caught up with a world that matches the baseline, or after `limit`.
    pub async fn wait_for_watches(&self, limit: Duration) {
        self.wait_for_a_clean_glance(Instant::now() + limit, &mut self.world.changes()).await;
    }

    /// Goes on watching a world that has settled, for what comes back later than `quiet`.
    pub async fn watch_longer(&self, settled: Settled) -> Settled {
        let settle = self.worker.scenario.settle;
        let rest = settle.watch.saturating_sub(settle.quiet);
        if !settled.is_final || rest.is_zero() || self.world.is_inert() {
            return settled;
        }
        let since = settled.clean_since;
        drop(settled);
        sleep_until(since.unwrap_or_else(Instant::now) + rest).await;
        let again = self.wait_for_baseline(Patience::Full).await;
        Settled { clean_since: again.clean_since.map(|later| since.unwrap_or(later)), ..again }
    }

    fn compare(&self, now: &Snapshot, look: Look) -> Difference {
        self.with_writers(self.judge.compare(now), now, look)
    }

    /// Only a verdict makes the recorder catch up, since an audit log's line may still be on its way.
    fn with_writers(&self, mut difference: Difference, now: &Snapshot, look: Look) -> Difference {
        if self.judge.do_writers_matter(&difference, now) {
            let consider = |history: &mut IterationHistory| {
                self.judge.consider_writers(&mut difference, now, history)
            };
            match look {
                Look::Confirmed => self.recorder.with_history(consider),
                Look::Glance => self.recorder.peek(consider),
            }
        }
        difference
    }

    async fn wait_for_a_clean_glance(&self, until: Instant, changes: &mut Receiver<Change>) {
        while Instant::now() < until {
            let _ = timeout(GLANCE_EVERY.min(until - Instant::now()), changes.recv()).await;
            *changes = changes.resubscribe();
            let began = Instant::now();
            let now = self.world.look(Look::Glance).await;
            if self.judge.is_final(&self.compare(&now, Look::Glance), &now) {
                return;
            }
            // Looking takes at most a fifth of the time, however large the cluster.
            sleep_until(until.min(began + 5 * began.elapsed())).await;
        }
    }

    /// Applies announced changes to `now` until `end`, or until one departs from the baseline. Returns that one's kind.
    async fn next_break(
        &self,
        end: Instant,
        changes: &mut Receiver<Change>,
        now: &mut Snapshot,
    ) -> Option<Arc<str>> {
        while let Ok(change) = timeout_at(end, changes.recv()).await {
            // Changes came too fast to follow, so any of them may have been a break.
            let Ok(Change { id, after, .. }) = change else { return Some("".into()) };
            match after {
                Some(resource) => now.insert(resource),
                None => drop(now.resources.remove(&id)),
            }
            if !self.with_writers(self.judge.compare_one(&id, now), now, Look::Glance).is_empty() {
                return Some(id.kind);
            }
        }
        None
    }
}
