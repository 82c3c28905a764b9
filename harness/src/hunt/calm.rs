//! What each client does in an iteration that is left alone, under names that survive random suffixes.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::Duration;

use soakloop_reports::model::Phase;

use crate::provoke::traffic::{Change, Message, Names, What};
use crate::provoke::{Act, Call, Provocation, Target};
use crate::runner::Review;
use crate::scenario::Scenario;

/// A write within this time of an event is taken for an answer to it, whatever came between.
pub const PROMPTLY: Duration = Duration::from_millis(250);

/// A program, with the position of the cluster that it talks to.
pub type Party = (usize, String);

pub struct Calm<'a> {
    pub scenario: &'a Scenario,
    pub review: &'a Review,
    /// The successful ones in their order, without chatter.
    pub writes: Vec<Write<'a>>,
    /// The parties that watch, each with the events of each resource.
    pub controllers: BTreeMap<Party, BTreeMap<&'a str, Watched<'a>>>,
    /// How many senders each User-Agent has.
    senders: HashMap<(usize, &'a str), BTreeSet<String>>,
}

pub struct Write<'a> {
    pub message: &'a Message,
    /// Its position in the traffic.
    pub at: usize,
    pub party: Party,
    pub phase: Phase,
    pub target: Target,
    /// How many writes that fit the target came before it, in its phase and in the iteration.
    pub earlier: (u32, u32),
    /// Whether it changed its object. A write that does not is answered with the version before.
    pub has_effect: bool,
}

pub struct Watched<'a> {
    pub target: Target,
    pub events: Vec<Seen<'a>>,
    pub lists_stale: bool,
}

pub struct Seen<'a> {
    pub message: &'a Message,
    pub at: usize,
    pub phase: Phase,
    pub change: &'a Change,
    /// Whether the party's own write caused it.
    pub is_echo: bool,
}

/// What comes in `settle` is the consequence of `down`.
fn phase_of(message: &Message) -> Option<Phase> {
    let phase = if message.phase == Phase::Settle { Phase::Down } else { message.phase };
    [Phase::Up, Phase::Test, Phase::Down].contains(&phase).then_some(phase)
}

fn party_of(message: &Message) -> Party {
    (message.cluster, message.call.party())
}

impl<'a> Calm<'a> {
    pub fn new(scenario: &'a Scenario, review: &'a Review) -> Self {
        let mut senders = HashMap::<_, BTreeSet<_>>::new();
        for Message { call, cluster, .. } in &review.traffic {
            senders.entry((*cluster, &*call.client)).or_default().insert(call.party());
        }
        let mut calm =
            Self { scenario, review, writes: Vec::new(), controllers: BTreeMap::new(), senders };
        calm.learn_writes();
        calm.learn_watches();
        calm
    }

    fn learn_writes(&mut self) {
        let (names, mut versions) = (Names::new(&self.review.traffic), HashSet::new());
        let mut by_resource = HashMap::<_, Vec<(Phase, &Call)>>::new();
        for (at, message) in self.review.traffic.iter().enumerate() {
            let (call, party) = (&message.call, party_of(message));
            let Some((object, phase)) =
                message.written().zip(phase_of(message)).filter(|_| !call.is_chatter())
            else {
                continue;
            };
            let name = Some(names.pattern(&call.name)).filter(|name| !name.is_empty());
            let target = Target { verb: Some(call.verb.clone()), name, ..self.target(message) };
            let others =
                by_resource.entry((party.clone(), &call.verb, &call.resource)).or_default();
            let alike = Vec::from_iter(others.iter().filter(|(_, other)| other.matches(&target)));
            let earlier =
                (alike.iter().filter(|it| it.0 == phase).count() as u32, alike.len() as u32);
            others.push((phase, call));
            let is_new = object.version.is_none_or(|it| versions.insert((message.cluster, it)));
            let has_effect = is_new || call.verb.starts_with("delete");
            self.writes.push(Write { message, at, party, phase, target, earlier, has_effect });
        }
    }

