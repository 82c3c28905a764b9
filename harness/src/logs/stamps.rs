//! Takes the kubelet's timestamps off a container's log, and drops the lines that were read before.

use chrono::{DateTime, Utc};

/// RFC 3339 with nanoseconds and an offset, and the space after it.
const LONGEST_STAMP: usize = 36;

/// Where in its line a response stands.
enum Place {
    Stamp(Vec<u8>),
    Text { is_new: bool },
}

/// Reads one response. `sinceTime` counts whole seconds, so it may start with old lines.
pub struct Stamps {
    place: Place,
    after: Option<DateTime<Utc>>,
    /// The time of the latest line so far.
    pub latest: Option<DateTime<Utc>>,
    /// Whether a line had no time, so that another request could not go on from here.
    pub unstamped: bool,
}

impl Stamps {
    pub fn after(time: Option<DateTime<Utc>>) -> Self {
        Self { place: Place::Stamp(Vec::new()), after: time, latest: time, unstamped: false }
    }

    /// The text of the new lines in `bytes`.
    pub fn strip(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut text = Vec::with_capacity(bytes.len());
        for &byte in bytes {
            match &mut self.place {
                Place::Text { is_new } => text.extend(is_new.then_some(byte)),
                Place::Stamp(stamp) => {
                    stamp.push(byte);
                    if byte.is_ascii_whitespace() || stamp.len() >= LONGEST_STAMP {
                        let stamp = std::mem::take(stamp);
                        self.begin_text(&stamp, &mut text);
                    }
                }
            }
            if byte == b'\n' {
                self.place = Place::Stamp(Vec::new());
            }
        }
        text
    }

    /// What ends a last line that the response left open.
    pub fn ending(&self) -> &'static [u8] {
        if matches!(self.place, Place::Text { is_new: true }) { b"\n" } else { b"" }
    }

    fn begin_text(&mut self, stamp: &[u8], text: &mut Vec<u8>) {
        let time = String::from_utf8_lossy(stamp).trim_end().parse::<DateTime<Utc>>().ok();
        if time.is_none() {
            self.unstamped = true;
            text.extend(stamp);
        }
        self.latest = self.latest.max(time);
        self.place = Place::Text { is_new: time.is_none() || time > self.after };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_new_lines_pass_and_without_their_stamps() {
        let log = "2026-01-05T02:00:04.1Z old\n2026-01-05T02:00:04.2Z new one\n2026-01-05T02:00:04.2Z two\n";
        for size in 1..log.len() {
            let mut stamps = Stamps::after("2026-01-05T02:00:04.1Z".parse().ok());
            let text: Vec<u8> = log.as_bytes().chunks(size).flat_map(|c| stamps.strip(c)).collect();
            assert_eq!(text, b"new one\ntwo\n");
            assert_eq!(stamps.latest, "2026-01-05T02:00:04.2Z".parse().ok());
            assert!(!stamps.unstamped);
        }
    }

    #[test]
    fn a_line_without_a_stamp_passes_whole() {
        let mut stamps = Stamps::after(Some(Utc::now()));
        assert_eq!(stamps.strip(b"no stamp\nx\n"), b"no stamp\nx\n");
        assert!(stamps.unstamped);
    }
}
