//! The one sampler: it checks cases, sizes their samples, and times them in shuffled, paired rounds.
//!
//! It knows no language and reads no clock; a [`Rig`] runs the cases.

#[cfg(test)]
mod tests;

use super::error::{Error, Result};
use super::lists::{distinct, with_parameters};
use super::machine::{Sample, Visit};
use super::statistics::{mean, median, medians};
use super::workload::Random;
use super::{Checksum, Counters, Evidence, Measurement, Noise, Origin};
use crate::settings;
use serde::{Deserialize, Serialize};
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

/// The offsets, in bytes, at which every case is timed. Compilers align functions and loops to 16
/// bytes, so these are all the places in a cache line where a build could have put the code.
pub const OFFSETS: [usize; 4] = [0, 16, 32, 48];
/// The most combinations of parameter values that one sweep may have.
pub const MOST_COMBINATIONS: usize = 2_000;

const LONGEST_BUDGET: Duration = Duration::from_secs(60);
const LARGEST_WINDOW: usize = 10_000_000;
const USUAL_ROUNDS: f64 = 16.0;
/// Slow cases may overrun their budget by `OVERRUN` times to get this many rounds.
const FEW_ROUNDS: f64 = 8.0;
const OVERRUN: f64 = 8.0;
const FEWEST_ROUNDS: f64 = 3.0;
const SHORTEST_SAMPLE_NS: f64 = 100e3;
const LONGEST_SAMPLE_NS: f64 = 5e6;
/// A call that lasts this long warms itself up.
const SELF_WARMING_NS: f64 = 5e6;
/// Losing this share of the time to other work marks a machine as busy.
const BUSY_LOSS: f64 = 0.05;

/// How much time and stepping each case gets.
#[derive(Clone, Copy, Debug)]
pub(super) struct Effort {
    pub budget: Duration,
    pub window: usize,
}

/// What was declared about one case.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Case {
    pub name: String,
    pub items: Option<u64>,
    /// Checked cases with one label must return the same result.
    pub work: String,
    pub must_dispatch: bool,
    pub parameters: Vec<(String, String)>,
    pub source: Option<Origin>,
}

/// What a case's first calls showed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Examination {
    pub checksum: Option<Checksum>,
    pub evidence: Option<Evidence>,
}

/// Whatever runs cases, which it knows by their index.
pub(super) trait Rig {
    /// How many placements can be visited in one round. The rest follow, round for round.
    const PLACEMENTS_AT_ONCE: usize;

    fn examine(&mut self, case: usize, window: usize) -> Result<Examination>;
    fn sample(&mut self, case: usize, placement: usize, visit: Visit) -> Result<Sample>;
}

impl Default for Effort {
    fn default() -> Self {
        Self::usual(settings::quick())
    }
}

impl Effort {
    pub fn usual(is_quick: bool) -> Self {
        Self {
            budget: Duration::from_millis(if is_quick { 6 } else { 26 }),
            window: 2_000,
        }
    }

    pub fn check(&self) -> Result<()> {
        if self.budget > LONGEST_BUDGET {
            let most = LONGEST_BUDGET.as_secs();
            return Err(Error::Refused(format!(
                "The budget can be at most {most} s for each case."
            )));
        }
        if !(100..=LARGEST_WINDOW).contains(&self.window) {
            return Err(Error::Refused(format!(
                "The window must be from 100 to {LARGEST_WINDOW} instructions."
            )));
        }
        Ok(())
    }

    fn sample_ns(&self) -> f64 {
        let samples_and_warm_ups = USUAL_ROUNDS * OFFSETS.len() as f64 * 2.0;
        (self.budget.as_nanos() as f64 / samples_and_warm_ups)
            .clamp(SHORTEST_SAMPLE_NS, LONGEST_SAMPLE_NS)
    }

    fn rounds(&self, cases: usize, round_ns: f64) -> usize {
        let affordable = self.budget.as_nanos() as f64 * cases as f64 / round_ns;
        let at_least = (affordable * OVERRUN).clamp(FEWEST_ROUNDS, FEW_ROUNDS);
        affordable.max(at_least).round() as usize
    }
}

