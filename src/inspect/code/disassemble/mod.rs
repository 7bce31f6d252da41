//! One function's machine code to an [`Assembly`].

mod lines;
mod marks;
mod names;
mod print;
mod tables;

pub(super) use names::{Names, is_anonymous};
pub(super) use tables::{CPP_HEADER, RUST_HEADER, is_layout};

use super::debug::Parameters;
use super::find::{Finder, Found, Namer, quoted, without_clone_suffix};
use super::{Assembly, Instruction};
use crate::inspect::binary::{Binary, Symbol};
use crate::inspect::cpu::{Decoded, Operation, Processor, Syntax};
use crate::inspect::dispatch::{Function, Image};
use crate::toolchain::{Source, Workspace};
use crate::{Error, Result};
use std::cell::LazyCell;
use std::collections::BTreeSet;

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
    let mut image = Image::new(&found.binary);
    let Listing {
        code,
        function,
        mut instructions,
    } = Listing::of(&found.symbol, &mut image, &finder.namer, syntax)?;

    let parameters = LazyCell::new(|| parameters(&finder, &found));
    let names = Names {
        image: &image,
        namer: &finder.namer,
    };
    for (position, mark) in marks::analyse(&function, names, &|| *parameters) {
        instructions[position].marks.push(mark);
    }

    let mut assembly = Assembly {
        subject: found.subject.clone(),
        instructions,
        padding: 0,
        source: Vec::new(),
        inlined: Vec::new(),
        notes: found.notes.iter().cloned().chain(note).collect(),
    };
    assembly
        .notes
        .extend(marks::always_fails_cfi(&function, names).then(|| {
            "The CFI check always fails: the program has no class or function that could pass it."
                .to_owned()
        }));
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
    let all = std::mem::take(&mut assembly.instructions);
    for (at, (instruction, decoded)) in all.iter().zip(code).enumerate() {
        let next = (at..code.len()).find(|it| !code[*it].is_filler);
        let precedes_label = next.is_some_and(|it| all[it].label.is_some());
        positions.push(assembly.instructions.len());
        // Unoptimised code has short instructions that do nothing, but are not padding.
        let is_aligning = match assembly.subject.processor {
            Processor::X86_64 => decoded.length > 1,
            Processor::Aarch64 => precedes_label,
        };
        if decoded.is_filler && instruction.label.is_none() && (is_aligning || !is_reached) {
            assembly.padding += decoded.length;
            continue;
        }
        is_reached = !matches!(decoded.operation, Operation::Jump(_) | Operation::Return);
        assembly.instructions.push(instruction.clone());
    }
    for instruction in &mut assembly.instructions {
        instruction.jumps_to = instruction.jumps_to.map(|target| positions[target]);
    }
}

/// One function's instructions, with no marks and no lines yet.
struct Listing {
    code: Vec<Decoded>,
    function: Function,
    instructions: Vec<Instruction>,
}

impl Listing {
    /// That of `symbol`, with any part that g++ moved out of line.
    fn of(symbol: &Symbol, image: &mut Image, namer: &Namer, syntax: Syntax) -> Result<Self> {
        let code = image.read(&image.binary.parts_of(symbol));
        if let Some(place) = code
            .unreadable
            .and_then(|address| image.binary.locate(address))
        {
            return Err(Error::Message(format!(
                "The bytes at `{place}` are no instruction that can be decoded."
            )));
        }
        let function = Function::judge(code.instructions.clone(), image);
        let mut instructions = print::print(&code, &function, Names { image, namer }, syntax);
        let jumps = instructions.iter().filter_map(|it| it.jumps_to);
        let targets: BTreeSet<usize> = jumps.chain(function.case_starts()).collect();
        Instruction::set_labels(&mut instructions, targets.into_iter().zip(1..));
        Ok(Self {
            code: code.instructions,
            function,
            instructions,
        })
    }
}

/// Unoptimised Rust is compiled without types, and link-time optimisation keeps them in another
/// unit, so then they come from a second build.
fn parameters(finder: &Finder, found: &Found) -> Option<Parameters> {
    let mangled = without_clone_suffix(&found.symbol.mangled);
    let described = |binary: &Binary| Parameters::of(binary, mangled).ok().flatten();
    described(&found.binary).or_else(|| {
        let complete = (finder.is_rust() || finder.builder.optimises_at_link())
            .then(|| finder.builder.complete().ok())??;
        complete.binaries.iter().find_map(described)
    })
}

/// Names the functions of the user's own build that have the very code of the copy in `found`.
/// rustc keeps no record of a function that it merged into another.
fn note_twins(finder: &Finder, found: &Found) -> Result<Option<String>> {
    let listing = |binary, symbol| -> Result<Vec<Instruction>> {
        Ok(Listing::of(
            symbol,
            &mut Image::new(binary),
            &finder.namer,
            Syntax::default(),
        )?
        .instructions)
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
