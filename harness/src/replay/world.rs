//! One cluster of a bundle, at one moment.

use std::collections::{BTreeMap, HashMap};

use anyhow::Context;
use chrono::{DateTime, Utc};
use serde_json::Value;
use soakloop_reports::model::json::{items, same_version, text, time};

use super::bundle::Bundle;
use super::files::RESOURCES;
use super::load::{self, Objects};
use super::moment::{PastMoment, timestamp};
use super::stored_table::StoredTable;
use super::{discovery, events, helm};
use crate::bundle::table_path;
use crate::cluster::Kind;

const LOGS: &str = "cluster-resources/pods/logs/";
const DEFINITIONS: (&str, &str) = ("apiextensions.k8s.io", "CustomResourceDefinition");

pub struct ServedCluster {
    /// The cluster's name.
    pub name: String,
    /// Warnings about what the bundle lacks.
    pub notes: Vec<String>,
    /// The moment that ages count to.
    pub(super) now: DateTime<Utc>,
    /// Whether that is earlier than the capture.
    pub(super) is_past: bool,
    /// Whether soakloop made the bundle, and so stored every kind that can be watched.
    is_complete: bool,
    pub(super) kinds: Vec<Kind>,
    objects: Objects,
    /// The stored tables, by their paths.
    tables: HashMap<String, StoredTable>,
    /// By `NAMESPACE/POD/FILE`.
    pub(super) logs: BTreeMap<String, Vec<u8>>,
    /// The answer to `/version`, or null.
    pub(super) version: Value,
}

impl ServedCluster {
    pub fn new(
        mut bundle: Bundle,
        cluster: Option<&str>,
        at: Option<&str>,
    ) -> anyhow::Result<Self> {
        let (name, files) = bundle.take_cluster(cluster)?;
        let past = at.map(|at| PastMoment::find(&bundle, &name, at)).transpose()?;
        let json = |path: &str| {
            serde_json::from_slice::<Value>(files.get(path).map_or(b"null", Vec::as_slice))
                .with_context(|| format!("{path} is damaged"))
        };
        let kinds = discovery::listed(&json(RESOURCES)?);
        let mut notes = Vec::new();
        if let missing @ 1.. = items(&bundle.manifest["problems"]).len() {
            notes.push(format!("manifest.json lists what the capture missed ({missing} in all)"));
        }
        let version = json("cluster-info/cluster_version.json").unwrap_or_else(|error| {
            notes.push(format!("{error} and left out: {}", error.root_cause()));
            Value::Null
        });
        let tables = files.iter().filter(|(path, _)| path.starts_with("tables/"));
        let log = |(path, bytes): (String, _)| Some((path.strip_prefix(LOGS)?.to_owned(), bytes));
        let mut world = Self {
            name,
            now: bundle.captured_at,
            is_past: past.is_some(),
            is_complete: bundle.manifest["soakloop"].is_string(),
            objects: load::objects(&files, &kinds, &mut notes),
            tables: tables
                .filter_map(|(path, it)| Some((path.clone(), StoredTable::parse(it)?)))
                .collect(),
            version: version["info"].clone(),
            logs: files.into_iter().filter_map(log).collect(),
            kinds,
            notes,
        };
        if let Some(past) = past {
            world.rewind(past);
        }
        world.derive_events();
        if helm::stand_in_for_releases(&mut world.objects) {
            world.notes.push(helm::NOTE.into());
        }
        Ok(world)
    }

    /// The moment shown, in RFC 3339.
    pub fn moment(&self) -> String {
        timestamp(self.now)
    }

    pub(super) fn of(&self, group: &str, kind: &str) -> Option<&BTreeMap<String, Value>> {
        self.objects.get(&(group.into(), kind.into()))
    }

    /// Whether an empty list of this kind means that the cluster had none.
    pub(super) fn covers(&self, kind: &Kind) -> bool {
        self.of(&kind.group, &kind.kind).is_some() || (self.is_complete && kind.can("watch"))
    }

    pub(super) fn definition(&self, kind: &Kind) -> Option<&Value> {
        self.of(DEFINITIONS.0, DEFINITIONS.1)?.get(&format!("/{}.{}", kind.plural, kind.group))
    }

    pub(super) fn stored_table(&self, kind: &Kind) -> Option<&StoredTable> {
        self.tables.get(&table_path(kind))
    }

    fn rewind(&mut self, PastMoment { at, states, gaps }: PastMoment) {
        let defined_last = self.custom_kinds();
        self.now = at;
        self.notes.extend(gaps);
        // The history may end a little before the capture.
        for objects in self.objects.values_mut() {
            objects.retain(|_, object| time(&object["metadata"]["creationTimestamp"]) <= Some(at));
        }
        for (id, state) in states {
            let key = format!("{}/{}", id.namespace.as_deref().unwrap_or_default(), id.name);
            let objects = self.objects.entry((id.group, id.kind)).or_default();
            match state.filter(Value::is_object) {
                // Unlike the history's copy, the captured one has its managed fields.
                Some(then) if objects.get(&key).is_some_and(|last| same_version(last, &then)) => {}
                Some(then) => drop(objects.insert(key, then)),
                None => drop(objects.remove(&key)),
            }
        }
        let defined_then = self.custom_kinds();
        let has = |kinds: &[Kind], kind: &Kind| {
            kinds.iter().any(|other| other.path(None) == kind.path(None))
        };
        self.kinds.retain(|kind| !has(&defined_last, kind) || has(&defined_then, kind));
        for kind in defined_then {
            if !has(&self.kinds, &kind) {
                self.kinds.push(kind);
            }
        }
    }

    fn custom_kinds(&self) -> Vec<Kind> {
        let definitions = self.of(DEFINITIONS.0, DEFINITIONS.1).into_iter().flatten();
        definitions.flat_map(|(_, definition)| discovery::defined(definition)).collect()
    }

    fn derive_events(&mut self) {
        if let Some(core) = self.of("", "Event") {
            let derived = core.iter().map(|(key, event)| (key.clone(), events::from_core(event)));
            self.objects.insert((events::GROUP.into(), "Event".into()), derived.collect());
        }
    }

    /// Whether an object can be shown in a version by changing its `apiVersion` alone.
    pub(super) fn can_show_as(&self, object: &Value, kind: &Kind) -> bool {
        let needs_conversion = || match self.definition(kind) {
            Some(definition) => definition["spec"]["conversion"]["strategy"] == "Webhook",
            None => &*kind.group == "autoscaling",
        };
        discovery::split(text(&object["apiVersion"])).1 == kind.version || !needs_conversion()
    }
}
