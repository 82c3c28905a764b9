//! A file that runs another scenario with other provocations, as `hunt` writes one.
//!
//! It refers to that scenario and does not copy it: paths keep working, a fix takes effect, and
//! no secret in it reaches the run directory.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::flag_tables::{given, time};
use super::types::Loaded;
use super::{build, file};
use crate::provoke::{self, Provocation, RawProvoke};
use crate::settings::Pods;
use crate::settings::embedded::{self, Image};
use crate::settings::shapes::Scalar;
use crate::settings::{
    Checked, Key, Overrides, Problem, ScenarioError, Source, Spanned, Table, Time, limit, variables,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Overlay {
    /// Run that scenario, with the provocations in this file.
    base: Spanned<String>,
    iterations: Key<u64>,
    /// Beside `base` only: begin with calm iterations, and compare the provoked ones with them.
    #[serde(default)]
    compare: bool,
    /// Beside `base` only: the flags --variant, --each-values, --allow, --timeout and --settle.
    flags: Option<Table<Flags>>,
    #[serde(default)]
    env: BTreeMap<Spanned<String>, Scalar>,
    cluster: Option<Table<Redirect>>,
    #[serde(default)]
    provoke: Vec<Table<RawProvoke>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Flags {
    /// The variant that was hunted.
    variant: Vec<String>,
    /// Values files that make a variant each.
    each_values: Vec<String>,
    /// The keys of one rule each.
    allow: Vec<String>,
    /// For every phase.
    timeout: Key<Time>,
    /// The timeout of settle.
    settle: Key<Time>,
}

/// Does what the flags of the same names do.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Redirect {
    embedded: bool,
    fresh: bool,
    /// Beside `base` only: use no cluster.
    none: bool,
    kubeconfig: Option<String>,
    context: Option<String>,
    pods: Option<Pods>,
    images: Vec<String>,
    kubernetes: Option<String>,
}

/// The scenario that `source` refers to, if it is an overlay.
pub fn base(source: &Source) -> Option<std::path::PathBuf> {
    let table = source.text.parse::<toml::Table>().ok()?;
    Some(source.folder.join(table.get("base")?.as_str().unwrap_or_default()))
}

pub fn build(source: &Source, flags: &Overrides) -> Result<Loaded, ScenarioError> {
    let render = |problem: Problem| problem.render(Some(source));
    let overlay: Overlay = toml::from_str(&source.text)
        .map_err(|error| render(Problem::from_toml(&error, &source.text)))?;
    let base = file::read(&source.folder.join(overlay.base.get_ref()))?;
    if self::base(&base).is_some() {
        let problem = overlay.base.problem("this file has a `base` of its own");
        return Err(render(problem.help("name the scenario at the bottom")));
    }
    let mut loaded = build::build(&base, &with_overlay(flags, &overlay, source).map_err(render)?)?;
    let scenario = &mut loaded.scenario;
    scenario.provoke =
        provoke::parse(&overlay.provoke, &scenario.clusters, &scenario.phases).map_err(render)?;
    scenario.compares_provoked = overlay.compare;
    if overlay.compare {
        scenario.on_anomaly.count_differs_as_anomaly();
    }
    Ok(loaded)
}

/// The overlay's settings, where the flags have none.
fn with_overlay(flags: &Overrides, overlay: &Overlay, source: &Source) -> Checked<Overrides> {
    let mut merged = flags.clone();
    if let Some(key) = overlay.iterations.as_ref().filter(|key| *key.get_ref() == 0) {
        return Err(key.problem("`iterations` must be at least 1"));
    }
    merged.iterations = flags.iterations.or(overlay.iterations.as_deref().copied());
    merged.env.splice(..0, variables(&overlay.env)?.into_iter().rev());
    if let Some(Table(own)) = &overlay.flags {
        merged.timeout = flags.timeout.or(limit(&own.timeout)?);
        merged.settle = flags.settle.or(limit(&own.settle)?);
        merged.allow.extend(own.allow.iter().cloned());
        if flags.each_values.is_empty() && flags.selection.names.is_empty() {
            merged.each_values = own.each_values.iter().map(|it| source.folder.join(it)).collect();
            merged.selection.names.clone_from(&own.variant);
            merged.selection.only_first = own.variant.len() == 1;
        }
    }
    if let Some(Table(cluster)) = overlay.cluster.as_ref().filter(|_| !flags.redirects()) {
        (merged.embedded, merged.no_cluster) = (cluster.embedded, cluster.none);
        merged.kubeconfig = cluster.kubeconfig.as_ref().map(|file| source.folder.join(file));
        merged.context.clone_from(&cluster.context);
    }
    if let Some(Table(cluster)) = overlay.cluster.as_ref().filter(|_| !flags.names_external()) {
        let version = cluster.kubernetes.as_deref().map(embedded::parse_version).transpose();
        let version = version.map_err(|why| Problem::new("no such Kubernetes version").help(why));
        merged.kubernetes = flags.kubernetes.or(version?);
        merged.pods = flags.pods.or(cluster.pods);
        merged.fresh |= cluster.fresh;
        merged.images.splice(..0, cluster.images.iter().map(|it| anchored(it, &source.folder)));
    }
    Ok(merged)
}

/// An image as it is named from any folder.
fn anchored(image: &str, folder: &std::path::Path) -> String {
    match embedded::image(image, &folder.join(image)) {
        Some(Image::Archive(path)) => path.to_string_lossy().into_owned(),
        Some(Image::Named(_)) | None => image.to_owned(),
    }
}

/// The text of an overlay on the scenario at `base`, as it ran with `flags`.
pub fn write(
    base: &std::path::Path,
    flags: &Overrides,
    provocations: &[Provocation],
    compares: bool,
) -> String {
    let path = |path: &std::path::Path| {
        toml::Value::from(&*std::path::absolute(path).unwrap_or(path.into()).to_string_lossy())
    };
    let mut top =
        toml::Table::from_iter([("base".to_owned(), path(base)), ("iterations".into(), 10.into())]);
    top.extend(compares.then(|| ("compare".to_owned(), true.into())));
    let images = Vec::from_iter(flags.images.iter().map(|it| anchored(it, "".as_ref())));
    let cluster = [
        ("embedded", flags.embedded.then_some(true.into())),
        ("fresh", flags.fresh.then_some(true.into())),
        ("none", flags.no_cluster.then_some(true.into())),
        ("kubeconfig", flags.kubeconfig.as_deref().map(path)),
        ("context", flags.context.as_deref().map(Into::into)),
        ("pods", flags.pods.map(|pods| pods.name().into())),
        ("images", (!images.is_empty()).then(|| images.into())),
        ("kubernetes", flags.kubernetes.map(Into::into)),
    ];
    let list = |items: Vec<toml::Value>| (!items.is_empty()).then_some(items.into());
    let texts = |texts: &[String]| list(texts.iter().map(|it| it.as_str().into()).collect());
    let others = [
        ("variant", texts(&flags.selection.names)),
        ("each_values", list(flags.each_values.iter().map(|it| path(it)).collect())),
        ("allow", texts(&flags.allow)),
        ("timeout", flags.timeout.map(time)),
        ("settle", flags.settle.map(time)),
    ];
    let env = flags.env.iter().map(|(name, value)| (name.clone(), value.as_str().into()));
    for (key, table) in
        [("cluster", given(cluster)), ("flags", given(others)), ("env", env.collect())]
    {
        top.extend((!table.is_empty()).then(|| (key.to_owned(), table.into())));
    }
    let table = |provocation: &Provocation| {
        let lines =
            provocation.entries().into_iter().map(|(key, value)| format!("{key} = {value}\n"));
        format!("\n[[provoke]]\n{}", String::from_iter(lines))
    };
    top.to_string() + &String::from_iter(provocations.iter().map(table))
}
