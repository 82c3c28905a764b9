//! Starts the components in order, and keeps them until it is told to stop.

use std::fs::File;
use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep};

use super::component::{Component, EarlyExit};
use super::credentials::{
    ACCOUNT_KEY, ACCOUNT_PUBLIC_KEY, CONTROLLERS, NODES, SCHEDULER, TOKEN_FILE, kubeconfig_name,
};
use super::folder::{self, AUDIT_POLICY, Ports, Spec};
use super::{nodes, readiness};
use crate::cluster::{Api, kubeconfig};
use crate::net::tls::{CA_CERT, CA_KEY, SERVING_CERT, SERVING_KEY};
use crate::private_file::write_private;
use crate::process::{Process, blocking};

/// etcd insists on `host:port`. The name is relative, as a socket's path has at most 107 bytes.
const ETCD_SOCKET: &str = "etcd.sock:0";
/// A loopback range keeps calls to webhooks and aggregated APIs on this machine.
const SERVICE_RANGE: &str = "127.96.0.0/16";
/// Each stage takes seconds on an idle machine; this allows for a very busy one.
const STAGE_LIMIT: Duration = Duration::from_secs(180);
/// The file that names the process which keeps the components.
const PROCESS_FILE: &str = "control-plane.json";
const COMPONENTS: [&str; 4] =
    ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];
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
    let pid = || std::fs::read(dir.join("kube-apiserver.pid")).ok();
    let (old, plane) =
        (pid(), serde_json::from_slice::<Process>(&std::fs::read(dir.join(PROCESS_FILE))?)?);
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
    let plane = serde_json::from_slice::<Process>(&std::fs::read(dir.join(PROCESS_FILE))?)?;
    ensure!(plane.is_alive(), "its control plane has ended");
    for name in COMPONENTS {
        let pid =
            || std::fs::read_to_string(dir.join(format!("{name}.pid"))).ok()?.trim().parse().ok();
        // A restart removes the file before it kills, and a death leaves its mark before the file goes.
        let is_dying = pid().is_some_and(|old| Process::find(old).is_none() && pid() == Some(old));
        ensure!(!is_dying && !death_mark(dir, name).exists(), "its {name} has ended");
    }
    Ok(())
}

