//! Manifests and indexes, in the formats of OCI and of Docker.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::Result;
use oci_spec::image::{Descriptor, MediaType};
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// As in containerd.
pub const LARGEST_MIB: usize = 4;

/// Either an index of manifests, or the parts of one image.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    media_type: Option<MediaType>,
    pub manifests: Option<Vec<Descriptor>>,
    pub config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
}

impl Manifest {
    pub fn media_type(&self) -> &str {
        match (&self.media_type, &self.config) {
            (Some(given), _) => given.as_ref(),
            (None, Some(_)) => MediaType::ImageManifest.as_ref(),
            (None, None) => MediaType::ImageIndex.as_ref(),
        }
    }

    /// The configuration and the layers. An index has none.
    pub fn parts(&self) -> impl Iterator<Item = &Descriptor> {
        self.config.iter().chain(self.layers.iter().flatten())
    }
}

/// Reads a manifest, or another of an image's small documents.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let start = File::open(path)?.take((LARGEST_MIB as u64) << 20);
    Ok(serde_json::from_reader(BufReader::new(start))?)
}
