//! What is kept of a value so that it is found again. Escapes need nothing: see `views`.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};

use super::long::{self, Fingerprint};
use super::{SHORTEST, SHORTEST_LINE, short, views};

/// The width at which the `base64` command breaks lines (RFC 2045).
const WRAP: usize = 76;

/// A larger value is a file, not a credential, and is known in fewer spellings.
const LARGEST_CREDENTIAL: usize = 16 * 1024;

#[derive(Default)]
pub struct Spellings {
    pub short: Vec<Vec<u8>>,
    pub pieces: Vec<Fingerprint>,
}

impl Spellings {
    pub fn of(value: &[u8]) -> Self {
        let (mut all, plain) = (Self::default(), value.trim_ascii());
        let unescaped = views::unescaped(plain);
        let bare = without_quotes(unescaped.as_deref().unwrap_or(plain));
        for text in [plain].into_iter().chain((bare != plain).then_some(bare)) {
            all.add_with_start(text);
            if text.contains(&b'\n') {
                all.add_lines(text.split(|byte| *byte == b'\n'));
            }
        }
        let is_credential = plain.len() <= LARGEST_CREDENTIAL;
        if is_credential {
            let encoded = BASE64_STANDARD.encode(value);
            all.add_with_start(encoded.as_bytes());
            // These are found even where each line has a log's prefix.
            all.add_lines(encoded.as_bytes().chunks(WRAP).filter(|_| encoded.len() > WRAP));
        }
        for skipped in 0..3 {
            let encoded = inner_base64(plain, skipped);
            all.add(encoded.as_bytes());
            if is_credential {
                all.add(encoded.replace('+', "-").replace('/', "_").as_bytes());
            }
        }
        if plain.len() <= short::LONGEST {
            // As a form sends it, in hexadecimal, and as Go prints a `[]byte`.
            all.add(&Vec::from_iter(bare.iter().map(|b| if *b == b' ' { b'+' } else { *b })));
            let hexadecimal: String = plain.iter().map(|byte| format!("{byte:02x}")).collect();
            let decimal = Vec::from_iter(plain.iter().map(u8::to_string)).join(" ");
            for digits in [hexadecimal.to_uppercase(), hexadecimal, decimal] {
                all.pieces.extend(long::fingerprints(digits.as_bytes()));
            }
        }
        all.short.sort();
        all.short.dedup();
        all.pieces.sort_unstable();
        all.pieces.dedup();
        all
    }

    fn add(&mut self, spelling: &[u8]) {
        if spelling.len() > short::LONGEST {
            self.pieces.extend(long::fingerprints(spelling));
        } else if spelling.len() >= SHORTEST {
            self.short.push(spelling.to_vec());
        }
    }

    /// The start of a long spelling is what a message quotes of it.
    fn add_with_start(&mut self, spelling: &[u8]) {
        self.add(spelling);
        self.short.extend(spelling.get(..short::LONGEST).map(<[u8]>::to_vec));
    }

    fn add_lines<'a>(&mut self, lines: impl Iterator<Item = &'a [u8]>) {
        let lines = lines.map(<[u8]>::trim_ascii).filter(|line| is_distinctive(line));
        self.pieces.extend(lines.flat_map(long::fingerprints));
    }
}

/// Quotes at the ends of a value run together with those around it.
fn without_quotes(text: &[u8]) -> &[u8] {
    let is_kept = |byte: &u8| !b"\"'\\".contains(byte) && !byte.is_ascii_whitespace();
    let ends = text.iter().position(is_kept).zip(text.iter().rposition(is_kept));
    ends.map(|(first, last)| &text[first..=last]).filter(|it| it.len() >= SHORTEST).unwrap_or(text)
}

/// Leaves out `apiVersion: v1` and such.
fn is_distinctive(line: &[u8]) -> bool {
    let is_word = !line.contains(&b' ') && !line.ends_with(b":");
    line.len() >= if is_word { long::ANCHOR } else { SHORTEST_LINE } && !line.starts_with(b"-----")
}

/// The base64 digits that `plain` alone decides when `skipped` other bytes come before it.
fn inner_base64(plain: &[u8], skipped: usize) -> String {
    let encoded = BASE64_STANDARD_NO_PAD.encode([&[0, 0][..skipped], plain].concat());
    encoded[(skipped * 8).div_ceil(6)..(skipped + plain.len()) * 8 / 6].to_owned()
}
