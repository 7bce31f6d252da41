//! One function's machine code to an [`Assembly`].

mod flow;
mod image;
mod lines;
mod marks;
mod tables;
mod values;

pub(super) use image::{Image, Referent, is_anonymous};
pub(super) use tables::{CPP_HEADER, RUST_HEADER, is_layout};

use super::debug::Parameters;
use super::find::{Finder, Found, quoted, without_clone_suffix};
use super::{Assembly, Instruction};
use crate::inspect::binary::{Binary, Symbol};
use crate::inspect::cpu::{self, Decoded, Operand, Operation, Printer, Syntax};
use crate::toolchain::{Source, Workspace};
use crate::{Error, Result};
use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap};

/// The assembly of `function`, when `source` is compiled with its own flags.
///
/// The name may leave out scopes, type arguments and parameters, as long as one function fits it.
/// If the compiler leaves no code for that function, a copy is compiled, and a note says so.
pub fn disassemble(
    workspace: &Workspace,
    source: &Source,
    function: &str,
    syntax: Syntax,
) -> Result<Assembly> {
    let finder = Finder::new(workspace, source, false)?;
    let own = finder.builder.own()?;
    let choice = finder.choose(&own, function)?;
    let (found, note) = match finder.locate(own, &choice)? {
        Some(found) => {
            let note =
                |detour| format!("It was also {detour}, so some calls do not run this code.");
            let is_the_clone = found.symbol.mangled != choice.function.mangled && choice.is_cloned;
            (found, choice.detour().filter(|_| !is_the_clone).map(note))
        }
        None => {
            let found = finder.keep(&choice)?;
            let note = choice
                .detour()
                .is_none()
                .then(|| note_twins(&finder, &found));
            (found, note.transpose()?.flatten())
        }
    };
    let mut image = Image::new(&found.binary, &finder.namer);
    let Listing {
        code,
        positions,
        mut instructions,
    } = Listing::of(&found.symbol, &mut image, syntax)?;

    let parameters = LazyCell::new(|| parameters(&finder, &found));
    let analysis = marks::analyse(&code, &positions, &image, finder.is_rust(), &|| *parameters);
    for (position, mark) in analysis.marks {
        instructions[position].marks.push(mark);
    }
    label(&mut instructions, analysis.cases.into_values().flatten());

    let mut assembly = Assembly {
        subject: found.subject.clone(),
        instructions,
        padding: 0,
        source: Vec::new(),
        inlined: Vec::new(),
        notes: found.notes.iter().cloned().chain(note).collect(),
    };
    let main_part = found.symbol.address..found.symbol.address + found.symbol.size;
    let cold = code.iter().position(|it| !main_part.contains(&it.address));
    assembly.notes.extend(cold.map(|start| {
        let label = assembly.instructions[start].label.as_ref();
        let from = label.map(|label| format!(", from `{label}` on,")).unwrap_or_default();
        format!("The end of the listing{from} is code that the compiler expects to run rarely, and keeps apart.")
    }));
    lines::add(&mut assembly, &code, &finder, &found.binary)?;
    drop_padding(&mut assembly, &code);
    Ok(assembly)
}

/// Takes out what an assembler made of directives to align.
fn drop_padding(assembly: &mut Assembly, code: &[Decoded]) {
    let (mut positions, mut is_reached) = (Vec::new(), true);
    for (instruction, decoded) in std::mem::take(&mut assembly.instructions)
        .into_iter()
        .zip(code)
    {
        positions.push(assembly.instructions.len());
        // Unoptimised code has instructions of one byte that do nothing, but are not padding.
        if decoded.is_filler && instruction.label.is_none() && (decoded.length > 1 || !is_reached) {
            assembly.padding += decoded.length;
            continue;
        }
        is_reached = !matches!(decoded.operation, Operation::Jump(_) | Operation::Return);
        assembly.instructions.push(instruction);
    }
    for instruction in &mut assembly.instructions {
        instruction.jumps_to = instruction.jumps_to.map(|target| positions[target]);
    }
}

/// One function's instructions, with no marks and no lines yet.
struct Listing {
    code: Vec<Decoded>,
    /// The position of the instruction at each address.
    positions: HashMap<u64, usize>,
    instructions: Vec<Instruction>,
}

