//! What a reader must know before believing a report.

use super::lists::{distinct, quoted};
use super::{Evidence, LONG_SHUFFLE, Measurement, OFFSETS, Placement, Report};
use crate::flags::{has_rust_lto, opt_level};

/// A branch predictor may learn much of a repeated sequence that is shorter than this.
const LEARNABLE_ITEMS: u64 = LONG_SHUFFLE as u64 / 4;

impl Report {
    /// Warnings about these timings, and then how they were taken. Tables show them.
    pub fn notes(&self) -> Vec<String> {
        let stepped = |test: fn(&Measurement, &Evidence) -> bool| {
            self.names_where(&|case| {
                case.evidence
                    .as_ref()
                    .is_some_and(|evidence| test(case, evidence))
            })
        };
        let slowed = self
            .cases
            .iter()
            .map(|case| case.noise.slowed)
            .fold(0.0, f64::max);
        let notes = [
            stepped(|_, evidence| evidence.optimised_away).map(|names| {
                format!(
                    "Optimised away: {names}. Too few instructions ran to do the work, so the time is \
                     mostly that of the timing loop. Return the result, and hide the inputs with \
                     `black_box` (in C++, `opaque`)."
                )
            }),
            (self.names_where(&|case| opt_level(flags(case)) == Some("0")))
                .map(|names| format!("Not optimised: {names}. Such times do not rank designs.")),
            (self.names_where(&|case| has_rust_lto(flags(case)))).map(|names| {
                format!("Without LTO: {names}. A Rust file is timed as a library, on which `-Clto` has no effect.")
            }),
            self.cases.iter().any(|case| case.noise.busy).then(|| {
                "The machine was busy, so the intervals are wider and times may be longer.".into()
            }),
            (slowed > 0.0).then(|| {
                format!(
                    "The core took up to {:.0}% longer over a fixed loop than in a recent timing, so \
                     the intervals of times reach that much lower.",
                    slowed * 100.0
                )
            }),
            stepped(is_learnable).map(|names| {
                format!(
                    "Short sequence: {names}. A branch predictor can learn the order of so few types, \
                     even a shuffled one; `LONG_SHUFFLE` items defeat it."
                )
            }),
            (self.names_where(&|case| case.evidence.is_none())).map(|names| {
                format!("Not stepped: {names}. Nothing checked that the work or the dispatch took place.")
            }),
            stepped(|_, evidence| evidence.partial).map(|_| {
                "Partial counts are for the start of one call; a larger `window` steps all of it.".into()
            }),
        ];
        notes
            .into_iter()
            .flatten()
            .chain(self.placement_notes())
            .collect()
    }

    /// One for each number of distinct placements, which names its cases unless they are all.
    fn placement_notes(&self) -> Vec<String> {
        if self.placement == Placement::Fixed && self.cases.iter().all(|it| it.source.is_none()) {
            return vec![
                "Times are for 1 placement: loops have no padding on this processor.".into(),
            ];
        }
        let counts = distinct(self.cases.iter().map(|case| case.placements));
        let note = |&count: &usize| {
            let has_count = |case: &Measurement| case.placements == count;
            let times = match self.names_where(&has_count).filter(|_| counts.len() > 1) {
                Some(names) => format!("The times of {names}"),
                None => "Times".into(),
            };
            let tried = OFFSETS.len();
            if count < tried {
                let noun = if count == 1 {
                    "placement"
                } else {
                    "placements"
                };
                format!(
                    "{times} are for only {count} distinct {noun}: some of the code is aligned to \
                     more than 16 bytes, or lies where padding does not move it."
                )
            } else if self.placement == Placement::Relinked {
                format!(
                    "{times} average {count} placements of all the code, relinked so that callees move too."
                )
            } else {
                let unmoved =
                    self.names_where(&|case| has_count(case) && is_mostly_in_callees(case));
                let unmoved = unmoved.map(|names| format!(", and they are nearly all of {names}"));
                format!(
                    "{times} average {count} placements of the timing loop and what is inlined into it; \
                     callees did not move{}.",
                    unmoved.unwrap_or_default()
                )
            }
        };
        counts.iter().map(note).collect()
    }

    pub(crate) fn names_where(&self, test: &dyn Fn(&Measurement) -> bool) -> Option<String> {
        let cases = self.cases.iter().filter(|case| test(case));
        Some(quoted(cases.map(|case| self.full_name(case)))).filter(|names| !names.is_empty())
    }
}

fn is_mostly_in_callees(case: &Measurement) -> bool {
    let evidence = case.evidence.as_ref().filter(|_| case.source.is_none());
    evidence.is_some_and(|evidence| evidence.in_callees * 10 > evidence.instructions * 9)
}

fn flags(case: &Measurement) -> &[String] {
    case.source.as_ref().map_or(&[], |source| &source.flags)
}

/// Whoever sweeps the order or the length has chosen it, and needs no warning.
fn is_learnable(case: &Measurement, evidence: &Evidence) -> bool {
    evidence.targets > 1 && case.parameters.is_empty() && case.items.unwrap_or(1) < LEARNABLE_ITEMS
}
