//! Scenarios made from flags alone. They pass through TOML, so each run keeps a file to reuse.

use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::build;
use super::types::Loaded;
use crate::settings::{Overrides, Problem, ScenarioError, Source};
use crate::steps::LONGEST_RELEASE;

/// The scenario of `--up`, `--test` and `--down`.
pub fn from_commands(
    up: &str,
    test: Option<&str>,
    down: &str,
    overrides: &Overrides,
) -> Result<Loaded, ScenarioError> {
    let mut phases = String::new();
    for (phase, command) in [("up", Some(up)), ("test", test), ("down", Some(down))] {
        let Some(command) = command else { continue };
        if command.trim().is_empty() {
            let problem = Problem::new(format!("--{phase} is empty"));
            return Err(problem.help(format!("to do nothing, pass --{phase} true")).into());
        }
        phases += &section(phase, "run", command.into());
    }
    generated("commands", &phases, overrides)
}

/// The scenario of `--helm`: install, test and uninstall one chart.
pub fn from_chart(
    chart: &str,
    release: Option<&str>,
    namespace: Option<&str>,
    values: &[PathBuf],
    set: &[String],
    overrides: &Overrides,
) -> Result<Loaded, ScenarioError> {
    if overrides.no_cluster {
        return Err(Problem::new("--helm needs a cluster").help("remove --no-cluster").into());
    }
    let release = release.map_or_else(|| release_for(chart), String::from);
    let call = |verb: &str| {
        let mut call = Table::from_iter([(verb.to_owned(), release.as_str().into())]);
        call.extend(namespace.map(|namespace| ("namespace".to_owned(), namespace.into())));
        call
    };
    let mut install = call("install");
    install.insert("chart".into(), chart.into());
    if !values.is_empty() {
        let values: Vec<String> = values.iter().map(|path| path.display().to_string()).collect();
        install.insert("values".into(), values.into());
    }
    if !set.is_empty() {
        // As arguments they keep their order and helm's own syntax, such as `a=1,b={x,y}`.
        let args: Vec<&str> = set.iter().flat_map(|setting| ["--set", setting]).collect();
        install.insert("args".into(), args.into());
    }
    let calls = [("up", install), ("test", call("test")), ("down", call("uninstall"))];
    let phases = calls.map(|(phase, call)| section(phase, "helm", call.into())).concat();
    // This is checked without `setup`, after which a missing chart would only be a warning.
    let loaded = generated(&release, &phases, overrides)?;
    let built_in = ["default", "kube-system", "kube-public", "kube-node-lease"];
    let is_embedded = overrides.embedded || overrides.shapes_embedded();
    match namespace.filter(|name| is_embedded && !built_in.contains(name)) {
        // A new cluster lacks the namespace, and one made by `up` would be a leftover.
        Some(name) => {
            let setup =
                section("setup", "run", vec!["kubectl", "create", "namespace", name].into());
            generated(&release, &(setup + &phases), overrides)
        }
        None => Ok(loaded),
    }
}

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

fn section(table: &str, key: &str, value: Value) -> String {
    format!("\n[{table}]\n{key} = {value}\n")
}

fn generated(name: &str, phases: &str, overrides: &Overrides) -> Result<Loaded, ScenarioError> {
    let folder = std::env::current_dir()
        .map_err(|error| Problem::new(format!("cannot use the current folder: {error}")))?;
    let cluster = match overrides {
        Overrides { no_cluster: true, .. } => String::new(),
        Overrides { embedded: true, .. } => section("cluster", "embedded", true.into()),
        Overrides { context: Some(name), .. } => {
            section("cluster", "context", name.as_str().into())
        }
        _ => "\n[cluster]\n".into(),
    };
    let text = format!("name = {}\n{cluster}{phases}", Value::from(name));
    build::build(&Source::new(None, name.into(), folder, text), overrides)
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
