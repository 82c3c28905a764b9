//! Follows phase times and gauges over the iterations, and finds those that climb.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use futures::future::join_all;
use soakloop_reports::model::text::{amount, seconds};
use soakloop_reports::model::{Event, Finding, FindingType, Phase};
use soakloop_reports::stats::{Climb, Trend};

use super::Runner;
use super::machine::Input;
use crate::{gauges, judge};

/// Starting a process varies by this much with the machine's load.
const LEAST_DRIFT_S: f64 = 0.05;

/// Each series is reported once. After that its trend is `None`.
#[derive(Default)]
pub struct Climbs {
    phases: BTreeMap<Phase, Option<Trend>>,
    gauges: HashMap<String, Option<Trend>>,
    /// The gauges whose latest reading failed.
    unread: HashSet<String>,
    /// What is raised at the end of the iteration.
    due: Vec<Finding>,
}

impl Climbs {
    /// Adds the duration of a phase that passed.
    pub fn time(&mut self, phase: Phase, took: Duration) {
        let trend = self.phases.entry(phase).or_insert_with(|| Some(Trend::new(LEAST_DRIFT_S)));
        if let Some(climb) = add(trend, took.as_secs_f64()) {
            let message = format!("takes {} longer each iteration", fine_seconds(climb.slope()));
            self.due.push(Finding::new(
                FindingType::Drift,
                phase,
                message + &course(climb, seconds),
            ));
        }
    }

    /// Drops what is due, when it was raised before a resume.
    pub fn dismiss(&mut self) {
        self.due.clear();
    }

    pub fn gauge(&mut self, name: &str, value: f64, floor: f64) {
        self.unread.remove(name);
        let trend = self.gauges.entry(name.to_owned()).or_insert_with(|| Some(Trend::new(floor)));
        if let Some(climb) = add(trend, value) {
            let words = |value| amount(name, value);
            let message = format!("grows by {} each iteration", words(climb.slope()));
            self.due.push(about_gauge(FindingType::Growth, name, message + &course(climb, words)));
        }
    }
}

fn add(trend: &mut Option<Trend>, value: f64) -> Option<Climb> {
    trend.as_mut()?.add(value).inspect(|_| *trend = None)
}

fn course(climb: Climb, words: impl Fn(f64) -> String) -> String {
    format!(": from {} to {} over {} iterations", words(climb.from), words(climb.to), climb.over)
}

fn fine_seconds(value: f64) -> String {
    if value < 0.01 { format!("{} ms", amount("", value * 1e3)) } else { seconds(value) }
}

/// A gauge's name is the user's choice, so all of it belongs in the signature.
fn about_gauge(type_: FindingType, name: &str, message: String) -> Finding {
    let mut finding = Finding::new(type_, Phase::Settle, message).about(&gauges::id(name));
    finding.signature = judge::signature(&finding, Some(name));
    finding.allow = Some(judge::rule_for(&finding));
    finding
}

impl Runner {
    /// Reads the gauges, and returns the findings about them and about phase times.
    pub(super) async fn measure(&mut self) -> Vec<Finding> {
        let mut values = BTreeMap::new();
        for (service, keepers) in self.services.running() {
            for (what, value) in gauges::usage(&keepers) {
                let name = format!("{service}/{what}");
                self.climbs.gauge(&name, value, gauges::floor(what));
                values.insert(name, value);
            }
        }
        for (name, reading) in self.read_gauges().await {
            match reading {
                Ok(value) => {
                    self.climbs.gauge(&name, value, 0.0);
                    values.insert(name, value);
                }
                Err(why) => self.cannot_read(name, why),
            }
        }
        if let Some(iteration) = self.machine.iteration().filter(|_| !values.is_empty()) {
            self.journal.emit(Event::Measured { iteration, gauges: values });
        }
        std::mem::take(&mut self.climbs.due)
    }

    async fn read_gauges(&self) -> Vec<(String, Result<f64, String>)> {
        if self.scenario.gauges.is_empty() {
            return Vec::new();
        }
        let mut shell = self.shell();
        let iteration = self.machine.iteration().unwrap_or(0).to_string();
        shell.env.insert("SOAKLOOP_ITERATION".into(), iteration.into());
        let api = self.clusters.first().and_then(|first| Some(&first.as_ref()?.connection.api));
        let readings = self
            .scenario
            .gauges
            .iter()
            .map(async |gauge| (gauge.name.clone(), gauges::read(gauge, &shell, api).await));
        tokio::select! {
            readings = join_all(readings) => readings,
            () = self.interrupt.clone().comes() => Vec::new(),
        }
    }

    /// Like any gap, it is reported when it opens and makes each iteration that has it `unknown`.
    fn cannot_read(&mut self, name: String, why: String) {
        let finding = about_gauge(FindingType::Blind, &name, why);
        if !self.judge.allows(&finding) {
            self.machine.hear(Input::Blind);
            self.climbs.due.extend(self.climbs.unread.insert(name).then_some(finding));
        }
    }
}
