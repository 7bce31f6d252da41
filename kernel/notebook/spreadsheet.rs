//! `results.csv`: one row for each timed case.

use super::findings::Timing;
use super::results::Results;
use anyhow::Result;
use dispatch_lab::measure::Measurement;
use std::collections::BTreeSet;

const COLUMNS: &str = "notebook cell report language file case items median_ns low_ns high_ns \
    baseline ratio ratio_low ratio_high instructions loads indirect_calls allocations \
    partial optimised_away busy";

pub fn timings(results: &Results) -> Result<Vec<u8>> {
    let mut cases = Vec::new();
    for notebook in &results.notebooks {
        for timing in &notebook.findings.timings {
            cases.extend((timing.report.cases.iter()).map(|case| (&notebook.name, timing, case)));
        }
    }
    let parameters: BTreeSet<&String> = (cases.iter())
        .flat_map(|(_, _, case)| case.parameters.iter().map(|(name, _)| name))
        .collect();

    let mut writer = csv::Writer::from_writer(Vec::new());
    let fixed = COLUMNS.split_whitespace().map(String::from);
    writer.write_record(fixed.chain(parameters.iter().map(|name| format!("parameter_{name}"))))?;
    for (notebook, timing, case) in cases {
        let values = (parameters.iter()).map(|name| text(case.parameter(name).unwrap_or_default()));
        writer.write_record(row(notebook, timing, case).into_iter().chain(values))?;
    }
    Ok(writer.into_inner()?)
}

fn row(notebook: &str, timing: &Timing, case: &Measurement) -> Vec<String> {
    let time = case.time();
    let baseline = timing.report.baseline_of(case);
    let ratio = timing.report.ratio_to_baseline(case);
    let evidence = case.evidence.as_ref();
    vec![
        text(notebook),
        timing.cell.to_string(),
        text(&timing.report.title),
        text(&case.language),
        text(case.source.as_ref().map_or("", |origin| &origin.file)),
        text(&case.name),
        optional(case.items),
        time.estimate.to_string(),
        time.low.to_string(),
        time.high.to_string(),
        text(baseline.map_or("", |baseline| &baseline.name)),
        optional(ratio.map(|ratio| ratio.estimate)),
        optional(ratio.map(|ratio| ratio.low)),
        optional(ratio.map(|ratio| ratio.high)),
        optional(evidence.map(|evidence| evidence.instructions)),
        optional(evidence.map(|evidence| evidence.loads)),
        optional(evidence.map(|evidence| evidence.indirect_calls)),
        optional(evidence.map(|evidence| evidence.allocations)),
        optional(evidence.map(|evidence| evidence.partial)),
        optional(evidence.map(|evidence| evidence.optimised_away)),
        case.noise.busy.to_string(),
    ]
}

fn optional(value: Option<impl ToString>) -> String {
    value.map_or_else(String::new, |value| value.to_string())
}

/// A user's text, marked as text if a spreadsheet would take it for a formula.
pub fn text(text: &str) -> String {
    let is_number = text.parse().is_ok_and(f64::is_finite);
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']) && !is_number;
    match is_formula || text.starts_with(['\t', '\r']) {
        true => format!("'{text}"),
        false => text.to_owned(),
    }
}
