//! One function's machine code to an [`Assembly`].

mod flow;
mod image;
mod marks;
mod tables;
mod values;

pub(super) use image::{Image, Referent, is_anonymous};
pub(super) use tables::{CPP_HEADER, RUST_HEADER, is_layout};

use super::debug::{DebugReader, Parameters};
use super::find::{Finder, Found, without_clone_suffix};
use super::{Assembly, Instruction, SourceLine};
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
    let own = finder.own_build()?;
    let choice = finder.choose(&own, function)?;
    let found = match finder.locate(own, &choice)? {
        Some(mut found) => {
            let note = |inlining| format!("It was also {inlining}, where this code does not run.");
            found.notes.extend(choice.inlining().map(note));
            found
        }
        None => finder.keep(&choice)?,
    };
    let mut image = Image::new(&found.binary, &finder.namer);
    let (code, bytes) = decode(&found, &mut image)?;
    let positions: HashMap<u64, usize> = code.iter().map(|it| it.address).zip(0..).collect();
    let mut instructions = print(&code, &bytes, &image, syntax);

    let parameters = LazyCell::new(|| parameters(&finder, &found));
    let analysis = marks::analyse(&code, &positions, &image, finder.is_rust(), &|| *parameters);
    for (position, mark) in analysis.marks {
        instructions[position].marks.push(mark);
    }
    label(
        &mut instructions,
        &code,
        &positions,
        analysis.cases.into_values().flatten(),
    );

    let mut assembly = Assembly {
        subject: found.subject.clone(),
        instructions,
        source: Vec::new(),
        inlined: Vec::new(),
        notes: found.notes.clone(),
    };
    add_lines(&mut assembly, &code, &finder, &found)?;
    Ok(assembly)
}

/// Each instruction and its bytes, those that g++ moved out of line included.
fn decode(found: &Found, image: &mut Image) -> Result<(Vec<Decoded>, Vec<Vec<u8>>)> {
    let cold = found
        .binary
        .symbol(&format!("{}.cold", found.symbol.mangled));
    let (mut code, mut encodings) = (Vec::new(), Vec::new());
    for part in [&found.symbol].into_iter().chain(cold) {
        let bytes = image.link(part);
        let mut offset = 0;
        while offset < bytes.len() {
            let decoded = cpu::decode(&bytes[offset..], part.address + offset as u64);
            let decoded = decoded.ok_or_else(|| {
                let name = &found.subject.function;
                Error::Message(format!(
                    "Byte {offset} of `{name}` starts no x86-64 instruction."
                ))
            })?;
            encodings.push(bytes[offset..][..decoded.length].to_vec());
            offset += decoded.length;
            code.push(decoded);
        }
    }
    Ok((code, encodings))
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
fn label(
    instructions: &mut [Instruction],
    code: &[Decoded],
    positions: &HashMap<u64, usize>,
    cases: impl Iterator<Item = usize>,
) {
    for (instruction, decoded) in instructions.iter_mut().zip(code) {
        instruction.jumps_to = jump_target(decoded).and_then(|it| positions.get(&it).copied());
    }
    let targets: BTreeSet<usize> = instructions
        .iter()
        .filter_map(|it| it.jumps_to)
        .chain(cases)
        .collect();
    Instruction::set_labels(instructions, targets.into_iter().zip(1..));
}

/// Unoptimised Rust is compiled without types, so those come from a second build.
fn parameters(finder: &Finder, found: &Found) -> Option<Parameters> {
    let mangled = without_clone_suffix(&found.symbol.mangled);
    let described = |binary| Parameters::of(binary, mangled).ok().flatten();
    described(&found.binary).or_else(|| {
        let complete = finder.is_rust().then(|| finder.complete_build().ok())??;
        let mut binaries = complete.binaries().iter();
        binaries.find_map(|binary| Parameters::of(binary, mangled).ok().flatten())
    })
}

/// Ties each instruction to the innermost of its lines that is in one of the user's files.
fn add_lines(
    assembly: &mut Assembly,
    code: &[Decoded],
    finder: &Finder,
    found: &Found,
) -> Result<()> {
    let info = found.binary.debug_info()?;
    let reader = DebugReader::new(&info)?;
    let mut files: HashMap<String, Vec<String>> = HashMap::new();
    let (mut lines, mut inlined) = (Vec::new(), BTreeSet::new());
    for instruction in code {
        let frames = reader.frames(instruction.address)?;
        inlined.extend(
            frames
                .iter()
                .rev()
                .skip(1)
                .map(|frame| frame.function.clone()),
        );
        lines.push(frames.into_iter().find_map(|frame| {
            let text = files
                .entry(frame.file.clone())
                .or_insert_with_key(|file| lines_of(file, finder));
            Some(SourceLine {
                text: text.get((frame.line as usize).checked_sub(1)?)?.clone(),
                file: frame.file,
                number: frame.line,
            })
        }));
    }
    let distinct: BTreeSet<&SourceLine> = lines.iter().flatten().collect();
    assembly.source = distinct.into_iter().cloned().collect();
    for (instruction, line) in assembly.instructions.iter_mut().zip(&lines) {
        instruction.line = line
            .as_ref()
            .and_then(|it| assembly.source.binary_search(it).ok());
    }
    let names: BTreeSet<String> = inlined
        .iter()
        .map(|it| finder.namer.function(it).path)
        .collect();
    assembly.inlined = names.into_iter().collect();
    Ok(())
}

/// The lines of `file`, if it is the user's: one of the workspace's, or one in its folder.
fn lines_of(file: &str, finder: &Finder) -> Vec<String> {
    let mut sources = [&finder.source]
        .into_iter()
        .chain(finder.workspace.sources());
    let text = match sources.find(|source| source.name() == file) {
        Some(source) => source.text.clone(),
        None if file.starts_with('/') => String::new(),
        None => std::fs::read_to_string(finder.workspace.folder().join(file)).unwrap_or_default(),
    };
    text.lines()
        .map(|line| line.trim_end().to_owned())
        .collect()
}
