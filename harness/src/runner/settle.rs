//! The tasks that wait for the world: the baseline, `settle` and `reset`.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::Utc;
use futures::future::join_all;
use soakloop_reports::model::{Action, Event, Finding, Gap, Outcome, Phase, Snapshot};
use tokio::time::{Instant, sleep_until};

use super::machine::{Input, Patience};
use super::observer::Settled;
use super::settling::{is_watched_longer, stalls_for};
use super::{Iteration, Runner};
use crate::gauges;
use crate::judge::{IterationHistory, Judge};
use crate::keeper;
use crate::observe::Look;
use crate::process::{Process, own_trouble};
use crate::scenario::Settle;
use crate::settings::Slow;

impl Runner<'_> {
    /// Connects to the clusters that are still missing, and says whether the loop can go on into `before`.
    pub(super) async fn attach(&mut self, before: Phase) -> bool {
        let gaps = self.clusters.attach(before, &mut self.observer, &mut self.provoker).await;
        let is_reachable = gaps.is_empty();
        if !is_reachable {
            self.give_up(gaps);
        }
        is_reachable
    }

    /// Ends the run before an iteration, because a cluster is out of reach. No allow rule accepts that.
    pub(super) fn give_up(&mut self, gaps: Vec<Gap>) {
        let (mut strict, now) = (Judge::default(), Snapshot { gaps, ..Snapshot::default() });
        for finding in strict.conclude(strict.compare(&now), &now, &IterationHistory::default()) {
            let finding = Finding { phase: Phase::Setup, action: Action::Abort, ..finding };
            self.worker.journal.emit(Event::Found { finding: Box::new(finding) });
        }
        self.machine.hear(Input::Halt);
    }

    pub(super) async fn take_baseline(&mut self) {
        if !self.attach(Phase::Up).await {
            return;
        }
        let prepared = self.worker.interrupt.clone().unless(self.prepare_subject()).await;
        if prepared.and_then(|prepared| self.or_halt(prepared)).is_none() {
            return;
        }
        self.worker.interrupt.unless(self.clusters.catch_up()).await;
        let Self { worker, observer, .. } = self;
        // What `setup` has left running belongs to the baseline.
        worker.check_saved(worker.state.add_to_baseline(&worker.state.keepers(|_| true)));
        let shell = self.commands.observing_shell(&self.iteration.plan, &self.clusters);
        observer.add_host(shell, self.clusters.all());
        let Some(now) = worker.interrupt.unless(observer.wait_for_stillness()).await else {
            return;
        };
        if self.clusters.lost(&now.gaps).is_some() {
            return self.give_up(now.gaps);
        }
        let stalls_until = Instant::now() + stalls_for(&now, Utc::now());
        observer.judge.rebase(now);
        if let Some(Err(error)) = worker
            .interrupt
            .unless(self.clusters.save_baselines(self.planner.policy().restores))
            .await
        {
            return self.halt(format!("{error:#}"));
        }
        worker.check_saved(worker.checkpoint().save_baseline(&observer.judge));
        observer.announce_baseline();
        // Or the first iteration would be slower than the rest, and a hunt would learn its pace.
        worker.interrupt.unless(sleep_until(stalls_until)).await;
    }

    pub(super) async fn settle(&mut self, patience: Patience) {
        if !self.machine.is_freezing() {
            let concluded = self.provoker.conclude_phase(Some(Phase::Settle)).await;
            self.or_halt(concluded);
        }
        let (phase, began) = (Phase::Settle, Instant::now());
        self.begin_phase(phase, Slow::Off);
        self.worker.interrupt.unless(self.clusters.catch_up()).await;
        let settled = self.worker.interrupt.clone().unless(self.wait_to_settle(patience)).await;
        let has_timed_out =
            patience == Patience::Full && settled.as_ref().is_some_and(|it| !it.is_final);
        let (outcome, took) = match settled.as_ref().map(|settled| settled.clean_since) {
            None => (Outcome::Interrupted, began.elapsed()),
            Some(Some(since)) => (Outcome::Ok, since - began),
            Some(None) if has_timed_out => (Outcome::Timeout, began.elapsed()),
            Some(None) => (Outcome::Failed, began.elapsed()),
        };
        self.end_phase(phase, outcome, took, false);
        let Some(Settled { now, mut difference, .. }) = settled else { return };
        self.iteration.review.is_soiled |= outcome != Outcome::Ok;
        self.iteration.review.times.push((phase, took));
        self.iteration.review.departures = difference.marks();
        if patience != Patience::Full {
            difference.drop_pending_deletions(Utc::now());
        }
        if difference.blind {
            self.machine.hear(Input::Blind);
        }
        if let Some(Gap { source, reason, .. }) = self.clusters.lost(&now.gaps) {
            self.machine.hear(Input::Blind);
            self.halt(format!("the loop cannot go on without cluster {source}: {reason}"));
        }
        if self.worker.state.take_killed_keepers() {
            own_trouble::report(keeper::KILLED.into());
        }
        let mut findings =
            self.observer.conclude(difference, &now, self.iteration.counts_crashes());
        self.link_to_failure(&mut findings);
        if patience == Patience::Full {
            self.measure().await;
            findings.extend(self.timings.of(&self.iteration.plan).take_findings());
        }
        let action = self.raise_alarms(phase).max(self.raise(findings, false));
        self.observer.save_reported();
        let is_freezing = action != Action::Warn && self.machine.is_freezing();
        if is_freezing || self.capture_for(action).await == Action::Freeze {
            self.hold(&[]);
        }
    }

    async fn wait_to_settle(&mut self, patience: Patience) -> Settled {
        let (mut settle, began) = (self.worker.scenario.settle, Instant::now());
        if self.iteration.plan.confirmed.is_repeated_by(&self.iteration.review) {
            // Its verdict stands, and the world is put back after it.
            settle.quiet = Duration::ZERO;
        }
        let mut settled = self.wait_unless_confirmed(settle, patience).await;
        if self.provoker.is_provoked() && !self.machine.is_freezing() {
            let ended = self.provoker.wind_down().await;
            let still_for = ended.and(self.provoker.still_for().await);
            // One acted after `down`, and the time to get over it counts from then.
            if let Some(time) = self.or_halt(still_for).filter(|it| *it < began.elapsed()) {
                let timeout = settle.timeout.saturating_sub(time).max(settle.quiet);
                settled = self.wait_unless_confirmed(Settle { timeout, ..settle }, patience).await;
            }
        }
        let number = self.machine.iteration().unwrap_or(0);
        let is_watched = is_watched_longer(number) || !self.worker.has_iterations_left();
        // What Helm keeps is told at once, the first time.
        let is_watched = is_watched && (number > 1 || settled.difference.is_empty());
        // A hunt's trial that has failed has shown what it was for.
        let Iteration { plan, review, .. } = &self.iteration;
        let is_watched = is_watched && (plan.calm.is_none() || review.faults().is_empty());
        match is_watched && patience == Patience::Full && !self.machine.is_stopping() {
            true => self.observer.watch_longer(settled).await,
            false => settled,
        }
    }

    /// Waits only briefly for what an earlier iteration has waited for in vain.
    async fn wait_unless_confirmed(&mut self, settle: Settle, patience: Patience) -> Settled {
        let settle = self.clusters.with_back_off(settle);
        let Iteration { plan, review, .. } = &mut self.iteration;
        let Some(timeout) = plan.brief(Phase::Settle, None).filter(|it| *it < settle.timeout)
        else {
            return self.observer.wait_for_baseline_with(settle, patience).await;
        };
        let settled =
            self.observer.wait_for_baseline_with(Settle { timeout, ..settle }, patience).await;
        let marks = settled.difference.marks();
        if settled.is_final || !marks.is_empty() && marks.is_subset(&plan.confirmed.departures) {
            review.was_hurried |= !settled.is_final;
            return settled;
        }
        let rest = Settle { timeout: settle.timeout - timeout, ..settle };
        self.observer.wait_for_baseline_with(rest, patience).await
    }

    /// Reads the gauges of the services, of the containers and of the scenario.
    async fn measure(&mut self) {
        let (mut values, iteration) = (BTreeMap::new(), self.machine.iteration().unwrap_or(0));
        for (service, keepers) in self.commands.services.running() {
            for (what, value) in gauges::usage(&Process::descendants(&keepers)) {
                let name = format!("{service}/{what}");
                self.timings.of(&self.iteration.plan).gauge(&name, value, gauges::floor(what));
                values.insert(name, value);
            }
        }
        self.measure_containers().await;
        for (name, value) in std::mem::take(&mut self.iteration.container_gauges) {
            // A provocation may be what restarts a container.
            if !name.ends_with(gauges::RESTARTS)
                || self.worker.scenario.provoke.is_empty()
                    && !self.planner.policy().reviews_requests
            {
                self.timings.of(&self.iteration.plan).gauge(&name, value, gauges::floor(&name));
            }
            values.insert(name, value);
        }
        let first = self.clusters.all().first().filter(|cluster| !cluster.comes_and_goes());
        let api = first.and_then(|cluster| Some(cluster.attached()?.connection.api.clone()));
        let readings = join_all(self.worker.scenario.gauges.iter().map(async |gauge| {
            let mut shell = self.commands.observing_shell(&self.iteration.plan, &self.clusters);
            shell.env.insert("SOAKLOOP_ITERATION".into(), iteration.to_string().into());
            (gauge.name.clone(), gauges::read(gauge, &shell, api.as_ref()).await)
        }));
        for (name, reading) in self.worker.interrupt.unless(readings).await.unwrap_or_default() {
            match reading {
                Ok(value) => {
                    self.timings.of(&self.iteration.plan).gauge(&name, value, 0.0);
                    values.insert(name, value);
                }
                Err(why) => {
                    if self.timings.of(&self.iteration.plan).cannot_read(
                        name,
                        why,
                        &mut self.observer.judge,
                    ) {
                        self.machine.hear(Input::Blind);
                    }
                }
            }
        }
        if !values.is_empty() {
            self.worker.journal.emit(Event::Measured { iteration, gauges: values });
        }
    }

    /// Reads the gauges of real nodes' containers. Before `down`, that includes those of the install.
    pub(super) async fn measure_containers(&mut self) {
        let has_several = self.clusters.all().len() > 1;
        for (cluster, attached) in self.clusters.lasting() {
            let nodes = cluster.driver().real_nodes(&cluster.dir);
            if nodes.is_empty() {
                continue;
            }
            let read = self
                .worker
                .interrupt
                .unless(gauges::of_containers(&attached.connection.api, &nodes))
                .await;
            // If the API server does not answer, the verdict's own look says so.
            for (name, value) in read.and_then(Result::ok).unwrap_or_default() {
                let name = if has_several { format!("{}/{name}", cluster.spec.name) } else { name };
                self.iteration.container_gauges.insert(name, value);
            }
        }
    }

    /// Runs `reset`. What that mends is a new fault if it comes back.
    pub(super) async fn reset(&mut self) {
        self.run_phase(Phase::Reset).await;
        let now = self.observer.look(Look::Confirmed).await;
        self.observer.judge.forget_repaired(&now);
        self.observer.save_reported();
    }
}
