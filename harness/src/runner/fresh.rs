//! Puts clusters back to their baseline between two iterations.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use soakloop_reports::model::{Id, Phase, Snapshot};
use soakloop_reports::render::finding_line;
use tokio::time::{Instant, sleep_until};

use super::machine::Patience;
use super::observer::Settled;
use super::{Runner, Then};
use crate::attach::Cluster;
use crate::journal::Progress;
use crate::observe::Look;
use crate::process::Process;
use crate::provoke::kinds::Restart;
use crate::provoke::traffic::Message;
use crate::provoke::{Act, Provocation, Sender, Victim};
use crate::scenario::Settle;

/// How long the world must match the baseline afterwards. Controllers have had their turn by then.
const QUIET: Duration = Duration::from_millis(200);

impl Runner<'_> {
    /// Does what the planner has asked for between two iterations, as far as it can be done in place.
    pub(super) async fn prepare_next(&mut self) {
        if self.then == Then::GoOn {
            return self.put_back().await;
        }
        let restored = self.worker.interrupt.clone().unless(self.restore()).await;
        if restored.and_then(|outcome| self.or_halt(outcome)) == Some(true) {
            self.then = Then::GoOn;
        }
    }

    /// Spares `teardown` what the last trial has left.
    pub(super) async fn prepare_teardown(&mut self) {
        if self.then == Then::StartAfresh
            && !self.machine.is_stopping()
            && self.worker.scenario.phases.contains_key(&Phase::Teardown)
        {
            let clusters = Vec::from_iter(self.clusters.restorable().cloned());
            self.put_back_these(&clusters).await;
        }
    }

    /// Says whether the world is as `setup` left it.
    async fn restore(&mut self) -> anyhow::Result<bool> {
        let (services, progress) = (self.commands.services.clone(), Progress::default());
        let is_inherited =
            |keepers: &[Process]| keepers.iter().any(|it| self.worker.state.is_in_baseline(*it));
        if self.then == Then::StartAfresh {
            for (name, _) in services.running().iter().filter(|(_, keepers)| !is_inherited(keepers))
            {
                services.stop(name, &progress).await?;
            }
        }
        let has_lost_one = services.ended().iter().any(|(_, keepers)| is_inherited(keepers));
        let clusters = Vec::from_iter(self.clusters.restorable().cloned());
        let is_any_kept = self.clusters.all().iter().any(|it| it.spec.fresh == Some(false));
        if self.then == Then::StartAfresh && (has_lost_one || is_any_kept) {
            return Ok(false);
        }
        let mut now = self.put_back_what_differs(&clusters).await?;
        if self.restart_watchers().await? {
            now = self.observer.look(Look::Confirmed).await;
        }
        let left = self.observer.judge.since_baseline(&now);
        if let Some(first) = left.first().filter(|_| self.then == Then::StartAfresh) {
            self.worker.journal.note(format!("starting afresh, because of: {first}"));
        }
        Ok(left.is_empty())
    }

    /// A failure may live on in the memory of an operator that outlasts the iterations.
    /// Says whether there was any.
    async fn restart_watchers(&mut self) -> anyhow::Result<bool> {
        let phases = Arc::clone(&self.worker.scenario.phases);
        let Some(setup) = phases.get(&Phase::Setup) else { return Ok(false) };
        let (job, mut parties) = (self.job(Phase::Setup), HashSet::new());
        let running = self.commands.services.running();
        for Message { call, cluster, .. } in self.provoker.proxies.traffic() {
            let is_stopped = matches!(&call.sender, Some(Sender::Service(name)) if running.iter().all(|it| it.0 != *name));
            if call.is_controllers_watch() && !is_stopped && parties.insert(call.sender.clone()) {
                let kill = Provocation::new(
                    Act::Kill(Restart { victim: Victim::Sender {} }),
                    Phase::Setup,
                );
                self.provoker.spawn((0, kill), (&job, &phases, setup.timeout), cluster, Some(call));
            }
        }
        self.iteration.follows_restart = !parties.is_empty();
        self.provoker.await_tasks().await;
        self.provoker.wind_down().await?;
        self.provoker.proxies.forget_iteration();
        Ok(!parties.is_empty())
    }

    /// Does so for each cluster that starts fresh and departs from its baseline, allowed or not.
    pub(super) async fn put_back(&mut self) {
        let clusters = Vec::from_iter(self.clusters.fresh().cloned());
        self.put_back_these(&clusters).await;
    }

    async fn put_back_these(&mut self, clusters: &[Arc<Cluster>]) {
        if !clusters.is_empty() {
            let outcome =
                self.worker.interrupt.clone().unless(self.put_back_what_differs(clusters)).await;
            outcome.and_then(|outcome| self.or_halt(outcome));
        }
    }

    /// Returns the world as it then is.
    async fn put_back_what_differs(
        &mut self,
        clusters: &[Arc<Cluster>],
    ) -> anyhow::Result<Snapshot> {
        let now = self.observer.look(Look::Confirmed).await;
        let (difference, mut patience) = (self.observer.judge.untouched().compare(&now), None);
        for cluster in clusters {
            let name = &cluster.spec.name;
            let own = Vec::from_iter(
                difference.ids().filter(|id| id.source.split('/').next() == Some(name)),
            );
            if own.is_empty() && now.gaps.iter().all(|gap| gap.source != *name) {
                continue;
            }
            // A pod that merely vanished would have its whole grace period to go on.
            let is_on_node = |id: &&Id| *id.source != **name || id.is("", "Pod");
            let nodes =
                cluster.driver().capabilities().runs_pods_here && own.iter().any(is_on_node);
            let done = cluster.driver().put_back(&cluster.dir, nodes).await;
            done.with_context(|| format!("cannot put cluster {name} back to its baseline"))?;
            patience =
                if nodes { Some(Patience::Full) } else { patience.or(Some(Patience::Brief)) };
        }
        let Some(patience) = patience else { return Ok(now) };
        let (observer, began) = (&mut self.observer, Instant::now());
        let now = observer.look(Look::Confirmed).await;
        observer.judge.forget_repaired(&now);
        let mut settle = Settle { quiet: QUIET, ..self.worker.scenario.settle };
        if observer.judge.compare(&now).is_empty() {
            // The quiet has begun with that look.
            sleep_until(began + std::mem::take(&mut settle.quiet)).await;
        }
        let Settled { now, difference, .. } =
            observer.wait_for_baseline_with(settle, patience).await;
        observer.judge.forget_repaired(&now);
        if !difference.is_empty() {
            // It is no fault of the next iteration.
            for finding in observer.judge.add_to_baseline(difference, &now).iter().take(1) {
                self.worker
                    .journal
                    .note(format!("not everything could be put back: {}", finding_line(finding)));
            }
        }
        observer.save_reported();
        observer.wait_for_watches(Duration::from_secs(5)).await;
        Ok(now)
    }
}
