//! What a kind of step has to provide, and what it is given.

use std::path::Path;
use std::time::Instant;

use super::job::Job;
use crate::cluster::Api;
use crate::journal::Progress;
use crate::keeper::Output;
use crate::settings::values::is_label;
use crate::settings::{Context, Key, Problem, Spanned};

pub trait Kind: Sized {
    /// The value of its key.
    type Raw;
    /// Whether it acts on this machine, and so needs no cluster and takes no `namespace`.
    const IS_LOCAL: bool;

    fn parse(
        cx: &mut Context,
        key: &Spanned<Self::Raw>,
        namespace: &Key<String>,
    ) -> Result<Self, Problem>;

    /// Its line in `check`, with paths shown from `folder`.
    fn describe(&self, folder: &Path) -> String;

    /// Returns the moment at which it succeeded. The future may be dropped at any point.
    async fn act(&self, site: &Site<'_>) -> anyhow::Result<Instant>;
}

/// Where one step runs.
pub struct Site<'a> {
    pub job: &'a Job,
    /// The position of its cluster in the scenario.
    pub cluster: usize,
    pub progress: &'a Progress,
}

impl Site<'_> {
    pub async fn api(&self) -> anyhow::Result<Api> {
        self.job.clusters[self.cluster].api().await
    }

    /// Writes one line to the phase's log.
    pub fn log(&self, line: &str) {
        self.job.open_log().write(format!("{line}\n").as_bytes());
    }
}

/// The namespace that a step names, either in its `inner` table or beside it.
pub fn parse_namespace(
    inner: &Key<String>,
    outer: &Key<String>,
) -> Result<Option<String>, Problem> {
    match (inner, outer) {
        (Some(inner), Some(outer)) if inner.get_ref() != outer.get_ref() => {
            Err(Problem::at(outer.span(), "this step names two namespaces").help("remove one"))
        }
        (Some(key), _) | (_, Some(key)) if !is_label(key.get_ref()) => {
            Err(Problem::at(key.span(), format!("`{}` cannot name a namespace", key.get_ref()))
                .help("use up to 63 lowercase letters, digits and `-`"))
        }
        (Some(key), _) | (_, Some(key)) => Ok(Some(key.get_ref().clone())),
        (None, None) => Ok(None),
    }
}

/// ` in NAMESPACE`, or nothing.
pub fn within(namespace: &Option<String>) -> String {
    namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default()
}

/// A path from `folder`, if it lies there.
pub fn relative(path: &Path, folder: &Path) -> String {
    match path.strip_prefix(folder) {
        Ok(inside) if inside.as_os_str().is_empty() => ".".into(),
        inside => inside.unwrap_or(path).display().to_string(),
    }
}
