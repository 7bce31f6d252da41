//! What the debug information says of code: its lines, what was inlined where, and Rust's tables.

mod parameters;

pub(super) use parameters::Parameters;

use crate::Result;
use crate::inspect::binary::{Binary, DebugInfo, Reader};
use gimli::{AttributeValue, DwAt, UnitRef};
use std::collections::BTreeMap;

type Entry<'a> = gimli::DebuggingInformationEntry<Reader<'a>>;
type Unit<'u, 'a> = UnitRef<'u, Reader<'a>>;

/// Answers questions about addresses.
pub(super) struct DebugReader<'a>(addr2line::Context<Reader<'a>>);

/// One of the functions that an instruction belongs to, and its place there.
pub(super) struct Frame {
    /// Mangled, if the compiler recorded that.
    pub function: String,
    /// Relative to the compiler's folder, if it is within that.
    pub file: String,
    /// Zero if the instruction belongs to no line.
    pub line: u32,
    /// Where the function's definition starts.
    pub function_line: Option<u32>,
}

/// One copy of a function within another.
pub(super) struct Inlining {
    /// g++ records none for a function that is local to its file.
    pub mangled: Option<String>,
    pub host: String,
}

impl<'a> DebugReader<'a> {
    pub fn new(info: &'a DebugInfo) -> Result<Self> {
        Ok(Self(addr2line::Context::from_dwarf(info.dwarf())?))
    }

    /// From the innermost inlined function to the one that holds the code.
    pub fn frames(&self, address: u64) -> Result<Vec<Frame>> {
        let unit = self.0.find_dwarf_and_unit(address).skip_all_loads();
        let folder = unit
            .and_then(|unit| unit.comp_dir)
            .map(|it| it.to_string_lossy() + "/");
        let mut frames = Vec::new();
        let mut found = self.0.find_frames(address).skip_all_loads()?;
        while let Some(frame) = found.next()? {
            let (file, line) = frame.location.map_or((None, None), |it| (it.file, it.line));
            let file = file.unwrap_or_default();
            let relative = folder.as_ref().and_then(|it| file.strip_prefix(&**it));
            let function_line = unit.zip(frame.dw_die_offset).and_then(|(unit, offset)| {
                inherited(unit, &unit.entry(offset).ok()?, gimli::DW_AT_decl_line)?.udata_value()
            });
            frames.push(Frame {
                function_line: function_line.map(|line| line as u32),
                function: (frame
                    .function
                    .map(|it| it.name.to_string_lossy().into_owned()))
                .unwrap_or_default(),
                file: relative.unwrap_or(file).trim_start_matches("./").to_owned(),
                line: line.unwrap_or(0),
            });
        }
        Ok(frames)
    }

    /// Whether the code at `address` came ready-made with the Rust compiler; none if it is not described.
    pub fn is_prebuilt(&self, address: u64) -> Option<bool> {
        let unit = self.0.find_dwarf_and_unit(address).skip_all_loads();
        unit.map(is_prebuilt)
    }
}

/// Every inlined copy of a function whose own name is `identifier`.
pub(super) fn inlinings(binary: &Binary, identifier: &str) -> Result<Vec<Inlining>> {
    let mut inlinings = Vec::new();
    let mut hosts: Vec<Entry> = Vec::new();
    let info = binary.debug_info()?;
    visit(&info, |unit, entry| {
        hosts.truncate(hosts.partition_point(|host| host.depth() < entry.depth()));
        if entry.tag() == gimli::DW_TAG_subprogram && entry.has_children() {
            hosts.push(entry.clone());
        }
        if entry.tag() == gimli::DW_TAG_inlined_subroutine
            && let Some(name) = text(unit, entry, gimli::DW_AT_name)
            && name.split('<').next() == identifier.split('<').next()
            && let Some(host) = hosts.last().and_then(|host| symbol_name(unit, host))
        {
            // g++ gives the variants of a constructor or destructor one name, which none of them has.
            let mangled = text(unit, entry, gimli::DW_AT_linkage_name)
                .filter(|it| !it.contains("C4E") && !it.contains("D4E"));
            inlinings.push(Inlining { mangled, host });
        }
    })?;
    Ok(inlinings)
}

/// The names of the Rust method tables at each address, as in `<Circle as Shape>`. Tables with equal
/// contents may share an address.
pub(super) fn rust_tables(info: &DebugInfo) -> Result<BTreeMap<u64, Vec<String>>> {
    let mut tables: BTreeMap<u64, Vec<String>> = BTreeMap::new();
    visit(info, |unit, entry| {
        if entry.tag() == gimli::DW_TAG_variable
            && let Some(name) = text(unit, entry, gimli::DW_AT_name)
            && let Some(name) = name.strip_suffix("::{vtable}")
            && let Some(AttributeValue::Exprloc(place)) = entry.attr_value(gimli::DW_AT_location)
            && let Ok(Some(gimli::Operation::Address { address })) =
                place.operations(unit.encoding()).next()
        {
            let names = tables.entry(address).or_default();
            if !names.iter().any(|known| known == name) {
                names.push(name.to_owned());
            }
        }
    })?;
    Ok(tables)
}

/// Calls `action` on each entry of each unit that was compiled here.
fn visit<'a>(info: &'a DebugInfo, mut action: impl FnMut(Unit<'_, 'a>, &Entry<'a>)) -> Result<()> {
    let dwarf = info.dwarf();
    let mut headers = dwarf.units();
    while let Some(header) = headers.next()? {
        let unit = dwarf.unit(header)?;
        let unit = unit.unit_ref(&dwarf);
        let mut entries = unit.entries();
        while !is_prebuilt(unit)
            && let Some(entry) = entries.next_dfs()?
        {
            action(unit, entry);
        }
    }
    Ok(())
}

fn is_prebuilt(unit: Unit) -> bool {
    unit.comp_dir
        .is_some_and(|it| it.starts_with(b"/rustc/") || it.starts_with(b"/rust/deps"))
}

fn symbol_name<'a>(unit: Unit<'_, 'a>, function: &Entry<'a>) -> Option<String> {
    text(unit, function, gimli::DW_AT_linkage_name)
        .or_else(|| text(unit, function, gimli::DW_AT_name))
}

fn text<'a>(unit: Unit<'_, 'a>, entry: &Entry<'a>, name: DwAt) -> Option<String> {
    let value = unit.attr_string(inherited(unit, entry, name)?).ok()?;
    Some(value.to_string_lossy().into_owned())
}

/// An attribute of `entry`, or of the declaration that it is an instance of.
fn inherited<'a>(
    unit: Unit<'_, 'a>,
    entry: &Entry<'a>,
    name: DwAt,
) -> Option<AttributeValue<Reader<'a>>> {
    entry.attr_value(name).or_else(|| {
        let origin = (entry.attr_value(gimli::DW_AT_abstract_origin))
            .or_else(|| entry.attr_value(gimli::DW_AT_specification))?;
        inherited(unit, &referenced(unit, origin)?, name)
    })
}

fn referenced<'a>(unit: Unit<'_, 'a>, reference: AttributeValue<Reader<'a>>) -> Option<Entry<'a>> {
    match reference {
        AttributeValue::UnitRef(offset) => unit.entry(offset).ok(),
        _ => None,
    }
}
