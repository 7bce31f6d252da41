//! Medians and intervals. Nothing here reads a clock.

use serde::{Deserialize, Serialize};
use std::fmt;

/// A time in nanoseconds, with its 95% interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    /// The median.
    pub estimate: f64,
    /// The interval's lower end.
    pub low: f64,
    /// The interval's upper end.
    pub high: f64,
}

/// One time divided by another, with its 95% interval.
///
/// ```
/// let ratio = dispatch_lab::measure::Ratio { estimate: 1.004, low: 0.99, high: 1.02 };
/// assert_eq!(ratio.to_string(), "1.00× (0.990 to 1.02), a tie");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ratio {
    /// The ratio of the two medians.
    pub estimate: f64,
    /// The interval's lower end.
    pub low: f64,
    /// The interval's upper end.
    pub high: f64,
}

impl Ratio {
    /// Whether the interval holds 1, so that neither case is shown to be faster.
    pub fn is_tie(&self) -> bool {
        !self.is_slower() && !self.is_faster()
    }

    /// Whether the whole interval is above 1.
    pub fn is_slower(&self) -> bool {
        self.low > 1.0
    }

    /// Whether the whole interval is below 1.
    pub fn is_faster(&self) -> bool {
        self.high < 1.0
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let [estimate, low, high] = [self.estimate, self.low, self.high].map(three_figures);
        let tie = if self.is_tie() { ", a tie" } else { "" };
        // This honours a width. Unlike `pad`, it does not cut the text to a precision.
        formatter.pad_integral(true, "", &format!("{estimate}× ({low} to {high}){tie}"))
    }
}

impl From<Interval> for Ratio {
    fn from(
        Interval {
            estimate,
            low,
            high,
        }: Interval,
    ) -> Self {
        Self {
            estimate,
            low,
            high,
        }
    }
}

impl From<Ratio> for Interval {
    fn from(
        Ratio {
            estimate,
            low,
            high,
        }: Ratio,
    ) -> Self {
        Self {
            estimate,
            low,
            high,
        }
    }
}

impl Interval {
    /// `estimate`, with ends that are `margin` from it on a scale of natural logarithms.
    pub(super) fn around(estimate: f64, margin: f64) -> Self {
        Self {
            estimate,
            low: estimate / margin.exp(),
            high: estimate * margin.exp(),
        }
    }

    /// The interval, reaching as far as it would if the estimate were `factor` times as large.
    pub(super) fn or_times(self, factor: f64) -> Self {
        Self {
            estimate: self.estimate,
            low: self.low * factor.min(1.0),
            high: self.high * factor.max(1.0),
        }
    }

    /// Each end moved outwards by a `share` of itself.
    pub(super) fn widened(self, share: f64) -> Self {
        Self {
            estimate: self.estimate,
            low: self.low / (1.0 + share),
            high: self.high * (1.0 + share),
        }
    }
}

/// Sorts `values`, which must not be empty, and returns their median.
pub(crate) fn median(values: &mut [f64]) -> f64 {
    values.sort_by(f64::total_cmp);
    f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2])
}

/// The median of each placement, from values by placement and then by round.
pub(super) fn medians(placements: &[Vec<f64>]) -> Vec<f64> {
    placements
        .iter()
        .map(|values| median(&mut values.clone()))
        .collect()
}

pub(super) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The least and the greatest of `values`.
pub(crate) fn extent(values: impl IntoIterator<Item = f64>) -> [f64; 2] {
    let widen = |[low, high]: [f64; 2], value: f64| [low.min(value), high.max(value)];
    values
        .into_iter()
        .fold([f64::INFINITY, f64::NEG_INFINITY], widen)
}

/// A positive number to three significant figures, or to the unit if it has more digits than that.
pub(crate) fn three_figures(value: f64) -> String {
    // The factor rounds 9.996 up before its digits are counted.
    let digits = (value * 1.0005).log10().floor().clamp(-9.0, 2.0);
    format!("{value:.*}", (2.0 - digits) as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_figures() {
        let written = [0.012345, 0.9996, 1.234, 9.996, 123.4, 12345.6].map(three_figures);
        assert_eq!(written, ["0.0123", "1.00", "1.23", "10.0", "123", "12346"]);
    }
}
