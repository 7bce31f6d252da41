//! Layouts, side by side.

use super::canvas::Canvas;
use super::object::{Object, caption, contents, groups, label};
use super::{COLUMN_GAP, count, plain_table};
use crate::inspect::structure::{Field, FieldKind, Layout};

const WIDEST_ROW: f64 = 1100.0;

pub fn picture(layouts: &[Layout]) -> Canvas {
    let widest = if layouts.len() == 1 { 72 } else { 44 };
    let mut canvas = Canvas::default();
    let mut objects = layouts.iter().map(|it| Object::new(it, widest)).peekable();
    let mut top = 0.0;
    while objects.peek().is_some() {
        let (mut row, mut x) = (Vec::new(), 0.0);
        while let Some(object) = objects.next_if(|it| x == 0.0 || x + it.width() <= WIDEST_ROW) {
            let next = x + object.width() + COLUMN_GAP;
            row.push((std::mem::replace(&mut x, next), object));
        }
        let titles = row
            .iter()
            .map(|(x, it)| it.draw_title(&mut canvas, (*x, top)));
        let below_titles = titles.fold(top, f64::max);
        for (x, object) in &row {
            object.draw(&mut canvas, (*x, below_titles));
        }
        top = canvas.bottom + COLUMN_GAP;
    }
    canvas
}

pub fn text(layout: &Layout) -> String {
    let alias = match layout.full_name == layout.name {
        true => String::new(),
        false => format!(" ({})", layout.full_name),
    };
    let title = format!(
        "{}{alias}: {}, align {}",
        layout.name,
        count(layout.size, "byte"),
        layout.align
    );
    let mut rows = Vec::new();
    let mut bases = Vec::from_iter(&layout.bases);
    bases.sort_by_key(|base| base.offset);
    let mut bases = bases.into_iter().peekable();
    let row = |offset: u64, size: u64, name, detail| {
        vec![offset.to_string(), size.to_string(), name, detail]
    };
    for (heading, fields) in groups(layout) {
        if !heading.is_empty() {
            rows.push(vec![String::new(), String::new(), heading]);
        }
        for (path, field) in Field::leaves(fields) {
            while let Some(base) = bases.next_if(|base| base.offset <= field.offset) {
                rows.push(row(base.offset, base.size, String::new(), caption(base)));
            }
            let detail = match field.kind {
                FieldKind::Padding => String::new(),
                _ => contents(field),
            };
            rows.push(row(field.offset, field.size, label(path), detail));
        }
    }
    rows.extend(bases.map(|base| row(base.offset, base.size, String::new(), caption(base))));
    plain_table(title, &["offset", "size", "field", "holds"], rows)
}
