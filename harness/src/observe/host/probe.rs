//! A probe: each line that a command prints is a resource.

use serde_json::json;
use soakloop_reports::model::{Gap, Snapshot};

use super::{Listing, Polled, RunContext, Shell, escaped};
use crate::observe::Source;
use crate::redact::Redactor;
use crate::settings::Probe;

pub fn source(probe: &Probe, run: &RunContext) -> impl Source + use<> {
    let state = (probe.clone(), run.shell.clone(), run.redactor.clone());
    Polled::new(&format!("the probe {}", probe.name), state, read)
}

async fn read((probe, shell, redactor): (Probe, Shell, Redactor)) -> Snapshot {
    let (name, mut listing) = (&probe.name, Listing::new(&probe.name));
    match shell.run("the probe", &probe.argv, probe.timeout).await {
        Ok(output) => {
            let body = json!({"summary": format!("the probe {name} lists it")});
            let output = escaped(&redactor.bytes(&output));
            for line in output.lines().map(str::trim).filter(|line| !line.is_empty()) {
                listing.add("Line", line, &body);
            }
        }
        Err(failure) => listing.snapshot.gaps.push(Gap::whole(name, failure.to_string())),
    }
    listing.snapshot
}
