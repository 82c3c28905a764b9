//! Certificates, tokens and kubeconfigs. No two clusters share any.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use kube::config::{KubeConfigOptions, Kubeconfig};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;

use super::folder::{self, Spec};
use crate::cluster::Api;
use crate::private_file::write_private;

pub const CA_CERT: &str = "ca.crt";
pub const CA_KEY: &str = "ca.key";
pub const SERVING_CERT: &str = "serving.crt";
pub const SERVING_KEY: &str = "serving.key";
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

/// Writes a new authority, and a certificate from it for loopback.
pub fn create_certificates(dir: &Path) -> Result<()> {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "soakloop-ca");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    let key = KeyPair::generate()?;
    write_private(&dir.join(CA_KEY), &key.serialize_pem())?;
    let authority = CertifiedIssuer::self_signed(params, key)?;
    write_private(&dir.join(CA_CERT), &authority.pem())?;

    let mut params = CertificateParams::new(["127.0.0.1", "localhost"].map(String::from))?;
    params.distinguished_name.push(DnType::CommonName, "soakloop");
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    // Python 3.13 and later refuse a certificate without it.
    params.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    write_private(&dir.join(SERVING_KEY), &key.serialize_pem())?;
    write_private(&dir.join(SERVING_CERT), &params.signed_by(&key, &authority)?.pem())
}

/// For a server with the certificate in `dir`.
pub fn serving_config(dir: &Path) -> Result<rustls::ServerConfig> {
    let certificate = CertificateDer::from_pem_file(dir.join(SERVING_CERT))?;
    let key = PrivateKeyDer::from_pem_file(dir.join(SERVING_KEY))?;
    Ok(rustls::ServerConfig::builder_with_provider(cryptography())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key)?)
}

/// Those of the controller manager and the scheduler.
pub fn controller_kubeconfigs(dir: &Path) -> [PathBuf; 2] {
    [CONTROLLERS, SCHEDULER].map(|user| dir.join(kubeconfig_name(user)))
}

/// The kubeconfig that a user other than the administrator connects with.
pub fn kubeconfig_name(user: &str) -> PathBuf {
    format!("{}.kubeconfig", user.trim_start_matches("system:")).into()
}

/// Writes a kubeconfig for each user. Each stands alone, so it can be copied.
pub fn write_kubeconfigs(dir: &Path, spec: &Spec, port: u16) -> Result<()> {
    let authority = std::fs::read(dir.join(CA_CERT)).context("cannot read the cluster's CA")?;
    let name = &spec.context;
    for (user, token) in &spec.tokens {
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": user}}],
            "users": [{"name": user, "user": {"token": token}}],
            "clusters": [{"name": name, "cluster": {
                "server": format!("https://127.0.0.1:{port}"),
                "certificate-authority-data": BASE64_STANDARD.encode(&authority),
            }}],
        });
        let path =
            if user == ADMIN { folder::kubeconfig(dir) } else { dir.join(kubeconfig_name(user)) };
        write_private(&path, &format!("{config:#}\n"))?;
    }
    Ok(())
}

/// The TLS algorithms, from the library that kube uses too.
#[expect(deprecated, reason = "ring lacks only post-quantum key exchange, and no secret is sent")]
pub fn cryptography() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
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
