//! The keys and flags that shape an embedded cluster.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::shapes::Scalar;
use super::{Checked, Context, Key, Overrides, Pods, Problem, Span, Strings, in_range, place};

/// The minor versions of Kubernetes that can be downloaded. The last is the default.
pub const VERSIONS: [&str; 5] = ["1.30", "1.31", "1.32", "1.33", "1.34"];
/// The largest cluster that Kubernetes supports ("Considerations for large clusters").
pub const MOST_NODES: u32 = 5000;
/// Each takes some of the 128 inotify instances that Linux gives a user.
const MOST_REAL_NODES: u32 = 16;
const SIMULATED_NODES: u32 = 2;

/// A control plane that soakloop starts.
#[derive(Clone, Debug)]
pub struct Embedded {
    pub nodes: u32,
    /// A folder that holds the control plane's binaries.
    pub assets: Option<PathBuf>,
    /// One of [`VERSIONS`].
    pub kubernetes: &'static str,
    /// Absent if the nodes are simulated.
    pub real: Option<RealPods>,
}

/// The settings of nodes that run their pods.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RealPods {
    pub images: Vec<Image>,
    /// Whether pods can reach what the machine can.
    pub network: bool,
    /// Whether a container that keeps ending waits a second, in place of up to five minutes.
    #[serde(default)]
    pub restarts_quickly: bool,
}

/// Where one of the given images comes from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Image {
    Archive(PathBuf),
    /// An image of the local Docker or podman.
    Named(String),
}

/// Those keys of a `[cluster]` table that only an embedded cluster has.
pub struct Keys<'a> {
    pub nodes: &'a Key<i64>,
    pub assets: Option<PathBuf>,
    pub kubernetes: &'a Key<Scalar>,
    pub pods: &'a Key<Pods>,
    pub images: &'a Key<Strings>,
    pub network: &'a Key<bool>,
}

pub fn build(cx: &mut Context, keys: Keys, flags: &Overrides) -> Checked<Embedded> {
    let given = keys.kubernetes.as_ref().map(|key| {
        parse_version(&key.0).map_err(|why| key.problem("no such Kubernetes version").help(why))
    });
    let newest = VERSIONS[VERSIONS.len() - 1];
    let kubernetes = flags.kubernetes.or(given.transpose()?).unwrap_or(newest);
    let pods = flags.pods.or(keys.pods.as_deref().copied());
    let (nodes, real) = if pods == Some(Pods::Real) {
        let nodes = in_range(keys.nodes, "the number of real nodes", 1..=MOST_REAL_NODES)?;
        let network = keys.network.as_deref() != Some(&false);
        (
            nodes.unwrap_or(1),
            Some(RealPods {
                images: images(cx, keys.images, flags)?,
                network,
                restarts_quickly: false,
            }),
        )
    } else {
        if pods.is_none() {
            warn_of_unused_images(cx, place(keys.images), flags);
        }
        (in_range(keys.nodes, "`nodes`", 0..=MOST_NODES)?.unwrap_or(SIMULATED_NODES), None)
    };
    Ok(Embedded { nodes, assets: keys.assets, kubernetes, real })
}

pub fn parse_version(text: &str) -> Result<&'static str, String> {
    let found = VERSIONS.into_iter().find(|it| *it == text.trim_start_matches('v'));
    found.ok_or_else(|| format!("name a minor version: {}", VERSIONS.join(", ")))
}

fn warn_of_unused_images(cx: &mut Context, key: Option<Span>, flags: &Overrides) {
    let message = "simulated nodes run no image";
    let problem = match key {
        Some(span) => Problem::at(span, message).help("add `pods = \"real\"`"),
        None if flags.images.is_empty() => return,
        None => Problem::new(message).help("pass `--pods real` with --image"),
    };
    cx.warnings.push(problem);
}

/// The flags' images come last, and so replace any of the same name.
fn images(cx: &Context, key: &Key<Strings>, flags: &Overrides) -> Checked<Vec<Image>> {
    let mut images = Vec::new();
    if let Some(key) = key {
        for text in &key.0 {
            let missing = || cx.missing("image archive", text, key.span());
            images.push(image(text, &cx.resolve(text)).ok_or_else(missing)?);
        }
    }
    for text in &flags.images {
        let missing = || Problem::new(format!("--image {text}: there is no such file"));
        images.push(image(text, Path::new(text)).ok_or_else(missing)?);
    }
    Ok(images)
}

/// Nothing if `text` can only be the path of a file, and there is none.
pub fn image(text: &str, path: &Path) -> Option<Image> {
    if path.is_file() {
        return std::path::absolute(path).ok().map(Image::Archive);
    }
    let is_path = text.is_empty()
        || text.starts_with(['.', '/', '~'])
        || [".tar", ".gz", ".tgz"].iter().any(|end| text.ends_with(end));
    (!is_path).then(|| Image::Named(text.to_owned()))
}
