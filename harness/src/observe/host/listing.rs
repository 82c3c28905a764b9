//! Builds a snapshot out of names and bodies, and counts duplicates.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;
use soakloop_reports::model::{Gap, Id, Owner, Resource, Snapshot};

use crate::process::Failure;

/// What has been read of one source so far.
pub struct Listing {
    source: String,
    pub snapshot: Snapshot,
    copies: HashMap<Id, usize>,
}

impl Listing {
    pub fn new(source: &str) -> Self {
        Self { source: source.into(), snapshot: Snapshot::default(), copies: HashMap::new() }
    }

    pub fn resource(&self, kind: &str, name: &str, body: &Value) -> Resource {
        Resource::plain(Id::new(&self.source, "", kind, None, name), body)
    }

    pub fn add(&mut self, kind: &str, name: &str, body: &Value) {
        self.push(self.resource(kind, name, body));
    }

    /// A second resource of one name becomes `NAME (copy 2)`, and so on. Signatures leave that ending out.
    pub fn push(&mut self, mut resource: Resource) {
        let first = resource.id.clone();
        while self.snapshot.resources.contains_key(&resource.id) {
            let copy = self.copies.entry(first.clone()).or_insert(1);
            *copy += 1;
            resource.id.name = format!("{} (copy {copy})", first.name).into();
        }
        self.snapshot.insert(Arc::new(resource));
    }

    /// Records a gap. Of several reasons for one kind, the first stands.
    pub fn cannot_read(&mut self, kind: &str, reason: String) {
        let gap = Gap {
            group: Some(String::new()),
            kind: Some(kind.to_owned()),
            ..Gap::whole(&self.source, reason)
        };
        if !self.snapshot.gaps.iter().any(|known| known.same_place(&gap)) {
            self.snapshot.gaps.push(gap);
        }
    }

    /// The snapshot, with a gap if listing `kind` has failed.
    pub fn finish(mut self, kind: &str, listed: Result<(), Failure>) -> Snapshot {
        listed.unwrap_or_else(|failure| self.cannot_read(kind, failure.to_string()));
        self.snapshot
    }
}

/// A reference to a resource of the same source. `uid` is empty if that has none.
pub fn owner(kind: &str, name: &str, uid: &str) -> Owner {
    Owner { kind: kind.into(), name: name.into(), uid: uid.into(), ..Owner::default() }
}

#[cfg(test)]
impl Listing {
    /// Each resource as `KIND NAME`, then ` < OWNER`, then its body if that holds anything.
    pub fn lines(&self) -> Vec<String> {
        let line = |resource: &Arc<Resource>| {
            let owners: String = resource.owners.iter().map(|o| format!(" < {}", o.name)).collect();
            format!("{}{owners} {}", resource.id, resource.body).trim_end_matches(" {}").to_owned()
        };
        self.snapshot.resources.values().map(line).collect()
    }
}
