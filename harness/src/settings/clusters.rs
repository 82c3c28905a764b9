//! The `[cluster]` tables, and the flags that redirect the first of them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::Pods;
use super::embedded::{self, Embedded, MOST_NODES, VERSIONS};
use super::shapes::{Scalar, Tables};
use super::{Checked, Context, Key, Overrides, Problem, Spanned, Strings};
use super::{allow, place, plain_name};
use crate::judge::Patterns;

pub const DEFAULT_NAME: &str = "main";

/// A cluster to observe.
#[derive(Clone, Debug)]
pub struct Cluster {
    pub name: String,
    pub access: Access,
    /// Whether a freeze may block writes. If absent, only a disposable cluster is locked.
    pub lock: Option<bool>,
    /// If not empty, only these namespaces and cluster-scoped objects are judged.
    pub namespaces: Patterns,
    /// The API server's audit log, if the scenario names one.
    pub audit_log: Option<PathBuf>,
    /// Whether the cluster's own controllers go through the API proxy too.
    pub proxy_controllers: bool,
    /// Whether it is put back to its baseline after an iteration that left anything. If absent, only among variants.
    pub fresh: Option<bool>,
}

/// The kind of a cluster, with what its driver needs.
#[derive(Clone, Debug)]
pub enum Access {
    Embedded(Embedded),
    External(External),
    Transient(Transient),
}

/// A cluster in a kubeconfig. With neither field it is whatever context is current.
#[derive(Clone, Debug)]
pub struct External {
    pub file: Option<PathBuf>,
    pub context: Option<String>,
}

/// A cluster that the phases create and delete.
#[derive(Clone, Debug)]
pub struct Transient {
    pub file: PathBuf,
    pub context: Option<String>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct RawCluster {
    /// Names it in steps and findings.
    name: Key<String>,
    /// A context of the kubeconfig.
    context: Key<String>,
    /// The kubeconfig's file.
    kubeconfig: Key<String>,
    /// Start a local control plane.
    #[serde(default)]
    embedded: bool,
    /// The number of embedded nodes.
    #[schemars(range(min = 0, max = MOST_NODES))]
    nodes: Key<i64>,
    /// A folder with the control plane's programs.
    assets: Key<String>,
    /// The embedded cluster's minor version.
    #[schemars(extend("enum" = VERSIONS))]
    kubernetes: Key<Scalar>,
    /// Whether the embedded nodes run their pods.
    pods: Key<Pods>,
    /// For real pods: image archives, and images of the local Docker or podman.
    images: Key<Strings>,
    /// Whether real pods can reach what the machine can.
    network: Key<bool>,
    /// Whether a freeze may block writes.
    lock: Option<bool>,
    /// Judge only these, and cluster-scoped objects.
    namespaces: Key<Strings>,
    /// The API server's audit log.
    audit_log: Key<String>,
    /// It comes and goes within an iteration.
    transient: Key<bool>,
    /// Send the embedded controllers through the API proxy too.
    proxy_controllers: Key<bool>,
    /// Put the embedded cluster back to its baseline whenever an iteration left anything.
    fresh: Key<bool>,
}

pub fn build(
    cx: &mut Context,
    key: &Key<Tables<RawCluster>>,
    has_setup: bool,
    flags: &Overrides,
) -> Checked<Vec<Cluster>> {
    let external = flags.names_external();
    if [external, flags.embedded, flags.no_cluster].iter().filter(|&&given| given).count() > 1 {
        return Err(Problem::new("the flags disagree about the cluster")
            .help("pass one of --embedded, --no-cluster, or --kubeconfig and --context"));
    }
    let mut tables = key.as_deref().map(|tables| tables.0.clone()).unwrap_or_default();
    let implies_embedded = flags.shapes_embedded() && tables.iter().all(|table| !table.embedded);
    let flags = &Overrides { embedded: flags.embedded || implies_embedded, ..flags.clone() };
    if flags.no_cluster {
        tables.clear();
    } else if tables.is_empty() && (external || flags.embedded) {
        tables.push(RawCluster::default());
    }
    let (mut clusters, mut variables) = (Vec::new(), BTreeSet::new());
    let undirected =
        Overrides { embedded: false, kubeconfig: None, context: None, ..flags.clone() };
    for table in &tables {
        let name = table.name.as_ref().map_or_else(|| Ok(DEFAULT_NAME.into()), name)?;
        // Each name also becomes part of a variable, where case and `-` are lost.
        if !variables.insert(name.to_uppercase().replace('-', "_")) {
            let span = place(&table.name).or(place(key)).unwrap_or(0..0);
            return Err(Problem::at(span, format!("two clusters are named `{name}`"))
                .help("give each [[cluster]] a `name` of its own"));
        }
        check_keys_agree(table)?;
        let flags =
            if clusters.is_empty() && !is_on(&table.transient) { flags } else { &undirected };
        let access = access(cx, table, has_setup, flags)?;
        clusters.push(Cluster {
            name,
            lock: table.lock,
            namespaces: allow::patterns(&table.namespaces)?,
            audit_log: table.audit_log.as_ref().map(|path| cx.resolve(path)),
            proxy_controllers: matches!(access, Access::Embedded(_))
                && is_on(&table.proxy_controllers),
            fresh: flags.fresh.then_some(true).or(table.fresh.as_deref().copied()),
            access,
        });
    }
    Ok(clusters)
}

fn is_on(key: &Key<bool>) -> bool {
    key.as_deref() == Some(&true)
}

fn name(name: &Spanned<String>) -> Checked<String> {
    let text = plain_name(name)?;
    if text.len() > 63 || !text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_') {
        return Err(name.problem(format!("`{text}` cannot name a cluster")).help(
            "use up to 63 letters, digits, `-` and `_`; a context's name goes in `context`",
        ));
    }
    Ok(text)
}

