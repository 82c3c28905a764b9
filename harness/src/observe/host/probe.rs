//! A probe: each line that a command prints is a resource.

use futures::future::BoxFuture;
use serde_json::json;
use soakloop_reports::model::{Gap, Snapshot};

use super::{Listing, Shell, Site, escaped};
use crate::observe::{Look, Source};
use crate::redact::Redactor;
use crate::settings::Probe;

pub struct Lines {
    probe: Probe,
    shell: Shell,
    redactor: Redactor,
}

impl Lines {
    pub fn new(probe: &Probe, site: &Site) -> Self {
        Self { probe: probe.clone(), shell: site.shell.clone(), redactor: site.redactor.clone() }
    }

    async fn read(&self) -> Snapshot {
        let Probe { name, argv, timeout } = &self.probe;
        let output = match self.shell.run("the probe", argv, *timeout).await {
            Ok(output) => escaped(&self.redactor.bytes(&output)),
            Err(failure) => {
                let gaps = vec![Gap::whole(name, failure.to_string())];
                return Snapshot { gaps, ..Snapshot::default() };
            }
        };
        let mut listing = Listing::new(name);
        for line in output.lines().map(str::trim).filter(|line| !line.is_empty()) {
            listing.add("Line", line, &json!({"summary": format!("the probe {name} lists it")}));
        }
        listing.into()
    }
}

impl Source for Lines {
    fn describe(&self) -> String {
        format!("the probe {}", self.probe.name)
    }

    fn look(&self, _: Look) -> BoxFuture<'_, Snapshot> {
        Box::pin(self.read())
    }
}
