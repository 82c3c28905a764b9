//! The charts that phases install, and how reports describe them.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use soakloop_reports::model::Phase;

use super::helm::Helm;
use super::kind::relative;
use super::phase::{PhaseSpec, Phases};
use super::prepared::{ChartSource, Charts, split_args};
use super::work::Work;

/// A key that may hold a credential, or a value that is no short word.
static MAY_BE_SECRET: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)pass|pwd|secret|token|key|cred|auth|cert|value\b|\s|=[^=]{40}")
        .expect("a fixed pattern")
});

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
        let set =
            helm.set.iter().flat_map(|(key, value)| ["--set".into(), format!("{key}={value}")]);
        let args = helm.literals.iter().cloned().chain(set).chain(split_args(&helm.args).1);
        values.extend(args.map(|arg| without_secret(&arg)));
        let values = if values.is_empty() { "its default values".into() } else { values.join(" ") };
        Some(format!("{}{place}, with {values}", title.unwrap_or_default()))
    };
    phase.steps.iter().filter_map(|step| line(step.work.helm()?)).collect()
}

/// Every report shows this, so a value is left out at any doubt.
fn without_secret(arg: &str) -> String {
    let flag = if arg.starts_with("--") { arg.find('=').map_or(0, |at| at + 1) } else { 0 };
    match arg[flag..].split_once('=').filter(|_| MAY_BE_SECRET.is_match(&arg[flag..])) {
        Some((key, _)) => format!("{}{key}=…", &arg[..flag]),
        None => arg.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::without_secret;

    #[test]
    fn only_values_that_cannot_be_credentials_are_shown() {
        let args = [
            "a=3,b=ha",
            "--set-json=tag=1",
            "env[0].value=x",
            "--set=secrets.db=x",
            "a=two words",
            "a=1,token=x",
        ];
        let shown =
            ["a=3,b=ha", "--set-json=tag=1", "env[0].value=…", "--set=secrets.db=…", "a=…", "a=…"];
        assert_eq!(args.map(without_secret), shown);
    }
}
