//! Finds the images among an archive's files, by OCI's `index.json` or Docker's `manifest.json`.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::fs::File;
use std::io::BufReader;

use anyhow::{Context, Result, bail, ensure};
use oci_spec::distribution::Reference;
use oci_spec::image::{ANNOTATION_REF_NAME, Arch, Descriptor, Digest, MediaType};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::archive::{Archive, Compression, NO_IMAGE};
use crate::embedded::images::manifest::{self, Manifest};
use crate::embedded::images::store::{Store, Written};

/// Where Docker and buildkit put the name. They keep OCI's own annotation for the tag.
const ANNOTATION_NAME: &str = "io.containerd.image.name";

/// An image that this machine can run.
#[derive(Serialize, Deserialize)]
pub struct Found {
    pub names: Vec<Reference>,
    /// Those that lead to the manifest.
    pub indexes: Vec<Digest>,
    pub manifest: Digest,
    pub parts: Vec<Digest>,
}

impl Found {
    pub fn blobs(&self) -> impl Iterator<Item = &Digest> {
        self.indexes.iter().chain([&self.manifest]).chain(&self.parts)
    }
}

/// An entry of `manifest.json`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Saved {
    config: String,
    repo_tags: Option<Vec<String>>,
    layers: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    os: String,
    architecture: String,
    variant: Option<String>,
    rootfs: Layers,
}

#[derive(Default, Deserialize)]
struct Layers {
    diff_ids: Option<Vec<Digest>>,
}

impl Config {
    /// How well it suits this machine, if it can run here. The least is the best.
    fn rank(&self) -> Option<(usize, Option<String>)> {
        let own = Arch::default().to_string();
        let narrow = if cfg!(target_arch = "x86_64") { "386" } else { "" };
        let fitting = [&own, std::env::consts::ARCH, "", narrow];
        let place = fitting.iter().position(|it| *it == self.architecture)?;
        matches!(&*self.os, "linux" | "").then(|| (place, self.variant.clone()))
    }

    fn platform(&self) -> String {
        format!("{}/{}", self.os, self.architecture)
    }
}

/// The images that have names. If none has, those without.
pub fn images(archive: &Archive, store: &Store) -> Result<Vec<Found>> {
    let index = archive.file("index.json").filter(|_| archive.file("oci-layout").is_some());
    let index = index.map(|file| read::<Manifest>(file, "index.json")).transpose()?;
    let listed = index.and_then(|it| it.manifests).unwrap_or_default();
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for entry in &listed {
        by_name.entry(name_of(entry)).or_default().push(entry.digest().clone());
    }
    let unnamed = by_name.remove(&None);
    if !by_name.is_empty() {
        return by_name.into_iter().map(|(name, roots)| from_oci(archive, name, roots)).collect();
    }
    let saved = archive.file("manifest.json").and_then(|it| manifest::read(&it.path).ok());
    let mut saved: Vec<Saved> = saved.unwrap_or_default();
    let is_named = |image: &Saved| image.repo_tags.iter().flatten().next().is_some();
    if saved.iter().any(is_named) {
        saved.retain(is_named);
    } else if let Some(roots) = unnamed {
        return Ok(vec![from_oci(archive, None, roots)?]);
    }
    ensure!(!saved.is_empty(), NO_IMAGE);
    saved.iter().map(|image| from_docker(archive, image, store)).collect()
}

fn name_of(entry: &Descriptor) -> Option<&str> {
    let annotations = entry.annotations().as_ref()?;
    let is_more_than_a_tag = |name: &&String| name.contains(['/', ':', '@']);
    let name = annotations.get(ANNOTATION_NAME);
    name.or(annotations.get(ANNOTATION_REF_NAME).filter(is_more_than_a_tag)).map(String::as_str)
}

