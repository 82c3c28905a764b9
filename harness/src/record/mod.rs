//! Records every change of an iteration, with its time, phase and writer.

mod audit;
pub mod playback;
mod requests;
mod retention;
mod writer;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use parking_lot::{Mutex, MutexGuard};
use soakloop_reports::model::{Finding, Id, Phase, Record, Writer};

use self::audit::{AuditLogReader, Request, Status, Target};
use self::requests::UnmatchedRequests;
use self::retention::KeptHistories;
use self::writer::HistoryWriter;
use crate::cluster::Kind;
use crate::judge::{self, AttributedChange, Attribution, IterationHistory, KindKey};
use crate::observe::{Change, Feed, Update};
use crate::process::blocking;
use crate::redact::Redactor;

/// A watch can deliver a change before the API server has logged its request.
const AUDIT_LAG: Duration = Duration::from_millis(300);

/// How far a request's time may lie after the moment that its change was seen, and how far before.
const AUDIT_SKEW: TimeDelta = TimeDelta::seconds(1);
const AUDIT_AGE: TimeDelta = TimeDelta::seconds(60);

/// What the recorder reports to the loop.
pub enum Report {
    Found(Box<Finding>),
    CannotWrite(String),
}

/// Records while an iteration is open. Clones share it.
#[derive(Clone)]
pub struct Recorder(Arc<Mutex<RecorderState>>);

struct RecorderState {
    feed: Feed,
    redactor: Redactor,
    report: Box<dyn Fn(Report) + Send>,
    history: IterationHistory,
    kinds: HashMap<KindKey, Kind>,
    audits: HashMap<Arc<str>, (AuditLogReader, UnmatchedRequests)>,
    /// The clusters whose writers are named after their pods' workloads.
    with_workloads: HashSet<Arc<str>>,
    /// The first name that each client had in this iteration. A delete, for one, has no field manager.
    client_names: HashMap<(String, String), String>,
    output: Option<HistoryWriter>,
    phases: Vec<(DateTime<Utc>, Phase)>,
    /// By variant.
    kept: HashMap<Option<String>, KeptHistories>,
}

impl Recorder {
    pub fn start(feed: Feed, redactor: Redactor, report: impl Fn(Report) + Send + 'static) -> Self {
        let state = RecorderState {
            feed: feed.clone(),
            redactor,
            report: Box::new(report),
            history: IterationHistory::default(),
            kinds: HashMap::new(),
            audits: HashMap::new(),
            with_workloads: HashSet::new(),
            client_names: HashMap::new(),
            output: None,
            phases: Vec::new(),
            kept: HashMap::new(),
        };
        let recorder = Self(Arc::new(Mutex::new(state)));
        tokio::spawn(record_in_background(feed, Arc::downgrade(&recorder.0)));
        recorder
    }

    /// Takes a cluster's writers from its audit log, from now on.
    pub fn follow_audit_log(&self, source: &str, path: &Path) -> std::io::Result<()> {
        let reader = AuditLogReader::open(path)?;
        self.state().audits.insert(source.into(), (reader, UnmatchedRequests::default()));
        Ok(())
    }

    /// Has what a pod of this cluster writes attributed to its workload.
    pub fn name_workloads(&self, source: &str) {
        self.state().with_workloads.insert(source.into());
    }

    /// Starts an iteration, whose history goes into `folder`.
    pub fn begin(&self, iteration: u64, folder: PathBuf) {
        let state = &mut *self.state();
        state.record_until(state.feed.now());
        state.feed.set_clock();
        state.history.begin(iteration, state.audits.keys().cloned());
        state.client_names.clear();
        state.phases.clear();
        state.output = Some(HistoryWriter::new(folder));
    }

    pub fn enter(&self, phase: Phase) {
        let state = &mut *self.state();
        state.feed.begin_phase();
        let at = state.feed.now();
        if let Some(output) = &mut state.output {
            output.push(&Record::Phase { at, phase });
            state.phases.push((at, phase));
        }
    }

    /// Records all that has been seen, and gives `work` the iteration's history.
    pub fn with_history<T>(&self, work: impl FnOnce(&mut IterationHistory) -> T) -> T {
        let mut state = self.state();
        state.record_until(DateTime::<Utc>::MAX_UTC);
        work(&mut state.history)
    }

    /// Gives `work` the history as far as it is recorded, which may be some tenths of a second behind.
    pub fn peek<T>(&self, work: impl FnOnce(&mut IterationHistory) -> T) -> T {
        work(&mut self.state().history)
    }

    pub fn end(&self, variant: Option<String>, has_findings: bool) {
        let state = &mut *self.state();
        state.record_until(state.feed.now());
        if let Some(output) = state.output.take() {
            state.kept.entry(variant).or_default().add(output.folder, has_findings);
        }
    }

    fn state(&self) -> MutexGuard<'_, RecorderState> {
        // The background task holds the lock while it writes a batch.
        self.0.try_lock().unwrap_or_else(|| blocking(|| self.0.lock()))
    }
}

/// Sleeps while there is nothing to do, and ends with the recorder.
async fn record_in_background(feed: Feed, state: Weak<Mutex<RecorderState>>) {
    let mut waiting = false;
    loop {
        if !waiting {
            feed.wait_for_updates().await;
        }
        tokio::time::sleep(AUDIT_LAG).await;
        let Some(recorder) = state.upgrade().map(Recorder) else { return };
        let batch = tokio::task::spawn_blocking(move || {
            let state = &mut *recorder.state();
            state.record_until(state.feed.now() - AUDIT_LAG);
            state.history.is_waiting()
        });
        waiting = batch.await.unwrap_or(false);
    }
}

