//! Builds journals for tests.

use chrono::{DateTime, TimeDelta};

use crate::journal::Line;
use crate::model::{
    Action, Entry, Event, FORMAT, Finding, FindingType, Id, IterationOutcome, Outcome, Phase,
};
use crate::run::Run;
use crate::tally::Tally;

/// A journal whose entries are a second apart.
pub struct Script {
    pub entries: Vec<Entry>,
    number: u64,
    variant: Option<String>,
}

impl Script {
    pub fn new() -> Self {
        Self::named("r1", "demo")
    }

    pub fn named(run: &str, scenario: &str) -> Self {
        Self { entries: Vec::new(), number: 0, variant: None }.then(Event::RunStarted {
            format: FORMAT,
            run: run.into(),
            scenario: scenario.into(),
            version: "0.1.0".into(),
            seed: 1,
            shard: None,
            iterations: None,
            duration_s: None,
        })
    }

    /// A run that is to do this many iterations.
    pub fn planning(planned: u64) -> Self {
        let mut script = Self::new();
        if let Event::RunStarted { iterations, .. } = &mut script.entries[0].event {
            *iterations = Some(planned);
        }
        script
    }

    pub fn then(mut self, event: Event) -> Self {
        let at = DateTime::UNIX_EPOCH + TimeDelta::seconds(self.entries.len() as i64);
        self.entries.push(Entry { at, event });
        self
    }

    pub fn note(self, text: &str) -> Self {
        self.then(Event::Note { text: text.into() })
    }

    pub fn begin(mut self) -> Self {
        self.number += 1;
        let (number, variant) = (self.number, self.variant.clone());
        self.then(Event::IterationStarted { number, worker: None, variant })
    }

    /// Sets the variant of the iterations that follow.
    pub fn with_variant(self, name: &str) -> Self {
        Self { variant: Some(name.into()), ..self }
    }

    pub fn start(self, phase: Phase) -> Self {
        let iteration = Some(self.number);
        self.then(Event::PhaseStarted {
            iteration,
            phase,
            usual_s: None,
            slow_s: None,
            learning: None,
        })
    }

    /// Runs a phase. `test` has one step.
    pub fn phase(mut self, phase: Phase, seconds: f64, outcome: Outcome) -> Self {
        let iteration = Some(self.number);
        self = self.start(phase);
        if phase == Phase::Test {
            let step = "ready".into();
            self = self.then(Event::StepEnded { iteration, phase, step, seconds, outcome });
        }
        self.then(Event::PhaseEnded { iteration, phase, seconds, outcome })
    }

    pub fn found(self, finding: Finding) -> Self {
        let (iteration, variant) = (Some(self.number), self.variant.clone());
        let finding = Box::new(Finding { iteration, variant, ..finding });
        self.then(Event::Found { finding })
    }

    pub fn end(self, outcome: IterationOutcome) -> Self {
        let number = self.number;
        self.then(Event::IterationEnded { number, seconds: 6.5, outcome })
    }

    pub fn passing(self, iterations: u64) -> Self {
        (0..iterations).fold(self, |script, _| {
            script
                .begin()
                .phase(Phase::Up, 1.0, Outcome::Ok)
                .phase(Phase::Test, 2.0, Outcome::Ok)
                .phase(Phase::Down, 3.0, Outcome::Ok)
                .phase(Phase::Settle, 0.5, Outcome::Ok)
                .end(IterationOutcome::Ok)
        })
    }

    pub fn numbered_journal(&self) -> String {
        let line = |(Entry { at, event }, number): (&Entry, u64)| {
            serde_json::to_string(&Line { at: *at, event, line: Some(number) }).unwrap() + "\n"
        };
        self.entries.iter().zip(1..).map(line).collect()
    }

    /// As a release wrote it that did not number its lines.
    pub fn journal(&self) -> String {
        self.entries.iter().map(|entry| serde_json::to_string(entry).unwrap() + "\n").collect()
    }

    pub fn run(&self) -> Run {
        self.entries.iter().cloned().collect()
    }

    pub fn tally(&self) -> Tally {
        self.run().tally
    }
}

/// A freezing finding about a ConfigMap.
pub fn finding(type_: FindingType, name: &str) -> Finding {
    let id = Id::new("main", "", "ConfigMap", Some("demo"), name);
    let finding = Finding::new(type_, Phase::Settle, "is still there".into()).about(&id);
    Finding { action: Action::Freeze, signature: format!("{type_}:{name}"), ..finding }
}

pub fn frozen() -> Event {
    Event::Frozen { locked: vec!["kind-soak".into()], unlocked: Vec::new() }
}

pub fn bundle(iteration: u64) -> Event {
    let path = format!("bundles/iteration-{iteration}.tar.gz");
    Event::BundleWritten { path, iteration: Some(iteration), pinned: false }
}
