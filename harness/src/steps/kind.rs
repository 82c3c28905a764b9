//! What a kind of step has to provide, and what it is given.

use std::path::Path;
use std::time::Instant;

use super::job::Job;
use crate::cluster::Api;
use crate::journal::Progress;
use crate::keeper::Output;
use crate::settings::values::is_label;
use crate::settings::{Checked, Context, Key, Spanned};

pub trait Kind: Sized {
    /// The value of its key.
    type Raw;
    /// Whether it acts on this machine, and so needs no cluster and takes no `namespace`.
    const IS_LOCAL: bool;

    /// `outer` is the `namespace` beside its key.
    fn parse(cx: &mut Context, key: &Spanned<Self::Raw>, outer: &Key<String>) -> Checked<Self>;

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
pub fn parse_namespace(inner: &Key<String>, outer: &Key<String>) -> Checked<Option<String>> {
    let Some(key) = inner.as_ref().or(outer.as_ref()) else { return Ok(None) };
    let name = key.to_string();
    if let Some(outer) = outer.as_ref().filter(|outer| outer.as_str() != name) {
        return Err(outer.problem("this step names two namespaces").help("remove one"));
    }
    if !is_label(&name) {
        let problem = key.problem(format!("`{name}` cannot name a namespace"));
        return Err(problem.help("use up to 63 lowercase letters, digits and `-`"));
    }
    Ok(Some(name))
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
