//! A scenario in words, with its defaults filled in.

use humantime::format_duration;
use soakloop_reports::model::text::{count, printable};
use soakloop_reports::model::{Action, FindingType, Phase};

use super::types::Scenario;
use crate::drivers;
use crate::settings::{Cluster, Slow, host};
use crate::steps::{PhaseSpec, Step, relative};

/// What `check` prints: one line for each cluster, phase and step, each ended by a line feed.
pub fn describe(scenario: &Scenario) -> String {
    let mut lines = vec![format!("{}: {}", scenario.name, length(scenario))];
    let mut row = |label: &str, text: String| lines.push(format!("  {label:<9} {text}"));
    if scenario.clusters.is_empty() {
        row("cluster", "none".into());
    }
    for each in &scenario.clusters {
        row(
            "cluster",
            cluster(each) + if scenario.starts_fresh(each) { ", starts fresh" } else { "" },
        );
    }
    host::describe(&scenario.host).into_iter().for_each(|(label, text)| row(label, text));
    if !scenario.env.is_empty() {
        // Values may be secret, and this output ends up in CI logs.
        row("env", scenario.env.keys().cloned().collect::<Vec<_>>().join(", "));
    }
    for variant in &scenario.variants {
        let files = variant.values.iter().map(|file| relative(file, &scenario.folder));
        let with = Vec::from_iter(variant.variables.keys().cloned().chain(files)).join(", ");
        row(
            "variant",
            format!("{}{}{with}", variant.name, if with.is_empty() { "" } else { ": " }),
        );
    }
    let upgraded =
        scenario.upgrade.as_ref().map(|it| it.phases(&scenario.phases)).unwrap_or_default();
    let of_upgrade = [("upgrade", Phase::Up), ("rollback", Phase::Rollback)];
    let of_upgrade =
        of_upgrade.into_iter().filter_map(|(label, phase)| Some((label, upgraded.get(&phase)?)));
    for (label, spec) in
        scenario.phases.iter().map(|(phase, spec)| (phase.name(), spec)).chain(of_upgrade)
    {
        row(label, limits(spec));
        for each in &spec.steps {
            row("", format!("- {}", step(scenario, each)));
        }
    }
    let settle = scenario.settle;
    let [timeout, quiet, watch] = [settle.timeout, settle.quiet, settle.watch].map(format_duration);
    row("settle", format!("timeout {timeout}, quiet for {quiet}"));
    if settle.watch > settle.quiet {
        row("", format!("in a few iterations, watch for {watch}"));
    }
    for rule in &scenario.log {
        let sources = rule.sources.0.join(" ");
        row("log", format!("match {} of `{}` in {sources}", rule.count, rule.pattern));
    }
    scenario.gauges.iter().for_each(|gauge| row("gauge", gauge.name.clone()));
    if let Some(notify) = &scenario.notify {
        row("notify", format!("timeout {}", format_duration(notify.timeout)));
    }
    for table in &scenario.provoke {
        row("provoke", format!("{}, with chance {}", table.least, table.chance));
    }
    row("bundles", format!("at most {} MiB", scenario.bundle_budget_mib));
    row("allow", count(scenario.allow.len(), "rule"));
    for action in Action::ALL {
        let types = types_with(scenario, action);
        if !types.is_empty() {
            row(action.name(), format!("on {}", types.join(", ")));
        }
    }
    printable(&(lines.join("\n") + "\n")).into_owned()
}

fn length(scenario: &Scenario) -> String {
    let iterations = scenario.iterations.map(|n| count(n as usize, "iteration"));
    let duration = scenario.duration.map(|duration| format_duration(duration).to_string());
    match (iterations, duration) {
        (Some(iterations), Some(duration)) => {
            format!("{iterations} or {duration}, whichever ends first")
        }
        (iterations, duration) => iterations.or(duration).unwrap_or_default(),
    }
}

fn cluster(cluster: &Cluster) -> String {
    let mut text = format!("{}: {}", cluster.name, drivers::of(cluster).describe());
    text.extend(cluster.lock.map(|lock| if lock { ", may be locked" } else { ", never locked" }));
    if !cluster.namespaces.0.is_empty() {
        text += &format!(", namespaces {}", cluster.namespaces.0.join(" "));
    }
    text
}

fn limits(spec: &PhaseSpec) -> String {
    let slow = match spec.slow {
        Slow::Learned => "slow limit learned".into(),
        Slow::After(limit) => format!("slow after {}", format_duration(limit)),
        Slow::Off => "never slow".into(),
    };
    format!("timeout {}, {slow}", format_duration(spec.timeout))
}

fn step(scenario: &Scenario, step: &Step) -> String {
    let name = step.name.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
    let cluster = scenario.clusters.get(step.cluster).filter(|_| scenario.clusters.len() > 1);
    let cluster = cluster.map(|cluster| format!(" (on {})", cluster.name)).unwrap_or_default();
    format!("{name}{}{cluster}", step.work.describe(&scenario.folder))
}

fn types_with(scenario: &Scenario, action: Action) -> Vec<&'static str> {
    let applies = |type_, learned| scenario.on_anomaly.action(type_, learned) == action;
    let name = |type_: FindingType| match (applies(type_, false), applies(type_, true)) {
        (true, true) => Some(type_.name()),
        (true, false) => Some("slow (written limit)"),
        (false, true) => Some("slow (learned limit)"),
        (false, false) => None,
    };
    FindingType::ALL.into_iter().filter_map(name).collect()
}
