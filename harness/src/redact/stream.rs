//! Redaction of text that arrives in pieces. The result does not depend on where they end.

use std::borrow::Cow;

use super::{Redactor, Span, line_start, merged, patterns};

/// Lines that belong together, such as a private key's, are held back up to this size.
const MOST_LINES: usize = 64 << 10;

/// One line is held back up to this size, which takes the largest Secret encoded twice.
const LONGEST_LINE: usize = 4 << 20;

/// What is held on to when either limit is reached. No piece of a known value is spelt longer.
pub const OVERLAP: usize = 16 << 10;

/// The most bytes of an escape that has not ended, as in `\ud83d\ude0`.
const LONGEST_ESCAPE: usize = 12;

/// Passes on text only up to a line's end at which no secret can be under way, in bounded memory.
pub(super) struct Filter {
    redactor: Redactor,
    held: Vec<u8>,
    /// The secrets in `held` that were found with the help of text which has been passed on.
    carried: Vec<Span>,
    /// Whether anything has been replaced.
    pub changed: bool,
}

impl Filter {
    pub fn new(redactor: &Redactor) -> Self {
        Self { redactor: redactor.clone(), held: Vec::new(), carried: Vec::new(), changed: false }
    }

    pub fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    /// Takes more text, and returns the redacted text that nothing later can change.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        if !self.redactor.is_enabled() {
            return bytes.to_vec();
        }
        let before = self.held.len();
        self.held.extend_from_slice(bytes);
        let latest_cut = self.held.len().saturating_sub(OVERLAP);
        if bytes.contains(&b'\n') {
            let lines = &self.held[..before + line_start(bytes, bytes.len())];
            if !self.redactor.0.known.read().is_open(lines) && !patterns::is_open(lines) {
                return self.pass(lines.len());
            }
            if lines.len() > MOST_LINES && self.held[..latest_cut].contains(&b'\n') {
                return self.pass_anyway(line_start(&self.held, latest_cut));
            }
        }
        if self.held.len() > LONGEST_LINE { self.pass_anyway(latest_cut) } else { Vec::new() }
    }

    /// What is held back, redacted as if the stream broke off here, perhaps within a known value.
    pub fn rest(&mut self) -> Vec<u8> {
        let (held, mut spans) = (&self.held, self.carried.clone());
        let from = held.len().saturating_sub(OVERLAP);
        let escapes = (held.len().saturating_sub(LONGEST_ESCAPE)..held.len())
            .filter(|at| b"\\%&".contains(&held[*at]));
        for end in escapes.chain([held.len()]) {
            let cut_short = [&held[from..end], "…".as_bytes()].concat();
            let found = self.redactor.known_spans(&cut_short).into_iter();
            spans.extend(
                found
                    .filter(|span| from + span.range.end == end)
                    .map(|span| Span { range: from + span.range.start..end, ..span }),
            );
        }
        self.redacted(self.held.len(), spans)
    }

    fn pass(&mut self, length: usize) -> Vec<u8> {
        let spans = std::mem::take(&mut self.carried);
        let later = spans.iter().filter(|span| span.range.end > length).map(|span| {
            let range = span.range.start.saturating_sub(length)..span.range.end - length;
            Span { range, ..span.clone() }
        });
        self.carried = later.collect();
        let earlier = spans.into_iter().filter(|span| span.range.start < length);
        let earlier = earlier
            .map(|span| Span { range: span.range.start..span.range.end.min(length), ..span });
        let redacted = self.redacted(length, earlier.collect());
        self.held = self.held.split_off(length);
        redacted
    }

    /// Passes on about `length` bytes although a secret may lie across that point.
    fn pass_anyway(&mut self, length: usize) -> Vec<u8> {
        let mut spans = self.redactor.known_spans(&self.held);
        spans.extend(self.redactor.shapes(&self.held));
        spans.append(&mut self.carried);
        self.carried = merged(spans);
        let across = self.carried.iter().find(|span| span.range.contains(&length));
        let start = across.map(|span| span.range.start).filter(|start| *start > length / 2);
        self.pass(start.unwrap_or(length))
    }

    fn redacted(&mut self, length: usize, spans: Vec<Span>) -> Vec<u8> {
        let redacted = self.redactor.bytes_with(&self.held[..length], spans);
        self.changed |= matches!(redacted, Cow::Owned(_));
        redacted.into_owned()
    }
}
