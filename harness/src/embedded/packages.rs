//! The conda-forge builds that the cache is filled from.

use std::env::consts::{ARCH, OS};

/// One archive, pinned by its checksum.
pub struct Package {
    /// The channel's folder for the platform.
    pub platform: &'static str,
    pub file: &'static str,
    pub sha256: &'static str,
    pub bytes: u64,
    /// What is taken from the archive's `bin` folder.
    pub programs: &'static [&'static str],
}

/// `micromamba search -c conda-forge --platform linux-64 NAME` shows these values.
const PACKAGES: &[Package] = &[
    Package {
        platform: "linux-64",
        file: "etcd-3.4.16-ha8f183a_0.tar.bz2",
        sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
        bytes: 23_939_076,
        programs: &["etcd"],
    },
    Package {
        platform: "linux-64",
        file: "kubernetes-server-1.34.3-h6950dcc_0.conda",
        sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
        bytes: 62_080_794,
        programs: &["kube-apiserver", "kube-controller-manager", "kube-scheduler"],
    },
    Package {
        platform: "linux-64",
        file: "kubernetes-client-1.34.3-h6950dcc_0.conda",
        sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
        bytes: 26_335_888,
        programs: &["kubectl"],
    },
    Package {
        platform: "linux-64",
        file: "kubernetes-helm-4.2.0-h519d9b9_0.conda",
        sha256: "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
        bytes: 14_583_884,
        programs: &["helm"],
    },
];

impl Package {
    /// The package that has `program` for this machine, if one is pinned.
    pub fn with(program: &str) -> Option<&'static Self> {
        let platform = match (OS, ARCH) {
            ("linux", "x86_64") => "linux-64",
            _ => return None,
        };
        PACKAGES.iter().find(|it| it.platform == platform && it.programs.contains(&program))
    }

    /// The name of its folder in the cache. Hosts of several platforms may share one home.
    pub fn folder(&self) -> String {
        let stem = self.file.trim_end_matches(".conda").trim_end_matches(".tar.bz2");
        format!("{stem}-{}", self.platform)
    }
}