    fn learn_watches(&mut self) {
        let (mut made, mut deleted) = (HashSet::new(), HashSet::new());
        for Write { message, party, .. } in self.writes.iter().filter(|it| it.has_effect) {
            made.extend(message.written().and_then(|it| it.version).map(|it| (party.clone(), it)));
            let call = &message.call;
            deleted.extend(
                (call.verb == "delete").then(|| (party.clone(), call.plural(), &*call.name)),
            );
        }
        let (traffic, lasting) = (self.review.traffic.iter().enumerate(), self.lasting_watchers());
        let is_controllers = |it: &Message| {
            it.call.is_controllers_watch()
                && (it.call.sender.is_some() || lasting.contains(&party_of(it)))
        };
        for (at, message) in traffic.filter(|(_, it)| is_controllers(it)) {
            let (party, resource, target) =
                (party_of(message), &*message.call.resource, self.target(message));
            let watches = self.controllers.entry(party.clone()).or_default();
            let watched = watches.entry(resource).or_insert(Watched {
                target,
                events: Vec::new(),
                lists_stale: false,
            });
            let Some((change, phase)) =
                message.change().zip(phase_of(message)).filter(|_| !message.call.is_chatter())
            else {
                continue;
            };
            let is_echo =
                change.object.version.is_some_and(|it| made.contains(&(party.clone(), it)))
                    || change.type_ == "DELETED"
                        && deleted.contains(&(party, resource, &*change.object.name));
            watched.events.push(Seen { message, at, phase, change, is_echo });
        }
        for message in
            self.review.traffic.iter().filter(|it| matches!(it.what, What::Answer { .. }))
        {
            let watched = self
                .controllers
                .get_mut(&party_of(message))
                .and_then(|it| it.get_mut(&*message.call.resource));
            watched.into_iter().for_each(|it| it.lists_stale |= message.call.allows_stale_list());
        }
    }

    /// The parties with a watch that outlasts its phase. That of a test or an installer does not.
    fn lasting_watchers(&self) -> HashSet<Party> {
        let (mut opened, mut lasting) = (HashSet::new(), HashSet::new());
        for message in self.review.traffic.iter().filter(|it| it.call.verb == "watch") {
            let watch = (party_of(message), &message.call.resource, phase_of(message));
            if message.change().is_none() {
                opened.insert(watch);
            } else if !opened.contains(&watch) {
                lasting.insert(watch.0);
            }
        }
        lasting
    }

    /// Its client and its resource. The sender is named only where the User-Agent does not tell.
    fn target(&self, Message { call, cluster, .. }: &Message) -> Target {
        let is_shared =
            call.client.is_empty() || self.senders[&(*cluster, &*call.client)].len() > 1;
        Target {
            client: Some(call.client.clone()),
            sender: is_shared.then(|| call.sender.as_ref().map(|it| it.name()).unwrap_or_default()),
            resource: Some(call.resource.clone()),
            ..Target::default()
        }
    }

    pub fn is_controller(&self, party: &Party) -> bool {
        self.controllers.contains_key(party)
    }

    /// A party's writes that changed something, from a position in the traffic on.
    pub fn effects<'b>(
        &'b self,
        party: &'b Party,
        from: usize,
    ) -> impl Iterator<Item = &'b Write<'a>> {
        let later = &self.writes[self.writes.partition_point(|it| it.at < from)..];
        later.iter().filter(move |it| it.has_effect && it.party == *party)
    }

    /// The position of the first event after this one that others caused, which may start new work.
    pub fn next_news(&self, party: &Party, after: usize) -> usize {
        let watches = self.controllers.get(party).into_iter().flat_map(BTreeMap::values);
        let first = |watched: &Watched| {
            let later = &watched.events[watched.events.partition_point(|it| it.at <= after)..];
            Some(later.iter().find(|it| !it.is_echo)?.at)
        };
        watches.filter_map(first).min().unwrap_or(usize::MAX)
    }

    /// Long enough to outlast a reaction, and short enough for most clients' own deadlines.
    pub fn time_for(&self, phase: Phase) -> Duration {
        Duration::from_secs((self.review.time_of(phase).as_secs() + 1).min(8))
    }

    pub fn provocation(&self, act: Act, phase: Phase, (cluster, _): &Party) -> Provocation {
        let cluster =
            self.scenario.clusters.get(*cluster).filter(|_| *cluster > 0).map(|it| it.name.clone());
        Provocation { cluster, ..Provocation::new(act, phase) }
    }
}

impl Write<'_> {
    /// Ways to pick it out, each a phase, a target and how many such writes come first. The second
    /// allows for its coming a phase earlier, and the third for a name that looked stable and is not.
    pub fn aims(&self, calm: &Calm) -> [(Phase, Target, u32); 3] {
        let nameless = Target { name: None, ..self.target.clone() };
        let before = calm.writes.iter().take_while(|it| it.at < self.at);
        let alike = before.filter(|it| {
            it.phase == self.phase && it.party == self.party && it.message.call.matches(&nameless)
        });
        let alike = alike.count() as u32;
        [
            (self.phase, self.target.clone(), self.earlier.0),
            (Phase::Up, self.target.clone(), self.earlier.1),
            (self.phase, nameless, alike),
        ]
    }

    pub fn verb(&self) -> &str {
        &self.message.call.verb
    }
}

/// The time between two messages.
pub fn between(first: &Message, second: &Message) -> Duration {
    (second.at - first.at).to_std().unwrap_or_default()
}
