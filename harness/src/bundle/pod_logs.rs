//! The logs of the pods that exist at a capture, and of those that were followed until they went.

use std::collections::{HashMap, HashSet};
use std::io;
use std::time::Duration;

use futures::{StreamExt, stream};
use soakloop_reports::model::{Id, Resource};
use tokio::time::{Instant, timeout_at};

use super::Section;
use super::archive::{Archive, FILE_LIMIT};
use crate::logs::{SavedLog, container_statuses, log_url};
use crate::process::blocking;

/// troubleshoot's default.
const TAIL_LINES: usize = 10_000;

const PARALLEL: usize = 8;

/// The time for all of a cluster's logs. The newest pods come first, being the iteration's own.
const BUDGET: Duration = Duration::from_secs(30);

pub async fn collect(
    archive: &mut Archive<'_>,
    section: &Section<'_>,
    saved: &[SavedLog],
) -> io::Result<()> {
    let Section { root, cluster, contents } = section;
    let folder = format!("{root}cluster-resources/pods/logs");
    let mut pods: Vec<_> = contents.objects().filter(|object| object.id.is("", "Pod")).collect();
    let saved: Vec<_> = saved.iter().filter(|log| *log.pod.source == cluster.name).collect();
    let uids = saved.iter().map(|log| (&log.pod, &log.uid));
    let latest: HashMap<_, _> = uids.chain(pods.iter().map(|pod| (&pod.id, &pod.uid))).collect();
    pods.retain(|_| contents.is_live());
    let readable: HashSet<_> = pods.iter().map(|pod| &pod.uid).collect();
    for log in saved.iter().filter(|log| !readable.contains(&log.uid)) {
        // The latest pod of a name gets its folder. Earlier ones get their uid added.
        let uid = log.uid.as_ref().filter(|_| latest.get(&log.pod) != Some(&&log.uid));
        let uid = uid.map(|uid| format!(".{uid}")).unwrap_or_default();
        let path = format!("{folder}/{}{uid}/{}.log", pod_folder(&log.pod), log.container);
        archive.text(&path, blocking(|| log.read()))?;
    }

    pods.sort_by_key(|pod| std::cmp::Reverse(pod.created));
    let wanted: Vec<(String, String)> = pods.into_iter().flat_map(|pod| logs_of(pod)).collect();
    let (api, deadline) = (&cluster.api, Instant::now() + BUDGET);
    let mut logs =
        stream::iter(wanted)
            .map(|(file, url)| async move {
                (file, timeout_at(deadline, api.get_as(&url, "*/*")).await)
            })
            .buffer_unordered(PARALLEL);
    while let Some((file, log)) = logs.next().await {
        let path = format!("{folder}/{file}");
        match log {
            Ok(Ok(bytes)) => archive.text(&path, bytes)?,
            Ok(Err(error)) => archive.problem(&path, error),
            Err(_) => {
                let why = "this and the logs of older pods did not come within";
                archive.problem(&path, format!("{why} {} s", BUDGET.as_secs()));
                break;
            }
        }
    }
    Ok(())
}

fn pod_folder(pod: &Id) -> String {
    format!("{}/{}", pod.namespace.as_deref().unwrap_or_default(), pod.name)
}

/// The file name and URL of each log that a pod has.
fn logs_of(pod: &Resource) -> Vec<(String, String)> {
    let mut logs = Vec::new();
    for container in container_statuses(&pod.value()) {
        let name = container["name"].as_str().unwrap_or_default();
        let stem = format!("{}/{name}", pod_folder(&pod.id));
        let url =
            log_url(&pod.id, name) + &format!("&tailLines={TAIL_LINES}&limitBytes={FILE_LIMIT}");
        let has_ended_before = container["lastState"]["terminated"].is_object();
        if has_ended_before {
            logs.push((format!("{stem}-previous.log"), format!("{url}&previous=true")));
        }
        // A container that was seen waiting may have crashed again since. The kubelet then
        // removes the previous log, and only the current one holds the crash.
        if has_ended_before || container["state"]["waiting"].is_null() {
            logs.push((format!("{stem}.log"), url));
        }
    }
    logs
}
