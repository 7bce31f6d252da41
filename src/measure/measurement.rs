//! The samples of one case, and what they say.

use super::statistics::extent;
use super::uncertainty::Series;
use super::{Counters, Evidence, Interval, OFFSETS, Ratio};
use serde::{Deserialize, Deserializer, Serialize, de};

/// What no number of rounds reveals, since it is the same in all of them: where the data and the
/// code happen to lie in this process. It is one more error, of this share of a time.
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
    #[serde(deserialize_with = "stored_samples")]
    pub samples: Vec<Vec<f64>>,
    /// How many of the placements differed, going by the addresses of the code that ran.
    #[serde(default = "all_placements")]
    pub placements: usize,
    /// How many processes shared each placement's rounds, one after another and equally.
    #[serde(default = "one_process")]
    pub processes: usize,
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
    /// Nanoseconds for a fixed loop that was timed after each sample, to gauge the core's speed.
    #[serde(default)]
    pub gauge_ns: Option<f64>,
    /// The share by which that loop was slower than in the best recent timing; 0 up to a tenth.
    #[serde(default)]
    pub slowed: f64,
}

impl Measurement {
    /// Nanoseconds for one call: the median of each placement in each process, averaged.
    pub fn median_ns(&self) -> f64 {
        self.series().estimate()
    }

    /// Nanoseconds for one item, or for one call if the case declared no items.
    pub fn time(&self) -> Interval {
        let estimate = self.per_item(self.median_ns());
        Interval::around(estimate, self.margin())
            .widened(self.noise.taken())
            .or_times(1.0 / (1.0 + self.noise.slowed))
    }

    /// The least and the greatest of the placements' medians, in the unit of [`time`](Self::time).
    pub fn placement_range(&self) -> (f64, f64) {
        let times = self.series().by_placement().into_iter();
        extent(times.map(|time| self.per_item(time))).into()
    }

    /// This case's [`time`](Self::time) over `other`'s. If they were timed in the same rounds,
    /// whatever slowed both alike does not widen the interval.
    pub fn ratio_to(&self, other: &Self) -> Ratio {
        let per_call = self.median_ns() / other.median_ns();
        let estimate = self.per_item(per_call) / other.per_item(1.0);
        let is_paired = self.batch == other.batch;
        let paired = is_paired.then(|| self.series().paired_with(&other.series()));
        let interval = if let Some((ratio, margin)) = paired.flatten() {
            // The paired rounds place the ratio better than two medians do, so the interval is theirs.
            let margin = margin.hypot(self.noise.allowance() + other.noise.allowance());
            let Interval { low, high, .. } = Interval::around(estimate * ratio / per_call, margin);
            Interval {
                estimate,
                low: low.min(estimate),
                high: high.max(estimate),
            }
        } else {
            Interval::around(estimate, self.margin().hypot(other.margin()))
                .widened(DRIFT)
                .or_times(1.0 / self.noise.slowness_against(other.noise))
        };
        interval
            .widened(self.noise.taken() + other.noise.taken())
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

    fn series(&self) -> Series {
        Series::new(&self.samples, self.processes)
    }

    fn margin(&self) -> f64 {
        self.series().margin().hypot(self.noise.allowance())
    }
}

impl Noise {
    /// How many times as slowly the core ran as in `other`'s timing; 1 if that is unknown.
    pub fn slowness_against(self, other: Self) -> f64 {
        (self.gauge_ns.zip(other.gauge_ns)).map_or(1.0, |(own, other)| own / other)
    }

    fn allowance(self) -> f64 {
        if self.busy { BUSY_ALLOWANCE } else { ALLOWANCE }
    }

    /// What other work took, as a share of what the case did.
    fn taken(self) -> f64 {
        self.lost / (1.0 - self.lost).max(0.01)
    }
}

fn stored_samples<'a, D: Deserializer<'a>>(stored: D) -> Result<Vec<Vec<f64>>, D::Error> {
    let samples = Vec::<Vec<f64>>::deserialize(stored)?;
    if samples.is_empty() || samples.iter().any(Vec::is_empty) {
        return Err(de::Error::custom("a timed case lacks samples"));
    }
    Ok(samples)
}

fn all_placements() -> usize {
    OFFSETS.len()
}

fn one_process() -> usize {
    1
}
