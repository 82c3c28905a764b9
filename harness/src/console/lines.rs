//! The lines that stay: one for each iteration, and one for each thing worth knowing at once.

use soakloop_reports::iteration::Iteration;
use soakloop_reports::model::text::{count, seconds, variant_mark};
use soakloop_reports::model::{Entry, Event, Outcome};
use soakloop_reports::render::{finding_line, labelled, one_line};
use soakloop_reports::tally::Tally;

use super::position;

/// An uninstall that does nothing can leave thousands of things; a screenful makes the point.
const FINDINGS_AN_ITERATION: usize = 20;

#[derive(Default)]
pub struct Lines {
    tally: Tally,
    planned: Option<u64>,
    /// Whether a phase of this iteration began with its slow limit not yet learned.
    learning: bool,
    found: usize,
}

impl Lines {
    /// What to print for an entry, with its line feed.
    pub fn next(&mut self, entry: &Entry) -> Option<String> {
        // Each loop of a run says the same.
        if let Event::Described { subject, .. } = &entry.event {
            let is_new = std::mem::replace(&mut self.tally.subject, subject.clone()) != *subject;
            return is_new.then(|| subject.iter().map(|line| labelled("", line)).collect());
        }
        // The tally is here only to put iterations together, and need not keep a copy of findings.
        if !matches!(entry.event, Event::Found { .. })
            && let Some(iteration) = self.tally.advance(entry)
        {
            self.found = 0;
            return Some(self.iteration(&iteration));
        }
        match &entry.event {
            Event::RunStarted { scenario, iterations, duration_s, .. } => {
                self.planned = *iterations;
                let limits =
                    [iterations.map(|n| count(n as usize, "iteration")), duration_s.map(seconds)];
                let limits: Vec<_> = limits.into_iter().flatten().collect();
                let lead = if limits.is_empty() { "" } else { " for " };
                Some(format!("soaking {}{lead}{}\n", one_line(scenario), limits.join(" or ")))
            }
            Event::Resumed { iterations, .. } => {
                self.planned = *iterations;
                Some("resuming\n".to_owned())
            }
            Event::BaselineTaken { observes } if observes.is_empty() => {
                Some("observing only exit codes and times\n".to_owned())
            }
            Event::BaselineTaken { observes } => Some(labelled("observing ", &observes.join(", "))),
            Event::IterationStarted { .. } => {
                self.learning = false;
                None
            }
            Event::PhaseStarted { learning, .. } => {
                self.learning |= learning.is_some();
                None
            }
            Event::PhaseEnded { iteration, phase, seconds: took, outcome } => {
                iteration.is_none().then(|| format!("{phase}: {outcome} in {}\n", seconds(*took)))
            }
            Event::Found { finding } => {
                self.found += 1;
                if self.found > FINDINGS_AN_ITERATION {
                    let first = self.found == FINDINGS_AN_ITERATION + 1;
                    return first.then(|| "found more; result.json lists them all\n".to_owned());
                }
                Some(format!("found {}\n", finding_line(finding)))
            }
            Event::BundleWritten { path, .. } => Some(labelled("wrote ", path)),
            Event::BundleLeftOut { path, budget_mib } => {
                let why = format!("{path}, to stay within the disk budget of {budget_mib} MiB");
                Some(labelled("left out ", &why))
            }
            Event::Covered { .. } => self.tally.hunt.coverage().map(|line| labelled("", &line)),
            Event::Note { text } => Some(labelled("note: ", text)),
            Event::Trouble { text } => Some(labelled("trouble: ", text)),
            Event::Interrupted => {
                Some("interrupted: cleaning up; a second signal ends it now\n".to_owned())
            }
            Event::Described { .. }
            | Event::Standing { .. }
            | Event::Caveat { .. }
            | Event::Provoked { .. }
            | Event::Missed { .. }
            | Event::Reproduced(_)
            | Event::StepEnded { .. }
            | Event::Measured { .. }
            | Event::Simulated { .. }
            | Event::Folded { .. }
            | Event::IterationEnded { .. }
            | Event::Freezing { .. }
            | Event::Frozen { .. }
            | Event::Finished => None,
        }
    }

    fn iteration(&self, iteration: &Iteration) -> String {
        let place = position(iteration.number, self.planned)
            + &one_line(&variant_mark(iteration.variant.as_deref()));
        let mut line = format!("{place}: {} in {}", iteration.outcome, seconds(iteration.seconds));
        for time in &iteration.phases {
            line += &format!("  {} {}", time.name, seconds(time.seconds));
            if time.outcome != Outcome::Ok {
                line += &format!(" ({})", time.outcome);
            }
        }
        if !iteration.provocations.is_empty() {
            let (missed, acted): (Vec<&str>, Vec<&str>) =
                (iteration.provocations.iter().map(String::as_str))
                    .partition(|one| iteration.missed.iter().any(|it| it == one));
            for (label, all) in [("provoked", acted), ("missed", missed)] {
                line.extend(
                    (!all.is_empty())
                        .then(|| format!("  ({label}: {})", one_line(&all.join("; ")))),
                );
            }
        } else if self.learning {
            line += "  (slow limit not yet learned)";
        }
        line + "\n"
    }
}

#[cfg(test)]
mod tests {
    use soakloop_reports::model::{Finding, FindingType, IterationOutcome, Phase};

    use super::*;

    fn printed(events: impl IntoIterator<Item = Event>) -> String {
        let mut lines = Lines::default();
        let entries = events.into_iter().map(|event| Entry { at: Default::default(), event });
        entries.filter_map(|entry| lines.next(&entry)).collect()
    }

    fn iteration(number: u64, learning: Option<u32>, outcome: Outcome) -> [Event; 4] {
        let (iteration, phase) = (Some(number), Phase::Up);
        [
            Event::IterationStarted { number, worker: None, variant: None },
            Event::PhaseStarted { iteration, phase, usual_s: None, slow_s: None, learning },
            Event::PhaseEnded { iteration, phase, seconds: 1.5, outcome },
            Event::IterationEnded { number, seconds: 2.0, outcome: IterationOutcome::Ok },
        ]
    }

    #[test]
    fn an_iteration_is_one_line_that_says_while_limits_are_unlearned() {
        let events = [iteration(1, Some(1), Outcome::Ok), iteration(2, None, Outcome::Failed)];
        let expected = "iteration 1: ok in 2.0 s  up 1.5 s  (slow limit not yet learned)\n\
                        iteration 2: ok in 2.0 s  up 1.5 s (failed)\n";
        assert_eq!(printed(events.concat()), expected);
    }

    #[test]
    fn a_flood_of_findings_is_cut_short() {
        let finding = Box::new(Finding::new(FindingType::Log, Phase::Up, "a\n\u{1b}[2J".into()));
        let text = printed(vec![Event::Found { finding }; 100]);
        assert_eq!(text.lines().count(), FINDINGS_AN_ITERATION + 1);
        assert!(!text.contains('\u{1b}'));
    }
}
