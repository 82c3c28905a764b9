//! Reads one container's log, across its restarts and broken connections.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, SecondsFormat, Utc};
use http_body_util::BodyExt;
use serde_json::Value;
use soakloop_reports::model::Id;
use soakloop_reports::model::json::items;
use tokio::sync::watch;
use tokio::time::timeout;

use super::stamps::Stamps;
use super::streams::{MOST_STREAMS, Streams};
use crate::cluster::{Api, ApiError, escape};
use crate::judge::stable;
use crate::keeper::Output;

/// The pauses between requests for one log. They are those of client-go's reflector.
const FIRST_PAUSE: Duration = Duration::from_millis(800);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// What a pod's status says of a container.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Status {
    pub running: bool,
    pub restarts: u64,
}

/// The entries for all of a pod's containers in its status.
pub fn container_statuses(pod: &Value) -> impl Iterator<Item = &Value> {
    let keys = ["initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses"];
    keys.into_iter().flat_map(|key| items(&pod["status"][key]))
}

/// Where a container's log is read. More parameters may follow after `&`.
pub fn log_url(pod: &Id, container: &str) -> String {
    let [namespace, pod, container] =
        [pod.namespace.as_deref().unwrap_or_default(), &pod.name, container].map(escape);
    format!("/api/v1/namespaces/{namespace}/pods/{pod}/log?container={container}")
}

pub struct Container {
    pub streams: Arc<Streams>,
    pub api: Api,
    pub pod: Id,
    pub name: String,
    pub output: Box<dyn Output>,
    /// Only later lines are wanted.
    pub since: Option<DateTime<Utc>>,
}

impl Container {
    /// Returns when the pod is gone and its last stream has ended.
    pub async fn follow(mut self, mut status: watch::Receiver<Status>) {
        let (mut restarts, mut pause, mut was_read) = (0, FIRST_PAUSE, false);
        loop {
            let now = *status.borrow_and_update();
            if std::mem::replace(&mut restarts, now.restarts) < now.restarts {
                // This gets what was printed before a crash, unless the kubelet has removed it.
                let _ = self.read("previous=true").await;
            }
            let read = self.read("follow=true").await;
            match &read {
                Ok(_) => was_read = true,
                Err(error) if error.code() == Some(404) && was_read => {}
                Err(_) if !self.streams.has_rule(&self.pod) => {}
                Err(error) => self.note_unread(error),
            }
            let is_gone = if read.map_or(true, |resumable| resumable && now.running) {
                matches!(timeout(pause, status.changed()).await, Ok(Err(_)))
            } else {
                status.wait_for(|status| status.restarts > restarts).await.is_err()
            };
            if is_gone {
                return;
            }
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    /// Passes on one response, and says whether another could go on where it ended.
    async fn read(&mut self, query: &str) -> Result<bool, ApiError> {
        let streams = Arc::clone(&self.streams);
        if streams.permits.available_permits() == 0 && streams.has_rule(&self.pod) {
            let text = format!(
                "log rules follow at most {MOST_STREAMS} containers at once, so {} and later pods must wait; name fewer pods in `source`",
                self.pod
            );
            streams.note(String::new(), text);
        }
        let _stream = streams.permits.acquire().await;
        let mut body = self.api.stream(&self.url(query)).await?;
        let mut stamps = Stamps::after(self.since);
        let mut broken = None;
        while let Some(frame) = body.frame().await {
            match frame.map(|frame| frame.into_data().unwrap_or_default()) {
                Ok(bytes) => self.output.write(&stamps.strip(&bytes)),
                Err(error) => {
                    broken = Some(ApiError::Unreachable(error.to_string()));
                    break;
                }
            }
        }
        self.output.write(stamps.ending());
        self.output.flush();
        self.since = stamps.latest;
        broken.map_or(Ok(!stamps.unstamped), Err)
    }

    fn url(&self, query: &str) -> String {
        let since = self.since.map(|time| time.to_rfc3339_opts(SecondsFormat::Secs, true));
        let since = since.map(|time| format!("&sinceTime={time}")).unwrap_or_default();
        format!("{}&timestamps=true&{query}{since}", log_url(&self.pod, &self.name))
    }

    fn note_unread(&self, error: &ApiError) {
        let text =
            format!("log rules cannot read container {} of {}: {error}", self.name, self.pod);
        self.streams.note(stable(&self.pod.to_string()), text);
    }
}
