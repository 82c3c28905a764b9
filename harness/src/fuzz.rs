//! Seeded mutation fuzzing for the parsers' tests. `SOAKLOOP_FUZZ_ROUNDS` makes it run for longer.

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

/// What tends to break parsers: delimiters, escapes, wide characters and numbers at the limits.
const PIECES: [&str; 24] = [
    "\"",
    "'",
    "\\",
    "\n",
    "\r",
    "\0",
    " ",
    "\t",
    "(",
    ")",
    "{",
    "}",
    "[",
    ":",
    "=",
    ",",
    "/",
    "-",
    "é",
    "\u{1f980}",
    "\\777",
    "1e999",
    "18446744073709551616",
    "-9223372036854775808",
];

/// Calls `parse` with damaged forms of the samples, and names the input on which it panics.
pub fn fuzz(samples: &[&str], parse: impl Fn(&str)) {
    let rounds = std::env::var("SOAKLOOP_FUZZ_ROUNDS").ok().and_then(|rounds| rounds.parse().ok());
    let mut dice = Xoshiro256PlusPlus::seed_from_u64(1);
    for _ in 0..rounds.unwrap_or(2000) {
        let mut text: Vec<char> = samples.choose(&mut dice).unwrap().chars().collect();
        for _ in 0..dice.random_range(1..5) {
            let start = dice.random_range(0..=text.len());
            let end = text.len().min(start + dice.random_range(0..12));
            let new: Vec<char> = match dice.random_range(0..4) {
                0 => Vec::new(),
                1 => text[start..end].repeat(dice.random_range(2..20)),
                _ => PIECES.choose(&mut dice).unwrap().chars().collect(),
            };
            let end = if dice.random_bool(0.5) { end } else { start };
            text.splice(start..end, new);
        }
        let text = String::from_iter(text);
        let survived = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| parse(&text)));
        assert!(survived.is_ok(), "it panics on {text:?}");
    }
}
