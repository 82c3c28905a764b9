//! Turns the file's tables and the flags into a scenario.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use soakloop_reports::model::Phase;
use toml::Spanned;

use super::error::{Problem, ScenarioError, Span, closest};
use super::raw::{self, Key};
use super::shapes::Time;
use super::source::Source;
use super::{Cluster, Loaded, Overrides, PhaseSpec, Scenario, Settle, Slow};
use super::{allow, clusters, steps, values};

const DEFAULT_ITERATIONS: u64 = 10;
const DEFAULT_PHASE_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const DEFAULT_SETTLE_TIMEOUT: Duration = Duration::from_secs(2 * 60);
const DEFAULT_QUIET: Duration = Duration::from_secs(2);

/// What the checks of one scenario share.
pub struct Context<'a> {
    pub source: &'a Source,
    pub clusters: Vec<Cluster>,
    /// Whether a command runs before the step being checked, and so might create its files.
    pub after_command: bool,
    /// That warning is the same for every command, so it is given once.
    pub warned_of_no_cluster: bool,
    pub warnings: Vec<Problem>,
    pub services: super::service::Names,
}

impl Context<'_> {
    /// The absolute form of a path in the scenario.
    pub fn resolve(&self, path: &str) -> PathBuf {
        let in_home = path.strip_prefix("~/").zip(std::env::home_dir());
        let path = in_home.map_or_else(|| self.source.folder.join(path), |(p, home)| home.join(p));
        path.components().collect()
    }

    /// Resolves a path that a step needs, and objects if nothing is there.
    pub fn input(&mut self, what: &str, path: &str, span: Span) -> Result<PathBuf, Problem> {
        if path.trim().is_empty() {
            return Err(Problem::at(span, format!("the path of the {what} is empty")));
        }
        let resolved = self.resolve(path);
        if !resolved.exists() {
            self.unless_a_command_fixes_it(self.missing(what, path, span))?;
        }
        Ok(resolved)
    }

    /// The problem of a path at which there is nothing.
    pub fn missing(&self, what: &str, path: &str, span: Span) -> Problem {
        let resolved = self.resolve(path);
        let beside = resolved.parent().and_then(|parent| parent.read_dir().ok());
        let beside = beside.into_iter().flatten().flatten();
        let names: Vec<String> = beside.filter_map(|e| e.file_name().into_string().ok()).collect();
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        let name = resolved.file_name().unwrap_or_default().to_string_lossy();
        let help = match closest(&name, &names).filter(|&meant| meant != name) {
            _ if path.contains(['*', '$']) => "paths take no wildcards or variables".into(),
            Some(meant) => format!("did you mean `{meant}`?"),
            None => format!("relative paths start from {}", self.source.folder.display()),
        };
        Problem::at(span, format!("the {what} `{path}` does not exist")).help(help)
    }

    /// A fault in a file is an error, but only a warning if an earlier command may mend it.
    pub fn unless_a_command_fixes_it(&mut self, problem: Problem) -> Result<(), Problem> {
        if !self.after_command {
            return Err(problem);
        }
        self.warnings.push(problem);
        Ok(())
    }
}

pub fn build(source: &Source, overrides: &Overrides) -> Result<Loaded, ScenarioError> {
    let mut cx = Context {
        source,
        clusters: vec![],
        after_command: false,
        warned_of_no_cluster: false,
        warnings: vec![],
        services: Default::default(),
    };
    let scenario = toml::from_str(&source.text)
        .map_err(|error| Problem::from_toml(&error, &source.text))
        .and_then(|file| scenario(&mut cx, &file, overrides))
        .map_err(|problem| problem.render(Some(source)))?;
    Ok(Loaded { scenario, warnings: cx.warnings.iter().map(|w| w.line(source)).collect() })
}

fn scenario(
    cx: &mut Context,
    file: &raw::Scenario,
    flags: &Overrides,
) -> Result<Scenario, Problem> {
    cx.clusters = clusters::build(cx, &file.cluster, file.setup.is_some(), flags)?;
    let (iterations, duration) = length(file, flags)?;
    let scenario = Scenario {
        provoke: Vec::new(),
        name: file.name.as_ref().map_or_else(|| Ok(cx.source.name.clone()), name)?,
        folder: cx.source.folder.clone(),
        text: cx.source.text.clone(),
        iterations,
        duration,
        sudo: file.sudo,
        env: env(cx, file, flags)?,
        phases: phases(cx, file)?,
        settle: settle(file.settle.as_ref().map_or(&Default::default(), |s| &s.get_ref().0))?,
        host: super::host::build(cx, file)?,
        allow: file.allow.iter().map(|rule| allow::rule(cx, rule)).collect::<Result<_, _>>()?,
        log: super::log::rules(cx, &file.log)?,
        on_anomaly: allow::on_anomaly(&file.on_anomaly, flags.on_anomaly)?,
        collect: super::collect::build(cx, &file.collect)?,
        gauges: super::gauge::build(cx, &file.gauge)?,
        notify: file.notify.as_ref().map(|table| super::notify::build(cx, &table.0)).transpose()?,
        follow_pods: super::collect::follow_pods(file),
        redact: super::redact::settings(file.redact.as_ref(), flags.no_redact)?,
        clusters: std::mem::take(&mut cx.clusters),
    };
    Ok(Scenario { provoke: super::provoke::build(&scenario, &file.provoke)?, ..scenario })
}

