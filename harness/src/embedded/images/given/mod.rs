//! The images that a scenario names, from archives and from the local Docker or podman.

mod archive;
mod engine;
mod layout;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use oci_spec::distribution::Reference;
use oci_spec::image::Digest;
use serde::{Deserialize, Serialize};
use soakloop_reports::model::text::one_line;

use self::archive::Archive;
use self::layout::Found;
use super::manifest;
use super::store::Store;
use crate::private_file::write_private;
use crate::process::{Shell, blocking};
use crate::settings::embedded::Image;

const FILE: &str = "images.json";

/// Each full name by which a pod may ask for a given image, with the manifest for this machine.
#[derive(Default, Serialize, Deserialize)]
pub struct Given(BTreeMap<String, Digest>);

impl Given {
    /// Reads into the store whatever it lacks. A later image takes a name from an earlier one.
    pub(super) async fn gather(images: &[Image], store: &Store, shell: &Shell) -> Result<Self> {
        let mut all = Vec::new();
        for image in images {
            match image {
                Image::Archive(path) => {
                    all.extend(blocking(|| from_archive(path, store)).with_context(|| {
                        format!("cannot use the image archive {}", path.display())
                    })?)
                }
                Image::Named(name) => all.push(
                    from_engine(name, store, shell)
                        .await
                        .with_context(|| format!("cannot use the image {name}"))?,
                ),
            }
        }
        let mut given = Self::default();
        // podman puts `localhost/` before a short name, and finds the image by the short one too.
        for found in &all {
            let short = found.names.iter().filter(|name| name.registry() == "localhost");
            let short = short.filter_map(|name| name.whole()["localhost/".len()..].parse().ok());
            short.for_each(|name| given.insert(&name, found));
        }
        for found in &all {
            found.names.iter().for_each(|name| given.insert(name, found));
        }
        Ok(given)
    }

    fn insert(&mut self, name: &Reference, found: &Found) {
        let repository = format!("{}/{}", name.registry(), name.repository());
        let tag = name.tag().map(|tag| format!("{repository}:{tag}"));
        let digests = found.indexes.iter().chain([&found.manifest]).map(AsRef::as_ref);
        let pinned = digests.chain(name.digest()).map(|digest| format!("{repository}@{digest}"));
        self.0.extend(pinned.chain(tag).map(|name| (name, found.manifest.clone())));
    }

    pub(super) fn save(&self, dir: &Path) -> Result<()> {
        fs::create_dir_all(dir)?;
        write_private(&dir.join(FILE), &serde_json::to_string(self)?)
    }

    pub fn load(dir: &Path) -> Result<Self> {
        let path = dir.join(FILE);
        manifest::read(&path).with_context(|| format!("cannot read {}", path.display()))
    }

    pub(super) fn get(&self, name: &Reference) -> Option<&Digest> {
        self.0.get(&name.whole())
    }

    /// The names of each image. The first has the manifest's own digest, so it can always be pulled.
    pub fn names(&self) -> Vec<Vec<&str>> {
        let mut by_image = BTreeMap::<&str, Vec<&str>>::new();
        for (name, digest) in &self.0 {
            let names = by_image.entry(digest.as_ref()).or_default();
            names.insert(if name.ends_with(digest.as_ref()) { 0 } else { names.len() }, name);
        }
        by_image.into_values().collect()
    }
}

fn from_archive(path: &Path, store: &Store) -> Result<Vec<Found>> {
    let file = fs::metadata(path)?;
    let version = (file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec());
    let key = format!("archive {} {version:?}", path.display());
    if let Some(images) = recall(store, &key) {
        return Ok(images);
    }
    announce(&path.to_string_lossy());
    let archive = Archive::unpack(path, store)?;
    let mut images = layout::images(&archive, store)?;
    images.retain(|image| !image.names.is_empty());
    ensure!(
        !images.is_empty(),
        "its image has no name, so no pod could ask for it; save it by its name and not by its ID, \
         as in `docker save app:1 -o app.tar`"
    );
    keep(&archive, images, store, &key)
}

async fn from_engine(name: &str, store: &Store, shell: &Shell) -> Result<Found> {
    let local = engine::find(name, shell).await?;
    let key = local.key();
    let images = match blocking(|| recall(store, &key)) {
        Some(images) => images,
        None => {
            announce(&format!("{name} from {}", local.engine));
            let scratch = store.scratch()?;
            let path = scratch.path().join("saved");
            local.save(&path, shell).await?;
            blocking(|| {
                let archive = Archive::unpack(&path, store)?;
                keep(&archive, layout::images(&archive, store)?, store, &key)
            })?
        }
    };
    let found = images.into_iter().next().context("it was saved as an empty archive")?;
    Ok(Found { names: local.names, ..found })
}

/// What was read from this source before, if the store still has all of it.
fn recall(store: &Store, key: &str) -> Option<Vec<Found>> {
    let images: Vec<Found> = store.recall(key)?;
    let is_whole = images.iter().flat_map(Found::blobs).all(|blob| store.find(blob).is_some());
    is_whole.then_some(images)
}

fn keep(archive: &Archive, images: Vec<Found>, store: &Store, key: &str) -> Result<Vec<Found>> {
    for digest in images.iter().flat_map(Found::blobs) {
        if store.find(digest).is_none() {
            store.keep(archive.blob(digest)?)?;
        }
    }
    store.remember(key, &images).map(|()| images)
}

fn announce(source: &str) {
    let _ = writeln!(std::io::stderr(), "reading the image {}", one_line(source));
}
