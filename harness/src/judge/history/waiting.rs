//! What the cluster is waiting for in a phase: the iteration's objects that are not ready or do not go.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::Value;
use soakloop_reports::model::json::{fields, items, text};
use soakloop_reports::model::{Id, Phase, Resource};

use super::super::blockers::{self, Blockers};
use super::super::ownership;
use super::super::readiness::{self, State};
use super::obstacle::{self, Obstacle, Warning};
use super::{AttributedChange, IterationHistory};

/// The most objects that are followed to their roots at one time, and the most that are when they are deleted.
const MOST_FOLLOWED: usize = 200;

/// Helm deletes a failed hook, or a whole atomic release, just before it fails.
const JUST_DELETED: TimeDelta = TimeDelta::seconds(20);

/// A finalizer that holds for less than this is most likely at work.
const USUAL_FINALIZING: TimeDelta = TimeDelta::seconds(3);

#[derive(Default)]
pub struct Waits {
    unready: BTreeMap<Id, Arc<Resource>>,
    /// The latest about each uid.
    warnings: HashMap<String, Warning>,
    /// The faults of what was deleted before it was ready, each with the time of that.
    deleted: Vec<(DateTime<Utc>, Obstacle)>,
    deletions_followed: usize,
}

impl Waits {
    /// Returns whether it has just become ready.
    pub fn note_state(&mut self, object: &Arc<Resource>) -> bool {
        if obstacle::is_unready(object) {
            self.unready.insert(object.id.clone(), Arc::clone(object));
            return false;
        }
        self.unready.remove(&object.id).is_some() && object.deleting.is_none()
    }

    pub fn is_unready(&self, object: &Resource) -> bool {
        self.unready.get(&object.id).is_some_and(|it| it.uid == object.uid)
    }

    pub(super) fn warning_for(&self, object: &Resource) -> Option<&Warning> {
        self.warnings.get(object.uid.as_ref()?)
    }

    /// What is not ready, by the uid of its owners.
    fn children(&self) -> HashMap<&str, Vec<&Arc<Resource>>> {
        let mut children = HashMap::<_, Vec<_>>::new();
        for child in self.unready.values() {
            child
                .owners
                .iter()
                .for_each(|owner| children.entry(owner.uid.as_str()).or_default().push(child));
        }
        children
    }
}

/// Comes before the change is applied.
pub fn see(
    history: &mut IterationHistory,
    AttributedChange { made, before, after }: &AttributedChange,
) {
    let is_going = after.as_ref().is_none_or(|it| it.deleting.is_some());
    if let Some(was) = before.as_ref().filter(|it| is_going && history.waits.is_unready(it)) {
        if !made.is_in_teardown()
            && history.is_own(was)
            && history.waits.deletions_followed < MOST_FOLLOWED
        {
            let found = history.follow(was, &history.waits.children(), ownership::MAX_DEPTH);
            history.waits.deleted.extend(found.is_fault.then_some((made.at, found)));
            history.waits.deletions_followed += 1;
        }
        history.waits.unready.remove(&was.id);
    }
    if let Some(is) = after.as_ref().filter(|it| history.waits.note_state(it))
        && let Some(life) = is.uid.as_ref().and_then(|uid| history.by_uid.get_mut(uid))
    {
        life.ready_at.get_or_insert(made.at);
    }
}

impl IterationHistory {
    pub fn see_event(&mut self, event: &Resource) {
        let body = event.value();
        let uid = text(&body["involvedObject"]["uid"]).to_owned();
        self.waits.warnings.extend(Warning::of(&body).map(|warning| (uid, warning)));
    }

