//! Decides what becomes of a phase that is running. It watches the clock, and does no I/O.

use std::time::Duration;

use futures::FutureExt;
use soakloop_reports::model::{Action, Outcome, Phase};

use super::timeout::Timeout;
use crate::process::awake::Stopwatch;
use crate::steps::Ended;

/// Each limit is a time on its stopwatch.
pub struct Supervisor {
    pub phase: Phase,
    pub stopwatch: Stopwatch,
    pub timeout: Timeout,
    /// The slow limit, until it is passed.
    pub slow: Option<Duration>,
}

/// What can happen to a phase.
pub enum Happening {
    Ended(Ended),
    Interrupt,
    Timeout,
    StartOver,
    /// Something in the background has raised a finding.
    Alarm,
    Slow(Duration),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Decision {
    GoOn,
    StartOver,
    /// The phase is over, and its processes stay as they are.
    Leave(Outcome),
    /// The phase is over, and its processes are ended.
    End(Outcome),
}

impl Supervisor {
    /// Waits for the next thing to happen. Of several at once, the first in [`Happening`] comes first.
    pub async fn next(
        &mut self,
        ended: impl Future<Output = Ended>,
        interrupt: impl Future<Output = ()>,
        start_over: impl Future<Output = ()>,
        alarm: impl Future<Output = ()>,
    ) -> Happening {
        let stopwatch = self.stopwatch;
        let after = async |time: Option<Duration>| stopwatch.reaches(time?).map(|()| time).await;
        tokio::select! {
            biased;
            ended = ended => Happening::Ended(ended),
            () = interrupt, if !self.is_cleaning_up() => Happening::Interrupt,
            () = stopwatch.reaches(self.timeout.due) => Happening::Timeout,
            () = start_over => Happening::StartOver,
            () = alarm => Happening::Alarm,
            Some(limit) = after(self.slow) => {
                self.slow = None;
                Happening::Slow(limit)
            }
        }
    }

    /// `action` is the strongest of the findings that `happening` led to.
    pub fn decide(&self, happening: &Happening, action: Action) -> Decision {
        use Decision::{End, GoOn, Leave};
        use Happening::{Alarm, Ended, Interrupt, Slow, StartOver, Timeout};
        let is_frozen = action == Action::Freeze;
        match happening {
            Ended(ended) if ended.fault.is_none() => Leave(Outcome::Ok),
            // What a failed command left running is for `down` to stop, and for `settle` to find.
            Ended(ended) if ended.fault.as_ref().is_some_and(|it| !it.is_timeout) => {
                Leave(Outcome::Failed)
            }
            Ended(_) | Timeout if is_frozen => Leave(Outcome::Timeout),
            Ended(_) | Timeout => End(Outcome::Timeout),
            Alarm | Slow(_) if is_frozen => Leave(Outcome::Held),
            Alarm if self.is_cleaning_up() => GoOn,
            Alarm | Slow(_) if action == Action::Abort => End(Outcome::Interrupted),
            Alarm | Slow(_) => GoOn,
            Interrupt => End(Outcome::Interrupted),
            StartOver => Decision::StartOver,
        }
    }

    /// A signal and an abort both ask for these phases, so neither cuts them short.
    fn is_cleaning_up(&self) -> bool {
        matches!(self.phase, Phase::Down | Phase::Teardown)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, sleep_until};

    use super::*;
    use crate::steps::Fault;

    const NEVER: u64 = 1000;

    /// The decisions on a phase that is slow after 10 s and has 60 s. The arguments are the seconds
    /// at which it fails, is interrupted, has an alarm and starts over.
    async fn decisions(
        phase: Phase,
        action: Action,
        [fails, interrupt, mut alarm, mut over]: [u64; 4],
    ) -> String {
        let (began, time) = (Instant::now(), Duration::from_secs);
        let slow = Some(time(10));
        let stopwatch = Stopwatch::start();
        let timeout = Timeout::new(time(60), time(60), false);
        let mut supervisor = Supervisor { phase, stopwatch, timeout, slow };
        let (at, mut said) = (|second| sleep_until(began + time(second)), Vec::new());
        loop {
            let fault = Some(Fault { is_timeout: false, step: None, why: String::new() });
            let ended = at(fails).map(|()| Ended { at: began.into(), fault });
            let happening = supervisor.next(ended, at(interrupt), at(over), at(alarm)).await;
            over = if matches!(happening, Happening::StartOver) { NEVER } else { over };
            alarm = if matches!(happening, Happening::Alarm) { NEVER } else { alarm };
            let decision = supervisor.decide(&happening, action);
            said.push(format!("{} {decision:?}", began.elapsed().as_secs()));
            if matches!(decision, Decision::Leave(_) | Decision::End(_)) {
                return said.join(", ");
            }
        }
    }

    #[tokio::test(start_paused = true)]
    async fn each_happening_gets_its_decision_on_time() {
        use Action::*;
        use Phase::*;
        for (phase, action, seconds, expected) in [
            (Up, Capture, [NEVER; 4], "10 GoOn, 60 End(Timeout)"),
            (Up, Abort, [NEVER; 4], "10 End(Interrupted)"),
            (Up, Freeze, [NEVER; 4], "10 Leave(Held)"),
            (Up, Capture, [60, NEVER, NEVER, NEVER], "10 GoOn, 60 Leave(Failed)"),
            (Up, Warn, [NEVER, 5, NEVER, 2], "2 StartOver, 5 End(Interrupted)"),
            (Down, Warn, [8, 5, NEVER, NEVER], "8 Leave(Failed)"),
            (Up, Abort, [8, NEVER, 3, NEVER], "3 End(Interrupted)"),
            (Down, Abort, [8, NEVER, 3, NEVER], "3 GoOn, 8 Leave(Failed)"),
            (Down, Freeze, [8, NEVER, 3, NEVER], "3 Leave(Held)"),
        ] {
            assert_eq!(decisions(phase, action, seconds).await, expected, "{phase} {action:?}");
        }
    }
}
