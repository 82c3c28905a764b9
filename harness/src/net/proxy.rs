//! Which proxy a request takes, by the rules of Go's `httpproxy`, which kubectl and helm follow.

use std::net::IpAddr;

use anyhow::{Context, ensure};
use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use url::{Host, Url};

/// A proxy's address, which may hold a user and a password.
#[derive(Clone)]
pub struct Proxy(Url);

impl Proxy {
    /// Without a scheme it speaks HTTP. Errors quote nothing, because of the password.
    pub fn parse(address: &str) -> anyhow::Result<Self> {
        let scheme = if address.contains("://") { "" } else { "http://" };
        let url = Url::parse(&format!("{scheme}{address}")).ok().filter(Url::has_host);
        let url = url.context("is not a URL; write it as http://HOST:PORT")?;
        ensure!(
            matches!(url.scheme(), "http" | "https" | "socks5" | "socks5h"),
            "must begin with http://, https:// or socks5://"
        );
        Ok(Self(url))
    }

    /// The proxy that the environment names for `target`.
    pub fn for_target(target: &Url) -> anyhow::Result<Option<Self>> {
        choose(target, |name| std::env::var(name).ok())
    }

    pub(super) fn is_socks(&self) -> bool {
        self.0.scheme().starts_with("socks5")
    }

    /// Where to connect, without the credentials.
    pub(super) fn address(&self) -> anyhow::Result<http::Uri> {
        let port = self.0.port_or_known_default().unwrap_or(1080);
        let (scheme, host) = (self.0.scheme(), self.0.host_str().unwrap_or_default());
        format!("{scheme}://{host}:{port}").parse().context("the proxy's host is not valid")
    }

    pub fn user_and_password(&self) -> Option<(String, String)> {
        user_and_password(&self.0)
    }
}

pub fn user_and_password(url: &Url) -> Option<(String, String)> {
    let decode = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
    let (user, password) = (url.username(), url.password().unwrap_or_default());
    (user.len() + password.len() > 0).then(|| (decode(user), decode(password)))
}

fn choose(
    target: &Url,
    variable: impl Fn(&str) -> Option<String>,
) -> anyhow::Result<Option<Proxy>> {
    let set = |name: &str| variable(name).filter(|value| !value.is_empty());
    let either_case = |name: &str| set(name).or_else(|| set(&name.to_ascii_lowercase()));
    let name = if target.scheme() == "https" { "HTTPS_PROXY" } else { "HTTP_PROXY" };
    let (Some(address), Some(host)) = (either_case(name), target.host()) else { return Ok(None) };
    let port = target.port_or_known_default().unwrap_or_default().to_string();
    let exceptions = either_case("NO_PROXY").unwrap_or_default().to_lowercase();
    let is_local =
        host == Host::Domain("localhost") || address_of(&host).is_some_and(|it| it.is_loopback());
    if is_local || exceptions.split(',').any(|entry| exempts(entry.trim(), &host, &port)) {
        return Ok(None);
    }
    // A web server turns a request's `Proxy` header into this variable.
    ensure!(
        name == "HTTPS_PROXY" || set("REQUEST_METHOD").is_none(),
        "HTTP_PROXY is not trusted while REQUEST_METHOD is set; unset one of them"
    );
    match Proxy::parse(&address) {
        Ok(proxy) => Ok(Some(proxy)),
        Err(why) if address.contains("://") => anyhow::bail!("{name} {why}"),
        // Go ignores a value that it cannot read as an address.
        Err(_) => Ok(None),
    }
}

fn address_of(host: &Host<&str>) -> Option<IpAddr> {
    match host {
        Host::Domain(_) => None,
        Host::Ipv4(address) => Some((*address).into()),
        Host::Ipv6(address) => Some(address.to_canonical()),
    }
}

/// Whether one entry of `NO_PROXY` covers a target. An entry that makes no sense covers none.
fn exempts(entry: &str, host: &Host<&str>, port: &str) -> bool {
    if entry == "*" {
        return true;
    }
    if let Ok(range) = entry.parse::<IpNet>() {
        return address_of(host).is_some_and(|address| range.contains(&address));
    }
    let bracketed = entry.strip_prefix('[').and_then(|rest| rest.split_once("]:"));
    let plain = entry.split_once(':').filter(|(_, port)| !port.contains(':'));
    let (wanted, wanted_port) = bracketed.or(plain).unwrap_or((entry, ""));
    if wanted.is_empty() || !["", port].contains(&wanted_port) {
        return false;
    }
    if let Ok(wanted) = wanted.parse::<IpAddr>() {
        return address_of(host) == Some(wanted.to_canonical());
    }
    let Host::Domain(name) = host else { return false };
    let below = wanted.strip_prefix("*.").or(wanted.strip_prefix('.'));
    let domain = match below.unwrap_or(wanted) {
        ascii if ascii.is_ascii() => ascii.to_owned(),
        other => Host::parse(other).map_or_else(|_| other.to_owned(), |it| it.to_string()),
    };
    name.ends_with(&format!(".{domain}")) || (below.is_none() && *name == domain)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(target: &str, env: &[(&str, &str)]) -> Result<Option<String>, String> {
        let variable = |name: &str| Some(env.iter().find(|it| it.0 == name)?.1.to_owned());
        let proxy = choose(&target.parse().unwrap(), variable).map_err(|it| it.to_string())?;
        Ok(proxy.map(|it| it.address().unwrap().to_string()))
    }

    #[test]
    fn a_proxy_gets_its_default_scheme_and_port() {
        for (address, expected) in [
            ("proxy.test:3128", "http://proxy.test:3128/"),
            ("me:word@proxy.test", "http://proxy.test:80/"),
            ("https://proxy.test/path", "https://proxy.test:443/"),
            ("socks5h://[::1]", "socks5h://[::1]:1080/"),
        ] {
            let found = chosen("https://api.test", &[("https_proxy", address)]);
            assert_eq!(found, Ok(Some(expected.into())));
        }
    }

    #[test]
    fn a_bad_proxy_is_named_without_its_password_and_only_where_it_applies() {
        let env = [("HTTPS_PROXY", "ftp://me:hunter2@proxy.test")];
        let error = chosen("https://api.test", &env).unwrap_err();
        assert!(error.starts_with("HTTPS_PROXY must") && !error.contains("hunter2"), "{error}");
        assert_eq!(chosen("https://[::ffff:127.0.0.2]", &env), Ok(None));
    }

    #[test]
    fn international_names_are_compared_in_ascii() {
        let env = [("HTTPS_PROXY", "proxy.test"), ("NO_PROXY", ".BÜCHER.test")];
        assert_eq!(chosen("https://api.xn--bcher-kva.test", &env), Ok(None));
        assert!(chosen("https://bücher.test", &env).unwrap().is_some());
    }

    #[test]
    fn damaged_input_is_survived() {
        crate::fuzz::fuzz(&["[::1]:80,*.é.test:1,10.0.0.0/8", "socks5://a:b%40@c:1"], |text| {
            drop(chosen("https://api.test", &[("HTTPS_PROXY", "p"), ("NO_PROXY", text)]));
            drop(Proxy::parse(text).and_then(|proxy| proxy.address()));
        });
    }
}
