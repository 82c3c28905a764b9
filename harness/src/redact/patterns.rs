//! Credentials that can be told by their shape.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

/// In each alternative the one group that captures is the secret.
const SHAPES: [&str; 5] = [
    r"(-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?-----END [A-Z ]*PRIVATE KEY-----)",
    r"(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,})",
    r#"://[^\s/:@"]*:([^\s/@"\[][^\s/@"]*)@"#,
    r"Bearer ([\w.~+/=-]{16,})",
    r"(gh[pousr]_\w{36,}|AKIA[0-9A-Z]{16})",
];

static SHAPE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!("(?-u){}", SHAPES.join("|"))).expect("the patterns are constant")
});

pub fn replace(text: &[u8], mark: impl Fn(&[u8]) -> String) -> Cow<'_, [u8]> {
    SHAPE.replace_all(text, |found: &Captures| {
        let whole = found.get_match();
        let secret = found.iter().skip(1).flatten().next().unwrap_or(whole);
        let (before, after) =
            (&text[whole.start()..secret.start()], &text[secret.end()..whole.end()]);
        [before, mark(secret.as_bytes()).as_bytes(), after].concat()
    })
}

/// Whether a variable of this name usually holds a credential.
pub fn is_sensitive_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    ["PASSWORD", "PASSWD", "TOKEN", "SECRET", "_KEY", "APIKEY", "CREDENTIALS"]
        .iter()
        .any(|ending| name.ends_with(ending))
}
