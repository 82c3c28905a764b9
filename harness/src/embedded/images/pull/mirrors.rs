//! Which servers are asked for a registry's images.

use anyhow::{Context, Result};
use oci_spec::distribution::Reference;
use url::Url;

use crate::net::is_loopback;

const VARIABLE: &str = "SOAKLOOP_REGISTRY_MIRROR";

/// Each with the one registry that it stands in for, unless it does for all.
pub struct Mirrors(Vec<(Option<String>, Url)>);

impl Mirrors {
    pub fn from_environment() -> Result<Self> {
        Self::parse(&std::env::var_os(VARIABLE).unwrap_or_default().to_string_lossy())
    }

    /// An error quotes nothing, as a URL may hold a password.
    pub fn parse(list: &str) -> Result<Self> {
        let entries = list.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        entries.map(mirror).collect::<Option<_>>().map(Self).with_context(|| {
            format!(
                "{VARIABLE} must list URLs with commas, each as https://HOST or as \
                 REGISTRY=https://HOST"
            )
        })
    }

    /// The URLs of an image's repository, in the order to try: at its mirrors, then at home.
    pub fn sources(&self, image: &Reference) -> Result<Vec<Url>> {
        let (registry, host) = (image.registry(), image.resolve_registry());
        let scheme = if is_loopback(&format!("http://{host}")) { "http" } else { "https" };
        let home = Url::parse(&format!("{scheme}://{host}/v2/"));
        let home = home.with_context(|| format!("{registry} is no valid host"))?;
        let repository = format!("./{}/", image.repository());
        let mut sources = Vec::new();
        for (_, url) in self.0.iter().filter(|it| it.0.as_ref().is_none_or(|it| it == registry)) {
            let mut url = url.join(&repository)?;
            url.query_pairs_mut().append_pair("ns", registry);
            sources.push(url);
        }
        sources.push(home.join(&repository)?);
        Ok(sources)
    }
}

fn mirror(entry: &str) -> Option<(Option<String>, Url)> {
    let (registry, url) = match entry.split_once('=').filter(|(left, _)| !left.contains('/')) {
        Some((registry, url)) => (Some(registry.trim().to_owned()), url.trim()),
        None => (None, entry),
    };
    let mut url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    let has_api = url.path_segments()?.any(|segment| segment == "v2");
    url.path_segments_mut().ok()?.pop_if_empty().extend((!has_api).then_some("v2")).push("");
    Some((registry, url))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sources(list: &str, registry: &str) -> Vec<String> {
        let image = Reference::with_tag(registry.into(), "team/app".into(), "1".into());
        Mirrors::parse(list).unwrap().sources(&image).unwrap().into_iter().map(Into::into).collect()
    }

    #[test]
    fn mirrors_come_before_the_registry_which_speaks_plain_http_only_on_loopback() {
        let list = "a.test=http://one.test/v2/project, https://me:a=b@all.test/cache/,";
        let expected = [
            "http://one.test/v2/project/team/app/?ns=a.test",
            "https://me:a%3Db@all.test/cache/v2/team/app/?ns=a.test",
            "https://a.test/v2/team/app/",
        ];
        assert_eq!(sources(list, "a.test"), expected);
        assert_eq!(sources(list, "b.test").len(), 2);
        assert_eq!(sources("", "localhost:5000"), ["http://localhost:5000/v2/team/app/"]);
    }

    #[test]
    fn a_bad_list_is_refused_without_its_password() {
        for list in ["mirror.test:5000", "ftp://me:hunter2@mirror.test", "a.test="] {
            let error = Mirrors::parse(list).err().unwrap().to_string();
            assert!(error.starts_with(VARIABLE) && !error.contains("hunter2"), "{error}");
        }
        crate::fuzz::fuzz(&["a.test=http://[::1]:1/v2/x,https://b"], |list| {
            drop(Mirrors::parse(list))
        });
    }
}
