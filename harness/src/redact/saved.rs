//! What a run has learned, in its private folder, so that a later command can go on from there.

use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use super::Mark;
use super::known::{Fact, Known};
use super::spellings::Spellings;

pub const FILE: &str = "redaction.jsonl";

/// A [`Fact`] with its bytes in base64.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Line {
    Value { id: u64, mark: u64, short: Vec<String>, pieces: String },
    Kind(String),
    Scrubbed(usize),
}

impl Line {
    fn of(fact: &Fact) -> Self {
        match fact {
            Fact::Value { id, mark, spellings: Spellings { short, pieces } } => {
                let bytes = pieces.as_flattened().iter().flat_map(|word| word.to_le_bytes());
                Self::Value {
                    id: id.0,
                    mark: mark.0,
                    short: short.iter().map(|it| BASE64_STANDARD.encode(it)).collect(),
                    pieces: BASE64_STANDARD.encode(Vec::from_iter(bytes)),
                }
            }
            Fact::Kind(kind) => Self::Kind(kind.clone()),
            Fact::Scrubbed(generation) => Self::Scrubbed(*generation),
        }
    }

    fn fact(self) -> Option<Fact> {
        Some(match self {
            Self::Value { id, mark, short, pieces } => {
                let decode = |text: &String| BASE64_STANDARD.decode(text).ok();
                let bytes = decode(&pieces)?;
                let words =
                    Vec::from_iter(bytes.as_chunks().0.iter().map(|it| u32::from_le_bytes(*it)));
                let short = short.iter().map(decode).collect::<Option<_>>()?;
                let spellings = Spellings { short, pieces: words.as_chunks().0.to_vec() };
                Fact::Value { id: Mark(id), mark: Mark(mark), spellings }
            }
            Self::Kind(kind) => Fact::Kind(kind),
            Self::Scrubbed(generation) => Fact::Scrubbed(generation),
        })
    }
}

/// Opens the file that all of a run's loops share. Each folder has a link to it, because any one of
/// them may be the last that is left.
pub fn open(folders: &[&Path]) -> io::Result<File> {
    let mut paths = Vec::from_iter(folders.iter().map(|folder| folder.join(FILE)));
    paths.sort_by_key(|path| !path.exists());
    let (first, others) = paths.split_first().ok_or(io::ErrorKind::NotFound)?;
    let file = OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(first)?;
    for other in others.iter().filter(|other| !other.exists()) {
        std::fs::hard_link(first, other).or_else(|_| std::os::unix::fs::symlink(first, other))?;
    }
    Ok(file)
}

/// Reads facts until `generation` values are known. A kill or a full disk may have torn a line.
pub fn read(file: &File, generation: usize) -> io::Result<Known> {
    let mut known = Known::default();
    for line in BufReader::new(file).split(b'\n') {
        if known.generation() >= generation {
            break;
        }
        if let Some(fact) = serde_json::from_slice(&line?).ok().and_then(Line::fact) {
            known.add(&fact);
        }
    }
    Ok(known)
}

/// The line break comes first, so that a torn line does not damage the next.
pub fn append(mut file: &File, fact: &Fact) -> io::Result<()> {
    file.write_all(format!("\n{}", serde_json::to_string(&Line::of(fact))?).as_bytes())
}
