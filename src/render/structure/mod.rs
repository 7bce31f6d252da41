//! Diagrams of layouts and method tables.

mod canvas;
mod layout;
mod live;
mod object;
mod slots;
mod vtable;

use super::Rendered;
use super::table::TextTable;
use crate::Result;
use crate::inspect::structure::View;
use canvas::{Canvas, Weight};

/// A result with more lines of text than this is too tall to read as a picture.
const MOST_LINES_DRAWN: usize = 400;
/// A slide shows a line of this width whole.
const WIDEST_NOTE: f64 = 960.0;
const COLUMN_GAP: f64 = 28.0;

pub(super) fn render(view: &View) -> Result<Vec<Rendered>> {
    let mut text = match view {
        View::Layouts(all) => Vec::from_iter(all.types.iter().map(layout::text)).join("\n\n"),
        View::Vtables(all) => Vec::from_iter(all.types.iter().map(vtable::text)).join("\n\n"),
        View::Live(objects) => live::text(objects),
    };
    let canvas = (text.lines().count() <= MOST_LINES_DRAWN).then(|| match view {
        View::Layouts(all) => layout::picture(&all.types),
        View::Vtables(all) => vtable::picture(&all.types),
        View::Live(objects) => live::picture(objects),
    });
    if canvas.is_none() {
        text += &format!("\n\nNo diagram is drawn for more than {MOST_LINES_DRAWN} lines.");
    }
    Ok(vec![Rendered {
        text,
        html: None,
        svg: canvas.map(Canvas::finish),
    }])
}

fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn plain_table(title: String, header: &[&str], rows: Vec<Vec<String>>) -> String {
    let table = TextTable {
        title,
        header: header.iter().map(|name| name.to_string()).collect(),
        rows,
        notes: Vec::new(),
    };
    table.render().text
}

fn draw_notes<'a>(canvas: &mut Canvas, notes: impl IntoIterator<Item = &'a String>) {
    let width = canvas.right.clamp(560.0, WIDEST_NOTE);
    for note in notes {
        canvas.paragraph(note, (0.0, canvas.bottom + 10.0), width, Weight::Faint);
    }
}