    /// The likeliest first, and one for each cause. `output` is what the phase has printed last.
    pub fn obstacles(&self, phase: Phase, output: &str, now: DateTime<Utc>) -> Vec<Obstacle> {
        let children = self.waits.children();
        let is_awaited = |object: &&Arc<Resource>| {
            let is_in_time = phase != Phase::Down
                || self
                    .history_of(object)
                    .and_then(|it| it.created.as_ref())
                    .is_some_and(|it| it.phase == phase);
            is_in_time && self.is_top(object)
        };
        let tops = self
            .waits
            .unready
            .values()
            .chain(self.warned_of())
            .filter(is_awaited)
            .take(MOST_FOLLOWED);
        let mut all: Vec<_> =
            tops.map(|top| self.follow(top, &children, ownership::MAX_DEPTH)).collect();
        if phase != Phase::Down && !all.iter().any(|it| it.is_fault) {
            let recent = self.waits.deleted.iter().filter(|(at, _)| now - *at < JUST_DELETED);
            all.extend(recent.map(|(_, it)| Obstacle {
                words: format!("was deleted, but {}", it.words),
                ..it.clone()
            }));
        }
        all.extend(self.deletions(now));
        all.extend(
            self.dead_webhooks(&all.iter().fold(output.to_owned(), |text, it| text + &it.words)),
        );
        if phase != Phase::Down {
            all.extend(self.empty_services());
        }
        // A webhook's pod is to blame before the webhook is, and that before what it refuses.
        let is_refused = |it: &Obstacle| it.words.contains("failed calling webhook");
        let is_webhook = |it: &Obstacle| {
            it.root().is_some_and(|id| &*id.group == "admissionregistration.k8s.io")
        };
        all.sort_by_key(|it| (!it.is_fault, is_refused(it), is_webhook(it)));
        let mut causes = HashSet::new();
        all.retain(|it| causes.insert(it.cause.clone()));
        all
    }

    /// Whether it is of the iteration's concern, and no owner speaks for it.
    fn is_top(&self, object: &Resource) -> bool {
        let ancestors = || ownership::ancestors(object, &self.live);
        // A Job that has completed has got over its failed pods.
        let is_spoken_for =
            ancestors().any(|it| self.waits.is_unready(it) || it.id.is("batch", "Job"));
        !is_spoken_for
            && (self.is_own(object)
                || self.was_written_by_phase(object)
                || ancestors().any(|it| self.was_written_by_phase(it)))
    }

    /// Custom resources that have a warning, and no condition to say whether they are ready.
    fn warned_of(&self) -> impl Iterator<Item = &Arc<Resource>> {
        let lives = self.waits.warnings.keys().filter_map(|uid| self.by_uid.get(uid));
        let objects = lives
            .filter(|life| life.deletion_began.is_none())
            .filter_map(|life| life.latest.as_ref());
        let is_silent = |it: &&Arc<Resource>| {
            ownership::is_custom(&it.id.group)
                && !self.waits.is_unready(it)
                && readiness::ready((&it.id.group, &it.id.kind), &it.value()) != State::Reached
        };
        let sorted: BTreeMap<_, _> = objects.filter(is_silent).map(|it| (&it.id, it)).collect();
        sorted.into_values()
    }

    fn follow(
        &self,
        object: &Resource,
        children: &HashMap<&str, Vec<&Arc<Resource>>>,
        depth: usize,
    ) -> Obstacle {
        let own = self.obstacle_of(object);
        let children_of =
            object.uid.as_deref().and_then(|uid| children.get(uid)).filter(|_| depth > 0);
        let below = children_of
            .into_iter()
            .flatten()
            .take(MOST_FOLLOWED)
            .map(|child| self.follow(child, children, depth - 1));
        match below.min_by_key(|it| !it.is_fault) {
            Some(root) if root.is_fault || !own.is_fault => root.below(object),
            Some(_) | None => own,
        }
    }

