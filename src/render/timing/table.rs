//! A report's table, and the plain form of each plot.

use super::marks::{self, Mark, Marks};
use super::scale::{duration, unit};
use crate::measure::lists::distinct;
use crate::measure::statistics::{extent, three_figures};
use crate::measure::{Evidence, Interval, Measurement, Plot, PlotKind, Report};
use crate::render::table::TextTable;

/// Times, ratios and evidence. A column with nothing in it is left out.
pub(super) fn full(report: &Report) -> TextTable {
    let mut table = TextTable {
        title: marks::heading(
            report,
            &format!("Time and counts per {}", marks::per(report)),
        ),
        rows: vec![Vec::new(); report.cases.len()],
        notes: report.notes(),
        ..TextTable::default()
    };
    let mut column = |name: &str, cell: &dyn Fn(&Measurement) -> Option<String>| {
        let cells: Vec<Option<String>> = report.cases.iter().map(cell).collect();
        if cells.iter().any(Option::is_some) {
            table.header.push(name.to_owned());
            for (row, cell) in table.rows.iter_mut().zip(cells) {
                row.push(cell.unwrap_or_default());
            }
        }
    };
    column("case", &|case| Some(report.full_name(case)));
    for name in report.varying_parameters() {
        column(&name, &|case| case.parameter(&name).map(String::from));
    }
    let is_mixed = distinct(report.cases.iter().map(|case| case.items.is_some())).len() > 1;
    let per = |case: &Measurement| if case.items.is_some() { "item" } else { "call" };
    column("per", &|case| is_mixed.then(|| per(case).into()));
    let time = if is_mixed {
        "time".into()
    } else {
        format!("per {}", marks::per(report))
    };
    column(&time, &|case| Some(duration(case.time().estimate)));
    column("95% interval", &|case| Some(interval(case)));
    column("placements", &|case| Some(placements(case)));
    if report
        .cases
        .iter()
        .any(|case| report.ratio_to_baseline(case).is_some())
    {
        column("ratio (95%)", &|case| {
            report.baseline_of(case)?;
            let ratio = report.ratio_to_baseline(case);
            Some(ratio.map_or("baseline".into(), |ratio| {
                ratio_cell(ratio.into(), ratio.is_tie())
            }))
        });
    }
    column("instructions", &|case| {
        Some(match case.evidence.as_ref()? {
            evidence if evidence.partial => format!("{} (partial)", evidence.instructions),
            evidence if evidence.optimised_away => "optimised away".into(),
            evidence => per_item(case, evidence.instructions as f64),
        })
    });
    column("indirect calls", &|case| {
        count(case, |evidence| evidence.indirect_calls)
    });
    column("allocations", &|case| {
        count(case, |evidence| evidence.allocations)
    });
    column("cycles", &|case| {
        Some(per_item(case, case.counters?.cycles))
    });
    column("branch misses", &|case| {
        Some(per_item(case, case.counters?.branch_misses))
    });
    table
}

/// The values that a plot draws.
pub(super) fn of_plot(marks: &Marks) -> TextTable {
    let header: &[&str] = match marks.plot.kind {
        _ if marks.plot.relative => &["case", "ratio (95%)"],
        PlotKind::Distribution => &["case", "median", "samples", "range", "placements"],
        PlotKind::Intervals => &["case", "median", "95% interval", "placements"],
        _ => &["case", "median", "95% interval"],
    };
    let cell = |mark: &Mark, column: &str| {
        let (case, samples) = (mark.case, || mark.case.samples.iter().flatten());
        match column {
            "case" => marks.label(case),
            "median" => duration(mark.value.estimate),
            "95% interval" => interval(case),
            "placements" => placements(case),
            "samples" => samples().count().to_string(),
            "range" => span(case, extent(samples().map(|sample| case.per_item(*sample)))),
            _ if mark.is_baseline => "baseline".into(),
            _ => ratio_cell(mark.value, mark.is_tie),
        }
    };
    let axes = match &marks.plot.kind {
        PlotKind::Sweep(parameter) => [parameter, Plot::CASE],
        PlotKind::HeatMap { across, down } => [across.as_str(), down],
        PlotKind::Intervals | PlotKind::Distribution => [Plot::CASE; 2],
    };
    TextTable {
        title: format!("Plot: {}", marks.heading()),
        header: header.iter().map(|name| name.to_string()).collect(),
        rows: (marks.all.iter())
            .map(|mark| header.iter().map(|column| cell(mark, column)).collect())
            .collect(),
        notes: marks.warnings(&axes),
    }
}

fn interval(case: &Measurement) -> String {
    let time = case.time();
    span(case, [time.low, time.high])
}

fn placements(case: &Measurement) -> String {
    span(case, case.placement_range().into())
}

/// Two times, in the unit that the case's median is shown in.
fn span(case: &Measurement, ends: [f64; 2]) -> String {
    let (size, _) = unit(case.time().estimate);
    ends.map(|ns| three_figures(ns / size)).join("–")
}

fn ratio_cell(ratio: Interval, is_tie: bool) -> String {
    let [estimate, low, high] = [ratio.estimate, ratio.low, ratio.high].map(three_figures);
    let verdict = if is_tie {
        "tie".into()
    } else {
        format!("{estimate}×")
    };
    format!("{verdict} ({low}–{high})")
}

fn count(case: &Measurement, field: fn(&Evidence) -> u64) -> Option<String> {
    let evidence = case.evidence.as_ref()?;
    Some(match evidence.partial {
        true => format!("{} in {}", field(evidence), evidence.instructions),
        false => per_item(case, field(evidence) as f64),
    })
}

fn per_item(case: &Measurement, per_call: f64) -> String {
    match case.per_item(per_call) {
        whole if whole.fract() == 0.0 => whole.to_string(),
        other => three_figures(other),
    }
}
