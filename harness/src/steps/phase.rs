//! A phase: its limits, and its steps in order.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use soakloop_reports::model::{Outcome, Phase};

use super::job::Job;
use super::kind::Site;
use super::work::{Chosen, KEYS, RawPhase, RawStep, Work};
use crate::cluster::ApiError;
use crate::journal::{Progress, TimedOut};
use crate::process::own_trouble;
use crate::settings::{Checked, Context, Problem, Service, Slow, Span};
use crate::settings::{Key, limit, plain_name, zero_limit};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// A scenario's phases: always `up` and `down`, and never `settle`.
pub type Phases = BTreeMap<Phase, PhaseSpec>;

/// One of the scenario's phases.
#[derive(Clone, Debug)]
pub struct PhaseSpec {
    /// Never empty.
    pub steps: Vec<Step>,
    pub timeout: Duration,
    pub slow: Slow,
}

/// One timed part of a phase.
#[derive(Clone, Debug)]
pub struct Step {
    /// Unique in its phase. Absent when the phase has no list of steps.
    pub name: Option<String>,
    /// The position in the scenario of the cluster that it acts on.
    pub cluster: usize,
    pub work: Work,
}

/// How a phase's steps ended by themselves.
pub struct Ended {
    pub at: Instant,
    pub fault: Option<Fault>,
}

/// Why a phase did not pass.
pub struct Fault {
    pub is_timeout: bool,
    pub step: Option<String>,
    pub why: String,
}

/// The service of each `start` step, with its phase and its cluster's position.
pub fn services(phases: &Phases) -> impl Iterator<Item = (Phase, usize, &Service)> {
    let steps =
        phases.iter().flat_map(|(phase, spec)| spec.steps.iter().map(|step| (*phase, step)));
    steps.filter_map(|(phase, step)| {
        let Work::Start(start) = &step.work else { return None };
        Some((phase, step.cluster, &start.0))
    })
}

impl PhaseSpec {
    pub fn parse(cx: &mut Context, phase: &RawPhase, span: Span) -> Checked<Self> {
        let timeout = cx.timeout.or(limit(&phase.timeout)?).unwrap_or(DEFAULT_TIMEOUT);
        let slow = phase.slow.as_deref().copied().unwrap_or(Slow::Learned);
        if let (Slow::After(after), Some(key)) = (slow, &phase.slow) {
            if after.is_zero() {
                return Err(zero_limit(key.span()).help("slow = false turns it off"));
            }
            if after >= timeout {
                let timeout = humantime::format_duration(timeout);
                let message =
                    format!("`slow` is never reached: the phase times out after {timeout}");
                cx.warnings.push(key.problem(message).help("lower it, or raise `timeout`"));
            }
        }
        Ok(Self { steps: steps(cx, phase, span)?, timeout, slow })
    }

    /// Runs the steps until one fails.
    pub async fn run(&self, job: &Job) -> Ended {
        let mut at = Instant::now();
        for (position, step) in self.steps.iter().enumerate() {
            let progress = &Progress::default();
            {
                let mut status = job.status.lock();
                status.step = step.name.clone().map(|name| (name, Instant::now()));
                status.progress = progress.clone();
                status.step_from = job.log_length();
                if position == 0 {
                    status.attempt_from = status.step_from;
                }
            }
            let result = step.work.act(&Site { job, cluster: step.cluster, progress }).await;
            at = result.as_ref().map_or_else(|_| Instant::now(), |at| *at);
            job.services.catch_up().await;
            if let Err(error) = result {
                let is_timeout = error.is::<TimedOut>();
                if is_unserved(&error) && !job.clusters[step.cluster].comes_and_goes() {
                    own_trouble::report(format!(
                        "{} could not use its cluster: {error:#}",
                        job.phase
                    ));
                }
                job.end_step(if is_timeout { Outcome::Timeout } else { Outcome::Failed }, at);
                let fault =
                    Fault { is_timeout, step: step.name.clone(), why: format!("{error:#}") };
                return Ended { at, fault: Some(fault) };
            }
            job.end_step(Outcome::Ok, at);
        }
        Ended { at, fault: None }
    }
}

