//! `--prove-fixed`.

use std::collections::HashSet;

use soakloop_reports::model::text::{count, percent};
use soakloop_reports::model::{Action, Event, Finding};
use soakloop_reports::stats::Rate;
use soakloop_reports::tally::Tally;

/// The failure rate that a run has to beat.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Proof {
    signatures: HashSet<String>,
    before: Rate,
    /// The clean iterations that it takes. It is fixed in advance, because a test that is tried
    /// after every iteration passes by chance far more often than one time in twenty.
    pub needed: u64,
}

impl Proof {
    /// Absent if the earlier run had no failure.
    pub fn against(earlier: &Tally) -> Option<Self> {
        let before = earlier.failure_rate();
        let failures = earlier.findings.iter().filter(|finding| finding.is_failure());
        let signatures = failures.map(|finding| finding.signature.clone()).collect();
        let needed = Rate::default().clean_needed_to_beat(before)?.max(1);
        Some(Self { signatures, before, needed })
    }

    /// Keeps a fault of the earlier run from passing as a warning in this one.
    pub fn insist(&self, finding: &mut Finding) {
        if self.signatures.contains(&finding.signature) {
            finding.action = finding.action.max(Action::Capture);
        }
    }

    pub fn announcement(&self) -> String {
        format!(
            "the earlier run failed {} in {}; a lower rate at 95% takes {}",
            self.before.hits,
            self.before.trials,
            count(self.needed as usize, "clean iteration")
        )
    }

    /// A proof that was cut short makes the verdict `unknown`, so that exit 0 means proven.
    pub fn conclusion(&self, now: Rate, is_interrupted: bool) -> Event {
        let before = self.before;
        let rates =
            format!("{} in {} against {} in {}", now.hits, now.trials, before.hits, before.trials);
        if now.hits > 0 {
            return Event::Note { text: format!("not fixed: {rates}") };
        }
        if now.is_below(before) {
            let chance = percent(now.chance_of_being_below(before));
            return Event::Note { text: format!("fixed at 95%: {rates} (p = {chance})") };
        }
        let more = count(self.needed.saturating_sub(now.trials) as usize, "more iteration");
        let text = format!("too early to say: {more} ({rates})");
        if is_interrupted { Event::Note { text } } else { Event::Trouble { text } }
    }
}
