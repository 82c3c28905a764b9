//! Waiting for a service to be ready.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use anyhow::bail;
use futures::future::BoxFuture;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::watch::Watch;
use crate::journal::{Progress, TimedOut};
use crate::keeper::Exit;
use crate::process::awake::Stopwatch;
use crate::settings::{Ready, Service};

/// Short enough not to show in a step's time.
pub const POLL: Duration = Duration::from_millis(10);

/// A command costs far more than a connection, so the pause between tries grows to this.
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// Loopback answers at once, unless a listener's queue is full or a firewall drops the packet.
const CONNECT: Duration = Duration::from_secs(1);

/// Runs a command as a process of the phase.
pub type Check<'a> = &'a (dyn Fn(Vec<String>) -> BoxFuture<'a, anyhow::Result<Exit>> + Sync);

/// Another program's listener would be mistaken for readiness.
pub async fn refuse_taken_port(service: &Service) -> anyhow::Result<()> {
    if let Some(Ready::Port(port)) = service.ready
        && is_open(port).await
    {
        bail!(
            "port {port} is open before service {} has started; end what listens there, or use another port",
            service.name
        );
    }
    Ok(())
}

pub async fn wait(
    service: &Service,
    watch: &Watch,
    check: Check<'_>,
    progress: &Progress,
) -> anyhow::Result<()> {
    let Some(ready) = &service.ready else { return Ok(()) };
    let limit = service.timeout.unwrap_or(Duration::MAX);
    tokio::select! {
        biased;
        passed = until_ready(ready, watch, check, progress) => return passed,
        () = watch.until(|state| state.exit.is_some()) => {}
        () = Stopwatch::start().reaches(limit) => {
            bail!(TimedOut { after: limit, progress: progress.get().unwrap_or_default() });
        }
    }
    if watch.state.borrow().printed_ready {
        return Ok(());
    }
    let exit = watch.exit().map(|exit| exit.to_string()).unwrap_or_default();
    let said = watch.state.borrow().last_lines().pop();
    let said = said.map(|line| format!("; it last printed: {}", line.trim_start_matches("| ")));
    bail!("service {} {exit} before it was ready{}", service.name, said.unwrap_or_default())
}

async fn until_ready(
    ready: &Ready,
    watch: &Watch,
    check: Check<'_>,
    progress: &Progress,
) -> anyhow::Result<()> {
    let waiting =
        |goal: &str| progress.set(format!("waiting for service {} to {goal}", watch.name));
    match ready {
        Ready::Port(port) => {
            waiting(&format!("listen on port {port}"));
            while !is_open(*port).await {
                sleep(POLL).await;
            }
        }
        Ready::Log(pattern) => {
            waiting(&format!("print a line matching `{pattern}`"));
            watch.until(|state| state.printed_ready).await;
        }
        Ready::Run(argv) => {
            waiting("pass its check, which has not ended yet");
            let mut pause = POLL;
            while let exit = check(argv.clone()).await?
                && !exit.success()
            {
                waiting(&format!("pass its check, which last {exit}"));
                pause = LONGEST_PAUSE.min(2 * pause);
                sleep(pause).await;
            }
        }
    }
    Ok(())
}

async fn is_open(port: u16) -> bool {
    for address in [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()] {
        // A connection that is given its own target as its source port reaches itself.
        if let Ok(Ok(stream)) = timeout(CONNECT, TcpStream::connect((address, port))).await
            && stream.local_addr().is_ok_and(|local| local.port() != port)
        {
            return true;
        }
    }
    false
}
