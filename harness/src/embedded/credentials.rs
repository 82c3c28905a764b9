//! Certificates, tokens and kubeconfigs. No two clusters share any.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use rcgen::KeyPair;

use crate::net::tls::create_certificates;
use crate::private_file::write_private;

pub const ACCOUNT_KEY: &str = "service-account.key";
pub const ACCOUNT_PUBLIC_KEY: &str = "service-account.pub";
pub const TOKEN_FILE: &str = "tokens.csv";

pub const ADMIN: &str = "admin";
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

/// The kubeconfigs of the controller manager and the scheduler.
pub fn controller_kubeconfigs(dir: &Path) -> [PathBuf; 2] {
    [CONTROLLERS, SCHEDULER].map(|user| dir.join(kubeconfig_name(user)))
}

/// The kubeconfig that a user other than the administrator connects with.
pub fn kubeconfig_name(user: &str) -> PathBuf {
    format!("{}.kubeconfig", user.trim_start_matches("system:")).into()
}
