//! The results among everything that a notebook showed.

use dispatch_lab::display::Artifact;
use dispatch_lab::lesson::{Claim, Prediction, Verdict};
use dispatch_lab::measure::{Measurement, Report};
use serde::{Deserialize, Serialize};
use std::collections::HashSet;

#[derive(Default, Serialize, Deserialize)]
pub struct Findings {
    /// The last evaluation of each claim.
    pub claims: Vec<Claim>,
    #[serde(default)]
    pub predictions: Vec<Predicted>,
    pub timings: Vec<Timing>,
    pub inspections: Vec<Inspection>,
    #[serde(skip)]
    timed: HashSet<String>,
}

/// A question of an exercise or of its solution, and how the guess fared.
#[derive(Serialize, Deserialize)]
pub struct Predicted {
    pub cell: usize,
    #[serde(flatten)]
    pub prediction: Prediction,
}

/// Timed cases with their raw samples. A case is kept once, however often it is drawn.
#[derive(Serialize, Deserialize)]
pub struct Timing {
    pub cell: usize,
    pub report: Report,
}

/// Assembly, a stepped call, layouts or method tables.
#[derive(Serialize, Deserialize)]
pub struct Inspection {
    pub cell: usize,
    pub data: Artifact,
}

impl Findings {
    pub fn add(&mut self, cell: usize, artifact: Artifact) {
        match artifact {
            Artifact::Lesson(view) => {
                view.claims().iter().for_each(|claim| self.add_claim(claim));
                let predictions = view.predictions().iter().cloned();
                self.predictions
                    .extend(predictions.map(|prediction| Predicted { cell, prediction }));
            }
            Artifact::Timing(view) => view
                .report()
                .into_iter()
                .for_each(|report| self.add_report(cell, report)),
            data => self.inspections.push(Inspection { cell, data }),
        }
    }

    /// How many claims got each verdict, if there are any claims.
    pub fn verdicts(&self) -> Option<String> {
        let tally = |verdict| {
            let claims = self.claims.iter();
            let count = claims.filter(|claim| claim.verdict == verdict).count();
            (count > 0).then(|| format!("{verdict}: {count}"))
        };
        let tallies: Vec<String> = Verdict::ALL.into_iter().filter_map(tally).collect();
        (!tallies.is_empty()).then(|| tallies.join(", "))
    }

    fn add_report(&mut self, cell: usize, report: &Report) {
        let identity = |case: &Measurement| {
            format!(
                "{:?}",
                (case.batch, &case.name, &case.source, &case.parameters)
            )
        };
        let mut report = report.clone();
        report
            .cases
            .retain(|case| self.timed.insert(identity(case)));
        if !report.cases.is_empty() {
            self.timings.push(Timing { cell, report });
        }
    }

    fn add_claim(&mut self, claim: &Claim) {
        match self.claims.iter_mut().find(|known| known.id == claim.id) {
            Some(known) => known.clone_from(claim),
            None => self.claims.push(claim.clone()),
        }
    }
}
