//! How far a mean of medians may lie from the truth, at 95%. Nothing here reads a clock.
//!
//! Samples are not independent. A process, or one copy of a loop, may be slow throughout, and a slow
//! spell may last for many rounds. So the margin rests on how whole series and stretches differ.

use super::statistics::{mean, median};

/// Student's t at 95%, by degrees of freedom from 1. Four pairs of processes get no more than
/// three, since their noise is neither equal nor quite independent.
const STUDENT_T: [f64; 3] = [12.706, 4.303, 3.182];
/// A median's margin, in interquartile ranges, times the root of the number of samples.
const MEDIAN_MARGIN: f64 = 1.58;
/// The rounds are cut into this many stretches.
const STRETCHES: usize = 4;
/// The margin, in standard deviations of the stretches, for rounds that are unrelated and for rounds
/// that each follow the last. With the rest, these reach 90% in the sampler's simulations.
const UNRELATED_ROUNDS: f64 = 1.2;
const PERSISTENT_ROUNDS: f64 = 4.0;
/// Rounds with this correlation, from each to the next, count as wholly persistent.
const FULL_PERSISTENCE: f64 = 0.56;
/// Fewer rounds than this cannot show that they are unrelated.
const ROUNDS_TO_JUDGE: usize = 12;

/// Samples in series: each holds the rounds of one placement in one process.
pub(super) struct Series {
    /// By placement, and within that by process.
    all: Vec<Vec<f64>>,
    processes: usize,
}

impl Series {
    /// Divides each placement's rounds among its processes.
    pub fn new(placements: &[Vec<f64>], processes: usize) -> Self {
        let divides = |rounds: &Vec<f64>| rounds.len().checked_rem(processes) == Some(0);
        let processes = if placements.iter().all(divides) {
            processes.max(1)
        } else {
            1
        };
        let all =
            (placements.iter()).flat_map(|rounds| rounds.chunks((rounds.len() / processes).max(1)));
        Self {
            all: all.map(<[f64]>::to_vec).collect(),
            processes,
        }
    }

    pub fn medians(&self) -> Vec<f64> {
        super::statistics::medians(&self.all)
    }

    /// The mean of the series' medians.
    pub fn estimate(&self) -> f64 {
        mean(&self.medians())
    }

    /// The same for each placement.
    pub fn by_placement(&self) -> Vec<f64> {
        self.medians().chunks(self.processes).map(mean).collect()
    }

    /// The estimate's margin, as a share of it.
    pub fn margin(&self) -> f64 {
        self.absolute_margin() / self.estimate()
    }

    /// The quotient of the two estimates and its margin, from samples divided round by round, so
    /// that what slowed both cancels. `None` if the rounds do not match.
    pub fn paired_with(&self, other: &Self) -> Option<(f64, f64)> {
        let lengths = |series: &Self| Vec::from_iter(series.all.iter().map(Vec::len));
        if lengths(self) != lengths(other) {
            return None;
        }
        // A series counts in a mean of times by its size.
        let whole = other.estimate();
        let weights = Vec::from_iter(other.medians().iter().map(|median| median / whole));
        let table = |value: &dyn Fn(f64) -> f64| {
            let series = |((own, other), weight): ((&Vec<f64>, &Vec<f64>), &f64)| {
                let pairs = own.iter().zip(other);
                pairs
                    .map(|(own, other)| value(own / other) * weight)
                    .collect()
            };
            Self {
                all: self
                    .all
                    .iter()
                    .zip(&other.all)
                    .zip(&weights)
                    .map(series)
                    .collect(),
                processes: self.processes,
            }
        };
        let ratio = table(&|quotient| quotient).estimate();
        Some((
            ratio,
            table(&|quotient| quotient / ratio - 1.0).absolute_margin(),
        ))
    }

    fn absolute_margin(&self) -> f64 {
        // The series' medians show their own noise too, but so few may agree by chance.
        let of_series = self.between_series().max(self.within_series());
        if self.processes > 1 {
            // Series that were taken one after another have already shown any slow spell.
            return of_series;
        }
        of_series.hypot(self.between_stretches())
    }

    /// Only a second process tells a placement's own effect from luck. Without one, all counts.
    fn between_series(&self) -> f64 {
        let medians = self.medians();
        let alike = if self.processes > 1 {
            self.processes
        } else {
            medians.len()
        };
        let variances = Vec::from_iter(medians.chunks(alike).map(variance));
        let freedom = (medians.len() - variances.len()).clamp(1, STUDENT_T.len());
        STUDENT_T[freedom - 1] * (mean(&variances) / medians.len() as f64).sqrt()
    }

    fn within_series(&self) -> f64 {
        let squared_margin = |series: &Vec<f64>| {
            let mut sorted = series.clone();
            sorted.sort_by(f64::total_cmp);
            let (count, quarter) = (sorted.len(), sorted.len() / 4);
            let margin = MEDIAN_MARGIN * (sorted[count - 1 - quarter] - sorted[quarter]);
            // Two samples fewer make up, much as Student's t would, for a range taken from so few.
            margin.powi(2) / (count.max(3) - 2) as f64
        };
        self.all.iter().map(squared_margin).sum::<f64>().sqrt() / self.all.len() as f64
    }

    /// What slowed all the placements of a round alike, and so did not set the series apart.
    fn between_stretches(&self) -> f64 {
        let usual = self.medians();
        let rounds = self.all.iter().map(Vec::len).min().unwrap_or(0);
        let excess = |round: usize| {
            let series = self.all.iter().zip(&usual);
            median(&mut Vec::from_iter(
                series.map(|(series, usual)| series[round] - usual),
            ))
        };
        let excesses = Vec::from_iter((0..rounds).map(excess));
        let count = STRETCHES.min(rounds);
        let stretch = |index: usize| {
            median(&mut excesses[index * rounds / count..(index + 1) * rounds / count].to_vec())
        };
        let persistence = if rounds < ROUNDS_TO_JUDGE {
            1.0
        } else {
            (serial_correlation(&excesses) / FULL_PERSISTENCE).clamp(0.0, 1.0)
        };
        let deviations = UNRELATED_ROUNDS + (PERSISTENT_ROUNDS - UNRELATED_ROUNDS) * persistence;
        deviations * variance(&Vec::from_iter((0..count).map(stretch))).sqrt()
    }
}

/// That of a sample; zero for one value.
fn variance(values: &[f64]) -> f64 {
    let middle = mean(values);
    let squares: f64 = values.iter().map(|value| (value - middle).powi(2)).sum();
    squares / (values.len() as f64 - 1.0).max(1.0)
}

/// The correlation of each value with the next; zero if they are all equal.
fn serial_correlation(values: &[f64]) -> f64 {
    let middle = mean(values);
    let products = values
        .windows(2)
        .map(|pair| (pair[0] - middle) * (pair[1] - middle));
    let squares = variance(values) * (values.len() - 1) as f64;
    products.sum::<f64>() / squares.max(f64::MIN_POSITIVE)
}
