//! Scenarios made from flags alone. They pass through TOML, so each run keeps a file to reuse.

use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::build;
use super::flag_tables::{self, Paths, given, section};
use super::types::Loaded;
use crate::settings::{Checked, Overrides, Problem, ScenarioError, Source};
use crate::steps::LONGEST_RELEASE;

const BUILT_IN_NAMESPACES: [&str; 4] = ["default", "kube-system", "kube-public", "kube-node-lease"];

/// What the flags say to loop.
#[derive(Clone, Default)]
pub struct Subject {
    pub up: Option<String>,
    pub test: Option<String>,
    pub down: Option<String>,
    pub chart: Option<Chart>,
    pub manifests: Vec<PathBuf>,
    pub namespace: Option<String>,
    /// The old chart, or the old manifests.
    pub upgrade_from: Option<String>,
    pub rollback: bool,
}

#[derive(Clone, Default)]
pub struct Chart {
    pub name: String,
    pub release: Option<String>,
    pub version: Option<String>,
    /// The version to upgrade from.
    pub old_version: Option<String>,
    pub repo: Option<String>,
    pub values: Vec<PathBuf>,
    /// As arguments, values keep their order and helm's own syntax, such as `a=1,b={x,y}`.
    pub args: Vec<String>,
}

impl Chart {
    /// `--repo` holds whichever of the new chart and the old has a bare name.
    fn repo_of(&self, name: &str) -> Option<&String> {
        self.repo
            .as_ref()
            .filter(|_| !name.contains('/') && !name.starts_with('.') && !name.ends_with(".tgz"))
    }
}

pub fn from_flags(subject: &Subject, flags: &Overrides) -> Result<Loaded, ScenarioError> {
    let folder = std::env::current_dir()
        .map_err(|error| Problem::new(format!("cannot use the current folder: {error}")))?;
    let paths = Paths::default();
    // The flags add their images to those of the text.
    let cluster = flag_tables::cluster(&Overrides { images: Vec::new(), ..flags.clone() }, &paths);
    let load = |setup: &str| {
        let text =
            format!("{}{cluster}{setup}{}", subject.name_line(), subject.phases(flags, &paths)?);
        build::build(&Source::new(None, subject.name(), folder.clone(), text), flags)
    };
    // This is checked without `setup`, after which a missing chart would only be a warning.
    let loaded = load("")?;
    subject.setup(flags).map_or(Ok(loaded), |setup| load(&setup))
}

impl Subject {
    fn name(&self) -> String {
        match (&self.chart, self.manifests.first()) {
            (Some(chart), _) => chart.release.clone().unwrap_or_else(|| release_for(&chart.name)),
            (None, Some(path)) => release_for(&path.with_extension("").to_string_lossy()),
            (None, None) => "commands".into(),
        }
    }

    pub(super) fn name_line(&self) -> String {
        format!("name = {}\n", Value::from(self.name()))
    }

    /// A new cluster lacks the namespace, and one made by `up` would be a leftover.
    pub(super) fn setup(&self, flags: &Overrides) -> Option<String> {
        let is_embedded = flags.embedded || flags.shapes_embedded();
        let name = self
            .namespace
            .as_deref()
            .filter(|it| is_embedded && !BUILT_IN_NAMESPACES.contains(it))?;
        Some(section("setup", [("run", Some(vec!["kubectl", "create", "namespace", name].into()))]))
    }

    pub(super) fn phases(&self, flags: &Overrides, paths: &Paths) -> Checked<String> {
        self.chart.iter().try_for_each(|chart| self.check_versions(chart))?;
        let mut phases = match &self.chart {
            Some(chart) => self.of_chart(chart, paths),
            None => self.of_manifests(paths),
        };
        if flags.no_cluster && !phases.is_empty() {
            let flag = if self.chart.is_some() { "--helm" } else { "--apply" };
            return Err(Problem::new(format!("{flag} needs a cluster")).help("remove --no-cluster"));
        }
        for (phase, command) in [("up", &self.up), ("test", &self.test), ("down", &self.down)] {
            let Some(command) = command else { continue };
            if command.trim().is_empty() {
                let problem = Problem::new(format!("--{phase} is empty"));
                return Err(problem.help(format!("to do nothing, pass --{phase} true")));
            }
            phases.push((phase, "run", paths.command(command).into()));
        }
        let order = ["up", "test", "down"];
        phases.sort_by_key(|(phase, ..)| {
            order.iter().position(|it| it == phase).unwrap_or(order.len())
        });
        let timeout = || flags.timeout.map(flag_tables::time);
        let table =
            |(phase, key, value)| section(phase, [(key, Some(value)), ("timeout", timeout())]);
        Ok(phases.into_iter().map(table).collect())
    }

