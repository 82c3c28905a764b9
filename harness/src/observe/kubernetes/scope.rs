//! Which objects of a cluster are observed, and which namespaces to try one at a time.

use std::collections::BTreeSet;

use soakloop_reports::model::Id;
use tokio::sync::watch;

use crate::cluster::in_use;
use crate::judge::Patterns;

/// The scenario's `namespaces`, as they apply to one cluster.
pub struct Scope {
    patterns: Patterns,
    /// Those that the patterns spell out, and the context's own if they accept it.
    named: BTreeSet<String>,
    /// The named ones, and those that have been seen to match a pattern.
    candidates: watch::Sender<BTreeSet<String>>,
}

impl Scope {
    pub fn new(patterns: Patterns, of_context: &str) -> Self {
        let literal = patterns.0.iter().filter(|pattern| !has_wildcard(pattern)).cloned();
        let own = patterns.accept(Some(of_context)).then(|| of_context.to_owned());
        let named: BTreeSet<String> = literal.chain(own).collect();
        Self { patterns, candidates: watch::Sender::new(named.clone()), named }
    }

    /// A Namespace is in scope when its contents are: other teams' namespaces come and go.
    pub fn holds(&self, id: &Id) -> bool {
        let namespace = if id.is_namespace() { Some(&*id.name) } else { id.namespace.as_deref() };
        let is_own = &*id.name == in_use::NAME && id.is("coordination.k8s.io", "Lease");
        !is_own && (namespace.is_none() || self.patterns.accept(namespace))
    }

    pub fn is_whole_cluster(&self) -> bool {
        self.patterns.0.is_empty()
    }

    /// Whether it takes a list of the cluster's namespaces to tell which are meant.
    pub fn has_wildcards(&self) -> bool {
        self.patterns.0.iter().any(|pattern| has_wildcard(pattern))
    }

    /// Where a user who may not read a kind everywhere may still have rights.
    pub fn candidates(&self) -> watch::Receiver<BTreeSet<String>> {
        self.candidates.subscribe()
    }

    /// Takes note of an object in scope that has come or gone.
    pub fn see(&self, id: &Id, exists: bool) {
        if id.is_namespace() && self.has_wildcards() && !self.named.contains(&*id.name) {
            self.candidates.send_if_modified(|names| match exists {
                true => names.insert(id.name.to_string()),
                false => names.remove(&*id.name),
            });
        }
    }
}

fn has_wildcard(pattern: &str) -> bool {
    pattern.contains(['*', '?'])
}
