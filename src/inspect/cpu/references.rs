//! The addresses that machine code names, found without running it.

use super::{Operand, Operation, Processor};
use iced_x86::{Decoder, DecoderOptions, Instruction};

/// Every address that the x86-64 `code`, which lies at `address`, branches to or refers to relative to itself.
pub fn references(code: &[u8], address: u64) -> impl Iterator<Item = u64> {
    instructions(code, address).filter_map(|it| match it.is_ip_rel_memory_operand() {
        true => Some(it.ip_rel_memory_address()),
        false => Some(it.near_branch_target()).filter(|target| *target != 0),
    })
}

/// The GOT entry that the PLT stub at the start of `code` jumps through.
pub fn stub_slot(processor: Processor, code: &[u8], address: u64) -> Option<u64> {
    let (mut offset, mut page) = (0, 0);
    // There may be a landing pad first, and AArch64 needs an instruction for the entry's page.
    for _ in 0..3 {
        let instruction = processor.decode(code.get(offset..)?, address + offset as u64, None)?;
        match instruction.operation {
            Operation::Jump(Operand::Memory(entry)) => return entry.fixed_address(),
            Operation::Copy(_, Operand::Memory(entry)) => return entry.address(|_| page),
            Operation::Copy(_, Operand::Constant(start)) => page = start as u64,
            Operation::Nothing => {}
            _ => return None,
        }
        offset += instruction.length;
    }
    None
}

fn instructions(code: &[u8], address: u64) -> impl Iterator<Item = Instruction> {
    Decoder::with_ip(64, code, address, DecoderOptions::NONE).into_iter()
}
