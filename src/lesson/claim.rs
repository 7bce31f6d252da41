//! A statement, the evidence for it and the verdict.

use super::{Measurement, scoreboard};
use serde::{Deserialize, Serialize};
use std::fmt::{self, Debug, Display};

/// A statement that has been checked. Checking one also enters it on the [`scoreboard()`].
///
/// ```
/// use dispatch_lab::lesson::{Claim, Verdict};
///
/// let claim = Claim::abi("V10.fat", "A trait object pointer is two words")
///     .equals(2 * size_of::<usize>(), size_of::<&dyn Send>());
/// assert_eq!((claim.section(), claim.verdict), ("V10", Verdict::Holds));
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    /// `SECTION.name`. A later claim with this id replaces this one.
    pub id: String,
    /// What is claimed, as a sentence.
    pub statement: String,
    /// What would make it true.
    pub kind: Kind,
    /// What the statement leads one to expect.
    pub stated: String,
    /// What this run found.
    pub observed: String,
    /// Whether the two agree.
    pub verdict: Verdict,
}

impl Claim {
    /// A rule of the language, which every conforming compiler keeps.
    pub fn language(id: &str, statement: &str) -> Statement {
        Statement::new(Kind::Language, id, statement)
    }

    /// A fact about layout, calling convention or the code that a compiler emits.
    pub fn abi(id: &str, statement: &str) -> Statement {
        Statement::new(Kind::Abi, id, statement)
    }

    /// A detail of one implementation of a library.
    pub fn library(id: &str, statement: &str) -> Statement {
        Statement::new(Kind::Library, id, statement)
    }

    /// A statement about time, to be judged by the interval of a ratio.
    pub fn measurement(id: &str, statement: &str) -> Measurement {
        Measurement(Statement::new(Kind::Measurement, id, statement))
    }

    /// The part of the id before its first dot.
    pub fn section(&self) -> &str {
        self.id.split_once('.').map_or(&self.id, |parts| parts.0)
    }
}

/// What a claim rests on, and so how far its verdict carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// True wherever the language is.
    Language,
    /// True of one platform and compiler.
    Abi,
    /// True of one version of a library.
    Library,
    /// True of one machine, within noise.
    Measurement,
}

impl Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Language => "language rule",
            Self::Abi => "ABI",
            Self::Library => "library detail",
            Self::Measurement => "measurement",
        })
    }
}

/// The result of a check. None of them is an error: another compiler may differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The evidence agrees.
    Holds,
    /// The evidence disagrees.
    DoesNotHold,
    /// The evidence is missing, or too noisy to say.
    Inconclusive,
}

impl Verdict {
    /// Every verdict, in the order of a scoreboard's totals.
    pub const ALL: [Self; 3] = [Self::Holds, Self::DoesNotHold, Self::Inconclusive];

    fn of(holds: bool) -> Self {
        if holds {
            Self::Holds
        } else {
            Self::DoesNotHold
        }
    }
}

impl Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Holds => "holds",
            Self::DoesNotHold => "does not hold here",
            Self::Inconclusive => "inconclusive",
        })
    }
}

/// A claim that awaits its evidence.
#[derive(Clone, Debug)]
#[must_use = "a statement is not checked until it is given its evidence"]
pub struct Statement {
    id: String,
    text: String,
    kind: Kind,
}

impl Statement {
    /// Holds if `observed` equals `stated`.
    pub fn equals<S: Debug, O: Debug + PartialEq<S>>(self, stated: S, observed: O) -> Claim {
        let verdict = Verdict::of(observed == stated);
        self.conclude(format!("{stated:?}"), format!("{observed:?}"), verdict)
    }

    /// Holds if `observed` does not exceed `limit`.
    pub fn at_most<T: Debug + PartialOrd>(self, limit: T, observed: T) -> Claim {
        let verdict = Verdict::of(observed <= limit);
        self.conclude(
            format!("at most {limit:?}"),
            format!("{observed:?}"),
            verdict,
        )
    }

    /// Holds if `observed` reaches `limit`.
    pub fn at_least<T: Debug + PartialOrd>(self, limit: T, observed: T) -> Claim {
        let verdict = Verdict::of(observed >= limit);
        self.conclude(
            format!("at least {limit:?}"),
            format!("{observed:?}"),
            verdict,
        )
    }

    /// Holds if `text`, such as a compiler's diagnostics, contains `phrase`.
    pub fn mentions(self, phrase: &str, text: &str) -> Claim {
        let found = text.contains(phrase);
        let observed = if found { "found" } else { "not found" };
        self.conclude(
            format!("says “{phrase}”"),
            observed.into(),
            Verdict::of(found),
        )
    }

    /// Holds if `holds`; `observed` says what was seen.
    pub fn that(self, holds: bool, observed: impl Display) -> Claim {
        self.conclude("yes".into(), observed.to_string(), Verdict::of(holds))
    }

    /// Records that the evidence could not be had, and why.
    pub fn inconclusive(self, reason: impl Display) -> Claim {
        self.conclude("yes".into(), reason.to_string(), Verdict::Inconclusive)
    }

    fn new(kind: Kind, id: &str, text: &str) -> Self {
        Self {
            id: id.into(),
            text: text.into(),
            kind,
        }
    }

    pub(super) fn conclude(self, stated: String, observed: String, verdict: Verdict) -> Claim {
        let claim = Claim {
            id: self.id,
            statement: self.text,
            kind: self.kind,
            stated,
            observed,
            verdict,
        };
        scoreboard::record(claim.clone());
        claim
    }
}
