//! Takes secrets that were learned late out of a finished bundle.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufWriter, Read};
use std::path::Path;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::Value;

use super::Redactor;
use super::objects::Walk;
use super::places::Place;

impl Redactor {
    /// Writes the bundle anew, and renames that into place if anything was replaced.
    pub fn scrub_bundle(&self, path: &Path) -> io::Result<()> {
        let draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        let file = BufWriter::new(draft.as_file());
        let mut clean = tar::Builder::new(GzEncoder::new(file, Compression::fast()));
        let mut changed = false;
        for entry in tar::Archive::new(GzDecoder::new(File::open(path)?)).entries()? {
            let mut entry = entry?;
            let (name, mut header) = (entry.path()?.into_owned(), entry.header().clone());
            let mut content = Vec::new();
            entry.read_to_end(&mut content)?;
            let redacted = self.member(&name, &content);
            changed |= *redacted != *content;
            header.set_size(redacted.len() as u64);
            clean.append_data(&mut header, name, &*redacted)?;
        }
        clean.into_inner()?.finish()?.into_inner()?;
        if changed {
            draft.as_file().set_permissions(path.metadata()?.permissions())?;
            draft.as_file().sync_all()?;
            draft.persist(path)?;
        }
        Ok(())
    }

    fn member<'a>(&self, name: &Path, content: &'a [u8]) -> Cow<'a, [u8]> {
        // In a user's file no place is known to be harmless.
        let is_users =
            name.iter().nth(1).is_some_and(|top| top == "artifacts" || top == "collected");
        let place = if is_users { Place::Free } else { Place::Top };
        match name.extension().and_then(|ending| ending.to_str()) {
            Some("json") => self.document(content, place, |value| format!("{value:#}\n")),
            Some("jsonl") => {
                let lines = content.split_inclusive(|byte| *byte == b'\n');
                let line = |line| self.document(line, place, |value| format!("{value}\n"));
                lines.map(line).collect::<Vec<_>>().concat().into()
            }
            _ => self.bytes(content),
        }
    }

    fn document<'a>(
        &self,
        text: &'a [u8],
        place: Place,
        write: impl Fn(&Value) -> String,
    ) -> Cow<'a, [u8]> {
        let Ok(mut value) = serde_json::from_slice(text) else {
            return self.bytes(text);
        };
        match Walk::over(self, &mut value, place, false) {
            true => write(&value).into_bytes().into(),
            false => text.into(),
        }
    }
}
