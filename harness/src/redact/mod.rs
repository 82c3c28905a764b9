//! Turns secrets into marks. Everything written to a run directory passes through here.

mod files;
mod known;
mod objects;
mod patterns;

use std::borrow::Cow;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

pub use files::LogFile;
use known::Known;
use ring::hmac;

/// What every mark starts with.
const MARK: &str = "[redacted:";

/// Knows the secrets seen so far. Clones share them.
#[derive(Clone)]
pub struct Redactor(Arc<Shared>);

struct Shared {
    key: hmac::Key,
    known: Mutex<Known>,
    /// Logs append under a read lock; a file is rewritten under the write lock.
    files: RwLock<()>,
}

impl Redactor {
    /// The key keeps marks from being reversed by hashing guesses.
    pub fn new(key: &[u8]) -> Self {
        Self(Arc::new(Shared {
            key: hmac::Key::new(hmac::HMAC_SHA256, key),
            known: Mutex::default(),
            files: RwLock::default(),
        }))
    }

    /// A redactor with the same marks that does not share what is learned later.
    pub fn as_of_now(&self) -> Self {
        let (key, known) = (self.0.key.clone(), Mutex::new(self.known().clone()));
        Self(Arc::new(Shared { key, known, files: RwLock::default() }))
    }

    /// Keeps `value` out of everything that is written from now on, plain or in base64.
    pub fn learn(&self, value: &[u8]) {
        self.known().learn(value, |value| self.mark(value));
    }

    /// Learns the credentials in soakloop's own environment and in a scenario's.
    pub fn learn_environment(&self, added: &std::collections::BTreeMap<String, String>) {
        let inherited = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        inherited.chain(added.clone()).for_each(|(name, value)| self.learn_variable(&name, &value));
    }

    /// Learns the value of a variable if its name says that it is a credential.
    pub fn learn_variable(&self, name: &str, value: &str) {
        if patterns::is_sensitive_name(name) && !value.starts_with('/') {
            self.learn(value.as_bytes());
        }
    }

    /// Grows whenever a secret is learned.
    pub fn generation(&self) -> usize {
        self.known().len()
    }

    pub fn bytes<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let matcher = self.known().matcher();
        let text = matcher.replace(text);
        match patterns::replace(&text, |value| self.mark(value)) {
            Cow::Owned(replaced) => Cow::Owned(replaced),
            Cow::Borrowed(_) => text,
        }
    }

    #[cfg(test)]
    pub fn text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.bytes(text.as_bytes())).into_owned()
    }

    /// Equal values get equal marks.
    fn mark(&self, value: &[u8]) -> String {
        let tag = hmac::sign(&self.0.key, value);
        let digits: String =
            tag.as_ref().iter().take(6).map(|byte| format!("{byte:02x}")).collect();
        format!("{MARK}{digits}]")
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::prelude::BASE64_STANDARD;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_known_value_is_marked_plain_and_in_base64() {
        let redactor = Redactor::new(b"key");
        redactor.learn(b"hunter2-canary");
        let mark = redactor.mark(b"hunter2-canary");
        let text = format!("a hunter2-canary b {}", BASE64_STANDARD.encode("hunter2-canary"));
        assert_eq!(redactor.text(&text), format!("a {mark} b {mark}"));
    }

    #[test]
    fn ordinary_text_is_left_alone() {
        let redactor = Redactor::new(b"key");
        redactor.learn(b"true");
        let text = "true: https://example.com:8443/a@b token expired";
        assert_eq!(redactor.text(text), text);
    }

    #[test]
    fn redacting_twice_changes_nothing() {
        let redactor = Redactor::new(b"key");
        redactor.learn(b"redacted");
        let once = redactor.text("postgres://app:s3cretpw@db/x is redacted");
        assert!(!once.contains("s3cretpw"));
        assert_eq!(redactor.text(&once), once);
    }

    #[test]
    fn a_changed_secret_gets_another_mark() {
        let redactor = Redactor::new(b"key");
        let sealed = |value: &str| {
            let mut secret = json!({"data": {"k": BASE64_STANDARD.encode(value)}});
            redactor.seal_secret(&mut secret);
            secret
        };
        assert_eq!(sealed("first value"), sealed("first value"));
        assert_ne!(sealed("first value"), sealed("other value"));
        assert!(!redactor.text("it was first value").contains("first value"));
    }
}