fn death_mark(dir: &Path, component: &str) -> PathBuf {
    dir.join(format!("{component}.ended"))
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
        write_private(&self.dir.join(PROCESS_FILE), &serde_json::to_string(&Process::this())?)?;
        self.start().await?;
        writeln!(std::io::stdout(), "ready")?;
        loop {
            tokio::select! {
                // Restarting by itself would hide an outage that the verdict has to show.
                _ = child_ended.recv() => self.components.retain_mut(|component| {
                    let mark = death_mark(&self.dir, component.name);
                    component.ended().map(|_| File::create(mark)).is_none()
                }),
                _ = restart.recv() => {
                    self.components.retain(|component| component.name != "kube-apiserver");
                    self.start_api_server(self.spec.ports.map(|ports| ports.api)).await?;
                }
            }
        }
    }

    async fn start(&mut self) -> Result<()> {
        let earlier = self.spec.ports;
        let kubelet = listen(earlier.map(|ports| ports.kubelet))?;
        let kubelet_port = kubelet.local_addr()?.port();
        nodes::answer_as_kubelet(&self.dir, kubelet)?;

        // An etcd that was killed leaves its socket, and the next one would find the address taken.
        let _ = std::fs::remove_file(self.dir.join(ETCD_SOCKET));
        self.spawn("etcd", &etcd_args())?;
        let (api, api_port) = self.start_api_server(earlier.map(|ports| ports.api)).await?;
        self.spawn("kube-controller-manager", &controller_args(&self.spec))?;
        self.spawn("kube-scheduler", &client_args(&self.spec, SCHEDULER))?;
        let count = self.spec.nodes;
        tokio::spawn(nodes::simulate(api.clone(), count, kubelet_port));

        let controllers = "kube-controller-manager";
        if earlier.is_none() {
            self.stage(controllers, "prepare the nodes", readiness::nodes(&api, count)).await?;
        }
        // A cluster that starts again may be locked, and then nothing can be tried on it.
        let created = readiness::create_probe(&api, earlier.is_some());
        if let Some(pod) = self.stage(controllers, "admit a pod", created).await? {
            if count > 0 && earlier.is_none() {
                self.stage("kube-scheduler", "place a pod", readiness::running(&api, &pod)).await?;
            }
            self.stage(controllers, "collect garbage", readiness::collected(&api, &pod)).await?;
        }
        self.spec.ports = Some(Ports { api: api_port, kubelet: kubelet_port });
        self.spec.save(&self.dir)
    }

    /// The API server binds its port itself, so another process may take it first.
    async fn start_api_server(&mut self, earlier: Option<u16>) -> Result<(Api, u16)> {
        let mut attempt = 1;
        loop {
            let port = listen(earlier)?.local_addr()?.port();
            self.spec.write_kubeconfigs(&self.dir, port)?;
            let api = kubeconfig::connect(&self.dir.join(kubeconfig_name(NODES))).await?.api;
            self.spawn("kube-apiserver", &api_server_args(port))?;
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

    fn spawn(&mut self, name: &'static str, args: &[String]) -> Result<()> {
        let _ = std::fs::remove_file(death_mark(&self.dir, name));
        self.components.push(Component::start(&self.dir, &self.spec.assets, name, args)?);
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
        let mut done = std::pin::pin!(done);
        while Instant::now() < deadline {
            tokio::select! {
                value = &mut done => return Ok(value),
                () = sleep(Duration::from_millis(100)) => {}
            }
            self.components.iter_mut().try_for_each(Component::check_running)?;
        }
        let awaited = self.components.iter().find(|component| component.name == name);
        let tail = awaited.map(Component::tail).unwrap_or_default();
        bail!("{name} did not {job} within {} s; its log ends:{tail}", STAGE_LIMIT.as_secs())
    }

    /// Only etcd has anything to save. The API server would wait a minute for open watches.
    fn stop(&mut self) {
        while let Some(component) = self.components.pop() {
            if component.name == "etcd" {
                component.terminate(Duration::from_secs(2));
            }
        }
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

fn etcd_args() -> Vec<String> {
    let peer = "unix://etcd-peer.sock:0";
    vec![
        "--data-dir=etcd".into(),
        format!("--listen-client-urls=unix://{ETCD_SOCKET}"),
        format!("--advertise-client-urls=unix://{ETCD_SOCKET}"),
        format!("--listen-peer-urls={peer}"),
        format!("--initial-advertise-peer-urls={peer}"),
        format!("--initial-cluster=default={peer}"),
        "--enable-grpc-gateway=false".into(),
        "--unsafe-no-fsync".into(),
        // A lone member needs no time for an election.
        "--heartbeat-interval=20".into(),
        "--election-timeout=200".into(),
        // kubeadm's value. etcd's own default keeps ten times as many writes in memory.
        "--snapshot-count=10000".into(),
        "--logger=zap".into(),
    ]
}

fn api_server_args(port: u16) -> Vec<String> {
    vec![
        format!("--etcd-servers=unix://{ETCD_SOCKET}"),
        "--bind-address=127.0.0.1".into(),
        "--advertise-address=127.0.0.1".into(),
        format!("--secure-port={port}"),
        // Endpoints may not be loopback addresses.
        "--endpoint-reconciler-type=none".into(),
        format!("--service-cluster-ip-range={SERVICE_RANGE}"),
        format!("--tls-cert-file={SERVING_CERT}"),
        format!("--tls-private-key-file={SERVING_KEY}"),
        format!("--client-ca-file={CA_CERT}"),
        format!("--token-auth-file={TOKEN_FILE}"),
        "--anonymous-auth=false".into(),
        "--authorization-mode=RBAC".into(),
        "--allow-privileged".into(),
        "--service-account-issuer=https://kubernetes.default.svc.cluster.local".into(),
        format!("--service-account-key-file={ACCOUNT_PUBLIC_KEY}"),
        format!("--service-account-signing-key-file={ACCOUNT_KEY}"),
        "--kubelet-preferred-address-types=InternalIP".into(),
        format!("--kubelet-certificate-authority={CA_CERT}"),
        format!("--audit-policy-file={AUDIT_POLICY}"),
        format!("--audit-log-path={}", folder::audit_log(Path::new("")).display()),
        "--audit-log-mode=blocking".into(),
        // In megabytes: some 70,000 writes in the log, and as many in the one before it.
        "--audit-log-maxsize=64".into(),
        "--audit-log-maxbackup=1".into(),
    ]
}

fn client_args(spec: &Spec, user: &str) -> Vec<String> {
    vec![
        format!("--kubeconfig={}", spec.controllers_in.join(kubeconfig_name(user)).display()),
        "--secure-port=0".into(),
        "--leader-elect=false".into(),
        // At the default of 20 a second, starting and deleting a namespace take seconds longer.
        "--kube-api-qps=200".into(),
        "--kube-api-burst=400".into(),
    ]
}

fn controller_args(spec: &Spec) -> Vec<String> {
    let mut args = client_args(spec, CONTROLLERS);
    args.extend([
        format!("--root-ca-file={CA_CERT}"),
        format!("--service-account-private-key-file={ACCOUNT_KEY}"),
        format!("--cluster-signing-cert-file={CA_CERT}"),
        format!("--cluster-signing-key-file={CA_KEY}"),
        // By default it creates this folder under /usr.
        "--flex-volume-plugin-dir=volume-plugins".into(),
    ]);
    args
}
