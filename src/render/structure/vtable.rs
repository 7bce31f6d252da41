//! Objects, tables and methods, joined by arrows.
//!
//! One type reads from left to right. Several stand in columns, each object above its tables, so
//! that equal offsets are level.

use super::canvas::{Canvas, Card, Columns, Look, Point, Weight};
use super::object::Object;
use super::slots::{self, Row, Widths};
use super::{COLUMN_GAP, count, draw_notes, layout};
use crate::inspect::cpu::WORD;
use crate::inspect::structure::{Entry, Table, Vtable};
use std::collections::BTreeMap;

const COLUMNS_IN_A_BAND: usize = 4;
/// Between arrows that run side by side.
const LANE: f64 = 9.0;
/// Between a table and the nearest arrow that runs past it.
const FIRST_LANE: f64 = 24.0;
const NO_TABLE: &str = "No table: nothing is virtual.";
const TABLE_GAP: f64 = 14.0;

pub fn picture(vtables: &[Vtable]) -> Canvas {
    let mut canvas = Canvas::default();
    let bands = vtables.len().div_ceil(COLUMNS_IN_A_BAND).max(1);
    for band in vtables.chunks(vtables.len().div_ceil(bands).max(1)) {
        let top = canvas.bottom + if canvas.bottom > 0.0 { COLUMN_GAP } else { 0.0 };
        draw_band(&mut canvas, band, top);
    }
    draw_notes(&mut canvas, vtables.iter().flat_map(|it| &it.notes));
    canvas
}

pub fn text(vtable: &Vtable) -> String {
    let mut parts = vec![layout::text(&vtable.object)];
    for (index, table) in vtable.tables.iter().enumerate() {
        let title = format!("{}, {}", heading(vtable, index), whereabouts(vtable, index));
        parts.push(slots::text(title, rows(vtable, table)));
    }
    parts.extend(vtable.tables.is_empty().then(|| NO_TABLE.to_owned()));
    parts.extend(vtable.notes.iter().cloned());
    parts.join("\n")
}

struct Column<'a> {
    vtable: &'a Vtable,
    object: Object<'a>,
    tables: Vec<Vec<Row>>,
    widths: Widths,
    object_x: f64,
    tables_x: f64,
    /// Where each arrow into a table starts, and that table's index.
    arrows: Vec<(Point, usize)>,
    /// The height at which each table's pointer arrives.
    address_points: Vec<f64>,
}

fn draw_band(canvas: &mut Canvas, band: &[Vtable], top: f64) {
    let is_alone = band.len() == 1;
    let mut x = 0.0;
    let mut columns: Vec<Column> = (band.iter())
        .map(|vtable| {
            let column = Column::new(vtable, x, is_alone);
            x = column.tables_x + column.widths.width().max(column.object.width()) + COLUMN_GAP;
            column
        })
        .collect();
    let objects = columns
        .iter_mut()
        .map(|it| it.draw_object(canvas, top, is_alone));
    let below_objects = objects.fold(top, f64::max);
    let mut y = if is_alone {
        top
    } else {
        below_objects + TABLE_GAP
    };
    let most_tables = columns.iter().map(|it| it.tables.len()).max().unwrap_or(0);
    for column in columns.iter().filter(|it| it.tables.is_empty()) {
        canvas.paragraph(
            NO_TABLE,
            (column.tables_x, y),
            column.object.width(),
            Weight::Faint,
        );
    }
    for index in 0..most_tables {
        y = draw_tables(canvas, &mut columns, index, y) + TABLE_GAP;
    }
    for column in &columns {
        for (from, table) in &column.arrows {
            let lane = match is_alone {
                true => column.tables_x - FIRST_LANE - *table as f64 * LANE,
                false => {
                    column.tables_x - FIRST_LANE - (column.tables.len() - 1 - table) as f64 * LANE
                }
            };
            canvas.elbow(
                *from,
                lane,
                (column.tables_x, column.address_points[*table]),
            );
        }
    }
}