impl Case {
    pub fn language(&self) -> &'static str {
        match &self.source {
            Some(source) if !source.file.ends_with(".rs") => "C++",
            _ => "Rust",
        }
    }

    pub fn label(&self) -> String {
        let name = match &self.source {
            Some(source) => format!("{}: {}", source.file, self.name),
            None => self.name.clone(),
        };
        with_parameters(&name, &self.parameters)
    }
}

/// Refuses a sweep that has no values for `parameter`, a value twice, or too many combinations.
pub(super) fn check_sweep(parameter: &str, values: &[String], combinations: usize) -> Result<()> {
    if values.is_empty() {
        return Err(Error::Refused(format!(
            "The sweep over `{parameter}` has no values."
        )));
    }
    if combinations > MOST_COMBINATIONS {
        return Err(Error::Refused(format!(
            "With `{parameter}`, the sweep has more than {MOST_COMBINATIONS} combinations. \
             Use fewer values, such as powers of two."
        )));
    }
    if distinct(values).len() < values.len() {
        return Err(Error::Refused(format!(
            "The sweep over `{parameter}` has a value twice."
        )));
    }
    Ok(())
}

/// Times `cases` against one another. `progress` hears the share that is done.
pub(super) fn measure<R: Rig>(
    rig: &mut R,
    cases: &[Case],
    effort: Effort,
    progress: &mut dyn FnMut(f64),
) -> Result<Vec<Measurement>> {
    check_declarations(cases)?;
    let mut examinations = Vec::new();
    for index in 0..cases.len() {
        examinations.push(rig.examine(index, effort.window)?);
        check_latest(cases, &examinations)?;
        progress(0.0);
    }
    let (mut visits, mut round_ns) = (Vec::new(), 0.0);
    for index in 0..cases.len() {
        let (visit, ns_per_call) = size_visit(rig, index, effort.sample_ns())?;
        round_ns += ns_per_call * (visit.warm_up + visit.calls) as f64 * OFFSETS.len() as f64;
        visits.push(visit);
    }
    let samples = take_rounds(rig, &visits, effort.rounds(cases.len(), round_ns), progress)?;
    // Small enough to survive a reader of JSON that has only doubles.
    let batch = RandomState::new().hash_one(()) >> 11;
    let results = cases.iter().zip(examinations).zip(samples);
    Ok(results
        .map(|((case, examination), samples)| summarise(case, examination, &samples, batch))
        .collect())
}

fn check_declarations(cases: &[Case]) -> Result<()> {
    let mut labels = std::collections::BTreeSet::new();
    for case in cases {
        let fault = match case {
            Case { items: Some(0), .. } => "handles no items. Give `items` a number above zero",
            _ if !labels.insert(case.label()) => "is declared twice. Give each case its own name",
            _ => continue,
        };
        return Err(Error::Refused(format!(
            "The case `{}` {fault}.",
            case.label()
        )));
    }
    Ok(())
}

/// Holds the case that was examined last to what it declared.
fn check_latest(cases: &[Case], examinations: &[Examination]) -> Result<()> {
    let Some((latest, earlier)) = examinations.split_last() else {
        return Ok(());
    };
    let case = &cases[earlier.len()];
    let first_of_its_work = (cases.iter().zip(earlier))
        .filter(|(other, _)| {
            other.work == case.work && other.parameters.len() == case.parameters.len()
        })
        .filter(|(other, _)| {
            other
                .parameters
                .iter()
                .all(|pair| case.parameters.contains(pair))
        })
        .find_map(|(other, examination)| Some((other, examination.checksum.as_ref()?)));
    if let (Some((other, expected)), Some(found)) = (first_of_its_work, &latest.checksum)
        && !found.agrees_with(expected)
    {
        let results = [
            (other.label(), expected.clone()),
            (case.label(), found.clone()),
        ];
        return Err(Error::Mismatch(Box::new(results)));
    }
    match &latest.evidence {
        Some(evidence) if case.must_dispatch && evidence.indirect_calls == 0 => {
            let reason = match evidence.partial {
                true => {
                    "it made no indirect call in the part that was stepped. Either the compiler \
                         made the call direct, or it comes later and needs a larger `window`."
                }
                false => {
                    "it made no indirect call: the compiler has found the callee. Hide the type, \
                          by choosing it from data or with `black_box` (in C++, `opaque`)."
                }
            };
            Err(Error::NoDispatch {
                case: case.label(),
                reason: reason.into(),
            })
        }
        _ => Ok(()),
    }
}

