//! Turns the file's tables and the flags into a scenario.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use soakloop_reports::model::Phase;

use super::raw::{RawScenario, RawSettle};
use super::types::{Loaded, Scenario, Settle};
use super::upgrade::Upgrade;
use super::variants;
use crate::provoke;
use crate::settings::{
    Checked, Context, Overrides, Problem, ScenarioError, Source, allow, clusters, collect, gauge,
    host, limit, log, notify, plain_name, redact, variables,
};
use crate::steps::{self, PhaseSpec, Phases};

const DEFAULT_ITERATIONS: u64 = 10;
const DEFAULT_SETTLE_TIMEOUT: Duration = Duration::from_secs(2 * 60);
const DEFAULT_QUIET: Duration = Duration::from_secs(2);
const WATCH_IN_QUIETS: u32 = 5;

pub fn build(source: &Source, overrides: &Overrides) -> Result<Loaded, ScenarioError> {
    let mut cx = Context::new(source);
    let scenario = toml::from_str(&source.text)
        .map_err(|error| Problem::from_toml(&error, &source.text))
        .and_then(|file| scenario(&mut cx, &file, overrides))
        .map_err(|problem| problem.render(Some(source)))?;
    Ok(Loaded { scenario, warnings: cx.warnings.iter().map(|w| w.line(source)).collect() })
}

fn scenario(cx: &mut Context, file: &RawScenario, flags: &Overrides) -> Checked<Scenario> {
    let clusters = clusters::build(cx, &file.cluster, file.setup.is_some(), flags)?;
    cx.clusters = clusters.iter().map(|cluster| cluster.name.clone()).collect();
    cx.timeout = flags.timeout;
    let name = file.name.as_ref().map_or_else(|| Ok(cx.source.name.clone()), plain_name)?;
    let (env, (phases, upgrade)) = (env(cx, file, flags)?, phases(cx, file)?);
    // Probes first run after `setup`, which alone may create their scripts.
    cx.after_command = file.setup.is_some();
    let variants = variants::build(cx, &file.variant, (&phases, upgrade.as_ref()), flags)?;
    let (iterations, duration) = length(file, flags, variants.len())?;
    let rules = file.allow.iter().map(|rule| allow::rule(cx, rule));
    let allow = rules
        .chain(flags.allow.iter().map(|keys| allow::rule_of_flag(cx, keys)))
        .collect::<Checked<_>>()?;
    let no_host = Default::default();
    let host = file.host.as_deref().map_or(&no_host, |table| &table.0);
    Ok(Scenario {
        name,
        folder: cx.source.folder.clone(),
        text: cx.source.text.clone(),
        iterations,
        duration,
        sudo: file.sudo,
        env,
        settle: settle(
            file.settle.as_ref().map_or(&Default::default(), |table| table),
            flags.settle,
        )?,
        host: host::build(cx, host, &file.probe)?,
        allow,
        log: file.log.iter().map(|rule| log::rule(cx, rule)).collect::<Checked<_>>()?,
        on_anomaly: allow::on_anomaly(&file.on_anomaly, flags.on_anomaly)?,
        collect: collect::build(cx, &file.collect)?,
        gauges: gauge::build(cx, &file.gauge)?,
        notify: file.notify.as_ref().map(|table| notify::build(cx, table)).transpose()?,
        follow_pods: file.bundle.as_ref().and_then(|bundle| bundle.follow_pods).unwrap_or(true),
        bundle_budget_mib: collect::budget(&file.bundle, flags.bundle_budget_mib)?,
        redact: redact::settings(file.redact.as_ref(), flags.no_redact)?,
        provoke: provoke::parse(&file.provoke, &clusters, &phases)?,
        compares_provoked: false,
        phases: Arc::new(phases),
        upgrade,
        variants,
        has_file: cx.source.label.is_some(),
        clusters,
    })
}

/// By default, each of so many `variants` gets an iteration.
fn length(
    file: &RawScenario,
    flags: &Overrides,
    variants: usize,
) -> Checked<(Option<u64>, Option<Duration>)> {
    if let Some(count) = file.iterations.as_ref().filter(|count| *count.get_ref() < 1) {
        let problem = count.problem("`iterations` must be at least 1");
        return Err(problem.help("to run for a length of time, remove it and set `duration`"));
    }
    if flags.iterations == Some(0) {
        return Err(Problem::new("--iterations must be at least 1"));
    }
    let limits =
        [("duration", flags.duration), ("timeout", flags.timeout), ("settle", flags.settle)];
    if let Some((flag, _)) = limits.iter().find(|(_, limit)| *limit == Some(Duration::ZERO)) {
        return Err(Problem::new(format!("--{flag} must be longer than zero")));
    }
    let count = flags.iterations.or(file.iterations.as_ref().map(|n| n.unsigned_abs()));
    let duration = flags.duration.or(limit(&file.duration)?);
    let default = flags.default_iterations.unwrap_or(DEFAULT_ITERATIONS).max(variants as u64);
    Ok((count.or(duration.is_none().then_some(default)), duration))
}

fn env(
    cx: &mut Context,
    file: &RawScenario,
    flags: &Overrides,
) -> Checked<BTreeMap<String, String>> {
    let mut env = variables(&file.env)?;
    env.extend(flags.env.iter().cloned());
    if env.contains_key("KUBECONFIG") && !cx.clusters.is_empty() {
        let problem = Problem::new("the variable KUBECONFIG does not choose the observed cluster");
        cx.warnings.push(problem.help("set `kubeconfig` under [cluster], or pass --kubeconfig"));
    }
    Ok(env)
}

fn phases(cx: &mut Context, file: &RawScenario) -> Checked<(Phases, Option<Upgrade>)> {
    let in_running_order = [
        (Phase::Setup, &file.setup),
        (Phase::Up, &file.up),
        (Phase::Test, &file.test),
        (Phase::Down, &file.down),
        (Phase::Reset, &file.reset),
        (Phase::Teardown, &file.teardown),
    ];
    let (mut phases, mut upgrade) = (BTreeMap::new(), None);
    for (phase, table) in in_running_order {
        if let Some(table) = file.upgrade.as_ref().filter(|_| phase == Phase::Up) {
            upgrade = Some(Upgrade::parse(cx, table)?);
        }
        if let Some(table) = table {
            phases.insert(phase, PhaseSpec::parse(cx, table, table.span())?);
        } else if matches!(phase, Phase::Up | Phase::Down) {
            return Err(Problem::new(format!("the scenario has no [{phase}]")).help(format!(
                "add a [{phase}] table with a line such as run = \"./{phase}.sh\""
            )));
        }
    }
    steps::check_stops(cx)?;
    Ok((phases, upgrade))
}

fn settle(table: &RawSettle, flag: Option<Duration>) -> Checked<Settle> {
    let timeout = flag.or(limit(&table.timeout)?).unwrap_or(DEFAULT_SETTLE_TIMEOUT);
    let quiet = table.quiet.as_ref().map_or(DEFAULT_QUIET.min(timeout), |quiet| quiet.get_ref().0);
    let quiet = quiet.min(flag.unwrap_or(quiet));
    let watch = table.watch.as_ref().map_or(WATCH_IN_QUIETS * quiet, |watch| watch.get_ref().0);
    match &table.quiet {
        Some(key) if quiet > timeout => {
            let timeout = humantime::format_duration(timeout);
            let problem = key.problem(format!("`quiet` is longer than the timeout of {timeout}"));
            Err(problem.help("lower it, or raise `timeout` under [settle]"))
        }
        _ => Ok(Settle { timeout, quiet, watch }),
    }
}
