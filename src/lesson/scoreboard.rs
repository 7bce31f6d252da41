//! Every claim that this process has checked.

use super::{Claim, Verdict, View};
use crate::display::{Artifact, Show};
use serde::{Deserialize, Serialize};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Claims in the order in which each was first checked, with their latest verdicts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scoreboard {
    /// One claim for each id.
    pub claims: Vec<Claim>,
}

impl Scoreboard {
    /// How many claims have this verdict.
    pub fn count(&self, verdict: Verdict) -> usize {
        let claims = self.claims.iter();
        claims.filter(|claim| claim.verdict == verdict).count()
    }
}

impl Show for Scoreboard {
    fn artifact(&self) -> Artifact {
        Artifact::Lesson(View::Scoreboard(self.clone()))
    }
}

/// Every claim checked so far. In a notebook, that is since the kernel started.
///
/// ```
/// use dispatch_lab::lesson::{Claim, Verdict, scoreboard};
///
/// Claim::language("E1.unit", "The unit type takes a byte").equals(1, size_of::<()>());
/// Claim::language("E1.unit", "The unit type takes no room").equals(0, size_of::<()>());
/// assert_eq!(scoreboard().claims.len(), 1);
/// assert_eq!(scoreboard().count(Verdict::Holds), 1);
/// ```
pub fn scoreboard() -> Scoreboard {
    Scoreboard {
        claims: checked().clone(),
    }
}

pub(super) fn record(claim: Claim) {
    let mut claims = checked();
    match claims.iter_mut().find(|earlier| earlier.id == claim.id) {
        Some(earlier) => *earlier = claim,
        None => claims.push(claim),
    }
}

fn checked() -> MutexGuard<'static, Vec<Claim>> {
    static CHECKED: Mutex<Vec<Claim>> = Mutex::new(Vec::new());
    CHECKED.lock().unwrap_or_else(PoisonError::into_inner)
}
