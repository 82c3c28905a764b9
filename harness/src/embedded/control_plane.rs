//! Starts the components in order, and keeps them until it is told to stop.

use std::fs::File;
use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use chrono::Utc;
use rustix::process::{Pid, Signal, kill_process};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep};

use super::addons::{self, Collector};
use super::arguments::{self, ETCD_SOCKET, LOOPBACK_SERVICES};
use super::component::{Component, EarlyExit, death_mark, marked_dead, recorded_pid, tail};
use super::credentials::{CONTROLLERS, NODES, SCHEDULER, kubeconfig_name};
use super::folder::{self, PROCESS_FILE, Ports, Spec};
use super::orders::{self, Order};
use super::{images, keys, nodes, readiness, real};
use crate::cluster::{Api, kubeconfig};
use crate::private_file::write_private;
use crate::process::{Process, blocking, control_groups};

/// Each stage takes seconds on an idle machine; this allows for a very busy one.
const STAGE_LIMIT: Duration = Duration::from_secs(180);
const COMPONENTS: [&str; 5] =
    ["etcd", "kube-apiserver", CONTROLLER_MANAGER, "kube-scheduler", real::NETWORK];
const CONTROLLER_MANAGER: &str = "kube-controller-manager";
const PORT_ATTEMPTS: u32 = 5;

/// Runs the cluster that [`prepare`](super::prepare) described in `dir`, until SIGTERM or SIGINT.
/// Prints `ready` once it works.
pub async fn serve(dir: &Path) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let spec = Spec::load(dir)?;
    let lock = File::open(dir)?;
    lock.try_lock().with_context(|| format!("the cluster in {} runs already", dir.display()))?;
    let mut plane = ControlPlane { dir: dir.to_owned(), spec, components: Vec::new() };
    let outcome = tokio::select! {
        outcome = plane.run() => outcome,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    };
    blocking(|| plane.stop());
    outcome
}

/// Has the cluster in `dir` kill its API server and start another, and returns when that is ready.
pub async fn restart_api_server(dir: &Path, api: &Api) -> Result<()> {
    let pid = || recorded_pid(dir, "kube-apiserver");
    let (old, plane) = (pid(), folder::keeping_process(dir)?);
    let plane = Pid::from_raw(plane.pid)
        .filter(|_| plane.is_alive())
        .context("the control plane has ended")?;
    kill_process(plane, Signal::USR1)?;
    let restarted = async {
        while pid().is_none() || pid() == old {
            sleep(Duration::from_millis(20)).await;
        }
        readiness::api_server(api).await;
    };
    tokio::time::timeout(STAGE_LIMIT, restarted).await.context("the API server did not come back")
}

/// Fails if a part of the cluster in `dir` has ended by itself, as when memory runs out.
pub fn check_running(dir: &Path) -> Result<()> {
    ensure!(folder::keeping_process(dir)?.is_alive(), "its control plane has ended");
    for name in COMPONENTS {
        let pid = || recorded_pid(dir, name);
        // A restart removes the file before it kills, and a death leaves its mark before the file goes.
        let is_dying = pid().is_some_and(|old| Process::find(old).is_none() && pid() == Some(old));
        ensure!(!is_dying, "its {name} has ended");
    }
    marked_dead(dir)?.first().map_or(Ok(()), |name| bail!("its {name} has ended"))
}

struct ControlPlane {
    dir: PathBuf,
    spec: Spec,
    /// In the order in which they were started.
    components: Vec<Component>,
}

impl ControlPlane {
    async fn run(&mut self) -> Result<()> {
        let mut child_ended = signal(SignalKind::child())?;
        let mut restart = signal(SignalKind::user_defined1())?;
        let mut ordered = signal(SignalKind::user_defined2())?;
        write_private(&self.dir.join(PROCESS_FILE), &serde_json::to_string(&Process::this())?)?;
        self.start().await?;
        writeln!(std::io::stdout(), "ready")?;
        loop {
            tokio::select! {
                // Restarting by itself would hide an outage that the verdict has to show.
                _ = child_ended.recv() => self.components.retain_mut(|component| {
                    let mark = death_mark(&self.dir, &component.name);
                    component.ended().map(|_| File::create(mark)).is_none()
                }),
                _ = restart.recv() => {
                    self.components.retain(|component| component.name != "kube-apiserver");
                    self.start_api_server(self.spec.ports.map(|ports| ports.api)).await?;
                }
                _ = ordered.recv() => {
                    let outcome = self.carry_out().await;
                    orders::answer(&self.dir, outcome)?;
                }
            }
        }
    }

