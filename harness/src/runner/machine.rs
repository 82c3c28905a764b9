//! The loop as a state machine: it hears what happened and says what comes next. It has no clock
//! and does no I/O.

use soakloop_reports::model::{Action, IterationOutcome, Outcome, Phase};

/// What the scenario asks for.
#[derive(Clone, Debug)]
pub struct Course {
    /// Whether the first anomaly ends the loop, whatever its action.
    pub until_anomaly: bool,
    /// Whether it picks up from an earlier baseline, and so runs no `setup`.
    pub is_resumed: bool,
    /// The phases that every iteration has, and those around them.
    pub phases: Vec<Phase>,
}

/// How long `settle` waits for a world that does not match the baseline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    /// Until its timeout.
    Full,
    /// Only while things are visibly being removed: `down` failed, and a freeze is waiting.
    Brief,
    /// Not at all: `down` has had its whole timeout and is held, or the iteration is abandoned.
    None,
}

/// The next thing to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    Run(Phase),
    Baseline,
    /// Picks up from where a frozen or killed run was.
    Recover,
    Begin(u64),
    /// Looks at the world after `test`, for what `differs`.
    Compare,
    Settle(Patience),
    End(u64, IterationOutcome),
    /// Lock, capture and exit, leaving everything.
    Freeze,
    Finish,
}

/// What happened during a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    /// The phase ended.
    Ended(Outcome),
    /// A finding was raised.
    Found { action: Action, anomaly: bool },
    /// Something could not be seen in this iteration.
    Blind,
    /// This iteration is to install again the moment that it has uninstalled.
    Reinstall,
    /// The world after this iteration's `test` is of interest.
    Compare,
    /// This iteration has a `rollback`.
    RollBack,
    /// A signal arrived.
    Interrupt,
    /// soakloop cannot go on: a cluster is out of reach, or the run directory cannot be written.
    Halt,
    /// soakloop's own trouble has spoilt what is under way, so it ends the loop and judges nothing.
    Abandon,
}

/// What is known of the iteration under way.
#[derive(Clone, Copy, Debug, Default)]
struct Iteration {
    open: bool,
    strongest: Option<Action>,
    anomaly: bool,
    blind: bool,
    judged: bool,
    reinstall: bool,
    compares: bool,
    rolls_back: bool,
}

#[derive(Debug)]
pub struct Machine {
    course: Course,
    last: Option<Task>,
    outcome: Outcome,
    number: u64,
    iteration: Iteration,
    interrupted: bool,
    halted: bool,
    abandoned: bool,
    has_judged: bool,
}

impl Machine {
    pub fn new(course: Course) -> Self {
        Self {
            course,
            last: None,
            outcome: Outcome::Ok,
            number: 0,
            iteration: Iteration::default(),
            interrupted: false,
            halted: false,
            abandoned: false,
            has_judged: false,
        }
    }

    /// The number of the iteration under way.
    pub fn iteration(&self) -> Option<u64> {
        self.iteration.open.then_some(self.number)
    }

    /// The number of the iteration under way or just ended.
    pub fn latest(&self) -> Option<u64> {
        (self.number > 0).then_some(self.number)
    }

    /// Whether any iteration has come to a verdict.
    pub fn has_judged(&self) -> bool {
        self.has_judged
    }

    pub fn is_halted(&self) -> bool {
        self.halted
    }

    pub fn is_abandoned(&self) -> bool {
        self.abandoned
    }

    /// Whether the iteration under way has shown a fault of the software.
    pub fn has_anomaly(&self) -> bool {
        self.iteration.open && self.iteration.anomaly
    }

    /// Whether something has happened that ends the run, for its other loops too.
    pub fn is_stopping(&self) -> bool {
        self.interrupted
            || self.halted
            || self.iteration.strongest >= Some(Action::Abort)
            || (self.course.until_anomaly && self.iteration.anomaly && !self.iteration.open)
    }

    /// Whether the run will end in a freeze.
    pub fn is_freezing(&self) -> bool {
        self.iteration.strongest == Some(Action::Freeze)
    }

