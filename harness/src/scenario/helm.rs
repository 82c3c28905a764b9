//! The `helm` step.

use std::collections::BTreeMap;

use toml::Spanned;

use super::build::Context;
use super::error::Problem;
use super::raw::{self, Key};
use super::shapes::{Setting, Table};
use super::values::is_label;
use super::{Helm, HelmVerb, steps};

/// Helm's own limit (`ValidateReleaseName`).
pub const LONGEST_RELEASE: usize = 53;

pub fn build(
    cx: &mut Context,
    key: &Spanned<Table<raw::Helm>>,
    namespace: &Key<String>,
) -> Result<Helm, Problem> {
    let table = &key.get_ref().0;
    let (verb, release) = verb(key)?;
    let chart = match (verb, &table.chart) {
        (HelmVerb::Install | HelmVerb::Upgrade, Some(key)) => Some(chart(cx, key, &table.args)?),
        (HelmVerb::Install | HelmVerb::Upgrade, None) => {
            return Err(Problem::at(key.span(), "this step needs a `chart`")
                .help("add a path or a reference, such as chart = \"charts/app\""));
        }
        _ => refuse_chart_keys(table).map(|()| None)?,
    };
    let mut values = Vec::new();
    if let Some(key) = &table.values {
        for path in &key.get_ref().0 {
            values.push(cx.input("values file", path, key.span())?);
        }
    }
    Ok(Helm {
        verb,
        release,
        namespace: steps::namespace(&table.namespace, namespace)?,
        chart,
        values,
        set: table.set.as_ref().map(|set| dotted("", set.get_ref())).unwrap_or_default(),
        wait: table.wait.unwrap_or(true),
        args: table.args.clone(),
    })
}

fn verb(key: &Spanned<Table<raw::Helm>>) -> Result<(HelmVerb, String), Problem> {
    let table = &key.get_ref().0;
    let verbs = [
        (HelmVerb::Install, &table.install),
        (HelmVerb::Upgrade, &table.upgrade),
        (HelmVerb::Test, &table.test),
        (HelmVerb::Uninstall, &table.uninstall),
    ];
    let mut given = verbs.into_iter().filter_map(|(verb, key)| Some((verb, key.as_ref()?)));
    let (Some((verb, release)), None) = (given.next(), given.next()) else {
        let message = "`helm` needs exactly one of: install, upgrade, test, uninstall";
        return Err(Problem::at(key.span(), message)
            .help("its value names the release: helm = { uninstall = \"app\" }"));
    };
    let name = release.get_ref();
    if name.len() > LONGEST_RELEASE || !name.split('.').all(is_label) {
        return Err(Problem::at(release.span(), format!("`{name}` cannot name a release"))
            .help(format!("use up to {LONGEST_RELEASE} lowercase letters, digits and `-`")));
    }
    Ok((verb, name.clone()))
}

fn refuse_chart_keys(table: &raw::Helm) -> Result<(), Problem> {
    let keys = [
        table.chart.as_ref().map(|key| ("chart", key.span())),
        table.values.as_ref().map(|key| ("values", key.span())),
        table.set.as_ref().map(|key| ("set", key.span())),
    ];
    keys.into_iter().flatten().next().map_or(Ok(()), |(key, span)| {
        Err(Problem::at(span, format!("only `install` and `upgrade` take `{key}`"))
            .help("remove it"))
    })
}

fn chart(cx: &mut Context, key: &Spanned<String>, args: &[String]) -> Result<String, Problem> {
    let chart = key.get_ref();
    let has_repo = args.iter().any(|arg| arg == "--repo" || arg.starts_with("--repo="));
    if has_repo || chart.contains("://") || is_in_a_repository(cx, chart) {
        return Ok(chart.clone());
    }
    let path = cx.input("chart", chart, key.span())?;
    if path.is_dir() && !path.join("Chart.yaml").exists() {
        let problem = Problem::at(key.span(), format!("`{chart}` has no Chart.yaml"));
        cx.unless_a_command_fixes_it(problem.help("name the chart's own folder"))?;
    }
    Ok(path.to_string_lossy().into_owned())
}

/// `repo/name` and `folder/name` look alike, so the folder decides.
fn is_in_a_repository(cx: &Context, chart: &str) -> bool {
    chart.split_once('/').is_some_and(|(repository, name)| {
        repository.starts_with(char::is_alphanumeric)
            && is_label(name)
            && !matches!(repository, "chart" | "charts")
            && !cx.resolve(repository).is_dir()
    })
}

/// Nested tables as the dotted keys that `--set` takes.
fn dotted(prefix: &str, table: &BTreeMap<String, Setting>) -> BTreeMap<String, String> {
    let mut flat = BTreeMap::new();
    for (key, setting) in table {
        match setting {
            Setting::Value(value) => flat.extend([(format!("{prefix}{key}"), value.clone())]),
            Setting::Table(inner) => flat.extend(dotted(&format!("{prefix}{key}."), inner)),
        }
    }
    flat
}
