//! Gets the charts ready, and records what is being tested and on what.

use std::sync::Arc;

use serde_json::Value;
use soakloop_reports::model::json::non_empty;
use soakloop_reports::model::{Event, Phase};

use super::Runner;
use crate::attach::Cluster;
use crate::cluster::safety;
use crate::steps::{Charts, Workshop, describe_charts, early_charts, relative};

/// About three rows of a terminal.
const LINE_CHARACTERS: usize = 300;

impl Runner<'_> {
    /// Comes after `setup`, which may write a chart or add its repository.
    pub(super) async fn prepare_subject(&mut self) -> anyhow::Result<()> {
        let (scenario, journal) = (&self.worker.scenario, &self.worker.journal);
        let shop = Workshop {
            shell: &self.commands.observing_shell(&self.iteration.plan, &self.clusters),
            journal,
            folder: self.worker.state.path().join("charts"),
            timeout: scenario.phases[&Phase::Up].timeout,
        };
        let sources = Vec::from_iter(scenario.all_phases().flat_map(|phases| early_charts(phases)));
        let charts = Charts::prepare(sources, &shop).await?;
        let described = |label: &'static str, phase| {
            describe_charts(phase, &charts, &scenario.folder)
                .into_iter()
                .map(move |it| format!("{label}: {it}"))
        };
        let mut lines = Vec::from_iter(described("chart", &scenario.phases[&Phase::Up]));
        lines.extend(scenario.upgrade.iter().flat_map(|it| described("upgraded from", &it.from)));
        let mut files = Vec::from_iter(
            scenario
                .variants
                .iter()
                .flat_map(|it| &it.values)
                .map(|it| relative(it, &scenario.folder)),
        );
        files.dedup();
        lines.extend(
            (!files.is_empty()).then(|| format!("values of the variants: {}", files.join(", "))),
        );
        for cluster in self.clusters.all() {
            let fresh = if scenario.starts_fresh(&cluster.spec) { ", starts fresh" } else { "" };
            lines.push(format!(
                "cluster {}: {}{fresh}",
                cluster.spec.name,
                describe(cluster).await
            ));
        }
        let variants = Vec::from_iter(scenario.variants.iter().map(|it| it.name.clone()));
        if !lines.is_empty() || !variants.is_empty() {
            journal.emit(Event::Described {
                subject: lines.iter().map(|line| first_words(line)).collect(),
                variants,
            });
        }
        self.commands.charts = Arc::new(charts);
        Ok(())
    }
}

/// A word is left whole, since half a secret would not be redacted.
fn first_words(line: &str) -> String {
    match line.match_indices(' ').find(|(at, _)| *at > LINE_CHARACTERS) {
        Some((at, _)) => format!("{} …", &line[..at]),
        None => line.to_owned(),
    }
}

/// Its kind and its version.
async fn describe(cluster: &Cluster) -> String {
    let Some(attached) = cluster.attached().filter(|_| !cluster.comes_and_goes()) else {
        return "made by the phases".into();
    };
    let connection = &attached.connection;
    let kind = match cluster.driver().capabilities().is_private {
        true => cluster.driver().describe(),
        false => format!(
            "{}, context {}",
            safety::maker(connection).await.unwrap_or("external"),
            connection.context
        ),
    };
    // If it does not answer, the baseline's own look says so.
    let version: Value = connection.api.get("/version").await.unwrap_or_default();
    kind + &non_empty(&version["gitVersion"])
        .map(|it| format!(", Kubernetes {it}"))
        .unwrap_or_default()
}
