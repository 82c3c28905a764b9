//! TLS, and HTTP to anything but an API server.

pub mod tls;

use std::time::Duration;

use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};
use url::{Host, Url};

pub const USER_AGENT: &str = concat!("soakloop/", env!("CARGO_PKG_VERSION"));

/// How long a server may send nothing, as in conda. A whole download has no limit.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

/// ureq reads the proxy variables by itself.
pub fn http_agent() -> Agent {
    let trust = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(tls::cryptography())
        .build();
    Agent::config_builder()
        .tls_config(trust)
        .user_agent(USER_AGENT)
        .timeout_resolve(Some(IDLE_TIMEOUT))
        .timeout_connect(Some(IDLE_TIMEOUT))
        .timeout_per_read(Some(IDLE_TIMEOUT))
        .timeout_per_write(Some(IDLE_TIMEOUT))
        .build()
        .new_agent()
}

/// Whether a URL points at this machine. k3d writes the unspecified address.
pub fn is_loopback(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.is_loopback() || address.is_unspecified(),
        None => false,
    })
}
