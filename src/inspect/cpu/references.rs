//! The addresses that machine code names, found without running it.

use iced_x86::{Decoder, DecoderOptions, Instruction};

/// Every address that `code`, which lies at `address`, branches to or refers to relative to itself.
pub fn references(code: &[u8], address: u64) -> impl Iterator<Item = u64> {
    instructions(code, address).filter_map(|it| match it.is_ip_rel_memory_operand() {
        true => Some(it.ip_rel_memory_address()),
        false => Some(it.near_branch_target()).filter(|target| *target != 0),
    })
}

/// The GOT entry that the PLT stub at the start of `code` jumps through, after at most a landing pad.
pub fn stub_slot(code: &[u8], address: u64) -> Option<u64> {
    (instructions(code, address).take(2))
        .find(|it| it.is_jmp_near_indirect() && it.is_ip_rel_memory_operand())
        .map(|jump| jump.ip_rel_memory_address())
}

fn instructions(code: &[u8], address: u64) -> impl Iterator<Item = Instruction> {
    Decoder::with_ip(64, code, address, DecoderOptions::NONE).into_iter()
}
