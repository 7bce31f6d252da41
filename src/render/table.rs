//! One table, as aligned text and as HTML.

use super::Rendered;
use super::style::with_code;
use std::fmt::Write;

/// Rows of text under a header. Columns of numbers are set flush right.
#[derive(Clone, Debug, Default)]
pub struct TextTable {
    /// A line above the table; may be empty.
    pub title: String,
    /// The name of each column.
    pub header: Vec<String>,
    /// The cells, row by row.
    pub rows: Vec<Vec<String>>,
    /// Sentences below the table.
    pub notes: Vec<String>,
}

impl TextTable {
    /// The table in both forms.
    pub fn render(&self) -> Rendered {
        Rendered {
            text: self.text(),
            html: Some(self.html()),
            svg: None,
        }
    }

    fn column(&self, index: usize) -> impl Iterator<Item = &String> {
        self.rows.iter().filter_map(move |row| row.get(index))
    }

    fn numeric_columns(&self) -> Vec<bool> {
        let numeric = |cell: &String| {
            let digits = cell.trim_start_matches(['+', '-', '−']);
            digits.is_empty() || digits.starts_with(|c: char| c.is_ascii_digit())
        };
        (0..self.header.len())
            .map(|index| self.column(index).all(numeric))
            .collect()
    }

    fn text(&self) -> String {
        let numeric = self.numeric_columns();
        let widths: Vec<usize> = (self.header.iter().enumerate())
            .map(|(index, name)| {
                let cells = self.column(index).chain([name]);
                cells.map(|cell| cell.chars().count()).max().unwrap_or(0)
            })
            .collect();
        let line = |row: &Vec<String>| {
            let cells: Vec<String> = (row.iter().zip(&widths).zip(&numeric))
                .map(|((cell, &width), numeric)| match numeric {
                    true => format!("{cell:>width$}"),
                    false => format!("{cell:width$}"),
                })
                .collect();
            cells.join("  ").trim_end().to_owned()
        };
        let mut lines: Vec<String> = Vec::new();
        lines.extend((!self.title.is_empty()).then(|| self.title.clone()));
        lines.extend([&self.header].into_iter().chain(&self.rows).map(line));
        lines.extend(self.notes.iter().cloned());
        lines.join("\n")
    }

    fn html(&self) -> String {
        let numeric = self.numeric_columns();
        let row = |tag: &str, row: &[String]| {
            let mut html = String::from("<tr>");
            for (cell, numeric) in row.iter().zip(&numeric) {
                let side = if *numeric { "right" } else { "left" };
                // A number must not part from its unit or its interval.
                let wrap = if *numeric || cell.chars().count() < 30 {
                    "nowrap"
                } else {
                    "normal"
                };
                let cell = with_code(cell);
                let _ = write!(
                    html,
                    "<{tag} style=\"text-align:{side};white-space:{wrap}\">{cell}</{tag}>"
                );
            }
            html + "</tr>"
        };
        let mut html = String::new();
        if !self.title.is_empty() {
            let _ = write!(html, "<p><b>{}</b></p>", with_code(&self.title));
        }
        let head = row("th", &self.header);
        let body: String = self.rows.iter().map(|cells| row("td", cells)).collect();
        let _ = write!(
            html,
            "<table style=\"margin-left:0\"><thead>{head}</thead><tbody>{body}</tbody></table>"
        );
        for note in &self.notes {
            let _ = write!(html, "<p style=\"font-size:90%\">{}</p>", with_code(note));
        }
        html
    }
}