/// An index may list platforms that the archive does not hold, and attestations.
fn from_oci(archive: &Archive, name: Option<&str>, roots: Vec<Digest>) -> Result<Found> {
    let mut queue = VecDeque::from_iter(roots.into_iter().map(|root| (root, Vec::new())));
    let (mut seen, mut fitting, mut others) = (HashSet::new(), Vec::new(), BTreeSet::new());
    let mut absent = None;
    while let Some((digest, mut indexes)) = queue.pop_front() {
        let file = match archive.blob(&digest) {
            Ok(_) if !seen.insert(digest.clone()) => continue,
            Ok(file) => file,
            Err(error) => {
                absent.get_or_insert(error);
                continue;
            }
        };
        let manifest: Manifest = read(file, "manifest")?;
        let Some(config) = &manifest.config else {
            indexes.push(digest);
            let listed = manifest.manifests.iter().flatten();
            queue.extend(listed.map(|entry| (entry.digest().clone(), indexes.clone())));
            continue;
        };
        let is_image =
            |kind: &str| kind.contains("image.config") || kind.contains("container.image");
        if !is_image(config.media_type().as_ref()) {
            continue;
        }
        let config: Config = match archive.blob(config.digest()) {
            Ok(file) => read(file, "configuration")?,
            Err(error) => {
                absent.get_or_insert(error);
                continue;
            }
        };
        let parts = manifest.parts().map(|part| part.digest().clone()).collect();
        let found = Found { names: parse_names(name)?, indexes, manifest: digest, parts };
        match config.rank() {
            Some(rank) => fitting.push((rank, found)),
            None => others.extend((config.os != "unknown").then(|| config.platform())),
        }
    }
    match fitting.into_iter().min_by(|a, b| a.0.cmp(&b.0)) {
        Some((_, found)) => {
            found.parts.iter().try_for_each(|it| archive.blob(it).map(drop)).map(|()| found)
        }
        None if others.is_empty() => Err(absent.unwrap_or_else(|| anyhow::anyhow!(NO_IMAGE))),
        None => Err(wrong_platform(name, &Vec::from_iter(others).join(" and "))),
    }
}

/// Docker's own format has no manifest, so this writes one.
fn from_docker(archive: &Archive, saved: &Saved, store: &Store) -> Result<Found> {
    let file = |name: &String| {
        archive.file(name).with_context(|| format!("it lacks {name}; save the image again"))
    };
    let tags = || saved.repo_tags.iter().flatten().map(String::as_str);
    let config_file = file(&saved.config)?;
    let config: Config = read(config_file, "configuration")?;
    config.rank().ok_or_else(|| wrong_platform(tags().next(), &config.platform()))?;
    let mut parts =
        vec![Descriptor::new(MediaType::ImageConfig, config_file.size, config_file.digest.clone())];
    let mut expected = config.rootfs.diff_ids.iter().flatten();
    for name in saved.layers.iter().flatten() {
        let (layer, unpacked) = (file(name)?, expected.next());
        let kind = match Compression::of(&mut BufReader::new(File::open(&layer.path)?))? {
            Compression::None if unpacked == Some(&layer.digest) => MediaType::ImageLayer,
            Compression::Gzip => MediaType::ImageLayerGzip,
            Compression::Zstd => MediaType::ImageLayerZstd,
            Compression::None | Compression::Other => {
                bail!("its layer {name} is damaged; save the image again")
            }
        };
        parts.push(Descriptor::new(kind, layer.size, layer.digest.clone()));
    }
    let kind = MediaType::ImageManifest;
    let text =
        json!({"schemaVersion": 2, "mediaType": kind, "config": parts[0], "layers": parts[1..]});
    Ok(Found {
        names: parse_names(tags())?,
        indexes: Vec::new(),
        manifest: store.add(text.to_string().as_bytes())?,
        parts: parts.iter().map(|part| part.digest().clone()).collect(),
    })
}

fn parse_names<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<Vec<Reference>> {
    let invalid =
        |name| format!("{name:?} is no valid name for an image; tag it and save it again");
    names.into_iter().map(|name| name.parse().ok().with_context(|| invalid(name))).collect()
}

fn wrong_platform(name: Option<&str>, found: &str) -> anyhow::Error {
    let (name, own) = (name.unwrap_or("it"), Arch::default());
    anyhow::anyhow!(
        "{name} is built for {found}, which this machine cannot run; build or pull it with \
         `--platform linux/{own}`"
    )
}

fn read<T: DeserializeOwned>(file: &Written, what: &str) -> Result<T> {
    manifest::read(&file.path).with_context(|| format!("its {what} is not valid"))
}
