//! Two functions, aligned instruction by instruction.

use super::{Assembly, Instruction, Mark};
use serde::{Deserialize, Serialize};

/// Two functions side by side. Labels that line up have the same name on both sides.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    /// The first function.
    pub left: Assembly,
    /// The second.
    pub right: Assembly,
    /// Every instruction of both, in order.
    pub rows: Vec<Row>,
}

/// The position of an instruction on either side, or on both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Row {
    /// In the first function.
    pub left: Option<usize>,
    /// In the second.
    pub right: Option<usize>,
}

impl Comparison {
    /// The instructions of `row`.
    pub fn instructions(&self, row: Row) -> [Option<&Instruction>; 2] {
        [(row.left, &self.left), (row.right, &self.right)]
            .map(|(position, side)| side.instructions.get(position?))
    }

    /// Whether `row` has the same instruction on both sides.
    pub fn is_same(&self, row: Row) -> bool {
        matches!(self.instructions(row), [Some(left), Some(right)]
            if left.text() == right.text() && left.constant == right.constant)
    }

    /// How many rows differ.
    pub fn differences(&self) -> usize {
        self.rows.iter().filter(|row| !self.is_same(**row)).count()
    }

    /// Whether the two are the same code.
    pub fn is_identical(&self) -> bool {
        self.differences() == 0
    }

    /// Whether the two are the same code, apart from which functions their direct calls name.
    pub fn differs_only_in_callees(&self) -> bool {
        let names_a_callee = |instruction: &Instruction| {
            instruction.marks.iter().any(|mark| match mark {
                Mark::Call(call) => call.name().is_some(),
                other => matches!(other, Mark::GotEntry(_)),
            })
        };
        self.rows.iter().all(|row| {
            self.is_same(*row)
                || matches!(self.instructions(*row), [Some(left), Some(right)]
                    if left.mnemonic == right.mnemonic && names_a_callee(left) && names_a_callee(right))
        })
    }
}

#[cfg(feature = "tools")]
mod align {
    use super::{Assembly, Comparison, Instruction, Mark, Row};
    use similar::{Algorithm, DiffTag, capture_diff_slices};
    use std::collections::HashSet;
    use std::ops::Range;

    /// What must be equal for two instructions to share a row.
    type Key = fn(&Instruction) -> String;

    /// Each key aligns what those before it left.
    const KEYS: [Key; 3] = [exact, without_numbers, mnemonic];

    impl Comparison {
        /// Aligns two functions, which should be in the same syntax.
        pub fn new(left: Assembly, right: Assembly) -> Self {
            let mut comparison = Self {
                left,
                right,
                rows: Vec::new(),
            };
            let whole = |side: &Assembly| 0..side.instructions.len();
            let is_alike = comparison.left.subject.processor == comparison.right.subject.processor;
            let keys: &[Key] = if is_alike { &KEYS } else { &[role] };
            comparison.align(whole(&comparison.left), whole(&comparison.right), keys);
            comparison.share_labels();
            comparison
        }

        fn align(&mut self, mut left: Range<usize>, mut right: Range<usize>, keys: &[Key]) {
            let Some((key, looser)) = keys.split_first() else {
                while !left.is_empty() || !right.is_empty() {
                    let (left, right) = (left.next(), right.next());
                    self.rows.push(Row { left, right });
                }
                return;
            };
            let old = &self.left.instructions[left.clone()];
            let new = &self.right.instructions[right.clone()];
            let (old, new) = (keyed(old, new, *key), keyed(new, old, *key));
            for change in capture_diff_slices(Algorithm::Myers, &old, &new) {
                let (tag, old, new) = change.as_tag_tuple();
                self.align(
                    left.start + old.start..left.start + old.end,
                    right.start + new.start..right.start + new.end,
                    if tag == DiffTag::Replace { looser } else { &[] },
                );
            }
        }

        fn share_labels(&mut self) {
            let labelled = |row: &Row| {
                let mut instructions = self.instructions(*row).into_iter().flatten();
                instructions.any(|it| it.label.is_some())
            };
            let rows: Vec<Row> = self.rows.iter().copied().filter(labelled).collect();
            relabel(&mut self.left, rows.iter().map(|row| row.left));
            relabel(&mut self.right, rows.iter().map(|row| row.right));
        }
    }

    /// Numbers the labels of `side` by their places among `positions`.
    fn relabel(side: &mut Assembly, positions: impl Iterator<Item = Option<usize>>) {
        let numbers: Vec<(usize, usize)> = (positions.zip(1..))
            .filter_map(|(position, number)| Some((position?, number)))
            .filter(|(position, _)| side.instructions[*position].label.is_some())
            .collect();
        Instruction::set_labels(&mut side.instructions, numbers);
    }

    /// The keys of `side`. A call that `other` lacks may pair with any such call of `other`'s, since
    /// that pair is what a reader wants to see.
    fn keyed(side: &[Instruction], other: &[Instruction], key: Key) -> Vec<String> {
        let others: HashSet<String> = other.iter().map(key).collect();
        let is_call = |it: &Instruction| it.marks.iter().any(|mark| matches!(mark, Mark::Call(_)));
        let key = |it| match is_call(it) && !others.contains(&key(it)) {
            true => mnemonic(it),
            false => key(it),
        };
        side.iter().map(key).collect()
    }

    fn exact(instruction: &Instruction) -> String {
        match instruction.jumps_to {
            Some(_) => mnemonic(instruction),
            None => instruction.text(),
        }
    }

    /// Two processors share few mnemonics, so their instructions pair by their parts in a call.
    fn role(instruction: &Instruction) -> String {
        match instruction.marks.last() {
            Some(mark) => format!("{:?}", std::mem::discriminant(mark)),
            None => mnemonic(instruction),
        }
    }

    fn without_numbers(instruction: &Instruction) -> String {
        instruction.text().replace(|c: char| c.is_ascii_digit(), "")
    }

    fn mnemonic(instruction: &Instruction) -> String {
        instruction.mnemonic.clone()
    }
}
