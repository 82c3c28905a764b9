//! The Prometheus text format, as node_exporter's textfile collector takes it: with no timestamps.

use crate::model::text::printable;
use crate::model::{IterationOutcome, State, Verdict};
use crate::run::Run;
use crate::timings::Percentile;

/// The metrics. Each has the label `scenario`.
pub fn prometheus(run: &Run) -> String {
    let tally = &run.tally;
    let mut out = Metrics { text: String::new(), scenario: &tally.scenario, family: "" };
    let flag = |is: bool| f64::from(u8::from(is));

    out.family("verdict", "gauge", "1 for the run's verdict. A run that was killed has none");
    for verdict in [Verdict::Clean, Verdict::Anomaly, Verdict::Unknown, Verdict::Interrupted] {
        out.sample("", &[("verdict", verdict.name())], flag(tally.verdict() == Some(verdict)));
    }
    out.family("frozen", "gauge", "1 while the run is frozen");
    out.sample("", &[], flag(tally.state() == State::Frozen));
    out.family("caveats", "gauge", "How many caveats stand beside the verdict");
    out.sample("", &[], tally.caveats.sentences().len() as f64);
    out.family("last_event_timestamp_seconds", "gauge", "When the run last did anything");
    out.sample("", &[], tally.latest.timestamp() as f64);
    out.family("run_seconds", "gauge", "How long the run has taken");
    out.sample("", &[], tally.seconds());

    out.family("iterations", "gauge", "Iterations by outcome");
    for outcome in IterationOutcome::ALL {
        let count = tally.outcomes.get(&outcome).copied().unwrap_or(0);
        out.sample("", &[("outcome", outcome.name())], count as f64);
    }
    if tally.variants.named().next().is_some() {
        out.family("variant_iterations", "gauge", "Each variant's iterations by outcome");
    }
    for (variant, totals) in tally.variants.named() {
        for outcome in IterationOutcome::ALL {
            let count = totals.outcomes.get(&outcome).copied().unwrap_or(0);
            out.sample("", &[("variant", variant), ("outcome", outcome.name())], count as f64);
        }
    }
    out.family("bundles", "gauge", "Bundles that are kept, and that the disk budget left out");
    let left_out = tally.bundles.left_out().count();
    out.sample("", &[("state", "kept")], (tally.bundles.all().len() - left_out) as f64);
    out.sample("", &[("state", "left_out")], left_out as f64);
    out.family("finding_iterations", "gauge", "Iterations that had a finding of this signature");
    for group in tally.groups_by_signature() {
        let labels = [("type", group.first.type_.name()), ("signature", &group.first.signature)];
        out.sample("", &with_variant(&labels, group.fault.variant), group.iterations.len() as f64);
    }
    out.family(
        "cause_iterations",
        "gauge",
        "Iterations that had a failure of this signature and cause",
    );
    for group in tally.groups() {
        if let Some(cause) = group.fault.cause {
            let labels = [("signature", group.fault.signature), ("cause", cause)];
            let labels = with_variant(&labels, group.fault.variant);
            out.sample("", &labels, group.iterations.len() as f64);
        }
    }
    for (family, of_steps) in [("phase_seconds", false), ("step_seconds", true)] {
        out.family(family, "summary", "Durations of those that ended well");
        for series in run.series().iter().filter(|series| series.key.step.is_some() == of_steps) {
            let mut labels = vec![
                ("phase", series.key.phase.name()),
                ("provoked", if series.key.provoked { "true" } else { "false" }),
            ];
            labels.extend(series.key.step.map(|step| ("step", step)));
            let labels = with_variant(&labels, series.key.variant);
            for percentile in Percentile::ALL {
                let Some(value) = series.timings.percentile(percentile) else { continue };
                let quantile = percentile.quantile().to_string();
                out.sample("", &[&labels[..], &[("quantile", &quantile)]].concat(), value);
            }
            let count = series.timings.count() as f64;
            out.sample("_sum", &labels, series.timings.mean().unwrap_or(0.0) * count);
            out.sample("_count", &labels, count);
        }
    }
    out.family("reading", "gauge", "The latest value of each of the scenario's gauges");
    for (name, samples) in &run.gauges {
        if let Some((_, value)) = samples.last() {
            out.sample("", &[("gauge", name)], *value);
        }
    }
    out.text
}

fn with_variant<'a>(
    labels: &[(&'a str, &'a str)],
    variant: Option<&'a str>,
) -> Vec<(&'a str, &'a str)> {
    labels.iter().copied().chain(variant.map(|name| ("variant", name))).collect()
}

struct Metrics<'a> {
    text: String,
    scenario: &'a str,
    family: &'static str,
}

impl Metrics<'_> {
    fn family(&mut self, name: &'static str, type_: &str, help: &str) {
        self.family = name;
        self.text += &format!("# HELP soakloop_{name} {help}.\n# TYPE soakloop_{name} {type_}\n");
    }

    fn sample(&mut self, suffix: &str, labels: &[(&str, &str)], value: f64) {
        let pair = |(name, value): &(&str, &str)| {
            let value = printable(value).replace('\\', "\\\\");
            format!("{name}=\"{}\"", value.replace('"', "\\\"").replace('\n', "\\n"))
        };
        let labels: Vec<_> = [("scenario", self.scenario)].iter().chain(labels).map(pair).collect();
        self.text += &format!("soakloop_{}{suffix}{{{}}} {value}\n", self.family, labels.join(","));
    }
}
