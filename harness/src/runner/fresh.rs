//! Puts clusters back to their baseline between two iterations.

use std::time::Duration;

use anyhow::Context;
use soakloop_reports::model::Id;
use soakloop_reports::render::finding_line;

use super::Runner;
use super::machine::Patience;
use super::observer::Settled;
use crate::observe::Look;
use crate::scenario::Settle;

/// How long the world must match the baseline afterwards. Controllers have had their turn by then.
const QUIET: Duration = Duration::from_millis(200);

impl Runner<'_> {
    /// Does so for each cluster that starts fresh and departs from its baseline, allowed or not.
    pub(super) async fn put_back(&mut self) {
        if self.clusters.fresh().next().is_some() {
            let outcome = self.worker.interrupt.clone().unless(self.put_back_what_differs()).await;
            outcome.and_then(|outcome| self.or_halt(outcome));
        }
    }

    async fn put_back_what_differs(&mut self) -> anyhow::Result<()> {
        let now = self.observer.look(Look::Confirmed).await;
        let (difference, mut patience) = (self.observer.judge.untouched().compare(&now), None);
        for cluster in self.clusters.fresh() {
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
        let Some(patience) = patience else { return Ok(()) };
        let (observer, settle) =
            (&mut self.observer, Settle { quiet: QUIET, ..self.worker.scenario.settle });
        let now = observer.look(Look::Confirmed).await;
        observer.judge.forget_repaired(&now);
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
        Ok(())
    }
}
