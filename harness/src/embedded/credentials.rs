//! Keys, tokens and kubeconfigs. No two clusters share any.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use rcgen::KeyPair;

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

/// Writes the keys of service accounts, and the API server's token file.
pub fn create(dir: &Path) -> Result<Tokens> {
    let account = KeyPair::generate()?;
    write_private(&dir.join(ACCOUNT_KEY), &account.serialize_pem())?;
    write_private(&dir.join(ACCOUNT_PUBLIC_KEY), &account.public_key_pem())?;
    write_private(&dir.join(TOKEN_FILE), "")?;
    let users = [ADMIN, CONTROLLERS, SCHEDULER, NODES].into_iter();
    users.map(|user| Ok((user.into(), add_user(dir, user)?))).collect()
}

/// Adds a user to the token file, and gives the token.
pub fn add_user(dir: &Path, user: &str) -> Result<String> {
    let token = BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>());
    let mut file = File::options().append(true).open(dir.join(TOKEN_FILE))?;
    // With full rights the controllers start seconds sooner than with a service account each.
    writeln!(file, "{token},{user},{user},system:masters")?;
    Ok(token)
}

/// The kubeconfigs of the controller manager and the scheduler.
pub fn controller_kubeconfigs(dir: &Path) -> [PathBuf; 2] {
    [CONTROLLERS, SCHEDULER].map(|user| dir.join(kubeconfig_name(user)))
}

/// The kubeconfig that a user other than the administrator connects with.
pub fn kubeconfig_name(user: &str) -> PathBuf {
    format!("{}.kubeconfig", user.trim_start_matches("system:")).into()
}
