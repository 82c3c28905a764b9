//! Learning values, and keeping them for the commands that come after a run.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::known::Fact;
use super::names::{self, Sensitivity};
use super::spellings::Spellings;
use super::{Redactor, SHORTEST, Span, is_example, is_mark, patterns, saved};

/// The file in a loop's private folder that holds the generation of its snapshot.
const SNAPSHOT: &str = "redaction.snapshot";

impl Redactor {
    /// Keeps `value` out of everything that is written from now on, in any common spelling.
    pub fn learn(&self, value: &[u8]) {
        let plain = value.trim_ascii();
        if !self.is_enabled() || plain.len() < SHORTEST || is_mark(plain) {
            return;
        }
        let id = self.hash(value);
        if !self.0.known.read().has_value(id) {
            self.add(&Fact::Value { id, mark: self.hash(plain), spellings: Spellings::of(value) });
        }
    }

    /// Learns the credentials in soakloop's own environment and in a scenario's.
    pub fn learn_environment(&self, added: &BTreeMap<String, String>) {
        let inherited = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        inherited.chain(added.clone()).for_each(|(name, value)| self.learn_variable(&name, &value));
    }

    /// Learns the value of a variable if its name says that it is a credential, or the credentials
    /// inside it.
    pub fn learn_variable(&self, name: &str, value: &str) {
        if names::sensitivity(name, value).is_some() {
            self.learn(value.as_bytes());
        }
        self.learn_and_redact_text(value.as_bytes());
    }

    /// Learns and replaces what can be told by its shape.
    pub(super) fn learn_and_redact_text<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let found = patterns::find(text, &self.0.settings.patterns);
        for (range, level) in &found {
            let value = &text[range.clone()];
            // Documentation, as in a CRD, has examples such as `https://user:password@host`.
            if *level > Sensitivity::Perhaps && !is_example(value) {
                self.learn(value);
            }
        }
        let spans = found.into_iter().map(|(range, _)| Span::unknown(range)).collect();
        self.replace(text, spans).map_or(text.into(), Cow::Owned)
    }

    pub(super) fn learn_kind(&self, kind: &str) {
        if !self.0.known.read().kinds.contains(kind) {
            self.add(&Fact::Kind(kind.to_owned()));
        }
    }

    /// Grows whenever a secret is learned.
    pub fn generation(&self) -> usize {
        self.0.known.read().generation()
    }

    /// The generation up to which the run directory is known to be clean.
    pub fn scrubbed(&self) -> usize {
        self.0.known.read().scrubbed
    }

    pub fn set_scrubbed(&self, generation: usize) {
        if self.scrubbed() != generation {
            self.add(&Fact::Scrubbed(generation));
        }
    }

    /// Whether a run has saved its values in this private folder.
    pub fn is_saved_in(folder: &Path) -> bool {
        folder.join(saved::FILE).exists()
    }

    /// Starts from what is saved in a run's private folders, and saves there all that it learns.
    pub fn saving_in<'a>(self, folders: impl IntoIterator<Item = &'a Path>) -> io::Result<Self> {
        if self.is_enabled() {
            let file = saved::open(&Vec::from_iter(folders))?;
            *self.0.known.write() = saved::read(&file, usize::MAX)?;
            *self.0.saved.lock() = Some(file);
        }
        Ok(self)
    }

    /// A redactor with the same marks that does not share what is learned later. A resumed loop gets
    /// the one that it had, or all that holds a later value would differ from its baseline.
    pub fn snapshot(&self, folder: &Path) -> Self {
        let earlier = fs::read_to_string(folder.join(SNAPSHOT)).ok().and_then(|generation| {
            saved::read(&File::open(folder.join(saved::FILE)).ok()?, generation.parse().ok()?).ok()
        });
        let known = earlier.unwrap_or_else(|| self.0.known.read().clone());
        let _ = fs::write(folder.join(SNAPSHOT), known.generation().to_string());
        Self::knowing(self.0.key.clone(), &self.0.settings, known)
    }

    /// A value that cannot be saved is still scrubbed by this run, so the run goes on.
    fn add(&self, fact: &Fact) {
        let file = self.0.saved.lock();
        let saved = file.as_ref().map_or(Ok(()), |file| saved::append(file, fact));
        self.0.known.write().add(fact);
        drop(file);
        if let Err(error) = saved {
            tracing::warn!("cannot save what redaction has learned: {error}");
        }
    }
}
