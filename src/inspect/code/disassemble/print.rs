//! One function's instructions as text, with names in place of addresses.

use super::names::{Names, Referent};
use crate::inspect::code::Instruction;
use crate::inspect::cpu::{Decoded, Form, Operand, Operation, Printer, Processor, Syntax, Text};
use crate::inspect::dispatch::flow::{Flow, Place};
use crate::inspect::dispatch::{Code, Function};
use std::collections::HashMap;

/// The instructions of `code`, with no marks and no lines, and with labels that have no numbers yet.
pub fn print(code: &Code, function: &Function, names: Names, syntax: Syntax) -> Vec<Instruction> {
    let processor = names.image.binary.processor();
    let mut writer = Writer {
        names,
        printer: Printer::new(syntax),
        data_labels: HashMap::new(),
        halves: match processor {
            Processor::X86_64 => HashMap::new(),
            Processor::Aarch64 => halves_of_addresses(&function.flow()),
        },
    };
    let mut rest = &code.bytes[..];
    let mut print_one = |decoded: &Decoded| {
        let bytes = rest.split_off(..decoded.length).unwrap_or_default();
        let target = decoded.direct_target();
        let is_recursion = |to: &usize| *to == 0 && matches!(decoded.operation, Operation::Call(_));
        let jumps_to = target
            .and_then(|it| function.positions.get(&it).copied())
            .filter(|to| !is_recursion(to));
        let (text, constant) = match processor {
            Processor::X86_64 => writer.x86(decoded, bytes, jumps_to.is_some()),
            Processor::Aarch64 => writer.aarch64(decoded, bytes, jumps_to.is_some()),
        };
        Instruction {
            mnemonic: text.mnemonic,
            operands: text.operands,
            constant,
            jumps_to,
            size: decoded.length,
            loads: decoded.loads.len(),
            ..Instruction::default()
        }
    };
    code.instructions.iter().map(&mut print_one).collect()
}

struct Writer<'a> {
    names: Names<'a>,
    printer: Printer,
    /// The number of each piece of data that has no name.
    data_labels: HashMap<u64, usize>,
    /// The address that each instruction takes a part of, by the instruction's own.
    halves: HashMap<u64, (u64, Form)>,
}

impl Writer<'_> {
    /// The text, and the constant that it refers to.
    fn x86(
        &mut self,
        decoded: &Decoded,
        bytes: &[u8],
        is_local_jump: bool,
    ) -> (Text, Option<String>) {
        let (names, mut constant) = (self.names, None);
        let text = self
            .printer
            .print(bytes, decoded.address, |number, surely| {
                if is_local_jump {
                    return Some(Instruction::LABEL.to_owned());
                }
                let applied = names
                    .image
                    .applied_to(decoded)
                    .find(|it| it.number == number);
                let (address, form) = match applied {
                    Some(applied) if !surely => (applied.address, applied.form),
                    _ if surely || names.is_fixed_address(number) => (number, Form::Whole),
                    _ => return None,
                };
                let referent = names.referent(address)?;
                let is_whole_load = decoded.loads.iter().all(|it| it.fixed_address().is_some());
                if is_whole_load {
                    constant = constant_at(names, &referent, address, decoded, bytes);
                }
                Some(referent.operand(form, || data_label(&mut self.data_labels, address)))
            });
        (text, constant)
    }

    fn aarch64(
        &mut self,
        decoded: &Decoded,
        bytes: &[u8],
        is_local_jump: bool,
    ) -> (Text, Option<String>) {
        let (names, mut constant) = (self.names, None);
        let relocated = names
            .image
            .applied_to(decoded)
            .next()
            .map(|it| (it.address, it.form));
        let taken = (relocated.or_else(|| self.halves.get(&decoded.address).copied()))
            .or_else(|| Some((whole_address(decoded)?, Form::Whole)));
        let name = match taken {
            _ if is_local_jump => Some(Instruction::LABEL.to_owned()),
            Some((address, form)) => names.referent(address).map(|referent| {
                if form != Form::Page {
                    constant = constant_at(names, &referent, address, decoded, bytes);
                }
                referent.operand(form, || data_label(&mut self.data_labels, address))
            }),
            None => None,
        };
        let name = name.or_else(|| decoded.takes_address.map(|_| "data".to_owned()));
        (
            Printer::print_aarch64(bytes, decoded.address, name.as_deref()),
            constant,
        )
    }
}

fn data_label(labels: &mut HashMap<u64, usize>, address: u64) -> String {
    let next = labels.len() + 1;
    format!(".LC{}", labels.entry(address).or_insert(next))
}

/// The nameless string that an instruction takes the address of, or the number that it loads.
fn constant_at(
    names: Names,
    referent: &Referent,
    address: u64,
    decoded: &Decoded,
    bytes: &[u8],
) -> Option<String> {
    match referent {
        Referent::Anonymous if decoded.loads.is_empty() => names.string_at(address),
        Referent::Anonymous => Printer::constant(
            names.image.binary.processor(),
            bytes,
            names.constant_data(address)?,
        ),
        _ => None,
    }
}

/// The address that an AArch64 instruction holds all of.
fn whole_address(decoded: &Decoded) -> Option<u64> {
    match (decoded.operation, decoded.takes_address) {
        (Operation::Copy(_, Operand::Constant(address)), Some(Form::Whole)) => Some(address as u64),
        _ => (decoded.direct_target()).or_else(|| decoded.loads.first()?.fixed_address()),
    }
}

/// AArch64 takes an address in two instructions, a page and then an offset. Once the code is
/// linked, only the flow from one to the other shows which address that is.
fn halves_of_addresses(flow: &Flow) -> HashMap<u64, (u64, Form)> {
    let mut halves = HashMap::new();
    for (at, instruction) in flow.code.iter().enumerate() {
        let memory = match instruction.operation {
            Operation::Address(_, memory) => Some(memory),
            _ => instruction
                .loads
                .first()
                .or(instruction.stores.first())
                .copied(),
        };
        let Some((memory, base)) = memory
            .filter(|it| it.index.is_none())
            .and_then(|it| Some((it, it.base?)))
        else {
            continue;
        };
        for definition in flow
            .definitions(Place::Register(base), at)
            .into_iter()
            .flatten()
        {
            let first = &flow.code[definition];
            if let (Operation::Copy(_, Operand::Constant(page)), Some(Form::Page)) =
                (first.operation, first.takes_address)
            {
                let address = page.wrapping_add(memory.displacement) as u64;
                halves.insert(instruction.address, (address, Form::InPage));
                halves.entry(first.address).or_insert((address, Form::Page));
            }
        }
    }
    halves
}
