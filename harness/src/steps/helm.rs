//! The `helm` step.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::bail;
use schemars::JsonSchema;
use serde::Deserialize;

use super::helm_values;
use super::kind::{Kind, Site, parse_namespace, relative, within};
use super::prepared::{ChartSource, split_args};
use super::requests::list_metadata;
use crate::cluster::{Api, escape};
use crate::settings::shapes::Setting;
use crate::settings::values::is_label;
use crate::settings::{Checked, Context, Key, Problem, Spanned, Strings, Table, place};

/// When helm times out it marks the release as failed and may roll it back. Its limit therefore
/// lies beyond the phase's, by enough to write a large bundle first.
const CAPTURE_MARGIN: Duration = Duration::from_secs(600);

/// Helm's own limit (`ValidateReleaseName`).
pub const LONGEST_RELEASE: usize = 53;

/// One call of helm.
#[derive(Clone, Debug)]
pub struct Helm {
    pub verb: HelmVerb,
    pub release: String,
    pub namespace: Option<String>,
    /// A local path, or a reference that helm resolves. Present for `install` and `upgrade`.
    pub chart: Option<String>,
    pub values: Vec<PathBuf>,
    pub set: BTreeMap<String, String>,
    /// The flags for `set_literal`.
    pub literals: Vec<String>,
    /// Whether helm waits for the release's objects.
    pub wait: bool,
    /// Passed on to helm as they are.
    pub args: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HelmVerb {
    Install,
    Upgrade,
    Rollback,
    Test,
    Uninstall,
}

impl HelmVerb {
    pub fn takes_chart(self) -> bool {
        matches!(self, Self::Install | Self::Upgrade)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Install => "install",
            Self::Upgrade => "upgrade",
            Self::Rollback => "rollback",
            Self::Test => "test",
            Self::Uninstall => "uninstall",
        }
    }
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RawHelm {
    /// The release to install.
    install: Key<String>,
    /// The release to upgrade.
    upgrade: Key<String>,
    /// The release to take back to its previous revision.
    rollback: Key<String>,
    /// The release to test.
    test: Key<String>,
    /// The release to uninstall.
    uninstall: Key<String>,
    /// A folder, an archive, repo/name or a URL.
    chart: Key<String>,
    /// The release's namespace.
    namespace: Key<String>,
    /// Values files.
    values: Key<Strings>,
    /// Values as --set reads them: a dot splits a key, and "true" or "1" is no string.
    set: Key<BTreeMap<String, Setting>>,
    /// Values whose keys and types stay as they are written.
    #[schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")]
    set_literal: Key<toml::Table>,
    /// Pass --wait.
    wait: Option<bool>,
    /// More arguments for helm.
    #[serde(default)]
    args: Vec<String>,
}

impl Kind for Helm {
    type Raw = Table<RawHelm>;
    const IS_LOCAL: bool = false;

    fn parse(cx: &mut Context, table: &Spanned<Self::Raw>, outer: &Key<String>) -> Checked<Self> {
        let (verb, release) = verb(table)?;
        let chart = match &table.chart {
            _ if !verb.takes_chart() => refuse_chart_keys(table).map(|()| None)?,
            Some(key) => Some(chart(cx, key, &table.args)?),
            None => {
                let help = "add a path or a reference, such as chart = \"charts/app\"";
                return Err(table.problem("this step needs a `chart`").help(help));
            }
        };
        let mut values = Vec::new();
        if let Some(key) = &table.values {
            for path in &key.get_ref().0 {
                values.push(cx.input("values file", path, key.span())?);
            }
        }
        Ok(Self {
            verb,
            release,
            namespace: parse_namespace(&table.namespace, outer)?,
            chart,
            values,
            set: table.set.as_ref().map(|set| helm_values::dotted("", set)).unwrap_or_default(),
            literals: table.set_literal.as_ref().map_or(Ok(Vec::new()), |key| {
                helm_values::literal_flags("", key.get_ref()).map_err(|why| key.problem(why))
            })?,
            wait: table.wait.unwrap_or(true),
            args: table.args.clone(),
        })
    }

    fn describe(&self, folder: &Path) -> String {
        let from = |chart: &String| format!(" from {}", relative(chart.as_ref(), folder));
        let chart = self.chart.as_ref().map(from).unwrap_or_default();
        format!("helm {} {}{chart}{}", self.verb.name(), self.release, within(&self.namespace))
    }

    async fn act(&self, site: &Site<'_>) -> anyhow::Result<Instant> {
        let mut helm = self.clone();
        if let Some(copy) = self.source().and_then(|source| site.job.charts.copy_of(&source)) {
            (helm.chart, helm.args) =
                (Some(copy.to_string_lossy().into()), split_args(&self.args).1);
        }
        site.job.run_command(helm_argv(&helm, site.job.timeout), site.cluster).await
    }
}

impl Helm {
    /// Where its chart comes from, if it has one.
    pub fn source(&self) -> Option<ChartSource> {
        Some(ChartSource { chart: self.chart.clone()?, args: split_args(&self.args).0 })
    }

