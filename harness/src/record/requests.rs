//! Finds the request that made a change.

use std::collections::HashMap;

use chrono::{DateTime, TimeDelta, Utc};
use soakloop_reports::model::Id;

use super::audit::{Request, Target};
use crate::observe::Change;

/// A request is kept this long for a watch that lags.
const KEPT: TimeDelta = TimeDelta::seconds(30);

/// Requests that ended this close to a change are considered before older ones.
const NEAR: TimeDelta = TimeDelta::milliseconds(250);
const FAR: TimeDelta = TimeDelta::seconds(5);

/// One cluster's recent successful writes that no change has been matched with, by their target
/// without its subresource. The name is empty for a whole collection.
#[derive(Default)]
pub struct UnmatchedRequests(HashMap<Target, Vec<Request>>);

impl UnmatchedRequests {
    pub fn add(&mut self, request: Request) {
        let target = Target { subresource: String::new(), ..request.object_ref.clone() };
        self.0.entry(target).or_default().push(request);
    }

    pub fn forget_old(&mut self, now: DateTime<Utc>) {
        self.0.retain(|_, requests| {
            requests.retain(|request| now - request.stage_timestamp < KEPT);
            !requests.is_empty()
        });
    }

    /// The request behind `change`. If requests of several writers fit, none is chosen.
    pub fn take(&mut self, change: &Change, plural: &str) -> Option<Request> {
        let Id { group, namespace, name, .. } = &change.id;
        let key = |name: &str| Target {
            api_group: group.to_string(),
            resource: plural.to_owned(),
            subresource: String::new(),
            namespace: namespace.as_deref().unwrap_or_default().to_owned(),
            name: name.to_owned(),
        };
        if let Some(requests) = self.0.get_mut(&key(name))
            && let Some(position) = choose(requests, change)
        {
            return Some(requests.remove(position));
        }
        // One request deletes a whole collection, so it stays for the others.
        let whole = self.0.get(&key(""))?;
        Some(&whole[choose(whole, change)?]).filter(|it| it.verb == "deletecollection").cloned()
    }
}

fn choose(requests: &[Request], change: &Change) -> Option<usize> {
    let fitting = || {
        requests.iter().enumerate().filter(|(_, request)| {
            could_make(request, change) && request.request_received_timestamp <= change.at
        })
    };
    let version = change.after.as_ref().and_then(|after| after.version.as_deref());
    // A write that changes nothing returns the same version, but ends later than the one that made it.
    let made_it = fitting().find(|(_, request)| version.is_some() && request.version() == version);
    if let Some((position, _)) = made_it {
        return Some(position);
    }
    let may_fit = |request: &Request| {
        version.is_none() || request.version().is_none() || request.verb == "deletecollection"
    };
    let within = |span: TimeDelta| -> Vec<_> {
        fitting()
            .filter(|(_, request)| may_fit(request) && change.at - request.stage_timestamp <= span)
            .collect()
    };
    let mut near =
        Some(within(NEAR)).filter(|near| !near.is_empty()).unwrap_or_else(|| within(FAR));
    // Once an object is gone no request for it succeeds, so the last one removed it.
    if change.after.is_none() && change.before.as_ref().is_some_and(|it| it.deleting.is_some()) {
        return near.pop().map(|(position, _)| position);
    }
    let (first, request) = near.first()?;
    near.iter().all(|(_, other)| other.writer() == request.writer()).then_some(*first)
}

fn could_make(request: &Request, change: &Change) -> bool {
    let subresource = request.object_ref.subresource.as_str();
    let deletes = request.verb.starts_with("delete") || subresource == "eviction";
    let updates = matches!(request.verb.as_str(), "update" | "patch") || subresource == "binding";
    match (&change.before, &change.after) {
        // Server-side apply creates with a patch.
        (None, _) => subresource.is_empty() && request.response_status.code == 201,
        (Some(before), None) => deletes || (updates && before.deleting.is_some()),
        (Some(before), Some(after)) if before.deleting != after.deleting => deletes,
        _ => updates && (request.response_status.code != 201 || subresource == "binding"),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;
    use soakloop_reports::model::Resource;

    use super::*;

    fn writer_among(requests: &[(&str, Option<&str>)]) -> Option<String> {
        let at = Utc::now();
        let mut recent = UnmatchedRequests::default();
        for (agent, version) in requests {
            let line = json!({"stage": "ResponseComplete", "verb": "patch", "userAgent": agent, "objectRef": {"resource": "nodes", "name": "n"},
                "requestReceivedTimestamp": at, "stageTimestamp": at, "responseObject": {"metadata": {"resourceVersion": version}}});
            recent.add(Request::parse(line.to_string().as_bytes()).unwrap().unwrap());
        }
        let id = Id::new("main", "", "Node", None, "n");
        let node =
            Resource { version: Some("7".into()), ..Resource::plain(id.clone(), &json!({})) };
        let state = Some(Arc::new(node));
        let change = Change { at, id, before: state.clone(), after: state };
        recent.take(&change, "nodes").map(|request| request.writer().name)
    }

    #[test]
    fn a_version_decides_and_without_one_two_writers_stay_unknown() {
        let versioned = [("a", Some("6")), ("b", Some("7")), ("idle", Some("7"))];
        assert_eq!(writer_among(&versioned).unwrap(), "b");
        assert_eq!(writer_among(&[("a", None), ("a", None)]).unwrap(), "a");
        assert_eq!(writer_among(&[("a", None), ("b", None)]), None);
    }
}
