//! `report`.

use std::path::Path;

use soakloop_reports::render;
use soakloop_reports::run::Run;

use super::args::Format;
use super::{bad_input, print};

pub fn report(dir: &Path, format: Format) -> anyhow::Result<()> {
    let run = Run::load(dir).map_err(bad_input)?;
    print(&match format {
        Format::Text => render::text(&run),
        Format::Json => render::json(&run),
        Format::Csv => render::csv(&run),
    });
    Ok(())
}
