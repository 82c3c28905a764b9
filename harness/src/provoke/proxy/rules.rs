//! The rules in force, and what they do to a request.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{Call, Order, Report};
use crate::scenario::{Act, Provocation};

/// The most requests that are remembered between two orders.
const CALLS_KEPT: usize = 5000;

pub struct Rules {
    /// The latest order, and when it came. Each rule's count runs down as it is used.
    order: Mutex<(Vec<Provocation>, Instant)>,
    /// Whether teardown has begun. It is sent with every order, so it also tells of new rules.
    teardown: watch::Sender<bool>,
    calls: Mutex<Vec<Call>>,
    waiting: AtomicUsize,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            order: Mutex::new((Vec::new(), Instant::now())),
            teardown: watch::Sender::new(false),
            calls: Mutex::default(),
            waiting: AtomicUsize::new(0),
        }
    }
}

/// Counts a request as waiting, until it goes on or its client hangs up.
struct Waiting<'a>(&'a AtomicUsize);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Rules {
    pub fn obey(&self, order: Order) -> Report {
        *self.order.lock() = (order.rules, Instant::now());
        self.teardown.send_replace(order.teardown);
        Report {
            calls: std::mem::take(&mut self.calls.lock()),
            waiting: self.waiting.load(Ordering::Relaxed),
        }
    }

    /// Waits as the rules ask, and returns the status to refuse the request with, if any.
    pub async fn admit(&self, call: &Call) -> Option<u16> {
        let rules = self.claim(call);
        self.waiting.fetch_add(1, Ordering::Relaxed);
        let _waiting = Waiting(&self.waiting);
        for rule in rules {
            match rule.act {
                Act::Delay => sleep(rule.time).await,
                Act::Hold => {
                    let mut teardown = self.teardown.subscribe();
                    let begun = async { teardown.wait_for(|begun| *begun).await.is_ok() };
                    if timeout(rule.time, begun).await.is_ok() {
                        sleep(rule.release.min(rule.time)).await;
                    }
                }
                _ => return Some(rule.status),
            }
        }
        None
    }

    fn claim(&self, call: &Call) -> Vec<Provocation> {
        let (rules, since) = &mut *self.order.lock();
        let mut calls = self.calls.lock();
        if calls.len() < CALLS_KEPT {
            calls.push(Call { at: since.elapsed(), ..call.clone() });
        }
        let applies = |rule: &&mut Provocation| {
            let is_possible = match (rule.act, rule.status) {
                // To any other verb a real server's 409 would say something about the object.
                (Act::Refuse, 409) => matches!(call.verb.as_str(), "update" | "patch"),
                (Act::Hold, _) => call.is_write() || rule.target.verb.is_some(),
                (act, _) => matches!(act, Act::Delay | Act::Refuse),
            };
            is_possible
                && rule.count > 0
                && since.elapsed() >= rule.after
                && call.matches(&rule.target)
        };
        let take = |rule: &mut Provocation| {
            rule.count -= 1;
            rule.clone()
        };
        rules.iter_mut().filter(applies).map(take).collect()
    }

    /// By how much a watch's events lag now.
    pub fn lag(&self, call: &Call) -> Duration {
        let begun =
            self.of_watch(Act::Lag, call).into_iter().filter(|(from, _)| *from <= Instant::now());
        begun.map(|(_, time)| time).max().unwrap_or_default()
    }

    /// Resolves when a watch that is opened now is to be broken.
    pub async fn breaks(&self, call: &Call) {
        let (opened, mut orders) = (Instant::now(), self.teardown.subscribe());
        loop {
            let times = self.of_watch(Act::BreakWatch, call).into_iter().map(|(from, _)| from);
            let next = times.filter(|from| *from >= opened).min();
            tokio::select! {
                () = sleep_until(next.unwrap_or(opened)), if next.is_some() => return,
                _ = orders.changed() => {}
            }
        }
    }

    /// When each rule of this act begins, and its time.
    fn of_watch(&self, act: Act, call: &Call) -> Vec<(Instant, Duration)> {
        let (rules, since) = &*self.order.lock();
        let matching = rules.iter().filter(|rule| rule.act == act && call.matches(&rule.target));
        matching.filter_map(|rule| Some((since.checked_add(rule.after)?, rule.time))).collect()
    }
}
