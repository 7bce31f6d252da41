//! Symbols, relocations and debug information of one ELF file.
//!
//! Programs, shared libraries and object files read alike: an object's sections are given
//! addresses one after another, as a linker would give them.
//!
//! ```
//! use dispatch_lab::inspect::binary::Loaded;
//!
//! fn landmark() {}
//! let here = Loaded::containing(landmark as fn() as usize).unwrap();
//! assert!(here.location().unwrap().to_string().ends_with("landmark"));
//! ```

#[cfg(feature = "tools")]
mod dwarf;
mod functions;
mod loaded;
mod names;
mod read;

#[cfg(feature = "tools")]
pub use dwarf::{DebugInfo, Reader};
pub use loaded::Loaded;
pub use names::{Adjustment, Thunk, demangle, demangle_without_parameters};

use super::cpu::{Processor, stub_slot};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::Path;
use std::{fmt, io};

/// One ELF file. Addresses are the file's own, before the loader moves it.
pub struct Binary {
    bytes: Vec<u8>,
    processor: Processor,
    /// The sections that are loaded into memory, by address.
    sections: Vec<Section>,
    /// The address of every section, by its index in the file.
    section_addresses: Vec<u64>,
    /// By address; at one address, global names come first.
    symbols: Vec<Symbol>,
    symbol_by_name: HashMap<String, usize>,
    relocations: BTreeMap<u64, Relocation>,
    has_fixed_addresses: bool,
}

/// A part of the file that is loaded into memory.
#[derive(Clone, Debug)]
pub struct Section {
    /// Such as `.text` or `.data.rel.ro`.
    pub name: String,
    /// Where it starts.
    pub address: u64,
    /// Its length in bytes.
    pub size: u64,
    /// Whether it holds instructions.
    pub is_code: bool,
    contents: Range<usize>,
}

/// A function or a variable that the file defines.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    /// The name that the linker knows.
    pub mangled: String,
    /// Where it starts.
    pub address: u64,
    /// Its length in bytes; zero if the file does not say.
    pub size: u64,
    /// Whether it is code.
    pub is_function: bool,
}

/// What the linker or the loader is asked to write at one place.
#[derive(Clone, Debug)]
pub struct Relocation {
    /// The mangled name referred to; none if the reference is to a section or a bare address.
    pub symbol: Option<String>,
    /// Where that name or section is, if this file defines it.
    pub address: Option<u64>,
    /// Added to the address. In a reference relative to an instruction it includes the distance
    /// back from that instruction's end.
    pub addend: i64,
    /// How many bytes are written.
    pub width: usize,
    /// How the value is computed.
    pub kind: object::RelocationKind,
    /// The same as the processor's own number, for the kinds that `object` calls unknown.
    pub flags: object::RelocationFlags,
}

/// An address as a symbol plus an offset, which reads the same in every run.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Location {
    /// A mangled name, or a section's name where no symbol covers the address.
    pub symbol: String,
    /// Bytes from its start.
    pub offset: i64,
}

/// Eight bytes of data, as they will be once the file is loaded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Word {
    /// A plain number; a null pointer is zero.
    Number(i64),
    /// An address.
    Pointer(Location),
}

