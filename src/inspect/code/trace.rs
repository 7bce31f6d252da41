//! What the processor did during one call.

use super::Subject;
use serde::{Deserialize, Serialize};

/// One call, from its first instruction to its return. It holds no address.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    /// Which function, compiled how.
    pub subject: Subject,
    /// In the order in which they ran.
    pub steps: Vec<Step>,
    /// What the steps call `object 1`, `object 2` and so on.
    pub objects: Vec<String>,
    /// Why the steps end.
    pub ending: Ending,
    /// The start of what the program printed, up to the last step.
    pub output: String,
    /// What the reader must know, such as that the function was inlined or merged.
    pub notes: Vec<String>,
}

/// One instruction of the program's own, or a whole stretch of a library's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// The function that was running.
    pub function: String,
    /// The instruction; none for a stretch of a library.
    pub instruction: Option<String>,
    /// What it did, in words.
    pub meaning: String,
    /// Its parts in a call.
    pub events: Vec<Event>,
    /// What it adds to the totals.
    pub counts: Counts,
}

/// A step's part in a call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// Read a pointer to the named method table.
    TablePointer(String),
    /// Read the slot that lies this many bytes from the table pointer.
    Slot(i64),
    /// Moved a pointer to an object by this many bytes.
    Adjustment(i64),
    /// Called the named function, or jumped to it.
    Landing(String),
}

/// Exact counts of what ran.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// Instructions. One that the processor repeats counts once.
    pub instructions: usize,
    /// Reads of memory, those of `pop` and `ret` included.
    pub loads: usize,
    /// Calls and tail calls to an address that is data.
    pub indirect_calls: usize,
    /// Jumps through a jump table.
    pub jump_tables: usize,
    /// Calls and jumps through the global offset table, whose callee is fixed.
    pub got_calls: usize,
}

/// Why a trace ends.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The call returned.
    Returned,
    /// An exception, a panic or a long jump left the call.
    Unwound,
    /// The limit of this many steps was reached.
    Limit(usize),
    /// The program ended, as this end of a sentence says.
    Exited(String),
}

impl Trace {
    /// The program's own steps, each as a line of text. Unlike the counts within a library, which
    /// may depend on where a string lies, these are the same in every run.
    pub fn listing(&self) -> Vec<String> {
        let line = |step: &Step| Some(format!("{}: {}", step.instruction.as_ref()?, step.meaning));
        self.steps.iter().filter_map(line).collect()
    }

    /// Whether the call returned, so that the counts are those of all of it.
    pub fn is_complete(&self) -> bool {
        self.ending == Ending::Returned
    }

    /// The totals, libraries included.
    pub fn counts(&self) -> Counts {
        self.steps.iter().map(|step| step.counts).sum()
    }

    /// The totals for the program's own code.
    pub fn own_counts(&self) -> Counts {
        let own = self.steps.iter().filter(|step| step.instruction.is_some());
        own.map(|step| step.counts).sum()
    }

    /// How many instructions ran.
    pub fn instructions(&self) -> usize {
        self.counts().instructions
    }

    /// How many times memory was read, the stack included.
    pub fn loads(&self) -> usize {
        self.counts().loads
    }

    /// How many calls and tail calls found their callee in data.
    pub fn indirect_calls(&self) -> usize {
        self.counts().indirect_calls
    }

    /// The indirect calls and the jumps through jump tables. Returns and the GOT do not count.
    pub fn indirect_branches(&self) -> usize {
        self.counts().indirect_branches()
    }

    /// How many times the program's own code read a table pointer.
    pub fn table_pointer_loads(&self) -> usize {
        (self
            .events()
            .filter(|it| matches!(it, Event::TablePointer(_))))
        .count()
    }

    /// How many times the program's own code read a slot.
    pub fn slot_loads(&self) -> usize {
        self.slot_offsets().len()
    }

    /// For each slot that was read, the bytes from the table pointer to it.
    pub fn slot_offsets(&self) -> Vec<i64> {
        let offsets = self.events().filter_map(|event| match event {
            Event::Slot(offset) => Some(*offset),
            _ => None,
        });
        offsets.collect()
    }

    /// Each move of a pointer to an object, in bytes.
    pub fn adjustments(&self) -> Vec<i64> {
        let moves = self.events().filter_map(|event| match event {
            Event::Adjustment(bytes) => Some(*bytes),
            _ => None,
        });
        moves.collect()
    }

    /// Each function that the program's own code called, in order.
    pub fn callees(&self) -> Vec<&str> {
        let names = self.events().filter_map(|event| match event {
            Event::Landing(name) => Some(name.as_str()),
            _ => None,
        });
        names.collect()
    }

    fn events(&self) -> impl Iterator<Item = &Event> {
        self.steps.iter().flat_map(|step| &step.events)
    }
}

impl Counts {
    /// The indirect calls and the jumps through jump tables.
    pub fn indirect_branches(&self) -> usize {
        self.indirect_calls + self.jump_tables
    }
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.instructions += other.instructions;
        self.loads += other.loads;
        self.indirect_calls += other.indirect_calls;
        self.jump_tables += other.jump_tables;
        self.got_calls += other.got_calls;
    }
}

impl std::iter::Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        let mut total = Self::default();
        counts.for_each(|part| total += part);
        total
    }
}