fn check_keys_agree(table: &RawCluster) -> Checked {
    if let Some(key) = table.transient.as_ref().filter(|on| ***on && table.kubeconfig.is_none()) {
        let problem = key.problem("a transient cluster needs `kubeconfig`");
        return Err(problem.help("name the file that a phase writes when it creates the cluster"));
    }
    if let Some(key) = table.audit_log.as_ref().filter(|_| table.embedded) {
        let problem = key.problem("an embedded cluster has an audit log of its own");
        return Err(problem.help("remove this key"));
    }
    let (misplaced, message, help) = match table.embedded {
        true => (
            place(&table.context).or(place(&table.kubeconfig)),
            "an embedded cluster has no `context` or `kubeconfig`",
            "remove this key, or remove `embedded = true`",
        ),
        false => (
            (place(&table.nodes).or(place(&table.assets)).or(place(&table.kubernetes)))
                .or(place(&table.pods).or(place(&table.images)).or(place(&table.network)))
                .or(place(&table.proxy_controllers).or(place(&table.fresh))),
            "only an embedded cluster has this key",
            "remove this key, or add `embedded = true`",
        ),
    };
    misplaced.map_or(Ok(()), |span| Err(Problem::at(span, message).help(help)))
}

fn access(
    cx: &mut Context,
    table: &RawCluster,
    has_setup: bool,
    flags: &Overrides,
) -> Checked<Access> {
    let is_transient = is_on(&table.transient);
    if flags.embedded || (table.embedded && !flags.names_external()) {
        let assets = existing(cx, "assets folder", &table.assets)?;
        let RawCluster { nodes, kubernetes, pods, images, network, .. } = table;
        let keys = embedded::Keys { nodes, assets, kubernetes, pods, images, network };
        return embedded::build(cx, keys, flags).map(Access::Embedded);
    }
    let file = match &flags.kubeconfig {
        Some(file) => Some(kubeconfig_flag(file)?),
        None if has_setup || is_transient => table.kubeconfig.as_ref().map(|key| cx.resolve(key)),
        None => existing(cx, "kubeconfig", &table.kubeconfig)?,
    };
    if flags.context.as_ref().is_some_and(|context| context.is_empty()) {
        return Err(Problem::new("--context is empty").help("name a context of the kubeconfig"));
    }
    let context = flags.context.clone().or(table.context.as_ref().map(plain_name).transpose()?);
    Ok(match file {
        Some(file) if is_transient => Access::Transient(Transient { file, context }),
        file => Access::External(External { file, context }),
    })
}

fn kubeconfig_flag(file: &Path) -> Checked<PathBuf> {
    let absolute = file.metadata().and_then(|_| std::path::absolute(file));
    absolute.map_err(|error| Problem::new(format!("--kubeconfig {}: {error}", file.display())))
}

/// A file that must be there before any command has run.
fn existing(cx: &Context, what: &str, key: &Key<String>) -> Checked<Option<PathBuf>> {
    let Some(key) = key else { return Ok(None) };
    let path = cx.resolve(key);
    if key.is_empty() || !path.exists() {
        return Err(cx.missing(what, key, key.span()));
    }
    Ok(Some(path))
}
