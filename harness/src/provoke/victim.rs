//! What `pause`, `kill` and `restart` act on: a service, or a container on a real node.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use soakloop_reports::model::json::{items, text};

use super::call::Sender;
use super::keys::Keys;
use super::kind::{Deed, Site};
use super::pods::{POLL, Pods, is_running, path_of};
use crate::drivers;
use crate::embedded::real::RealNode;
use crate::process::{Process, blocking};
use crate::settings::{Checked, Problem};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Victim {
    Service {
        service: String,
    },
    Container(Container),
    /// Whatever sent the request that set the provocation off.
    Sender {},
}

/// A victim that was running a moment ago.
pub enum Found {
    Service(String),
    /// Of one pod. Nothing tells which of its containers sent a request, so a sender is all of them.
    Containers(Vec<Running>),
}

/// One container of one of the named pods.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Container {
    #[serde(flatten)]
    pods: Pods,
    /// Absent for the pod's first.
    container: Option<String>,
}

pub struct Running {
    pub process: Process,
    pub pod: Value,
    name: String,
    id: String,
}

impl Victim {
    pub fn parse(keys: &Keys) -> Checked<Self> {
        let of_pods = ["cluster", "namespace", "name", "selector", "container"];
        // Beside `on`, `cluster` says where the request goes.
        let has_trigger = keys.raw.on.is_some();
        let is_of_pods = |key| of_pods.contains(&key) && !(has_trigger && key == "cluster");
        match (&keys.raw.service, keys.raw.keys().find(|(key, _)| is_of_pods(*key))) {
            (None, None) if has_trigger => Ok(Self::Sender {}),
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

    /// Waits until it runs. Nothing if it does not in time.
    pub async fn find(&self, site: &Site) -> Result<Option<Found>> {
        let sender = site.cause.as_ref().and_then(|call| call.sender.as_ref());
        let containers = match (self, sender) {
            (Self::Sender {}, Some(Sender::Service(service))) if has_daemons(service, site) => {
                return Ok(None);
            }
            (Self::Service { service }, _) | (Self::Sender {}, Some(Sender::Service(service))) => {
                return Ok(site
                    .await_service(service)
                    .await
                    .then(|| Found::Service(service.clone())));
            }
            (Self::Sender {}, None) => return Ok(None),
            (Self::Sender {}, Some(Sender::Pod { namespace, name, .. })) => {
                site.find(containers_of(namespace, name, site)).await
            }
            (Self::Container(container), _) => site.find(container.find(site)).await,
        };
        Ok(containers.transpose()?.filter(|all| !all.is_empty()).map(Found::Containers))
    }
}

impl Found {
    /// Says that this was done to it, as in `killed`.
    pub fn report(&self, done: &str, is_fatal: bool, site: &Site) {
        let (whom, to) = match self {
            Self::Service(name) => (format!("service {name}"), Sender::Service(name.clone())),
            Self::Containers(all) => {
                let field =
                    |pointer| all[0].pod.pointer(pointer).map(text).unwrap_or_default().to_owned();
                let [namespace, name, account] =
                    ["/metadata/namespace", "/metadata/name", "/spec/serviceAccountName"]
                        .map(field);
                let names = Vec::from_iter(all.iter().map(|it| &*it.name)).join(" and ");
                (
                    format!("container {names} of pod {namespace}/{name}"),
                    Sender::Pod { namespace, account, name },
                )
            }
        };
        site.tell(Deed { words: format!("{done} {whom}"), to: Some(to), is_fatal });
    }
}

impl Container {
    async fn find(&self, site: &Site) -> Result<Vec<Running>> {
        let api = site.job.clusters[site.cluster].api().await?;
        let name_in = |pod: &Value| {
            self.container
                .as_deref()
                .unwrap_or(text(&pod["spec"]["containers"][0]["name"]))
                .to_owned()
        };
        loop {
            let runs = |pod: &Value| id_in(pod, &name_in(pod)).is_some();
            let pod = self.pods.running(&api, site.seed, runs).await?.swap_remove(0);
            if let Some(running) = Running::of(&pod, &name_in(&pod), site) {
                return Ok(vec![running]);
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

/// Whether it has started processes that left it, such as podman's containers. They would outlive
/// its crash, but not the end of the service.
fn has_daemons(service: &str, site: &Site) -> bool {
    let keepers = site.job.services.keepers(service);
    let below = blocking(|| Process::descendants(&keepers));
    let adopted = below.iter().filter(|it| keepers.iter().any(|keeper| keeper.pid == it.parent));
    adopted.count() > keepers.len()
}

/// None of a pod that is going, or that the kubelet would not start again.
async fn containers_of(namespace: &str, name: &str, site: &Site) -> Result<Vec<Running>> {
    let api = site.job.clusters[site.cluster].api().await?;
    let stays = |pod: &Value| {
        pod["metadata"]["deletionTimestamp"].is_null() && pod["spec"]["restartPolicy"] == "Always"
    };
    while let Some(pod) = api.get_optional(&path_of(namespace, name)).await?.filter(stays) {
        let containers = items(&pod["spec"]["containers"]).iter();
        if let Some(all) = containers.map(|it| Running::of(&pod, text(&it["name"]), site)).collect()
        {
            return Ok(all);
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(Vec::new())
}

impl Running {
    /// Absent while the pod's status lags behind a container that has just ended or begun.
    fn of(pod: &Value, name: &str, site: &Site) -> Option<Self> {
        let (node, id) = (node_of(pod, site)?, id_in(pod, name)?.to_owned());
        let process = blocking(|| node.containers()).remove(&id)?;
        Some(Self { process, pod: pod.clone(), name: name.to_owned(), id })
    }

    /// Its kubelet, if that would back off before starting it again.
    pub fn wary_kubelet(&self, site: &Site) -> Option<Process> {
        let is_first = status_in(&self.pod, &self.name).is_some_and(|it| it["restartCount"] == 0);
        node_of(&self.pod, site).filter(|_| !is_first).and_then(|node| blocking(|| node.kubelet()))
    }

    /// Waits until the kubelet has replaced it, or will not.
    pub async fn replaced(&self, site: &Site) -> Result<()> {
        let (api, metadata) = (site.job.clusters[site.cluster].api().await?, &self.pod["metadata"]);
        let is_awaited = |pod: Value| {
            pod["metadata"]["uid"] == metadata["uid"]
                && is_running(&pod)
                && pod["spec"]["restartPolicy"] != "Never"
                && status_in(&pod, &self.name).is_some_and(|status| {
                    let has_succeeded = status["state"]["terminated"]["exitCode"] == 0;
                    status["containerID"] == self.id
                        && !(has_succeeded && pod["spec"]["restartPolicy"] == "OnFailure")
                })
        };
        let path = path_of(text(&metadata["namespace"]), text(&metadata["name"]));
        while api.get_optional(&path).await?.is_some_and(is_awaited) {
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }
}

fn node_of(pod: &Value, site: &Site) -> Option<RealNode> {
    let cluster = &site.job.clusters[site.cluster];
    let nodes = cluster.driver().real_nodes(&cluster.dir);
    nodes.into_iter().find(|node| pod["spec"]["nodeName"] == node.name)
}

fn id_in<'a>(pod: &'a Value, container: &str) -> Option<&'a str> {
    let status = status_in(pod, container).filter(|it| it["state"]["running"].is_object())?;
    status["containerID"].as_str()
}

fn status_in<'a>(pod: &'a Value, container: &str) -> Option<&'a Value> {
    let lists = ["containerStatuses", "initContainerStatuses"].into_iter();
    lists.flat_map(|list| items(&pod["status"][list])).find(|status| status["name"] == container)
}
