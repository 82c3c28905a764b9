//! Follows the pods on the simulated nodes, and writes their statuses as a kubelet would.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::path::Path;
use std::time::Duration;

use chrono::{SecondsFormat, Utc};
use futures::StreamExt;
use http::Method;
use serde_json::{Value, json};
use soakloop_reports::model::json::text;
use tokio::time::{Instant, sleep_until};

use super::lifecycle::{self, Step};
use super::{ADDRESS, STRATEGIC, status, workloads};
use crate::cluster::{Api, ApiError};
use crate::embedded::watch::{self, Change, is_terminating, uid};

const BOUND_PODS: &str = "/api/v1/pods?fieldSelector=spec.nodeName!%3D";
/// A refused write is tried again after as long as it has been refused, within these bounds. The
/// upper one is how long a pod may lag after a lock is lifted.
const RETRY: (Duration, Duration) = (Duration::from_millis(200), Duration::from_secs(5));
/// A longer delay is waited for in parts, so that no annotation can overflow the clock.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
const WRITES_AT_ONCE: usize = 8;
/// Pods get 127.128.0.0/10, clear of the Services' range.
const FIRST_IP: u32 = Ipv4Addr::new(127, 128, 0, 1).to_bits();
const IP_COUNT: u32 = (1 << 22) - 2;

/// Serves the pods on the nodes called `names`, for ever. `dir` is the cluster's folder.
pub async fn run(api: &Api, dir: &Path, names: &[String]) {
    let mut pods = Pods { names, by_uid: HashMap::new(), ips_given: 0 };
    let mut changes = watch::changes(api, BOUND_PODS);
    loop {
        let due = pods.by_uid.values().filter_map(|pod| pod.due).min();
        tokio::select! {
            // Changes come first: a write that is based on an old version is wasted.
            biased;
            change = changes.next() => match change {
                Some(Change::Listed(all)) => pods.replace(&all),
                Some(Change::Written(pod)) => pods.update(&pod),
                Some(Change::Deleted(pod)) => drop(pods.by_uid.remove(uid(&pod))),
                None => return,
            },
            () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                pods.serve_due(api, dir).await;
            }
        }
    }
}

struct Pods<'a> {
    names: &'a [String],
    by_uid: HashMap<String, Pod>,
    ips_given: u32,
}

struct Pod {
    object: Value,
    ip: String,
    /// When it was first seen, or first seen terminating.
    since: Instant,
    /// When to look at it, if nothing changes before.
    due: Option<Instant>,
    refused_since: Option<Instant>,
}

impl Pods<'_> {
    fn replace(&mut self, all: &[Value]) {
        let listed: HashMap<_, _> = all.iter().map(|pod| (uid(pod), pod)).collect();
        self.by_uid.retain(|uid, _| listed.contains_key(uid.as_str()));
        // After a restart, addresses go on from the highest one in use.
        let in_use = listed.values().filter_map(|pod| {
            let ip: Ipv4Addr = text(&pod["status"]["podIP"]).parse().ok()?;
            ip.to_bits().checked_sub(FIRST_IP).filter(|&index| index < IP_COUNT)
        });
        self.ips_given = in_use.map(|index| index + 1).fold(self.ips_given, u32::max);
        listed.values().for_each(|pod| self.update(pod));
    }

    fn update(&mut self, object: &Value) {
        let now = Instant::now();
        if let Some(pod) = self.by_uid.get_mut(uid(object)) {
            if is_terminating(object) && !is_terminating(&pod.object) {
                pod.since = now;
            }
            pod.object = object.clone();
            pod.due = Some(now);
        } else if self.names.iter().any(|name| object["spec"]["nodeName"] == *name) {
            let ip = self.ip_for(object);
            let pod =
                Pod { object: object.clone(), ip, since: now, due: Some(now), refused_since: None };
            self.by_uid.insert(uid(object).to_owned(), pod);
        }
    }

    fn ip_for(&mut self, pod: &Value) -> String {
        if let Some(ip) = pod["status"]["podIP"].as_str() {
            return ip.to_owned();
        }
        if pod["spec"]["hostNetwork"] == true {
            return ADDRESS.to_owned();
        }
        let index = self.ips_given % IP_COUNT;
        self.ips_given = index + 1;
        Ipv4Addr::from_bits(FIRST_IP + index).to_string()
    }

    async fn serve_due(&mut self, api: &Api, dir: &Path) {
        let now = Instant::now();
        let due = self.by_uid.values_mut().filter(|pod| pod.due.is_some_and(|due| due <= now));
        let writes: Vec<_> = due.map(|pod| pod.serve(api, dir)).collect();
        futures::stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).count().await;
    }
}

impl Pod {
    async fn serve(&mut self, api: &Api, dir: &Path) {
        let wait = match self.take_step(api, dir).await {
            Ok(wait) => {
                self.refused_since = None;
                wait
            }
            Err(error) => {
                tracing::debug!("a simulated node could not write a pod: {error}");
                let refused = self.refused_since.get_or_insert_with(Instant::now).elapsed();
                Some(refused.clamp(RETRY.0, RETRY.1))
            }
        };
        self.due = wait.map(|wait| Instant::now() + wait.min(LONGEST_WAIT));
    }

    /// Gives the time until the next step. A write comes back through the watch, which leads to
    /// the step after it.
    async fn take_step(&self, api: &Api, dir: &Path) -> Result<Option<Duration>, ApiError> {
        let metadata = &self.object["metadata"];
        let (namespace, name) = (text(&metadata["namespace"]), text(&metadata["name"]));
        let path = format!("/api/v1/namespaces/{namespace}/pods/{name}");
        match lifecycle::next(&self.object, self.since.elapsed()) {
            Step::Report(state, wait) => {
                let now = Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true);
                if let Some(status) = status::patch(&self.object, &state, &self.ip, &now) {
                    if self.object["status"]["phase"] == "Pending" {
                        let is_starting =
                            status["phase"] != "Pending" && !is_terminating(&self.object);
                        workloads::record(api, dir, &self.object, is_starting).await;
                    }
                    let seen = json!({"resourceVersion": metadata["resourceVersion"]});
                    let patch = json!({"metadata": seen, "status": status});
                    let path = format!("{path}/status?fieldManager=kubelet");
                    api.patch(&path, STRATEGIC, &patch).await?;
                }
                Ok(wait)
            }
            Step::Remove => {
                let same_pod = json!({"uid": metadata["uid"]});
                let options = json!({"gracePeriodSeconds": 0, "preconditions": same_pod});
                api.write(Method::DELETE, &path, &options).await.map(|_| None)
            }
            Step::Wait(wait) => Ok(Some(wait)),
            Step::Nothing => Ok(None),
        }
    }
}
