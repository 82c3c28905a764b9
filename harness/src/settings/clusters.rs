//! The `[cluster]` tables, and the flags that redirect the first of them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::allow;
use super::context::{Context, plain_name};
use super::error::Problem;
use super::overrides::Overrides;
use super::shapes::{Key, Spanned, Strings, Tables};
use crate::judge::Patterns;

const DEFAULT_NAME: &str = "main";
const DEFAULT_NODES: u32 = 2;
/// The largest cluster that Kubernetes supports ("Considerations for large clusters").
const MOST_NODES: u32 = 5000;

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
}

impl Cluster {
    /// The one cluster of a command that has flags and no scenario.
    pub fn external(file: Option<PathBuf>, context: Option<String>) -> Self {
        let (name, access) = (DEFAULT_NAME.into(), Access::External(External { file, context }));
        Self {
            name,
            access,
            lock: None,
            namespaces: Patterns::default(),
            audit_log: None,
            proxy_controllers: false,
        }
    }
}

/// The kind of a cluster, with what its driver needs.
#[derive(Clone, Debug)]
pub enum Access {
    Embedded(Embedded),
    External(External),
    Transient(Transient),
}

/// A control plane that soakloop starts.
#[derive(Clone, Debug)]
pub struct Embedded {
    pub nodes: u32,
    /// A folder that holds the control plane's binaries.
    pub assets: Option<PathBuf>,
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
    /// The number of simulated nodes.
    #[schemars(range(min = 0, max = MOST_NODES))]
    nodes: Key<i64>,
    /// A folder with the control plane's programs.
    assets: Key<String>,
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
}

pub fn build(
    cx: &Context,
    key: &Key<Tables<RawCluster>>,
    has_setup: bool,
    flags: &Overrides,
) -> Result<Vec<Cluster>, Problem> {
    let external = flags.kubeconfig.is_some() || flags.context.is_some();
    if [external, flags.embedded, flags.no_cluster].iter().filter(|&&given| given).count() > 1 {
        return Err(Problem::new("the flags disagree about the cluster")
            .help("pass one of --embedded, --no-cluster, or --kubeconfig and --context"));
    }
    let mut tables = key.as_ref().map(|key| key.get_ref().0.clone()).unwrap_or_default();
    if flags.no_cluster {
        tables.clear();
    } else if tables.is_empty() && (external || flags.embedded) {
        tables.push(RawCluster::default());
    }
    let (mut clusters, mut variables) = (Vec::new(), BTreeSet::new());
    let no_flags = Overrides::default();
    for table in &tables {
        let name = table.name.as_ref().map_or_else(|| Ok(DEFAULT_NAME.into()), name)?;
        // Each name also becomes part of a variable, where case and `-` are lost.
        if !variables.insert(name.to_uppercase().replace('-', "_")) {
            let span =
                table.name.as_ref().map(|key| key.span()).or(key.as_ref().map(|key| key.span()));
            return Err(Problem::at(
                span.unwrap_or(0..0),
                format!("two clusters are named `{name}`"),
            )
            .help("give each [[cluster]] a `name` of its own"));
        }
        check_keys_agree(table)?;
        let transient = table.transient.as_ref().is_some_and(|key| *key.get_ref());
        let flags = if clusters.is_empty() && !transient { flags } else { &no_flags };
        let access = access(cx, table, has_setup, transient, flags)?;
        let audit_log = table.audit_log.as_ref().map(|path| cx.resolve(path.get_ref()));
        let namespaces = allow::patterns(&table.namespaces)?;
        let proxy_controllers = matches!(access, Access::Embedded(_))
            && table.proxy_controllers.as_ref().is_some_and(|key| *key.get_ref());
        clusters.push(Cluster {
            name,
            access,
            lock: table.lock,
            namespaces,
            audit_log,
            proxy_controllers,
        });
    }
    Ok(clusters)
}

fn name(name: &Spanned<String>) -> Result<String, Problem> {
    let text = plain_name(name)?;
    if text.len() > 63 || !text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_') {
        return Err(Problem::at(name.span(), format!("`{text}` cannot name a cluster")).help(
            "use up to 63 letters, digits, `-` and `_`; a context's name goes in `context`",
        ));
    }
    Ok(text)
}

fn check_keys_agree(table: &RawCluster) -> Result<(), Problem> {
    if let Some(key) =
        table.transient.as_ref().filter(|key| *key.get_ref() && table.kubeconfig.is_none())
    {
        return Err(Problem::at(key.span(), "a transient cluster needs `kubeconfig`")
            .help("name the file that a phase writes when it creates the cluster"));
    }
    if let Some(key) = table.audit_log.as_ref().filter(|_| table.embedded) {
        return Err(Problem::at(key.span(), "an embedded cluster has an audit log of its own")
            .help("remove this key"));
    }
    let external = table.context.as_ref().or(table.kubeconfig.as_ref()).map(|key| key.span());
    let embedded = table.nodes.as_ref().map(|key| key.span());
    let embedded = embedded.or(table.assets.as_ref().map(|key| key.span()));
    let embedded = embedded.or(table.proxy_controllers.as_ref().map(|key| key.span()));
    match (table.embedded, external, embedded) {
        (true, Some(span), _) => {
            Err(Problem::at(span, "an embedded cluster has no `context` or `kubeconfig`")
                .help("remove this key, or remove `embedded = true`"))
        }
        (false, _, Some(span)) => Err(Problem::at(
            span,
            "only an embedded cluster has `nodes`, `assets` and `proxy_controllers`",
        )
        .help("remove this key, or add `embedded = true`")),
        _ => Ok(()),
    }
}

fn access(
    cx: &Context,
    table: &RawCluster,
    has_setup: bool,
    is_transient: bool,
    flags: &Overrides,
) -> Result<Access, Problem> {
    let redirected = flags.kubeconfig.is_some() || flags.context.is_some();
    if flags.embedded || (table.embedded && !redirected) {
        let assets = existing(cx, "assets folder", &table.assets)?;
        return Ok(Access::Embedded(Embedded { nodes: nodes(&table.nodes)?, assets }));
    }
    let file = match &flags.kubeconfig {
        Some(file) => Some(kubeconfig_flag(file)?),
        None if has_setup || is_transient => {
            table.kubeconfig.as_ref().map(|key| cx.resolve(key.get_ref()))
        }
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

fn kubeconfig_flag(file: &Path) -> Result<PathBuf, Problem> {
    let absolute = file.metadata().and_then(|_| std::path::absolute(file));
    absolute.map_err(|error| Problem::new(format!("--kubeconfig {}: {error}", file.display())))
}

/// A file that must be there before any command has run.
fn existing(cx: &Context, what: &str, key: &Key<String>) -> Result<Option<PathBuf>, Problem> {
    let Some(key) = key else { return Ok(None) };
    let path = cx.resolve(key.get_ref());
    if key.get_ref().is_empty() || !path.exists() {
        return Err(cx.missing(what, key.get_ref(), key.span()));
    }
    Ok(Some(path))
}

fn nodes(key: &Key<i64>) -> Result<u32, Problem> {
    let Some(key) = key else { return Ok(DEFAULT_NODES) };
    let count = u32::try_from(*key.get_ref()).ok().filter(|&count| count <= MOST_NODES);
    count.ok_or_else(|| Problem::at(key.span(), format!("`nodes` must be from 0 to {MOST_NODES}")))
}
