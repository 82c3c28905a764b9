//! Tells what was done to a client among its own requests: what it read, and what it then did or never did.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use soakloop_reports::model::{Moment, Phase};

use super::call::Call;
use super::traffic::{Message, Names, What};

/// With more provocations than this, only they are listed. A hunt's confirmation has fewer.
const MOST_IN_CONTEXT: usize = 3;
const MOST_LISTED: usize = 12;

/// How many messages are shown before a provocation, how many after it, and how many further writes.
const BEFORE: usize = 3;
const AFTER: usize = 3;
const WRITES_AFTER: usize = 4;
const MOST_UNUSUAL: usize = 3;

/// `calm` is the traffic of an iteration that was left alone, and `until` the phase that this one is in.
pub fn story(traffic: &[Message], calm: Option<&[Message]>, until: Phase) -> Vec<Moment> {
    let mut told = HashSet::new();
    let acts = traffic
        .iter()
        .enumerate()
        .filter(|(_, it)| it.provocation().is_some_and(|it| told.insert(it)));
    let acts = Vec::from_iter(acts.take(MOST_LISTED));
    let (mut shown, mut unusual) =
        (BTreeSet::from_iter(acts.iter().map(|(at, _)| *at)), Vec::new());
    let mut parties = HashSet::new();
    for &(at, act) in
        acts.iter().filter(|(_, it)| acts.len() <= MOST_IN_CONTEXT && !it.call.party().is_empty())
    {
        let is_own = |at: &usize| is_told(&traffic[*at], act);
        shown.extend((0..at).rev().filter(is_own).take(BEFORE));
        let mut later = (at + 1..traffic.len()).filter(is_own);
        shown.extend(later.by_ref().take(AFTER));
        shown.extend(later.filter(|at| traffic[*at].call.is_write()).take(WRITES_AFTER));
        if let Some(calm) = calm.filter(|_| parties.insert((act.cluster, act.call.party()))) {
            unusual.extend(unusual_writes(traffic, calm, act, until));
        }
    }
    let ending = unusual.into_iter().map(|text| Moment { at: None, text, is_provocation: false });
    shown.into_iter().map(|at| moment(&traffic[at])).chain(ending).collect()
}

/// Whether it is by the client that the act was about, and says anything.
fn is_told(message: &Message, act: &Message) -> bool {
    let is_opening =
        message.call.verb == "watch" && matches!(message.what, What::Answer { status: 200, .. });
    (message.cluster, message.call.party()) == (act.cluster, act.call.party())
        && message.phase != Phase::Setup
        && message.provocation().is_none()
        && !is_opening
        && (!message.call.is_chatter() || message.call.resource == act.call.resource)
}

fn moment(Message { at, phase, call, what, .. }: &Message) -> Moment {
    let who = call.party();
    let text = match what {
        What::Answer { status, object } if call.name.ends_with('*') && !object.name.is_empty() => {
            format!("{who}: {} -> {status}", Call { name: object.name.clone(), ..call.clone() })
        }
        What::Answer { status, .. } => format!("{who}: {call} -> {status}"),
        What::Event(it) => format!("{who}: sees {} {} {}", it.type_, call.resource, it.object.name),
        What::Provoked { words, .. } => format!("soakloop: {words}"),
    };
    let is_provocation = matches!(what, What::Provoked { .. });
    Moment { at: Some(*at), text: format!("{phase:<6} {text}"), is_provocation }
}

/// The writes that the client made less often than in the calm iteration, or more often.
fn unusual_writes(
    traffic: &[Message],
    calm: &[Message],
    act: &Message,
    until: Phase,
) -> Vec<String> {
    // What follows `down` is its consequence.
    let until = if until >= Phase::Down { Phase::Settle } else { until.max(act.phase) };
    let mut counts = BTreeMap::<String, [usize; 2]>::new();
    for (side, messages) in [traffic, calm].into_iter().enumerate() {
        let (names, mut versions) = (Names::new(messages), HashSet::new());
        for message in messages.iter().filter(|it| is_told(it, act) && it.phase <= until) {
            // A write that changed nothing is answered with a version that was there before.
            let is_delete = message.call.verb.starts_with("delete");
            if message
                .written()
                .is_some_and(|it| is_delete || it.version.is_none_or(|it| versions.insert(it)))
            {
                let Call { verb, resource, name, .. } = &message.call;
                counts.entry(format!("{verb} {resource} {}", names.pattern(name))).or_default()
                    [side] += 1;
            }
        }
    }
    let mut counts = Vec::from_iter(counts.into_iter().filter(|(_, [own, usual])| own != usual));
    counts.sort_by_key(|(write, [own, usual])| (*own.min(usual) > 0, write.contains("/status")));
    let times = |number| match number {
        0 => "never".to_owned(),
        1 => "once".to_owned(),
        _ => format!("{number} times"),
    };
    let line = |(write, [own, usual]): (String, [usize; 2])| {
        let party = act.call.party();
        format!(
            "{party} did `{}` {}; in a calm iteration, {}",
            write.trim(),
            times(own),
            times(usual)
        )
    };
    counts.into_iter().take(MOST_UNUSUAL).map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::provoke::traffic::script;

    const CALM: &str = "
        test op event brokers main MODIFIED 5
        test op delete configmaps set 200 -
        test op patch configmaps disk 200 7
        test op create configmaps set 201 8
        down op delete configmaps disk 200 -";

    #[test]
    fn it_has_what_was_read_what_was_done_and_what_never_followed() {
        let traffic = script(
            "test kubectl patch brokers main 200 5
             test op event brokers main MODIFIED 5
             test op delete configmaps set 200 -
             test op provoked configmaps set killed -
             test op watch brokers - 200 -
             test op update leases lock 200 7
             test op create configmaps set 201 8",
        );
        let told = story(&traffic, Some(&script(CALM)), Phase::Test);
        assert_eq!(
            Vec::from_iter(told.iter().map(|it| &it.text)),
            [
                "test   op: sees MODIFIED brokers main",
                "test   op: delete configmaps set -> 200",
                "test   soakloop: killed",
                "test   op: create configmaps set -> 201",
                "op did `patch configmaps disk` never; in a calm iteration, once",
            ]
        );
    }

    #[test]
    fn there_is_none_where_nothing_acted() {
        assert_eq!(story(&script(CALM), None, Phase::Settle), []);
    }
}