impl Binary {
    /// Reads the program, shared library or object file at `path`.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::parse(std::fs::read(path)?)
    }

    /// The processor that its code is for.
    pub fn processor(&self) -> Processor {
        self.processor
    }

    /// Whether it is a program that the loader does not move, so that any number may be an address.
    pub fn has_fixed_addresses(&self) -> bool {
        self.has_fixed_addresses
    }

    /// Whether `address` is in a global offset table.
    pub fn is_got(&self, address: u64) -> bool {
        (self.section_containing(address)).is_some_and(|it| it.name.starts_with(".got"))
    }

    /// Everything that the file defines, by address.
    pub fn symbols(&self) -> &[Symbol] {
        &self.symbols
    }

    /// The definition of the symbol whose mangled name is `mangled`.
    pub fn symbol(&self, mangled: &str) -> Option<&Symbol> {
        Some(&self.symbols[*self.symbol_by_name.get(mangled)?])
    }

    /// The symbols that start exactly at `address`: several, if equal functions were merged.
    pub fn symbols_at(&self, address: u64) -> &[Symbol] {
        let start = self.symbols.partition_point(|it| it.address < address);
        let end = self.symbols.partition_point(|it| it.address <= address);
        &self.symbols[start..end]
    }

    /// The symbol whose bytes include `address`.
    pub fn symbol_containing(&self, address: u64) -> Option<&Symbol> {
        let end = self.symbols.partition_point(|it| it.address <= address);
        let nearest = self.symbols[..end].last()?.address;
        (self.symbols_at(nearest).iter()).find(|it| address - nearest < it.size.max(1))
    }

    /// The sections that are loaded into memory, by address.
    pub fn sections(&self) -> &[Section] {
        &self.sections
    }

    /// The section whose bytes include `address`.
    pub fn section_containing(&self, address: u64) -> Option<&Section> {
        let end = self.sections.partition_point(|it| it.address <= address);
        (self.sections[..end].last()).filter(|it| address - it.address < it.size)
    }

    /// `address` as a symbol plus an offset, or failing that a section plus an offset.
    pub fn locate(&self, address: u64) -> Option<Location> {
        let (name, start) = match self.symbol_containing(address) {
            Some(symbol) => (&symbol.mangled, symbol.address),
            None => (self.section_containing(address)).map(|it| (&it.name, it.address))?,
        };
        Some(Location {
            symbol: name.clone(),
            offset: (address - start).cast_signed(),
        })
    }

    /// The file's bytes from `address` to the end of its section, with no relocation applied.
    pub fn bytes_from(&self, address: u64) -> Option<&[u8]> {
        let section = self.section_containing(address)?;
        let contents = self.bytes.get(section.contents.clone())?;
        contents.get((address - section.address) as usize..)
    }

    /// The bytes of `symbol`, with no relocation applied.
    pub fn bytes_of(&self, symbol: &Symbol) -> Option<&[u8]> {
        self.bytes_from(symbol.address)?.get(..symbol.size as usize)
    }

    /// The relocations whose places are in `range`: the linker's in an object, else the loader's.
    pub fn relocations_in(&self, range: Range<u64>) -> impl Iterator<Item = (u64, &Relocation)> {
        (self.relocations.range(range)).map(|(place, relocation)| (*place, relocation))
    }

    /// The word of data at `address`. For an entry of the GOT, that is its target.
    pub fn word_at(&self, address: u64) -> Option<Word> {
        if let Some(relocation) = self.relocations.get(&address) {
            return self.target_of(relocation, 0).map(Word::Pointer);
        }
        let number = i64::from_le_bytes(*self.bytes_from(address)?.first_chunk()?);
        let pointer = (self.has_fixed_addresses).then(|| self.locate(number.cast_unsigned()));
        Some((pointer.flatten()).map_or(Word::Number(number), Word::Pointer))
    }

    /// What `relocation` refers to. `to_end` is the distance from its place to the end of its
    /// instruction if it is relative to that, and otherwise zero.
    pub fn target_of(&self, relocation: &Relocation, to_end: i64) -> Option<Location> {
        let offset = relocation.addend + to_end;
        match relocation.symbol.clone() {
            Some(symbol) => Some(Location { symbol, offset }),
            None => self.locate(relocation.address?.wrapping_add_signed(offset)),
        }
    }

    /// The function that the PLT stub at `address` jumps to; none if `address` is not in a PLT.
    pub fn plt_target(&self, address: u64) -> Option<Location> {
        let name = &self.section_containing(address)?.name;
        if !name.starts_with(".plt") && name != ".iplt" {
            return None;
        }
        match self.word_at(stub_slot(
            self.processor,
            self.bytes_from(address)?,
            address,
        )?)? {
            Word::Pointer(target) => Some(target),
            Word::Number(_) => None,
        }
    }
}

impl Relocation {
    /// The address that a word of data will hold, if it is in this file.
    pub fn target(&self) -> Option<u64> {
        Some(self.address?.wrapping_add_signed(self.addend))
    }
}

impl Symbol {
    /// The demangled name.
    pub fn name(&self) -> String {
        demangle(&self.mangled)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = demangle(&self.symbol);
        match self.offset {
            0 => write!(out, "{name}"),
            offset => write!(out, "{name}{offset:+}"),
        }
    }
}

impl fmt::Debug for Binary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Binary({} symbols)", self.symbols.len())
    }
}
