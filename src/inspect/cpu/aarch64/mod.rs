//! AArch64 machine code to operations.

mod text;

pub(super) use text::Written;

use super::{Decoded, Form, Memory, Operand, Operation, Register, WORD};
use std::hash::{DefaultHasher, Hash, Hasher};
use text::{LENGTH, address_parts, number, register, size_of_register};

/// clang's code for a failed check is this plus the number of the check.
const SANITIZER_TRAP: i64 = 0x5500;

pub(super) fn decode(bytes: &[u8], address: u64, operand: Option<u64>) -> Option<Decoded> {
    let mut written = Written::read(bytes, address)?;
    if let Some(number) = operand {
        written.set_immediate(&format!("#{number}"));
    }
    let mnemonic = written.mnemonic.as_str();
    let operands: Vec<&str> = written.operands.iter().map(String::as_str).collect();
    let mut decoded = Decoded::blank(address, LENGTH);
    if let Some(position) = operands.iter().position(|it| it.starts_with('[')) {
        access(
            &mut decoded,
            mnemonic,
            &operands[..position],
            &operands[position..],
        )?;
        return Some(decoded);
    }
    decoded.operation = operation(mnemonic, &operands).unwrap_or(Operation::Other);
    decoded.is_filler = mnemonic == "nop";
    decoded.is_comparison = matches!(mnemonic, "cmp" | "cmn" | "tst" | "ccmp" | "ccmn");
    decoded.takes_address = match mnemonic {
        "adr" => Some(Form::Whole),
        "adrp" => Some(Form::Page),
        _ => None,
    };
    decoded.tests_lowest_bit = matches!(
        (mnemonic, &operands[..]),
        ("tbz" | "tbnz", [_, "#0", _]) | ("tst" | "and" | "ands", [.., "#1"])
    );
    if let ("brk", [code]) = (mnemonic, &operands[..]) {
        decoded.failed_check = number(code).and_then(|it| (it - SANITIZER_TRAP).try_into().ok());
    }
    if let ("ldr" | "ldrsw", [to, literal]) = (mnemonic, &operands[..]) {
        let memory = sum(None, &[literal])?.sized(size_of_access(mnemonic, to));
        decoded.loads.push(memory);
        decoded.operation = copy(to, memory, true).unwrap_or(Operation::Other);
    }
    let has_result = !decoded.is_comparison && !decoded.operation.is_transfer();
    let (results, inputs) = operands.split_at(usize::from(has_result).min(operands.len()));
    decoded.writes = registers(results);
    decoded.reads = registers(inputs);
    if matches!(mnemonic, "movk" | "bfi" | "bfxil" | "bfm") {
        decoded.reads.extend(&decoded.writes);
    }
    if matches!(decoded.operation, Operation::Call(_)) {
        decoded.writes = (0..=18).chain([30]).map(Register::aarch64).collect();
    } else if decoded.writes.len() == 1 {
        decoded.function = function(mnemonic, inputs);
    }
    Some(decoded)
}

/// The effect of an instruction that has no address in brackets.
fn operation(mnemonic: &str, operands: &[&str]) -> Option<Operation> {
    let whole = |operand: &str| Register::named(operand);
    Some(match (mnemonic, operands) {
        ("bl" | "blr" | "blraa" | "blraaz" | "blrab" | "blrabz", [target, ..]) => {
            Operation::Call(word(target)?)
        }
        ("b" | "br" | "braa" | "braaz" | "brab" | "brabz", [target, ..]) => {
            Operation::Jump(word(target)?)
        }
        (_, [.., target])
            if mnemonic.starts_with("b.")
                || matches!(mnemonic, "cbz" | "cbnz" | "tbz" | "tbnz") =>
        {
            Operation::Branch(number(target)? as u64)
        }
        ("ret" | "retaa" | "retab", _) => Operation::Return,
        ("brk" | "udf" | "hlt", _) => Operation::Trap,
        ("nop" | "bti" | "hint" | "dsb" | "isb" | "sb", _) => Operation::Nothing,
        ("mov" | "adr" | "adrp", [to, from]) => {
            Operation::Copy(Operand::Register(whole(to)?), word(from)?)
        }
        ("add" | "adds", [to, base, rest @ ..]) => {
            Operation::Address(whole(to)?, sum(Some(whole(base)?), rest)?)
        }
        ("sub" | "subs", [to, base, rest @ ..]) => {
            let mut sum = sum(Some(whole(base)?), rest)?;
            (sum.displacement, sum.scale) = (sum.displacement.wrapping_neg(), -sum.scale);
            Operation::Address(whole(to)?, sum)
        }
        ("cmp", [left, right]) => Operation::Compare(word(left)?, word(right)?),
        ("csel", [to, one, other, _]) => Operation::Select(whole(to)?, word(one)?, word(other)?),
        _ => return None,
    })
}

