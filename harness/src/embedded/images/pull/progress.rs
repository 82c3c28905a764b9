//! The log of pulls. The run reads it as it grows, and shows it.

use std::collections::HashMap;
use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::HumanBytes;
use oci_spec::image::Descriptor;
use parking_lot::Mutex;
use soakloop_reports::model::text::one_line;

use crate::embedded::folder;
use crate::embedded::images::store::Store;

/// How those lines begin that matter only while a pull is under way.
pub const PROGRESS: &str = "pulling ";
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// Where the cluster in `dir` has it.
pub fn log(dir: &Path) -> PathBuf {
    folder::logs(dir).join("images.log")
}

pub struct Log {
    path: PathBuf,
    /// The last line about each image. A kubelet tries again without end.
    last: Mutex<HashMap<String, String>>,
}

impl Log {
    pub fn new(path: PathBuf) -> Self {
        Self { path, last: Mutex::default() }
    }

    /// Writes a line, unless it is the last one about this image.
    pub fn tell(&self, image: &str, line: String) {
        if self.last.lock().insert(image.to_owned(), line.clone()).as_ref() != Some(&line) {
            self.write(&line);
        }
    }

    /// Says again and again how much of `parts` has come, for as long as it is awaited.
    pub async fn follow<T>(&self, image: &str, parts: &[Descriptor], store: &Store) -> T {
        let mut pause = FIRST_PAUSE;
        loop {
            let come = HumanBytes(parts.iter().map(|part| store.received(part.digest())).sum());
            self.write(&format!("{PROGRESS}{image}: {come} of {}", size(parts)));
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    fn write(&self, line: &str) {
        let file = OpenOptions::new().create(true).append(true).open(&self.path);
        // A pull does not depend on its log.
        let _ = file.and_then(|mut file| file.write_all((one_line(line) + "\n").as_bytes()));
    }
}

pub fn size(parts: &[Descriptor]) -> HumanBytes {
    HumanBytes(parts.iter().map(Descriptor::size).fold(0, u64::saturating_add))
}
