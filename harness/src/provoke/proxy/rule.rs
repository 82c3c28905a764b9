//! One provocation in a proxy: when it is in force, and what it has seen. It does no I/O.

use std::collections::BTreeMap;
use std::time::Duration;

use soakloop_reports::model::Phase;
use tokio::time::Instant;

use crate::provoke::traffic::{Change, MESSAGES_KEPT};
use crate::provoke::{Call, Effect, Provocation, When};

pub struct Rule {
    /// In the iteration's plan.
    pub position: usize,
    pub provocation: Provocation,
    pub stage: Stage,
    /// How many requests or events have matched it in this stage.
    matched: u32,
    /// For a stale list: the iteration's changes by their versions.
    changes: BTreeMap<u64, Change>,
    /// The version of the stale list that was served, and when its watch catches up.
    served: Option<(u64, Instant)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Stage {
    /// Its phase has not begun.
    Early,
    /// Its request has not come.
    Waiting,
    /// This request waits for the run to act.
    SetOff(Call),
    /// From this moment on.
    InForce(Instant),
    /// The run has killed the sender of the request.
    Killed,
    Over,
}

/// What becomes of an event.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Late(Duration),
    Withheld { position: usize, time: Duration },
}

impl Rule {
    pub fn new(position: usize, provocation: Provocation) -> Self {
        let (changes, served) = Default::default();
        Self { position, provocation, stage: Stage::Early, matched: 0, changes, served }
    }

    pub fn enter(&mut self, phase: Phase) {
        let own = &self.provocation;
        match self.stage {
            Stage::Early if phase == own.phase && own.on.is_some() => self.stage = Stage::Waiting,
            Stage::Early if phase == own.phase => self.come_into_force(),
            Stage::InForce(_) if own.lasts_until_down() && phase < Phase::Down => {
                (self.stage, self.matched) = (Stage::InForce(Instant::now()), 0);
            }
            Stage::InForce(_) => self.end_phase(),
            Stage::Early | Stage::Waiting | Stage::SetOff(_) | Stage::Killed | Stage::Over => {}
        }
    }

    pub fn end_phase(&mut self) {
        if matches!(self.stage, Stage::InForce(_)) && !self.provocation.act.lasts() {
            self.stage = Stage::Over;
        }
    }

    fn come_into_force(&mut self) {
        let from = Instant::now().checked_add(self.provocation.after);
        (self.stage, self.matched) = (from.map_or(Stage::Over, Stage::InForce), 0);
    }

    fn is_in_force(&self) -> bool {
        matches!(self.stage, Stage::InForce(from) if from <= Instant::now())
    }

    /// Counts a request towards its trigger. Returns whether the request has to wait for the run.
    pub fn is_set_off_by(&mut self, call: &Call, when: When) -> bool {
        let Some(on) = self.provocation.on.as_ref() else { return false };
        if self.stage != Stage::Waiting || on.when != when || !call.matches(&on.target) {
            return false;
        }
        self.matched += 1;
        match (self.matched >= on.nth, self.provocation.is_done_by_proxy()) {
            (true, true) => self.come_into_force(),
            (true, false) => self.stage = Stage::SetOff(call.clone()),
            (false, _) => {}
        }
        matches!(self.stage, Stage::SetOff(_))
    }

    /// What it does to a request before the server gets it, if anything.
    pub fn claim(&mut self, call: &Call) -> Option<String> {
        let Effect::OnRequests(kind) = self.provocation.act.effect() else { return None };
        let applies = self.is_in_force() && kind.applies(call, self.matched);
        self.matched += u32::from(applies);
        applies.then(|| kind.describe())
    }

    /// The status that replaces the answer to a successful request, or none for a broken connection.
    pub fn loses_reply(&mut self, call: &Call) -> Option<Option<u16>> {
        let Effect::LoseReplies { target, turns, status } = self.provocation.act.effect() else {
            return None;
        };
        let applies = self.is_in_force() && call.is_write() && call.matches(target);
        self.matched += u32::from(applies);
        (applies && turns.contains(&(self.matched - 1))).then_some(status)
    }

    /// With the words for a lag that has just begun.
    pub fn fate(&mut self, watch: &Call, change: &Change) -> Option<(Fate, Option<String>)> {
        let is_in_force = self.is_in_force();
        match self.provocation.act.effect() {
            Effect::LagWatches(target, time) if is_in_force && watch.matches(target) => {
                self.matched += 1;
                let words = (self.matched == 1).then(|| {
                    let (time, first) = (humantime::format_duration(time), &change.object.name);
                    format!(
                        "made events of {} {time} late, from {} {first} on",
                        watch.resource, change.type_
                    )
                });
                Some((Fate::Late(time), words))
            }
            Effect::MissEvents { target, skip, time } if is_in_force && watch.matches(target) => {
                self.matched += 1;
                let fate = Fate::Withheld { position: self.position, time };
                (self.matched == skip + 1).then_some((fate, None))
            }
            Effect::StaleList { target, .. } if watch.matches(target) => {
                let version = change.object.version.filter(|_| self.changes.len() < MESSAGES_KEPT);
                self.changes.extend(version.map(|version| (version, change.clone())));
                let (_, until) =
                    self.served.filter(|(version, _)| watch.version == Some(*version))?;
                Some((Fate::Late(until - Instant::now()), None))
            }
            Effect::LagWatches(..) | Effect::MissEvents { .. } | Effect::StaleList { .. } => None,
            Effect::OnRequests(_) | Effect::BreakWatches(_) | Effect::LoseReplies { .. } => None,
            Effect::Task(_) | Effect::StartOver | Effect::Reinstall => None,
        }
    }

    /// The version at which to answer a list. There is none until a change can be left out.
    pub fn stale_version(&self, call: &Call) -> Option<u64> {
        let Effect::StaleList { target, skip, .. } = self.provocation.act.effect() else {
            return None;
        };
        let applies = self.served.is_none() && call.allows_stale_list() && call.matches(target);
        let first_left_out = self.changes.keys().nth(skip as usize)?;
        first_left_out.checked_sub(1).filter(|_| applies && self.is_in_force())
    }

    /// Notes that it was answered so, and says it in words.
    pub fn served_stale(&mut self, call: &Call, version: u64) -> Option<String> {
        let Effect::StaleList { time, .. } = self.provocation.act.effect() else { return None };
        self.served = Some((version, Instant::now() + time));
        let Change { type_, object } = self.changes.get(&(version + 1))?;
        let (resource, name) = (&call.resource, &object.name);
        Some(format!(
            "answered the list of {resource} as of before {type_} {name} (version {})",
            version + 1
        ))
    }

    /// When it breaks a watch that was opened at this moment.
    pub fn breaks_at(&self, watch: &Call, opened: Instant) -> Option<Instant> {
        let (Effect::BreakWatches(target), Stage::InForce(at)) =
            (self.provocation.act.effect(), &self.stage)
        else {
            return None;
        };
        (watch.matches(target) && *at >= opened).then_some(*at)
    }
}
