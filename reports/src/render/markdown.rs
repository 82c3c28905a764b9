//! A report to paste in an issue. Outside text stands only in code, where nothing is markup.

use super::findings::block;
use super::summary::{extent, failure_bound, first_caveats, hunt, verdict};
use super::table::Table;
use super::text::unfinished_note;
use super::{one_line, paragraphs, tables};
use crate::model::text::{printable, shortened};
use crate::run::Run;

/// With these limits the whole fits the 65,536 characters of a GitHub comment.
const BLOCKS_SHOWN: usize = 10;
const BLOCK_CHARACTERS: usize = 2500;
const ROWS_SHOWN: usize = 30;
const CELL_CHARACTERS: usize = 140;

/// The verdict, each signature with its first finding, and the times.
pub fn markdown(run: &Run) -> String {
    let tally = &run.tally;
    let head = format!("## soakloop: {} in {}\n", verdict(tally), span(&tally.scenario));
    let mut lead = extent(tally) + ".";
    let first = tally.findings.iter().find(|finding| finding.is_anomaly());
    if let Some(number) = first.and_then(|finding| finding.iteration) {
        lead += &format!(" The first bad one is iteration {number}.");
    }
    let mut parts = vec![head, lead + "\n", unfinished_note(tally)];
    parts.extend((!tally.subject.is_empty()).then(|| fenced(&tally.subject.join("\n"))));
    parts.extend(failure_bound(tally).map(|line| line + "\n"));
    parts.extend(tally.bundles.left_out_line().map(|line| line + "\n"));
    let caveats = first_caveats(tally);
    if !caveats.is_empty() {
        parts.extend(["### Caveats\n".to_owned(), fenced(&caveats.join("\n"))]);
    }
    parts.push(table("Findings", tables::rates(tally), 1));
    let mut firsts: Vec<_> = tally.groups().iter().map(|group| group.first).collect();
    firsts.dedup_by(|a, b| std::ptr::eq(*a, *b));
    parts.extend(firsts.into_iter().take(BLOCKS_SHOWN).map(|first| fenced(&block(first))));
    parts.extend(Some(hunt(tally)).filter(|it| !it.is_empty()).map(|it| fenced(&it)));
    if !tally.troubles.is_empty() {
        parts.extend(["### Troubles\n".to_owned(), fenced(&tally.troubles.join("\n"))]);
    }
    parts.push(table("Variants", tables::variants(tally), 1));
    parts.push(table("Nights", tables::nights(run), 0));
    parts.push(table("Times", tables::percentiles(run), 1));
    parts.push(table("Gauges", tables::gauges(run), 1));
    paragraphs(parts)
}

/// The first `outside` columns hold outside text.
fn table(title: &str, table: Table, outside: usize) -> String {
    let Table { header, rows, left } = table.first(ROWS_SHOWN);
    if rows.is_empty() {
        return String::new();
    }
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let rule = (0..header.len()).map(|at| if at < left { "---" } else { "---:" }.to_owned());
    let mut text = format!("### {title}\n\n{}{}", line(header.clone()), line(rule.collect()));
    for row in rows {
        // A table is cut into cells before code is looked for.
        let cell = |(at, cell): (usize, String)| match at < outside {
            true => span(&cell).replace('|', "\\|"),
            false => cell,
        };
        text += &line(row.into_iter().enumerate().map(cell).collect());
    }
    text
}

fn span(text: &str) -> String {
    let text = one_line(&shortened(text, CELL_CHARACTERS));
    let ticks = "`".repeat(longest_ticks(&text) + 1);
    let pad = if ticks.len() > 1 || text.is_empty() { " " } else { "" };
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

fn fenced(text: &str) -> String {
    let text = printable(text);
    let text = shortened(text.trim_end(), BLOCK_CHARACTERS);
    let fence = "`".repeat((longest_ticks(&text) + 1).max(3));
    format!("{fence}text\n{text}\n{fence}\n")
}

fn longest_ticks(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}
