//! Boxes, text and arrows in SVG. The font is fixed-width, so every size is known beforehand.

use crate::render::style::{FONT_FAMILY, escape, text_width};
use std::fmt::Write;

const LINE: f64 = 17.0;
/// Between a card's edge and its text.
const INSET: f64 = 8.0;
const FONT_SIZE: f64 = 13.0;
const MARGIN: f64 = 12.0;
/// A longer name loses its middle in the picture. The text form has it whole.
const MOST_LINES: usize = 5;
const INK: &str = "#1a1a1a";
const FAINT_INK: &str = "#505050";
const ARROW_INK: &str = "#005a8d";

pub type Point = (f64, f64);

/// A picture that grows to hold what is drawn. Coordinates start at zero.
#[derive(Default)]
pub struct Canvas {
    backdrop: String,
    body: String,
    arrows: String,
    pub right: f64,
    pub bottom: f64,
}

/// How a card is painted. Colour only repeats what the card's words say.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Look {
    #[default]
    Plain,
    Pointer,
    Header,
    Unused,
    Replaced,
    Added,
    Code,
    Thunk,
}

/// A box with a name on the left and a detail on the right, or below if both do not fit.
#[derive(Clone, Default)]
pub struct Card {
    pub offset: String,
    pub name: String,
    pub detail: String,
    pub look: Look,
}

/// The widths, in characters, that a stack of cards shares.
#[derive(Clone, Copy)]
pub struct Columns {
    offset: usize,
    text: usize,
}

/// How a line of text is set.
#[derive(Clone, Copy, PartialEq)]
pub enum Weight {
    Faint,
    Normal,
    Bold,
}

impl Columns {
    /// Wide enough for each of `cards` on one line, but of `least` to `most` characters.
    pub fn fitting<'a>(
        cards: impl IntoIterator<Item = &'a Card>,
        least: usize,
        most: usize,
    ) -> Self {
        let (mut offset, mut text) = (0, least);
        for card in cards {
            offset = offset.max(length(&card.offset));
            let apart = length(&card.name).max(length(&card.detail));
            text = text.max(
                Some(card.length())
                    .filter(|it| *it <= most)
                    .unwrap_or(apart),
            );
        }
        let text = text.min(most);
        Self { offset, text }
    }

    pub fn width(self) -> f64 {
        self.offset_width() + width_of(self.text) + 2.0 * INSET
    }

    fn offset_width(self) -> f64 {
        match self.offset {
            0 => 0.0,
            characters => width_of(characters) + INSET + 2.0,
        }
    }
}

impl Card {
    pub fn new(name: impl Into<String>, detail: impl Into<String>, look: Look) -> Self {
        Self {
            offset: String::new(),
            name: name.into(),
            detail: detail.into(),
            look,
        }
    }

    pub fn at(mut self, offset: impl ToString) -> Self {
        self.offset = offset.to_string();
        self
    }

    pub fn height(&self, columns: Columns) -> f64 {
        let lines = match self.length() <= columns.text {
            true => 1,
            false => wrap(&self.name, columns.text).len() + wrap(&self.detail, columns.text).len(),
        };
        lines as f64 * LINE + 9.0
    }

    fn length(&self) -> usize {
        let gap = if self.detail.is_empty() { 0 } else { 2 };
        length(&self.name) + gap + length(&self.detail)
    }
}

impl Canvas {
    /// Draws `card` in a box of `height`, which is at least its own.
    pub fn card(&mut self, card: &Card, (x, y): Point, columns: Columns, height: f64) {
        let (fill, weight) = match card.look {
            Look::Plain => ("#ffffff", Weight::Normal),
            Look::Pointer => ("#c9e3f6", Weight::Bold),
            Look::Header => ("#ececec", Weight::Normal),
            Look::Unused => ("url(#dispatch-lab-hatch)", Weight::Faint),
            Look::Replaced => ("#fbd27f", Weight::Bold),
            Look::Added => ("#d3f0e4", Weight::Bold),
            Look::Code => ("#fbfbf2", Weight::Normal),
            Look::Thunk => ("#f3dcea", Weight::Normal),
        };
        let radius = if matches!(card.look, Look::Code | Look::Thunk) {
            10
        } else {
            0
        };
        let width = columns.width();
        let _ = write!(
            self.body,
            r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" rx="{radius}" fill="{fill}" stroke="{INK}"/>"#
        );
        self.include((x + width, y + height));
        let mut top = y + (height - card.height(columns)) / 2.0 + 4.5;
        let offset_start = x + INSET + width_of(columns.offset - length(&card.offset));
        self.line(&card.offset, (offset_start, top), Weight::Faint);
        let left = x + columns.offset_width() + INSET;
        if card.length() <= columns.text {
            self.line(&card.name, (left, top), weight);
            let detail_start = left + width_of(columns.text - length(&card.detail));
            self.line(&card.detail, (detail_start, top), Weight::Faint);
        } else {
            top = self.paragraph(&card.name, (left, top), width_of(columns.text), weight);
            self.paragraph(
                &card.detail,
                (left, top),
                width_of(columns.text),
                Weight::Faint,
            );
        }
    }

    /// Sets `text` in lines of at most `width`, and returns where they end.
    pub fn paragraph(&mut self, text: &str, (x, mut y): Point, width: f64, weight: Weight) -> f64 {
        for line in wrap(text, characters_in(width)) {
            self.line(&line, (x, y), weight);
            y += LINE;
        }
        y
    }

