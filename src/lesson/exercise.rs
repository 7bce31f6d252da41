//! Predict, then check.

use serde::{Deserialize, Serialize};
use std::fmt::Debug;

/// A question, and how the reader's answer fared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prediction {
    /// What was asked.
    pub question: String,
    /// The answer, if there was one, against the live value.
    pub attempt: Attempt,
}

/// How an answer fared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Attempt {
    /// No answer yet. The live value is not kept, so no output can give it away.
    Unsolved,
    /// The answer, which is the live value.
    Correct(String),
    /// An answer that differs from the live value, which is not kept either.
    Mistaken {
        /// The answer.
        predicted: String,
    },
}

/// Compares the reader's `guess` with what was `observed`. An exercise starts with `None`.
///
/// ```
/// use dispatch_lab::lesson::{Attempt, predict};
///
/// let question = "Bytes in an Option<u32>";
/// assert_eq!(predict(question, None, size_of::<Option<u32>>()).attempt, Attempt::Unsolved);
/// let solved = predict(question, Some(8), size_of::<Option<u32>>());
/// assert_eq!(solved.attempt, Attempt::Correct("8".into()));
/// ```
#[must_use = "end the cell with the prediction, or pass it to `show`"]
pub fn predict<T: PartialEq + Debug>(question: &str, guess: Option<T>, observed: T) -> Prediction {
    let attempt = match guess {
        None => Attempt::Unsolved,
        Some(guess) if guess == observed => Attempt::Correct(format!("{observed:?}")),
        Some(guess) => Attempt::Mistaken {
            predicted: format!("{guess:?}"),
        },
    };
    Prediction {
        question: question.into(),
        attempt,
    }
}
