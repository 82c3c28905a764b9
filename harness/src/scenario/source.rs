//! The text of a scenario, however an editor saved it, and where it came from.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::error::{Problem, ScenarioError, Span};

/// Far above any scenario that a person writes, and low enough to refuse a wrong file at once.
const SIZE_LIMIT: u64 = 1 << 20;

/// A scenario before parsing.
pub struct Source {
    /// What messages call it. Absent if it was generated from flags, so has no lines to point at.
    pub label: Option<String>,
    /// The scenario's name unless it gives one.
    pub name: String,
    pub folder: PathBuf,
    /// Without a byte order mark, and with line feeds alone.
    pub text: String,
    line_ends: Vec<usize>,
}

impl Source {
    pub fn new(label: Option<String>, name: String, folder: PathBuf, text: String) -> Self {
        let line_ends = text.match_indices('\n').map(|(offset, _)| offset).collect();
        Self { label, name, folder, text, line_ends }
    }

    pub fn read(path: &Path) -> Result<Self, ScenarioError> {
        let label = path.display().to_string();
        let refuse = |what: &str, help: &str| Problem::new(format!("{label} {what}")).help(help);
        if path.is_dir() {
            let example = path.join("soakloop.toml");
            let help = format!("name a scenario file, such as {}", example.display());
            return Err(refuse("is a folder", &help).into());
        }
        let unreadable = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => refuse("does not exist", START_HELP),
            _ => Problem::new(format!("cannot read {label}: {error}")),
        };
        let bytes = read_start(path, SIZE_LIMIT + 1).map_err(unreadable)?;
        if bytes.len() as u64 > SIZE_LIMIT {
            let help = "check that this is the scenario; keep manifests and scripts in own files";
            return Err(refuse("is larger than 1 MiB", help).into());
        }
        let text = decode(&bytes).map_err(|what| refuse(&what, "save it as UTF-8"))?;
        if text.trim().is_empty() {
            return Err(refuse("is empty", START_HELP).into());
        }
        let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
        let folder = parent.unwrap_or(Path::new(".")).canonicalize().map_err(unreadable)?;
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self::new(Some(label), name, folder, text))
    }

    /// The number, from 1, of the line on which `span` starts.
    pub fn line(&self, span: &Span) -> usize {
        1 + self.line_ends.partition_point(|&end| end < span.start)
    }
}

const START_HELP: &str = "`soakloop init` writes a scenario to start from";

/// At most `limit` bytes of a file, so that an endless one does no harm.
pub fn read_start(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Windows tools write UTF-16 and CRLF, and a carriage return would reach the shell as a word.
fn decode(bytes: &[u8]) -> Result<String, String> {
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes.to_vec()).map_err(|error| {
            let before = bytes.iter().take(error.utf8_error().valid_up_to());
            format!("is not UTF-8 text at line {}", 1 + before.filter(|&&b| b == b'\n').count())
        })?,
    };
    if text.contains('\0') {
        return Err("is not UTF-8 text".into());
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let (pairs, rest) = bytes.as_chunks::<2>();
    let units: Vec<u16> = pairs.iter().copied().map(unit).collect();
    let text = String::from_utf16(&units).ok().filter(|_| rest.is_empty());
    text.ok_or_else(|| "is neither UTF-8 nor UTF-16 text".into())
}
