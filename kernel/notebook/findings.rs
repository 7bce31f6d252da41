//! The results among everything that a notebook showed.

use dispatch_lab::display::Artifact;
use dispatch_lab::lesson::{Claim, Verdict};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct Findings {
    /// The last evaluation of each claim.
    pub claims: Vec<Claim>,
    pub inspections: Vec<Inspection>,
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
            Artifact::Lesson(view) => view.claims().iter().for_each(|claim| self.add_claim(claim)),
            Artifact::Timing(_) => {}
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

    fn add_claim(&mut self, claim: &Claim) {
        match self.claims.iter_mut().find(|known| known.id == claim.id) {
            Some(known) => known.clone_from(claim),
            None => self.claims.push(claim.clone()),
        }
    }
}
