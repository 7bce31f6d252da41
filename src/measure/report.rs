//! The results of a timing, and how to find one among them.

use super::lists::{distinct, quoted, with_parameters};
use super::{Evidence, Measurement, Ratio};
use serde::{Deserialize, Serialize};
use std::fmt::Display;

/// The version of a report's stored form.
const FORMAT_VERSION: u32 = 1;

/// Timed cases, with their raw samples. It shows as a table and a plot.
///
/// A case is named as it was declared, or as `C++: virtual` or `shapes.cpp: virtual` where several
/// files use the name. The methods that take a name panic, and list the names, unless it is known.
///
/// ```
/// use dispatch_lab::prelude::*;
///
/// let report = Bench::new().sweep("n", [10, 100], |bench, n| {
///     let numbers = permutation(n);
///     bench
///         .items(n)
///         .case("least", || numbers.iter().min())
///         .case("sum", || numbers.iter().sum::<usize>())
///         .run()
/// });
/// assert_eq!(report.values("n"), ["10", "100"]);
/// let ratio = report.at("n", 100).ratio("least", "sum");
/// assert!(ratio.low <= ratio.estimate && ratio.estimate <= ratio.high);
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// The version of this format.
    pub version: u32,
    /// A heading for tables and plots; may be empty.
    pub title: String,
    /// How much of the code moved between placements.
    pub placement: Placement,
    /// The case that ratios refer to; if none, the first of each language.
    pub baseline: Option<String>,
    /// Each case at each combination of parameter values.
    pub cases: Vec<Measurement>,
}

/// What moved from one of the [`OFFSETS`](super::OFFSETS) to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Placement {
    /// The timing loop and whatever was inlined into it.
    Loop,
    /// All of the file's code, callees included.
    Relinked,
    /// Nothing, since there is no padding for loops on this processor.
    Fixed,
}

impl Placement {
    /// What a [`Bench`](super::Bench) can move here.
    pub(super) const OF_CLOSURES: Self = if crate::inspect::cpu::HAS_PADDING {
        Self::Loop
    } else {
        Self::Fixed
    };
}

impl Report {
    pub(super) fn new(placement: Placement, cases: Vec<Measurement>) -> Self {
        Self {
            version: FORMAT_VERSION,
            title: String::new(),
            placement,
            baseline: None,
            cases,
        }
    }

    /// Nanoseconds for one call of the case.
    #[track_caller]
    pub fn median_ns(&self, name: &str) -> f64 {
        self.get(name).median_ns()
    }

    /// Nanoseconds for one item, or for one call if the case declared no items.
    #[track_caller]
    pub fn per_item_ns(&self, name: &str) -> f64 {
        self.get(name).time().estimate
    }

    /// How many times as long `name` takes as `baseline`; for one item, if they declared items.
    #[track_caller]
    pub fn ratio(&self, name: &str, baseline: &str) -> Ratio {
        self.get(name).ratio_to(self.get(baseline))
    }

    /// What stepping the case showed. Panics on a machine where code cannot be stepped.
    #[track_caller]
    pub fn evidence(&self, name: &str) -> &Evidence {
        let Some(evidence) = &self.get(name).evidence else {
            panic!("`{name}` could not be stepped on this machine, so there is no evidence");
        };
        evidence
    }

    /// The one measurement that `name` stands for.
    #[track_caller]
    pub fn get(&self, name: &str) -> &Measurement {
        let found: Vec<&Measurement> = self
            .cases
            .iter()
            .filter(|case| is_called(case, name))
            .collect();
        match found[..] {
            [case] => case,
            [] => panic!("{}", self.unknown_case(name)),
            _ => panic!(
                "`{name}` could be {}. Choose one with `at(parameter, value)`, `language` or `file`.",
                quoted(found.iter().map(|case| self.label(case)))
            ),
        }
    }

    /// The measurement with the least time. Whether its lead is real is for a ratio to say.
    #[track_caller]
    pub fn fastest(&self) -> &Measurement {
        let times = self.cases.iter().map(|case| (case.time().estimate, case));
        let least = times.min_by(|one, other| one.0.total_cmp(&other.0));
        least.expect("this report has no cases").1
    }

    /// The name of each case, once, with its language or file where the report has several.
    pub fn names(&self) -> Vec<String> {
        distinct(self.cases.iter().map(|case| self.full_name(case)))
    }

    /// The name of each parameter.
    pub fn parameters(&self) -> Vec<String> {
        let pairs = self.cases.iter().flat_map(|case| &case.parameters);
        distinct(pairs.map(|(name, _)| name.clone()))
    }

    /// The values that a parameter takes, in the order in which they were timed.
    pub fn values(&self, parameter: &str) -> Vec<String> {
        let values = self
            .cases
            .iter()
            .filter_map(|case| case.parameter(parameter));
        distinct(values.map(String::from))
    }

    /// What tells `case` from the others, as in `C++: virtual (n=1024)`.
    pub fn label(&self, case: &Measurement) -> String {
        with_parameters(&self.full_name(case), &case.parameters)
    }

    /// The measurement that `case` is compared with, which may be itself.
    pub fn baseline_of(&self, case: &Measurement) -> Option<&Measurement> {
        let candidates = self.cases.iter().filter(|other| {
            let is_chosen = match &self.baseline {
                Some(name) => is_called(other, name),
                None => {
                    other.language == case.language
                        && other.parameters.len() == case.parameters.len()
                }
            };
            is_chosen
                && other
                    .parameters
                    .iter()
                    .all(|pair| case.parameters.contains(pair))
        });
        candidates.min_by_key(|other| {
            let is_far = self.baseline.is_some() && other.source != case.source;
            (other.language != case.language, is_far)
        })
    }