/// Fills in a load or a store of `data`. `place` is its address, and any step that follows it.
fn access(decoded: &mut Decoded, mnemonic: &str, data: &[&str], place: &[&str]) -> Option<()> {
    let parts = address_parts(place[0])?;
    let base = register(parts[0]);
    let start = sum(base, &parts[1..]).unwrap_or(Memory {
        hidden_base: true,
        ..sum(base, &[])?
    });
    let is_one_of = |starts: &[&str]| starts.iter().any(|it| mnemonic.starts_with(it));
    let updates = ["add", "clr", "eor", "set", "smax", "smin", "umax", "umin"];
    let is_update = is_one_of(&["swp", "cas"])
        || (mnemonic.get(2..)).is_some_and(|rest| updates.iter().any(|it| rest.starts_with(it)));
    let (is_load, is_store) = (is_one_of(&["ld"]), is_one_of(&["st"]));
    // An update, or an exclusive store, names a register that is not among those that it moves.
    let (moved, results) = if is_one_of(&["stx", "stlx"]) {
        (data.get(1..)?, data.get(..1)?)
    } else if is_update {
        (
            data.get(..1)?,
            if is_one_of(&["cas"]) {
                data.get(..data.len() / 2)?
            } else {
                data.get(1..)?
            },
        )
    } else {
        (data, if is_load { data } else { &[] })
    };
    let size = size_of_access(mnemonic, moved.first()?);
    let memory = start.sized(size * moved.len());
    decoded
        .loads
        .extend((is_load || is_update).then_some(memory));
    decoded
        .stores
        .extend((is_store || is_update).then_some(memory));
    decoded.writes = registers(results);
    decoded.reads = registers(&parts);
    if !is_load || is_update {
        decoded.reads.extend(registers(moved));
    }
    let mut operations = Vec::new();
    for (position, name) in moved
        .iter()
        .enumerate()
        .filter(|_| is_load != is_store && !is_update)
    {
        let mut part = start.sized(size);
        part.displacement += (position * size) as i64;
        operations.extend(copy(name, part, is_load));
    }
    if place[0].ends_with('!') || place.len() > 1 {
        let stepped = if place.len() > 1 {
            sum(base, &place[1..])?
        } else {
            start
        };
        decoded.writes.push(base?);
        operations.push(Operation::Address(base?, stepped));
    }
    if is_load && !is_update && !start.hidden_base && decoded.writes.len() == 1 {
        let [kind, ..] = function(mnemonic, data).unwrap_or_default();
        decoded.function = Some([kind, 0, start.displacement as u64, start.scale as u64]);
    }
    let mut operations = operations.into_iter();
    decoded.operation = operations.next().unwrap_or(Operation::Other);
    decoded.also = operations.collect();
    Some(())
}

/// The load or store of `data`, if that is a whole word.
fn copy(data: &str, memory: Memory, is_load: bool) -> Option<Operation> {
    let data = word(data).filter(|_| memory.size as i64 == WORD)?;
    let memory = Operand::Memory(memory);
    Some(if is_load {
        Operation::Copy(data, memory)
    } else {
        Operation::Copy(memory, data)
    })
}

fn size_of_access(mnemonic: &str, data: &str) -> usize {
    match mnemonic.chars().last() {
        Some('b') if mnemonic != "ldrab" => 1,
        Some('h') => 2,
        Some('w') => 4,
        _ => size_of_register(data),
    }
}

/// `base` plus nothing, a number or a register, which may be shifted left. An index that is widened
/// first counts as its whole register.
fn sum(base: Option<Register>, rest: &[&str]) -> Option<Memory> {
    let (term, shift) = match *rest {
        [] => ("#0", 0),
        [term] => (term, 0),
        [term, change] if change.starts_with("lsl") || change.get(1..3) == Some("xt") => (
            term,
            change
                .split_once(' ')
                .map_or(Some(0), |(_, bits)| number(bits))?,
        ),
        _ => return None,
    };
    let index = register(term);
    Some(Memory {
        base,
        index,
        scale: 1 << shift,
        displacement: if index.is_some() {
            0
        } else {
            number(term)? << shift
        },
        size: 0,
        hidden_base: false,
    })
}

fn word(operand: &str) -> Option<Operand> {
    let constant = number(operand).or((operand == "xzr").then_some(0));
    (constant.map(Operand::Constant)).or_else(|| Register::named(operand).map(Operand::Register))
}

fn registers(operands: &[&str]) -> Vec<Register> {
    operands.iter().filter_map(|it| register(it)).collect()
}

/// The instruction less its registers' numbers, if general registers and numbers are all it reads.
fn function(mnemonic: &str, inputs: &[&str]) -> Option<[u64; 4]> {
    let mut hasher = DefaultHasher::new();
    for input in inputs {
        match register(input) {
            Some(_) => input[..1].hash(&mut hasher),
            None if input.contains('#') => input.hash(&mut hasher),
            None => return None,
        }
    }
    mnemonic.hash(&mut hasher);
    let reads_carry = matches!(mnemonic, "adc" | "adcs" | "sbc" | "sbcs" | "ngc" | "ngcs");
    (!reads_carry).then(|| [hasher.finish(), 0, 0, 0])
}

impl Memory {
    fn sized(self, size: usize) -> Self {
        Self { size, ..self }
    }
}