/// A visit whose timed part lasts about `sample_ns`, and roughly what one call takes.
fn size_visit(rig: &mut impl Rig, case: usize, sample_ns: f64) -> Result<(Visit, f64)> {
    let mut calls = 1;
    let ns_per_call = loop {
        let mut probe = || {
            let sample = rig.sample(case, 0, Visit { warm_up: 0, calls })?;
            Ok::<f64, Error>(sample.ns_per_call * (1.0 - sample.lost).max(1e-3))
        };
        // One disturbed probe must not pass for a slow case: the clock's own cost would then show.
        let is_long_enough = |ns_per_call: f64| ns_per_call * calls as f64 >= sample_ns / 4.0;
        let first = probe()?;
        if is_long_enough(first) {
            let least = first.min(probe()?);
            if is_long_enough(least) {
                break least;
            }
        }
        calls *= 4;
    };
    let calls = (sample_ns / ns_per_call).round().max(1.0) as u64;
    let warm_up = if ns_per_call < SELF_WARMING_NS {
        calls
    } else {
        0
    };
    Ok((Visit { warm_up, calls }, ns_per_call))
}

/// Samples by case, placement and round.
fn take_rounds<R: Rig>(
    rig: &mut R,
    visits: &[Visit],
    rounds: usize,
    progress: &mut dyn FnMut(f64),
) -> Result<Vec<Vec<Vec<Sample>>>> {
    let mut random = Random(settings::seed());
    let mut samples = vec![vec![Vec::new(); OFFSETS.len()]; visits.len()];
    let passes = OFFSETS.len() / R::PLACEMENTS_AT_ONCE;
    for pass in 0..passes {
        let placements = pass * R::PLACEMENTS_AT_ONCE..(pass + 1) * R::PLACEMENTS_AT_ONCE;
        let mut order: Vec<(usize, usize)> = placements
            .flat_map(|placement| (0..visits.len()).map(move |case| (case, placement)))
            .collect();
        for round in 0..rounds {
            random.shuffle(&mut order);
            for &(case, placement) in &order {
                samples[case][placement].push(rig.sample(case, placement, visits[case])?);
            }
            progress((pass * rounds + round + 1) as f64 / (passes * rounds) as f64);
        }
    }
    Ok(samples)
}

fn summarise(
    case: &Case,
    examination: Examination,
    samples: &[Vec<Sample>],
    batch: u64,
) -> Measurement {
    let table = |field: fn(&Sample) -> f64| -> Vec<Vec<f64>> {
        let row = |samples: &Vec<Sample>| samples.iter().map(field).collect();
        samples.iter().map(row).collect()
    };
    let losses = table(|sample| sample.lost);
    let counted: Option<Vec<Counters>> = samples
        .iter()
        .flatten()
        .map(|sample| sample.counters)
        .collect();
    let typical = |counted: &[Counters], field: fn(&Counters) -> f64| {
        median(&mut Vec::from_iter(counted.iter().map(field)))
    };
    Measurement {
        name: case.name.clone(),
        language: case.language().into(),
        source: case.source.clone(),
        parameters: case.parameters.clone(),
        items: case.items,
        samples: table(|sample| sample.ns_per_call),
        batch,
        noise: Noise {
            busy: mean(&losses.concat()) > BUSY_LOSS,
            lost: mean(&medians(&losses)),
        },
        evidence: examination.evidence,
        counters: counted.map(|counted| Counters {
            cycles: typical(&counted, |counters| counters.cycles),
            branch_misses: typical(&counted, |counters| counters.branch_misses),
        }),
    }
}
