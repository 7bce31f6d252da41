//! What the kernel and the runner say to each other, as one line of JSON each.

use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::PathBuf;

/// The descriptor on which a helper process finds its socket to the kernel.
pub const CONTROL_DESCRIPTOR: i32 = 200;
/// The function that a cell's library exports.
pub const ENTRY: &str = "dispatch_lab_cell";

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Asks for a `Ready` with the same number, once an up-to-date copy is parked. A cell starts so.
    Prepare(u64),
    Run(Run),
    /// The kernel has accepted the cell's effects, so a new copy replaces the parked one.
    Commit,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Run {
    /// Values to drop first.
    pub discard: Vec<String>,
    /// Variables to set in the environment.
    pub environment: Vec<(String, String)>,
    pub libraries: Vec<PathBuf>,
    /// The slots of the new values that are raw pointers.
    pub pointers: Vec<String>,
    pub data: Option<Data>,
    /// The cell may catch its own panics, so they are printed as they happen.
    pub echo_panics: bool,
}

/// A value for a slot, of a type that is `Bindable`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Data {
    pub slot: String,
    pub type_path: String,
    pub json: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Parked(Parked),
    Ready(u64),
    Done(Done),
    /// From the supervisor: a process of the runner has ended, with this wait status.
    Died {
        process: i32,
        status: i32,
        line: u32,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parked {
    pub worker: i32,
    pub copy: i32,
    /// What the copy lacks, in words.
    pub lacks: Vec<String>,
    pub lacks_threads: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Done {
    pub fault: Option<Fault>,
    /// Whether the cell reached its end, so that its bindings hide older ones.
    pub completed: bool,
    /// The slots that were filled. A pointer into the cell's own stack frame is left out.
    pub kept: BTreeSet<String>,
    /// Those whose values the cell moved out.
    pub vacated: BTreeSet<String>,
    /// The final expression's text, and the name of its type.
    pub value: Option<(String, String)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Fault {
    Panic {
        message: String,
        place: Place,
    },
    QuestionMark {
        message: String,
        place: Place,
    },
    /// The library would not load.
    Load(String),
    /// This slot does not hold the type that the cell was compiled for, so it did not run.
    Mismatch(String),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Place {
    pub file: String,
    pub line: u32,
    /// The line of the top-level statement that was running.
    pub statement: u32,
}
