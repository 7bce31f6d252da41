//! A page of listings, as aligned text and as HTML.

use crate::render::Rendered;
use crate::render::style::{FONT_FAMILY, PALETTE, escape, with_code};
use std::fmt::Write;

/// A longer listing loses rows from its middle.
const MOST_ROWS: usize = 1000;
const ROWS_AT_END: usize = 50;
/// In text, a longer cell pushes its row out, and does not widen the column.
const WIDEST_COLUMN: usize = 64;
/// In HTML, only a longer cell may take several lines.
const LONGEST_UNWRAPPED: usize = 32;
/// At least as wide as the padding of a cell, even in small print.
const PADDING_IN_CHARACTERS: usize = 3;

/// Paragraphs and listings, one below the other.
#[derive(Default)]
pub struct Sheet(Vec<Block>);

enum Block {
    Heading(String, String),
    Paragraph(String),
    Listing(Vec<Vec<Cell>>),
}

/// Part of a row. A row of one cell runs across the listing.
#[derive(Clone, Default)]
pub struct Cell {
    pub text: String,
    pub look: Look,
    /// The number of its background colour.
    pub tint: Option<usize>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Look {
    #[default]
    Plain,
    Faint,
    Strong,
}

impl Cell {
    pub fn new(text: impl Into<String>, look: Look, tint: Option<usize>) -> Self {
        Self {
            text: text.into(),
            look,
            tint,
        }
    }

    fn html(&self, columns: usize) -> String {
        // Translucent colours and the reader's own text colour suit light and dark themes alike.
        let colours: Vec<_> = PALETTE
            .iter()
            .filter(|colour| **colour != (0, 0, 0))
            .collect();
        let background = self.tint.map_or_else(String::new, |tint| {
            let (red, green, blue) = colours[tint % colours.len()];
            format!(";background-color:rgba({red},{green},{blue},0.2)")
        });
        let look = match self.look {
            Look::Plain => "",
            Look::Faint => ";color:#888",
            Look::Strong => ";font-weight:bold",
        };
        let wrap = if self.text.len() > LONGEST_UNWRAPPED {
            "pre-wrap"
        } else {
            "pre"
        };
        let span = if columns > 1 {
            format!(" colspan=\"{columns}\"")
        } else {
            String::new()
        };
        let text = escape(&self.text);
        format!(
            "<td{span} style=\"text-align:left;vertical-align:top;border:0;padding:0 6px;white-space:{wrap}{look}{background}\">{text}</td>"
        )
    }
}

impl Sheet {
    pub fn heading(&mut self, title: impl Into<String>, detail: impl Into<String>) {
        self.0.push(Block::Heading(title.into(), detail.into()));
    }

    pub fn paragraph(&mut self, text: impl Into<String>) {
        self.0.push(Block::Paragraph(text.into()));
    }

    pub fn listing(&mut self, mut rows: Vec<Vec<Cell>>) {
        if rows.len() > MOST_ROWS {
            let cut = MOST_ROWS - ROWS_AT_END..rows.len() - ROWS_AT_END;
            let notice = format!(
                "[{} rows are not shown; the data that --as binds has them all]",
                cut.len()
            );
            rows.splice(cut, [vec![Cell::new(notice, Look::Strong, None)]]);
        }
        self.0
            .extend((!rows.is_empty()).then_some(Block::Listing(rows)));
    }

    pub fn render(&self) -> Rendered {
        let (mut text, mut html) = (String::new(), String::new());
        for block in &self.0 {
            let _ = match block {
                Block::Heading(title, detail) => {
                    text += &format!("{title}  ({detail})\n");
                    let (title, detail) = (escape(title), escape(detail));
                    write!(
                        html,
                        "<div style=\"margin:4px 0\"><b style=\"font-family:{FONT_FAMILY}\">{title}</b> <span style=\"color:#888\">({detail})</span></div>"
                    )
                }
                Block::Paragraph(paragraph) => {
                    text += &format!("{paragraph}\n");
                    write!(
                        html,
                        "<div style=\"margin:4px 0\">{}</div>",
                        with_code(paragraph)
                    )
                }
                Block::Listing(rows) => {
                    text += if text.ends_with("\n\n") { "" } else { "\n" };
                    text += &(aligned(rows) + "\n");
                    html.write_str(&table(rows))
                }
            };
        }
        // Notebooks would take the text between two dollar signs for a formula.
        let html = format!(
            "<div class=\"tex2jax_ignore mathjax_ignore\" style=\"overflow-x:auto\">{html}</div>"
        );
        Rendered {
            text: text.trim_end().to_owned(),
            html: Some(html),
            svg: None,
        }
    }
}

fn column_widths(rows: &[Vec<Cell>]) -> Vec<usize> {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let width = |column| {
        let cells = rows
            .iter()
            .filter(|row| row.len() > 1)
            .filter_map(|row| row.get(column));
        cells
            .map(|cell: &Cell| cell.text.chars().count().min(WIDEST_COLUMN))
            .max()
    };
    (0..columns)
        .map(|column| width(column).unwrap_or(0))
        .collect()
}

fn aligned(rows: &[Vec<Cell>]) -> String {
    let widths = column_widths(rows);
    let line = |row: &Vec<Cell>| {
        let cells = row
            .iter()
            .zip(&widths)
            .filter(|(_, width)| **width > 0 || row.len() == 1);
        let cells: Vec<String> = cells
            .map(|(cell, &width)| format!("{:width$}", cell.text))
            .collect();
        format!("{}\n", cells.join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

fn table(rows: &[Vec<Cell>]) -> String {
    let widths = column_widths(rows);
    let row = |row: &Vec<Cell>| {
        let cells: String = match &row[..] {
            [only] => only.html(widths.iter().filter(|width| **width > 0).count()),
            _ => (row.iter().zip(&widths).filter(|(_, width)| **width > 0))
                .map(|(cell, _)| cell.html(1))
                .collect(),
        };
        format!("<tr style=\"background:transparent\">{cells}</tr>")
    };
    // A printed page may wrap any cell, so an empty first row keeps the columns from collapsing.
    let strut = |width: &usize| {
        let width = (*width).min(LONGEST_UNWRAPPED) + PADDING_IN_CHARACTERS;
        format!("<td style=\"border:0;padding:0;min-width:{width}ch\"></td>")
    };
    let struts: String = widths
        .iter()
        .filter(|width| **width > 0)
        .map(strut)
        .collect();
    let body: String = rows.iter().map(row).collect();
    format!(
        "<table style=\"margin:6px 0;border:0;border-collapse:collapse;table-layout:auto;font-size:12px;line-height:1.5;font-family:{FONT_FAMILY}\"><tbody><tr>{struts}</tr>{body}</tbody></table>"
    )
}
