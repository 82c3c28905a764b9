//! The candidates at a controller's writes: a crash after one, a lost reply, a refusal.

use std::collections::HashMap;

use soakloop_reports::model::Phase;

use super::{Candidate, LONG_SHOT, Listed, MOST_ALIKE, Pattern};
use crate::hunt::calm::{Calm, Write};
use crate::provoke::kinds::{LoseReply, Refuse, Restart};
use crate::provoke::{Act, Provocation, Trigger, Victim, When};

pub fn list(calm: &Calm, listed: &mut Listed) {
    let mut aimed = HashMap::<_, usize>::new();
    for write in calm.writes.iter().filter(|it| calm.is_controller(&it.party)) {
        let number = aimed.entry((&write.party, write.phase, &write.target)).or_default();
        // After a write that changes nothing, a crash finds the state that the write before left.
        if !write.has_effect || *number == MOST_ALIKE {
            listed.dropped += 2;
            continue;
        }
        let new = |pattern, status: u16| {
            Candidate::new(
                pattern,
                Some(&write.party),
                write.phase,
                (&write.target, *number, status),
            )
        };
        if write.message.call.sender.is_some() {
            listed
                .candidates
                .push(new(Pattern::Crash, 0).with(crash_weight(calm, write), kills(calm, write)));
        }
        let weight = match write.verb() {
            "create" if write.message.call.name.ends_with('*') => 9.0,
            "create" => 5.0,
            _ if write.message.call.resource.ends_with("/status") => 2.5,
            _ => 4.0,
        };
        // A client that takes an error for "nothing happened" may well treat the two apart.
        for (status, weight) in [(None, weight), (Some(504), weight / 2.0)] {
            let lose = |(phase, target, skip)| {
                calm.provocation(
                    Act::LoseReply(LoseReply { target, skip, count: 1, status }),
                    phase,
                    &write.party,
                )
            };
            listed.candidates.push(
                new(Pattern::LostReply, status.unwrap_or(0))
                    .with(weight, write.aims(calm).map(lose)),
            );
        }
        // There is no 409: a real one comes with another's write, whose event the client may rightly wait for.
        for status in [429, 500].into_iter().filter(|_| *number == 0) {
            let refuse = |(phase, target, _)| {
                calm.provocation(
                    Act::Refuse(Refuse { target, status, count: 1 }),
                    phase,
                    &write.party,
                )
            };
            let [exact, (_, target, _), _] = write.aims(calm);
            // One that a request sets off also reaches a write that comes late.
            let on = Some(Trigger { target, nth: write.earlier.1 + 1, when: When::Before });
            let late = Provocation { on, phase: Phase::Up, ..refuse(exact.clone()) };
            listed
                .candidates
                .push(new(Pattern::Refusal, status).with(3.0 * LONG_SHOT, [refuse(exact), late]));
        }
        *number += 1;
    }
}

/// The ways to kill a write's sender once the server has answered it.
pub fn kills(calm: &Calm, write: &Write) -> [Provocation; 3] {
    write.aims(calm).map(|(phase, target, earlier)| {
        let kill =
            calm.provocation(Act::Kill(Restart { victim: Victim::Sender {} }), phase, &write.party);
        Provocation { on: Some(Trigger { target, nth: earlier + 1, when: When::After }), ..kill }
    })
}

/// A crash promises most in the middle of a piece of work. At its end only the memory is lost.
fn crash_weight(calm: &Calm, write: &Write) -> f64 {
    let Some(next) = calm.effects(&write.party, write.at + 1).next() else { return 1.0 };
    let is_midway = next.at < calm.next_news(&write.party, write.at);
    let is_bookkeeping = next.message.call.resource.ends_with("/status");
    match (is_midway, is_bookkeeping) {
        (true, false) => 8.0,
        (true, true) => 6.0,
        (false, _) if next.phase == write.phase => 4.0,
        (false, _) => 2.0,
    }
}
