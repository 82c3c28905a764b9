//! The charts that phases install, and how reports describe them.

use std::path::Path;

use soakloop_reports::model::Phase;

use super::helm::Helm;
use super::kind::relative;
use super::phase::{PhaseSpec, Phases};
use super::prepared::{ChartSource, Charts, split_args};
use super::work::Work;

/// The charts that can be fetched beforehand. A command may make or change those that follow it.
pub fn early_charts(phases: &Phases) -> impl Iterator<Item = ChartSource> {
    let steps = phases.get(&Phase::Up).into_iter().flat_map(|up| &up.steps);
    let early = steps.take_while(|it| !matches!(it.work, Work::Run(_) | Work::Start(_)));
    early.filter_map(|it| it.work.helm()?.source())
}

/// `web 1.2.0 (app 3.1) from charts/web, with ha.yaml` for each chart of a phase.
pub fn describe_charts(phase: &PhaseSpec, charts: &Charts, folder: &Path) -> Vec<String> {
    let line = |helm: &Helm| {
        let source = helm.source()?;
        let place = relative(source.chart.as_ref(), folder);
        let title = charts.title(&source).map(|title| format!("{title} from "));
        let mut values = Vec::from_iter(helm.values.iter().map(|file| relative(file, folder)));
        values.extend(helm.literals.iter().cloned());
        values.extend(helm.set.iter().map(|(key, value)| format!("--set {key}={value}")));
        values.extend(split_args(&helm.args).1);
        let values = if values.is_empty() { "its default values".into() } else { values.join(" ") };
        Some(format!("{}{place}, with {values}", title.unwrap_or_default()))
    };
    phase.steps.iter().filter_map(|step| line(step.work.helm()?)).collect()
}
