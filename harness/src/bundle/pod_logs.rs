//! The logs of the pods that exist at a capture, and of those that were followed until they went.

use std::collections::{HashMap, HashSet};
use std::io;
use std::time::Duration;

use futures::{StreamExt, stream};
use soakloop_reports::model::Resource;
use tokio::time::{Instant, timeout_at};

use super::archive::{Archive, FILE_LIMIT};
use crate::cluster::{Api, escape};
use crate::logs::SavedLog;
use crate::observe::kubernetes::Contents;
use soakloop_reports::model::json::items;

/// troubleshoot's default.
const TAIL_LINES: usize = 10_000;

const PARALLEL: usize = 8;

/// The time for all of a cluster's logs. The newest pods come first, being the iteration's own.
const BUDGET: Duration = Duration::from_secs(30);

pub async fn collect<'a>(
    archive: &mut Archive<'_>,
    root: &str,
    api: &Api,
    contents: &Contents,
    saved: impl Iterator<Item = &'a SavedLog>,
) -> io::Result<()> {
    add_saved(archive, root, contents, saved)?;
    let mut pods: Vec<_> =
        contents.objects().filter(|object| object.id.is("", "Pod") && contents.is_live()).collect();
    pods.sort_by_key(|pod| std::cmp::Reverse(pod.created));
    let wanted: Vec<(String, String)> = pods.into_iter().flat_map(|pod| logs_of(pod)).collect();
    let deadline = Instant::now() + BUDGET;
    let mut logs =
        stream::iter(wanted)
            .map(|(file, url)| async move {
                (file, timeout_at(deadline, api.get_as(&url, "*/*")).await)
            })
            .buffer_unordered(PARALLEL);
    while let Some((file, log)) = logs.next().await {
        let path = format!("{root}cluster-resources/pods/logs/{file}");
        match log {
            Ok(Ok(bytes)) => archive.bytes(&path, &bytes)?,
            Ok(Err(error)) => archive.problem(&path, &error.to_string()),
            Err(_) => {
                archive.problem(
                    &path,
                    &format!(
                        "this and the logs of older pods did not come within {} s",
                        BUDGET.as_secs()
                    ),
                );
                break;
            }
        }
    }
    Ok(())
}

/// The latest holder of a name gets its folder. Earlier ones get their uid added.
fn add_saved<'a>(
    archive: &mut Archive<'_>,
    root: &str,
    contents: &Contents,
    saved: impl Iterator<Item = &'a SavedLog>,
) -> io::Result<()> {
    let pods = || contents.objects().filter(|object| object.id.is("", "Pod"));
    let readable: HashSet<_> = pods().filter(|_| contents.is_live()).map(|pod| &pod.uid).collect();
    let saved: Vec<_> = saved.collect();
    let latest: HashMap<_, _> = saved
        .iter()
        .map(|log| (&log.pod, &log.uid))
        .chain(pods().map(|pod| (&pod.id, &pod.uid)))
        .collect();
    for log in saved.iter().filter(|log| !readable.contains(&log.uid)) {
        let earlier = log
            .uid
            .as_ref()
            .filter(|_| latest.get(&log.pod) != Some(&&log.uid))
            .map(|uid| format!(".{uid}"))
            .unwrap_or_default();
        let namespace = log.pod.namespace.as_deref().unwrap_or_default();
        archive.bytes(
            &format!(
                "{root}cluster-resources/pods/logs/{namespace}/{}{earlier}/{}.log",
                log.pod.name, log.container
            ),
            &log.read(),
        )?;
    }
    Ok(())
}

/// The file name and URL of each log that a pod has.
fn logs_of(pod: &Resource) -> Vec<(String, String)> {
    let (namespace, name) = (pod.id.namespace.as_deref().unwrap_or_default(), &pod.id.name);
    let status = pod.value()["status"].take();
    let mut logs = Vec::new();
    for key in ["initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses"] {
        for container in items(&status[key]) {
            let which = container["name"].as_str().unwrap_or_default();
            let url = format!(
                "/api/v1/namespaces/{}/pods/{}/log?container={}&tailLines={TAIL_LINES}&limitBytes={FILE_LIMIT}",
                escape(namespace),
                escape(name),
                escape(which)
            );
            let has_ended_before = container["lastState"]["terminated"].is_object();
            if has_ended_before {
                logs.push((
                    format!("{namespace}/{name}/{which}-previous.log"),
                    format!("{url}&previous=true"),
                ));
            }
            // A container that was seen waiting may have crashed again since. The kubelet then
            // removes the previous log, and only the current one holds the crash.
            if has_ended_before || container["state"]["waiting"].is_null() {
                logs.push((format!("{namespace}/{name}/{which}.log"), url));
            }
        }
    }
    logs
}
