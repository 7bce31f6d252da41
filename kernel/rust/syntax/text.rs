//! Generated source that remembers where each part came from.

use std::ops::Range;
use std::sync::Arc;

/// The text of one cell that has been run.
#[derive(Debug)]
pub struct Origin {
    pub number: usize,
    /// What the client calls the cell, so that a second run of it can be told.
    pub id: Option<String>,
    pub code: String,
}

#[derive(Clone, Debug, Default)]
pub struct Generated {
    pub text: String,
    /// Each holds from its offset up to the next one's.
    marks: Vec<(usize, Mark)>,
}

#[derive(Clone, Debug)]
pub enum Mark {
    /// A copy of the cell from this offset on.
    Copy(Arc<Origin>, usize),
    /// Other text that stands for this part of the cell.
    StandsFor(Arc<Origin>, Range<usize>),
    /// What shows the value of this part.
    Display(Arc<Origin>, Range<usize>),
    Glue,
    /// The type of the variable that this cell bound under this name.
    Type(usize, String),
    /// An earlier cell's statements, which are there for the types that they infer.
    Recipe(usize),
    /// What starts tokio.
    Runtime,
    Restore(String),
    Surrender(String),
    /// What stands for the move of this variable in an earlier cell.
    Moved(String),
    /// What makes rustc print the type of this variable.
    Print(String),
    Keep(String),
    /// What binds this borrower again.
    Rebind(String),
    /// What borrows the second for as long as the first, a borrower, lives.
    Hold(String, String),
    /// The last use of this borrower.
    Alive(String),
}

impl Generated {
    pub fn push(&mut self, mark: Mark, text: &str) {
        self.marks.pop_if(|(at, _)| *at == self.text.len());
        self.marks.push((self.text.len(), mark));
        self.text.push_str(text);
    }

    pub fn glue(&mut self, text: &str) {
        self.push(Mark::Glue, text);
    }

    pub fn copy(&mut self, origin: &Arc<Origin>, range: Range<usize>) {
        self.push(Mark::Copy(origin.clone(), range.start), &origin.code[range]);
    }

    /// What takes up the same lines and columns as `text`.
    pub fn spaces_for(text: &str) -> String {
        text.chars()
            .map(|c| if c == '\n' { c } else { ' ' })
            .collect()
    }

    pub fn append(&mut self, other: &Self) {
        let shifted = other
            .marks
            .iter()
            .map(|(at, mark)| (self.text.len() + at, mark.clone()));
        self.marks.extend(shifted.collect::<Vec<_>>());
        self.text.push_str(&other.text);
    }

    /// The mark at `offset`, and where it starts.
    pub fn mark_at(&self, offset: usize) -> Option<&(usize, Mark)> {
        self.marks[..self.marks.partition_point(|(at, _)| *at <= offset)].last()
    }

    /// The part of a cell that `range` came from.
    pub fn trace(&self, range: Range<usize>) -> Option<(&Arc<Origin>, Range<usize>)> {
        let part = |offset: usize| match self.mark_at(offset)? {
            (at, Mark::Copy(origin, from)) => {
                Some((origin, from + offset - at..from + offset - at + 1))
            }
            (_, Mark::StandsFor(origin, part) | Mark::Display(origin, part)) => {
                Some((origin, part.clone()))
            }
            _ => None,
        };
        let (origin, first) = part(range.start)?;
        let last = part(range.end.saturating_sub(1).max(range.start))
            .filter(|(other, _)| Arc::ptr_eq(origin, other));
        let end = last.map_or(first.end, |(_, last)| last.end.max(first.end));
        let code = &origin.code;
        Some((
            origin,
            code.floor_char_boundary(first.start)..code.ceil_char_boundary(end),
        ))
    }
}
