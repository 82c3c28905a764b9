//! TLS, and HTTP to anything but an API server.

pub mod tls;

use std::time::Duration;

use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

/// conda waits 60 s for a silent server; a slow one may take as long as it needs.
const SILENCE: Duration = Duration::from_secs(60);

/// ureq reads the proxy variables by itself.
pub fn http_agent() -> Agent {
    let trust = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(tls::cryptography())
        .build();
    Agent::config_builder()
        .tls_config(trust)
        .user_agent(concat!("soakloop/", env!("CARGO_PKG_VERSION")))
        .timeout_resolve(Some(SILENCE))
        .timeout_connect(Some(SILENCE))
        .timeout_per_read(Some(SILENCE))
        .timeout_per_write(Some(SILENCE))
        .build()
        .new_agent()
}
