//! How each branch of a running program found its target.

use super::{Decoded, Operand, Operation, Register};

/// Follows executed instructions in order, and remembers where each register's value came from.
#[derive(Clone, Debug, Default)]
pub struct Follower {
    /// For each register, how a branch through it would have found its target, unless indirectly.
    registers: [Option<Target>; Register::COUNT],
    /// What the callers' registers held. A callee restores them from the stack, which is not followed.
    callers: Vec<(u64, [Option<Target>; Register::COUNT])>,
    has_just_returned: bool,
}

/// What an instruction did to the flow of control.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    /// Nothing: the next instruction follows.
    None,
    /// A conditional branch, taken or not.
    Branch,
    /// A call.
    Call(Target),
    /// A jump, within the function or as a tail call.
    Jump(Target),
    /// A return.
    Return,
}

/// How a call or a jump found its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// The address is in the code.
    Direct,
    /// The address is in the global offset table, and was perhaps kept in a register since. The
    /// callee is fixed, so this too is a direct call.
    Got,
    /// The address was computed from a table of offsets, as for a `switch` or a `match`.
    JumpTable,
    /// The address is data: a slot of a method table, or a function pointer.
    Indirect,
}

impl Transfer {
    /// Whether this is dynamic dispatch: a call, or a tail call, to an address that is data.
    pub fn is_indirect_call(self) -> bool {
        matches!(
            self,
            Self::Call(Target::Indirect) | Self::Jump(Target::Indirect)
        )
    }
}

impl Follower {
    /// Takes the next instruction that ran. `is_got` says whether an address lies in a global
    /// offset table. Start at a function's entry, or loads before the start will be missed.
    pub fn follow(&mut self, instruction: &Decoded, is_got: impl Fn(u64) -> bool) -> Transfer {
        if std::mem::take(&mut self.has_just_returned)
            && let Some((resumes_at, registers)) = self.callers.last()
            && *resumes_at == instruction.address
        {
            self.registers = *registers;
            self.callers.pop();
        }
        let before = self.registers;
        let source = |operand| match operand {
            Operand::Constant(_) => Some(Target::Direct),
            Operand::Register(register) => before[register.index()],
            Operand::Memory(memory) => (memory.fixed_address())
                .filter(|address| is_got(*address))
                .map(|_| Target::Got),
        };
        let target = |operand| source(operand).unwrap_or(Target::Indirect);
        for register in &instruction.writes {
            self.registers[register.index()] = None;
        }
        match instruction.operation {
            // An address taken in the code may be one of several that a branch chose between, so
            // only the GOT's entries count as fixed once they are in a register.
            Operation::Copy(Operand::Register(to), from) => {
                self.registers[to.index()] = source(from).filter(|how| *how != Target::Direct);
            }
            Operation::Add(to, Operand::Register(_)) => {
                self.registers[to.index()] = Some(Target::JumpTable);
            }
            Operation::Call(operand) => {
                self.callers.push((instruction.end(), self.registers));
                // To the callee, whatever it is handed is data.
                self.registers = Default::default();
                return Transfer::Call(match target(operand) {
                    Target::JumpTable => Target::Indirect,
                    how => how,
                });
            }
            Operation::Jump(operand) => {
                if target(operand) != Target::JumpTable {
                    for argument in Register::ARGUMENTS {
                        self.registers[argument.index()] = None;
                    }
                }
                return Transfer::Jump(target(operand));
            }
            Operation::Branch(_) => return Transfer::Branch,
            Operation::Return => {
                self.has_just_returned = true;
                return Transfer::Return;
            }
            _ => {}
        }
        Transfer::None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inspect::cpu::decode;

    const LOAD_RBX_FROM_FIXED_ADDRESS: &[u8] = &[0x48, 0x8b, 0x1d, 0, 0x10, 0, 0];
    const CALL_RBX: &[u8] = &[0xff, 0xd3];

    /// The last transfer, when each instruction runs at the address beside it.
    fn last(steps: &[(u64, &[u8])], is_got: bool) -> Transfer {
        let mut follower = Follower::default();
        steps.iter().fold(Transfer::None, |_, (address, bytes)| {
            follower.follow(&decode(bytes, *address).unwrap(), |_| is_got)
        })
    }

    #[test]
    fn a_got_entry_kept_in_a_register_outlives_a_callee_that_saves_it() {
        let (pop_rbx, ret, nop): (&[u8], &[u8], &[u8]) = (&[0x5b], &[0xc3], &[0x90]);
        let steps = [
            (0, LOAD_RBX_FROM_FIXED_ADDRESS),
            (7, CALL_RBX),
            (100, pop_rbx),
            (101, ret),
            (9, nop),
            (7, CALL_RBX),
        ];
        assert_eq!(last(&steps, true), Transfer::Call(Target::Got));
        assert_eq!(last(&steps, false), Transfer::Call(Target::Indirect));
    }

    #[test]
    fn a_jump_to_a_sum_is_a_jump_table() {
        let (add_rax_rcx, jump_rax): (&[u8], &[u8]) = (&[0x48, 0x01, 0xc8], &[0xff, 0xe0]);
        let through_table = last(&[(0, add_rax_rcx), (3, jump_rax)], false);
        assert_eq!(through_table, Transfer::Jump(Target::JumpTable));
        assert!(last(&[(0, jump_rax)], false).is_indirect_call());
    }
}
