//! Takes a list apart as it arrives, so that only one of its items is in memory at a time.
//!
//! A page is limited by its number of items and not by their size, and serde cannot pause for
//! more input.

use kube::core::ListMeta;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::cluster::{ApiError, parse};

/// One page of a list, part of the way through.
#[derive(Default)]
pub struct Page {
    /// What has arrived, with a `0` in the place of each item that is complete.
    text: Vec<u8>,
    /// Where in `text` the unfinished item begins.
    item: Option<usize>,
    depth: usize,
    /// Whether the top-level field that is open is an array.
    in_array: bool,
    in_string: bool,
    after_backslash: bool,
    taken: usize,
}

#[derive(Deserialize)]
struct Envelope {
    #[serde(default)]
    kind: String,
    #[serde(default)]
    metadata: ListMeta,
    items: Option<Vec<u8>>,
}

impl Page {
    /// Takes in the next bytes, and visits each item that they complete.
    pub fn push(
        &mut self,
        bytes: &[u8],
        mut visit: impl FnMut(&RawValue) -> Result<(), ApiError>,
    ) -> Result<(), ApiError> {
        let mut copied = 0;
        for (at, byte) in bytes.iter().enumerate() {
            match byte {
                _ if self.after_backslash => self.after_backslash = false,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => self.after_backslash = *byte == b'\\',
                b'{' | b'[' => {
                    self.depth += 1;
                    if self.depth == 2 {
                        self.in_array = *byte == b'[';
                    } else if self.depth == 3 && self.in_array {
                        self.item = Some(self.text.len() + at - copied);
                    }
                }
                b'}' | b']' => {
                    self.depth = self.depth.saturating_sub(1);
                    if let Some(start) = self.item.take_if(|_| self.depth == 2) {
                        self.text.extend_from_slice(&bytes[copied..=at]);
                        visit(parse(&self.text[start..])?)?;
                        self.text.truncate(start);
                        self.text.push(b'0');
                        (copied, self.taken) = (at + 1, self.taken + 1);
                    }
                }
                _ => {}
            }
        }
        self.text.extend_from_slice(&bytes[copied..]);
        Ok(())
    }

    /// The list's metadata, if all of it was a list. Any other answer does not mean "no objects".
    pub fn finish(self) -> Result<ListMeta, ApiError> {
        let Envelope { kind, metadata, items } = parse(&self.text)?;
        let length = items.map(|items| items.len()).or(kind.ends_with("List").then_some(0));
        if length != Some(self.taken) {
            return Err(ApiError::Unreachable("its response is not a list of objects".into()));
        }
        Ok(metadata)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn items(text: &str, step: usize) -> Result<Vec<String>, ApiError> {
        let (mut page, mut items) = (Page::default(), Vec::new());
        for bytes in text.as_bytes().chunks(step) {
            page.push(bytes, |item| {
                items.push(item.get().to_owned());
                Ok(())
            })?;
        }
        page.finish().map(|_| items)
    }

    #[test]
    fn the_items_are_the_same_wherever_the_bytes_are_cut() {
        let expected = [r#"{"a":"}]\"\\","b":[{"ä":[]}]}"#, "{}"];
        let metadata = r#""metadata":{"continue":"[{","x":{"y":[{}]}}"#;
        let text = format!("{{{metadata},\"items\": [ {}\n]}}\n", expected.join(" , "));
        for step in 1..=text.len() {
            assert_eq!(items(&text, step).unwrap(), expected);
            let cut = &text[..text.floor_char_boundary(step.min(text.len() - 2))];
            assert!(items(cut, 3).is_err(), "{cut}");
        }
    }

    #[test]
    fn only_an_empty_list_reads_as_empty() {
        for empty in [r#"{"items":[]}"#, r#"{"kind":"PodList","items":null}"#] {
            assert!(items(empty, 7).unwrap().is_empty());
        }
        let status = r#"{"kind":"Status","metadata":{},"status":"Failure"}"#;
        let elsewhere = r#"{"kind":"List","rows":[{}]}"#;
        for other in ["", "{}", "[]", "null", "<html>", status, elsewhere, r#"{"items":[7]}"#] {
            assert!(items(other, 7).is_err(), "{other}");
        }
    }

    #[test]
    fn damaged_input_is_survived() {
        crate::fuzz::fuzz(&[r#"{"kind":"List","items":[{"a":"\""},{"b":[1]}]}"#], |text| {
            let _ = items(text, 5);
        });
    }
}