    pub fn hear(&mut self, input: Input) {
        match input {
            Input::Ended(outcome) => {
                self.outcome = outcome;
                self.iteration.judged |= matches!(self.last, Some(Task::Settle(_)))
                    && outcome != Outcome::Interrupted
                    && !self.abandoned;
                self.has_judged |= self.iteration.judged;
            }
            Input::Found { action, anomaly } => {
                self.iteration.strongest = self.iteration.strongest.max(Some(action));
                self.iteration.anomaly |= anomaly;
            }
            Input::Blind => self.iteration.blind = true,
            Input::Reinstall => self.iteration.reinstall = true,
            Input::Compare => self.iteration.compares = true,
            Input::RollBack => self.iteration.rolls_back = true,
            Input::Interrupt => self.interrupted = true,
            Input::Halt => self.halted = true,
            Input::Abandon => {
                (self.halted, self.abandoned) = (true, true);
                self.iteration.judged = false;
            }
        }
    }

    /// The next task. `next_number` is asked for the number of each iteration, and has none at the end.
    pub fn next(&mut self, mut next_number: impl FnMut() -> Option<u64>) -> Task {
        loop {
            let task = self.successor(&mut next_number);
            self.iteration.reinstall &= self.last != Some(Task::Run(Phase::Down));
            self.last = Some(task);
            self.outcome = Outcome::Ok;
            match task {
                Task::Run(Phase::Rollback) if self.iteration.rolls_back => {}
                Task::Run(phase) if !self.course.phases.contains(&phase) => continue,
                Task::Compare if !self.iteration.compares => continue,
                Task::Begin(number) => {
                    self.number = number;
                    self.iteration = Iteration { open: true, ..Iteration::default() };
                }
                Task::End(..) => self.iteration.open = false,
                Task::Run(_)
                | Task::Baseline
                | Task::Recover
                | Task::Compare
                | Task::Settle(_)
                | Task::Freeze
                | Task::Finish => {}
            }
            return task;
        }
    }

    fn successor(&self, next_number: impl FnOnce() -> Option<u64>) -> Task {
        use Phase::*;
        let Some(last) = self.last else {
            return match (self.course.is_resumed, self.interrupted) {
                (true, _) => Task::Recover,
                (false, true) => Task::Finish,
                (false, false) => Task::Run(Setup),
            };
        };
        let stopping = self.is_stopping();
        let passed = self.outcome == Outcome::Ok;
        match last {
            Task::Run(Teardown) | Task::Freeze | Task::Finish => Task::Finish,
            Task::Run(Down) if self.is_freezing() && self.outcome == Outcome::Failed => {
                Task::Settle(Patience::Brief)
            }
            Task::Run(Down) if self.is_freezing() && self.outcome == Outcome::Timeout => {
                Task::Settle(Patience::None)
            }
            _ if self.is_freezing() && self.iteration.open => self.end(),
            _ if self.is_freezing() => Task::Freeze,
            Task::Recover if self.halted => Task::Finish,
            Task::Run(Setup) if passed && !stopping => Task::Baseline,
            Task::Run(Setup) => Task::Run(Teardown),
            Task::Begin(_) if stopping => self.end(),
            Task::Begin(_) => Task::Run(Up),
            Task::Run(Up) if passed && !stopping => Task::Run(Test),
            Task::Run(Test) if passed && !stopping => Task::Compare,
            Task::Compare if !stopping => Task::Run(Rollback),
            Task::Run(Up | Test | Rollback) | Task::Compare => Task::Run(Down),
            Task::Run(Down) if self.interrupted => self.end(),
            Task::Run(Down)
                if self.iteration.reinstall && passed && !stopping && !self.iteration.anomaly =>
            {
                Task::Run(Up)
            }
            Task::Run(Down) if self.abandoned => Task::Settle(Patience::None),
            Task::Run(Down) => Task::Settle(Patience::Full),
            Task::Settle(_) if !stopping && self.iteration.strongest == Some(Action::Capture) => {
                Task::Run(Reset)
            }
            Task::Settle(_) | Task::Run(Reset | Settle) => self.end(),
            Task::Baseline | Task::Recover | Task::End(..) if stopping => Task::Run(Teardown),
            Task::Baseline | Task::Recover | Task::End(..) => {
                next_number().map_or(Task::Run(Teardown), Task::Begin)
            }
        }
    }

    fn end(&self) -> Task {
        Task::End(
            self.number,
            match self.iteration {
                Iteration { anomaly: true, .. } => IterationOutcome::Anomaly,
                Iteration { blind: true, .. } => IterationOutcome::Unknown,
                Iteration { judged: true, .. } => IterationOutcome::Ok,
                _ if self.interrupted => IterationOutcome::Interrupted,
                _ => IterationOutcome::Unknown,
            },
        )
    }
}

#[cfg(test)]
mod tests;
