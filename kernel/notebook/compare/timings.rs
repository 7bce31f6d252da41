//! Which timings moved between two runs, by more than noise and drift would explain.

use super::Section;
use super::pairing::{Keyed, Pair};
use crate::notebook::results::NotebookResult;
use dispatch_lab::measure::{Interval, Measurement, Noise, Report};

/// A machine's speed drifts between runs. That cancels in a ratio but not in a time, so a time must
/// move by this many effect sizes.
pub const TIME_FACTOR: f64 = 2.0;

/// The chance that noise puts anything at all on the list.
const FALSE_ALARM_RATE: f64 = 0.05;

/// A ratio or a time.
pub struct Estimate {
    is_ratio: bool,
    median: Interval,
    /// The same from the fastest samples. A neighbour on the processor can slow most of a case's
    /// samples without being noticed, but seldom all of them.
    best: f64,
    noise: Noise,
}

/// Each case's ratio to its baseline, or its time if it has no baseline but itself.
pub fn estimates(notebook: &NotebookResult) -> Keyed<Estimate> {
    let fastest = |case: &Measurement| {
        let samples = case.samples.iter().flatten().copied();
        case.per_item(samples.fold(f64::INFINITY, f64::min))
    };
    let estimate = |(report, case): (&Report, &Measurement)| {
        let baseline = (report.baseline_of(case)).filter(|baseline| *baseline != case);
        let time = || {
            // The two runs' speeds are compared directly, so neither needs its own best.
            let mut case = case.clone();
            case.noise.slowed = 0.0;
            case.time()
        };
        let estimate = Estimate {
            is_ratio: baseline.is_some(),
            median: baseline.map_or_else(time, |it| case.ratio_to(it).into()),
            best: fastest(case) / baseline.map_or(1.0, fastest),
            noise: case.noise,
        };
        let divisor = baseline.map_or_else(String::new, |it| format!(" / {}", it.name));
        (name(report, case) + &divisor, estimate)
    };
    cases(notebook).map(estimate).collect()
}

/// What stepping each case counted.
pub fn counts(notebook: &NotebookResult) -> Keyed<String> {
    let counted = |(report, case): (&Report, &Measurement)| {
        let evidence = case.evidence.as_ref()?;
        let text = format!(
            "instructions {}, loads {}, indirect calls {}, allocations {}{}",
            evidence.instructions,
            evidence.loads,
            evidence.indirect_calls,
            evidence.allocations,
            if evidence.partial { " (partial)" } else { "" }
        );
        Some((name(report, case), text))
    };
    cases(notebook).filter_map(counted).collect()
}

/// `effect` is a fraction, such as 0.1.
pub fn compare(pairs: &[Pair<Estimate>], effect: f64) -> Section {
    let widening =
        critical_value(FALSE_ALARM_RATE / pairs.len().max(1) as f64) / critical_value(0.05);
    let difference = |pair: &Pair<Estimate>| {
        let [Some(first), Some(second)] = &pair.sides else {
            return Some(pair.absence());
        };
        has_moved(first, second, effect, widening).then(|| {
            let change = (second.median.estimate / first.median.estimate - 1.0) * 100.0;
            format!("{}: {first} -> {second} ({change:+.0}%)", pair.key)
        })
    };
    Section {
        title: "Timings",
        compared: pairs.len(),
        differences: pairs.iter().filter_map(difference).collect(),
        is_result: true,
    }
}

/// An interval that reaches zero has no bound on this scale, and so shows no move.
fn has_moved(first: &Estimate, second: &Estimate, effect: f64, widening: f64) -> bool {
    let (lower, upper) = if first.median.estimate < second.median.estimate {
        (first, second)
    } else {
        (second, first)
    };
    let factor = if first.is_ratio {
        1.0 + effect
    } else {
        (1.0 + effect * TIME_FACTOR) * upper.noise.slowness_against(lower.noise).max(1.0)
    };
    let (below, above) = (lower.median, upper.median);
    let margin = ((below.high / below.estimate).ln()).hypot((above.estimate / above.low).ln());
    (above.estimate / below.estimate).ln() > factor.ln() + widening * margin
        && upper.best > lower.best * factor
}

