//! Credentials that can be told by the name of their variable, flag or field.

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

/// One of these words is in every name that can be a credential's.
static NAME_HINT: LazyLock<AhoCorasick> =
    LazyLock::new(|| super::any_word(&["pass", "pwd", "token", "secret", "key", "credential"]));

/// A name with one of these endings holds a password.
const PASSWORDS: [&str; 3] = ["password", "passwd", "passphrase"];

/// Other endings of credentials. `key` and `secret` alone are more often references.
const CREDENTIALS: [&str; 17] = [
    "token",
    "apikey",
    "accesskey",
    "accountkey",
    "secretkey",
    "privatekey",
    "encryptionkey",
    "signingkey",
    "licensekey",
    "masterkey",
    "authkey",
    "clientkeydata",
    "clientsecret",
    "appsecret",
    "apisecret",
    "jwtsecret",
    "sharedsecret",
];

/// Endings that look like a credential's, and name a Secret or a place in a list.
const REFERENCES: [&str; 7] = [
    "existingsecret",
    "pullsecret",
    "tlssecret",
    "certsecret",
    "casecret",
    "pagetoken",
    "continuetoken",
];

/// Values that switch something on or off, or stand for no value.
const SETTINGS: [&str; 12] = [
    "true", "false", "null", "nil", "none", "yes", "no", "on", "off", "enabled", "disabled",
    "required",
];

/// How surely a named value is a credential.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sensitivity {
    /// It may be the name of a Secret. It is replaced where it stands, and not searched for.
    Perhaps,
    Credential,
    Password,
}

pub fn may_name_credential(text: impl AsRef<[u8]>) -> bool {
    NAME_HINT.is_match(text.as_ref())
}

pub fn sensitivity(name: &str, value: &str) -> Option<Sensitivity> {
    let level = of_name(name).filter(|_| !is_placeholder(value))?;
    if is_count(value) && !is_password(name) {
        return None;
    }
    let is_name =
        value.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.' | b'/'));
    match level {
        // Kubernetes logs a Secret as `secret="namespace/name"`.
        Sensitivity::Perhaps if is_name && value.contains('/') => None,
        Sensitivity::Perhaps if !is_name => Some(Sensitivity::Credential),
        Sensitivity::Perhaps | Sensitivity::Credential | Sensitivity::Password => Some(level),
    }
}

/// Whether a JSON number is a password that lacks its quotes. `tests_pass` is a count.
pub fn is_numeric_password(name: &str, number: &str) -> bool {
    is_password(name) && !is_count(number)
}

fn is_password(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    PASSWORDS.iter().any(|ending| lower.ends_with(ending))
}

/// A number that is shorter than a PIN, or has a fraction.
fn is_count(value: &str) -> bool {
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let value = value.strip_prefix('-').unwrap_or(value);
    match value.split_once('.') {
        Some((whole, fraction)) => is_digits(whole) && is_digits(fraction),
        None => value.len() < 4 && is_digits(value),
    }
}

fn of_name(name: &str) -> Option<Sensitivity> {
    if !may_name_credential(name) {
        return None;
    }
    let lower = name.to_ascii_lowercase();
    let joined = lower.replace(['-', '_', '.'], "");
    let ends = |endings: &[&str]| endings.iter().any(|ending| joined.ends_with(ending));
    let last = lower.rsplit_once(['-', '_', '.']).map(|(_, last)| last);
    let is_variable = !name.contains(char::is_lowercase);
    if ends(&REFERENCES) {
        None
    } else if ends(&PASSWORDS) || matches!(last, Some("pass" | "pwd")) && lower != "proxy_pass" {
        Some(Sensitivity::Password)
    } else if ends(&CREDENTIALS) {
        Some(Sensitivity::Credential)
    } else if ends(&["secret", "credential", "credentials"]) || is_variable && last == Some("key") {
        Some(if is_variable { Sensitivity::Credential } else { Sensitivity::Perhaps })
    } else {
        None
    }
}

/// Whether a value only says where the credential is, or whether there is one.
fn is_placeholder(value: &str) -> bool {
    let value = value.trim();
    let is_path = value.strip_prefix('/').or(value.strip_prefix("./")).is_some_and(|rest| {
        rest.contains(['/', '.']) && !rest.contains(['+', '='])
            || !rest.contains(char::is_uppercase)
    });
    let is_variable = value.strip_prefix('$').is_some_and(|rest| {
        rest.starts_with(['(', '{']) || rest.bytes().all(|b| b.is_ascii_uppercase() || b == b'_')
    });
    is_path
        || is_variable
        || value.starts_with("{{")
        || value.starts_with('<') && value.ends_with('>')
        || value.bytes().all(|byte| b"*|>-+{}[]~".contains(&byte))
        || SETTINGS.iter().any(|word| value.eq_ignore_ascii_case(word))
}
