//! Claims checked against live data, exercises, and tables of results.
//!
//! A [`Claim`] sets a statement beside what was observed and gives a [`Verdict`]; [`scoreboard`]
//! collects every claim that this process has checked. [`predict`] compares a reader's guess with
//! a live value, and a [`Table`] shows any rows.

mod claim;
mod exercise;
mod measurement;
mod printed;
mod scoreboard;
mod table;

pub use claim::{Claim, Kind, Statement, Verdict};
pub use exercise::{Attempt, Prediction, predict};
pub use measurement::Measurement;
pub use scoreboard::{Scoreboard, scoreboard};
pub use table::{Row, Table};

use crate::display::{Artifact, Show};
use serde::{Deserialize, Serialize};

/// What this module can show.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum View {
    /// Claims, each with its evidence.
    Claims(Vec<Claim>),
    /// Every claim so far, with totals.
    Scoreboard(Scoreboard),
    /// A reader's answers.
    Predictions(Vec<Prediction>),
    /// Any rows.
    Table(Table),
}

impl View {
    /// The claims in this view, if it has any.
    pub fn claims(&self) -> &[Claim] {
        match self {
            Self::Claims(claims) | Self::Scoreboard(Scoreboard { claims }) => claims,
            Self::Predictions(_) | Self::Table(_) => &[],
        }
    }

    /// The predictions in this view, if it has any.
    pub fn predictions(&self) -> &[Prediction] {
        match self {
            Self::Predictions(predictions) => predictions,
            Self::Claims(_) | Self::Scoreboard(_) | Self::Table(_) => &[],
        }
    }
}

/// Lets one item, an array of them or a `Vec` of them show as the same view.
macro_rules! show_one_or_many {
    ($item:ty, $view:path) => {
        impl Show for $item {
            fn artifact(&self) -> Artifact {
                std::slice::from_ref(self).artifact()
            }
        }

        impl Show for [$item] {
            fn artifact(&self) -> Artifact {
                Artifact::Lesson($view(self.to_vec()))
            }
        }

        impl<const N: usize> Show for [$item; N] {
            fn artifact(&self) -> Artifact {
                self.as_slice().artifact()
            }
        }

        impl Show for Vec<$item> {
            fn artifact(&self) -> Artifact {
                self.as_slice().artifact()
            }
        }
    };
}

show_one_or_many!(Claim, View::Claims);
show_one_or_many!(Prediction, View::Predictions);

/// This module's part of the crate's prelude.
pub mod prelude {
    pub use super::{Claim, Table, Verdict, predict, scoreboard};
}
