//! A plotters drawing area in pixels, under a heading and over notes.
//!
//! Built without a font engine, plotters only guesses how wide a label is. The plots therefore lay
//! themselves out, in a font of known width, and plotters draws the parts.

use super::scale::Scale;
use crate::render::style::{FONT_FAMILY, PALETTE, text_width};
use crate::{Error, Result};
use plotters::coord::Shift;
use plotters::element::{Drawable, PointCollection};
use plotters::prelude::*;
pub(super) use plotters::style::text_anchor::HPos;
use plotters::style::text_anchor::{Pos, VPos};

pub(super) const INK: RGBColor = RGBColor(30, 30, 30);
pub(super) const FAINT_INK: RGBColor = RGBColor(95, 95, 95);
pub(super) const GRID: RGBColor = RGBColor(225, 225, 225);
pub(super) const MARGIN: i32 = 14;
/// The height of a line of text.
pub(super) const LINE: i32 = 16;

const FONT_SIZE: f64 = 12.0;
/// The SVG back end divides every font size by this.
const PLOTTERS_FONT_SCALE: f64 = 1.24;
const NARROWEST: i32 = 480;
const LONGEST_LABEL: usize = 52;

pub(super) type Point = (i32, i32);

pub(super) struct Canvas<'a>(DrawingArea<SVGBackend<'a>, Shift>);

/// An SVG document in which `draw` fills a body of `size`, between `heading` and `notes`.
pub(super) fn page(
    heading: &str,
    size: Point,
    notes: &[String],
    draw: impl FnOnce(&Canvas),
) -> Result<String> {
    let body_width = size.0.max(NARROWEST);
    let heading = wrap(heading, body_width);
    let notes: Vec<String> = notes
        .iter()
        .flat_map(|note| wrap(note, body_width))
        .collect();
    let top = MARGIN + LINE * heading.len() as i32 + LINE / 2;
    let bottom = top + size.1 + LINE / 2;
    let whole = (
        body_width + 2 * MARGIN,
        bottom + LINE * notes.len() as i32 + MARGIN,
    );
    let mut svg = String::new();
    {
        let root =
            SVGBackend::with_string(&mut svg, (whole.0 as u32, whole.1 as u32)).into_drawing_area();
        let failed = |error| Error::Message(format!("cannot draw the plot: {error}"));
        root.fill(&WHITE).map_err(failed)?;
        let page = Canvas(root.margin(0, 0, MARGIN, 0));
        for (line, text) in (0..).zip(&heading) {
            page.heading(text, (0, MARGIN + line * LINE + LINE / 2));
        }
        for (line, text) in (0..).zip(&notes) {
            page.text(
                text,
                (0, bottom + line * LINE + LINE / 2),
                HPos::Left,
                FAINT_INK,
            );
        }
        draw(&page.at((0, top)));
        root.present().map_err(failed)?;
    }
    Ok(svg)
}

/// The width of `text` in pixels.
pub(super) fn width(text: &str) -> i32 {
    text_width(text, FONT_SIZE).ceil() as i32
}

/// The width of the widest of `texts`.
pub(super) fn widest<S: AsRef<str>>(texts: impl IntoIterator<Item = S>) -> i32 {
    texts
        .into_iter()
        .map(|text| width(text.as_ref()))
        .max()
        .unwrap_or(0)
}

/// `text`, less its middle if it is too long for a label.
pub(super) fn shorten(text: &str) -> String {
    let letters: Vec<char> = text.chars().collect();
    if letters.len() <= LONGEST_LABEL {
        return text.to_owned();
    }
    let half = LONGEST_LABEL / 2;
    let (start, end) = (&letters[..half - 1], &letters[letters.len() - half..]);
    start.iter().chain(&['…']).chain(end).collect()
}

/// The colour of series number `series`. The palette's yellow is too pale for a line on white.
pub(super) fn colour(series: usize) -> RGBColor {
    let (red, green, blue) = PALETTE[series % (PALETTE.len() - 1)];
    RGBColor(red, green, blue)
}

