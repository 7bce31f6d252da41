//! What a plot shows of each case, whatever its shape: a value, its name, and its panel.

use super::scale::{Scale, unit};
use crate::measure::lists::{assignments, distinct, quoted, with_parameters};
use crate::measure::statistics::extent;
use crate::measure::{Interval, Measurement, Plot, Report};
use crate::{Error, Result};

const MOST_PANELS: usize = 32;

/// The values of one plot.
pub(super) struct Marks<'a> {
    pub plot: &'a Plot,
    pub all: Vec<Mark<'a>>,
    /// The parameters that have more than one value.
    varying: Vec<String>,
}

/// One case's time in nanoseconds, or its ratio.
pub(super) struct Mark<'a> {
    pub case: &'a Measurement,
    pub value: Interval,
    pub is_baseline: bool,
    pub is_tie: bool,
}

/// The marks that differ only along a plot's axes.
pub(super) struct Panel<'a> {
    pub title: String,
    pub marks: Vec<&'a Mark<'a>>,
}

impl<'a> Marks<'a> {
    pub fn new(plot: &'a Plot) -> Result<Self> {
        let report = &plot.report;
        let mark = |case: &'a Measurement| {
            if !plot.relative {
                return Some(Mark {
                    case,
                    value: case.time(),
                    is_baseline: false,
                    is_tie: false,
                });
            }
            report.baseline_of(case)?;
            let ratio = report.ratio_to_baseline(case);
            Some(Mark {
                case,
                value: ratio.map_or(
                    Interval {
                        estimate: 1.0,
                        low: 1.0,
                        high: 1.0,
                    },
                    Interval::from,
                ),
                is_baseline: ratio.is_none(),
                is_tie: ratio.is_some_and(|ratio| ratio.is_tie()),
            })
        };
        let all: Vec<Mark> = report.cases.iter().filter_map(mark).collect();
        if all.is_empty() {
            let message = "The baseline is not among these cases. Choose another with `baseline`.";
            return Err(Error::Message(message.into()));
        }
        Ok(Self {
            plot,
            all,
            varying: report.varying_parameters(),
        })
    }

    pub fn report(&self) -> &'a Report {
        &self.plot.report
    }

    /// The report's title or else what is plotted, with the parameters that all cases share.
    pub fn heading(&self) -> String {
        let untitled = match self.plot.relative {
            true => format!("Time relative to {}", baselines(self.report())),
            false => format!("Time per {}", per(self.report())),
        };
        heading(self.report(), &untitled)
    }

    /// The case's name, with the parameters that vary.
    pub fn label(&self, case: &Measurement) -> String {
        with_parameters(
            &self.report().full_name(case),
            &self.varying_besides(case, &[]),
        )
    }

    /// The case's name within a panel, which has one language.
    pub fn name_in_panel(&self, case: &Measurement) -> String {
        let name = self.report().full_name(case);
        let language = format!("{}: ", case.language);
        name.strip_prefix(&language).unwrap_or(&name).to_owned()
    }

    /// An axis for `values`, with what to divide them by and the axis's title.
    pub fn axis(
        &self,
        values: impl IntoIterator<Item = f64>,
        logarithmic: Option<bool>,
        pixels: [i32; 2],
    ) -> (Scale, f64, String) {
        let [low, high] = extent(values.into_iter().chain(self.plot.relative.then_some(1.0)));
        let (size, title) = match (self.plot.relative, unit((low * high).sqrt())) {
            (true, _) => (1.0, "time ÷ baseline's time".into()),
            (false, (size, symbol)) => (size, format!("{symbol} per {}", per(self.report()))),
        };
        let from_zero =
            !self.plot.relative && self.plot.kind != crate::measure::PlotKind::Distribution;
        let scale = Scale::around([low / size, high / size], logarithmic, from_zero, pixels);
        let title = scale.title(&title);
        (scale, size, title)
    }

    /// The marks that have every one of `axes`, split by language, by other parameters, and by case
    /// unless [`Plot::CASE`] is an axis.
    pub fn panels(&self, axes: &[&str]) -> Result<Vec<Panel<'_>>> {
        let report = self.report();
        let shown: Vec<&Mark> = self
            .all
            .iter()
            .filter(|mark| has_axes(mark.case, axes))
            .collect();
        if distinct(shown.iter().map(|mark| report.label(mark.case))).len() < shown.len() {
            let message = "Two of these cases have one name and the same parameters, so they would \
                           hide each other. Use `plot`, or leave one out.";
            return Err(Error::Message(message.into()));
        }
        let has_languages = distinct(shown.iter().map(|mark| &mark.case.language)).len() > 1;
        let mut panels: Vec<Panel> = Vec::new();
        for mark in shown {
            let subject = match axes.contains(&Plot::CASE) {
                true => has_languages.then(|| mark.case.language.clone()),
                false => Some(report.full_name(mark.case)),
            };
            let others = Some(assignments(&self.varying_besides(mark.case, axes)))
                .filter(|text| !text.is_empty());
            let title = Vec::from_iter(subject.into_iter().chain(others)).join(", ");
            match panels.iter_mut().find(|panel| panel.title == title) {
                Some(panel) => panel.marks.push(mark),
                None => panels.push(Panel {
                    title,
                    marks: vec![mark],
                }),
            }
        }
        match panels.len() {
            0 => Err(Error::Message(format!(
                "No case has all of {}.",
                quoted(axes)
            ))),
            count => check_size(count, MOST_PANELS, "panels").map(|()| panels),
        }
    }

    /// What a reader of the picture alone must be told.
    pub fn warnings(&self, axes: &[&str]) -> Vec<String> {
        let report = self.report();
        let is_left_out = |case: &Measurement| {
            !has_axes(case, axes) || self.plot.relative && report.baseline_of(case).is_none()
        };
        let is_away = |case: &Measurement| {
            case.evidence
                .as_ref()
                .is_some_and(|evidence| evidence.optimised_away)
        };
        let is_busy = report.cases.iter().any(|case| case.noise.busy);
        let was_slow = !self.plot.relative && report.cases.iter().any(|it| it.noise.slowed > 0.0);
        let has_own_title = self.plot.relative && !report.title.is_empty();
        let warnings = [
            has_own_title.then(|| format!("Baseline: {}.", baselines(report))),
            report
                .names_where(&is_away)
                .map(|names| format!("Optimised away: {names}.")),
            report
                .names_where(&is_left_out)
                .map(|names| format!("No value to show: {names}.")),
            is_busy.then(|| "The machine was busy.".into()),
            was_slow.then(|| "The core ran slower than in a recent timing.".into()),
        ];
        warnings.into_iter().flatten().collect()
    }

    fn varying_besides(&self, case: &Measurement, axes: &[&str]) -> Vec<(String, String)> {
        let names = self
            .varying
            .iter()
            .filter(|name| !axes.contains(&name.as_str()));
        (names.filter_map(|name| Some((name.clone(), case.parameter(name)?.to_owned())))).collect()
    }
}

