//! The flight recorder: every change of an iteration, with its time, phase and writer.

mod audit;
pub mod playback;
mod requests;
mod tape;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use parking_lot::{Mutex, MutexGuard};
use soakloop_reports::model::{Finding, Id, Phase, Record, Writer};

use self::audit::{Request, Tail};
use self::requests::Requests;
use self::tape::{Shelf, Tape};
use crate::cluster::Kind;
use crate::judge::{self, KindKey, Mark, Moment, Past};
use crate::observe::{Change, Feed, News};
use crate::redact::Redactor;

/// A watch can deliver a change before the API server has logged its request.
const AUDIT_LAG: Duration = Duration::from_millis(300);

/// How far a request's time may lie after the moment that its change was seen, and how far before.
const AUDIT_SKEW: TimeDelta = TimeDelta::seconds(1);
const AUDIT_AGE: TimeDelta = TimeDelta::seconds(60);

/// What the recorder has to tell.
pub enum Report {
    Found(Box<Finding>),
    CannotWrite(String),
}

/// Records while an iteration is open. Clones share it.
#[derive(Clone)]
pub struct Recorder(Arc<Mutex<Deck>>);

struct Deck {
    feed: Feed,
    redactor: Redactor,
    report: Box<dyn Fn(Report) + Send>,
    past: Past,
    kinds: HashMap<KindKey, Kind>,
    audits: HashMap<Arc<str>, (Tail, Requests)>,
    tape: Option<Tape>,
    phases: Vec<(DateTime<Utc>, Phase)>,
    shelf: Shelf,
}

impl Recorder {
    pub fn start(feed: Feed, redactor: Redactor, report: impl Fn(Report) + Send + 'static) -> Self {
        let deck = Deck {
            feed: feed.clone(),
            redactor,
            report: Box::new(report),
            past: Past::default(),
            kinds: HashMap::new(),
            audits: HashMap::new(),
            tape: None,
            phases: Vec::new(),
            shelf: Shelf::default(),
        };
        let recorder = Self(Arc::new(Mutex::new(deck)));
        tokio::spawn(keep_up(feed, Arc::downgrade(&recorder.0)));
        recorder
    }

    /// Takes a cluster's writers from its audit log, from now on.
    pub fn follow_audit_log(&self, source: &str, path: &Path) -> std::io::Result<()> {
        self.deck().audits.insert(source.into(), (Tail::open(path)?, Requests::default()));
        Ok(())
    }

    /// Starts an iteration, whose history goes into `folder`.
    pub fn begin(&self, folder: PathBuf) {
        let deck = &mut *self.deck();
        deck.record_until(deck.feed.now());
        deck.feed.set_clock();
        deck.past.begin(deck.audits.keys().cloned());
        deck.phases.clear();
        deck.tape = Some(Tape::new(folder));
    }

    pub fn enter(&self, phase: Phase) {
        let deck = &mut *self.deck();
        let at = deck.feed.now();
        if let Some(tape) = &mut deck.tape {
            tape.push(&Record::Phase { at, phase });
            deck.phases.push((at, phase));
        }
    }

    /// Records all that has been seen, and hands over the iteration's past.
    pub fn with_past<T>(&self, work: impl FnOnce(&mut Past) -> T) -> T {
        let mut deck = self.deck();
        deck.record_until(DateTime::<Utc>::MAX_UTC);
        work(&mut deck.past)
    }

    pub fn end(&self, has_findings: bool) {
        let deck = &mut *self.deck();
        deck.record_until(deck.feed.now());
        if let Some(tape) = deck.tape.take() {
            deck.shelf.add(tape.folder().to_owned(), has_findings);
        }
    }

    fn deck(&self) -> MutexGuard<'_, Deck> {
        self.0.lock()
    }
}

/// Sleeps while there is nothing to do, and ends with the recorder.
async fn keep_up(feed: Feed, deck: Weak<Mutex<Deck>>) {
    let mut waiting = false;
    loop {
        if !waiting {
            feed.has_news().await;
        }
        tokio::time::sleep(AUDIT_LAG).await;
        let Some(recorder) = deck.upgrade().map(Recorder) else { return };
        let batch = tokio::task::spawn_blocking(move || {
            let deck = &mut *recorder.deck();
            deck.record_until(deck.feed.now() - AUDIT_LAG);
            deck.past.is_waiting()
        });
        waiting = batch.await.unwrap_or(false);
    }
}

