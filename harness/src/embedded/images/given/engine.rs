//! Images of the local Docker or podman.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use oci_spec::distribution::Reference;
use serde::Deserialize;

use crate::process::{Failure, Shell};

const ENGINES: [&str; 2] = ["docker", "podman"];
const SAVE_LIMIT: Duration = Duration::from_secs(30 * 60);

/// An image that an engine has.
pub struct Local {
    pub engine: &'static str,
    id: String,
    /// The name that was asked for, as it was written and as the engine has it, and its digests.
    pub names: Vec<Reference>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Inspected {
    id: String,
    repo_tags: Option<Vec<String>>,
    repo_digests: Option<Vec<String>>,
}

/// Asks each engine in turn. Neither pulls.
pub async fn find(name: &str, shell: &Shell) -> Result<Local> {
    let asked: Reference = name.parse().ok().context(
        "it is neither a file nor the name of an image, such as `app:1` or `example.com/team/app:1`",
    )?;
    let mut answers = Vec::new();
    for engine in ENGINES {
        match shell.tool(&format!("{engine} image inspect {name}")).await {
            Ok(text) => {
                let [image]: [Inspected; 1] = serde_json::from_str(&text)
                    .with_context(|| format!("cannot read what {engine} says of it"))?;
                return Ok(Local { engine, names: image.names(name, asked), id: image.id });
            }
            Err(Failure::Missing(_)) => answers.push(format!("{engine} is not installed")),
            Err(Failure::Other(why)) => answers.push(why),
        }
    }
    bail!(
        "it is no file, and neither Docker nor podman has it. Build or pull it first, or leave it \
         out to have the nodes pull it\n  {}",
        answers.join("\n  ")
    )
}

impl Inspected {
    fn names(&self, written: &str, asked: Reference) -> Vec<Reference> {
        let is_id = self
            .id
            .trim_start_matches("sha256:")
            .starts_with(written.trim_start_matches("sha256:"));
        let endings = [format!("/{written}"), format!("/{written}:latest")];
        let is_meant = |tag: &&String| is_id || endings.iter().any(|end| tag.ends_with(end));
        let tags = self.repo_tags.iter().flatten().filter(is_meant);
        let known = tags.chain(self.repo_digests.iter().flatten());
        known.filter_map(|name| name.parse().ok()).chain([asked]).collect()
    }
}

impl Local {
    /// Names its content.
    pub fn key(&self) -> String {
        format!("{} {}", self.engine, self.id)
    }

    /// By its ID, as the name may have moved. A Docker from a snap may not open a path in the cache.
    pub async fn save(&self, to: &Path, shell: &Shell) -> Result<()> {
        let script = r#"exec "$0" save "$1" >"$2""#;
        let argv = ["/bin/sh", "-c", script, self.engine, &self.id, &to.to_string_lossy()];
        let label = format!("`{} save`", self.engine);
        shell.run(&label, &argv.map(String::from), SAVE_LIMIT).await?;
        Ok(())
    }
}
