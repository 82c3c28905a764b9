//! Reads the numbers that are followed over the iterations.

mod containers;
mod prometheus;
mod usage;

use soakloop_reports::model::Id;
use soakloop_reports::model::text::count;

pub use self::containers::{RESTARTS, of_containers};
pub use self::usage::{floor, usage};
use crate::cluster::Api;
use crate::process::Shell;
use crate::settings::{Gauge, Reading};

/// How findings name a gauge.
pub fn id(name: &str) -> Id {
    Id::new("gauges", "", "Gauge", None, name)
}

/// One of the scenario's gauges, or why it cannot be read. `api` is the first cluster's.
pub async fn read(gauge: &Gauge, shell: &Shell, api: Option<&Api>) -> Result<f64, String> {
    match &gauge.reading {
        Reading::Run(argv) => {
            let output = shell.run("its command", argv, gauge.timeout).await;
            number(&String::from_utf8_lossy(&output.map_err(|failure| failure.to_string())?))
        }
        Reading::Prometheus(place, series) => {
            let text = prometheus::scrape(place, api, gauge.timeout).await;
            let text = text.map_err(|error| format!("cannot read {place}: {error:#}"))?;
            prometheus::sum(&text, series)
        }
    }
}

/// The output is not quoted, because it could be anything, secrets included.
fn number(output: &str) -> Result<f64, String> {
    output.trim().parse().ok().filter(|value: &f64| value.is_finite()).ok_or_else(|| {
        let words = count(output.split_whitespace().count(), "word");
        format!("its command must print one number and nothing else, and printed {words}")
    })
}
