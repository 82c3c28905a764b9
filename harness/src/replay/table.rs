//! The tables that `kubectl get` prints: the API server's own rows where they fit, else computed.

use serde_json::{Value, json};
use soakloop_reports::model::json::{key, text};

use super::discovery::split;
use super::printers::{Printer, age};
use super::reply::LIST_VERSION;
use super::stored_table::StoredTable;
use super::{ServedCluster, events};
use crate::cluster::Kind;

/// The columns of one kind, and how to fill them.
pub struct TableLayout<'a> {
    world: &'a ServedCluster,
    stored: Option<&'a StoredTable>,
    printer: Printer<'a>,
    /// The columns that the printer fills.
    computed: Vec<Value>,
}

impl<'a> TableLayout<'a> {
    pub fn new(world: &'a ServedCluster, kind: &Kind) -> Self {
        // Both groups of Events have the same table.
        let core = Kind { group: "".into(), version: "v1".into(), ..kind.clone() };
        let kind = if *kind.group == *events::GROUP { &core } else { kind };
        let printer = Printer::of(kind, world.definition(kind));
        // Each version of a custom resource has columns of its own.
        let is_stored_version = world
            .of(&kind.group, &kind.kind)
            .and_then(|objects| objects.values().next())
            .is_some_and(|object| split(text(&object["apiVersion"])).1 == kind.version);
        let stored = world.stored_table(kind).filter(|_| is_stored_version || !printer.is_exact());
        Self { world, stored, computed: printer.columns(), printer }
    }

    /// A `Table`. `include` is the request's `includeObject`.
    pub fn table(&self, objects: &[&Value], include: &str) -> Value {
        let row = |object: &&Value| {
            let attached = match include {
                "Object" => (*object).clone(),
                "None" => Value::Null,
                _ => json!({"kind": "PartialObjectMetadata", "apiVersion": "meta.k8s.io/v1",
                    "metadata": object["metadata"]}),
            };
            Value::from_iter([("cells", self.cells(object).into()), ("object", attached)])
        };
        let mut table = json!({"kind": "Table", "apiVersion": "meta.k8s.io/v1",
            "metadata": {"resourceVersion": LIST_VERSION}, "columnDefinitions": self.columns()});
        // The API server sorts the rows of some kinds, such as FlowSchemas by their precedence.
        let mut objects = objects.to_vec();
        let position = |object: &&Value| self.stored?.position(object);
        if objects.iter().all(|object| position(object).is_some()) {
            objects.sort_by_cached_key(position);
        }
        table["rows"] = objects.iter().map(row).collect();
        table
    }

    fn columns(&self) -> &[Value] {
        self.stored.map_or(&self.computed, |stored| &stored.columns)
    }

    fn cells(&self, object: &Value) -> Vec<Value> {
        let object = self.core_event(object).unwrap_or(object);
        let stored = self.stored.and_then(|stored| stored.cells(object));
        // Stored cells count time up to the capture, so they are computed for an earlier moment.
        let computed = match stored {
            Some(_) if !self.world.is_past => Vec::new(),
            _ => self.printer.cells(object, self.world.now),
        };
        let cell = |(position, column): (usize, &Value)| {
            // The stored cell may have been redacted, while the name in the object never is.
            if column["format"] == "name" {
                return object["metadata"]["name"].clone();
            }
            let own = self.computed.iter().zip(&computed);
            let own = own.into_iter().find(|(own, _)| own["name"] == column["name"]);
            match own.map(|(_, cell)| cell).or(stored.and_then(|cells| cells.get(position))) {
                Some(cell) => cell.clone(),
                None if column["name"] == "Created At" => {
                    object["metadata"]["creationTimestamp"].clone()
                }
                None if column["name"] == "Age" => age(object, self.world.now),
                None => "<unknown>".into(),
            }
        };
        self.columns().iter().enumerate().map(cell).collect()
    }

    fn core_event(&self, object: &Value) -> Option<&'a Value> {
        let is_derived = split(text(&object["apiVersion"])).0 == events::GROUP;
        self.world.of("", "Event").filter(|_| is_derived)?.get(&key(object))
    }
}
