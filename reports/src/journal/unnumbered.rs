//! Finds lost lines in a journal whose lines have no numbers, from events that do not fit together.

use std::collections::HashMap;

use crate::model::{Event, IterationOutcome, Outcome, Phase};

/// What the events so far lead one to expect.
#[derive(Default)]
pub struct Sequence {
    open: HashMap<u64, Open>,
    highest: u64,
    /// How many iterations there must be, in a run that no duration limits.
    planned: Option<u64>,
    /// Whether anything has kept the run from being clean, and so may have cut it short.
    is_excused: bool,
    is_resumed: bool,
    /// A phase of soakloop's own concern that went wrong, which a `trouble` has to follow.
    failed: Option<Phase>,
}

#[derive(Default)]
struct Open {
    running: Option<Phase>,
    has_anomaly: bool,
}

impl Sequence {
    /// Takes in the next event. Returns what shows that one is missing before it.
    pub fn sign_of_loss(&mut self, event: &Event) -> Option<String> {
        if let Event::RunStarted { iterations, duration_s, .. }
        | Event::Resumed { iterations, duration_s } = event
        {
            self.planned = iterations.filter(|_| duration_s.is_none());
            self.is_resumed = matches!(event, Event::Resumed { .. });
            self.open.values_mut().for_each(|open| open.running = None);
        } else if let Event::IterationStarted { number, .. } = event {
            self.highest = self.highest.max(*number);
            self.open.insert(*number, Open::default());
        } else if let Event::PhaseStarted { iteration: Some(number), phase, .. } = event {
            let unended = self.open.get_mut(number)?.running.replace(*phase)?;
            return Some(format!("{unended} of iteration {number} has no end"));
        } else if let Event::PhaseEnded { iteration, phase, outcome, .. } = event {
            return self.end_phase(*iteration, *phase, *outcome);
        } else if let Event::Found { finding } = event {
            self.is_excused |= !finding.is_warning();
            self.open.get_mut(&finding.iteration?)?.has_anomaly |= finding.is_anomaly();
        } else if let Event::IterationEnded { number, outcome, .. } = event {
            return self
                .end_iteration(*number, *outcome)
                .map(|what| format!("iteration {number} {what}"));
        } else if matches!(event, Event::Trouble { .. } | Event::Interrupted) {
            self.is_excused = true;
        } else if matches!(event, Event::BundleWritten { .. } | Event::Frozen { .. }) {
            return (!self.is_excused).then(|| "no finding led to this bundle or freeze".into());
        } else if *event == Event::Finished && !self.is_excused {
            return self.unfinished();
        }
        None
    }

    fn end_phase(&mut self, number: Option<u64>, phase: Phase, outcome: Outcome) -> Option<String> {
        if matches!(phase, Phase::Setup | Phase::Teardown | Phase::Reset)
            && matches!(outcome, Outcome::Failed | Outcome::Timeout)
        {
            self.failed = Some(phase);
        }
        let number = number?;
        let running = self.open.get_mut(&number)?.running.take();
        (running != Some(phase)).then(|| format!("{phase} of iteration {number} has no start"))
    }

    fn end_iteration(&mut self, number: u64, outcome: IterationOutcome) -> Option<&'static str> {
        let Some(open) = self.open.remove(&number) else { return Some("has no start") };
        match outcome {
            _ if open.running.is_some() => Some("has a phase with no end"),
            IterationOutcome::Anomaly if !open.has_anomaly => Some("is an anomaly with no finding"),
            IterationOutcome::Interrupted if !self.is_excused && !self.is_resumed => {
                Some("was interrupted by nothing")
            }
            IterationOutcome::Ok
            | IterationOutcome::Anomaly
            | IterationOutcome::Unknown
            | IterationOutcome::Interrupted => None,
        }
    }

    /// Why a run that has finished with nothing against it is not whole.
    fn unfinished(&self) -> Option<String> {
        let open = self.open.keys().min().map(|number| format!("iteration {number} has no end"));
        let failed = self.failed.map(|phase| format!("nothing says why {phase} failed"));
        let short = self.planned.filter(|planned| self.highest < *planned).map(|planned| {
            format!("nothing says why the run ended after iteration {} of {planned}", self.highest)
        });
        open.or(failed).or(short)
    }
}