    /// The ratio of `case` to its baseline; `None` if it has none, or is one.
    pub fn ratio_to_baseline(&self, case: &Measurement) -> Option<Ratio> {
        let baseline = self
            .baseline_of(case)
            .filter(|baseline| *baseline != case)?;
        Some(case.ratio_to(baseline))
    }

    /// The cases at one value of a parameter.
    #[track_caller]
    pub fn at(&self, parameter: &str, value: impl Display) -> Self {
        self.expect_parameter(parameter);
        let value = value.to_string();
        expect_among(
            &value,
            &format!("values of `{parameter}`"),
            self.values(parameter),
        );
        self.filter(|case| case.parameter(parameter) == Some(&value))
    }

    /// The cases in `C++` or in `Rust`.
    #[track_caller]
    pub fn language(&self, language: &str) -> Self {
        expect_among(
            language,
            "languages",
            self.cases.iter().map(|case| &case.language),
        );
        self.filter(|case| case.language == language)
    }

    /// The cases that one file declared.
    #[track_caller]
    pub fn file(&self, file: &str) -> Self {
        expect_among(
            file,
            "files",
            self.cases.iter().filter_map(Measurement::file),
        );
        self.filter(|case| case.file() == Some(file))
    }

    /// The cases with these names.
    #[track_caller]
    pub fn only<S: AsRef<str>>(&self, names: impl IntoIterator<Item = S>) -> Self {
        let names: Vec<S> = names.into_iter().collect();
        for name in &names {
            self.expect_case(name.as_ref());
        }
        self.filter(|case| names.iter().any(|name| is_called(case, name.as_ref())))
    }

    /// The cases that `keep` accepts.
    pub fn filter(&self, mut keep: impl FnMut(&Measurement) -> bool) -> Self {
        self.with_cases(&mut keep)
    }

    /// The cases of both reports. Ratios between the two are not paired, so their intervals are wider.
    pub fn merge(&self, other: &Self) -> Self {
        let mut merged = self.clone();
        merged.cases.extend_from_slice(&other.cases);
        if other.placement != self.placement {
            merged.placement = Placement::OF_CLOSURES;
        }
        merged
    }

    /// The same report, with ratios to the case called `name`: the one at the same parameter
    /// values, and in the same file or language if there is one.
    #[track_caller]
    pub fn baseline(&self, name: &str) -> Self {
        self.expect_case(name);
        Self {
            baseline: Some(name.to_owned()),
            ..self.clone()
        }
    }

    /// The same report under another heading.
    pub fn titled(&self, title: &str) -> Self {
        Self {
            title: title.to_owned(),
            ..self.clone()
        }
    }

    /// The parameters that are not the same for every case.
    pub(crate) fn varying_parameters(&self) -> Vec<String> {
        let mut names = self.parameters();
        names.retain(|name| distinct(self.cases.iter().map(|case| case.parameter(name))).len() > 1);
        names
    }

    /// The case's name, after its file if another file of its language uses the name too, or else
    /// after its language if the report has both.
    pub(crate) fn full_name(&self, case: &Measurement) -> String {
        let clashes = |other: &Measurement| {
            other.name == case.name
                && other.language == case.language
                && other.file() != case.file()
        };
        match case.file() {
            Some(file) if self.cases.iter().any(clashes) => format!("{file}: {}", case.name),
            _ if self
                .cases
                .iter()
                .any(|other| other.language != case.language) =>
            {
                format!("{}: {}", case.language, case.name)
            }
            _ => case.name.clone(),
        }
    }

    #[track_caller]
    pub(super) fn expect_parameter(&self, parameter: &str) {
        expect_among(parameter, "parameters", self.parameters());
    }

    #[track_caller]
    fn expect_case(&self, name: &str) {
        let is_known = self.cases.iter().any(|case| is_called(case, name));
        assert!(is_known, "{}", self.unknown_case(name));
    }

    fn unknown_case(&self, name: &str) -> String {
        not_among(name, "cases", self.names())
    }

    fn with_cases(&self, keep: &mut dyn FnMut(&Measurement) -> bool) -> Self {
        let cases = self.cases.iter().filter(|case| keep(case)).cloned();
        Self {
            title: self.title.clone(),
            baseline: self.baseline.clone(),
            cases: cases.collect(),
            ..*self
        }
    }
}

/// Whether `wanted` is `name`, alone or after one of `qualifiers` and a colon.
pub(super) fn answers_to(wanted: &str, name: &str, qualifiers: [Option<&str>; 2]) -> bool {
    let qualifier = wanted
        .strip_suffix(name)
        .and_then(|rest| rest.trim_end().strip_suffix(':'));
    wanted == name || qualifier.is_some() && qualifiers.contains(&qualifier)
}

/// The message for a name that is not among the `known` ones.
pub(super) fn not_among<S: AsRef<str>>(
    name: &str,
    what: &str,
    known: impl IntoIterator<Item = S>,
) -> String {
    match quoted(known) {
        known if known.is_empty() => format!("`{name}` is unknown: there are no {what}."),
        known => format!("`{name}` is not among the {what}, which are {known}."),
    }
}

fn is_called(case: &Measurement, name: &str) -> bool {
    answers_to(name, &case.name, [Some(&case.language), case.file()])
}

#[track_caller]
fn expect_among<S: AsRef<str>>(name: &str, what: &str, known: impl IntoIterator<Item = S>) {
    let known: Vec<S> = known.into_iter().collect();
    let is_known = known.iter().any(|known| known.as_ref() == name);
    assert!(is_known, "{}", not_among(name, what, known));
}
