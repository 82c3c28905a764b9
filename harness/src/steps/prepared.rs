//! Fetches charts and builds their dependencies once, so that no iteration waits for a registry or
//! is blamed for one. The user's own folders stay as they are.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::Value;
use soakloop_reports::model::json::{items, non_empty, plain, text};
use walkdir::WalkDir;

use crate::cluster::yaml;
use crate::journal::Journal;
use crate::process::{Failure, Shell, blocking, remove_tree};

/// The flags by which helm finds a chart, with and without a value (`addChartPathOptionsFlags`).
const FINDING_FLAGS: (&str, &str) = (
    "--version --repo --username --password --cert-file --key-file --ca-file --keyring \
     --registry-config --repository-config --repository-cache",
    "--devel --verify --insecure-skip-tls-verify --plain-http --pass-credentials",
);

/// Those of them that `helm dependency` takes too.
const FOR_DEPENDENCIES: [&str; 2] = ["--plain-http", "--insecure-skip-tls-verify"];

/// A chart as a step names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChartSource {
    pub chart: String,
    /// The step's arguments that say where it is.
    pub args: Vec<String>,
}

/// The arguments that say where a chart is, and the others.
pub fn split_args(args: &[String]) -> (Vec<String>, Vec<String>) {
    let (mut finding, mut others, mut rest) = (Vec::new(), Vec::new(), args.iter().cloned());
    while let Some(arg) = rest.next() {
        let is_among =
            |flags: &str| flags.split(' ').any(|flag| arg.split('=').next() == Some(flag));
        let (takes_value, stands_alone) = (is_among(FINDING_FLAGS.0), is_among(FINDING_FLAGS.1));
        let value = (takes_value && !arg.contains('=')).then(|| rest.next()).flatten();
        let list = if takes_value || stands_alone { &mut finding } else { &mut others };
        list.extend([arg].into_iter().chain(value));
    }
    (finding, others)
}

/// A loop's charts that are ready to install.
#[derive(Default)]
pub struct Charts(BTreeMap<ChartSource, Prepared>);

struct Prepared {
    /// Absent if the chart is used where it is.
    copy: Option<PathBuf>,
    /// Its Chart.yaml; null if helm cannot read that, which the install will then say.
    about: Value,
}

/// What preparing needs.
pub struct Workshop<'a> {
    pub shell: &'a Shell,
    pub journal: &'a Journal,
    /// A private folder for the copies.
    pub folder: PathBuf,
    /// For each call of helm.
    pub timeout: Duration,
}

impl Charts {
    pub async fn prepare(
        sources: impl IntoIterator<Item = ChartSource>,
        shop: &Workshop<'_>,
    ) -> Result<Self> {
        let mut all = BTreeMap::new();
        for source in sources {
            if !all.contains_key(&source) {
                let prepared =
                    shop.prepare(&source, &shop.folder.join(all.len().to_string())).await;
                let prepared =
                    prepared.with_context(|| format!("cannot get the chart {}", source.chart))?;
                all.insert(source, prepared);
            }
        }
        Ok(Self(all))
    }

    pub fn copy_of(&self, source: &ChartSource) -> Option<&Path> {
        self.0.get(source)?.copy.as_deref()
    }

    /// `web 1.2.0 (app 3.1)`.
    pub fn title(&self, source: &ChartSource) -> Option<String> {
        let about = &self.0.get(source)?.about;
        let app = about.get("appVersion").map(|version| format!(" (app {})", plain(version)));
        Some(format!(
            "{} {}{}",
            non_empty(&about["name"])?,
            plain(&about["version"]),
            app.unwrap_or_default()
        ))
    }
}

