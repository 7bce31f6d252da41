//! The samples of one case, and what they say.

use super::statistics::{extent, mean, medians, paces};
use super::{Counters, Evidence, Interval, Ratio};
use serde::{Deserialize, Serialize};

/// What no number of rounds reveals, since it is the same in all of them: where the data and the
/// code happen to lie in this process. Each end of a time's interval moves out by this share.
const ALLOWANCE: f64 = 0.005;
/// The same on a busy machine, whose cores share caches and often execution units.
const BUSY_ALLOWANCE: f64 = 0.01;
/// How far the machine's speed may drift between cases that were not timed in the same rounds.
const DRIFT: f64 = 0.03;

/// One case at one combination of parameter values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    /// The name that the case was given.
    pub name: String,
    /// `C++` or `Rust`.
    pub language: String,
    /// The file that declared it, if one did.
    pub source: Option<Origin>,
    /// The name and value of each parameter.
    pub parameters: Vec<(String, String)>,
    /// How many items one call handles, if the case said.
    pub items: Option<u64>,
    /// Nanoseconds for one call, by placement and then by round.
    pub samples: Vec<Vec<f64>>,
    /// Equal for cases that were timed in the same rounds, and different in every run.
    pub batch: u64,
    /// How much else the machine was doing.
    pub noise: Noise,
    /// What stepping the case showed, where code can be stepped.
    pub evidence: Option<Evidence>,
    /// Hardware counts, where the machine has them.
    pub counters: Option<Counters>,
}

/// The file that declared a case, and how it was compiled.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Origin {
    /// The file's name.
    pub file: String,
    /// The compiler and its version.
    pub compiler: String,
    /// The flags, defaults included.
    pub flags: Vec<String>,
}

/// How much else the machine was doing during a timing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Noise {
    /// Whether other work kept the other cores busy, or took time on this one.
    pub busy: bool,
    /// The share of the median sample that other work took.
    pub lost: f64,
}

impl Measurement {
    /// Nanoseconds for one call: each placement's median, averaged.
    pub fn median_ns(&self) -> f64 {
        mean(&medians(&self.samples))
    }

    /// Nanoseconds for one item, or for one call if the case declared no items.
    pub fn time(&self) -> Interval {
        let estimate = self.per_item(self.median_ns());
        Interval::around(estimate, paces(&self.samples)).widened(self.noise.allowance())
    }

    /// The least and the greatest of the placements' medians, in the unit of [`time`](Self::time).
    pub fn placement_range(&self) -> (f64, f64) {
        let times = medians(&self.samples).into_iter();
        extent(times.map(|time| self.per_item(time))).into()
    }

    /// This case's [`time`](Self::time) over `other`'s. If they were timed in the same rounds,
    /// whatever slowed both alike does not widen the interval.
    pub fn ratio_to(&self, other: &Self) -> Ratio {
        let unpaired = self.time().over(other.time());
        if self.batch != other.batch {
            return unpaired.widened(DRIFT).into();
        }
        let pairs = paces(&self.samples).into_iter().zip(paces(&other.samples));
        let paired = Interval::around(
            unpaired.estimate,
            pairs.map(|(own, other)| own / other).collect(),
        );
        paired
            .widened(self.noise.allowance() + other.noise.allowance())
            .into()
    }

    /// The value of the parameter called `name`, if the case has one.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        let pair = self.parameters.iter().find(|(own, _)| own == name);
        pair.map(|(_, value)| value.as_str())
    }

    /// A figure for one call, as a figure for one item.
    pub fn per_item(&self, per_call: f64) -> f64 {
        per_call / self.items.unwrap_or(1) as f64
    }

    pub(crate) fn file(&self) -> Option<&str> {
        self.source.as_ref().map(|source| source.file.as_str())
    }
}

impl Noise {
    fn allowance(self) -> f64 {
        let unseen = if self.busy { BUSY_ALLOWANCE } else { ALLOWANCE };
        unseen + self.lost / (1.0 - self.lost).max(0.01)
    }
}