impl Deck {
    fn record_until(&mut self, until: DateTime<Utc>) {
        let news = self.feed.take_news(until);
        if news.is_empty() && self.kinds.is_empty() {
            return;
        }
        self.read_audit_logs();
        news.into_iter().for_each(|(at, news)| self.record(at, news));
        self.audits.values_mut().for_each(|(_, requests)| requests.forget_old(Utc::now()));
        self.past
            .due(until)
            .into_iter()
            .for_each(|finding| (self.report)(Report::Found(Box::new(finding))));
        if let Some(Err(error)) = self.tape.as_mut().map(|tape| tape.write(&self.redactor)) {
            (self.report)(Report::CannotWrite(format!(
                "cannot write the iteration's history: {error}"
            )));
        }
    }

    fn read_audit_logs(&mut self) {
        let Self { audits, tape, past, kinds, .. } = self;
        for (source, (tail, requests)) in audits {
            let read = tail.read(|line| {
                let (Some(tape), Some(request)) = (tape.as_mut(), Request::parse(line)) else {
                    return;
                };
                tape.push_request(&request);
                match request.response_status.code {
                    200..300 => requests.add(request),
                    code if code != 404 && request.verb == "delete" => {
                        let to = &request.object_ref;
                        let is_it = |((of, group, _), kind): &(&KindKey, &Kind)| {
                            of == source && **group == *to.api_group && kind.plural == to.resource
                        };
                        let Some((_, kind)) = kinds.iter().find(is_it) else { return };
                        let id = Id::new(
                            source,
                            &kind.group,
                            &kind.kind,
                            Some(to.namespace.as_str()).filter(|name| !name.is_empty()),
                            &to.name,
                        );
                        past.note_refused_delete(
                            id,
                            format!(
                                "{} tried to delete it and got {code} {}",
                                request.writer().name,
                                request.response_status.message
                            ),
                        );
                    }
                    _ => {}
                }
            });
            if let Err(error) = read {
                tracing::warn!("cannot read the audit log of {source}: {error}");
                past.note_gap();
            }
        }
    }

    fn record(&mut self, at: DateTime<Utc>, news: News) {
        match news {
            News::Following { source, kind, existing } => {
                existing.iter().for_each(|object| self.past.know(&object.id, Some(object)));
                self.past.follows(
                    Arc::clone(&source),
                    Arc::clone(&kind.group),
                    Arc::clone(&kind.kind),
                    at,
                );
                self.kinds.insert((source, Arc::clone(&kind.group), Arc::clone(&kind.kind)), kind);
            }
            News::Gap { source, kind, reason } => {
                self.past.note_gap();
                if kind.is_none() {
                    self.past.forget(&source);
                }
                let gap = Record::Gap {
                    at,
                    source: Some(source.to_string()),
                    kind: kind.as_deref().map(str::to_owned),
                    reason,
                };
                self.tape.iter_mut().for_each(|tape| tape.push(&gap));
            }
            News::Change(change) if self.tape.is_none() || self.phases.is_empty() => {
                self.past.know(&change.id, change.after.as_ref())
            }
            // A list that follows a gap may find a name in other hands.
            News::Change(Change { at, id, before: Some(before), after: Some(after) })
                if before.uid != after.uid =>
            {
                self.record_change(Change {
                    at,
                    id: id.clone(),
                    before: Some(before),
                    after: None,
                });
                self.record_change(Change { at, id, before: None, after: Some(after) });
            }
            News::Change(change) => self.record_change(change),
        }
    }

    fn record_change(&mut self, change: Change) {
        let id = &change.id;
        let kind =
            self.kinds.get(&(Arc::clone(&id.source), Arc::clone(&id.group), Arc::clone(&id.kind)));
        let request = self
            .audits
            .get_mut(&id.source)
            .zip(kind)
            .and_then(|((_, requests), kind)| requests.take(&change, &kind.plural));
        // The server's clock is the more exact, unless it is not ours.
        let received = request.as_ref().map(|request| request.request_received_timestamp);
        let at = received
            .filter(|at| (-AUDIT_SKEW..AUDIT_AGE).contains(&(change.at - *at)))
            .unwrap_or(change.at);
        let writer: Option<Writer> = request
            .map(|request| request.writer())
            .or_else(|| judge::managed_writer(change.before.as_deref(), change.after.as_deref()?));
        let Some(&(phase_began, phase)) =
            self.phases.iter().rfind(|(began, _)| *began <= at).or(self.phases.first())
        else {
            return;
        };
        let moment = Moment {
            mark: Mark { at, phase, phase_began, writer },
            before: change.before,
            after: change.after,
        };
        self.tape.iter_mut().for_each(|tape| tape.push_change(id, kind, &moment));
        if !id.is("", "Event")
            && let Some(finding) = self.past.see(&moment)
        {
            (self.report)(Report::Found(Box::new(finding)));
        }
    }
}
