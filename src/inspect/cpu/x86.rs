//! x86-64 machine code to operations.

use super::{Decoded, Memory, Operand, Operation, Register, WORD};
use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess,
    OpKind, UsedMemory,
};

/// The x86-64 instruction at the start of `bytes`, which lie at `address`; `None` if there is no valid one.
pub fn decode(bytes: &[u8], address: u64) -> Option<Decoded> {
    let instruction = raw(bytes, address)?;
    let mut factory = InstructionInfoFactory::new();
    let info = factory.info(&instruction);
    let memory = |wanted: fn(OpAccess) -> bool| -> Vec<Memory> {
        let used = info.used_memory().iter();
        used.filter(|used| wanted(used.access()))
            .map(|used| accessed_memory(&instruction, used))
            .collect()
    };
    let registers = |wanted: fn(OpAccess) -> bool| {
        let used = info.used_registers().iter();
        used.filter(move |used| wanted(used.access()))
            .map(|used| Register::containing(used.register()))
    };
    let operation = operation(&instruction).unwrap_or(Operation::Other);
    let is_call = matches!(operation, Operation::Call(_));
    let is_system_call = instruction.mnemonic() == Mnemonic::Syscall;
    let mut writes: Vec<Register> = match is_call {
        true => Register::changed_by_calls(),
        false => registers(is_write).flatten().collect(),
    };
    writes.extend(is_system_call.then_some(Register::RESULTS[0]));
    let is_pure = !is_call
        && !is_system_call
        && writes.len() == 1
        && instruction.rflags_read() == 0
        && registers(is_read).all(|register| register.is_some());
    let is_comparison = instruction.rflags_modified() != 0 && !is_write(info.op0_access());
    let repeats = instruction.is_string_instruction()
        && (instruction.has_rep_prefix() || instruction.has_repne_prefix());
    let immediate = (0..instruction.op_count()).find_map(|n| instruction.try_immediate(n).ok());
    let written = info
        .used_registers()
        .iter()
        .filter(|it| is_write(it.access()));
    let first_written = written.map(|it| it.register()).find(|it| it.is_gpr());
    Some(Decoded {
        operation,
        writes_part: first_written.filter(|it| it.size() < 4).map(|it| {
            use iced_x86::Register::{AH, BH, CH, DH};
            let start = usize::from([AH, BH, CH, DH].contains(&it));
            start..start + it.size()
        }),
        loads: memory(is_read),
        stores: memory(is_write),
        reads: registers(is_read).flatten().collect(),
        writes,
        is_filler: instruction.mnemonic() == Mnemonic::Nop,
        is_comparison,
        tests_lowest_bit: matches!(instruction.mnemonic(), Mnemonic::Test | Mnemonic::And)
            && immediate == Some(1),
        failed_check: (instruction.mnemonic() == Mnemonic::Ud1)
            .then(|| instruction.memory_displacement32() as u8),
        repeat_count: repeats.then_some(Register::REPEAT_COUNT),
        function: is_pure.then_some([
            instruction.code() as u64,
            immediate.unwrap_or(0),
            instruction.memory_displacement64(),
            instruction.memory_index_scale().into(),
        ]),
        ..Decoded::blank(address, instruction.len())
    })
}

pub(super) fn raw(bytes: &[u8], address: u64) -> Option<Instruction> {
    let instruction = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode();
    (!instruction.is_invalid()).then_some(instruction)
}

fn is_read(access: OpAccess) -> bool {
    use OpAccess::{CondRead, Read, ReadCondWrite, ReadWrite};
    matches!(access, Read | CondRead | ReadWrite | ReadCondWrite)
}

fn is_write(access: OpAccess) -> bool {
    use OpAccess::{CondWrite, ReadCondWrite, ReadWrite, Write};
    matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite)
}

fn operation(instruction: &Instruction) -> Option<Operation> {
    let word = |position| operand(instruction, position);
    let destination = || match word(0)? {
        Operand::Register(register) => Some(register),
        _ => None,
    };
    Some(match (instruction.flow_control(), instruction.mnemonic()) {
        (_, Mnemonic::Call) => Operation::Call(word(0)?),
        (_, Mnemonic::Jmp) => Operation::Jump(word(0)?),
        (FlowControl::ConditionalBranch, _) => Operation::Branch(instruction.near_branch_target()),
        (FlowControl::Return, _) => Operation::Return,
        (FlowControl::Exception, _) | (_, Mnemonic::Int3 | Mnemonic::Hlt) => Operation::Trap,
        (_, Mnemonic::Nop | Mnemonic::Endbr64) => Operation::Nothing,
        // Writing half a register clears the rest: this is how code at a fixed address takes one.
        (_, Mnemonic::Mov) if instruction.op0_register().is_gpr32() => Operation::Copy(
            Operand::Register(Register::containing(instruction.op0_register())?),
            Operand::Constant(instruction.try_immediate(1).ok()? as i64),
        ),
        (_, Mnemonic::Mov) => Operation::Copy(word(0)?, word(1)?),
        (_, Mnemonic::Lea) => Operation::Address(destination()?, explicit_memory(instruction)),
        (_, Mnemonic::Add) => Operation::Add(destination()?, word(1)?),
        (_, Mnemonic::Sub) => {
            let amount = (instruction.try_immediate(1).ok()? as i64).wrapping_neg();
            Operation::Add(destination()?, Operand::Constant(amount))
        }
        (_, Mnemonic::Cmp) => Operation::Compare(word(0)?, word(1)?),
        (_, Mnemonic::Push) => Operation::Push(word(0)?),
        (_, Mnemonic::Pop) => Operation::Pop(destination()?),
        (_, mnemonic) if is_conditional_move(mnemonic) => {
            Operation::Select(destination()?, word(0)?, word(1)?)
        }
        _ => return None,
    })
}

fn is_conditional_move(mnemonic: Mnemonic) -> bool {
    (Mnemonic::Cmova..=Mnemonic::Cmovs).contains(&mnemonic)
}

/// The operand at `position`, if it is a whole word.
fn operand(instruction: &Instruction, position: u32) -> Option<Operand> {
    match instruction.op_kind(position) {
        OpKind::Register => Some(instruction.op_register(position))
            .filter(|register| register.is_gpr64())
            .and_then(Register::containing)
            .map(Operand::Register),
        OpKind::Memory => Some(explicit_memory(instruction))
            .filter(|memory| memory.size as i64 == WORD)
            .map(Operand::Memory),
        OpKind::NearBranch64 => Some(Operand::Constant(instruction.near_branch_target() as i64)),
        _ => {
            (instruction.try_immediate(position).ok()).map(|value| Operand::Constant(value as i64))
        }
    }
}

fn explicit_memory(instruction: &Instruction) -> Memory {
    let used = UsedMemory::new(
        instruction.memory_segment(),
        instruction.memory_base(),
        instruction.memory_index(),
        instruction.memory_index_scale(),
        instruction.memory_displacement64(),
        instruction.memory_size(),
        OpAccess::Read,
    );
    accessed_memory(instruction, &used)
}

fn accessed_memory(instruction: &Instruction, used: &UsedMemory) -> Memory {
    use iced_x86::Register::{FS, GS};
    Memory {
        base: Register::containing(used.base()),
        index: Register::containing(used.index()),
        scale: used.scale().into(),
        displacement: used.displacement() as i64,
        // A repeated instruction's whole extent is unknown; one repeat has the operand's size.
        size: match used.memory_size().size() {
            0 => instruction.memory_size().size(),
            size => size,
        },
        hidden_base: matches!(used.segment(), FS | GS) || used.index().is_vector_register(),
    }
}
