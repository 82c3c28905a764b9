//! Certificates for soakloop's own servers, and for the parts of its clusters.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::private_file::write_private;

pub const CA_CERT: &str = "ca.crt";
pub const CA_KEY: &str = "ca.key";
pub const SERVING_CERT: &str = "serving.crt";
pub const SERVING_KEY: &str = "serving.key";

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    /// Makes one, and writes its certificate and its key to `dir`.
    pub fn create(dir: &Path) -> Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "soakloop-ca");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        let key = KeyPair::generate()?;
        write_private(&dir.join(CA_KEY), &key.serialize_pem())?;
        let authority = CertifiedIssuer::self_signed(params, key)?;
        write_private(&dir.join(CA_CERT), &authority.pem())?;
        Ok(Self(authority))
    }

    /// Writes the certificate of a server with these names and addresses to `dir`.
    pub fn issue_serving(&self, dir: &Path, names: Vec<String>) -> Result<()> {
        let mut params = CertificateParams::new(names)?;
        params.distinguished_name.push(DnType::CommonName, "soakloop");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        self.issue(params, &dir.join(SERVING_CERT))
    }

    /// Writes `USER.crt` and `USER.key` to `dir`.
    pub fn issue_client(&self, dir: &Path, user: &str, group: Option<&str>) -> Result<()> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, user);
        group.inspect(|group| params.distinguished_name.push(DnType::OrganizationName, *group));
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        self.issue(params, &dir.join(format!("{user}.crt")))
    }

    fn issue(&self, mut params: CertificateParams, to: &Path) -> Result<()> {
        // Python 3.13 and later refuse a certificate without it.
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        write_private(&to.with_extension("key"), &key.serialize_pem())?;
        write_private(to, &params.signed_by(&key, &self.0)?.pem())
    }
}

/// Writes a new authority, and a certificate from it for loopback.
pub fn create_certificates(dir: &Path) -> Result<Authority> {
    let authority = Authority::create(dir)?;
    authority.issue_serving(dir, ["127.0.0.1", "localhost"].map(String::from).into())?;
    Ok(authority)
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

/// The TLS algorithms, from the library that kube uses too.
#[expect(deprecated, reason = "ring lacks only post-quantum key exchange, and no secret is sent")]
pub fn cryptography() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
