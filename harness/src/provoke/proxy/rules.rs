//! The rules in force, and what they do to a request.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::{Order, Report};
use crate::provoke::{Call, Effect, Provocation};

/// The most requests that are remembered between two orders.
const CALLS_KEPT: usize = 5000;

pub struct Rules {
    /// The latest order's rules, each with how often it has acted, and when the order came.
    order: Mutex<(Vec<(Provocation, u32)>, Instant)>,
    /// It is sent with every order, so it also tells of new rules.
    down_has_begun: watch::Sender<bool>,
    calls: Mutex<Vec<Call>>,
    waiting: AtomicUsize,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            order: Mutex::new((Vec::new(), Instant::now())),
            down_has_begun: watch::Sender::new(false),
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
        *self.order.lock() =
            (order.rules.into_iter().map(|rule| (rule, 0)).collect(), Instant::now());
        self.down_has_begun.send_replace(order.down_has_begun);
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
            if let Effect::OnRequests(kind) = rule.act.effect()
                && let Some(status) = kind.admit(self.down_has_begun.subscribe()).await
            {
                return Some(status);
            }
        }
        None
    }

    fn claim(&self, call: &Call) -> Vec<Provocation> {
        let (rules, since) = &mut *self.order.lock();
        let mut calls = self.calls.lock();
        if calls.len() < CALLS_KEPT {
            calls.push(call.clone());
        }
        let take = |(rule, acted): &mut (Provocation, u32)| {
            let Effect::OnRequests(kind) = rule.act.effect() else { return None };
            (since.elapsed() >= rule.after && kind.applies(call, *acted)).then(|| {
                *acted += 1;
                rule.clone()
            })
        };
        rules.iter_mut().filter_map(take).collect()
    }

    /// By how much a watch's events lag now.
    pub fn lag(&self, call: &Call) -> Duration {
        let (rules, since) = &*self.order.lock();
        let lags = rules.iter().filter_map(|(rule, _)| {
            let Effect::LagWatches(target, time) = rule.act.effect() else { return None };
            (since.elapsed() >= rule.after && call.matches(target)).then_some(time)
        });
        lags.max().unwrap_or_default()
    }

    /// Resolves when a watch that is opened now is to be broken.
    pub async fn breaks(&self, call: &Call) {
        let (opened, mut orders) = (Instant::now(), self.down_has_begun.subscribe());
        loop {
            let next = self.next_break(call, opened);
            tokio::select! {
                () = sleep_until(next.unwrap_or(opened)), if next.is_some() => return,
                _ = orders.changed() => {}
            }
        }
    }

    fn next_break(&self, call: &Call, opened: Instant) -> Option<Instant> {
        let (rules, since) = &*self.order.lock();
        let breaking = rules.iter().filter(|(rule, _)| {
            matches!(rule.act.effect(), Effect::BreakWatches(target) if call.matches(target))
        });
        breaking
            .filter_map(|(rule, _)| since.checked_add(rule.after))
            .filter(|at| *at >= opened)
            .min()
    }
}
