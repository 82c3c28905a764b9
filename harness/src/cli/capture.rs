//! `capture`: a bundle of a cluster and this machine, on demand. It only reads.

use std::path::PathBuf;

use anyhow::{Context, bail};
use chrono::Utc;
use clap::Args;
use soakloop_reports::model::text::count;

use super::{bad_input, print, tell};
use crate::bundle::{self, Request};
use crate::cluster::kubeconfig;
use crate::drivers::{self, Driver};
use crate::judge::Patterns;
use crate::observe::Feed;
use crate::observe::kubernetes::Kubernetes;
use crate::private_file::write_private;
use crate::process::Shell;
use crate::redact::Redactor;
use crate::runner::Refusal;
use crate::scenario::{self, Scenario};
use crate::settings::Overrides;
use crate::settings::clusters::{DEFAULT_NAME, External};

#[derive(Args)]
pub struct CaptureArgs {
    /// Take the clusters, collectors and redaction rules from this scenario
    scenario: Option<PathBuf>,
    /// The folder to write the bundle to
    #[arg(long, value_name = "DIR", default_value = ".")]
    out: PathBuf,
    /// Capture the cluster in this kubeconfig
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Capture the cluster of this context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Capture only this machine
    #[arg(long, conflicts_with_all = ["kubeconfig", "context"])]
    no_cluster: bool,
}

pub async fn capture(args: CaptureArgs) -> anyhow::Result<()> {
    let overrides = Overrides {
        kubeconfig: args.kubeconfig.clone(),
        context: args.context.clone(),
        no_cluster: args.no_cluster,
        ..Overrides::default()
    };
    let scenario = match &args.scenario {
        Some(path) => Some(scenario::load(path, &overrides)?.scenario),
        None => None,
    };
    let current = External { file: args.kubeconfig, context: args.context };
    let wanted: Vec<(&str, &dyn Driver, Patterns)> = match &scenario {
        Some(Scenario { clusters, .. }) => {
            clusters.iter().map(|it| (&*it.name, drivers::of(it), it.namespaces.clone())).collect()
        }
        None if args.no_cluster => Vec::new(),
        None => vec![(DEFAULT_NAME, &current, Patterns::default())],
    };
    let variables = scenario.as_ref().map(|scenario| scenario.env.clone()).unwrap_or_default();
    let settings = scenario.as_ref().map(|scenario| scenario.redact.clone()).unwrap_or_default();
    let redactor = Redactor::new(&rand::random::<[u8; 32]>(), &settings);
    if !redactor.is_enabled() {
        eprintln!("warning: REDACTION IS OFF. The bundle will hold secrets; do not share it");
    }
    redactor.learn_environment(&variables);
    let here = Shell { folder: ".".into(), env: Default::default() };
    let mut shell = scenario.as_ref().map_or(here, |scenario| scenario.shell());

    let private = tempfile::tempdir()?;
    let mut clusters = Vec::new();
    for (name, driver, namespaces) in wanted {
        if driver.capabilities().is_private {
            bail!(Refusal(format!(
                "the cluster {name} is embedded; pass the --kubeconfig that `soakloop status` shows for its run"
            )));
        }
        let pinned = private.path().join(name);
        write_private(&pinned, &driver.find(&pinned).map_err(bad_input)?)?;
        let connection = kubeconfig::connect(&pinned).await?;
        connection.credentials.iter().for_each(|secret| redactor.learn(secret.as_bytes()));
        if clusters.is_empty() {
            kubeconfig::make_current(&mut shell, pinned.into());
        }
        let api = connection.api;
        let source =
            Kubernetes::follow(name, api.clone(), namespaces, redactor.clone(), Feed::default());
        clusters.push(bundle::Cluster { name: name.into(), api, source, logs: None });
    }
    let now = Utc::now();
    let request = Request {
        folder: &args.out,
        name: format!("soakloop-capture-{}", now.format("%Y%m%d-%H%M%S")),
        summary: format!("captured on demand at {}\n", now.format("%F %T UTC")),
        scenario: scenario.as_ref(),
        run: None,
        clusters,
        shell,
        redactor: &redactor,
    };
    let written = bundle::write(request)
        .await
        .with_context(|| format!("cannot write a bundle in {}", args.out.display()))?;
    print(&format!("{}\n", args.out.join(&written.file).display()));
    if let Some(why) = written.unreachable.first() {
        bail!("the bundle lacks a whole cluster: {why}");
    }
    if written.problems > 0 {
        let parts = count(written.problems, "part");
        tell(&format!("{parts} could not be collected; see manifest.json\n"));
    }
    Ok(())
}
