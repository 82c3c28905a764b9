//! What a kind of provocation has to provide, and what it is given.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use soakloop_reports::model::Phase;
use tokio::sync::watch;

use super::call::{Call, Target};
use super::keys::Keys;
use crate::settings::Checked;
use crate::steps::{Job, Phases};

/// What a restarted service or API server may need on a busy machine.
pub const RESTART: Duration = Duration::from_secs(60);

/// A kind's serialised fields are named after its keys.
pub trait Kind: Sized {
    /// The keys that it takes beyond `type`, `phase` and `chance`, in the order in which they are shown.
    const KEYS: &str;
    /// The phases in which it can happen.
    const PHASES: &[Phase] = &[Phase::Up, Phase::Test, Phase::Down];
    /// The default of `after`.
    const AFTER: Duration = Duration::ZERO;

    fn parse(keys: &Keys) -> Checked<Self>;

    fn effect(&self) -> Effect<'_>;

    /// By how much it may hold up a phase that has this timeout, when it begins `after` its start.
    fn allowance(&self, after: Duration, timeout: Duration) -> Duration;

    /// The times that make it stronger as they grow: `time` first.
    fn times(&mut self) -> Vec<&mut Duration> {
        Vec::new()
    }
}

/// Who carries a provocation out, and how.
pub enum Effect<'a> {
    /// The proxy passes requests through it.
    OnRequests(&'a dyn OnRequests),
    /// The proxy makes the events of these watches late by this much.
    LagWatches(&'a Target, Duration),
    /// The proxy ends these watches.
    BreakWatches(&'a Target),
    /// It runs beside the phase, from `after` on. The runner waits for it at the end of the phase,
    /// so any long wait goes through [`Site::in_phase`].
    Task(Box<dyn FnOnce(Site) -> BoxFuture<'a, anyhow::Result<()>> + Send + 'a>),
    /// The runner ends the phase at `after`, and runs it again.
    StartOver,
    /// The runner installs again the moment that `down` has passed.
    Reinstall,
}

impl<'a> Effect<'a> {
    pub fn task<F>(task: impl FnOnce(Site) -> F + Send + 'a) -> Self
    where
        F: Future<Output = anyhow::Result<()>> + Send + 'a,
    {
        Self::Task(Box::new(|site| Box::pin(task(site))))
    }
}

pub trait OnRequests: Sync {
    /// Whether it acts on this request, having acted on so many already.
    fn applies(&self, call: &Call, acted: u32) -> bool;

    /// Waits for as long as the request is to, and returns the status to refuse it with, if any.
    fn admit(&self, down_has_begun: watch::Receiver<bool>) -> BoxFuture<'_, Option<u16>>;

    /// Whether one that begins in `up` stays in force through `test`.
    fn lasts_until_down(&self) -> bool {
        false
    }
}

/// Where a task runs.
pub struct Site {
    pub job: Arc<Job>,
    pub phases: Arc<Phases>,
    /// The position of its cluster in the scenario.
    pub cluster: usize,
    /// The phase's timeout, with what provocations add.
    pub limit: Duration,
    pub seed: u64,
    pub is_over: watch::Receiver<bool>,
}

impl Site {
    /// The result of `work`, unless the phase is over first.
    pub async fn in_phase<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut is_over = self.is_over.clone();
        tokio::select! {
            biased;
            _ = is_over.wait_for(|over| *over) => None,
            value = work => Some(value),
        }
    }

    /// Waits for a service to be ready, and says whether the phase still runs then.
    pub async fn await_service(&self, name: &str) -> bool {
        let ready = async {
            while !self.job.services.is_ready(name) {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        self.in_phase(ready).await.is_some()
    }
}
