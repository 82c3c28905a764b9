//! What `pause`, `kill` and `restart` act on: a service, or a container on a real node.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use soakloop_reports::model::json::{items, text};

use super::keys::Keys;
use super::kind::Site;
use super::pods::{POLL, Pods, is_running};
use crate::drivers;
use crate::process::{Process, blocking};
use crate::settings::{Checked, Problem};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Victim {
    Service { service: String },
    Container(Container),
}

/// One container of one of the named pods.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Container {
    #[serde(flatten)]
    pods: Pods,
    /// Absent for the pod's first.
    container: Option<String>,
}

/// A container that was running a moment ago.
pub struct Running {
    pub process: Process,
    pub pod: Value,
    id: String,
}

impl Victim {
    pub fn parse(keys: &Keys) -> Checked<Self> {
        let of_pods = ["cluster", "namespace", "name", "selector", "container"];
        match (&keys.raw.service, keys.raw.keys().find(|(key, _)| of_pods.contains(key))) {
            (_, None) => Ok(Self::Service { service: keys.service()? }),
            (Some(_), Some((key, span))) => {
                Err(Problem::at(span, format!("`{key}` is for a pod's container"))
                    .help("remove it, or `service`"))
            }
            (None, Some(_)) if !drivers::of(keys.cluster()?).capabilities().runs_pods_here => {
                Err(keys
                    .lacks("`pods = \"real\"` to reach a container")
                    .help("on other clusters, use `delete-pods`"))
            }
            (None, Some(_)) => {
                let container = keys.raw.container.as_deref().cloned();
                Ok(Self::Container(Container { pods: Pods::parse(keys)?, container }))
            }
        }
    }
}

impl Container {
    /// Waits until it runs. Nothing if the phase is over first.
    pub async fn find(&self, site: &Site) -> Result<Option<Running>> {
        let cluster = &site.job.clusters[site.cluster];
        let (api, nodes) = (cluster.api().await?, cluster.driver().real_nodes(&cluster.dir));
        let found = async {
            loop {
                let pod = self
                    .pods
                    .running(&api, site.seed, |pod| self.id_in(pod).is_some())
                    .await?
                    .swap_remove(0);
                let id = self.id_in(&pod).unwrap_or_default().to_owned();
                let node = nodes.iter().find(|node| pod["spec"]["nodeName"] == node.name);
                // The status lags behind a container that has just ended.
                if let Some(process) =
                    node.and_then(|node| blocking(|| node.containers()).remove(&id))
                {
                    return Ok(Running { process, pod, id });
                }
                tokio::time::sleep(POLL).await;
            }
        };
        site.in_phase(found).await.transpose()
    }

    /// Waits until the kubelet has replaced a container that was ended, or will not.
    pub async fn replaced(&self, ended: &Running, site: &Site) -> Result<()> {
        let api = site.job.clusters[site.cluster].api().await?;
        let is_awaited = |pod: Value| {
            pod["metadata"]["uid"] == ended.pod["metadata"]["uid"]
                && is_running(&pod)
                && pod["spec"]["restartPolicy"] != "Never"
                && self.status_in(&pod).is_some_and(|status| {
                    let has_succeeded = status["state"]["terminated"]["exitCode"] == 0;
                    status["containerID"] == ended.id
                        && !(has_succeeded && pod["spec"]["restartPolicy"] == "OnFailure")
                })
        };
        while api.get_optional(&self.pods.path_of(&ended.pod)).await?.is_some_and(is_awaited) {
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }

    fn id_in<'a>(&self, pod: &'a Value) -> Option<&'a str> {
        self.status_in(pod).filter(|status| status["state"]["running"].is_object())?["containerID"]
            .as_str()
    }

    fn status_in<'a>(&self, pod: &'a Value) -> Option<&'a Value> {
        let name = self.container.as_deref().unwrap_or(text(&pod["spec"]["containers"][0]["name"]));
        let lists = ["containerStatuses", "initContainerStatuses"].into_iter();
        lists.flat_map(|list| items(&pod["status"][list])).find(|status| status["name"] == name)
    }
}
