//! Reads one metric from an endpoint in the Prometheus text format.

use std::time::Duration;

use anyhow::Context;

use crate::cluster::Api;
use crate::net::Fetcher;
use crate::net::trust::Trust;
use crate::settings::Series;

/// A busy API server's own metrics take about a tenth of this.
const LARGEST_MIB: usize = 64;

/// The text at a URL, or at a path on the API server.
pub async fn scrape(place: &str, api: Option<&Api>, limit: Duration) -> anyhow::Result<String> {
    if place.starts_with('/') {
        let request = api.context("the cluster does not exist")?.get_as(place, "text/plain, */*");
        let bytes = tokio::time::timeout(limit, request).await.context("no answer in time")??;
        return Ok(String::from_utf8_lossy(&bytes).into_owned());
    }
    let fetch = async {
        Fetcher(Trust::System).get(&place.parse()?, "text/plain").await?.whole(LARGEST_MIB).await
    };
    let bytes = tokio::time::timeout(limit, fetch).await.context("no answer in time")??;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The sum of the samples that have the name and at least the labels of `wanted`.
pub fn sum(text: &str, wanted: &Series) -> Result<f64, String> {
    let lines = text.lines().map(str::trim_start).filter(|line| line.starts_with(&wanted.name));
    let is_wanted = |series: &Series| {
        series.name == wanted.name
            && wanted.labels.iter().all(|label| series.labels.contains(label))
    };
    let values = lines
        .filter_map(Series::parse)
        .filter(|(series, _)| is_wanted(series))
        .filter_map(|(_, rest)| rest.split_whitespace().next()?.parse::<f64>().ok());
    match values.reduce(|sum, value| sum + value) {
        Some(sum) if sum.is_finite() => Ok(sum),
        Some(sum) => Err(format!("{} is {sum}", wanted.name)),
        None => Err(format!("the endpoint has no sample of {} with these labels", wanted.name)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matching_samples_are_added_up() {
        let text = "# HELP depth x\ndepth{q=\"a\",note=\"} 9 \\\"\"} 1.5e1 1700\n\
                    depth{q=\"b\",} 2\ndepth_total 100\nodd NaN\n";
        let read = |wanted| sum(text, &Series::parse(wanted).unwrap().0).ok();
        let sums = ["depth", "depth{q=\"b\"}", "depth{q=\"c\"}", "dep", "odd"].map(read);
        assert_eq!(sums, [Some(17.0), Some(2.0), None, None, None]);
    }

    #[test]
    fn damaged_input_is_survived() {
        crate::fuzz::fuzz(&["depth{q=\"a\\\"\",r=\"b\"} 1.5e1 17\ndepth 2\n"], |text| {
            Series::parse(text).into_iter().for_each(|(series, _)| drop(sum(text, &series)));
        });
    }
}