impl Listing {
    /// That of `symbol`, with any part that g++ moved out of line.
    fn of(symbol: &Symbol, image: &mut Image, syntax: Syntax) -> Result<Self> {
        let cold = image.binary.symbol(&format!("{}.cold", symbol.mangled));
        let (mut code, mut encodings) = (Vec::new(), Vec::new());
        for part in [symbol].into_iter().chain(cold) {
            let (bytes, mut offset) = (image.link(part), 0);
            while offset < bytes.len() {
                let Some(decoded) = cpu::decode(&bytes[offset..], part.address + offset as u64)
                else {
                    let message =
                        format!("Byte {offset} of `{}` starts no instruction.", part.name());
                    return Err(Error::Message(message));
                };
                encodings.push(bytes[offset..][..decoded.length].to_vec());
                offset += decoded.length;
                code.push(decoded);
            }
        }
        let positions: HashMap<u64, usize> = code.iter().map(|it| it.address).zip(0..).collect();
        let mut instructions = print(&code, &encodings, image, syntax);
        for (instruction, decoded) in instructions.iter_mut().zip(&code) {
            instruction.jumps_to = jump_target(decoded).and_then(|it| positions.get(&it).copied());
        }
        label(&mut instructions, []);
        Ok(Self {
            code,
            positions,
            instructions,
        })
    }
}

fn print(code: &[Decoded], bytes: &[Vec<u8>], image: &Image, syntax: Syntax) -> Vec<Instruction> {
    let mut printer = Printer::new(syntax);
    let mut data_labels: HashMap<u64, usize> = HashMap::new();
    let mut print_one = |(decoded, bytes): (&Decoded, &Vec<u8>)| {
        let mut constant = None;
        let text = printer.print(bytes, decoded.address, |address, surely| {
            Some(match image.referent(address, surely)? {
                Referent::Named(name) => name,
                Referent::Anonymous => {
                    constant = match decoded.loads.first() {
                        None => image.string_at(address),
                        Some(load) => (load.fixed_address().and_then(|it| image.constant_data(it)))
                            .and_then(|data| Printer::constant(bytes, data)),
                    };
                    let next = data_labels.len() + 1;
                    format!(".LC{}", data_labels.entry(address).or_insert(next))
                }
            })
        });
        Instruction {
            mnemonic: text.mnemonic,
            operands: text.operands,
            constant,
            size: decoded.length,
            loads: decoded.loads.len(),
            ..Instruction::default()
        }
    };
    code.iter().zip(bytes).map(&mut print_one).collect()
}

fn jump_target(instruction: &Decoded) -> Option<u64> {
    match instruction.operation {
        Operation::Jump(Operand::Constant(target)) => Some(target as u64),
        Operation::Branch(target) => Some(target),
        _ => None,
    }
}

/// Numbers the instructions that are jumped to, from the top, and makes the jumps name them.
fn label(instructions: &mut [Instruction], cases: impl IntoIterator<Item = usize>) {
    let jumps = instructions.iter().filter_map(|it| it.jumps_to);
    let targets: BTreeSet<usize> = jumps.chain(cases).collect();
    Instruction::set_labels(instructions, targets.into_iter().zip(1..));
}

/// Unoptimised Rust is compiled without types, so those come from a second build.
fn parameters(finder: &Finder, found: &Found) -> Option<Parameters> {
    let mangled = without_clone_suffix(&found.symbol.mangled);
    let described = |binary: &Binary| Parameters::of(binary, mangled).ok().flatten();
    described(&found.binary).or_else(|| {
        let complete = finder.is_rust().then(|| finder.builder.complete().ok())??;
        complete.binaries.iter().find_map(described)
    })
}

/// Names the functions of the user's own build that have the very code of the copy in `found`.
/// rustc keeps no record of a function that it merged into another.
fn note_twins(finder: &Finder, found: &Found) -> Result<Option<String>> {
    let listing = |binary, symbol| -> Result<Vec<Instruction>> {
        let mut image = Image::new(binary, &finder.namer);
        Ok(Listing::of(symbol, &mut image, Syntax::default())?.instructions)
    };
    let (copy, own) = (
        listing(&found.binary, &found.symbol)?,
        finder.builder.own()?,
    );
    let mut twins = BTreeSet::new();
    for binary in &own.binaries {
        let symbols = binary.symbols().iter();
        for symbol in symbols.filter(|it| it.is_function && it.size == found.symbol.size) {
            let function = finder.namer.function(&symbol.mangled);
            if !function.is_library && listing(binary, symbol)? == copy {
                twins.insert(function.name);
            }
        }
    }
    Ok((!twins.is_empty()).then(|| {
        format!(
            "It has the same code as {}, and equal functions are merged.",
            quoted(&twins)
        )
    }))
}