    fn deletions(&self, now: DateTime<Utc>) -> Vec<Obstacle> {
        let lives = self.by_uid.values().filter(|life| life.gone.is_none());
        let mut going: Vec<_> = lives
            .filter_map(|life| Some((life.deletion_began.as_ref()?.at, life.latest.as_ref()?)))
            .collect();
        if going.is_empty() {
            return Vec::new();
        }
        going.sort_by_key(|(at, object)| (*at, &object.id));
        let blockers = Blockers::new(&self.live);
        let obstacle = |(since, stuck): (DateTime<Utc>, &Arc<Resource>)| {
            let chain = blockers.chain(self.live.resources.get(&stuck.id)?);
            let (root, above) = chain.split_last()?;
            let is_pod_in_grace =
                root.finalizers.is_empty() && root.deleting.is_some_and(|deadline| deadline > now);
            let words = if is_pod_in_grace {
                "is within its grace period".to_owned()
            } else {
                blockers::reason(root, &self.live)
            };
            let is_held = !root.finalizers.is_empty() || root.deleting.is_none();
            let found = Obstacle {
                is_fault: is_held && now - since > USUAL_FINALIZING,
                ..Obstacle::new(root, "holds up a deletion", words)
            };
            Some(above.iter().rev().fold(found, |found, object| found.below(object)))
        };
        let mut all: Vec<_> = going.into_iter().take(MOST_FOLLOWED).filter_map(obstacle).collect();
        all.sort_by_key(|it| std::cmp::Reverse(it.chain.len()));
        all
    }

    /// The configurations of the webhooks that `errors` says could not be called.
    fn dead_webhooks(&self, errors: &str) -> Vec<Obstacle> {
        if !errors.contains("failed calling webhook") {
            return Vec::new();
        }
        let dead = |configuration: &Arc<Resource>| {
            let webhooks = configuration.field(&["webhooks"]);
            let webhook = items(&webhooks).iter().find(|it| errors.contains(text(&it["name"])))?;
            let why = match blockers::service_of(&configuration.id, webhook) {
                Some(id) => match self.live.resources.get(&id) {
                    None => format!(": its {id} is gone"),
                    Some(service) if self.pods_of(service).all(|pod| obstacle::is_unready(pod)) => {
                        format!(": its {id} has no ready pod")
                    }
                    Some(_) => String::new(),
                },
                None => String::new(),
            };
            let words =
                format!("has a webhook {} that does not answer{why}", text(&webhook["name"]));
            Some(Obstacle::new(configuration, "its webhook does not answer", words))
        };
        let all = self
            .live
            .resources
            .values()
            .filter(|it| &*it.id.group == "admissionregistration.k8s.io");
        all.filter_map(dead).collect()
    }

    fn empty_services(&self) -> Vec<Obstacle> {
        let lives = self
            .by_uid
            .values()
            .filter(|life| life.is_iterations_own && life.deletion_began.is_none());
        let services =
            lives.filter_map(|life| life.latest.as_ref()).filter(|it| it.id.is("", "Service"));
        let sorted: BTreeMap<_, _> = services.map(|it| (&it.id, it)).collect();
        let is_empty = |it: &&Arc<Resource>| {
            it.field(&["spec", "selector"]).is_object() && self.pods_of(it).next().is_none()
        };
        let obstacle = |it: &Arc<Resource>| Obstacle {
            is_fault: false,
            ..Obstacle::new(it, "selects no pod", "selects no pod".into())
        };
        sorted.into_values().take(MOST_FOLLOWED).filter(is_empty).map(obstacle).collect()
    }

    fn pods_of<'a>(&'a self, service: &'a Resource) -> impl Iterator<Item = &'a Arc<Resource>> {
        let selector = service.field(&["spec", "selector"]);
        let is_selected =
            move |labels: Value| fields(&selector).all(|(key, value)| labels[key] == *value);
        let pods = self.live.of_kind(&service.id.source, "", "Pod");
        pods.filter(move |pod| {
            pod.id.namespace == service.id.namespace
                && is_selected(pod.field(&["metadata", "labels"]))
        })
    }
}