impl RecorderState {
    fn record_until(&mut self, until: DateTime<Utc>) {
        let updates = self.feed.take_updates(until);
        if updates.is_empty() && self.kinds.is_empty() {
            return;
        }
        blocking(|| {
            self.read_audit_logs();
            updates.into_iter().for_each(|(at, update)| self.record(at, update));
            self.audits.values_mut().for_each(|(_, requests)| requests.forget_old(Utc::now()));
            for finding in self.history.due(until) {
                (self.report)(Report::Found(Box::new(finding)));
            }
            if let Some(Err(error)) = self.output.as_mut().map(|it| it.write(&self.redactor)) {
                let text = format!("cannot write the iteration's history: {error}");
                (self.report)(Report::CannotWrite(text));
            }
        });
    }

    fn read_audit_logs(&mut self) {
        let Self { audits, output, history, kinds, .. } = self;
        for (source, (reader, requests)) in audits {
            let read = reader.read(|line| {
                let Some(output) = output.as_mut() else { return };
                let request = match Request::parse(line) {
                    Ok(Some(request)) => request,
                    Ok(None) => return,
                    // It may have told of a delete, so it is no longer known that nothing tried one.
                    Err(_) => return history.note_gap(),
                };
                output.push_request(&request);
                let Status { code, message } = &request.response_status;
                if (200..300).contains(code) {
                    requests.add(request);
                } else if *code != 404
                    && request.verb == "delete"
                    && let Some(id) = target_id(source, &request.object_ref, kinds)
                {
                    let who = request.writer().name;
                    let what = format!("{who} tried to delete it and got {code} {message}");
                    history.note_refused_delete(id, what);
                }
            });
            if let Err(error) = read {
                tracing::warn!("cannot read the audit log of {source}: {error}");
                history.note_gap();
            }
        }
    }

    fn record(&mut self, at: DateTime<Utc>, update: Update) {
        match update {
            Update::Following { source, kind, namespace, existing } => {
                existing.iter().for_each(|object| self.history.see_existing(object));
                let key = (source, Arc::clone(&kind.group), Arc::clone(&kind.kind));
                self.history.follows(key.clone(), namespace, at);
                self.kinds.insert(key, kind);
            }
            Update::Gap { source, kind, reason } => {
                self.history.note_gap();
                if kind.is_none() {
                    self.history.forget(&source);
                }
                let (source, kind) = (Some(source.to_string()), kind.as_deref().map(str::to_owned));
                let gap = Record::Gap { at, source, kind, reason };
                self.output.iter_mut().for_each(|output| output.push(&gap));
            }
            Update::Change(change) if self.output.is_none() || self.phases.is_empty() => {
                self.history.set_state(&change.id, change.after.as_ref())
            }
            Update::Change(change) => match (&change.before, &change.after) {
                // The list that follows a gap may find that another object has taken the name.
                (Some(before), Some(after)) if before.uid != after.uid => {
                    let Change { at, id, before, after } = change;
                    self.record_change(Change { at, id: id.clone(), before, after: None });
                    self.record_change(Change { at, id, before: None, after });
                }
                _ => self.record_change(change),
            },
        }
    }

    fn writer_of(&mut self, source: &str, request: &Request) -> Writer {
        let pod = request.pod().filter(|_| self.with_workloads.contains(source));
        let Some((namespace, pod)) = pod else {
            let writer = request.writer();
            let Some(client) = request.client() else { return writer };
            let name = self.client_names.entry(client).or_insert(writer.name).clone();
            return Writer { name, ..writer };
        };
        let workload = self.history.workload_of(source, namespace, pod);
        Writer { name: workload.map_or(pod.to_owned(), |it| it.name), ..request.writer() }
    }

    fn record_change(&mut self, change: Change) {
        let id = &change.id;
        let key = (Arc::clone(&id.source), Arc::clone(&id.group), Arc::clone(&id.kind));
        let audit = self.audits.get_mut(&id.source).zip(self.kinds.get(&key));
        let request = audit.and_then(|((_, requests), kind)| requests.take(&change, &kind.plural));
        // The request's time is the more exact, unless the server's clock is far from this machine's.
        let received = request.as_ref().map(|request| request.request_received_timestamp);
        let at = received
            .filter(|at| (-AUDIT_SKEW..AUDIT_AGE).contains(&(change.at - *at)))
            .unwrap_or(change.at);
        let writer: Option<Writer> = request
            .map(|request| self.writer_of(&id.source, &request))
            .or_else(|| judge::managed_writer(change.before.as_deref(), change.after.as_deref()?));
        let current = self.phases.iter().rfind(|(began, _)| *began <= at);
        let Some(&(phase_began, phase)) = current.or(self.phases.first()) else { return };
        let made = Attribution { at, phase, phase_began, writer };
        let attributed = AttributedChange { made, before: change.before, after: change.after };
        self.output
            .iter_mut()
            .for_each(|output| output.push_change(id, self.kinds.get(&key), &attributed));
        if id.is("", "Event") {
            attributed.after.iter().for_each(|event| self.history.see_event(event));
        } else if let Some(finding) = self.history.see(&attributed) {
            (self.report)(Report::Found(Box::new(finding)));
        }
    }
}

/// The object that a request names, if its kind is followed.
fn target_id(source: &str, to: &Target, kinds: &HashMap<KindKey, Kind>) -> Option<Id> {
    let (_, kind) = kinds.iter().find(|((of, group, _), kind)| {
        **of == *source && **group == *to.api_group && kind.plural == to.resource
    })?;
    let namespace = Some(to.namespace.as_str()).filter(|name| !name.is_empty());
    Some(Id::new(source, &kind.group, &kind.kind, namespace, &to.name))
}
