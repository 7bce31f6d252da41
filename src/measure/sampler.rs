//! The one sampler: it checks cases, sizes their samples, and times them in shuffled, paired rounds.
//!
//! It knows no language and reads no clock; a [`Rig`] runs the cases.

#[cfg(test)]
mod tests;

use super::error::{Error, Result};
use super::lists::{distinct, with_parameters};
use super::statistics::{mean, medians};
use super::stopwatch::{Sample, Visit};
use super::uncertainty::Series;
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

const CACHE_LINE: u64 = 64;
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
    /// A quick run does not pay for set-ups twice.
    pub is_quick: bool,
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
    /// The addresses of the instructions that are known to have run.
    pub ran: Vec<u64>,
}

/// Whatever runs cases, which it knows by their index.
pub(super) trait Rig {
    /// How many placements can be visited in one round. The rest follow, round for round.
    const PLACEMENTS_AT_ONCE: usize;
    /// How many processes may share a placement's rounds. Each return to a placement starts one.
    const MOST_PROCESSES: usize;

    fn examine(&mut self, case: usize, window: usize) -> Result<Examination>;
    fn sample(&mut self, case: usize, placement: usize, visit: Visit) -> Result<Sample>;
    /// How many of the placements differed for a case that has been timed at each.
    fn placements(&self, case: usize, examination: &Examination) -> usize;
}

/// The rounds that each placement gets.
#[derive(Clone, Copy)]
struct Schedule {
    processes: usize,
    rounds_in_each: usize,
}

impl Default for Effort {
    fn default() -> Self {
        Self::usual(settings::quick())
    }
}

impl Effort {
    pub fn usual(is_quick: bool) -> Self {
        Self {
            budget: Duration::from_millis(if is_quick { 6 } else { 20 }),
            window: 2_000,
            is_quick,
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

    fn schedule(&self, cases: usize, round_ns: f64, most_processes: usize) -> Schedule {
        let affordable = self.budget.as_nanos() as f64 * cases as f64 / round_ns;
        let at_least = (affordable * OVERRUN).clamp(FEWEST_ROUNDS, FEW_ROUNDS);
        let rounds = affordable.max(at_least);
        // Each process needs enough rounds for its median to shed a disturbed one.
        let can_share = !self.is_quick && rounds >= FEWEST_ROUNDS * most_processes as f64;
        let processes = if can_share { most_processes } else { 1 };
        Schedule {
            processes,
            rounds_in_each: (rounds / processes as f64).round() as usize,
        }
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

/// How many places in a cache line one instruction had, from its address at each placement.
pub(super) fn distinct_placements(addresses: impl IntoIterator<Item = u64>) -> usize {
    distinct(addresses.into_iter().map(|address| address % CACHE_LINE)).len()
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
    let schedule = effort.schedule(cases.len(), round_ns, R::MOST_PROCESSES);
    let samples = take_rounds(rig, &visits, schedule, progress)?;
    // Small enough to survive a reader of JSON that has only doubles.
    let batch = RandomState::new().hash_one(()) >> 11;
    let measurement = |(index, (case, examination)): (usize, (&Case, Examination))| {
        let table = |field: fn(&Sample) -> f64| -> Vec<Vec<f64>> {
            let row = |samples: &Vec<Sample>| samples.iter().map(field).collect();
            samples[index].iter().map(row).collect()
        };
        let losses = table(|sample| sample.lost);
        Measurement {
            name: case.name.clone(),
            language: case.language().into(),
            source: case.source.clone(),
            parameters: case.parameters.clone(),
            items: case.items,
            samples: table(|sample| sample.ns_per_call),
            placements: rig.placements(index, &examination),
            processes: schedule.processes,
            batch,
            noise: Noise {
                busy: mean(&losses.concat()) > BUSY_LOSS,
                lost: mean(&medians(&losses)),
                gauge_ns: typical(&samples[index], schedule, |sample| sample.gauge_ns),
                slowed: 0.0,
            },
            evidence: examination.evidence,
            counters: typical_counts(&samples[index], schedule),
        }
    };
    Ok(cases
        .iter()
        .zip(examinations)
        .enumerate()
        .map(measurement)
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
            let sample = rig.sample(
                case,
                0,
                Visit {
                    warm_up: 0,
                    calls,
                    is_counted: false,
                },
            )?;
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
    Ok((
        Visit {
            warm_up,
            calls,
            is_counted: false,
        },
        ns_per_call,
    ))
}

/// Samples by case, placement and round.
fn take_rounds<R: Rig>(
    rig: &mut R,
    visits: &[Visit],
    schedule: Schedule,
    progress: &mut dyn FnMut(f64),
) -> Result<Vec<Vec<Vec<Sample>>>> {
    let mut random = Random(settings::seed());
    let mut samples = vec![vec![Vec::new(); OFFSETS.len()]; visits.len()];
    let rounds = schedule.rounds_in_each;
    let passes = OFFSETS.len() / R::PLACEMENTS_AT_ONCE * schedule.processes;
    // A placement's processes are far apart in time, so that a slow spell does not fall on both.
    for pass in 0..passes {
        let first = pass * R::PLACEMENTS_AT_ONCE % OFFSETS.len();
        let mut order: Vec<(usize, usize)> = (first..first + R::PLACEMENTS_AT_ONCE)
            .flat_map(|placement| (0..visits.len()).map(move |case| (case, placement)))
            .collect();
        for round in 1..=rounds {
            random.shuffle(&mut order);
            for &(case, placement) in &order {
                let visit = Visit {
                    is_counted: round == rounds,
                    ..visits[case]
                };
                samples[case][placement].push(rig.sample(case, placement, visit)?);
            }
            progress((pass * rounds + round) as f64 / (passes * rounds) as f64);
        }
    }
    Ok(samples)
}

fn typical_counts(samples: &[Vec<Sample>], schedule: Schedule) -> Option<Counters> {
    Some(Counters {
        cycles: typical(samples, schedule, |sample| Some(sample.counters?.cycles))?,
        branch_misses: typical(samples, schedule, |sample| {
            Some(sample.counters?.branch_misses)
        })?,
    })
}

/// A reading that is summed up as the time is. It must be known at every placement.
fn typical(
    samples: &[Vec<Sample>],
    schedule: Schedule,
    reading: fn(&Sample) -> Option<f64>,
) -> Option<f64> {
    let readings = |samples: &Vec<Sample>| Vec::from_iter(samples.iter().filter_map(reading));
    let table = Vec::from_iter(samples.iter().map(readings));
    (!table.iter().any(Vec::is_empty)).then(|| Series::new(&table, schedule.processes).estimate())
}
