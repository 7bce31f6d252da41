//! Time over two parameters, as a grid of coloured numbers.

use super::canvas::{self, Canvas, HPos, INK, LINE, shorten, widest, width};
use super::marks::{Mark, Marks, Panel, check_size};
use super::scale::Scale;
use crate::Result;
use crate::measure::Plot;
use crate::measure::lists::distinct;
use crate::measure::statistics::three_figures;
use plotters::style::colors::colormaps::ViridisRGB;
use plotters::style::{RGBColor, WHITE};

const MOST_COLUMNS: usize = 32;
const MOST_ROWS: usize = 100;
const ROW_HEIGHT: i32 = 24;
const GAP: i32 = 8;
const LEGEND_LENGTH: i32 = 320;
/// Panels stand side by side while the figure stays within this width.
const WIDEST_FIGURE: i32 = 1000;

/// What all panels share.
struct Grid<'a> {
    marks: &'a Marks<'a>,
    axes: [&'a str; 2],
    colours: Scale,
    unit: f64,
    left: i32,
    column_width: i32,
}

pub(super) fn draw(marks: &Marks, across: &str, down: &str) -> Result<String> {
    let axes = [across, down];
    let panels = marks.panels(&axes)?;
    let shown = || panels.iter().flat_map(|panel| panel.marks.iter().copied());
    let estimates = shown().map(|mark| mark.value.estimate);
    let (colours, unit, legend) =
        marks.axis(estimates, marks.plot.log_y, [LINE, LINE + LEGEND_LENGTH]);
    let labels = |axis| shown().map(move |mark| shorten(&coordinate(marks, mark, axis)));
    let numbers = shown().map(|mark| number(mark, unit));
    let grid = Grid {
        marks,
        axes,
        colours,
        unit,
        left: widest(labels(down).chain([axis_title(down)])) + GAP,
        column_width: widest(labels(across).chain(numbers)) + 2 * GAP,
    };
    let most = |axis| {
        panels
            .iter()
            .map(|panel| grid.coordinates(panel, axis).len())
            .max()
            .unwrap_or(0)
    };
    check_size(most(across), MOST_COLUMNS, "columns")?;
    check_size(most(down), MOST_ROWS, "rows")?;
    let grid_width = (most(across) as i32 * grid.column_width).max(width(&axis_title(across)));
    let titles = widest(panels.iter().map(|panel| shorten(&panel.title)));
    let top = if titles == 0 { 0 } else { LINE };
    let cell = (
        (grid.left + grid_width).max(titles) + 3 * GAP,
        top + 3 * LINE + most(down) as i32 * ROW_HEIGHT,
    );
    let columns = (WIDEST_FIGURE / cell.0).clamp(1, panels.len() as i32);
    let bottom = cell.1 * panels.len().div_ceil(columns as usize) as i32;
    let ties = shown()
        .any(|mark| mark.is_tie)
        .then(|| "Tie: the 95% interval holds 1.".to_owned());
    let notes = Vec::from_iter(ties.into_iter().chain(marks.warnings(&axes)));
    canvas::page(
        &marks.heading(),
        (cell.0 * columns, bottom + LINE * 3),
        &notes,
        |canvas| {
            for (index, panel) in (0..).zip(&panels) {
                let corner = canvas.at((index % columns * cell.0, index / columns * cell.1));
                corner.heading(&shorten(&panel.title), (0, LINE / 2));
                grid.draw_panel(&corner.at((0, top)), panel);
            }
            draw_legend(&canvas.at((0, bottom)), &grid.colours, &legend);
        },
    )
}

impl Grid<'_> {
    fn coordinates(&self, panel: &Panel, axis: &str) -> Vec<String> {
        distinct(
            panel
                .marks
                .iter()
                .map(|mark| coordinate(self.marks, mark, axis)),
        )
    }

    fn draw_panel(&self, canvas: &Canvas, panel: &Panel) {
        let [across, down] = self.axes;
        let [columns, rows] = self.axes.map(|axis| self.coordinates(panel, axis));
        let x = |column: usize| self.left + column as i32 * self.column_width;
        let y = |row: usize| 2 * LINE + 2 + row as i32 * ROW_HEIGHT;
        let title = axis_title(across);
        let middle = (x(0) + x(columns.len()).max(x(0) + width(&title))) / 2;
        canvas.text(&title, (middle, LINE / 2), HPos::Center, INK);
        canvas.text(
            &axis_title(down),
            (self.left - GAP, LINE * 3 / 2),
            HPos::Right,
            INK,
        );
        for (column, label) in columns.iter().enumerate() {
            canvas.text(
                &shorten(label),
                (x(column) + self.column_width / 2, LINE * 3 / 2),
                HPos::Center,
                INK,
            );
        }
        for (row, label) in rows.iter().enumerate() {
            canvas.text(
                &shorten(label),
                (self.left - GAP, y(row) + ROW_HEIGHT / 2),
                HPos::Right,
                INK,
            );
        }
        for mark in &panel.marks {
            let index = |labels: &[String], axis| {
                let own = coordinate(self.marks, mark, axis);
                labels.iter().position(|label| *label == own).unwrap_or(0)
            };
            let (column, row) = (index(&columns, across), index(&rows, down));
            let share = self.colours.share(mark.value.estimate / self.unit);
            canvas.block(
                [(x(column), y(row)), (x(column + 1) - 1, y(row + 1) - 1)],
                shade(share),
            );
            let centre = (x(column) + self.column_width / 2, y(row) + ROW_HEIGHT / 2);
            canvas.text(
                &number(mark, self.unit),
                centre,
                HPos::Center,
                if share > 0.5 { WHITE } else { INK },
            );
        }
    }
}

fn draw_legend(canvas: &Canvas, colours: &Scale, title: &str) {
    const STEP: i32 = 8;
    let height = LINE * 3 / 4;
    canvas.horizontal_axis(colours, [0, height], title);
    for offset in (0..LEGEND_LENGTH).step_by(STEP as usize) {
        let x = colours.pixels[0] + offset;
        let share = f64::from(offset + STEP / 2) / f64::from(LEGEND_LENGTH);
        canvas.block([(x, 0), (x + STEP, height)], shade(share));
    }
}

/// Viridis darkens steadily, so slower is darker in greyscale too.
fn shade(share: f64) -> RGBColor {
    ViridisRGB::get_color(1.0 - share)
}

fn coordinate(marks: &Marks, mark: &Mark, axis: &str) -> String {
    match axis {
        Plot::CASE => marks.name_in_panel(mark.case),
        _ => mark.case.parameter(axis).unwrap_or_default().to_owned(),
    }
}

fn axis_title(axis: &str) -> String {
    if axis == Plot::CASE {
        String::new()
    } else {
        shorten(axis)
    }
}

fn number(mark: &Mark, unit: f64) -> String {
    if mark.is_tie {
        "tie".into()
    } else {
        three_figures(mark.value.estimate / unit)
    }
}
