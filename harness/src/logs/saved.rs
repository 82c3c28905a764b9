//! Keeps the logs of pods while they live, because a deleted pod's log is gone for good.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use soakloop_reports::model::{Id, Resource};

use crate::keeper::Output;
use crate::redact::{LogFile, Redactor};

/// A log is kept as its newest two parts of this size.
const PART: usize = 1 << 20;

/// The most containers whose logs are kept at once.
const MOST_LOGS: usize = 500;

/// One container's kept log.
#[derive(Clone)]
pub struct SavedLog {
    pub pod: Id,
    pub uid: Option<String>,
    pub container: String,
    path: PathBuf,
    /// Dead once the pod has gone and its stream has ended.
    writer: Weak<()>,
}

impl SavedLog {
    /// What is kept, starting at a line.
    pub fn read(&self) -> Vec<u8> {
        let read = |part: &Path| std::fs::read(part).unwrap_or_default();
        [read(&older(&self.path)), read(&self.path)].concat()
    }
}

/// The kept logs, in the run's private folder.
pub struct SavedLogs {
    folder: PathBuf,
    redactor: Redactor,
    logs: Mutex<Vec<SavedLog>>,
}

impl SavedLogs {
    pub fn new(folder: PathBuf, redactor: Redactor) -> Self {
        Self { folder, redactor, logs: Mutex::default() }
    }

    /// Where a container's log goes. It is `None` once too many are kept.
    pub fn open(&self, pod: &Resource, container: &str) -> Option<impl Output + use<>> {
        let mut logs = self.logs.lock();
        std::fs::create_dir_all(&self.folder).ok().filter(|()| logs.len() < MOST_LOGS)?;
        let path = self.folder.join(format!("{:016x}.log", rand::random::<u64>()));
        let part = Part {
            file: LogFile::open(&path, &self.redactor).ok()?,
            path: path.clone(),
            length: 0,
            alive: Arc::new(()),
        };
        logs.push(SavedLog {
            pod: pod.id.clone(),
            uid: pod.uid.clone(),
            container: container.to_owned(),
            path,
            writer: Arc::downgrade(&part.alive),
        });
        Some(part)
    }

    pub fn all(&self) -> Vec<SavedLog> {
        self.logs.lock().clone()
    }

    /// Deletes the logs of the pods that have gone.
    pub fn forget_ended(&self) {
        for ended in self.logs.lock().extract_if(.., |log| log.writer.strong_count() == 0) {
            let _ = std::fs::remove_file(older(&ended.path));
            let _ = std::fs::remove_file(ended.path);
        }
    }
}

fn older(path: &Path) -> PathBuf {
    path.with_extension("older")
}

/// The part of a log that is being written. A failure to write it only costs evidence, so it is ignored.
struct Part {
    file: LogFile,
    path: PathBuf,
    length: usize,
    alive: Arc<()>,
}

impl Output for Part {
    fn write(&mut self, bytes: &[u8]) {
        let _ = self.file.write_all(bytes);
        self.length += bytes.len();
        // The older part is dropped in the end, so it must not end with half a line.
        if self.length >= PART && (bytes.ends_with(b"\n") || self.length >= 2 * PART) {
            let moved = std::fs::rename(&self.path, older(&self.path));
            if moved.and_then(|()| self.file.move_to(&self.path)).is_ok() {
                self.length = 0;
            }
        }
    }

    fn flush(&mut self) {
        let _ = self.file.flush();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_log_keeps_its_end_and_goes_with_its_pod() {
        let folder = tempfile::tempdir().unwrap();
        let saved =
            SavedLogs::new(folder.path().to_owned(), Redactor::new(b"key", &Default::default()));
        let pod =
            Resource::plain(Id::new("main", "", "Pod", Some("ns"), "p"), &serde_json::Value::Null);
        let mut output = saved.open(&pod, "c").unwrap();
        let line = [vec![b' '; PART / 4], vec![b'\n']].concat();
        (0..13).for_each(|_| output.write(&line));
        output.write(b"last words\n");
        saved.forget_ended();
        let kept = saved.all()[0].read();
        assert!(kept.ends_with(b"last words\n") && kept.len() < 2 * PART);
        drop(output);
        saved.forget_ended();
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}
