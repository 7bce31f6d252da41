//! Time against a parameter: a line and a band for each case, named at its end.

use super::canvas::{
    self, Canvas, FAINT_INK, GRID, HPos, INK, LINE, Point, colour, shorten, widest,
};
use super::marks::{Mark, Marks, Panel, check_size};
use super::scale::Scale;
use crate::Result;
use crate::measure::Plot;
use crate::measure::lists::{distinct, numbers};
use crate::measure::statistics::extent;
use plotters::style::Color;

const MOST_LINES: usize = 40;
/// Room between the end of a line and its name.
const LEADER: i32 = 34;
const LABEL_HEIGHT: i32 = 14;
/// Panels stand side by side while the figure stays within this width.
const WIDEST_FIGURE: i32 = 1060;

/// What all panels share.
struct Frame<'a> {
    marks: &'a Marks<'a>,
    parameter: &'a str,
    /// Has a tick for each of the parameter's values.
    across: Scale,
    up: Scale,
    unit: f64,
    up_title: String,
    /// A case keeps its colour and marker in every panel.
    names: Vec<String>,
}

pub(super) fn draw(marks: &Marks, parameter: &str) -> Result<String> {
    let axes = [parameter, Plot::CASE];
    let panels = marks.panels(&axes)?;
    let names_in = |panel: &Panel| {
        distinct(
            panel
                .marks
                .iter()
                .map(|mark| marks.name_in_panel(mark.case)),
        )
    };
    let lines = panels
        .iter()
        .map(|panel| names_in(panel).len())
        .max()
        .unwrap_or(0);
    check_size(lines, MOST_LINES, "lines in a panel")?;
    let names = distinct(panels.iter().flat_map(names_in));
    let beside = LEADER + widest(names.iter().map(|name| shorten(name))) + LINE;
    let top = if panels.iter().all(|panel| panel.title.is_empty()) {
        LINE / 2
    } else {
        LINE * 3 / 2
    };
    let bottom = top + (lines as i32 * LABEL_HEIGHT).max(if panels.len() > 2 { 220 } else { 280 });
    let shown = panels.iter().flat_map(|panel| &panel.marks);
    let reach = shown.flat_map(|mark| [mark.value.low, mark.value.high]);
    let (up, unit, up_title) = marks.axis(reach, marks.plot.log_y, [bottom, top]);
    let left = 2 * LINE + widest(up.ticks.iter().map(|(_, label)| label));
    let is_paired = panels.len() > 1 && 2 * (left + 280 + beside) <= WIDEST_FIGURE;
    let (columns, length) = if is_paired { (2, 280) } else { (1, 460) };
    let across = parameter_scale(marks, parameter, [left, left + length]);
    let frame = Frame {
        marks,
        parameter,
        across,
        up,
        unit,
        up_title,
        names,
    };
    let cell = (left + length + beside, bottom + LINE * 3);
    let rows = panels.len().div_ceil(columns as usize) as i32;
    let notes = [
        vec!["Bands: 95% intervals.".to_owned()],
        marks.warnings(&axes),
    ]
    .concat();
    canvas::page(
        &marks.heading(),
        (cell.0 * columns, cell.1 * rows - LINE / 2),
        &notes,
        |canvas| {
            for (index, panel) in (0..).zip(&panels) {
                frame.draw_panel(
                    &canvas.at((index % columns * cell.0, index / columns * cell.1)),
                    panel,
                );
            }
        },
    )
}

/// A tick for each value. Numbers lie to scale, and words at equal steps.
fn parameter_scale(marks: &Marks, parameter: &str, pixels: [i32; 2]) -> Scale {
    let values = marks.report().values(parameter);
    let numbers = numbers(&values);
    let is_numeric = numbers.is_some();
    let places = numbers.unwrap_or_else(|| (0..values.len()).map(|index| index as f64).collect());
    let mut ticks: Vec<(f64, String)> = places.iter().copied().zip(values).collect();
    ticks.sort_by(|one, other| one.0.total_cmp(&other.0));
    let [low, high] = extent(places);
    // Values that were multiplied have their middle nearer the geometric mean than the plain one.
    let middle = f64::midpoint(ticks[(ticks.len() - 1) / 2].0, ticks[ticks.len() / 2].0);
    let is_geometric =
        high >= 8.0 * low && middle < f64::midpoint((low * high).sqrt(), f64::midpoint(low, high));
    let room = if is_numeric { 0.0 } else { 0.4 };
    Scale {
        is_logarithmic: low > 0.0 && marks.plot.log_x.unwrap_or(is_geometric),
        range: [low - room, high + room],
        pixels,
        ticks,
    }
}

