//! A second garbage collector, for the half minute in which the first does not know a new kind.
//!
//! A collector learns the kinds when it starts and then every 30 s, which no flag changes. The
//! controller manager's own goes on working throughout, so nothing depends on this one: a cluster
//! with no new CRD never starts it, and if it fails, collection is only as late as elsewhere.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use crate::cluster::{Api, Catalogue};
use crate::embedded::Assets;
use crate::embedded::component::Component;
use crate::embedded::watch::{Mirror, name};
use crate::process::blocking;

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
/// A collector keeps the kinds that it started with for at least this long, also if they go and return.
const KEEPS_KINDS: Duration = Duration::from_secs(28);
/// By this age a CRD is known to the controller manager's collector.
const KNOWN_BY: Duration = Duration::from_secs(35);
/// CRDs come in bursts, and one start is to serve them all.
const BURST: Duration = Duration::from_millis(200);
/// The wait after a start, which takes about that long and must not be cut short again and again.
const START: Duration = Duration::from_secs(1);

/// How to start a controller manager.
pub struct Collector {
    pub assets: Assets,
    /// The flags by which it reaches the API server.
    pub client_args: Vec<String>,
}

/// The CRDs that the controller manager may not know yet. No I/O, no clock.
#[derive(Default)]
struct NewKinds {
    /// The uids of all CRDs.
    seen: HashSet<String>,
    /// When the latest CRD of each name came, for those that are new.
    came: HashMap<String, Instant>,
    /// The names that the second collector started with, and when.
    started: Option<(HashSet<String>, Instant)>,
}

impl NewKinds {
    /// Takes the names of all CRDs, by uid.
    fn update(&mut self, definitions: &HashMap<String, String>, now: Instant) {
        let new = definitions.iter().filter(|(uid, _)| !self.seen.contains(*uid));
        self.came.extend(new.map(|(_, name)| (name.clone(), now)));
        self.came.retain(|_, came| now - *came < KNOWN_BY);
        self.seen = definitions.keys().cloned().collect();
        self.started.take_if(|_| self.came.is_empty());
    }

    /// Whether the kind of a CRD may be known to neither collector.
    fn is_unknown(&self, name: &str) -> bool {
        self.came.get(name).is_some_and(|came| {
            let knows =
                |(names, at): &(HashSet<_>, _)| names.contains(name) && *came < *at + KEEPS_KINDS;
            !self.started.as_ref().is_some_and(knows)
        })
    }
}

impl Collector {
    /// Runs for ever, in the cluster's folder `dir`.
    pub async fn run(self, api: &Api, dir: &Path) {
        let args = [self.client_args, vec!["--controllers=garbagecollector".into()]].concat();
        let mut definitions =
            Mirror::new(api, DEFINITIONS, |it: Value| Some(name(&it).into())).await;
        // The controller manager starts along with this, and finds those that are there.
        let seen = definitions.by_uid.keys().cloned().collect();
        let (mut kinds, mut running) = (NewKinds { seen, ..NewKinds::default() }, None);
        loop {
            kinds.update(&definitions.by_uid, Instant::now());
            if kinds.came.is_empty() {
                blocking(|| drop(running.take()));
                definitions.changed().await;
            } else if timeout(BURST, definitions.changed()).await.is_err()
                && definitions.by_uid.values().any(|name| kinds.is_unknown(name))
                && let served = served(api).await
                && served.iter().any(|name| kinds.is_unknown(name))
            {
                blocking(|| {
                    drop(running.take());
                    running = start(dir, &self.assets, &args);
                });
                kinds.started = Some((served, Instant::now()));
                sleep(START).await;
            }
        }
    }
}

/// The kinds that a collector would find now, named as their CRDs are.
async fn served(api: &Api) -> HashSet<String> {
    let kinds = Catalogue::discover(api).await.unwrap_or_default().served;
    kinds.iter().map(|kind| format!("{}.{}", kind.plural, kind.group)).collect()
}

fn start(dir: &Path, assets: &Assets, args: &[String]) -> Option<Component> {
    (assets.command("kube-controller-manager", args))
        .and_then(|command| Component::start(dir, "garbage-collector", command))
        .inspect_err(|error| tracing::warn!("no second garbage collector: {error:#}"))
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_that_returns_needs_a_new_start_only_if_the_collector_may_have_dropped_it() {
        let (mut kinds, start) = (NewKinds::default(), Instant::now());
        let at = |second| start + Duration::from_secs(second);
        let only = |uid: &str, name: &str| HashMap::from([(uid.to_owned(), name.to_owned())]);
        kinds.update(&only("1", "widgets"), at(0));
        assert!(kinds.is_unknown("widgets"));
        kinds.started = Some((["widgets".to_owned()].into(), at(1)));
        kinds.update(&only("2", "widgets"), at(20));
        assert!(!kinds.is_unknown("widgets"));
        kinds.update(&only("3", "gadgets"), at(21));
        assert!(kinds.is_unknown("gadgets"));
        kinds.update(&only("4", "widgets"), at(30));
        assert!(kinds.is_unknown("widgets"));
        kinds.update(&only("4", "widgets"), at(70));
        assert!(!kinds.is_unknown("widgets") && kinds.came.is_empty());
    }
}
