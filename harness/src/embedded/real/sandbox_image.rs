//! The image whose process holds a pod's namespaces, made from the machine's own `sleep`.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use ring::digest::{SHA256, digest};
use serde_json::json;

use super::system;

pub const NAME: &str = "localhost/soakloop-sandbox:1";

/// Writes it in the form of `docker save`.
pub fn write(to: &Path) -> Result<()> {
    let (env, sleep) = (system::find("env")?, system::find("sleep")?);
    let listing = Command::new("ldd").args([&env, &sleep]).output().context("cannot run ldd")?;
    let listing = String::from_utf8_lossy(&listing.stdout);
    let libraries = listing.split_whitespace().map(PathBuf::from).filter(|it| it.is_absolute());
    let files = BTreeSet::from_iter(
        libraries.filter(|it| it.is_file()).chain([env.clone(), sleep.clone()]),
    );
    let mut layer = tar::Builder::new(Vec::new());
    for file in files {
        append(&mut layer, file.strip_prefix("/")?, &fs::read(&file)?)?;
    }
    let layer = layer.into_inner()?;
    let sum =
        String::from_iter(digest(&SHA256, &layer).as_ref().iter().map(|it| format!("{it:02x}")));
    let config = json!({
        "os": "linux",
        "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
        // With that signal ignored, the kernel reaps the orphans of a pod that shares its processes.
        "config": {"Entrypoint": [env, "--ignore-signal=CHLD", sleep, "infinity"], "User": "65535:65535"},
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{sum}")]},
    });
    let manifest = json!([{"Config": "config.json", "RepoTags": [NAME], "Layers": ["layer.tar"]}]);
    let mut archive = tar::Builder::new(File::create(to)?);
    append(&mut archive, "manifest.json".as_ref(), manifest.to_string().as_bytes())?;
    append(&mut archive, "config.json".as_ref(), config.to_string().as_bytes())?;
    append(&mut archive, "layer.tar".as_ref(), &layer)?;
    Ok(archive.finish()?)
}

fn append(
    archive: &mut tar::Builder<impl std::io::Write>,
    path: &Path,
    content: &[u8],
) -> Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_size(content.len() as u64);
    header.set_mode(0o755);
    header.set_uid(0);
    header.set_gid(0);
    Ok(archive.append_data(&mut header, path, content)?)
}