    /// A tinted outline behind everything else.
    pub fn frame(&mut self, (left, top): Point, (right, bottom): Point, is_dashed: bool) {
        let (width, height) = (right - left, bottom - top);
        let dashes = if is_dashed { "5 3" } else { "none" };
        let _ = write!(
            self.backdrop,
            r##"<rect x="{left:.1}" y="{top:.1}" width="{width:.1}" height="{height:.1}" rx="4" fill="#44607a" fill-opacity="0.05" stroke="#667" stroke-dasharray="{dashes}"/>"##
        );
        self.include((right, bottom));
    }

    /// An arrow that leaves level, runs up or down at `lane`, and arrives level from the left.
    pub fn elbow(&mut self, from: Point, lane: f64, to: Point) {
        let radius = ((to.1 - from.1).abs() / 2.0).min(6.0);
        let (across, down) = (
            (lane - from.0).signum() * radius,
            (to.1 - from.1).signum() * radius,
        );
        let (before, after) = (lane - across, lane + radius);
        let (start, end) = (from.1, to.1);
        let path = format!(
            "H{before:.1}Q{lane:.1} {start:.1} {lane:.1} {:.1}V{:.1}Q{lane:.1} {end:.1} {after:.1} {end:.1}",
            start + down,
            end - down
        );
        self.arrow(from, &path, to);
    }

    /// An arrow that curves from left to right.
    pub fn curve(&mut self, from: Point, to: Point) {
        let (middle, end) = ((from.0 + to.0) / 2.0, to.0 - 8.0);
        let path = format!(
            "C{middle:.1} {:.1} {middle:.1} {1:.1} {end:.1} {1:.1}",
            from.1, to.1
        );
        self.arrow(from, &path, to);
    }

    /// The whole document. It has its own white ground, so that it reads in any theme.
    pub fn finish(self) -> String {
        let (width, height) = (
            (self.right + 2.0 * MARGIN).ceil(),
            (self.bottom + 2.0 * MARGIN).ceil(),
        );
        let Self {
            backdrop,
            body,
            arrows,
            ..
        } = self;
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="{FONT_FAMILY}" font-size="{FONT_SIZE}">
<defs><pattern id="dispatch-lab-hatch" width="6" height="6" patternUnits="userSpaceOnUse" patternTransform="rotate(45)"><rect width="6" height="6" fill="#ffffff"/><rect width="1.5" height="6" fill="#dcdcdc"/></pattern></defs>
<rect width="{width}" height="{height}" fill="#ffffff"/>
<g transform="translate({MARGIN} {MARGIN})">{backdrop}{body}<g fill="{ARROW_INK}">{arrows}</g></g>
</svg>"##
        )
    }

    fn arrow(&mut self, (x, y): Point, path: &str, (tip_x, tip_y): Point) {
        let shaft_end = tip_x - 7.0;
        let _ = write!(
            self.arrows,
            r#"<circle cx="{x:.1}" cy="{y:.1}" r="3"/><path d="M{x:.1} {y:.1}{path}H{shaft_end:.1}" fill="none" stroke="{ARROW_INK}" stroke-width="1.5"/><path d="M{tip_x:.1} {tip_y:.1}l-8 -4v8z"/>"#
        );
    }

    fn line(&mut self, text: &str, (x, top): Point, weight: Weight) {
        if text.is_empty() {
            return;
        }
        let (fill, bold) = match weight {
            Weight::Faint => (FAINT_INK, ""),
            Weight::Normal => (INK, ""),
            Weight::Bold => (INK, r#" font-weight="bold""#),
        };
        let baseline = top + FONT_SIZE;
        let _ = write!(
            self.body,
            r#"<text x="{x:.1}" y="{baseline:.1}" fill="{fill}"{bold}>{}</text>"#,
            escape(text)
        );
        self.include((x + text_width(text, FONT_SIZE), top + LINE));
    }

    fn include(&mut self, (x, y): Point) {
        self.right = self.right.max(x);
        self.bottom = self.bottom.max(y);
    }
}

fn length(text: &str) -> usize {
    text.chars().count()
}

fn width_of(characters: usize) -> f64 {
    characters as f64 * text_width(" ", FONT_SIZE)
}

fn characters_in(width: f64) -> usize {
    (width / width_of(1) + 0.01) as usize
}

/// Breaks at a space, or failing that after `<`, `(`, `.` or `::`, since names have few spaces.
fn wrap(text: &str, width: usize) -> Vec<String> {
    let characters: Vec<char> = text.chars().collect();
    let (mut rest, mut lines) = (&characters[..], Vec::new());
    while !rest.is_empty() {
        let mut ends = (width / 2 + 1..=width).rev();
        let is_in_name =
            |end: &usize| "<(.".contains(rest[end - 1]) || rest[..*end].ends_with(&[':'; 2]);
        let end = match rest.len() <= width {
            true => rest.len(),
            false => (ends.clone().find(|end| rest[*end] == ' '))
                .or_else(|| ends.find(is_in_name))
                .unwrap_or(width.max(1)),
        };
        lines.push(String::from_iter(&rest[..end]).trim().to_owned());
        rest = &rest[end..];
        rest = rest.strip_prefix(&[' ']).unwrap_or(rest);
    }
    if lines.len() > MOST_LINES {
        lines.splice(MOST_LINES - 2..lines.len() - 1, ["…".to_owned()]);
    }
    lines
}
