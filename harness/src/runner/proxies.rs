//! A loop's API proxies together, and the record of what has passed them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use parking_lot::Mutex;
use soakloop_reports::model::Phase;

use super::worker::Worker;
use crate::attach::Cluster;
use crate::cluster::stand_in::PROXY;
use crate::drivers;
use crate::provoke::proxy::{Order, Proxy, Report};
use crate::provoke::traffic::{MESSAGES_KEPT, Message};

/// Clones share them.
#[derive(Clone, Default)]
pub struct Proxies {
    /// By the positions of their clusters.
    all: BTreeMap<usize, Arc<Proxy>>,
    traffic: Arc<Mutex<Vec<Message>>>,
}

/// For how long no provocation has been under way in any proxy, and no request.
pub struct Lull {
    pub still_for: Duration,
    pub silent_for: Duration,
}

impl Lull {
    pub const ENDLESS: Self = Self { still_for: Duration::MAX, silent_for: Duration::MAX };
}

impl Proxies {
    pub fn has(&self, position: usize) -> bool {
        self.all.contains_key(&position)
    }

    /// The cluster's kubeconfigs need not exist yet.
    pub async fn start(
        &mut self,
        position: usize,
        cluster: &Cluster,
        worker: &Worker,
    ) -> anyhow::Result<()> {
        let mut controllers = cluster.driver().controller_kubeconfigs(&cluster.dir);
        controllers.retain(|_| cluster.spec.proxy_controllers);
        let routes = [&controllers[..], &[drivers::kubeconfig(&cluster.dir)]].concat();
        let pods_of = cluster.driver().capabilities().runs_pods_here.then_some(&*cluster.dir);
        let dir = worker.state.folder(cluster.dir.join(PROXY))?;
        let proxy = Proxy::start(&dir, &routes, pods_of, &worker.state, &worker.redactor).await?;
        controllers.iter().try_for_each(|real| proxy.stand_in_for(real).map(drop))?;
        self.all.insert(position, Arc::new(proxy));
        Ok(())
    }

    /// The kubeconfig that leads to a cluster through its proxy, if it has one.
    pub fn kubeconfig(&self, position: usize, cluster: &Cluster) -> anyhow::Result<PathBuf> {
        let pinned = drivers::kubeconfig(&cluster.dir);
        self.all.get(&position).map_or(Ok(pinned.clone()), |proxy| proxy.stand_in_for(&pinned))
    }

    /// Gives one cluster's proxy an order, and records the messages in its report.
    pub async fn tell(&self, cluster: usize, order: &Order) -> anyhow::Result<Report> {
        let Some(proxy) = self.all.get(&cluster) else { return Ok(Report::default()) };
        let mut report = proxy.order(order).await?;
        report.messages.drain(..).for_each(|message| self.record(Message { cluster, ..message }));
        Ok(report)
    }

    /// Gives each proxy the order for its cluster.
    pub async fn tell_each(&self, order: impl Fn(usize) -> Order) -> anyhow::Result<Lull> {
        let orders =
            self.all.keys().map(async |&cluster| self.tell(cluster, &order(cluster)).await);
        let reports = try_join_all(orders).await?;
        let least =
            |time: fn(&Report) -> Duration| reports.iter().map(time).min().unwrap_or(Duration::MAX);
        Ok(Lull { still_for: least(|it| it.still_for), silent_for: least(|it| it.silent_for) })
    }

    pub fn record(&self, message: Message) {
        let mut traffic = self.traffic.lock();
        if traffic.len() < MESSAGES_KEPT || message.provocation().is_some() {
            traffic.push(message);
        }
    }

    /// In order of time, as far as the proxies have reported it.
    pub fn traffic(&self) -> Vec<Message> {
        let mut all = self.traffic.lock().clone();
        all.sort_by_key(|message| message.at);
        all
    }

    /// Forgets an iteration. One of each of the earlier lists and watches stays, since their clients do.
    pub fn forget_iteration(&self) {
        let mut traffic = self.traffic.lock();
        let mut latest = BTreeMap::new();
        for it in
            traffic.drain(..).filter(|it| it.phase == Phase::Setup && it.provocation().is_none())
        {
            let (call, cluster) = (it.call.clone(), it.cluster);
            latest.insert(
                (
                    cluster,
                    call.party(),
                    call.allows_stale_list(),
                    call.client,
                    call.verb,
                    call.resource,
                ),
                it,
            );
        }
        traffic.extend(latest.into_values());
    }
}
