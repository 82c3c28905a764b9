//! Carries out one provocation that runs beside the phases, from its request to its record.

use std::sync::Arc;

use chrono::Utc;
use parking_lot::Mutex;
use soakloop_reports::model::Phase;
use tokio::sync::{Notify, mpsc};
use tokio::time::sleep;

use super::proxies::Proxies;
use crate::provoke::proxy::Order;
use crate::provoke::traffic::{Message, What};
use crate::provoke::{Call, Deed, Effect, Motion, Provocation, Site};

/// What the tasks of one iteration share with their loop.
#[derive(Default)]
pub struct Shared {
    pub phase: Mutex<Option<Phase>>,
    /// The tasks that a request has set off.
    pub motion: Motion,
    /// Tells the phase under way to start over.
    pub start_over: Notify,
}

pub struct Task {
    /// In the iteration's plan.
    pub position: usize,
    pub provocation: Provocation,
    pub proxies: Proxies,
    pub shared: Arc<Shared>,
}

impl Task {
    /// `deeds` is the other end of the site's.
    pub async fn run(self, site: Site, deeds: mpsc::UnboundedReceiver<Deed>) {
        let journal = site.job.journal.clone();
        if let Err(error) = self.carry_out(site, deeds).await {
            journal.note(format!("{} failed: {error:#}", self.provocation));
        }
    }

    async fn carry_out(
        &self,
        mut site: Site,
        mut deeds: mpsc::UnboundedReceiver<Deed>,
    ) -> anyhow::Result<()> {
        let (cluster, position) = (site.cluster, self.position);
        while self.provocation.on.is_some() && site.cause.is_none() {
            let Some(report) =
                site.in_phase(self.proxies.tell(cluster, &Order::Await(position))).await
            else {
                return Ok(());
            };
            site.cause = report?.cause;
        }
        let release =
            async |killed| self.proxies.tell(cluster, &Order::Release { position, killed }).await;
        if !self.provocation.after.is_zero() {
            release(None).await?;
        }
        // No phase waits out an `after`.
        let begin = || site.cause.is_some().then(|| self.shared.motion.begin());
        let _at_once = self.provocation.after.is_zero().then(begin);
        if site.in_phase(sleep(self.provocation.after)).await.is_none() {
            return release(None).await.map(drop);
        }
        let (cause, _moving) = (site.cause.clone(), begin());
        let record = async {
            let deed = deeds.recv().await;
            let killed = deed
                .as_ref()
                .filter(|it| it.is_fatal && cause.is_some())
                .and_then(|it| it.to.clone());
            deed.into_iter().for_each(|deed| self.record(deed, cause.as_ref(), cluster));
            release(killed).await
        };
        let (done, released) = tokio::join!(self.act(site), record);
        done.and(released.map(drop))
    }

    async fn act(&self, site: Site) -> anyhow::Result<()> {
        if let Effect::Task(task) = self.provocation.act.effect() {
            return task(site).await;
        }
        if *self.shared.phase.lock() == Some(self.provocation.phase) {
            site.acted(format!("interrupted {}, to run it again", self.provocation.phase));
            self.shared.start_over.notify_one();
        }
        Ok(())
    }

    fn record(&self, Deed { words, to, .. }: Deed, cause: Option<&Call>, cluster: usize) {
        let cause = cause.cloned().unwrap_or_default();
        let call = Call { sender: to.or(cause.sender.clone()), ..cause };
        let phase = self.shared.phase.lock().unwrap_or(Phase::Setup);
        let what = What::Provoked { position: self.position, words };
        self.proxies.record(Message { at: Utc::now(), phase, cluster, call, what });
    }
}
