//! A service's output: into the log of the iteration under way, and through the search for its readiness pattern.

use std::path::PathBuf;
use std::sync::Arc;

use regex::bytes::Regex;

use super::watch::Watch;
use crate::keeper::{Exit, Output};
use crate::logs::{Lines, RunLog};
use crate::settings::{Ready, Service};

pub struct ServiceLog {
    watch: Arc<Watch>,
    /// With its folder.
    file: Option<(RunLog, PathBuf)>,
    /// Whether a line has begun and not ended.
    in_line: bool,
    /// The pattern that says that it is ready, until it has matched.
    awaited: Option<Regex>,
    lines: Lines,
}

impl ServiceLog {
    pub fn new(service: &Service, watch: &Arc<Watch>) -> Self {
        let awaited = match &service.ready {
            Some(Ready::Log(pattern)) => Some(pattern.clone()),
            Some(Ready::Port(_) | Ready::Run(_)) | None => None,
        };
        let watch = Arc::clone(watch);
        Self { watch, file: None, in_line: false, awaited, lines: Lines::default() }
    }

    /// Changes files only between lines, so that no file has half a secret.
    fn append(&mut self, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        if !self.in_line {
            self.follow_folder();
        }
        if let Some((file, _)) = &mut self.file {
            file.write(bytes);
        }
        self.in_line = !bytes.ends_with(b"\n");
    }

    fn follow_folder(&mut self) {
        let run = &self.watch.run;
        let folder = run.phase.lock().1.clone();
        if self.file.as_ref().is_none_or(|(_, old)| *old != folder) {
            let path = folder.join(format!("service-{}.log", self.watch.name));
            match &mut self.file {
                Some((file, old)) => {
                    file.move_to(&path);
                    *old = folder;
                }
                None => {
                    self.file = Some((RunLog::open(&path, &run.redactor, &run.journal), folder))
                }
            }
            self.watch.state.send_modify(|state| state.log = Some(path));
        }
    }

    fn announce_ready(&mut self) {
        self.awaited = None;
        self.watch.state.send_modify(|state| state.printed_ready = true);
    }
}

impl Output for ServiceLog {
    fn write(&mut self, bytes: &[u8]) {
        let first_line = bytes.iter().position(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        let (first, rest) = bytes.split_at(first_line);
        self.append(first);
        self.append(rest);
        if let Some(pattern) = &self.awaited {
            let mut matched = false;
            self.lines.feed(bytes, |piece| matched |= piece.matches(pattern));
            if matched {
                self.announce_ready();
            }
        }
    }

    fn flush(&mut self) {
        if let Some((file, _)) = &mut self.file {
            file.flush();
        }
        // A prompt has no line ending.
        let line = self.lines.so_far();
        if !line.text.is_empty() && self.awaited.as_ref().is_some_and(|ready| line.matches(ready)) {
            self.announce_ready();
        }
    }

    fn exited(&mut self, exit: Exit) {
        self.watch.exited(exit);
    }
}