/// The distance from zero that a standard normal value exceeds with this `chance`.
fn critical_value(chance: f64) -> f64 {
    // SAFETY: this is the signature of erfc in the C library, where it is defined for every value.
    unsafe extern "C" {
        safe fn erfc(x: f64) -> f64;
    }
    let (mut low, mut high) = (0.0, 40.0);
    while high - low > 1e-6 {
        let middle = f64::midpoint(low, high);
        match erfc(middle / std::f64::consts::SQRT_2) > chance {
            true => low = middle,
            false => high = middle,
        }
    }
    low
}

fn cases(notebook: &NotebookResult) -> impl Iterator<Item = (&Report, &Measurement)> {
    let reports = notebook
        .findings
        .timings
        .iter()
        .map(|timing| &timing.report);
    reports.flat_map(|report| report.cases.iter().map(move |case| (report, case)))
}

fn name(report: &Report, case: &Measurement) -> String {
    let file = case.source.as_ref().map_or("", |origin| &origin.file);
    let parameters = case
        .parameters
        .iter()
        .map(|(name, value)| format!("{name}={value}"));
    let mut parts = vec![report.title.clone(), file.into()];
    parts.extend(parameters.chain([case.name.clone()]));
    parts.retain(|part| !part.is_empty());
    parts.join(", ")
}

impl std::fmt::Display for Estimate {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Interval {
            estimate: value,
            low,
            high,
        } = self.median;
        let unit = if self.is_ratio { "×" } else { " ns" };
        let places = (2.0 - value.log10().floor()).clamp(0.0, 9.0) as usize;
        write!(
            formatter,
            "{value:.places$}{unit} [{low:.places$}, {high:.places$}]"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn estimate(is_ratio: bool, value: f64, noise: f64) -> Estimate {
        let median = Interval {
            estimate: value,
            low: value / (1.0 + noise),
            high: value * (1.0 + noise),
        };
        Estimate {
            is_ratio,
            median,
            best: value,
            noise: Noise::default(),
        }
    }

    /// Whether a move from 1 to `value` is listed, among `count` timings that are good to `noise`.
    fn is_listed(is_ratio: bool, value: f64, noise: f64, count: usize) -> bool {
        let pair = |index| Pair {
            key: String::new(),
            sides: [1.0, if index == 0 { value } else { 1.0 }]
                .map(|it| Some(estimate(is_ratio, it, noise))),
        };
        let pairs: Vec<_> = (0..count).map(pair).collect();
        !compare(&pairs, 0.1).differences.is_empty()
    }

    #[test]
    fn a_precise_move_is_listed_only_past_the_effect_size() {
        assert!(!is_listed(true, 1.09, 0.0001, 1));
        assert!(is_listed(true, 1.11, 0.0001, 1));
        assert!(is_listed(true, 1.0 / 1.11, 0.0001, 1));
        assert!(!is_listed(false, 1.19, 0.0001, 1));
        assert!(is_listed(false, 1.21, 0.0001, 1));
    }

    #[test]
    fn noise_and_the_number_compared_both_raise_the_bar() {
        assert!(is_listed(true, 1.2, 0.05, 1));
        assert!(!is_listed(true, 1.2, 0.1, 1));
        assert!(!is_listed(true, 1.2, 0.05, 100));
    }

    #[test]
    fn a_slowdown_that_spared_the_fastest_samples_is_not_a_move() {
        let (before, mut after) = (estimate(true, 1.0, 0.01), estimate(true, 1.5, 0.01));
        assert!(has_moved(&before, &after, 0.1, 1.0));
        after.best = 1.02;
        assert!(!has_moved(&before, &after, 0.1, 1.0));
    }

    #[test]
    fn a_time_that_followed_the_speed_of_the_core_is_not_a_move() {
        let moved = |is_ratio, value, gauge_ns| {
            let [mut before, mut after] = [1.0, value].map(|it| estimate(is_ratio, it, 0.01));
            (before.noise.gauge_ns, after.noise.gauge_ns) = (Some(1000.0), Some(gauge_ns));
            has_moved(&before, &after, 0.1, 1.0)
        };
        assert!(!moved(false, 1.55, 1500.0) && !moved(false, 0.6, 650.0));
        assert!(moved(false, 1.55, 1000.0) && moved(false, 1.55, 700.0));
        assert!(moved(false, 2.5, 1500.0) && moved(true, 1.55, 1500.0));
    }

    #[test]
    fn critical_values_are_those_of_the_tables() {
        assert!((critical_value(0.05) - 1.960).abs() < 0.001);
        assert!((critical_value(0.001) - 3.291).abs() < 0.001);
    }
}