/// A name that reports can show on one line.
pub fn name(name: &Spanned<String>) -> Result<String, Problem> {
    let text = name.get_ref().trim();
    if text.is_empty() || text.contains(char::is_control) {
        return Err(Problem::at(name.span(), "a name must be one line of text, and not empty"));
    }
    Ok(text.into())
}

/// A time limit, which cannot be zero.
pub fn limit(time: &Key<Time>) -> Result<Option<Duration>, Problem> {
    match time {
        Some(time) if time.get_ref().0.is_zero() => Err(zero_limit(time.span())),
        _ => Ok(time.as_ref().map(|time| time.get_ref().0)),
    }
}

fn zero_limit(span: Span) -> Problem {
    Problem::at(span, "this limit must be longer than zero").help("raise it, or remove the key")
}

fn length(
    file: &raw::Scenario,
    flags: &Overrides,
) -> Result<(Option<u64>, Option<Duration>), Problem> {
    if let Some(count) = file.iterations.as_ref().filter(|count| *count.get_ref() < 1) {
        return Err(Problem::at(count.span(), "`iterations` must be at least 1")
            .help("to run for a length of time, remove it and set `duration`"));
    }
    if flags.iterations == Some(0) {
        return Err(Problem::new("--iterations must be at least 1"));
    }
    if flags.duration.is_some_and(|duration| duration.is_zero()) {
        return Err(Problem::new("--duration must be longer than zero"));
    }
    let count = flags.iterations.or(file.iterations.as_ref().map(|n| n.get_ref().unsigned_abs()));
    let duration = flags.duration.or(limit(&file.duration)?);
    let default = flags.default_iterations.unwrap_or(DEFAULT_ITERATIONS);
    Ok((count.or(duration.is_none().then_some(default)), duration))
}

fn env(
    cx: &mut Context,
    file: &raw::Scenario,
    flags: &Overrides,
) -> Result<BTreeMap<String, String>, Problem> {
    let mut env = BTreeMap::new();
    for (name, value) in &file.env {
        values::check_variable(name.get_ref(), &value.0)
            .map_err(|message| Problem::at(name.span(), message))?;
        env.insert(name.get_ref().clone(), value.0.clone());
    }
    env.extend(flags.env.iter().cloned());
    if env.contains_key("KUBECONFIG") && !cx.clusters.is_empty() {
        let problem = Problem::new("the variable KUBECONFIG does not choose the observed cluster");
        cx.warnings.push(problem.help("set `kubeconfig` under [cluster], or pass --kubeconfig"));
    }
    Ok(env)
}

fn phases(cx: &mut Context, file: &raw::Scenario) -> Result<BTreeMap<Phase, PhaseSpec>, Problem> {
    let in_running_order = [
        (Phase::Setup, &file.setup),
        (Phase::Up, &file.up),
        (Phase::Test, &file.test),
        (Phase::Down, &file.down),
        (Phase::Reset, &file.reset),
        (Phase::Teardown, &file.teardown),
    ];
    let mut phases = BTreeMap::new();
    for (phase, table) in in_running_order {
        if let Some(table) = table {
            phases.insert(phase, phase_spec(cx, &table.get_ref().0, table.span())?);
        } else if matches!(phase, Phase::Up | Phase::Down) {
            return Err(Problem::new(format!("the scenario has no [{phase}]")).help(format!(
                "add a [{phase}] table with a line such as run = \"./{phase}.sh\""
            )));
        }
    }
    super::service::check_stops(cx)?;
    Ok(phases)
}

fn phase_spec(cx: &mut Context, phase: &raw::Phase, span: Span) -> Result<PhaseSpec, Problem> {
    let timeout = limit(&phase.timeout)?.unwrap_or(DEFAULT_PHASE_TIMEOUT);
    let slow = phase.slow.as_ref().map_or(Slow::Learned, |slow| *slow.get_ref());
    if let (Slow::After(after), Some(key)) = (slow, &phase.slow) {
        if after.is_zero() {
            return Err(zero_limit(key.span()).help("slow = false turns it off"));
        }
        if after >= timeout {
            let timeout = humantime::format_duration(timeout);
            let message = format!("`slow` is never reached: the phase times out after {timeout}");
            cx.warnings.push(Problem::at(key.span(), message).help("lower it, or raise `timeout`"));
        }
    }
    Ok(PhaseSpec { steps: steps::build(cx, phase, span)?, timeout, slow })
}

fn settle(table: &raw::Settle) -> Result<Settle, Problem> {
    let timeout = limit(&table.timeout)?.unwrap_or(DEFAULT_SETTLE_TIMEOUT);
    let quiet = table.quiet.as_ref().map_or(DEFAULT_QUIET.min(timeout), |quiet| quiet.get_ref().0);
    match &table.quiet {
        Some(key) if quiet > timeout => {
            let timeout = humantime::format_duration(timeout);
            Err(Problem::at(key.span(), format!("`quiet` is longer than the timeout of {timeout}"))
                .help("lower it, or raise `timeout` under [settle]"))
        }
        _ => Ok(Settle { timeout, quiet }),
    }
}
