//! An object's bytes as a stack of cards, with a frame around each base.

use super::canvas::{Canvas, Card, Columns, Look, Point, Weight};
use super::count;
use crate::inspect::structure::{Base, Field, FieldKind, Layout};

/// Frames nest this deep at most; the text form lists every base.
const DEEPEST_FRAME: usize = 6;
const FRAME_GAP: f64 = 5.0;

/// An object that is ready to draw.
pub struct Object<'a> {
    layout: &'a Layout,
    /// The fields, or for a Rust enum those of each variant, under a heading.
    groups: Vec<(String, Vec<(&'a Field, Card)>)>,
    /// In the order in which their frames open.
    bases: Vec<&'a Base>,
    /// How many bases lie too deep for a frame.
    unframed: usize,
    columns: Columns,
}

/// Where an object was drawn.
pub struct Drawn {
    pub left: f64,
    pub right: f64,
    /// The middle of the first card.
    pub first_row: f64,
    pub bottom: f64,
    /// The offset of each table pointer, and the middle of its card.
    pub table_pointers: Vec<(u64, f64)>,
}

impl<'a> Object<'a> {
    /// Cards have at most `widest` characters on a line.
    pub fn new(layout: &'a Layout, widest: usize) -> Self {
        let groups: Vec<(String, Vec<(&Field, Card)>)> = (groups(layout).into_iter())
            .map(|(heading, fields)| {
                let leaves = Field::leaves(fields).into_iter();
                (
                    heading,
                    leaves
                        .map(|(path, field)| (field, card(path, field)))
                        .collect(),
                )
            })
            .collect();
        // A library builds its types from many internal bases that add nothing.
        let is_scaffolding = |base: &Base| {
            base.name.starts_with("std::_") && layout.fields.iter().all(|it| it.owner != base.name)
        };
        let mut bases: Vec<&Base> = layout
            .bases
            .iter()
            .filter(|it| !is_scaffolding(it))
            .collect();
        let all_bases = bases.len();
        bases.retain(|base| base.depth < DEEPEST_FRAME || base.name.starts_with("std::_"));
        bases.sort_by_key(|base| (base.offset, base.size > 0, std::cmp::Reverse(base.size)));
        let captions: Vec<Card> = (bases.iter().map(|it| caption(it)))
            .chain([layout.name.clone()])
            .map(|text| Card::new(text, "", Look::Plain))
            .collect();
        let cards = groups
            .iter()
            .flat_map(|(_, rows)| rows)
            .map(|(_, card)| card);
        Self {
            columns: Columns::fitting(cards.chain(&captions), 20, widest),
            unframed: all_bases - bases.len(),
            layout,
            groups,
            bases,
        }
    }

    pub fn width(&self) -> f64 {
        self.columns.width() + 2.0 * self.margin()
    }

    /// Draws the name and the size, and returns where they end.
    pub fn draw_title(&self, canvas: &mut Canvas, (x, y): Point) -> f64 {
        let y = canvas.paragraph(&self.layout.name, (x, y), self.width(), Weight::Bold);
        let size = format!(
            "{}, align {}",
            count(self.layout.size, "byte"),
            self.layout.align
        );
        canvas.paragraph(&size, (x, y), self.width(), Weight::Faint) + 5.0
    }

    pub fn draw(&self, canvas: &mut Canvas, (x, mut y): Point) -> Drawn {
        let (left, width) = (x + self.margin(), self.columns.width());
        let mut frames = Frames {
            object: self,
            left,
            open: Vec::new(),
        };
        let mut unopened = self.bases.iter().peekable();
        let (mut first_row, mut table_pointers) = (None, Vec::new());
        for (index, (heading, rows)) in self.groups.iter().enumerate() {
            y += if index > 0 { 8.0 } else { 0.0 };
            y = canvas.paragraph(heading, (left, y), width, Weight::Normal);
            y += if heading.is_empty() { 0.0 } else { 2.0 };
            for (field, card) in rows {
                y = frames.close(canvas, field.offset, y);
                while let Some(base) = unopened.next_if(|base| base.offset <= field.offset) {
                    y = frames.open(canvas, base, y);
                }
                // Taller for more bytes, but not in proportion: an array may have thousands.
                let extra = 5.0 * f64::from((field.size / 4).clamp(1, 16).ilog2());
                let height = card.height(self.columns) + extra;
                canvas.card(card, (left, y), self.columns, height);
                first_row.get_or_insert(y + height / 2.0);
                if field.kind == FieldKind::TablePointer {
                    table_pointers.push((field.offset, y + height / 2.0));
                }
                y += height;
            }
        }
        y = frames.close(canvas, u64::MAX, y);
        for base in unopened {
            y = frames.open(canvas, base, y);
        }
        if self.unframed > 0 {
            let note = format!("{} not framed", count(self.unframed as u64, "deeper base"));
            y = canvas.paragraph(&note, (left, y + 4.0), width, Weight::Faint);
        }
        if first_row.is_none() {
            let card = Card::new("no bytes", "", Look::Unused);
            let height = card.height(self.columns);
            canvas.card(&card, (left, y), self.columns, height);
            (first_row, y) = (Some(y + height / 2.0), y + height);
        }
        Drawn {
            left,
            right: left + width,
            first_row: first_row.unwrap_or(y),
            bottom: y,
            table_pointers,
        }
    }

    /// The room beside the cards that the frames need.
    fn margin(&self) -> f64 {
        let (mut ends, mut deepest) = (Vec::new(), 0);
        for base in self.bases.iter().filter(|base| base.size > 0) {
            ends.retain(|end| *end > base.offset);
            ends.push(base.offset + base.size);
            deepest = deepest.max(ends.len());
        }
        deepest as f64 * FRAME_GAP
    }
}

/// The frames that have started above the current row, outermost first, each with its top.
struct Frames<'a> {
    object: &'a Object<'a>,
    left: f64,
    open: Vec<(&'a Base, f64)>,
}

impl<'a> Frames<'a> {
    fn open(&mut self, canvas: &mut Canvas, base: &'a Base, y: f64) -> f64 {
        if base.size > 0 {
            self.open.push((base, y + 3.0));
        }
        let width = self.object.columns.width();
        canvas.paragraph(&caption(base), (self.left, y + 4.0), width, Weight::Faint) + 2.0
    }

    /// Ends the frames of the bases that end by `offset`.
    fn close(&mut self, canvas: &mut Canvas, offset: u64, mut y: f64) -> f64 {
        let was_open = self.open.len();
        while let Some((base, top)) = self.open.pop_if(|(it, _)| it.offset + it.size <= offset) {
            let reach = self.object.margin() - self.open.len() as f64 * FRAME_GAP;
            let right = self.left + self.object.columns.width() + reach;
            y += FRAME_GAP;
            canvas.frame((self.left - reach, top), (right, y), base.is_virtual);
        }
        y + if self.open.len() < was_open { 3.0 } else { 0.0 }
    }
}

/// The fields of `layout` under no heading, or those of each variant under its own.
pub fn groups(layout: &Layout) -> Vec<(String, &[Field])> {
    if layout.variants.is_empty() {
        return vec![(String::new(), &layout.fields)];
    }
    (layout.variants.iter())
        .map(|variant| {
            let heading = match &variant.tag {
                Some(tag) => format!("{}: tag {tag}", variant.name),
                None if layout.variants.len() == 1 => variant.name.clone(),
                None => format!("{}: any other value", variant.name),
            };
            (heading, &variant.fields[..])
        })
        .collect()
}

pub fn caption(base: &Base) -> String {
    let empty = if base.size == 0 { "empty " } else { "" };
    let shared = if base.is_virtual { "virtual " } else { "" };
    format!("{empty}{shared}base {}", base.name)
}

/// A tuple's field gets its dot, so that it is not taken for an offset.
pub fn label(path: String) -> String {
    match path.starts_with(|c: char| c.is_ascii_digit()) {
        true => format!(".{path}"),
        false => path,
    }
}

/// What a field holds, in a few words.
pub fn contents(field: &Field) -> String {
    let declared = &field.type_name;
    match (field.kind, &field.bits) {
        (FieldKind::Padding, _) => count(field.size, "byte"),
        (FieldKind::TablePointer, _) => "table pointer".into(),
        (FieldKind::Union, _) if !field.members.is_empty() => {
            let members = field
                .members
                .iter()
                .filter(|it| it.kind != FieldKind::Padding);
            let names: Vec<&str> = members.map(|it| &*it.name).collect();
            format!(
                "{}: union of {}",
                count(field.size, "byte"),
                names.join(", ")
            )
        }
        (_, Some(bits)) => format!(
            "{declared}, bits {}-{}",
            bits.start,
            bits.end.saturating_sub(1)
        ),
        _ if field.size == 0 => format!("{declared}, empty"),
        _ => declared.clone(),
    }
}

fn card(path: String, field: &Field) -> Card {
    let look = match field.kind {
        FieldKind::TablePointer => Look::Pointer,
        FieldKind::Tag => Look::Replaced,
        FieldKind::Padding => Look::Unused,
        FieldKind::Data | FieldKind::Union => Look::Plain,
    };
    Card::new(label(path), contents(field), look).at(field.offset)
}
