//! The rules in force, the orders that change them, and what they do to a request.

use std::time::Duration;

use soakloop_reports::model::Phase;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};

use super::clients::Clients;
use super::errors::HangUp;
use super::log::Log;
use super::rule::{Fate, Rule, Stage};
use super::{Order, Report};
use crate::provoke::motion::Moving;
use crate::provoke::traffic::{Change, What};
use crate::provoke::{Call, Effect, Motion, Sender, When};

/// How long a request waits for a run that does not act, and an order for a request that does not come.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Rules {
    /// Receivers hear of each change of a stage.
    all: watch::Sender<Vec<Rule>>,
    down_has_begun: watch::Sender<bool>,
    pub log: Log,
    pub clients: Clients,
    /// What provocations have begun.
    pub motion: Motion,
    /// The requests that are open, but for chatter.
    requests: Motion,
}

impl Rules {
    pub async fn obey(&self, order: Order) -> Report {
        match order {
            Order::Begin(rules) => {
                let rules = rules.into_iter().map(|(position, rule)| Rule::new(position, rule));
                self.all.send_replace(rules.collect());
                self.clients.forget();
            }
            Order::Enter(phase) => {
                self.log.enter(Some(phase));
                self.all.send_modify(|all| all.iter_mut().for_each(|rule| rule.enter(phase)));
                self.down_has_begun.send_replace(phase >= Phase::Down);
            }
            Order::EndPhase => self.all.send_modify(|all| all.iter_mut().for_each(Rule::end_phase)),
            Order::Await(position) => {
                return Report { cause: self.cause(position).await, ..Report::default() };
            }
            Order::Release { position, killed } => self.release(position, killed),
            Order::Calm => {
                self.all.send_replace(Vec::new());
                self.down_has_begun.send_replace(true);
            }
            Order::Leave => self.log.enter(None),
            Order::Look => {}
        }
        let _recovering = self.clients.is_any_awaited().then(|| self.motion.begin());
        Report {
            messages: self.log.take(),
            cause: None,
            still_for: self.motion.still_for(),
            silent_for: self.requests.still_for(),
        }
    }

    async fn cause(&self, position: usize) -> Option<Call> {
        let mut changes = self.all.subscribe();
        let is_set_off = |all: &Vec<Rule>| matches!(stage(all, position), Some(Stage::SetOff(_)));
        let all = timeout(PATIENCE, changes.wait_for(is_set_off)).await.ok()?.ok()?;
        let Some(Stage::SetOff(call)) = stage(&all, position) else { return None };
        Some(call.clone())
    }

    fn release(&self, position: usize, killed: Option<Sender>) {
        self.all.send_modify(|all| {
            for rule in all.iter_mut().filter(|rule| rule.position == position) {
                let is_its_sender =
                    matches!(&rule.stage, Stage::SetOff(call) if killed.is_some() && call.sender == killed);
                rule.stage = if is_its_sender { Stage::Killed } else { Stage::Over };
            }
        });
        killed.iter().for_each(|sender| self.clients.killed(sender.name()));
    }

    /// What each rule says. No receiver hears of it.
    fn ask<T>(&self, question: impl FnMut(&mut Rule) -> Option<T>) -> Vec<T> {
        let mut answers = Vec::new();
        self.all.send_if_modified(|all| {
            answers.extend(all.iter_mut().filter_map(question));
            false
        });
        answers
    }

    fn acted(&self, position: usize, call: &Call, words: String) {
        let _now = self.motion.begin();
        self.log.add(call, What::Provoked { position, words });
    }

    /// Counts a request as open, until the result is dropped.
    pub fn opens(&self, call: &Call) -> Option<Moving> {
        self.clients.heard(call);
        (!call.is_chatter()).then(|| self.requests.begin())
    }

    /// Sets off the rules that wait for this request, and waits for those that the run carries out.
    pub async fn trigger(&self, call: &Call, when: When) -> Result<(), HangUp> {
        let mut set_off = Vec::new();
        self.all.send_if_modified(|all| {
            let waiting = |all: &[Rule]| all.iter().filter(|it| it.stage == Stage::Waiting).count();
            let before = waiting(all);
            set_off.extend(
                all.iter_mut().filter_map(|it| it.is_set_off_by(call, when).then_some(it.position)),
            );
            waiting(all) != before
        });
        for position in set_off {
            let (_waiting, mut changes) = (self.motion.begin(), self.all.subscribe());
            let is_done = |all: &Vec<Rule>| !matches!(stage(all, position), Some(Stage::SetOff(_)));
            if let Ok(Ok(all)) = timeout(PATIENCE, changes.wait_for(is_done)).await
                && stage(&all, position) == Some(&Stage::Killed)
            {
                return Err(HangUp);
            }
        }
        Ok(())
    }

    /// Waits as the rules ask, and returns the status to refuse the request with, if any.
    pub async fn admit(&self, call: &Call) -> Option<u16> {
        let claims =
            self.ask(|it| Some((it.claim(call)?, it.position, it.provocation.act.clone())));
        for (words, position, act) in claims {
            let Effect::OnRequests(kind) = act.effect() else { continue };
            let _waiting = self.motion.begin();
            self.acted(position, call, format!("{words}: {call}"));
            if let Some(status) = kind.admit(self.down_has_begun.subscribe()).await {
                return Some(status);
            }
        }
        None
    }

    /// As [`Rule::loses_reply`].
    pub fn loses_reply(&self, call: &Call) -> Option<Option<u16>> {
        let (status, position) = self.ask(|it| Some((it.loses_reply(call)?, it.position))).pop()?;
        let seen = status.map_or("a broken connection".to_owned(), |it| it.to_string());
        self.acted(position, call, format!("lost the reply to {call}; the client saw {seen}"));
        Some(status)
    }

    pub fn fate(&self, watch: &Call, change: &Change) -> Fate {
        let mut worst = Fate::Late(Duration::ZERO);
        for ((fate, words), position) in self.ask(|it| Some((it.fate(watch, change)?, it.position)))
        {
            words.into_iter().for_each(|words| self.acted(position, watch, words));
            worst = match (worst, fate) {
                (Fate::Late(one), Fate::Late(other)) => Fate::Late(one.max(other)),
                (Fate::Withheld { .. }, _) => worst,
                (Fate::Late(_), Fate::Withheld { .. }) => fate,
            };
        }
        worst
    }

    /// The rule that wants a list answered from the past, and the version.
    pub fn stale_version(&self, call: &Call) -> Option<(usize, u64)> {
        self.ask(|it| Some((it.position, it.stale_version(call)?))).pop()
    }

    pub fn served_stale(&self, position: usize, call: &Call, version: u64) {
        for words in
            self.ask(|it| (it.position == position).then(|| it.served_stale(call, version))?)
        {
            self.acted(position, call, words);
        }
    }

    /// Resolves when a watch that is opened now is to be broken.
    pub async fn breaks(&self, watch: &Call) {
        let (opened, mut changes) = (Instant::now(), self.all.subscribe());
        loop {
            let breaks = self.ask(|it| Some((it.breaks_at(watch, opened)?, it.position)));
            let next = breaks.into_iter().min();
            let (at, position) = next.unwrap_or((opened, 0));
            tokio::select! {
                () = sleep_until(at), if next.is_some() => {
                    return self.acted(position, watch, format!("broke the watch of {}", watch.resource));
                }
                _ = changes.changed() => {}
            }
        }
    }
}

fn stage(all: &[Rule], position: usize) -> Option<&Stage> {
    all.iter().find(|rule| rule.position == position).map(|rule| &rule.stage)
}
