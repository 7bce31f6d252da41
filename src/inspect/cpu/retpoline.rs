//! Retpolines: stand-ins for an indirect branch, or a return, that the processor cannot predict.
//!
//! One calls the instruction after a loop that catches speculation, overwrites the return address
//! with the real target, and returns.

use super::{Decoded, Memory, Operand, Operation, Register, WORD};

/// How the names start of the compilers' thunks. Each ends in the name of a register.
const THUNKS: [&str; 5] = [
    "__x86_indirect_thunk_",
    "__llvm_retpoline_",
    "__llvm_lvi_thunk_",
    "__llvm_slsblr_thunk_",
    "__call_indirect_",
];
const RETURN_THUNK: &str = "__x86_return_thunk";

/// Where a retpoline goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retpoline {
    /// To the address in this register.
    Through(Register),
    /// Back to the function's caller.
    Return,
}

impl Retpoline {
    /// The one that the function called `name` is. It goes by name since its code may be in another
    /// file, and since a user's function that only calls its argument can have the very same code.
    pub fn named(name: &str) -> Option<Self> {
        let register = THUNKS.iter().find_map(|start| name.strip_prefix(start));
        (register.and_then(Register::named).map(Self::Through))
            .or((name == RETURN_THUNK).then_some(Self::Return))
    }

    /// The one that `code` starts with, and how many instructions it has.
    pub fn starting(code: &[Decoded]) -> Option<(Self, usize)> {
        let [call, pause, _fence, repeat, rest @ ..] = code else {
            return None;
        };
        let to = |instruction: &Decoded| Operand::Constant(instruction.address as i64);
        if repeat.operation != Operation::Jump(to(pause)) {
            return None;
        }
        let padding = rest.iter().take_while(|it| it.is_filler).count();
        let [redirect, end, ..] = &rest[padding..] else {
            return None;
        };
        if call.operation != Operation::Call(to(redirect)) || end.operation != Operation::Return {
            return None;
        }
        let is_stack = |memory: Memory, offset| {
            (memory.base, memory.index, memory.displacement)
                == (Some(Register::STACK), None, offset)
        };
        let retpoline = match redirect.operation {
            Operation::Copy(Operand::Memory(top), Operand::Register(target))
                if is_stack(top, 0) =>
            {
                Self::Through(target)
            }
            Operation::Address(Register::STACK, above) if is_stack(above, WORD) => Self::Return,
            _ => return None,
        };
        Some((retpoline, code.len() - rest.len() + padding + 2))
    }
}
