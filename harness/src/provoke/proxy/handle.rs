//! The run's side of a proxy.

use std::path::{Path, PathBuf};

use anyhow::Context;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use http::Method;
use serde_json::{Value, json};
use soakloop_reports::model::json::text;

use super::{ARGUMENT, Order, Report, SPEC, Spec};
use crate::cluster::kubeconfig::{self, Names};
use crate::cluster::{Api, stand_in};
use crate::keeper::{self, StateDir};
use crate::net::tls;
use crate::private_file::write_private;
use crate::redact::Redactor;

/// A running proxy in front of one cluster.
pub struct Proxy {
    control: Api,
    dir: PathBuf,
    spec: Spec,
}

impl Proxy {
    /// Starts one in `dir`, with a token for each of the kubeconfigs, which need not exist yet.
    ///
    /// After a resume it has its old port and tokens, for what `setup` has left running.
    pub async fn start(
        dir: &Path,
        kubeconfigs: &[PathBuf],
        pods_of: Option<&Path>,
        state: &StateDir,
        redactor: &Redactor,
    ) -> anyhow::Result<Self> {
        let token = || BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>());
        let mut spec = match keeper::load(&dir.join(SPEC))? {
            Some(earlier) => earlier,
            None => {
                tls::create_certificates(dir)?;
                Spec {
                    port: 0,
                    control: token(),
                    routes: Default::default(),
                    pods_of: pods_of.map(Into::into),
                }
            }
        };
        for file in kubeconfigs {
            if spec.routes.values().all(|known| known != file) {
                spec.routes.insert(token(), file.clone());
            }
        }
        spec.routes.keys().chain([&spec.control]).for_each(|it| redactor.learn(it.as_bytes()));
        let save = |spec: &Spec| write_private(&dir.join(SPEC), &serde_json::to_string(spec)?);
        save(&spec)?;
        let said = keeper::start_helper(ARGUMENT, dir, state)?
            .await
            .context("the API proxy did not start")?;
        spec.port = said.parse()?;
        save(&spec)?;
        let file = dir.join("control");
        Names::all("control").write(&file, spec.port, &dir.join(tls::CA_CERT), &spec.control)?;
        let control = kubeconfig::connect(&file).await?.api;
        Ok(Self { control, dir: dir.to_owned(), spec })
    }

    /// Writes the kubeconfig that leads through the proxy to `real`, and returns its path.
    ///
    /// It keeps the context's name and namespace, which scripts may rely on.
    pub fn stand_in_for(&self, real: &Path) -> anyhow::Result<PathBuf> {
        let token =
            self.spec.routes.iter().find(|(_, file)| *file == real).context("no such route")?.0;
        let context = keeper::load::<Value>(real)?
            .map_or(json!({"name": "proxy"}), |mut file| file["contexts"][0].take());
        let file = self.dir.join(real.file_name().unwrap_or_default());
        let namespace = context["context"]["namespace"].as_str();
        let names = Names { context: text(&context["name"]), namespace, ..Names::all("proxy") };
        names
            .write(&file, self.spec.port, &self.dir.join(tls::CA_CERT), &stand_in::token(token))
            .map(|()| file)
    }

    pub async fn order(&self, order: &Order) -> anyhow::Result<Report> {
        let report = self.control.write(Method::POST, "/", &serde_json::to_value(order)?).await;
        Ok(serde_json::from_value(report.context("the API proxy does not take orders")?)?)
    }
}
