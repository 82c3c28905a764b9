//! TLS and HTTP. Every request that soakloop sends leaves through a [`client`].

mod client;
mod fetch;
pub mod proxy;
pub mod tls;
pub mod trust;

use url::{Host, Url};

pub use self::client::{basic_authorization, client};
pub use self::fetch::{Answer, Fetcher};

pub const USER_AGENT: &str = concat!("soakloop/", env!("CARGO_PKG_VERSION"));

/// Whether a URL points at this machine. k3d writes the unspecified address.
pub fn is_loopback(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.is_loopback() || address.is_unspecified(),
        None => false,
    })
}
