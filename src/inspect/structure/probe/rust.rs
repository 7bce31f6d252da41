//! Probe builds of Rust files.

use super::debug::Tree;
use super::fields::layout;
use super::hierarchy::Classes;
use super::{MARK, identifiers, linked_section, subjects, unknown_type};
use crate::inspect::binary::{Binary, Word, demangle};
use crate::inspect::brackets::split_outside_brackets;
use crate::inspect::cpu::WORD;
use crate::inspect::structure::rust_names::{TraitMethod, shorten};
use crate::inspect::structure::{Entry, Layout, Method, Origin, Slot, Table, Vtable};
use crate::toolchain::{Source, Workspace};
use crate::{Error, Result};
use object::read::archive::ArchiveFile;
use std::collections::HashMap;
use std::fmt::Write;

/// Unoptimised, no two methods are merged; and this mangling names the type of a default method.
const FLAGS: &str = "-O0 -Cdebuginfo=2 -Csplit-debuginfo=off -Ccodegen-units=1 -Clto=off \
                     -Csymbol-mangling-version=v0 --cap-lints=allow";

pub(super) fn layouts(
    workspace: &Workspace,
    source: &Source,
    names: &[&str],
) -> Result<Vec<Layout>> {
    read_layouts(&compile(workspace, source, names, &[])?, names)
}

pub(super) fn vtables(
    workspace: &Workspace,
    source: &Source,
    names: &[&str],
) -> Result<Vec<Vtable>> {
    let pairs = names
        .iter()
        .map(|name| match split_outside_brackets(name, " as ")[..] {
            [concrete, as_trait] => Ok((concrete, as_trait.trim_start_matches("dyn "))),
            _ => Err(Error::Message(format!(
                "A Rust table belongs to a type and a trait together. Write `{name} as Trait`."
            ))),
        });
    let (types, traits): (Vec<&str>, Vec<&str>) = pairs.collect::<Result<_>>()?;
    let binary = compile(workspace, source, &types, &traits)?;
    (read_layouts(&binary, &types)?.into_iter().enumerate())
        .map(|(index, object)| {
            vtable(&binary, index, names[index], traits[index], object).ok_or_else(|| {
                Error::Message(format!(
                    "This rustc lays out the table of `{}` in a way that dispatch-lab does not know.",
                    names[index]
                ))
            })
        })
        .collect()
}

fn read_layouts(binary: &Binary, names: &[&str]) -> Result<Vec<Layout>> {
    let tree = Tree::read(binary, true)?;
    let mut classes = Classes::new(&tree);
    (subjects(&tree, names)?.iter())
        .map(|subject| layout(&mut classes, subject, &HashMap::new()))
        .collect()
}

fn compile(
    workspace: &Workspace,
    source: &Source,
    types: &[&str],
    traits: &[&str],
) -> Result<Binary> {
    let mut probe = source.clone();
    // The probe is always a library, whatever the file is otherwise.
    while let Some(at) = probe
        .flags
        .iter()
        .position(|it| it.starts_with("--crate-type"))
    {
        let words = if probe.flags[at].contains('=') { 1 } else { 2 };
        probe.flags.drain(at..probe.flags.len().min(at + words));
    }
    probe = probe.with_flags(FLAGS.split_whitespace());
    probe.text += "\nextern crate core as core_for_probe;\n";
    for (index, name) in types.iter().enumerate() {
        let _ = writeln!(
            probe.text,
            "#[unsafe(no_mangle)] fn {MARK}{index}_(_it: *const ({name}), \
             _align: *const [u8; core_for_probe::mem::align_of::<{name}>()]) {{}}"
        );
    }
    for (index, (name, as_trait)) in types.iter().zip(traits).enumerate() {
        let _ = writeln!(
            probe.text,
            "#[unsafe(no_mangle)] static mut {MARK}{index}_pointer: *const (dyn {as_trait}) = \
             core_for_probe::ptr::null::<{name}>();"
        );
    }
    loop {
        let diagnostics = match workspace.compile(&probe) {
            Err(Error::Compile(diagnostics)) => diagnostics,
            built => return object_in(&std::fs::read(&built?.path)?),
        };
        if publish_private_item(&mut probe, &diagnostics).is_none() {
            workspace.compile(source)?;
            let words = identifiers(&source.text);
            let introducers = ["struct", "enum", "union", "trait", "type"];
            let known = (words
                .windows(2)
                .filter(|pair| introducers.contains(&pair[0])))
            .map(|pair| pair[1].to_owned());
            return Err(unknown_type(
                source,
                &[types, traits].concat(),
                &diagnostics,
                known,
            ));
        }
    }
}

/// Writes `pub` before the item that rustc says is private, if that is what it says.
fn publish_private_item(probe: &mut Source, diagnostics: &str) -> Option<()> {
    let (_, complaint) = diagnostics.split_once("error[E0603]")?;
    let (_, place) = complaint.split_once("is defined here")?;
    let (_, place) = place
        .lines()
        .nth(1)?
        .split_once(&format!("--> {}:", probe.name()))?;
    let (line, column) = place.split_once(':')?;
    let (line, column): (usize, usize) = (line.parse().ok()?, column.parse().ok()?);
    let line_start: usize = probe
        .text
        .split_inclusive('\n')
        .take(line - 1)
        .map(str::len)
        .sum();
    let start = line_start + probe.text[line_start..].char_indices().nth(column - 1)?.0;
    let item = &probe.text[start..];
    let restricted = match item.strip_prefix("pub") {
        Some(rest) if rest.starts_with('(') => item.find(')')? + 1,
        Some(_) => return None,
        None => 0,
    };
    probe.text.replace_range(start..start + restricted, "pub ");
    Some(())
}