/// Draws table number `index` of each column that has one, and returns where they end.
fn draw_tables(canvas: &mut Canvas, columns: &mut [Column], index: usize, top: f64) -> f64 {
    let mut heights: BTreeMap<i64, f64> = BTreeMap::new();
    let mut y = top;
    for column in columns.iter().filter(|it| index < it.tables.len()) {
        for row in &column.tables[index] {
            let height = heights.entry(row.offset).or_default();
            *height = height.max(row.height(column.widths));
        }
        let (x, width) = (column.tables_x, column.widths.width());
        let below = canvas.paragraph(
            &heading(column.vtable, index),
            (x, top),
            width,
            Weight::Bold,
        );
        let place = whereabouts(column.vtable, index);
        y = y.max(canvas.paragraph(&place, (x, below), width, Weight::Faint) + 5.0);
    }
    let mut tops = BTreeMap::new();
    for (offset, height) in &heights {
        tops.insert(*offset, y);
        y += height;
    }
    for column in columns.iter_mut().filter(|it| index < it.tables.len()) {
        let mut address_point = top;
        for (row, slot) in column.tables[index]
            .iter()
            .zip(&column.vtable.tables[index].slots)
        {
            let (row_top, height) = (tops[&row.offset], heights[&row.offset]);
            row.draw(canvas, (column.tables_x, row_top), column.widths, height);
            // With no method slots, the pointer points just past the last word.
            match row.offset {
                ..0 => address_point = row_top + height,
                0 => address_point = row_top + height / 2.0,
                _ => {}
            }
            if let Entry::Supertrait(table) = slot.entry {
                column
                    .arrows
                    .push(((column.tables_x, row_top + height / 2.0), table));
            }
        }
        column.address_points.push(address_point);
    }
    y
}

impl<'a> Column<'a> {
    fn new(vtable: &'a Vtable, x: f64, is_alone: bool) -> Self {
        let widest = if is_alone { 46 } else { 32 };
        let object = Object::new(&vtable.object, widest.min(36));
        let tables: Vec<Vec<Row>> = (vtable.tables.iter())
            .map(|table| rows(vtable, table).collect())
            .collect();
        let lanes = FIRST_LANE + tables.len() as f64 * LANE;
        let data_lane = if vtable.as_trait.is_some() { 20.0 } else { 0.0 };
        let (object_x, tables_x) = match is_alone {
            true => (x + data_lane, x + data_lane + object.width() + 12.0 + lanes),
            false => (x + lanes, x + lanes),
        };
        Self {
            widths: Widths::fitting(tables.iter().flatten(), widest),
            vtable,
            object,
            tables,
            object_x,
            tables_x,
            arrows: Vec::new(),
            address_points: Vec::new(),
        }
    }

    /// Draws the object, under the wide pointer to it in Rust, and returns where it ends.
    fn draw_object(&mut self, canvas: &mut Canvas, mut y: f64, is_alone: bool) -> f64 {
        let x = self.object_x;
        let mut data_pointer = None;
        if let Some(as_trait) = &self.vtable.as_trait {
            let width = self.object.width();
            y = canvas.paragraph(&format!("&dyn {as_trait}"), (x, y), width, Weight::Bold) + 5.0;
            let cards = [
                Card::new("pointer", "data", Look::Plain).at(0),
                Card::new("vtable", "table", Look::Pointer).at(WORD),
            ];
            let columns = Columns::fitting(&cards, 17, 17);
            let [data, table] = cards.map(|card| {
                let height = card.height(columns);
                canvas.card(&card, (x, y), columns, height);
                y += height;
                y - height / 2.0
            });
            data_pointer = Some((x, data));
            let edge = if is_alone { x + columns.width() } else { x };
            self.arrows.push(((edge, table), 0));
            y += TABLE_GAP;
        }
        y = self.object.draw_title(canvas, (x, y));
        let drawn = self.object.draw(canvas, (x, y));
        if let Some(from) = data_pointer {
            canvas.elbow(from, x - FIRST_LANE + LANE, (drawn.left, drawn.first_row));
            return drawn.bottom;
        }
        let edge = if is_alone { drawn.right } else { drawn.left };
        for (offset, middle) in drawn.table_pointers {
            let table = self
                .vtable
                .tables
                .iter()
                .position(|it| it.object_offset == offset);
            self.arrows
                .extend(table.map(|table| ((edge, middle), table)));
        }
        drawn.bottom
    }
}

fn rows(vtable: &Vtable, table: &Table) -> impl Iterator<Item = Row> {
    table.slots.iter().map(|slot| Row::of(vtable, slot))
}

fn heading(vtable: &Vtable, index: usize) -> String {
    let (name, seen_as) = (&vtable.object.name, &vtable.tables[index].seen_as);
    match (index, &vtable.as_trait) {
        (_, Some(_)) => format!("table for {name} as {seen_as}"),
        (0, None) => format!("table for {name}"),
        (_, None) => format!("secondary table for {seen_as} in {name}"),
    }
}

fn whereabouts(vtable: &Vtable, index: usize) -> String {
    let table = &vtable.tables[index];
    let size = count(vtable.size, "byte");
    match (index, &vtable.as_trait) {
        (0, Some(_)) => format!("{size} in {}", vtable.section),
        (_, Some(_)) => "for upcasts".into(),
        (0, None) => format!(
            "vptr = symbol+{}; {size} in {}",
            table.address_point, vtable.section
        ),
        (_, None) => format!("vptr = symbol+{}", table.address_point),
    }
}
