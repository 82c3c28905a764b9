//! The API server's own table of each kind, so that a served bundle shows the same columns.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use soakloop_reports::model::Resource;
use tokio::time::{Instant, timeout_at};

use super::Section;
use super::archive::Archive;
use crate::cluster::{Api, ApiError, Kind, parse};
use crate::redact::Document;

const AS_TABLE: &str = "application/json;as=Table;g=meta.k8s.io;v=v1";

const PARALLEL: usize = 8;

/// The time for all of a cluster's tables. `serve` computes the rows that are missing.
const BUDGET: Duration = Duration::from_secs(10);

/// A `Table` of `meta.k8s.io/v1`, reduced to what is needed to show it again.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Table {
    column_definitions: Vec<Value>,
    rows: Option<Vec<Row>>,
}

#[derive(Deserialize, Serialize)]
struct Row {
    cells: Vec<Value>,
    object: Object,
}

#[derive(Deserialize, Serialize)]
struct Object {
    metadata: Metadata,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    name: String,
    uid: Option<String>,
    resource_version: Option<String>,
}

/// Where a kind's table lies, from its cluster's root.
pub fn table_path(kind: &Kind) -> String {
    match &*kind.group {
        "" => format!("tables/{}.json", kind.plural),
        group => format!("tables/{}.{group}.json", kind.plural),
    }
}

pub async fn collect(archive: &mut Archive<'_>, section: &Section<'_>) -> io::Result<()> {
    let Section { root, cluster, contents } = section;
    let deadline = Instant::now() + BUDGET;
    let mut requests = Vec::new();
    for (kind, objects) in contents.kinds.iter().filter(|(_, objects)| !objects.is_empty()) {
        let table = timeout_at(deadline, fetch(&cluster.api, kind, objects));
        requests.extend(contents.is_live().then_some(async move { (kind, table.await) }));
    }
    let mut tables = stream::iter(requests).buffer_unordered(PARALLEL);
    while let Some((kind, table)) = tables.next().await {
        let path = format!("{root}{}", table_path(kind));
        match table {
            Ok(Ok(table)) => archive.json(&path, Document::Table, serde_json::to_value(table)?)?,
            // An aggregated API need not offer tables.
            Ok(Err(error)) if error.code() == Some(406) => {}
            Ok(Err(error)) => archive.problem(&path, error),
            Err(_) => {
                archive.problem(&path, format!("it did not come within {} s", BUDGET.as_secs()))
            }
        }
    }
    Ok(())
}

/// The rows of these objects and no others: the scenario may be limited to some namespaces.
async fn fetch(api: &Api, kind: &Kind, objects: &[Arc<Resource>]) -> Result<Table, ApiError> {
    let url = format!("{}?includeObject=Metadata", kind.path(None));
    let mut table: Table = parse(&api.get_as(&url, AS_TABLE).await?)?;
    let known: HashSet<_> =
        objects.iter().map(|object| (object.id.namespace.as_deref(), &*object.id.name)).collect();
    table.rows.get_or_insert_default().retain(|row| {
        let Metadata { namespace, name, .. } = &row.object.metadata;
        known.contains(&(namespace.as_deref(), name.as_str()))
    });
    Ok(table)
}