/// The one object file of a Rust library.
fn object_in(library: &[u8]) -> Result<Binary> {
    let archive = ArchiveFile::parse(library).map_err(std::io::Error::other)?;
    let member = (archive.members().flatten()).find(|it| it.name().ends_with(b".o"));
    match member.and_then(|it| it.data(library).ok()) {
        Some(object) => Ok(Binary::parse(object.to_vec())?),
        None => Err(Error::Message(
            "These flags stop rustc from writing machine code.".into(),
        )),
    }
}

fn vtable(
    binary: &Binary,
    index: usize,
    name: &str,
    as_trait: &str,
    object: Layout,
) -> Option<Vtable> {
    let pointer = binary.symbol(&format!("{MARK}{index}_pointer"))?;
    let (_, table) = binary
        .relocations_in(pointer.address..pointer.address + pointer.size)
        .next()?;
    let mut addresses = vec![table.target()?];
    let mut tables: Vec<Table> = Vec::new();
    while let Some(&address) = addresses.get(tables.len()) {
        tables.push(Table {
            seen_as: as_trait.to_owned(),
            object_offset: 0,
            address_point: 0,
            slots: slots(binary, address, &mut addresses)?,
        });
    }
    for index in 1..tables.len() {
        tables[index].seen_as = supertrait_name(&tables, index).unwrap_or("a supertrait".into());
    }
    let header = [Entry::Size(object.size), Entry::Align(object.align)];
    let is_as_expected = tables[0]
        .slots
        .iter()
        .skip(1)
        .map(|it| &it.entry)
        .take(2)
        .eq(&header);
    is_as_expected.then(|| Vtable {
        name: name.to_owned(),
        as_trait: Some(as_trait.to_owned()),
        object,
        section: linked_section(binary, addresses[0]),
        size: tables[0].slots.len() as u64 * WORD as u64,
        tables,
        notes: Vec::new(),
    })
}

/// The words of the table at `start`, which has a section to itself. Adds the tables that it points
/// at to `addresses`.
fn slots(binary: &Binary, start: u64, addresses: &mut Vec<u64>) -> Option<Vec<Slot>> {
    let section = binary.section_containing(start)?;
    let places = (start..section.address + section.size).step_by(WORD as usize);
    let mut slots = Vec::new();
    for (index, place) in places.enumerate() {
        let target = binary
            .relocations_in(place..place + 1)
            .find_map(|(_, it)| it.target());
        let data = target.filter(|it| binary.section_containing(*it).is_some_and(|it| !it.is_code));
        let entry = match (index, binary.word_at(place)?, data) {
            (0, Word::Number(_), _) => Entry::Drop(None),
            (0, Word::Pointer(drop), _) => Entry::Drop(Some(shorten(&drop.to_string()))),
            (1, Word::Number(size), _) => Entry::Size(size.cast_unsigned()),
            (2, Word::Number(align), _) => Entry::Align(align.cast_unsigned()),
            (_, Word::Number(_), _) => Entry::Vacant,
            (_, Word::Pointer(function), None) => Entry::Method(method(&function.symbol)),
            (_, Word::Pointer(_), Some(table)) => {
                if !addresses.contains(&table) {
                    addresses.push(table);
                }
                Entry::Supertrait(addresses.iter().position(|it| *it == table)?)
            }
        };
        let offset = index as i64 * WORD;
        slots.push(Slot { offset, entry });
    }
    Some(slots)
}

fn method(mangled: &str) -> Method {
    let function = shorten(&demangle(mangled));
    let name = TraitMethod::parse(&function, "").map_or(&*function, |it| it.name);
    Method {
        name: name.to_owned(),
        signature: name.to_owned(),
        // The mangling has `Y` for a trait's own definition, and `X` for an impl's.
        origin: match mangled.starts_with("_RNvY") {
            true => Origin::Inherited,
            false => Origin::Implemented,
        },
        function: Some(function),
        thunk: None,
    }
}

/// A supertrait's pointer follows its own methods, so those name it. One with no methods of its own
/// follows another pointer, or the methods of a first supertrait, which itself needs no pointer.
fn supertrait_name(tables: &[Table], index: usize) -> Option<String> {
    let own = &tables[index].slots;
    let last = &own.last()?.entry;
    let mut pairs = tables.iter().flat_map(|table| {
        let is_prefix = table.slots.starts_with(own);
        table.slots.windows(2).filter(move |_| !is_prefix)
    });
    pairs.find(|pair| pair[0].entry == *last && pair[1].entry == Entry::Supertrait(index))?;
    let Entry::Method(method) = last else {
        return None;
    };
    Some(
        TraitMethod::parse(method.function.as_ref()?, "")?
            .trait_path
            .to_owned(),
    )
}
