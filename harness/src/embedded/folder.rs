//! The private folder that holds everything about one embedded cluster.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Assets;
use super::credentials::{self, ADMIN, Tokens, kubeconfig_name};
use crate::cluster::kubeconfig::Names;
use crate::net::tls::{Authority, CA_CERT, create_certificates};
use crate::private_file::write_private;
use crate::process::Process;
use crate::settings::embedded::{Embedded, RealPods};

const SPEC: &str = "cluster.json";
/// The file that names the process which keeps the components.
pub const PROCESS_FILE: &str = "control-plane.json";
pub const AUDIT_POLICY: &str = "audit-policy.json";

/// What stays the same from one start of a cluster to the next.
#[derive(Serialize, Deserialize)]
pub struct Spec {
    pub context: String,
    pub assets: Assets,
    pub nodes: u32,
    /// Absent if the nodes are simulated.
    #[serde(default)]
    pub real: Option<RealPods>,
    pub tokens: Tokens,
    /// Where the controllers' kubeconfigs are, from the cluster's folder. An API proxy has its own.
    pub controllers_in: PathBuf,
    /// Absent until the cluster has been ready once.
    pub ports: Option<Ports>,
}

/// The loopback ports of a cluster.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Ports {
    pub api: u16,
    /// That of the simulated nodes.
    pub kubelet: u16,
}

impl Spec {
    pub fn load(dir: &Path) -> Result<Self> {
        let path = dir.join(SPEC);
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(&path)?)?);
        read().with_context(|| format!("cannot read the embedded cluster's {}", path.display()))
    }

    pub fn save(&self, dir: &Path) -> Result<()> {
        write_private(&dir.join(SPEC), &serde_json::to_string_pretty(self)?)
    }

    /// Writes a kubeconfig for each user.
    pub fn write_kubeconfigs(&self, dir: &Path, port: u16) -> Result<()> {
        let authority = dir.join(CA_CERT);
        Names::all(&self.context).write(&anonymous_kubeconfig(dir), port, &authority, "")?;
        self.tokens.iter().try_for_each(|(user, token)| {
            let path =
                if user == ADMIN { kubeconfig(dir) } else { dir.join(kubeconfig_name(user)) };
            Names { user, ..Names::all(&self.context) }.write(&path, port, &authority, token)
        })
    }
}

/// Describes a new cluster in `dir`, with fresh credentials that only this user can read. Returns
/// the authority that issued them.
pub fn prepare(
    dir: &Path,
    context: &str,
    assets: &Assets,
    cluster: &Embedded,
    controllers_in: &Path,
) -> Result<Authority> {
    // The folder's mode is also what keeps other users from etcd's socket.
    fs::create_dir_all(logs(dir))
        .and_then(|()| fs::set_permissions(dir, Permissions::from_mode(0o700)))
        .with_context(|| format!("cannot create {}", dir.display()))?;
    let writes = ["create", "update", "patch", "delete", "deletecollection"];
    let policy = json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived", "ResponseStarted", "Panic"],
        "omitManagedFields": true,
        "rules": [
            {"level": "None", "resources": [{"group": "authentication.k8s.io"}, {"group": "authorization.k8s.io"}]},
            {"level": "Metadata", "verbs": writes, "resources": [{"resources": ["secrets", "serviceaccounts/token", "events"]}]},
            // The response has the version that the write made, which ties a request to its change.
            {"level": "RequestResponse", "verbs": writes},
        ],
    });
    write_private(&dir.join(AUDIT_POLICY), &policy.to_string())?;
    let (authority, tokens) = (create_certificates(dir)?, credentials::create(dir)?);
    let (context, controllers_in) = (context.to_owned(), controllers_in.to_owned());
    let (assets, nodes, real) = (assets.clone(), cluster.nodes, cluster.real.clone());
    Spec { context, assets, nodes, real, tokens, controllers_in, ports: None }.save(dir)?;
    Ok(authority)
}

pub fn keeping_process(dir: &Path) -> Result<Process> {
    Ok(serde_json::from_slice(&fs::read(dir.join(PROCESS_FILE))?)?)
}

/// The administrator's kubeconfig. It is there once the cluster is ready.
pub fn kubeconfig(dir: &Path) -> PathBuf {
    dir.join("kubeconfig")
}

/// The kubeconfig with no credentials, for requests that bring their own.
pub fn anonymous_kubeconfig(dir: &Path) -> PathBuf {
    dir.join("anonymous.kubeconfig")
}

/// The API server's record of writes, one JSON object a line.
pub fn audit_log(dir: &Path) -> PathBuf {
    dir.join("audit.log")
}

/// The folder with each component's log.
pub fn logs(dir: &Path) -> PathBuf {
    dir.join("logs")
}
