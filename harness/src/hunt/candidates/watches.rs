//! The candidates at a controller's watches: a stale cache, missed events, an older world.

use std::time::Duration;

use soakloop_reports::model::Phase;

use super::writes::kills;
use super::{Candidate, Listed, MOST_ALIKE, Pattern};
use crate::hunt::calm::{Calm, PROMPTLY, Party, Seen, Watched, between};
use crate::provoke::Act;
use crate::provoke::kinds::{Lag, MissEvents, StaleList};

/// How many of a resource's earlier states are served, the most promising ones.
const MOST_WORLDS: usize = 6;

/// One party's watch of one resource.
struct Watch<'a> {
    calm: &'a Calm<'a>,
    party: &'a Party,
    resource: &'a str,
    watched: &'a Watched<'a>,
}

pub fn list(calm: &Calm, listed: &mut Listed) {
    for (party, watches) in &calm.controllers {
        for (resource, watched) in watches {
            let watch = Watch { calm, party, resource, watched };
            // What it learns late, or never, is nothing to a client that writes nothing.
            if watched.events.is_empty() || calm.writes.iter().all(|it| it.party.1 != party.1) {
                listed.dropped += 2;
                continue;
            }
            for events in watched.events.chunk_by(|a, b| a.phase == b.phase) {
                listed.candidates.push(watch.stale_cache(events[0].phase));
                watch.gaps(events, listed);
            }
            if watched.lists_stale {
                watch.older_worlds(listed);
            }
        }
    }
}

impl Watch<'_> {
    fn candidate(&self, pattern: Pattern, phase: Phase, number: usize) -> Candidate {
        Candidate::new(pattern, Some(self.party), phase, (self.resource, number))
    }

    /// The verbs of what the party wrote in answer to an event.
    fn reaction(&self, seen: &Seen) -> Vec<&str> {
        // Events that come in a burst share their answer.
        let first = self.calm.effects(self.party, seen.at).next();
        let prompt = first.filter(|it| between(seen.message, it.message) < PROMPTLY);
        let end = self.calm.next_news(self.party, prompt.map_or(seen.at, |it| it.at));
        self.calm
            .effects(self.party, seen.at)
            .take_while(|it| it.at < end)
            .map(|it| it.verb())
            .collect()
    }

    /// A cache that lacks the client's own writes makes it do them again.
    fn stale_cache(&self, phase: Phase) -> Candidate {
        let own =
            self.calm.effects(self.party, 0).filter(|it| it.message.call.plural() == self.resource);
        let weights = own.map(|it| match (it.phase == phase, it.verb()) {
            (true, "create") if it.message.call.name.ends_with('*') => 12.0,
            (true, "create") => 6.0,
            (true, _) => 4.5,
            (false, _) => 2.0,
        });
        let lag = Lag { target: self.watched.target.clone(), time: self.calm.time_for(phase) };
        let lag = self.calm.provocation(Act::Lag(lag), phase, self.party);
        self.candidate(Pattern::StaleCache, phase, 0).with(weights.fold(1.0, f64::max), [lag])
    }

    /// A gap matters if it hides a state or a deletion. A new list tells of a new object just as its event would.
    fn gaps(&self, events: &[Seen], listed: &mut Listed) {
        let starts =
            events.iter().enumerate().filter(|(_, it)| !it.is_echo || it.change.type_ == "DELETED");
        let mut found = Vec::new();
        for (number, (skip, first)) in starts.enumerate().take(10 * MOST_ALIKE) {
            let news = Vec::from_iter(events[skip..].iter().filter(|it| !it.is_echo));
            let is_overtaken =
                news.iter().skip(1).any(|it| it.change.object.name == first.change.object.name);
            let reaction = self.reaction(first);
            let weight =
                match (first.is_echo, &*first.change.type_, is_overtaken, reaction.is_empty()) {
                    (true, ..) => 2.0,
                    (_, "DELETED", _, false) => 8.0,
                    (_, "DELETED", _, true) => 3.0,
                    (_, _, true, false) if reaction.contains(&"delete") => 8.0,
                    (_, _, true, false) => 6.5,
                    (_, _, true, true) => 1.5,
                    (_, "MODIFIED", false, false) => 3.0,
                    _ => {
                        listed.dropped += 1;
                        continue;
                    }
                };
            let pauses = news.windows(2).map(|pair| between(pair[0].message, pair[1].message));
            let time = Duration::from_secs(
                (pauses.max().unwrap_or_default().as_secs_f64() * 1.5 + 1.3).min(8.0) as u64,
            );
            // Fewer of the client's own events may come first than did.
            let miss = |skip| {
                let act =
                    Act::MissEvents(MissEvents { target: self.watched.target.clone(), skip, time });
                self.calm.provocation(act, first.phase, self.party)
            };
            let ways = [skip as u32, skip as u32 / 2].map(miss);
            found.push(
                self.candidate(Pattern::MissedEvents, first.phase, number).with(weight, ways),
            );
        }
        keep_best(found, MOST_ALIKE, listed);
    }

    /// The client is killed when its work is done, and then finds one of the states that it has been through.
    fn older_worlds(&self, listed: &mut Listed) {
        let events = &self.watched.events;
        let installed = events.partition_point(|it| it.phase < Phase::Down);
        let mut found = Vec::new();
        for (skip, left_out) in events.iter().enumerate().take(installed + 1).take(10 * MOST_WORLDS)
        {
            let is_after_down = skip == installed;
            let writes = self
                .calm
                .effects(self.party, 0)
                .filter(|it| is_after_down == (it.phase == Phase::Down));
            let Some(last) = writes.last().filter(|it| it.message.call.sender.is_some()) else {
                continue;
            };
            // What comes only after the crash cannot be left out of the list that follows it.
            if left_out.at > last.at && !left_out.is_echo {
                continue;
            }
            let latest = events[..skip].iter().rfind(|it| !it.is_echo);
            let led_to_delete = latest.is_some_and(|it| self.reaction(it).contains(&"delete"));
            let is_outdated = events[skip..installed].iter().any(|it| !it.is_echo);
            let weight = match (left_out.is_echo, &*left_out.change.type_) {
                _ if is_after_down => 3.0,
                (false, _) if led_to_delete => 9.0,
                (true, "ADDED") if !left_out.change.object.prefix.is_empty() => 7.0,
                (false, _) if skip > 0 => 6.0,
                (false, _) => 5.0,
                (true, _) if is_outdated => 2.0,
                (true, _) => 3.5,
            };
            let stale = StaleList {
                target: self.watched.target.clone(),
                skip: skip as u32,
                time: Duration::from_secs(1),
            };
            let stale = self.calm.provocation(Act::StaleList(stale), Phase::Up, self.party);
            let ways = kills(self.calm, last).map(|kill| vec![kill, stale.clone()]).into();
            found.push(Candidate {
                weight,
                ways,
                ..self.candidate(Pattern::OlderWorld, last.phase, skip)
            });
        }
        keep_best(found, MOST_WORLDS, listed);
    }
}

fn keep_best(mut found: Vec<Candidate>, most: usize, listed: &mut Listed) {
    found.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    listed.dropped += found.len().saturating_sub(most);
    listed.candidates.extend(found.into_iter().take(most));
}
