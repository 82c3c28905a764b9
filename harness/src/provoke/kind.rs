//! What a kind of provocation has to provide, and what it is given.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use soakloop_reports::model::Phase;
use tokio::sync::{mpsc, watch};

use super::call::{Call, Sender, Target};
use super::keys::Keys;
use crate::settings::Checked;
use crate::steps::{Job, Phases};

/// What a restarted service or API server may need on a busy machine.
pub const RESTART: Duration = Duration::from_secs(60);

/// A kubelet reports a container that it has started within about a second.
const LONGEST_SEARCH: Duration = Duration::from_secs(3);

/// A kind's serialised fields are named after its keys.
pub trait Kind: Sized {
    /// The keys that it takes beyond `type`, `phase` and `chance`, in the order in which they are shown.
    const KEYS: &str;
    /// The phases in which it can happen.
    const PHASES: &[Phase] = &[Phase::Up, Phase::Test, Phase::Down];
    /// The default of `after`.
    const AFTER: Duration = Duration::ZERO;
    /// Whether it stays in force until the iteration has settled.
    const LASTS: bool = false;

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
    /// The proxy keeps the answers to these of the successful writes from the client. It sends
    /// this status, or else hangs up.
    LoseReplies { target: &'a Target, turns: Range<u32>, status: Option<u16> },
    /// After so many events, the proxy withholds a watch's until none has come for `time`, and expires it.
    MissEvents { target: &'a Target, skip: u32, time: Duration },
    /// The proxy answers a list with only so many of the iteration's changes, and the rest after `time`.
    StaleList { target: &'a Target, skip: u32, time: Duration },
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

    /// What it does to a request, as in `delayed by 1 s`.
    fn describe(&self) -> String;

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
    /// The request that set it off, which waits for [`Self::acted`].
    pub cause: Option<Call>,
    pub deeds: mpsc::UnboundedSender<Deed>,
}

/// What a task has done.
pub struct Deed {
    pub words: String,
    /// The client that it was done to, if it was to one.
    pub to: Option<Sender>,
    /// Whether that has died of it.
    pub is_fatal: bool,
}

impl Site {
    /// A task that never says this has missed.
    pub fn acted(&self, words: impl Into<String>) {
        self.tell(Deed { words: words.into(), to: None, is_fatal: false });
    }

    pub fn tell(&self, deed: Deed) {
        let _ = self.deeds.send(deed);
    }

    /// The result of `work`, unless the phase is over first.
    pub async fn in_phase<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut is_over = self.is_over.clone();
        tokio::select! {
            biased;
            _ = is_over.wait_for(|over| *over) => None,
            value = work => Some(value),
        }
    }

    /// The same, for a task that looks for its victim. A request is not kept waiting for long.
    pub async fn find<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let limit = if self.cause.is_some() { LONGEST_SEARCH } else { Duration::MAX };
        self.in_phase(tokio::time::timeout(limit, work)).await?.ok()
    }

    /// Waits for a service to be ready, and says whether the phase still runs then.
    pub async fn await_service(&self, name: &str) -> bool {
        let ready = async {
            while !self.job.services.is_ready(name) {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        self.find(ready).await.is_some()
    }
}
