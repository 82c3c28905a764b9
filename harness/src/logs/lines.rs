//! Cuts a stream into lines, in bounded memory.

/// A longer line is searched in windows of this size. It is Go's `bufio.MaxScanTokenSize`.
const WINDOW: usize = 64 << 10;

/// What two windows share, and so the longest match that is always found in such a line.
const OVERLAP: usize = 4 << 10;

/// A line without its ending, or a window on a very long one.
pub struct Piece<'a> {
    pub text: &'a [u8],
    pub starts_line: bool,
    pub ends_line: bool,
}

impl Piece<'_> {
    /// Whether `pattern` matches, with `^` and `$` kept from matching at the edge of a window.
    pub fn matches(&self, pattern: &regex::bytes::Regex) -> bool {
        let from = usize::from(!self.starts_line).min(self.text.len());
        let end = pattern.shortest_match_at(self.text, from);
        end.is_some_and(|end| self.ends_line || end < self.text.len())
    }
}

#[derive(Default)]
pub struct Lines {
    unfinished: Vec<u8>,
    /// Whether the start of the line has been dropped.
    continued: bool,
}

impl Lines {
    pub fn feed(&mut self, bytes: &[u8], mut take: impl FnMut(Piece)) {
        let parts = bytes.split_inclusive(|byte| *byte == b'\n');
        for part in parts.flat_map(|part| part.chunks(WINDOW)) {
            self.unfinished.extend_from_slice(part);
            if part.ends_with(b"\n") {
                self.finish(&mut take);
            } else if self.unfinished.len() >= WINDOW {
                take(Piece { ends_line: false, ..self.so_far() });
                self.unfinished.drain(..self.unfinished.len() - OVERLAP);
                self.continued = true;
            }
        }
    }

    /// Ends the line under way, if there is one.
    pub fn finish(&mut self, mut take: impl FnMut(Piece)) {
        if !self.unfinished.is_empty() {
            take(self.so_far());
        }
        self.unfinished.clear();
        self.continued = false;
    }

    /// The line under way, as if it ended here.
    pub fn so_far(&self) -> Piece<'_> {
        let text = self.unfinished.strip_suffix(b"\n").unwrap_or(&self.unfinished);
        let text = text.strip_suffix(b"\r").unwrap_or(text);
        Piece { text, starts_line: !self.continued, ends_line: true }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_found(pattern: &str, text: &str, chunk: usize) -> bool {
        let pattern = regex::bytes::Regex::new(pattern).unwrap();
        let (mut lines, mut found) = (Lines::default(), false);
        for bytes in text.as_bytes().chunks(chunk) {
            lines.feed(bytes, |piece| found |= piece.matches(&pattern));
            assert!(lines.unfinished.len() < WINDOW);
        }
        lines.finish(|piece| found |= piece.matches(&pattern));
        found
    }

    #[test]
    fn lines_are_the_same_for_any_chunking() {
        for chunk in 1..12 {
            assert!(is_found("^two$", "one\ntwo\r\nthree", chunk));
            assert!(is_found("^three$", "one\ntwo\r\nthree", chunk));
            assert!(!is_found(r"one\s*two", "one\ntwo\r\nthree", chunk));
        }
    }

    #[test]
    fn a_match_is_found_across_the_windows_of_an_endless_line() {
        for before in WINDOW - 7..=WINDOW {
            let text = format!("a{}panic{}z", "x".repeat(before), "x".repeat(3 * WINDOW));
            assert!(is_found("panic", &text, 4096));
            assert!(!is_found("^x|x$", &text, 4096));
        }
    }
}