    async fn carry_out(&mut self) -> Result<()> {
        let (dir, real_nodes) =
            (self.dir.clone(), if self.spec.real.is_some() { self.spec.nodes } else { 0 });
        match orders::take(&dir)? {
            Order::SaveBaseline => {
                keys::save().await?;
                blocking(|| real::own_files::save(&dir, real_nodes))
            }
            Order::PutBack { nodes } if !nodes || real_nodes == 0 => keys::put_back().await,
            Order::PutBack { .. } => {
                let began = Utc::now();
                blocking(|| real::stop(&dir, &mut self.components))?;
                keys::put_back().await?;
                blocking(|| real::own_files::put_back(&dir, real_nodes))?;
                self.components.push(blocking(|| real::start(&dir, &self.spec, false))?);
                let api = kubeconfig::connect(&dir.join(kubeconfig_name(NODES))).await?.api;
                self.await_kubelets(&api).await?;
                self.await_services().await?;
                real::readiness::pods_are_back(&api, began).await;
                Ok(())
            }
        }
    }

    async fn await_kubelets(&mut self, api: &Api) -> Result<()> {
        for node in real::layout::Node::all(self.spec.nodes) {
            let kubelet = format!("{}-kubelet", node.name());
            self.stage(&kubelet, "answer", real::readiness::kubelet(api, node)).await?;
        }
        Ok(())
    }

    async fn await_services(&mut self) -> Result<()> {
        self.stage("node-1-kube-proxy", "lead to DNS", real::readiness::services()).await
    }

    async fn start(&mut self) -> Result<()> {
        let dir = self.dir.clone();
        for name in marked_dead(&dir)? {
            std::fs::remove_file(death_mark(&dir, &name))?;
        }
        // An etcd that was killed leaves its socket, and the next one would find the address taken.
        let _ = std::fs::remove_file(dir.join(ETCD_SOCKET));
        self.spawn("etcd", &arguments::etcd())?;
        let ports = match self.spec.real.as_ref().map(|real| real.network) {
            Some(has_network) => self.start_with_real_nodes(has_network).await?,
            None => self.start_with_simulated_nodes().await?,
        };
        self.spec.ports = Some(ports);
        self.spec.save(&dir)
    }

    async fn start_with_simulated_nodes(&mut self) -> Result<Ports> {
        let listener = listen(self.spec.ports.map(|ports| ports.kubelet))?;
        let kubelet = listener.local_addr()?.port();
        nodes::answer_as_kubelet(&self.dir, listener)?;
        let (api, port) = self.start_api_server(self.spec.ports.map(|ports| ports.api)).await?;
        self.start_controllers(&api)?;
        tokio::spawn(nodes::simulate(api.clone(), self.dir.clone(), self.spec.nodes, kubelet));
        self.try_a_pod(&api, "none").await?;
        Ok(Ports { api: port, kubelet })
    }

    /// The nodes start beside the API server, and their first requests wait for it.
    async fn start_with_real_nodes(&mut self, has_network: bool) -> Result<Ports> {
        let (earlier, began) = (self.spec.ports, Utc::now());
        images::serve(&self.dir)?;
        let api_port = real::outward::open(has_network)?;
        let network = blocking(|| real::start(&self.dir, &self.spec, earlier.is_none()))?;
        self.components.push(network);
        let (api, port) = self.start_api_server(earlier.map(|ports| ports.api)).await?;
        api_port.send_replace(Some(port));
        self.start_controllers(&api)?;
        if earlier.is_none() {
            self.stage("kube-apiserver", "take Services", real::readiness::publish_services(&api))
                .await?;
        }
        self.await_kubelets(&api).await?;
        tokio::select! {
            tried = self.try_a_pod(&api, real::sandbox_image::NAME) => tried?,
            why = real::readiness::failure_to_start(&api), if earlier.is_none() => {
                bail!("its node cannot start a pod: {why}")
            }
        }
        self.await_services().await?;
        if earlier.is_some() {
            real::readiness::pods_are_back(&api, began).await;
        }
        Ok(Ports { api: port, kubelet: 0 })
    }

