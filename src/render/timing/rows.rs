//! Plots with a row for each case: times, ratios, and every sample.

use super::canvas::{self, Canvas, FAINT_INK, HPos, INK, LINE, colour, shorten, widest};
use super::marks::{Mark, Marks, check_size};
use super::scale::duration;
use crate::Result;
use crate::measure::lists::distinct;
use crate::measure::statistics::three_figures;
use crate::measure::{Measurement, OFFSETS, PlotKind};
use plotters::style::Color;
use std::collections::BTreeMap;

const MOST_ROWS: usize = 300;
const AXIS_LENGTH: i32 = 420;
const GAP: i32 = 12;
/// More rows than fit this height stand in bands, each with its axis, so that a slide can show one.
const TALLEST_BAND: i32 = 340;
const AXIS_HEIGHT: i32 = LINE * 5 / 2;
/// The height of one placement's samples.
const LANE: i32 = 8;
/// Samples beyond this many times the median are drawn at that limit, so as not to squash the rest.
const FARTHEST: f64 = 2.0;

pub(super) fn draw(marks: &Marks) -> Result<String> {
    check_size(marks.all.len(), MOST_ROWS, "rows")?;
    let shows_samples = marks.plot.kind == PlotKind::Distribution;
    let row_height = if shows_samples {
        LANE * (OFFSETS.len() as i32 + 2)
    } else {
        24
    };
    let labels: Vec<String> = marks
        .all
        .iter()
        .map(|mark| shorten(&marks.label(mark.case)))
        .collect();
    let values: Vec<String> = marks
        .all
        .iter()
        .map(|mark| value_label(marks, mark))
        .collect();
    let left = widest(&labels) + GAP;
    let right = left + AXIS_LENGTH;
    let rows = marks.all.len().max(1);
    let bands = rows.div_ceil((TALLEST_BAND / row_height) as usize);
    let in_band = rows.div_ceil(bands);
    let top_of =
        |row: usize| row as i32 * row_height + (row / in_band) as i32 * (AXIS_HEIGHT + LINE);
    let bottom_of = |row: usize| top_of(row.min(rows - 1)) + row_height;
    let reach = marks.all.iter().flat_map(|mark| reach(marks, mark));
    let (scale, unit, title) = marks.axis(reach, marks.plot.log_x, [left, right]);
    let x = |value: f64| scale.pixel(value / unit);
    let languages = distinct(marks.all.iter().map(|mark| &mark.case.language));
    let notes = [vec![key(marks)], marks.warnings(&[])].concat();
    let size = (right + GAP + widest(&values), bottom_of(rows) + AXIS_HEIGHT);
    canvas::page(&marks.heading(), size, &notes, |canvas| {
        for first in (0..rows).step_by(in_band) {
            let (top, bottom) = (top_of(first), bottom_of(first + in_band - 1));
            canvas.horizontal_axis(&scale, [top, bottom], &title);
            if marks.plot.relative {
                canvas.line(&[(x(1.0), top), (x(1.0), bottom)], FAINT_INK, 1);
            }
        }
        for (row, mark) in marks.all.iter().enumerate() {
            let y = top_of(row) + row_height / 2;
            let series = languages
                .iter()
                .position(|language| **language == mark.case.language)
                .unwrap_or(0);
            canvas.text(&labels[row], (left - GAP, y), HPos::Right, INK);
            canvas.text(&values[row], (right + GAP, y), HPos::Left, INK);
            if shows_samples {
                draw_samples(canvas, mark, y, series, &x);
                continue;
            }
            let origin = if marks.plot.relative { x(1.0) } else { left };
            canvas.line(
                &[(origin, y), (x(mark.value.estimate), y)],
                colour(series).mix(0.35),
                1,
            );
            if !marks.plot.relative {
                let (least, most) = mark.case.placement_range();
                canvas.block(
                    [(x(least), y - 8), (x(most) + 1, y + 8)],
                    colour(series).mix(0.25),
                );
            }
            let (low, high) = (x(mark.value.low), x(mark.value.high));
            let whiskers = [
                (low, y - 5),
                (low, y + 5),
                (low, y),
                (high, y),
                (high, y - 5),
                (high, y + 5),
            ];
            canvas.line(&whiskers, INK, 1);
            canvas.marker((x(mark.value.estimate), y), series, mark.is_tie);
        }
    })
}

/// Samples that share a pixel become one larger dot.
fn draw_samples(canvas: &Canvas, mark: &Mark, y: i32, series: usize, x: &dyn Fn(f64) -> i32) {
    let top = y - LANE * OFFSETS.len() as i32 / 2;
    for (lane, samples) in (0..).zip(clipped_samples(mark.case)) {
        let mut counts: BTreeMap<i32, u32> = BTreeMap::new();
        for sample in samples {
            *counts.entry(x(sample)).or_default() += 1;
        }
        for (x, count) in counts {
            let radius = 2 + count.ilog(4).min(2) as i32;
            canvas.dot(
                (x, top + lane * LANE + LANE / 2),
                radius,
                colour(series).mix(0.5),
            );
        }
    }
    let median = x(mark.value.estimate);
    canvas.line(&[(median, top - 2), (median, 2 * y - top + 2)], INK, 1);
}

fn clipped_samples(case: &Measurement) -> Vec<Vec<f64>> {
    let limit = FARTHEST * case.placement_range().1;
    let clip = |sample: &f64| case.per_item(*sample).min(limit);
    case.samples
        .iter()
        .map(|lane| lane.iter().map(clip).collect())
        .collect()
}

/// The values that the axis must hold for this mark.
fn reach(marks: &Marks, mark: &Mark) -> Vec<f64> {
    let mut values = vec![mark.value.low, mark.value.high];
    if marks.plot.kind == PlotKind::Distribution {
        values.extend(clipped_samples(mark.case).concat());
    } else if !marks.plot.relative {
        values.extend(<[f64; 2]>::from(mark.case.placement_range()));
    }
    values
}

fn value_label(marks: &Marks, mark: &Mark) -> String {
    let estimate = mark.value.estimate;
    match mark {
        _ if !marks.plot.relative => duration(estimate),
        Mark {
            is_baseline: true, ..
        } => "baseline".into(),
        Mark { is_tie: true, .. } => "tie".into(),
        _ => format!("{}×", three_figures(estimate)),
    }
}

fn key(marks: &Marks) -> String {
    match marks.plot.kind {
        PlotKind::Distribution => format!(
            "Dots: samples, in a lane for each placement; any over {FARTHEST}× the slowest lane's \
             median are drawn there. Line: median."
        ),
        _ if marks.plot.relative => {
            "Whiskers: 95% interval. Hollow: a tie with the baseline.".into()
        }
        _ => "Whiskers: 95% interval. Shade: range over code placements.".into(),
    }
}
