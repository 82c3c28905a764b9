//! Which reported faults an iteration begins with, and so cannot show again.

use soakloop_reports::model::{ALLOW_KEPT, Finding, FindingType};

use super::Judge;
use super::signature::{is_random, stable};

impl Judge {
    /// Whether a reported fault is still there, in a place that keeps it from being found again.
    ///
    /// A name with a random part, or with the iteration's number, is not used by the next install.
    pub fn still_stands(&self, finding: &Finding) -> bool {
        let Some(id) = finding.id() else { return false };
        if !finding.type_.is_about_the_end_state() {
            // A leftover is not compared again.
            return finding.type_ == FindingType::Differs
                && (self.allowed.contains(&id) || self.baseline.has_reported(&id, None));
        }
        let number = finding.iteration.unwrap_or(0).to_string();
        // If its folder or its namespace were new, the finding would be about that.
        let own_name = id.name.rsplit('/').next().unwrap_or_default();
        let mut words = own_name.split(|c: char| !c.is_alphanumeric());
        let is_own = |word: &str| {
            let is_numbered = word.trim_start_matches(char::is_alphabetic) == number;
            is_random(word) || (is_numbered && stable(word) != word)
        };
        let is_fixed = self.baseline.original.resources.contains_key(&id)
            || &*id.kind == "CustomResourceDefinition"
            || finding.allow.as_deref() == Some(ALLOW_KEPT);
        (is_fixed || !words.any(is_own))
            && self.baseline.has_reported(&id, finding.field.as_deref())
    }
}
