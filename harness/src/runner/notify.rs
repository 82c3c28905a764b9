//! Runs the scenario's `[notify]` command.

use std::io::{Seek, Write};

use soakloop_reports::render;

use super::Session;
use crate::process::Shell;

impl Session {
    /// A failure is only noted: the verdict has been told by then.
    pub(super) async fn notify(&self) {
        let Some(notify) = &self.scenario.notify else { return };
        self.publisher.publish();
        let (summary, state, verdict) =
            self.journal.read(|tally| (render::summary(tally), tally.state(), tally.verdict()));
        let env = self.scenario.env.iter().map(|(name, value)| (name.clone(), value.into()));
        let mut shell = Shell { folder: self.scenario.folder.clone(), env: env.collect() };
        shell.env.extend([
            ("SOAKLOOP_RUN_DIR".into(), self.run_dir.clone().into()),
            ("SOAKLOOP_SCENARIO".into(), self.scenario.name.clone().into()),
            ("SOAKLOOP_STATE".into(), state.name().into()),
            ("SOAKLOOP_VERDICT".into(), verdict.map_or("", |verdict| verdict.name()).into()),
        ]);
        // A file, unlike a pipe, does not mind a command that never reads it.
        let input = tempfile::tempfile().and_then(|mut file| {
            file.write_all(summary.as_bytes())?;
            file.rewind().map(|()| file)
        });
        let result = match input {
            Ok(file) => shell.feed("[notify]", &notify.argv, file.into(), notify.timeout).await,
            Err(error) => return self.journal.note(format!("cannot run [notify]: {error}")),
        };
        if let Err(failure) = result {
            self.journal.note(failure.to_string());
        }
    }
}