/// The report's title or else `untitled`, with the parameters that all cases share.
pub(super) fn heading(report: &Report, untitled: &str) -> String {
    let varying = report.varying_parameters();
    let mut shared = report.cases[0].parameters.clone();
    shared.retain(|(name, _)| !varying.contains(name));
    with_parameters(
        if report.title.is_empty() {
            untitled
        } else {
            &report.title
        },
        &shared,
    )
}

/// What the report's times are for.
pub(super) fn per(report: &Report) -> &'static str {
    match report
        .cases
        .iter()
        .filter(|case| case.items.is_some())
        .count()
    {
        0 => "call",
        count if count == report.cases.len() => "item",
        _ => "item or call",
    }
}

/// Refuses a plot that would have more than `most` of something.
pub(super) fn check_size(count: usize, most: usize, what: &str) -> Result<()> {
    if count > most {
        return Err(Error::Message(format!(
            "This plot would have {count} {what}, and at most {most} can be read. \
             Narrow the report with `at`, `only` or `language`."
        )));
    }
    Ok(())
}

fn baselines(report: &Report) -> String {
    let baselines = report
        .cases
        .iter()
        .filter_map(|case| report.baseline_of(case));
    quoted(baselines.map(|case| report.full_name(case)))
}

fn has_axes(case: &Measurement, axes: &[&str]) -> bool {
    axes.iter()
        .all(|axis| *axis == Plot::CASE || case.parameter(axis).is_some())
}
