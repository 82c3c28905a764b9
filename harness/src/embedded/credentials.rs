//! Certificates, tokens and kubeconfigs. No two clusters share any.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use kube::config::{KubeConfigOptions, Kubeconfig};
use rcgen::KeyPair;

use super::folder::{self, Spec};
use crate::cluster::Api;
use crate::cluster::kubeconfig::Names;
use crate::net::tls::{CA_CERT, create_certificates};
use crate::private_file::write_private;

pub const ACCOUNT_KEY: &str = "service-account.key";
pub const ACCOUNT_PUBLIC_KEY: &str = "service-account.pub";
pub const TOKEN_FILE: &str = "tokens.csv";

const ADMIN: &str = "admin";
pub const CONTROLLERS: &str = "system:kube-controller-manager";
pub const SCHEDULER: &str = "system:kube-scheduler";
pub const NODES: &str = "system:simulated-nodes";

/// Each user's bearer token.
pub type Tokens = BTreeMap<String, String>;

/// Writes the keys, the certificates and the API server's token file.
pub fn create(dir: &Path) -> Result<Tokens> {
    create_certificates(dir)?;
    let account = KeyPair::generate()?;
    write_private(&dir.join(ACCOUNT_KEY), &account.serialize_pem())?;
    write_private(&dir.join(ACCOUNT_PUBLIC_KEY), &account.public_key_pem())?;

    let fresh =
        |user: &str| (user.into(), BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>()));
    let tokens = Tokens::from([ADMIN, CONTROLLERS, SCHEDULER, NODES].map(fresh));
    // With full rights the controllers start seconds sooner than with a service account each.
    let line = |(user, token)| format!("{token},{user},{user},system:masters\n");
    write_private(&dir.join(TOKEN_FILE), &tokens.iter().map(line).collect::<String>())?;
    Ok(tokens)
}

/// Those of the controller manager and the scheduler.
pub fn controller_kubeconfigs(dir: &Path) -> [PathBuf; 2] {
    [CONTROLLERS, SCHEDULER].map(|user| dir.join(kubeconfig_name(user)))
}

/// The kubeconfig that a user other than the administrator connects with.
pub fn kubeconfig_name(user: &str) -> PathBuf {
    format!("{}.kubeconfig", user.trim_start_matches("system:")).into()
}

/// Writes a kubeconfig for each user.
pub fn write_kubeconfigs(dir: &Path, spec: &Spec, port: u16) -> Result<()> {
    for (user, token) in &spec.tokens {
        let path =
            if user == ADMIN { folder::kubeconfig(dir) } else { dir.join(kubeconfig_name(user)) };
        Names { user, ..Names::all(&spec.context) }.write(
            &path,
            port,
            &dir.join(CA_CERT),
            token,
        )?;
    }
    Ok(())
}

/// Connects as the simulated nodes.
pub async fn connect(dir: &Path) -> Result<Api> {
    let file = Kubeconfig::read_from(dir.join(kubeconfig_name(NODES)))?;
    let options = KubeConfigOptions::default();
    let mut config = kube::Config::from_custom_kubeconfig(file, &options).await?;
    // kube would send even loopback traffic to HTTPS_PROXY.
    config.proxy_url = None;
    Api::new(config)
}