    fn start_controllers(&mut self, api: &Api) -> Result<()> {
        self.spawn(CONTROLLER_MANAGER, &arguments::controllers(&self.spec))?;
        self.spawn("kube-scheduler", &arguments::client(&self.spec, SCHEDULER))?;
        let Self { dir, spec, .. } = self;
        let client_args = arguments::client(spec, CONTROLLERS);
        let collector = Collector { assets: spec.assets.clone(), client_args };
        tokio::spawn(addons::run(api.clone(), dir.clone(), spec.real.is_some(), collector));
        Ok(())
    }

    async fn try_a_pod(&mut self, api: &Api, image: &str) -> Result<()> {
        let (count, is_new) = (self.spec.nodes, self.spec.ports.is_none());
        if is_new {
            self.stage(CONTROLLER_MANAGER, "prepare the nodes", readiness::nodes(api, count))
                .await?;
        }
        // A cluster that starts again may be locked, and then nothing can be tried on it.
        let created = readiness::create_probe(api, image, !is_new);
        if let Some(pod) = self.stage(CONTROLLER_MANAGER, "admit a pod", created).await? {
            if count > 0 && is_new {
                self.stage("kube-scheduler", "place a pod", readiness::running(api, &pod)).await?;
            }
            self.stage(CONTROLLER_MANAGER, "collect garbage", readiness::collected(api, &pod))
                .await?;
        }
        Ok(())
    }

    /// The API server binds its port itself, so another process may take it first.
    async fn start_api_server(&mut self, earlier: Option<u16>) -> Result<(Api, u16)> {
        let mut attempt = 1;
        loop {
            let port = listen(earlier)?.local_addr()?.port();
            self.spec.write_kubeconfigs(&self.dir, port)?;
            let api = kubeconfig::connect(&self.dir.join(kubeconfig_name(NODES))).await?.api;
            let for_nodes = match self.spec.real {
                Some(_) => real::api_server_args(),
                None => vec![LOOPBACK_SERVICES.into()],
            };
            self.spawn("kube-apiserver", &[arguments::api_server(port), for_nodes].concat())?;
            match self.stage("kube-apiserver", "answer", readiness::api_server(&api)).await {
                Ok(()) => return Ok((api, port)),
                Err(error) if attempt < PORT_ATTEMPTS && is_port_taken(&error) => {
                    self.components.pop()
                }
                Err(error) => return Err(error),
            };
            attempt += 1;
        }
    }

    fn spawn(&mut self, name: &str, args: &[String]) -> Result<()> {
        let _ = std::fs::remove_file(death_mark(&self.dir, name));
        self.components.push(Component::start(
            &self.dir,
            name,
            self.spec.assets.command(name, args)?,
        )?);
        Ok(())
    }

    /// Waits for `name` to do its `job`, unless a component ends first.
    async fn stage<T>(
        &mut self,
        name: &str,
        job: &str,
        done: impl Future<Output = T>,
    ) -> Result<T> {
        let deadline = Instant::now() + STAGE_LIMIT;
        let (mut done, logs) = (std::pin::pin!(done), folder::logs(&self.dir));
        let end_of_log = |name: &str| tail(&logs.join(format!("{name}.log")));
        while Instant::now() < deadline {
            tokio::select! {
                value = &mut done => return Ok(value),
                () = sleep(Duration::from_millis(100)) => {}
            }
            self.components.iter_mut().try_for_each(Component::check_running)?;
            if let Some(ended) = marked_dead(&self.dir)?.first() {
                bail!("{ended} ended while starting; its log ends:{}", end_of_log(ended));
            }
        }
        let tail = end_of_log(name);
        bail!("{name} did not {job} within {} s; its log ends:{tail}", STAGE_LIMIT.as_secs())
    }

    /// Only etcd has anything to save. The API server would wait a minute for open watches.
    fn stop(&mut self) {
        while let Some(component) = self.components.pop() {
            if component.name == "etcd" {
                component.terminate(Duration::from_secs(2));
            }
        }
        // If this fails, removing the folder tries again.
        let _ = control_groups::remove(&self.dir);
    }
}

fn is_port_taken(error: &anyhow::Error) -> bool {
    error.downcast_ref::<EarlyExit>().is_some_and(|exit| exit.is_port_taken)
}

fn listen(earlier: Option<u16>) -> Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, earlier.unwrap_or(0))).with_context(|| match earlier {
        Some(port) => format!("the embedded cluster needs its port {port} back; end what uses it"),
        None => "cannot listen on 127.0.0.1".to_owned(),
    })
}
