//! Verdicts from the interval of a ratio of times.

use super::{Claim, Statement, Verdict};
use crate::measure::Ratio;
use crate::measure::statistics::three_figures;
use std::fmt::Display;
use std::ops::{Bound, RangeBounds};

/// A difference smaller than this does not count as faster or slower, however sure it is.
const LEAST_DIFFERENCE: f64 = 0.02;
/// Times within this fraction of each other count as the same.
const SAME_WITHIN: f64 = 0.05;

/// A claim about time that awaits a ratio: its subject's time over that of a reference.
///
/// It holds if the ratio's whole interval lies within what is stated, does not hold if the whole
/// interval lies outside, and is inconclusive otherwise.
///
/// ```
/// use dispatch_lab::lesson::{Claim, Verdict};
/// use dispatch_lab::measure::Ratio;
///
/// let noisy = Ratio { estimate: 0.9, low: 0.7, high: 1.1 };
/// let claim = Claim::measurement("T9.faster", "The template is faster").faster(noisy);
/// assert_eq!(claim.verdict, Verdict::Inconclusive);
/// ```
#[derive(Clone, Debug)]
#[must_use = "a measurement is not checked until it is given a ratio"]
pub struct Measurement(pub(super) Statement);

impl Measurement {
    /// The subject takes at least 2% less time.
    pub fn faster(self, ratio: Ratio) -> Claim {
        self.ratio_within(..=1.0 - LEAST_DIFFERENCE, ratio)
    }

    /// The subject takes at least 2% more time.
    pub fn slower(self, ratio: Ratio) -> Claim {
        self.ratio_within(1.0 + LEAST_DIFFERENCE.., ratio)
    }

    /// The subject takes at most 5% more time.
    pub fn no_slower(self, ratio: Ratio) -> Claim {
        self.ratio_within(..=1.0 + SAME_WITHIN, ratio)
    }

    /// The two times are within 5% of each other.
    pub fn same(self, ratio: Ratio) -> Claim {
        self.ratio_within(1.0 - SAME_WITHIN..=1.0 + SAME_WITHIN, ratio)
    }

    /// The ratio lies in `stated`, which may be open at either end.
    pub fn ratio_within(self, stated: impl RangeBounds<f64>, ratio: Ratio) -> Claim {
        let (least, most) = (limit(stated.start_bound()), limit(stated.end_bound()));
        let verdict = if stated.contains(&ratio.low) && stated.contains(&ratio.high) {
            Verdict::Holds
        } else if least.is_some_and(|least| ratio.high < least)
            || most.is_some_and(|most| ratio.low > most)
        {
            Verdict::DoesNotHold
        } else {
            Verdict::Inconclusive
        };
        let times = |ratio| format!("{}×", three_figures(ratio));
        let stated = match (least.map(times), most.map(times)) {
            (Some(least), Some(most)) => format!("{least} to {most}"),
            (Some(least), None) => format!("at least {least}"),
            (None, Some(most)) => format!("at most {most}"),
            (None, None) => "any ratio".into(),
        };
        self.0.conclude(stated, ratio.to_string(), verdict)
    }

    /// Records that no ratio could be had, and why.
    pub fn inconclusive(self, reason: impl Display) -> Claim {
        self.0.inconclusive(reason)
    }
}

fn limit(bound: Bound<&f64>) -> Option<f64> {
    match bound {
        Bound::Included(&value) | Bound::Excluded(&value) => Some(value),
        Bound::Unbounded => None,
    }
}
