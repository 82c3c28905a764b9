//! The logs of the pods that exist at a capture.

use std::io;
use std::time::Duration;

use futures::{StreamExt, stream};
use soakloop_reports::model::Resource;
use tokio::time::{Instant, timeout_at};

use super::archive::{Archive, FILE_LIMIT};
use crate::cluster::{Api, escape};
use crate::observe::kubernetes::Contents;

/// troubleshoot's default.
const TAIL_LINES: usize = 10_000;

const PARALLEL: usize = 8;

/// The time for all of a cluster's logs. The newest pods come first, being the iteration's own.
const BUDGET: Duration = Duration::from_secs(30);

pub async fn collect(
    archive: &mut Archive<'_>,
    root: &str,
    api: &Api,
    contents: &Contents,
) -> io::Result<()> {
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

/// The file name and URL of each log that a pod has.
fn logs_of(pod: &Resource) -> Vec<(String, String)> {
    let (namespace, name) = (pod.id.namespace.as_deref().unwrap_or_default(), &pod.id.name);
    let status = pod.value()["status"].take();
    let mut logs = Vec::new();
    for key in ["initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses"] {
        for container in status[key].as_array().into_iter().flatten() {
            let which = container["name"].as_str().unwrap_or_default();
            let url = format!(
                "/api/v1/namespaces/{}/pods/{}/log?container={}&tailLines={TAIL_LINES}&limitBytes={FILE_LIMIT}",
                escape(namespace),
                escape(name),
                escape(which)
            );
            if container["lastState"]["terminated"].is_object() {
                logs.push((
                    format!("{namespace}/{name}/{which}-previous.log"),
                    format!("{url}&previous=true"),
                ));
            }
            if container["state"]["waiting"].is_null() {
                logs.push((format!("{namespace}/{name}/{which}.log"), url));
            }
        }
    }
    logs
}