impl Frame<'_> {
    fn draw_panel(&self, canvas: &Canvas, panel: &Panel) {
        let ([left, right], [bottom, top]) = (self.across.pixels, self.up.pixels);
        canvas.heading(&shorten(&panel.title), (left, LINE / 2));
        for (y, label) in self.up.spaced_ticks(|_| LINE) {
            canvas.line(&[(left - 3, y), (right, y)], GRID, 1);
            canvas.text(label, (left - 8, y), HPos::Right, INK);
        }
        canvas.upright_text(&self.up_title, (LINE / 2, (top + bottom) / 2));
        canvas.horizontal_axis(
            &self.across,
            [top, bottom],
            &self.across.title(&shorten(self.parameter)),
        );
        canvas.line(&[(left, top), (left, bottom)], FAINT_INK, 1);
        if self.marks.plot.relative {
            let level = self.up.pixel(1.0);
            canvas.line(&[(left, level), (right, level)], FAINT_INK, 1);
        }
        let mut ends: Vec<(Point, usize)> = (0..self.names.len())
            .filter_map(|series| Some((self.draw_series(canvas, panel, series)?, series)))
            .collect();
        ends.sort_by_key(|((_, y), _)| *y);
        let heights = spread(ends.iter().map(|((_, y), _)| *y), bottom - LABEL_HEIGHT / 2);
        for ((end, series), y) in ends.into_iter().zip(heights) {
            let label = right + LEADER;
            canvas.line(
                &[(end.0 + 5, end.1), (label - 16, y)],
                colour(series).mix(0.4),
                1,
            );
            canvas.marker((label - 10, y), series, false);
            canvas.text(&shorten(&self.names[series]), (label, y), HPos::Left, INK);
        }
    }

    /// Returns where the line ends, if the panel has this series.
    fn draw_series(&self, canvas: &Canvas, panel: &Panel, series: usize) -> Option<Point> {
        let mut points: Vec<(i32, &Mark)> = (panel.marks.iter())
            .filter(|mark| self.marks.name_in_panel(mark.case) == self.names[series])
            .filter_map(|mark| Some((self.x(mark)?, *mark)))
            .collect();
        points.sort_by_key(|(x, _)| *x);
        let along = |value: fn(&Mark) -> f64| -> Vec<Point> {
            let point = |(x, mark): &(i32, &Mark)| (*x, self.up.pixel(value(mark) / self.unit));
            points.iter().map(point).collect()
        };
        let middle = along(|mark| mark.value.estimate);
        let end = *middle.last()?;
        let mut band = along(|mark| mark.value.low);
        band.extend(along(|mark| mark.value.high).into_iter().rev());
        canvas.area(&band, colour(series).mix(0.2));
        canvas.line(&middle, colour(series), 2);
        let mut last_marked = i32::MIN;
        for point in middle {
            if point.0 >= last_marked + 12 {
                canvas.marker(point, series, false);
                last_marked = point.0;
            }
        }
        Some(end)
    }

    fn x(&self, mark: &Mark) -> Option<i32> {
        let value = mark.case.parameter(self.parameter)?;
        let (place, _) = self.across.ticks.iter().find(|(_, known)| known == value)?;
        Some(self.across.pixel(*place))
    }
}

/// Moves labels, given from the top down, until none touches another or lies below `lowest`.
fn spread(wanted: impl Iterator<Item = i32>, lowest: i32) -> Vec<i32> {
    let mut heights: Vec<i32> = Vec::new();
    for y in wanted {
        heights.push(
            heights
                .last()
                .map_or(y, |above| y.max(above + LABEL_HEIGHT)),
        );
    }
    let mut limit = lowest;
    for y in heights.iter_mut().rev() {
        *y = limit.min(*y);
        limit = *y - LABEL_HEIGHT;
    }
    heights
}
