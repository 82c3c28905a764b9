//! A probe: each line that a command prints is a resource.

use soakloop_reports::model::{Gap, Lines, Snapshot};

use super::{Polled, RunContext, Shell, escaped};
use crate::observe::Source;
use crate::process::blocking;
use crate::redact::Redactor;
use crate::settings::Probe;

pub fn source(probe: &Probe, run: &RunContext) -> impl Source + use<> {
    let state = (probe.clone(), run.shell.clone(), run.redactor.clone());
    Polled::new(&format!("the probe {}", probe.name), state, read)
}

async fn read((probe, shell, redactor): (Probe, Shell, Redactor)) -> Snapshot {
    let mut snapshot = Snapshot::default();
    match shell.run("the probe", &probe.argv, probe.timeout).await {
        Ok(output) => {
            let text = blocking(move || escaped(&redactor.bytes(&output)));
            snapshot.lines.insert(probe.name, blocking(|| Lines::of(&text)));
        }
        Err(failure) => snapshot.gaps.push(Gap::whole(&probe.name, failure.to_string())),
    }
    snapshot
}