impl Workshop<'_> {
    async fn prepare(&self, source: &ChartSource, folder: &Path) -> Result<Prepared> {
        remove_tree(folder)?;
        let path = Path::new(&source.chart);
        if !path.is_absolute() {
            self.journal.show_progress(&format!("fetching the chart {}", source.chart));
            fs::create_dir_all(folder)?;
            let mut args = vec![format!("--destination={}", folder.display())];
            args.extend(source.args.iter().cloned());
            self.helm("pull", &args, path).await?;
            let mut files = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
            let copy = files
                .find(|it| it.extension().is_none_or(|it| it != "prov"))
                .context("helm saved nothing")?;
            return Ok(Prepared { about: self.about(&copy).await, copy: Some(copy) });
        }
        let about = self.about(path).await;
        let copy = match self.lacks_dependencies(path, &about).await {
            true => Some(self.build(&path.canonicalize()?, &source.args, folder).await?),
            false => None,
        };
        Ok(Prepared { copy, about })
    }

    /// Builds a copy. Charts that it depends on by `file://` are copied to where it looks for them.
    async fn build(&self, chart: &Path, args: &[String], folder: &Path) -> Result<PathBuf> {
        self.journal.show_progress(&format!("building the dependencies of {}", chart.display()));
        let copy_of = |path: &Path| folder.join(path.strip_prefix("/").unwrap_or(path));
        let (mut charts, mut unbuilt) = (vec![chart.to_owned()], Vec::new());
        let mut position = 0;
        while let Some(next) = charts.get(position).cloned() {
            let copied = blocking(|| copy_chart(&next, &copy_of(&next), &self.folder));
            copied.with_context(|| format!("cannot copy {}", next.display()))?;
            let about = self.about(&next).await;
            let local = items(&about["dependencies"])
                .iter()
                .filter_map(|it| text(&it["repository"]).strip_prefix("file://"));
            for path in local.map(|path| without_dots(&next.join(path))) {
                charts.extend((!charts.contains(&path)).then_some(path));
            }
            unbuilt.extend(self.lacks_dependencies(&next, &about).await.then(|| copy_of(&next)));
            position += 1;
        }
        let args = Vec::from_iter(
            args.iter().filter(|it| FOR_DEPENDENCIES.contains(&it.as_str())).cloned(),
        );
        for copy in unbuilt.iter().rev() {
            // With a Chart.lock, `build` refuses a repository that was not added with `helm repo add`.
            if let Err(failure) = self.helm("dependency build", &args, copy).await {
                if !copy.join("Chart.lock").exists() {
                    bail!(failure);
                }
                self.helm("dependency update", &args, copy).await?;
                self.journal.note(format!(
                    "the dependencies were resolved anew, and not by Chart.lock: {failure}"
                ));
            }
        }
        Ok(copy_of(chart))
    }

    async fn about(&self, chart: &Path) -> Value {
        let shown = self.helm("show chart", &[], chart).await.unwrap_or_default();
        yaml::first_value(&shown).unwrap_or_default()
    }

    /// Helm tells it only as a word in the last column of a table.
    async fn lacks_dependencies(&self, chart: &Path, about: &Value) -> bool {
        let has_gap =
            |table: String| table.lines().any(|row| row.trim_end().ends_with("\tmissing"));
        chart.is_dir()
            && !items(&about["dependencies"]).is_empty()
            && self.helm("dependency list", &[], chart).await.is_ok_and(has_gap)
    }

    async fn helm(&self, verb: &str, args: &[String], chart: &Path) -> Result<String, Failure> {
        let label = format!("helm {verb}");
        let mut argv =
            Vec::from_iter(label.split(' ').map(String::from).chain(args.iter().cloned()));
        argv.extend(["--".to_owned(), chart.to_string_lossy().into_owned()]);
        Ok(String::from_utf8_lossy(&self.shell.run(&label, &argv, self.timeout).await?)
            .into_owned())
    }
}

/// Follows links, as helm does. `private` is left out, since it may lie within the chart.
fn copy_chart(from: &Path, to: &Path, private: &Path) -> Result<()> {
    let all = WalkDir::new(from).follow_links(true).into_iter();
    for entry in all.filter_entry(|it| it.file_name() != ".git" && it.path() != private) {
        let entry = entry?;
        let target = to.join(entry.path().strip_prefix(from)?);
        if entry.file_type().is_dir() {
            fs::create_dir_all(target)?;
        } else if entry.file_type().is_file() && !target.exists() {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}

/// Helm resolves `..` by the names alone.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_arguments_that_find_a_chart_are_told_from_those_that_install_it() {
        let args = "--version 1.2 --set a=b --repo=http://x --atomic --plain-http --versions";
        let (finding, others) = split_args(&Vec::from_iter(args.split(' ').map(String::from)));
        assert_eq!(finding.join(" "), "--version 1.2 --repo=http://x --plain-http");
        assert_eq!(others.join(" "), "--set a=b --atomic --versions");
    }
}