/// Whether one of soakloop's own requests went unanswered, or was turned away whatever it asked for.
fn is_unserved(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<ApiError>());
    causes.any(|cause| matches!(cause.code(), None | Some(401 | 429)))
}

fn steps(cx: &mut Context, phase: &RawPhase, span: Span) -> Checked<Vec<Step>> {
    let own = phase.own_step();
    let Some(list) = &phase.steps else { return Ok(vec![step(cx, &own, span)?]) };
    let place = |name, key: &Key<String>| key.as_ref().map(|key| (name, key.span()));
    let stray = place("namespace", &own.namespace).or(place("cluster", &own.cluster));
    if let Some((key, span)) = stray.or(own.kinds().last().map(|kind| (kind.key, kind.span))) {
        return Err(Problem::at(span, format!("a phase with `steps` cannot also have `{key}`"))
            .help("move it into a step"));
    }
    if list.is_empty() {
        return Err(list.problem("`steps` is empty").help("add a step"));
    }
    let mut taken = BTreeSet::new();
    for name in list.iter().filter_map(|table| table.name.as_ref()) {
        if !taken.insert(plain_name(name)?) {
            return Err(name.duplicate("steps of this phase", name));
        }
    }
    let (mut steps, mut numbers) = (Vec::new(), BTreeMap::new());
    for table in list.get_ref() {
        let name = match &table.name {
            Some(name) => plain_name(name)?,
            None => {
                let kind = kind(table, table.span())?.key;
                unused_name(kind, numbers.entry(kind).or_default(), &mut taken)
            }
        };
        steps.push(Step { name: Some(name), ..step(cx, table, table.span())? });
    }
    Ok(steps)
}

/// The next free name of `kind`, `kind-2`, `kind-3` and so on; `number` is the last one tried.
fn unused_name(kind: &str, number: &mut usize, taken: &mut BTreeSet<String>) -> String {
    loop {
        *number += 1;
        let name = if *number == 1 { kind.to_owned() } else { format!("{kind}-{number}") };
        if taken.insert(name.clone()) {
            return name;
        }
    }
}

/// The one kind that a step has.
fn kind(step: &RawStep, span: Span) -> Checked<Chosen<'_>> {
    let mut kinds = step.kinds();
    match (kinds.next(), kinds.next()) {
        (Some(kind), None) => Ok(kind),
        (Some(Chosen { key: first, .. }), Some(Chosen { key: second, span, .. })) => {
            Err(Problem::at(span, format!("one step cannot have both `{first}` and `{second}`"))
                .help("give each a step of its own, under a header such as [[up.steps]]"))
        }
        (None, _) => Err(Problem::at(span, "there is nothing to do here")
            .help(format!("add one of: {}", KEYS.join(", ")))),
    }
}

fn step(cx: &mut Context, step: &RawStep, span: Span) -> Checked<Step> {
    let Chosen { key: kind, span, is_local, parse } = kind(step, span)?;
    if !is_local && cx.clusters.is_empty() {
        return Err(Problem::at(span, format!("`{kind}` needs a cluster, and there is none"))
            .help("add a [cluster] table with `embedded = true` or a `context`"));
    }
    let cluster =
        step.cluster.as_ref().map_or(Ok(0), |name| name.position("cluster", &cx.clusters));
    let help = "add a [cluster] table with this `name`";
    let cluster = cluster.map_err(|problem| problem.help_if(cx.clusters.is_empty(), help))?;
    if let Some(key) = step.namespace.as_ref().filter(|_| is_local) {
        let problem = key.problem(format!("`namespace` has no effect on `{kind}`"));
        return Err(problem.help("name the namespace in the command"));
    }
    Ok(Step { name: None, cluster, work: parse(cx)? })
}