impl Canvas<'_> {
    /// The part of this canvas that starts at `corner`.
    pub fn at(&self, corner: Point) -> Self {
        Self(self.0.margin(corner.1, 0, corner.0, 0))
    }

    /// Text whose middle is at the height of `at`.
    pub fn text(&self, text: &str, at: Point, side: HPos, colour: RGBColor) {
        self.write(
            text,
            at,
            font().color(&colour).pos(Pos::new(side, VPos::Center)),
        );
    }

    pub fn heading(&self, text: &str, at: Point) {
        let bold = font().style(FontStyle::Bold).color(&INK);
        self.write(text, at, bold.pos(Pos::new(HPos::Left, VPos::Center)));
    }

    /// Text that reads upwards, centred on `at`.
    pub fn upright_text(&self, text: &str, at: Point) {
        let turned = font().transform(FontTransform::Rotate270).color(&INK);
        self.write(text, at, turned.pos(Pos::new(HPos::Center, VPos::Center)));
    }

    pub fn line(&self, points: &[Point], colour: impl Color, thickness: u32) {
        self.draw(&PathElement::new(points, colour.stroke_width(thickness)));
    }

    pub fn area(&self, outline: &[Point], colour: impl Color) {
        self.draw(&Polygon::new(outline, colour.filled()));
    }

    pub fn block(&self, corners: [Point; 2], colour: impl Color) {
        self.draw(&Rectangle::new(corners, colour.filled()));
    }

    pub fn dot(&self, at: Point, radius: i32, colour: impl Color) {
        self.draw(&Circle::new(at, radius, colour.filled()));
    }

    /// The marker of series number `series`, whose shape tells it apart without colour.
    pub fn marker(&self, (x, y): Point, series: usize, is_hollow: bool) {
        let shape = |size: i32, colour: RGBColor| match series % 5 {
            0 => self.dot((x, y), size, colour),
            1 => self.block([(x - size, y - size), (x + size, y + size)], colour),
            2 => self.area(
                &[
                    (x, y - size - 1),
                    (x + size + 1, y + size),
                    (x - size - 1, y + size),
                ],
                colour,
            ),
            3 => self.area(
                &[
                    (x, y - size - 1),
                    (x + size + 1, y),
                    (x, y + size + 1),
                    (x - size - 1, y),
                ],
                colour,
            ),
            _ => self.area(
                &[
                    (x, y + size + 1),
                    (x + size + 1, y - size),
                    (x - size - 1, y - size),
                ],
                colour,
            ),
        };
        shape(4, colour(series));
        if is_hollow {
            shape(2, WHITE);
        }
    }

    /// Upright grid lines from `top`, an axis at `bottom`, and two lines of text below it.
    pub fn horizontal_axis(&self, scale: &Scale, [top, bottom]: [i32; 2], title: &str) {
        for (x, label) in scale.spaced_ticks(|label| width(label) + 10) {
            self.line(&[(x, top), (x, bottom + 3)], GRID, 1);
            self.text(label, (x, bottom + LINE * 3 / 4), HPos::Center, INK);
        }
        let [left, right] = scale.pixels;
        self.line(&[(left, bottom), (right, bottom)], FAINT_INK, 1);
        self.text(
            title,
            ((left + right) / 2, bottom + LINE * 7 / 4 + 2),
            HPos::Center,
            INK,
        );
    }

    fn write(&self, text: &str, at: Point, style: TextStyle) {
        // XML has no way to write most control characters.
        self.draw(&Text::new(text.replace(char::is_control, " "), at, style));
    }

    fn draw<E>(&self, element: &E)
    where
        for<'e> &'e E: PointCollection<'e, Point>,
        E: for<'s> Drawable<SVGBackend<'s>>,
    {
        self.0
            .draw(element)
            .expect("drawing into a string cannot fail");
    }
}

fn font() -> FontDesc<'static> {
    (FONT_FAMILY, FONT_SIZE * PLOTTERS_FONT_SCALE).into_font()
}

fn wrap(text: &str, pixels: i32) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace().map(shorten) {
        match lines.last_mut() {
            Some(line) if width(&format!("{line} {word}")) <= pixels => {
                *line += &format!(" {word}")
            }
            _ => lines.push(word),
        }
    }
    lines
}
