//! The candidates that make a write late: delayed, or held into `down`.

use std::collections::BTreeMap;
use std::time::Duration;

use soakloop_reports::model::Phase;

use super::{Candidate, Listed, MOST_ALIKE, Pattern};
use crate::hunt::calm::{Calm, Write, between};
use crate::provoke::kinds::{Delay, Hold};
use crate::provoke::{Act, Provocation, Trigger, When};

/// The most that a write can be overtaken by, within most clients' own deadlines.
const LONGEST_LEAD: Duration = Duration::from_secs(4);

pub fn list(calm: &Calm, listed: &mut Listed) {
    let (mut by_phase, mut before_down) =
        (BTreeMap::<_, Vec<&Write>>::new(), BTreeMap::<_, Vec<&Write>>::new());
    for write in &calm.writes {
        by_phase.entry((&write.party, &write.target, write.phase)).or_default().push(write);
        if write.phase < Phase::Down && calm.is_controller(&write.party) {
            before_down.entry((&write.party, &write.target)).or_default().push(write);
        }
    }
    listed.candidates.extend(by_phase.values().map(|writes| delay(calm, writes)));
    listed.candidates.extend(before_down.values().filter_map(|writes| hold(calm, writes)));
}

/// Twice a time and a quarter of a second, rounded up.
fn ample(time: Duration) -> Duration {
    let milliseconds = (2 * time.as_millis() as u64 + 250).next_multiple_of(50);
    Duration::from_millis(milliseconds).min(Duration::from_secs(30))
}

/// `writes` are those of one sort in one phase.
fn delay(calm: &Calm, writes: &[&Write]) -> Candidate {
    let Write { party, phase, target, message, at, .. } = writes[0];
    // A late write can overtake another client's write to the same object, and undo it.
    let rival = calm.writes.iter().find(|it| {
        let (own, theirs) = (&message.call, &it.message.call);
        (it.at > *at && it.phase == *phase && it.party.0 == party.0 && it.party != *party)
            && (own.plural(), &own.name) == (theirs.plural(), &theirs.name)
    });
    // Nobody can write to an object before it is there.
    let lead = rival
        .map(|it| between(message, it.message))
        .filter(|it| *it < LONGEST_LEAD && writes[0].verb() != "create");
    let factors = [
        calm.is_controller(party),
        lead.is_some(),
        // An update sends the whole of a copy that may be stale.
        writes[0].verb() == "update",
        // What is left to do in teardown may never be done.
        *phase == Phase::Down && writes[0].verb().starts_with("delete"),
    ];
    let weight = 2_f64.powi(factors.into_iter().filter(|applies| *applies).count() as i32);
    let (time, count) =
        (lead.map_or(calm.time_for(*phase), ample), writes.len().min(MOST_ALIKE) as u32);
    let delay =
        calm.provocation(Act::Delay(Delay { target: target.clone(), time, count }), *phase, party);
    // One that its own request sets off also reaches a write that comes in another phase.
    let on =
        Some(Trigger { target: target.clone(), nth: writes[0].earlier.1 + 1, when: When::Before });
    let ways = [delay.clone(), Provocation { on, phase: Phase::Up, ..delay }];
    Candidate::new(Pattern::LateWrite, Some(party), *phase, ("delay", target)).with(weight, ways)
}

/// A controller that is held into teardown goes on with what it knew before.
///
/// Only writes that `up` is not waiting for will do: those in `test`, and those that are repeated.
fn hold(calm: &Calm, writes: &[&Write]) -> Option<Candidate> {
    let (Write { party, phase, target, .. }, last) = (writes[0], writes.last()?);
    if last.phase != Phase::Test && (writes.len() == 1 || target.name.is_none()) {
        return None;
    }
    let own = || calm.writes.iter().filter(|it| it.party == *party && it.phase < Phase::Down);
    // It promises most if the client still has a little to do afterwards.
    let weight = match own().filter(|it| it.at > last.at).count() {
        0 => 1.5,
        later => 6.0 / later as f64,
    };
    let release = ample(calm.review.time_of(Phase::Down));
    let time = ample(calm.review.time_of(Phase::Test)).max(release) + Duration::from_millis(500);
    let hold = |count| Act::Hold(Hold { target: target.clone(), time, release, count });
    // A repeat that changes nothing, after the client's last real work, keeps no phase waiting.
    let done = own().rfind(|it| it.has_effect).filter(|it| it.at < last.at && it.target != *target);
    let aimed = done.map(|it| {
        let on =
            Some(Trigger { target: it.target.clone(), nth: it.earlier.0 + 1, when: When::After });
        Provocation { on, ..calm.provocation(hold(2), it.phase, party) }
    });
    let every = calm.provocation(hold((writes.len() as u32 + 3).min(10)), *phase, party);
    // It lasts through `test`, whichever phase it begins in.
    let candidate = Candidate::new(Pattern::LateWrite, Some(party), Phase::Test, ("hold", target));
    Some(candidate.with(weight, aimed.into_iter().chain([every])))
}
