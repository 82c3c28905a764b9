//! Aligned columns of plain text.

use crate::model::text::seconds;

/// Lays out rows. The first `left` columns are aligned left and the rest, the numbers, right.
pub fn table(rows: &[Vec<String>], left: usize) -> String {
    let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }
    let mut out = String::new();
    for row in rows {
        let mut line = String::new();
        for (column, (cell, width)) in row.iter().zip(&widths).enumerate() {
            let padding = " ".repeat(width - cell.chars().count());
            let parts = if column < left { [cell, &padding] } else { [&padding, cell] };
            line.extend([parts[0], parts[1], "  "]);
        }
        out.extend([line.trim_end(), "\n"]);
    }
    out
}

/// A cell that holds a duration, or a dash.
pub fn time(value: Option<f64>) -> String {
    value.map_or_else(|| "-".to_owned(), seconds)
}
