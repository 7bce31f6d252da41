//! The verdicts on the instructions of a running program.

use super::{Function, Image, Route, Transfer};
use crate::inspect::binary::Binary;
use crate::inspect::cpu::{Decoded, Operand, Operation, Register};
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

/// Judges each function that a program runs, once. Addresses are those in memory.
#[derive(Debug, Default)]
pub struct Judge(HashMap<u64, Verdict>);

/// What is known of one instruction before it runs.
#[derive(Clone, Debug)]
pub struct Verdict {
    /// What it does if it is not a branch that falls through.
    pub transfer: Transfer,
    /// The register that holds its target, if it gets there by a retpoline.
    pub retpoline: Option<Register>,
    /// For a branch, the address of the instruction that follows it.
    falls_to: Option<u64>,
    /// For a computed jump with no table to show where it goes, the code of its function.
    doubt: Option<Rc<[Range<u64>]>>,
}

impl Judge {
    /// The verdict on `instruction`. `file` is the file that holds it, with its address there; code
    /// that is in no file is judged by the instruction alone.
    pub fn verdict(&mut self, instruction: &Decoded, file: Option<(&Binary, u64)>) -> Verdict {
        if !self.0.contains_key(&instruction.address)
            && let Some((binary, address)) = file
        {
            self.add(binary, address, instruction.address.wrapping_sub(address));
        }
        let verdict = self.0.entry(instruction.address);
        verdict
            .or_insert_with(|| Verdict::alone(instruction))
            .clone()
    }

    /// Judges the function at `address` of a file that the loader has moved by `bias`.
    fn add(&mut self, binary: &Binary, address: u64, bias: u64) {
        let (parts, mut image) = (binary.function_containing(address), Image::new(binary));
        let function = Function::judge(image.read(&parts).instructions, &image);
        let moved = |address: u64| address.wrapping_add(bias);
        let parts: Rc<[Range<u64>]> = parts
            .iter()
            .map(|it| moved(it.start)..moved(it.end))
            .collect();
        for (at, (instruction, &transfer)) in
            function.code.iter().zip(&function.transfers).enumerate()
        {
            let is_doubtful = matches!(transfer, Transfer::Case | Transfer::TailCall(Route::Data))
                && !function.cases.certain.contains(&at);
            let verdict = Verdict {
                transfer,
                retpoline: match function.target(at) {
                    Some(Operand::Register(register)) if function.has_retpoline(at) => {
                        Some(register)
                    }
                    _ => None,
                },
                falls_to: falls_to(instruction).map(moved),
                doubt: is_doubtful.then(|| parts.clone()),
            };
            self.0.insert(moved(instruction.address), verdict);
        }
    }
}

impl Verdict {
    /// What the instruction did, given where it led, past any retpoline. That settles the one thing
    /// that code can leave open: whether a jump with no table stays within its function.
    pub fn given(&self, landing: u64) -> Transfer {
        match &self.doubt {
            _ if self.falls_to == Some(landing) => Transfer::None,
            Some(parts)
                if landing != parts[0].start && parts.iter().any(|it| it.contains(&landing)) =>
            {
                Transfer::Case
            }
            Some(_) => Transfer::TailCall(Route::Data),
            None => self.transfer,
        }
    }

    fn alone(instruction: &Decoded) -> Self {
        let route = instruction
            .direct_target()
            .map_or(Route::Data, Route::Direct);
        Self {
            transfer: match instruction.operation {
                Operation::Call(_) => Transfer::Call(route),
                Operation::Jump(_) if route == Route::Data => Transfer::TailCall(route),
                Operation::Return => Transfer::Return,
                _ => Transfer::None,
            },
            retpoline: None,
            falls_to: None,
            doubt: None,
        }
    }
}

fn falls_to(instruction: &Decoded) -> Option<u64> {
    matches!(instruction.operation, Operation::Branch(_)).then(|| instruction.end())
}
