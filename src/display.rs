//! Showing results from the middle of a program.
//!
//! A program hands over data, not pictures. Whoever hosts it does the drawing: it sets
//! [`PRINT_VARIABLE`] and reads the program's output, or installs a sink with [`set_sink`].
//! With neither, showing does nothing.

use crate::{inspect, lesson, measure};
use serde::{Deserialize, Serialize};
use std::hash::{BuildHasher, RandomState};
use std::sync::OnceLock;

/// Any result that can be shown, as data.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Artifact {
    /// Assembly and stepped calls.
    Code(inspect::code::View),
    /// Layouts and method tables.
    Structure(inspect::structure::View),
    /// Timings, their plots, progress and the user's own figures.
    Timing(measure::View),
    /// Claims, scoreboards and tables.
    Lesson(lesson::View),
}

/// A value that shows as a table, a diagram or a plot when it ends a cell.
pub trait Show {
    /// The data to draw.
    fn artifact(&self) -> Artifact;
}

impl Show for Artifact {
    fn artifact(&self) -> Artifact {
        self.clone()
    }
}

impl<T: Show + ?Sized> Show for &T {
    fn artifact(&self) -> Artifact {
        (**self).artifact()
    }
}

/// One request to show something.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shown {
    /// What to show.
    pub artifact: Artifact,
    /// Requests with one id share one place: each replaces the one before.
    pub id: Option<u64>,
}

/// What a stand-alone cell did, as `%%cpp --as NAME` binds it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// What the program printed.
    pub stdout: String,
    /// What the program printed as errors.
    pub stderr: String,
    /// The compiler's and the linker's errors or warnings.
    pub diagnostics: String,
    /// `compile-error`, `link-error`, `compiled` (there was no `main`), `exited with status 0`,
    /// `was killed by SIGABRT (Aborted)` and so on.
    pub ending: String,
}

/// If this variable is set, each [`Shown`] is printed as [`PRINT_MARKER`] and one line of JSON.
pub const PRINT_VARIABLE: &str = "DISPATCH_LAB_PRINT_RESULTS";
/// What starts a printed [`Shown`]. A `null` in its place asks for the output to be cleared.
pub const PRINT_MARKER: &str = "\u{1e}DISPATCH_LAB_SHOW ";

static SINK: OnceLock<fn(Shown)> = OnceLock::new();

/// Routes everything that this process shows to `sink`. Only the first call counts.
pub fn set_sink(sink: fn(Shown)) {
    SINK.get_or_init(|| sink);
}

/// Shows `value` now, below what the cell has printed so far.
pub fn show(value: impl Show) {
    send(&value, None);
}

/// Removes what the cell has shown so far.
pub fn clear_output() {
    if std::env::var_os(PRINT_VARIABLE).is_some() {
        println!("{PRINT_MARKER}null");
    }
}

/// A place in the output that is redrawn, as a progress bar is.
#[derive(Debug)]
pub struct Live {
    id: u64,
}

impl Live {
    /// A new place; it appears at its first [`show`](Self::show).
    pub fn new() -> Self {
        Self {
            id: RandomState::new().hash_one(()),
        }
    }

    /// Replaces what this place shows.
    pub fn show(&self, value: impl Show) {
        send(&value, Some(self.id));
    }
}

impl Default for Live {
    fn default() -> Self {
        Self::new()
    }
}

fn send(value: &dyn Show, id: Option<u64>) {
    let shown = || Shown {
        artifact: value.artifact(),
        id,
    };
    if let Some(sink) = SINK.get() {
        sink(shown());
    } else if std::env::var_os(PRINT_VARIABLE).is_some() {
        let json = crate::json::to_line(&shown());
        match json {
            Ok(line) => print!("{PRINT_MARKER}{line}"),
            Err(cause) => eprintln!("A result cannot be shown: {cause}"),
        }
    }
}
