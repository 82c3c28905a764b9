//! What a run takes in turn: each `[[variant]]` or values file, and each path through an upgrade.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use soakloop_reports::model::Phase;
use soakloop_reports::model::text::one_line;

use super::upgrade::Upgrade;
use crate::settings::shapes::Scalar;
use crate::settings::{
    Checked, Context, Key, Overrides, Problem, Selection, Spanned, Strings, Table, plain_name,
    variables,
};
use crate::steps::{Phases, Step, Work};

/// Each has histograms of its own, and a row in every report.
const MOST_VARIANTS: usize = 500;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RawVariant {
    /// Names it in reports.
    name: Spanned<String>,
    /// Variables on top of [env].
    #[serde(default)]
    env: BTreeMap<Spanned<String>, Scalar>,
    /// Values files for each helm install and upgrade of an iteration.
    values: Key<Strings>,
}

/// What one iteration runs.
#[derive(Clone, Debug)]
pub struct Variant {
    /// `ha`, `upgrade` or `ha/upgrade`.
    pub name: String,
    /// Its name without the path. Upgrades are compared with the installs that share it.
    pub family: String,
    pub path: Option<UpgradePath>,
    pub variables: BTreeMap<String, String>,
    pub values: Vec<PathBuf>,
    pub phases: Arc<Phases>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpgradePath {
    Install,
    Upgrade,
}

/// A table, or a file of `--each-values`.
#[derive(Default)]
struct Family {
    name: String,
    variables: BTreeMap<String, String>,
    values: Vec<PathBuf>,
}

/// The variants that this run takes. A scenario with neither tables nor an upgrade has none.
pub fn build(
    cx: &mut Context,
    tables: &[Table<RawVariant>],
    (phases, upgrade): (&Phases, Option<&Upgrade>),
    flags: &Overrides,
) -> Checked<Vec<Arc<Variant>>> {
    let mut families = of_tables(cx, tables)?;
    if !flags.each_values.is_empty() {
        let takes_values =
            |step: &Step| matches!(step.work, Work::Helm(_) | Work::Run(_) | Work::Start(_));
        if !phases[&Phase::Up].steps.iter().any(takes_values) {
            let problem =
                Problem::new("--each-values has no effect, since nothing here takes values files");
            return Err(
                problem.help("use it with --helm, or with a command that reads SOAKLOOP_VALUES")
            );
        }
        families = of_files(&flags.each_values)?;
    }
    if families.len() > MOST_VARIANTS {
        let problem = Problem::new(format!("there are more than {MOST_VARIANTS} variants"));
        return Err(problem.help("split them over several scenarios"));
    }
    let mut paths = vec![(None, phases.clone())];
    if let Some(upgrade) = upgrade {
        paths = vec![
            (Some(UpgradePath::Install), phases.clone()),
            (Some(UpgradePath::Upgrade), upgrade.phases(phases)),
        ];
        families.resize_with(families.len().max(1), Family::default);
    }
    // A flag beats the file, and so beats a variant.
    for family in &mut families {
        family.variables.retain(|name, _| flags.env.iter().all(|(given, _)| given != name));
    }
    let of_family = |family: &Family| {
        paths.iter().map(|(path, phases)| family.variant(*path, phases)).collect()
    };
    Ok(select(families.iter().map(of_family).collect(), &flags.selection)?
        .into_iter()
        .map(Arc::new)
        .collect())
}

fn of_tables(cx: &mut Context, tables: &[Table<RawVariant>]) -> Checked<Vec<Family>> {
    let (mut families, mut names) = (Vec::new(), BTreeSet::new());
    for table in tables {
        let name = plain_name(&table.name)?;
        if !names.insert(name.clone()) {
            return Err(table.name.duplicate("variants", &name));
        }
        let files = table.values.iter().flat_map(|key| key.0.iter().map(|path| (path, key.span())));
        let values = files
            .map(|(path, span)| cx.input("values file", path, span))
            .collect::<Checked<_>>()?;
        families.push(Family { name, variables: variables(&table.env)?, values });
    }
    Ok(families)
}

fn of_files(files: &[PathBuf]) -> Checked<Vec<Family>> {
    let family = |(name, file): (String, &PathBuf)| {
        let problem =
            |what: &str| Problem::new(format!("--each-values {}: {what}", file.display()));
        match std::path::absolute(file).ok().filter(|path| path.is_file()) {
            Some(path) => Ok(Family { name, values: vec![path], ..Family::default() }),
            None if file.is_dir() => {
                Err(problem("this is a folder").help("name its files, as in ci/*-values.yaml"))
            }
            None => Err(problem("there is no such file")),
        }
    };
    named_files(files).into_iter().map(family).collect()
}

/// Each file once, named without its folder and extension unless another would have that name too.
pub fn named_files(files: &[PathBuf]) -> Vec<(String, &PathBuf)> {
    let mut seen = BTreeSet::new();
    let files = Vec::from_iter(files.iter().filter(|file| seen.insert(*file)));
    let stem =
        |file: &Path| one_line(file.file_stem().unwrap_or_default().to_string_lossy().trim());
    let mut uses = BTreeMap::<String, usize>::new();
    files.iter().for_each(|file| *uses.entry(stem(file)).or_default() += 1);
    let name = |file: &Path| match stem(file) {
        short if uses[&short] == 1 && !short.is_empty() => short,
        _ => one_line(&file.to_string_lossy()),
    };
    files.iter().map(|file| (name(file), *file)).collect()
}

impl Family {
    fn variant(&self, path: Option<UpgradePath>, phases: &Phases) -> Variant {
        let mut phases = phases.clone();
        let looped =
            phases.iter_mut().filter(|(phase, _)| (Phase::Up..=Phase::Down).contains(phase));
        for step in looped.flat_map(|(_, spec)| &mut spec.steps) {
            if let Work::Helm(helm) = &mut step.work
                && helm.verb.takes_chart()
            {
                helm.values.extend(self.values.iter().cloned());
            }
        }
        let word = path.map(|path| match path {
            UpgradePath::Install => "install",
            UpgradePath::Upgrade => "upgrade",
        });
        let parts = [Some(&*self.name).filter(|name| !name.is_empty()), word];
        Variant {
            name: Vec::from_iter(parts.into_iter().flatten()).join("/"),
            family: self.name.clone(),
            path,
            variables: self.variables.clone(),
            values: self.values.clone(),
            phases: Arc::new(phases),
        }
    }
}

/// Shards are dealt whole families, since an upgrade needs the installs to be compared with.
fn select(mut families: Vec<Vec<Variant>>, selection: &Selection) -> Checked<Vec<Variant>> {
    let is_called =
        |variant: &Variant, name: &String| variant.name == *name || variant.family == *name;
    for name in &selection.names {
        if !families.iter().flatten().any(|it| is_called(it, name)) {
            let known = Vec::from_iter(families.iter().flatten().map(|it| &it.name));
            let problem = Problem::unknown(0..0, "variant", name, &known).of_flag("--variant");
            return Err(problem.help_if(known.is_empty(), "the scenario has no variants"));
        }
    }
    for family in families.iter_mut().filter(|_| !selection.names.is_empty()) {
        let last =
            family.iter().rposition(|it| selection.names.iter().any(|name| is_called(it, name)));
        // An upgrade needs the install before it, except in a hunt.
        family.truncate(last.map_or(0, |last| last + 1));
        family.drain(..last.filter(|_| selection.only_first).unwrap_or(0));
    }
    families.retain(|family| !family.is_empty());
    let (index, count) = selection.shard.unwrap_or((1, 1));
    let first = (index as usize - 1) % families.len().max(1);
    let own = families.into_iter().skip(first).step_by(count as usize).flatten();
    Ok(own.take(if selection.only_first { 1 } else { usize::MAX }).collect())
}