    /// The release that this would install, if helm has a record of it already: in Secrets or,
    /// with its other driver, in ConfigMaps.
    pub async fn existing_release(&self, api: &Api) -> anyhow::Result<Option<&str>> {
        if self.verb != HelmVerb::Install {
            return Ok(None);
        }
        let (release, namespace) = (&self.release, self.namespace.as_deref());
        let from_environment = std::env::var("HELM_NAMESPACE").ok().filter(|name| !name.is_empty());
        let namespace =
            escape(namespace.or(from_environment.as_deref()).unwrap_or(api.default_namespace()));
        let selector = escape(&format!("owner=helm,name={release}"));
        for store in ["secrets", "configmaps"] {
            let path = format!("/api/v1/namespaces/{namespace}/{store}?labelSelector={selector}");
            match list_metadata(api, &path).await {
                Ok(records) if records.is_empty() => {}
                Ok(_) => return Ok(Some(release)),
                Err(error) => bail!("cannot tell whether the release {release} exists: {error}"),
            }
        }
        Ok(None)
    }
}

fn verb(table: &Spanned<Table<RawHelm>>) -> Checked<(HelmVerb, String)> {
    let verbs = [
        (HelmVerb::Install, &table.install),
        (HelmVerb::Upgrade, &table.upgrade),
        (HelmVerb::Rollback, &table.rollback),
        (HelmVerb::Test, &table.test),
        (HelmVerb::Uninstall, &table.uninstall),
    ];
    let mut given = verbs.into_iter().filter_map(|(verb, key)| Some((verb, key.as_ref()?)));
    let (Some((verb, release)), None) = (given.next(), given.next()) else {
        let message = "`helm` needs exactly one of: install, upgrade, rollback, test, uninstall";
        let problem = table.problem(message);
        return Err(problem.help("its value names the release: helm = { uninstall = \"app\" }"));
    };
    let name = release.get_ref();
    if name.len() > LONGEST_RELEASE || !name.split('.').all(is_label) {
        let problem = release.problem(format!("`{name}` cannot name a release"));
        return Err(
            problem.help(format!("use up to {LONGEST_RELEASE} lowercase letters, digits and `-`"))
        );
    }
    Ok((verb, name.clone()))
}

fn refuse_chart_keys(RawHelm { chart, values, set, set_literal, .. }: &RawHelm) -> Checked {
    let places = [place(chart), place(values), place(set), place(set_literal)];
    for (key, span) in ["chart", "values", "set", "set_literal"].into_iter().zip(places) {
        let Some(span) = span else { continue };
        let message = format!("only `install` and `upgrade` take `{key}`");
        return Err(Problem::at(span, message).help("remove it"));
    }
    Ok(())
}

fn chart(cx: &mut Context, key: &Spanned<String>, args: &[String]) -> Checked<String> {
    let chart = key.get_ref();
    let has_repo = args.iter().any(|arg| arg == "--repo" || arg.starts_with("--repo="));
    if has_repo || chart.contains("://") || is_in_a_repository(cx, chart) {
        return Ok(chart.clone());
    }
    let path = cx.input("chart", chart, key.span())?;
    if path.is_dir() && !path.join("Chart.yaml").exists() {
        let problem = key.problem(format!("`{chart}` has no Chart.yaml"));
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

/// The program and arguments for helm 3 or 4, in a phase that may take `timeout`.
fn helm_argv(helm: &Helm, timeout: Duration) -> Vec<String> {
    // Go's durations end at 292 years.
    let seconds = timeout.saturating_add(CAPTURE_MARGIN).as_secs().min(u32::MAX.into());
    let mut argv =
        vec!["helm".to_owned(), helm.verb.name().to_owned(), format!("--timeout={seconds}s")];
    argv.extend(helm.namespace.iter().map(|namespace| format!("--namespace={namespace}")));
    if helm.wait && helm.verb != HelmVerb::Test {
        argv.push("--wait".into());
    }
    if helm.verb.takes_chart() {
        let files = helm.values.iter().map(|file| csv_field(&file.to_string_lossy()));
        argv.extend(files.map(|file| format!("--values={file}")));
        argv.extend(helm.literals.iter().cloned());
        argv.extend(helm.set.iter().map(|(key, value)| helm_values::set_flag(key, value)));
    }
    argv.extend(helm.args.iter().cloned());
    argv.extend(["--".to_owned(), helm.release.clone()]);
    argv.extend(helm.chart.iter().filter(|_| helm.verb.takes_chart()).cloned());
    argv
}

/// helm reads `--values` as a line of CSV.
pub fn csv_field(path: &str) -> String {
    if path.contains([',', '"']) {
        format!("\"{}\"", path.replace('"', "\"\""))
    } else {
        path.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(verb: HelmVerb) -> String {
        let helm = Helm {
            verb,
            release: "web".into(),
            namespace: Some("demo".into()),
            chart: Some("-chart".into()),
            values: vec!["/a,b.yaml".into()],
            set: [("hosts".into(), "a,b=c".into()), ("list".into(), "{a,b}".into())].into(),
            literals: Vec::new(),
            wait: true,
            args: vec!["--debug".into()],
        };
        helm_argv(&helm, Duration::from_secs(60)).join(" ")
    }

    #[test]
    fn values_stay_values() {
        let expected = concat!(
            r#"helm install --timeout=660s --namespace=demo --wait --values="/a,b.yaml" "#,
            r"--set=hosts=a\,b=c --set=list={a,b} --debug -- web -chart"
        );
        assert_eq!(line(HelmVerb::Install), expected);
    }

    #[test]
    fn each_verb_gets_only_the_flags_it_knows() {
        assert_eq!(
            line(HelmVerb::Test),
            "helm test --timeout=660s --namespace=demo --debug -- web"
        );
        assert_eq!(
            line(HelmVerb::Uninstall),
            "helm uninstall --timeout=660s --namespace=demo --wait --debug -- web"
        );
    }
}
