//! The conda-forge builds that the cache is filled from.

use std::env::consts::{ARCH, OS};

/// One archive, pinned by its checksum.
pub struct Package {
    /// The channel's folder for the platform.
    pub platform: &'static str,
    /// The minor version of Kubernetes that it is for, or `any`.
    kubernetes: &'static str,
    pub file: &'static str,
    pub bytes: u64,
    pub sha256: &'static str,
    /// The files that are taken from the archive, by their paths in it.
    pub members: Vec<&'static str>,
}

impl Package {
    /// The package that has `program` for this machine and version of Kubernetes, if one is pinned.
    pub fn with(program: &str, kubernetes: &str) -> Option<Self> {
        let platform = match (OS, ARCH) {
            ("linux", "x86_64") => "linux-64",
            _ => return None,
        };
        Self::all().find(|it| {
            it.platform == platform
                && [kubernetes, "any"].contains(&it.kubernetes)
                && it.programs().any(|its| its == program)
        })
    }

    fn all() -> impl Iterator<Item = Self> {
        include_str!("packages.txt").lines().filter(|it| !it.starts_with('#')).filter_map(|line| {
            let mut words = line.split(' ');
            Some(Self {
                platform: words.next()?,
                kubernetes: words.next()?,
                file: words.next()?,
                bytes: words.next()?.parse().ok()?,
                sha256: words.next()?,
                members: words.collect(),
            })
        })
    }

    /// The names that its members have in the cache.
    pub fn programs(&self) -> impl Iterator<Item = &'static str> {
        self.members.iter().filter_map(|member| member.rsplit('/').next())
    }

    /// The name of its folder in the cache. Hosts of several platforms may share one home.
    pub fn folder(&self) -> String {
        let stem = self.file.trim_end_matches(".conda").trim_end_matches(".tar.bz2");
        format!("{stem}-{}", self.platform)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::embedded::VERSIONS;

    #[test]
    fn each_version_has_a_server_a_node_and_a_client() {
        for version in VERSIONS {
            let its = Package::all().filter(|it| it.kubernetes == version);
            let files = its.map(|it| it.file.split_once(version).unwrap().0);
            let expected = ["kubernetes-node-", "kubernetes-server-", "kubernetes-client-"];
            assert_eq!(Vec::from_iter(files), expected);
        }
    }
}
