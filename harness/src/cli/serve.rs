//! `serve`: a bundle as a read-only API server, until a signal ends it.

use anyhow::Context;
use soakloop_reports::model::text::one_line;
use tokio::signal::unix::{SignalKind, signal};

use super::args::ServeArgs;
use super::{bad_input, quoted, tell};
use crate::replay::{Bundle, Kubeconfig, ServedCluster, Server};

pub async fn serve(args: &ServeArgs) -> anyhow::Result<()> {
    Kubeconfig::check(&args.write_kubeconfig).map_err(bad_input)?;
    let world = Bundle::open(&args.bundle)
        .and_then(|bundle| ServedCluster::new(bundle, args.cluster.as_deref(), args.at.as_deref()))
        .map_err(bad_input)?;
    world.notes.iter().for_each(|note| tell(&format!("warning: {}\n", one_line(note))));
    let shown = format!("cluster {} as of {}", one_line(&world.name), world.moment());
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let port = args.port.unwrap_or_default();
    let server = Server::bind(world, port)
        .await
        .with_context(|| format!("cannot listen on 127.0.0.1:{port}; give another --port"))
        .map_err(bad_input)?;
    let _kubeconfig =
        Kubeconfig::write(&args.write_kubeconfig, &server.url()).map_err(bad_input)?;
    tell(&format!(
        "serving {shown}, until Ctrl-C\n  kubectl --kubeconfig {} get pods -A\n",
        quoted(&args.write_kubeconfig)
    ));
    tokio::select! {
        result = server.run() => result?,
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    Ok(())
}
