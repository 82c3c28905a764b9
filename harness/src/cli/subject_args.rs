//! The flags that say what to loop, in place of a scenario.

use std::path::PathBuf;

use clap::{ArgGroup, Args};

use crate::scenario::{Chart, Subject};

/// Those that a scenario's file rules out.
pub const SUBJECT_FLAGS: [&str; 6] = ["test", "down", "namespace", "old", "rollback", "of_chart"];

const WITHOUT_FILE: &str = "Without a scenario";

#[derive(Args)]
pub struct SubjectArgs {
    /// The command that installs
    #[arg(long, value_name = "CMD", group = "what", requires = "down", help_heading = WITHOUT_FILE)]
    up: Option<String>,
    /// The command that tests; with --helm, in place of helm test
    #[arg(long, value_name = "CMD", help_heading = WITHOUT_FILE)]
    test: Option<String>,
    /// The command that uninstalls
    #[arg(long, value_name = "CMD", conflicts_with_all = ["helm", "apply"], help_heading = WITHOUT_FILE)]
    down: Option<String>,
    /// Install, test and uninstall this chart: a folder, an archive, REPO/NAME, a URL or an OCI reference
    #[arg(long, value_name = "CHART", group = "what", conflicts_with = "no_cluster", help_heading = WITHOUT_FILE)]
    helm: Option<String>,
    /// Apply and delete these manifests, or this kustomization; may be repeated
    #[arg(long, value_name = "PATH", group = "what", conflicts_with = "no_cluster", help_heading = WITHOUT_FILE)]
    apply: Vec<PathBuf>,
    /// The namespace of the release or the manifests [default: the context's]
    #[arg(long, short, value_name = "NAME", conflicts_with = "up", help_heading = WITHOUT_FILE)]
    namespace: Option<String>,
    #[command(flatten)]
    upgrade: UpgradeArgs,
    #[command(flatten)]
    chart: ChartArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Upgrades", group = ArgGroup::new("old").multiple(true).conflicts_with("up"))]
struct UpgradeArgs {
    /// In every other iteration, install this chart, or these manifests, and upgrade
    #[arg(long, value_name = "CHART", group = "old")]
    upgrade_from: Option<String>,
    /// The version of that chart, or of the one in --helm, to upgrade from
    #[arg(long, value_name = "VERSION", group = "old", conflicts_with = "apply")]
    upgrade_from_version: Option<String>,
    /// Go back to the old version after the test
    #[arg(long, requires = "old")]
    rollback: bool,
}

#[derive(Args)]
#[group(id = "of_chart", conflicts_with_all = ["up", "apply"])]
#[command(next_help_heading = "A Helm chart")]
struct ChartArgs {
    /// The release's name [default: from the chart's]
    #[arg(long, value_name = "NAME")]
    release: Option<String>,
    /// The chart's version, or a range of versions [default: the latest]
    #[arg(long, value_name = "VERSION")]
    version: Option<String>,
    /// The repository that has the chart
    #[arg(long, value_name = "URL")]
    repo: Option<String>,
    /// Reach an OCI registry without TLS
    #[arg(long)]
    plain_http: bool,
    /// A values file; may be repeated
    #[arg(long, short = 'f', value_name = "FILE")]
    values: Vec<PathBuf>,
    /// A value for the chart; may be repeated
    #[arg(long, value_name = "K=V")]
    set: Vec<String>,
    /// A value that stays a string; may be repeated
    #[arg(long, value_name = "K=V")]
    set_string: Vec<String>,
    /// Any other argument for helm install, as in --helm-arg=--devel; may be repeated
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    helm_arg: Vec<String>,
}

impl SubjectArgs {
    /// Absent unless the flags name something to loop.
    pub fn subject(&self) -> Option<Subject> {
        (self.up.is_some() || self.helm.is_some() || !self.apply.is_empty()).then(|| Subject {
            up: self.up.clone(),
            test: self.test.clone(),
            down: self.down.clone(),
            chart: self.helm.as_ref().map(|name| self.chart(name)),
            manifests: self.apply.clone(),
            namespace: self.namespace.clone(),
            upgrade_from: self.upgrade.upgrade_from.clone(),
            rollback: self.upgrade.rollback,
        })
    }

    fn chart(&self, name: &str) -> Chart {
        let chart = &self.chart;
        let each = |flag: &str, all: &[String]| {
            Vec::from_iter(all.iter().flat_map(|it| [flag.to_owned(), it.clone()]))
        };
        let plain_http = Vec::from_iter(chart.plain_http.then(|| "--plain-http".to_owned()));
        Chart {
            name: name.into(),
            release: chart.release.clone(),
            version: chart.version.clone(),
            old_version: self.upgrade.upgrade_from_version.clone(),
            repo: chart.repo.clone(),
            values: chart.values.clone(),
            args: [
                each("--set", &chart.set),
                each("--set-string", &chart.set_string),
                plain_http,
                chart.helm_arg.clone(),
            ]
            .concat(),
        }
    }
}
