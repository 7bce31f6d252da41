//! Generated source that remembers where each part came from.

use std::ops::Range;
use std::sync::Arc;

/// The text of one cell that has been run.
#[derive(Debug)]
pub struct Origin {
    pub number: usize,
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
    Load(String),
    Restore(String),
    Surrender(String),
    Keep(String),
}

impl Origin {
    /// The line, from 1, that holds `offset`.
    pub fn line_at(&self, offset: usize) -> usize {
        self.code.as_bytes()[..offset.min(self.code.len())]
            .iter()
            .filter(|byte| **byte == b'\n')
            .count()
            + 1
    }
}

impl Generated {
    pub fn push(&mut self, mark: Mark, text: &str) {
        self.marks.push((self.text.len(), mark));
        self.text.push_str(text);
    }

    pub fn glue(&mut self, text: &str) {
        self.push(Mark::Glue, text);
    }

    pub fn copy(&mut self, origin: &Arc<Origin>, range: Range<usize>) {
        self.push(Mark::Copy(origin.clone(), range.start), &origin.code[range]);
    }

    /// `text` in the place of `range`, taking up as many lines.
    pub fn substitute(&mut self, origin: &Arc<Origin>, range: Range<usize>, text: &str) {
        let lines = |text: &str| text.matches('\n').count();
        let padding = "\n".repeat(lines(&origin.code[range.clone()]).saturating_sub(lines(text)));
        self.push(
            Mark::StandsFor(origin.clone(), range),
            &format!("{text}{padding}"),
        );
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
