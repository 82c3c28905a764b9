//! Aligned columns of plain text.

use crate::model::text::seconds;

/// A longer cell runs over, so that it does not have every other row padded to its length.
const WIDEST_COLUMN: usize = 200;

/// A cell that holds a duration, or a dash.
pub fn time(value: Option<f64>) -> String {
    value.map_or_else(|| "-".to_owned(), seconds)
}

/// A table that several formats show. Cells are one printable line each.
pub struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// How many columns, from the left, hold words and not numbers.
    pub left: usize,
}

impl Table {
    pub fn new<'a>(
        header: impl IntoIterator<Item = &'a str>,
        left: usize,
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> Self {
        let safe = |row: Vec<String>| row.iter().map(|cell| super::one_line(cell)).collect();
        let header = header.into_iter().map(String::from).collect();
        Self { header, rows: rows.into_iter().map(safe).collect(), left }
    }

    /// Cuts it to `most` rows, and one that says so.
    pub fn first(mut self, most: usize) -> Self {
        if self.rows.len() > most {
            let mut last = vec![String::new(); self.header.len()];
            last[0] = format!("and {} more", self.rows.len() - most);
            self.rows.truncate(most);
            self.rows.push(last);
        }
        self
    }

    /// As plain text; nothing if it has no rows.
    pub fn text(&self) -> String {
        if self.rows.is_empty() {
            return String::new();
        }
        let all = || [&self.header].into_iter().chain(&self.rows);
        let width = |column: usize| {
            all()
                .filter_map(|row| row.get(column))
                .map(|cell| cell.chars().count())
                .filter(|width| *width <= WIDEST_COLUMN)
                .fold(0, usize::max)
        };
        let widths: Vec<usize> = (0..self.header.len()).map(width).collect();
        let mut out = String::new();
        for row in all() {
            let mut line = String::new();
            for (column, (cell, width)) in row.iter().zip(&widths).enumerate() {
                let padding = " ".repeat(width.saturating_sub(cell.chars().count()));
                let parts = if column < self.left { [cell, &padding] } else { [&padding, cell] };
                line.extend([parts[0], parts[1], "  "]);
            }
            out.extend([line.trim_end(), "\n"]);
        }
        out
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_huge_cell_widens_no_other_row() {
        let huge = "x".repeat(100_000);
        let rows = [&huge, "short"].map(|cell| vec![cell.to_owned(), "1".to_owned()]);
        let text = Table::new(["name", "n"], 1, rows).text();
        assert!(text == format!("name   n\n{huge}  1\nshort  1\n"));
    }
}
