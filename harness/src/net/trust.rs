//! A client's side of TLS. It takes the certificates that Go takes, where rustls alone is stricter.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

use super::tls::cryptography;

/// Which servers a client believes.
#[derive(Clone, Debug)]
pub enum Trust {
    /// Those that the system's authorities vouch for.
    System,
    /// Those that show one of these certificates, or one that is signed by it.
    Listed(Vec<CertificateDer<'static>>, Arc<WebPkiServerVerifier>),
    Any,
}

/// A client's certificates and key, as PEM.
#[derive(Clone, PartialEq, Eq)]
pub struct Identity {
    pub chain: Vec<u8>,
    pub key: Vec<u8>,
}

impl Trust {
    /// Like Go, it skips what is no certificate.
    pub fn listed(pem: &[u8]) -> anyhow::Result<Self> {
        let listed = Vec::from_iter(CertificateDer::pem_slice_iter(pem).flatten());
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(listed.iter().cloned());
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), cryptography());
        Ok(Self::Listed(listed, chains.build().ok().context("it holds no PEM certificate")?))
    }

    pub fn config(&self, identity: Option<&Identity>) -> anyhow::Result<ClientConfig> {
        let builder = ClientConfig::builder_with_provider(cryptography())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(self.clone()));
        Ok(match identity {
            Some(identity) => builder
                .with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity.load()?))),
            None => builder.with_no_client_auth(),
        })
    }
}

impl Identity {
    /// The certificate goes to the server unread: rustls cannot parse version 1 of X.509.
    fn load(&self) -> anyhow::Result<CertifiedKey> {
        let chain = Vec::from_iter(CertificateDer::pem_slice_iter(&self.chain).flatten());
        ensure!(!chain.is_empty(), "the client certificate is not PEM");
        let key = PrivateKeyDer::from_pem_slice(&self.key);
        let key = key.ok().context("the client key is not PEM, or is encrypted")?;
        let key = cryptography().key_provider.load_private_key(key).ok().context(
            "soakloop's TLS library cannot sign with this client key; use RSA of 2048 to 4096 bits, \
             P-256, P-384 or Ed25519, or a token",
        )?;
        let certified = CertifiedKey::new(chain, key);
        let mismatch = Err(rustls::InconsistentKeys::KeyMismatch.into());
        ensure!(
            certified.keys_match() != mismatch,
            "the client key is not that of the certificate"
        );
        Ok(certified)
    }
}

/// Reading the system's authorities takes long, and most connections never need them.
fn system() -> Result<&'static impl ServerCertVerifier, Error> {
    static VERIFIER: OnceLock<Result<rustls_platform_verifier::Verifier, Error>> = OnceLock::new();
    let load = || rustls_platform_verifier::Verifier::new(cryptography());
    VERIFIER.get_or_init(load).as_ref().map_err(Clone::clone)
}

/// webpki looks at the dates first. rustls has no variant for its refusal of a CA's certificate.
fn is_an_authority(error: &Error) -> bool {
    matches!(error, Error::InvalidCertificate(CertificateError::Other(why))
        if why.to_string().contains("CaUsedAsEndEntity"))
}

/// webpki looks for the issuer last, so the dates and the purpose are right.
fn has_no_known_issuer(error: &Error) -> bool {
    matches!(
        error,
        Error::InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::BadSignature)
    )
}

fn algorithms() -> WebPkiSupportedAlgorithms {
    cryptography().signature_verification_algorithms
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let (listed, chains) = match self {
            Self::System => return system()?.verify_server_cert(own, chain, name, ocsp, now),
            Self::Any => return Ok(ServerCertVerified::assertion()),
            Self::Listed(listed, chains) => (listed, chains),
        };
        chains.verify_server_cert(own, chain, name, ocsp, now).or_else(|error| {
            if listed.contains(own) && (is_an_authority(&error) || has_no_known_issuer(&error)) {
                verify_server_name(&ParsedCertificate::try_from(own)?, name)?;
                return Ok(ServerCertVerified::assertion());
            }
            if !is_an_authority(&error) {
                return Err(error);
            }
            Err(Error::General(
                "the server's certificate is marked as a CA's, which soakloop's TLS library takes \
                 only if that very certificate is listed; add it to the certificate-authority"
                    .into(),
            ))
        })
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if matches!(self, Self::Any) {
            return Ok(HandshakeSignatureValid::assertion());
        }
        verify_tls12_signature(message, own, signature, &algorithms())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if matches!(self, Self::Any) {
            return Ok(HandshakeSignatureValid::assertion());
        }
        verify_tls13_signature(message, own, signature, &algorithms())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        let mut schemes = algorithms().supported_schemes();
        schemes.extend(matches!(self, Self::Any).then_some(SignatureScheme::ECDSA_NISTP521_SHA512));
        schemes
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, date_time_ymd};

    use super::*;

    /// One that is marked as a CA's, as `openssl req -x509` makes them.
    fn self_signed(last_year: i32) -> rcgen::Certificate {
        let mut params = CertificateParams::new(["api.test".to_owned()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.not_after = date_time_ymd(last_year, 1, 1);
        params.self_signed(&KeyPair::generate().unwrap()).unwrap()
    }

    #[test]
    fn a_listed_certificate_is_believed_only_for_its_name_and_its_time() {
        let (good, expired, other) = (self_signed(4000), self_signed(2000), self_signed(4000));
        let trust = Trust::listed((good.pem() + &expired.pem()).as_bytes()).unwrap();
        let believes = |shown: &rcgen::Certificate, name: &str| {
            let name = name.try_into().unwrap();
            trust.verify_server_cert(shown.der(), &[], &name, &[], UnixTime::now()).is_ok()
        };
        assert!(believes(&good, "api.test"));
        assert!(!believes(&good, "other.test"));
        assert!(!believes(&expired, "api.test"));
        assert!(!believes(&other, "api.test"));
    }
}
