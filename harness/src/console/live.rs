//! The words of the live line, as a function of the events so far and the time.

use std::time::Instant;

use soakloop_reports::model::text::seconds;
use soakloop_reports::model::{Event, Phase};

use super::position;

#[derive(Clone, Copy, Default)]
pub struct LiveLine {
    planned: Option<u64>,
    duration_s: Option<f64>,
    /// When the first iteration began.
    began: Option<Instant>,
    /// The open iteration, and when it began.
    iteration: Option<(u64, Instant)>,
    phase: Option<RunningPhase>,
    done: u64,
    workers: usize,
    /// The time that the finished iterations took, leaving out the cold first once there are more.
    spent_s: f64,
    interrupted: bool,
}

#[derive(Clone, Copy)]
struct RunningPhase {
    phase: Phase,
    since: Instant,
    usual_s: Option<f64>,
    slow_s: Option<f64>,
    learning: bool,
}

impl LiveLine {
    pub fn apply(&mut self, event: &Event, now: Instant) {
        match *event {
            Event::RunStarted { iterations, duration_s, .. }
            | Event::Resumed { iterations, duration_s } => {
                (self.planned, self.duration_s) = (iterations, duration_s);
            }
            Event::IterationStarted { number, worker, .. } => {
                self.workers = self.workers.max(worker.unwrap_or(1));
                self.began.get_or_insert(now);
                self.iteration = Some((number, now));
            }
            Event::PhaseStarted { iteration, .. } | Event::PhaseEnded { iteration, .. }
                if iteration != self.iteration.map(|(number, _)| number) => {}
            Event::PhaseStarted { phase, usual_s, slow_s, learning, .. } => {
                let learning = learning.is_some();
                self.phase = Some(RunningPhase { phase, since: now, usual_s, slow_s, learning });
            }
            Event::PhaseEnded { .. } => self.phase = None,
            Event::IterationEnded { number, seconds, .. } => {
                self.spent_s = if self.done == 1 { seconds } else { self.spent_s + seconds };
                self.done += 1;
                // Under `--jobs` the line follows the iteration that began last.
                if self.iteration.is_some_and(|(shown, _)| shown == number) {
                    (self.iteration, self.phase) = (None, None);
                }
            }
            Event::Interrupted => self.interrupted = true,
            Event::BaselineTaken { .. }
            | Event::Described { .. }
            | Event::Standing { .. }
            | Event::Caveat { .. }
            | Event::Provoked { .. }
            | Event::Missed { .. }
            | Event::Covered { .. }
            | Event::Reproduced(_)
            | Event::StepEnded { .. }
            | Event::Measured { .. }
            | Event::Simulated { .. }
            | Event::Found { .. }
            | Event::Folded { .. }
            | Event::BundleWritten { .. }
            | Event::BundleLeftOut { .. }
            | Event::Note { .. }
            | Event::Trouble { .. }
            | Event::Freezing { .. }
            | Event::Frozen { .. }
            | Event::Finished => {}
        }
    }

    pub fn line(&self, now: Instant) -> String {
        let parts = [
            self.iteration.map(|(number, _)| position(number, self.planned)),
            self.phase.map(|running| running.describe(now)),
            self.seconds_left(now).map(|left| format!("~{} left", seconds(left.max(1.0)))),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("  ")
    }

    /// The time until the count or the duration ends the loop, whichever does so first.
    fn seconds_left(&self, now: Instant) -> Option<f64> {
        let (number, since) = self.iteration.filter(|_| !self.interrupted)?;
        let usual = (self.done > 0).then(|| self.spent_s / (self.done - 1).max(1) as f64);
        let this_one = usual.map_or(0.0, |usual| (usual - (now - since).as_secs_f64()).max(0.0));
        let by_count = self.planned.zip(usual).map(|(planned, usual)| {
            this_one + usual * planned.saturating_sub(number) as f64 / self.workers as f64
        });
        // The duration only keeps a new iteration from starting; the open one runs to its end.
        let by_time = self
            .duration_s
            .zip(self.began)
            .map(|(duration, began)| (duration - (now - began).as_secs_f64()).max(this_one));
        by_count.into_iter().chain(by_time).reduce(f64::min)
    }
}

impl RunningPhase {
    fn describe(&self, now: Instant) -> String {
        let elapsed = (now - self.since).as_secs_f64();
        let limit = match self.slow_s {
            Some(limit) if elapsed > limit => Some(format!("SLOW: over {}", seconds(limit))),
            Some(limit) => Some(format!("slow at {}", seconds(limit))),
            None => self.learning.then(|| "learning slow limit".to_owned()),
        };
        let usual = self.usual_s.map(|usual| format!("usual {}", seconds(usual)));
        let against: Vec<_> = usual.into_iter().chain(limit).collect();
        let running = format!("{} {}", self.phase, seconds(elapsed));
        if against.is_empty() { running } else { format!("{running} ({})", against.join(", ")) }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use soakloop_reports::model::IterationOutcome;

    use super::*;

    /// The line 5 s into the `up` that follows iterations of the given lengths, in a run of 10.
    fn line(before: &[f64], duration_s: Option<f64>, slow_s: Option<f64>) -> String {
        let mut live = LiveLine { planned: Some(10), duration_s, ..LiveLine::default() };
        let mut now = Instant::now();
        for (number, &seconds) in (1..).zip(before) {
            live.apply(&Event::IterationStarted { number, worker: None, variant: None }, now);
            now += Duration::from_secs_f64(seconds);
            let outcome = IterationOutcome::Ok;
            live.apply(&Event::IterationEnded { number, seconds, outcome }, now);
        }
        let number = before.len() as u64 + 1;
        live.apply(&Event::IterationStarted { number, worker: None, variant: None }, now);
        let started = Event::PhaseStarted {
            iteration: Some(number),
            phase: Phase::Up,
            usual_s: before.first().map(|_| 4.0),
            slow_s,
            learning: slow_s.is_none().then_some(3),
        };
        live.apply(&started, now);
        live.line(now + Duration::from_secs(5))
    }

    #[test]
    fn the_first_iteration_has_nothing_to_compare_with() {
        assert_eq!(line(&[], None, None), "iteration 1/10  up 5.0 s (learning slow limit)");
    }

    #[test]
    fn the_estimate_leaves_out_a_cold_first_iteration() {
        let expected = "iteration 3/10  up 5.0 s (usual 4.0 s, slow at 9.0 s)  ~1m 15s left";
        assert_eq!(line(&[100.0, 10.0], None, Some(9.0)), expected);
    }

    #[test]
    fn a_duration_that_ends_first_sets_the_estimate() {
        let expected = "iteration 2/10  up 5.0 s (usual 4.0 s, SLOW: over 4.5 s)  ~25.0 s left";
        assert_eq!(line(&[10.0], Some(40.0), Some(4.5)), expected);
    }
}
