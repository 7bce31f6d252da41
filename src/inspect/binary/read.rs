//! Indexing an ELF file, once.

use super::{Binary, Relocation, Section, Symbol};
use crate::inspect::cpu::Processor;
use object::{
    File, Object, ObjectKind, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget,
    SectionKind, SymbolKind,
};
use std::collections::BTreeMap;
use std::io;

/// Where an object's first section goes. Not zero, which debug information reads as "discarded".
const FIRST_ADDRESS: u64 = 0x1000;
/// How the files start that compilers make for other systems.
const OTHER_FORMATS: [(&[u8], &str); 5] = [
    (b"\0asm", "WebAssembly"),
    (b"\xcf\xfa\xed\xfe", "an Apple system"),
    (b"\x64\x86", "Windows"),
    (b"\x64\xaa", "Windows"),
    (b"BC\xc0\xde", "LLVM's link-time optimiser"),
];

impl Binary {
    /// Indexes the ELF file whose contents are `bytes`. One for a machine whose code cannot be read
    /// is refused.
    pub fn parse(bytes: Vec<u8>) -> io::Result<Self> {
        if let Some((_, name)) = OTHER_FORMATS
            .iter()
            .find(|(start, _)| bytes.starts_with(start))
        {
            return Err(Processor::refusal(name));
        }
        let file = File::parse(&*bytes).map_err(io::Error::other)?;
        let processor = Processor::of(&file)?;
        let addresses = section_addresses(&file);
        let sections = sections(&file, &addresses);
        let symbols = symbols(&file, &addresses);
        let names = symbols.iter().map(|symbol| symbol.mangled.clone());
        let mut binary = Self {
            processor,
            sections,
            symbol_by_name: names.zip(0..).collect(),
            symbols,
            relocations: relocations(&file, &addresses),
            has_fixed_addresses: file.kind() == ObjectKind::Executable,
            section_addresses: addresses,
            bytes,
        };
        binary.size_retpolines();
        Ok(binary)
    }

    /// The file as `object` reads it, and the address that each section has here, by index.
    pub fn file(&self) -> io::Result<(File<'_>, &[u64])> {
        let file = File::parse(&*self.bytes).map_err(io::Error::other)?;
        Ok((file, &self.section_addresses))
    }
}

fn is_loaded(section: &object::Section) -> bool {
    let flags = match section.flags() {
        object::SectionFlags::Elf { sh_flags, .. } => sh_flags,
        _ => return false,
    };
    flags.contains(object::elf::SHF_ALLOC)
        && section.kind() != SectionKind::UninitializedTls
        && section.size() > 0
}

fn section_addresses(file: &File) -> Vec<u64> {
    let mut addresses = Vec::new();
    let mut next = FIRST_ADDRESS;
    for section in file.sections() {
        addresses.resize(section.index().0, 0);
        if file.kind() == ObjectKind::Relocatable && is_loaded(&section) {
            next = next.next_multiple_of(section.align().max(1));
            addresses.push(next);
            next += section.size();
        } else {
            addresses.push(section.address());
        }
    }
    addresses
}

fn sections(file: &File, addresses: &[u64]) -> Vec<Section> {
    let describe = |section: object::Section| {
        let (start, length) = section.file_range().unwrap_or_default();
        Section {
            name: section.name().unwrap_or_default().to_owned(),
            address: addresses[section.index().0],
            size: section.size(),
            is_code: section.kind() == SectionKind::Text,
            contents: start as usize..(start + length) as usize,
        }
    };
    let mut sections: Vec<Section> = file.sections().filter(is_loaded).map(describe).collect();
    sections.sort_by_key(|section| section.address);
    sections
}

/// Where `symbol` is, if `file` defines it.
pub(super) fn address_of(file: &File, addresses: &[u64], symbol: &object::Symbol) -> Option<u64> {
    let section = addresses.get(symbol.section_index()?.0)?;
    Some(match file.kind() {
        ObjectKind::Relocatable => section + symbol.address(),
        _ => symbol.address(),
    })
}

/// The symbol's name less any version, unless it is a section or an assembler's own label.
fn name_of(symbol: &object::Symbol) -> Option<String> {
    let name = symbol.name().ok()?.split('@').next()?;
    let named = symbol.kind() != SymbolKind::Section && !name.is_empty() && !name.starts_with(".L");
    named.then(|| name.to_owned())
}

fn symbols(file: &File, addresses: &[u64]) -> Vec<Symbol> {
    let table = file.symbol_table().or_else(|| file.dynamic_symbol_table());
    let mut symbols: Vec<(bool, Symbol)> = (table.iter().flat_map(|table| table.symbols()))
        .filter(|symbol| matches!(symbol.kind(), SymbolKind::Text | SymbolKind::Data))
        .filter_map(|symbol| {
            let described = Symbol {
                mangled: name_of(&symbol)?,
                address: address_of(file, addresses, &symbol)?,
                size: symbol.size(),
                is_function: symbol.kind() == SymbolKind::Text,
            };
            Some((symbol.is_local(), described))
        })
        .collect();
    symbols.sort_by(|(a_is_local, a), (b_is_local, b)| {
        (a.address, a_is_local, &a.mangled).cmp(&(b.address, b_is_local, &b.mangled))
    });
    symbols.into_iter().map(|(_, symbol)| symbol).collect()
}

fn relocations(file: &File, addresses: &[u64]) -> BTreeMap<u64, Relocation> {
    let is_object = file.kind() == ObjectKind::Relocatable;
    let table = match is_object {
        true => file.symbol_table(),
        false => file.dynamic_symbol_table(),
    };
    let describe = |(place, relocation): (u64, object::Relocation)| {
        let (symbol, address) = match relocation.target() {
            RelocationTarget::Symbol(index) => {
                let symbol = table.as_ref()?.symbol_by_index(index).ok()?;
                (name_of(&symbol), address_of(file, addresses, &symbol))
            }
            _ => (None, Some(0)),
        };
        let described = Relocation {
            symbol,
            address,
            addend: relocation.addend(),
            // The kinds that `object` does not know are, in code, all four bytes wide.
            width: usize::from(relocation.size() / 8).max(4),
            kind: relocation.kind(),
            flags: relocation.flags(),
        };
        Some((place, described))
    };
    if !is_object {
        let dynamic = file.dynamic_relocations().into_iter().flatten();
        return dynamic.filter_map(describe).collect();
    }
    let mut relocations = BTreeMap::new();
    for section in file.sections().filter(is_loaded) {
        let start = addresses[section.index().0];
        let placed = (section.relocations()).map(|(offset, it)| (start + offset, it));
        relocations.extend(placed.filter_map(describe));
    }
    relocations
}
