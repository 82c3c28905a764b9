//! `diverge`: where a failing iteration departs from the passing ones.

use soakloop_reports::tally::Tally;
use std::path::Path;

use super::{bad_input, print};
use crate::diverge::{examine, failing_iteration};

pub fn diverge(run: &Path, iteration: Option<u64>) -> anyhow::Result<()> {
    let tally = Tally::load(run).map_err(bad_input)?;
    match iteration.or_else(|| failing_iteration(run, &tally)) {
        Some(number) => print(&examine(run, number, &tally).map_err(bad_input)?.to_string()),
        None => print("nothing to compare: no iteration has both findings and a kept history\n"),
    }
    Ok(())
}