    /// Helm would ignore the version of a chart on disk.
    fn check_versions(&self, chart: &Chart) -> Checked {
        let old = self.upgrade_from.as_ref().unwrap_or(&chart.name);
        let versions = [
            ("--version", &chart.name, &chart.version),
            ("--upgrade-from-version", old, &chart.old_version),
        ];
        for (flag, name, version) in versions {
            if version.is_some() && chart.repo_of(name).is_none() && Path::new(name).exists() {
                let problem =
                    Problem::new(format!("{flag} has no effect on {name}, which is on disk"));
                return Err(
                    problem.help("remove it, or name a chart of a repository or a registry")
                );
            }
        }
        Ok(())
    }

    fn of_chart(&self, chart: &Chart, paths: &Paths) -> Vec<Entry> {
        let namespace = || self.namespace.clone().map(Value::from);
        let call = |verb| given([(verb, Some(self.name().into())), ("namespace", namespace())]);
        let install = |name: &str, version: &Option<String>| -> Table {
            let repo = chart.repo_of(name);
            let mut args = chart.args.clone();
            args.extend(repo.map(|url| format!("--repo={url}")));
            args.extend(version.iter().map(|version| format!("--version={version}")));
            let is_local = repo.is_none() && Path::new(name).exists();
            let place = if is_local { paths.chart(name.as_ref()) } else { name.into() };
            let values = Vec::from_iter(chart.values.iter().map(|file| paths.file(file)));
            let more = given([
                ("chart", Some(place.into())),
                ("values", (!values.is_empty()).then(|| values.into())),
                ("args", (!args.is_empty()).then(|| args.into())),
            ]);
            call("install").into_iter().chain(more).collect()
        };
        let mut calls =
            vec![("up", install(&chart.name, &chart.version)), ("down", call("uninstall"))];
        calls.extend(self.test.is_none().then(|| ("test", call("test"))));
        let old = self.upgrade_from.as_ref().or(chart.old_version.as_ref().map(|_| &chart.name));
        calls.extend(old.map(|old| ("upgrade.from", install(old, &chart.old_version))));
        calls.extend(self.rollback.then(|| ("upgrade.rollback", call("rollback"))));
        calls.into_iter().map(|(phase, call)| (phase, "helm", call.into())).collect()
    }

    fn of_manifests(&self, paths: &Paths) -> Vec<Entry> {
        let steps = |keys: &[&str], files: &[PathBuf]| -> Value {
            let files = Vec::from_iter(files.iter().map(|file| paths.file(file)));
            let namespace = || self.namespace.clone().map(Value::from);
            let step = |key: &&str| {
                given([(*key, Some(files.clone().into())), ("namespace", namespace())])
            };
            Vec::from_iter(keys.iter().map(step)).into()
        };
        let (new, old) =
            (&self.manifests, Vec::from_iter(self.upgrade_from.iter().map(PathBuf::from)));
        let install = ["apply", "ready"];
        let mut phases = Vec::new();
        if !new.is_empty() {
            // Applying the new manifests does not remove what only the old ones have.
            phases = vec![
                ("up", steps(&install, new)),
                ("down", steps(&["delete"], &[&old[..], new].concat())),
            ];
        }
        phases.extend((!old.is_empty()).then(|| ("upgrade.from", steps(&install, &old))));
        phases.extend(self.rollback.then(|| ("upgrade.rollback", steps(&install, &old))));
        phases.into_iter().map(|(phase, steps)| (phase, "steps", steps)).collect()
    }
}

/// A phase's table, and its one key with the value.
type Entry = (&'static str, &'static str, Value);

/// A release name from the last part of a chart's path or reference, without its version.
fn release_for(chart: &str) -> String {
    let path = Path::new(chart).canonicalize().unwrap_or_else(|_| chart.into());
    let file = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let file = file.split([':', '@']).next().unwrap_or_default();
    let is_version = |part: &&str| {
        part.contains('.') && part.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit())
    };
    let parts = file.trim_end_matches(".tgz").split('-').take_while(|part| !is_version(part));
    let words = parts.flat_map(|part| part.split(|c: char| !c.is_ascii_alphanumeric()));
    let mut name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    name.truncate(LONGEST_RELEASE);
    if name.is_empty() { "soak".into() } else { name.trim_end_matches('-').into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_is_named_after_its_chart() {
        let charts = ["repo/My_App/", "x/cert-manager-v1.2.3-rc.1.tgz", "oci://h/c/web:1.0", "/"];
        assert_eq!(charts.map(release_for), ["my-app", "cert-manager", "web", "soak"]);
    }
}
