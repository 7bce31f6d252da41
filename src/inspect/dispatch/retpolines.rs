//! Seeing through retpolines, to the calls, jumps and returns that they stand for.

use super::Image;
use crate::inspect::cpu::{Decoded, Operand, Operation, Register, Retpoline};
use std::collections::BTreeMap;

/// An instruction's part in a retpoline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// It enters one. A branch can only say so here, since its operation has no room for a register.
    Entry(Retpoline),
    Inner,
}

/// Rewrites `code` as if it had no retpolines, and gives the parts of those that it had.
pub fn see_through(code: &mut [Decoded], image: &Image) -> BTreeMap<usize, Part> {
    let named = |address| Retpoline::named(&image.symbol_at(address)?);
    if code.first().is_some_and(|it| named(it.address).is_some()) {
        return (0..code.len()).map(|at| (at, Part::Inner)).collect();
    }
    let mut parts = BTreeMap::new();
    for at in 0..code.len() {
        if let Some(retpoline) = code[at].direct_target().and_then(named) {
            parts.insert(at, Part::Entry(retpoline));
        } else if let Some((start, target)) = called_stub(code, at) {
            parts.insert(at, Part::Entry(Retpoline::Through(target)));
            parts.extend([start, start + 1].map(|at| (at, Part::Inner)));
        } else if let Some((retpoline, length)) = Retpoline::starting(&code[at..]) {
            parts.extend((at..at + length).map(|at| (at, Part::Inner)));
            // For a call, g++ jumps over the retpoline and then calls it.
            let start = Operation::Call(Operand::Constant(code[at].address as i64));
            let caller = (at + length..code.len())
                .find(|it| !matches!(code[*it].operation, Operation::Nothing | Operation::Trap));
            match caller.filter(|it| code[*it].operation == start) {
                Some(caller) => drop(parts.insert(caller, Part::Entry(retpoline))),
                None => {
                    code[at].operation = Operation::Jump(Operand::Constant(0));
                    parts.insert(at, Part::Entry(retpoline));
                }
            }
        }
    }
    for (&at, &part) in &parts {
        let instruction = &mut code[at];
        let operation = match (part, instruction.operation) {
            (Part::Inner, _) => Operation::Trap,
            (Part::Entry(Retpoline::Through(target)), Operation::Call(_)) => {
                instruction.operation = Operation::Call(Operand::Register(target));
                continue;
            }
            (Part::Entry(Retpoline::Through(target)), Operation::Jump(_)) => {
                Operation::Jump(Operand::Register(target))
            }
            (Part::Entry(Retpoline::Return), Operation::Jump(_)) => Operation::Return,
            (Part::Entry(_), _) => continue,
        };
        *instruction = Decoded {
            operation,
            ..Decoded::blank(instruction.address, instruction.length)
        };
    }
    parts
}

/// If `at` calls a stub within the function that only jumps to a register, its start and that register.
/// g++ hardens AArch64's calls so.
fn called_stub(code: &[Decoded], at: usize) -> Option<(usize, Register)> {
    let Operation::Call(Operand::Constant(address)) = code[at].operation else {
        return None;
    };
    let start = code
        .binary_search_by_key(&(address as u64), |it| it.address)
        .ok()?;
    match (code[start].operation, code.get(start + 1)?.operation) {
        (Operation::Copy(copy, Operand::Register(target)), Operation::Jump(through))
            if start > at && copy == through =>
        {
            Some((start, target))
        }
        _ => None,
    }
}

impl Part {
    /// The register that holds the target, if this enters a retpoline that has one.
    pub fn register(self) -> Option<Register> {
        match self {
            Self::Entry(Retpoline::Through(register)) => Some(register),
            _ => None,
        }
    }
}
