//! Small conversions from values to words.

use std::borrow::Cow;

/// A length of time as a person would say it: `40 ms`, `3.2 s`, `5m 07s`, `2h 05m`.
pub fn seconds(seconds: f64) -> String {
    let whole = seconds.round() as u64;
    if seconds < 0.9995 {
        format!("{:.0} ms", seconds.max(0.0) * 1000.0)
    } else if seconds < 59.95 {
        format!("{seconds:.1} s")
    } else if whole < 3600 {
        format!("{}m {:02}s", whole / 60, whole % 60)
    } else {
        format!("{}h {:02}m", whole / 3600, whole % 3600 / 60)
    }
}

/// A share with two significant digits: `4.9%`, `14%`, `0.030%`. Only a whole reads `100%`.
pub fn percent(share: f64) -> String {
    let value = share * 100.0;
    match value.abs() {
        0.0..1e-6 => "0%".to_owned(),
        99.5..100.0 => format!("{:.1}%", value.clamp(-99.9, 99.9)),
        size => {
            let decimals = (1.0 - (size * 1.005).log10().floor()).max(0.0) as usize;
            format!("{value:.decimals$}%")
        }
    }
}

/// A gauge's value. One whose name ends in `bytes` is given in MiB.
pub fn amount(gauge: &str, value: f64) -> String {
    if gauge.ends_with("bytes") && value.abs() >= 104_858.0 {
        return format!("{:.1} MiB", value / 1_048_576.0);
    }
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 9.0) as usize;
    let text = format!("{value:.decimals$}");
    if decimals == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').to_owned() }
}

/// A number with its noun: `1 pod`, `3 pods`, `2 processes`.
pub fn count(number: usize, noun: &str) -> String {
    if number == 1 {
        return format!("1 {noun}");
    }
    match noun.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'o']) => format!("{number} {stem}ies"),
        _ if noun.ends_with("ss") => format!("{number} {noun}es"),
        _ if noun.ends_with('s') => format!("{number} {noun}"),
        _ => format!("{number} {noun}s"),
    }
}

/// Escapes the characters that control a terminal, keeping line feeds and tabs.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
            // XML has no way to write these two.
            || matches!(c, '\u{fffe}' | '\u{ffff}')
    };
    if !text.contains(is_unsafe) {
        return Cow::Borrowed(text);
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unsafe(c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    Cow::Owned(safe)
}

/// Makes text safe to print as a part of one line, so that it cannot pose as another.
pub fn one_line(text: &str) -> String {
    printable(text.trim_end()).replace('\n', "\\n")
}

/// The first `limit` characters of `text`, with an ellipsis if there were more.
pub fn shortened(text: &str, limit: usize) -> Cow<'_, str> {
    match text.char_indices().nth(limit) {
        Some((end, _)) => Cow::Owned(format!("{}…", &text[..end])),
        None => Cow::Borrowed(text),
    }
}

/// `bytes` as text, with `\xNN` for what is not UTF-8, so that different names stay different.
pub fn escaped(bytes: &[u8]) -> String {
    let chunks = bytes.utf8_chunks();
    chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

/// What follows the name of anything that belongs to a variant: ` [ha]`.
pub fn variant_mark(variant: Option<&str>) -> String {
    variant.map(|name| format!(" [{name}]")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seconds_round_into_the_next_unit() {
        let said = [0.04, 0.9999, 59.96, 307.0, 7500.0].map(seconds);
        assert_eq!(said, ["40 ms", "1.0 s", "1m 00s", "5m 07s", "2h 05m"]);
    }

    #[test]
    fn shares_and_amounts_keep_the_digits_that_matter() {
        let shares = [0.0, 0.0003, 0.0487, 0.0999, 0.9996, 1.0, -0.25].map(percent);
        assert_eq!(shares, ["0%", "0.030%", "4.9%", "10%", "99.9%", "100%", "-25%"]);
        let amounts = [0.0, 0.01234, 7.0, 1200.0].map(|value| amount("threads", value));
        assert_eq!(amounts, ["0", "0.0123", "7", "1200"]);
        assert_eq!(amount("agent/memory_bytes", 3e6), "2.9 MiB");
    }

    #[test]
    fn nouns_take_their_plural() {
        let said = ["Pod", "process", "NetworkPolicy", "Gateway", "Endpoints"].map(|n| count(2, n));
        let expected = ["2 Pods", "2 processes", "2 NetworkPolicies", "2 Gateways", "2 Endpoints"];
        assert_eq!(said, expected);
    }

    #[test]
    fn escape_sequences_stay_text() {
        assert_eq!(printable("a\u{1b}[2J\r\nb"), "a\\u{1b}[2J\\r\nb");
    }
}
