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
    /// Asks for a `Ready` with the same number, once an up-to-date copy is parked.
    Prepare(u64),
    Run(Run),
    /// The kernel has accepted the cell's effects, so a new copy replaces the parked one.
    Commit,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Run {
    pub library: Option<PathBuf>,
    /// Variables to drop first.
    pub discard: Vec<String>,
    /// New bindings to drop at the end, since no later cell could name their types.
    pub unnameable: Vec<String>,
    /// New bindings that are raw pointers.
    pub pointers: Vec<String>,
    /// Symbols whose addresses are wanted.
    pub statics: Vec<String>,
    /// The cell may catch its own panics, so they are printed as they happen.
    pub echo_panics: bool,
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
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Done {
    pub fault: Option<Fault>,
    /// Whether the cell reached its end, so that its bindings hide older ones.
    pub completed: bool,
    pub kept: BTreeSet<String>,
    /// Older variables that the cell moved or replaced.
    pub gone: BTreeSet<String>,
    /// Pointers that were not kept, because they point into the cell's own stack frame.
    pub dangling: Vec<String>,
    pub statics: Vec<(String, usize)>,
    pub value: Option<String>,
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
    /// These variables are not of the types that the cell was compiled for, so it did not run.
    Mismatch(Vec<String>),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Place {
    pub file: String,
    pub line: u32,
    /// The line of the top-level statement that was running.
    pub statement: u32,
}
