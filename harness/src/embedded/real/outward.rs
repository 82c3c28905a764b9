//! The machine's end of the connections that leave the nodes' network.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::watch;

use super::layout::{
    API_PORT, GATEWAY, OUTWARD_SOCKET, PODS_API_PORT, PROXY_SOCKET, REGISTRY_PORT, RESOLVER_PORT,
};
use super::tunnel::{self, Stream, dial};
use crate::embedded::images;

/// The API server's port, once it answers.
type ApiPort = watch::Receiver<Option<u16>>;

/// Begins to take connections. Those to the API server wait until its port is sent.
pub fn open(has_network: bool) -> Result<watch::Sender<Option<u16>>> {
    let _ = std::fs::remove_file(OUTWARD_SOCKET);
    let listener = UnixListener::bind(OUTWARD_SOCKET).context("cannot listen for the nodes")?;
    let (sender, api_port) = watch::channel(None);
    tokio::spawn(tunnel::serve(listener, move |to| connect(to, api_port.clone(), has_network)));
    Ok(sender)
}

async fn connect(
    to: SocketAddr,
    api_port: ApiPort,
    has_network: bool,
) -> io::Result<Box<dyn Stream>> {
    match (to.ip() == GATEWAY, to.port()) {
        (true, API_PORT) => dial_api_server(api_port).await,
        (true, PODS_API_PORT) => match UnixStream::connect(PROXY_SOCKET).await {
            Err(error) if error.kind() == ErrorKind::NotFound => dial_api_server(api_port).await,
            proxy => Ok(Box::new(proxy?)),
        },
        (true, REGISTRY_PORT) => Ok(Box::new(UnixStream::connect(images::SOCKET).await?)),
        (true, RESOLVER_PORT) if has_network => dial_name_server().await,
        (false, _) if has_network => dial(to).await,
        _ => Err(ErrorKind::NetworkUnreachable.into()),
    }
}

async fn dial_api_server(mut port: ApiPort) -> io::Result<Box<dyn Stream>> {
    let port = *port.wait_for(Option::is_some).await.map_err(io::Error::other)?;
    dial((Ipv4Addr::LOCALHOST, port.unwrap_or_default()).into()).await
}

async fn dial_name_server() -> io::Result<Box<dyn Stream>> {
    let settings = tokio::fs::read_to_string("/etc/resolv.conf").await?;
    let listed = settings.lines().filter_map(|line| line.strip_prefix("nameserver"));
    let servers = listed.filter_map(|rest| rest.split_whitespace().next()?.parse().ok());
    for server in Vec::<IpAddr>::from_iter(servers) {
        if let Ok(stream) = dial((server, 53).into()).await {
            return Ok(stream);
        }
    }
    Err(ErrorKind::HostUnreachable.into())
}
