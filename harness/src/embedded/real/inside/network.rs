//! The network that joins the nodes: a bridge, DNS, and the ways to the machine and back.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use rustix::net::sockopt::ip_original_dst;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, UnixListener};

use super::processes::{reap, run};
use crate::embedded::component::Component;
use crate::embedded::folder::Spec;
use crate::embedded::real::credentials::DNS_KUBECONFIG;
use crate::embedded::real::layout::{
    API_PORT, GATEWAY, INWARD_SOCKET, LOAD_BALANCER_RANGE, Node, OUTWARD_SOCKET, OWN_RANGE,
    PODS_API_PORT, REGISTRY_PORT, RESOLVER_PORT, SERVICE_RANGE,
};
use crate::embedded::real::{ARGUMENT, system, tunnel};
use crate::process::blocking;

/// The gateway's port to which connections that leave the cluster are turned.
const WAY_OUT_PORT: u16 = 1080;
const FORWARDING: &str = "/proc/sys/net/ipv4/ip_forward";

pub async fn serve(spec: &Spec) -> Result<()> {
    let has_network = spec.real.as_ref().is_some_and(|real| real.network);
    let nodes = Vec::from_iter(Node::all(spec.nodes));
    blocking(|| connect(&nodes, has_network))?;
    for port in [API_PORT, PODS_API_PORT, REGISTRY_PORT, RESOLVER_PORT, WAY_OUT_PORT] {
        tokio::spawn(lead_out(TcpListener::bind((GATEWAY, port)).await?));
    }
    tokio::spawn(tunnel::serve(UnixListener::bind(INWARD_SOCKET)?, tunnel::dial));
    blocking(|| {
        let mut components = nodes.iter().copied().map(start).collect::<Result<Vec<_>>>()?;
        fs::write("Corefile", corefile(has_network))?;
        let dns = Command::new(spec.assets.path("coredns")?);
        components.push(Component::spawn(Path::new("."), "coredns", dns)?);
        reap(Path::new("."), &components)
    })
}

/// The file that holds a node's network namespace.
fn namespace(node: Node) -> String {
    node.folder(".").join("net").display().to_string()
}

/// A program in a node's network.
fn on(node: Node, program: impl AsRef<Path>) -> Command {
    let mut command = Command::new("nsenter");
    command.arg(format!("--net={}", namespace(node))).arg(program.as_ref());
    command
}

fn connect(nodes: &[Node], has_network: bool) -> Result<()> {
    let ip = system::find("ip")?;
    fs::write(FORWARDING, "1")?;
    let mut links = format!(
        "link set lo up\nlink add nodes up type bridge\naddress add {GATEWAY}/24 dev nodes\n"
    );
    for &node in nodes {
        let (name, file) = (node.name(), namespace(node));
        fs::write(&file, "")?;
        run(Command::new("unshare").args([&format!("--net={file}"), "true"]), "")?;
        links +=
            &format!("link add {name} up master nodes type veth peer name eth0 netns {file}\n");
        links += &format!("route add {} via {}\n", node.pod_range(), node.address());
    }
    // The API server's calls take this way, and the first node's kube-proxy picks their pods.
    for range in [SERVICE_RANGE, LOAD_BALANCER_RANGE] {
        links += &format!("route add {range} via {}\n", Node(1).address());
    }
    run(Command::new(&ip).args(["-batch", "-"]), &links)?;
    for &node in nodes {
        let links = format!(
            "link set lo up\nlink set eth0 up\naddress add {}/24 dev eth0\nroute add default via {GATEWAY}\n",
            node.address()
        );
        run(on(node, &ip).args(["-batch", "-"]), &links)?;
    }
    if has_network {
        let rules = format!(
            "add table ip way-out\n\
             add chain ip way-out turn {{ type nat hook prerouting priority dstnat; }}\n\
             add rule ip way-out turn ip daddr != {{ {OWN_RANGE}, {SERVICE_RANGE} }} \
             meta l4proto tcp redirect to :{WAY_OUT_PORT}\n"
        );
        run(Command::new(system::find("nft")?).args(["-f", "-"]), &rules)?;
    }
    Ok(())
}

fn start(node: Node) -> Result<Component> {
    let mut command = on(node, "unshare");
    command.args(["--mount", "--uts", "--ipc", "--pid", "--kill-child"]);
    command.arg(std::env::current_exe()?).args([ARGUMENT, "join", &node.0.to_string()]);
    Component::spawn(Path::new("."), &node.name(), command)
}

/// Hands each connection to the machine, with the address that it was made to.
async fn lead_out(listener: TcpListener) {
    loop {
        let Ok((mut stream, _)) = listener.accept().await else {
            tunnel::wait_for_descriptors().await;
            continue;
        };
        tokio::spawn(async move {
            let to = match stream.local_addr()? {
                own if own.port() == WAY_OUT_PORT => SocketAddr::V4(ip_original_dst(&stream)?),
                own => own,
            };
            stream.set_nodelay(true)?;
            match tunnel::open(OUTWARD_SOCKET, to).await {
                Ok(mut outside) => copy_bidirectional(&mut stream, &mut outside).await.map(drop),
                // It has been accepted already, so a reset is the nearest thing to a refusal.
                Err(_) => stream.set_zero_linger(),
            }
        });
    }
}

fn corefile(has_network: bool) -> String {
    let others = match has_network {
        true => format!("forward . {GATEWAY}:{RESOLVER_PORT} {{\n force_tcp\n }}"),
        false => "template ANY ANY {\n rcode NXDOMAIN\n }".to_owned(),
    };
    format!(
        "cluster.local in-addr.arpa ip6.arpa {{\n bind {GATEWAY}\n errors\n \
         kubernetes {{\n kubeconfig {DNS_KUBECONFIG} default\n pods insecure\n }}\n}}\n\
         . {{\n bind {GATEWAY}\n errors\n {others}\n}}\n"
    )
}
