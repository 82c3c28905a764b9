//! Passes a watch's events on: at once, late or never.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use http::{Response, header};
use http_body_util::BodyExt;
use soakloop_reports::model::text::count;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::rule::Fate;
use super::rules::Rules;
use super::wire::Frames;
use crate::provoke::motion::Moving;
use crate::provoke::traffic::{Change, What};
use crate::provoke::{Call, LONGEST};

/// How many events of a lagging watch wait here before the server is made to.
const BACKLOG: usize = 4096;

/// A watch whose events never pause is withheld for this many times its `time`.
const LONGEST_STALL: u32 = 10;

/// An event on its way to the client.
struct Piece {
    due: Instant,
    bytes: Bytes,
    change: Option<Change>,
    _late: Option<Moving>,
}

struct Watch {
    body: kube::client::Body,
    frames: Frames,
    call: Call,
    rules: Arc<Rules>,
}

/// Each event is late by the lag at its arrival, so lags do not add up and the order holds.
pub fn relay(
    response: Response<kube::client::Body>,
    call: Call,
    rules: Arc<Rules>,
) -> Response<Body> {
    let (mut head, body) = response.into_parts();
    head.headers.remove(header::CONTENT_LENGTH);
    let type_ = head.headers.get(header::CONTENT_TYPE).and_then(|it| it.to_str().ok());
    let frames = Frames::new(type_.unwrap_or_default());
    let mut watch = Watch { body, frames, call: call.clone(), rules: Arc::clone(&rules) };
    let (sender, pieces) = mpsc::channel::<Piece>(BACKLOG);
    tokio::spawn(async move {
        let (call, rules) = (watch.call.clone(), Arc::clone(&watch.rules));
        tokio::select! {
            () = watch.copy(&sender) => {}
            () = rules.breaks(&call) => {}
            () = sender.closed() => {}
        }
    });
    let delivered =
        futures::stream::unfold((pieces, call, rules), async |(mut pieces, call, rules)| {
            let Piece { due, bytes, change, _late } = pieces.recv().await?;
            if due > Instant::now() {
                sleep_until(due).await;
            }
            change.into_iter().for_each(|change| rules.log.add(&call, What::Event(change)));
            Some((Ok::<_, std::io::Error>(bytes), (pieces, call, rules)))
        });
    Response::from_parts(head, Body::from_stream(delivered))
}

impl Watch {
    async fn next(&mut self) -> Option<(Bytes, Option<Change>)> {
        loop {
            if let Some(frame) = self.frames.pop() {
                return Some(frame);
            }
            self.frames.push(&self.body.frame().await?.ok()?.into_data().unwrap_or_default());
        }
    }

    async fn copy(&mut self, client: &mpsc::Sender<Piece>) {
        while let Some((bytes, change)) = self.next().await {
            let fate = change.as_ref().map(|change| self.rules.fate(&self.call, change));
            let lag = match (fate, &change) {
                (Some(Fate::Withheld { position, time }), Some(first)) => {
                    return self.stall(position, time, first.clone()).await;
                }
                (Some(Fate::Late(lag)), _) => lag,
                _ => Duration::ZERO,
            };
            let _late = (!lag.is_zero()).then(|| self.rules.motion.begin());
            let _ = client.send(Piece { due: Instant::now() + lag, bytes, change, _late }).await;
        }
    }

    /// Drops events until they pause. The watch then ends, and cannot be taken up where it was.
    async fn stall(&mut self, position: usize, time: Duration, first: Change) {
        let (_stalled, began) = (self.rules.motion.begin(), Instant::now());
        let end = began + LONGEST.min(LONGEST_STALL * time);
        let (mut missed, mut until) = (vec![first], began + time);
        while let Ok(Some((_, change))) = timeout_at(until.min(end), self.next()).await {
            until = change.as_ref().map_or(until, |_| Instant::now() + time);
            missed.extend(change);
        }
        let mut shown = Vec::from_iter(
            missed.iter().take(4).map(|it| format!("{} {}", it.type_, it.object.name)),
        );
        shown.extend((missed.len() > shown.len()).then(|| "...".to_owned()));
        let (events, resource) = (count(missed.len(), "event"), &self.call.resource);
        let words = format!(
            "withheld {events} of {resource} ({}), and expired the watch",
            shown.join(", ")
        );
        self.rules.log.add(&self.call, What::Provoked { position, words });
        self.rules
            .clients
            .expire(&self.call, missed.iter().filter_map(|it| it.object.version).max());
    }
}
