//! A function's bytes as a linker would leave them, and what the addresses in them stand for.

use crate::inspect::binary::{Binary, Location, Relocation, Symbol, Word};
use crate::inspect::code::find::Namer;
use object::RelocationKind;
use std::collections::{BTreeSet, HashMap};

/// What an object file lacks gets addresses from here up, this far apart, so that offsets fit between.
const FIRST_STAND_IN: u64 = 0x4000_0000;
const STAND_IN_SPACING: u64 = 0x8000;
const LONGEST_STRING: usize = 60;

/// One file, with stand-ins for the symbols and GOT entries that only linking would make.
pub struct Image<'a> {
    pub binary: &'a Binary,
    namer: &'a Namer,
    stand_ins: Vec<StandIn>,
    stand_in_numbers: HashMap<StandIn, usize>,
    /// The numbers that relocations have put into instructions, which are therefore addresses.
    relocated: BTreeSet<u64>,
    has_fixed_addresses: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum StandIn {
    Undefined(String),
    GotEntry(Location),
    /// The offset of a thread's variable, or some other number that stands for a symbol.
    Offset(String),
}

/// What is at an address.
pub enum Referent {
    Named(String),
    /// Data with no name, such as a string.
    Anonymous,
}

impl<'a> Image<'a> {
    pub fn new(binary: &'a Binary, namer: &'a Namer) -> Self {
        use object::{Object, ObjectKind};
        Self {
            binary,
            namer,
            stand_ins: Vec::new(),
            stand_in_numbers: HashMap::new(),
            relocated: BTreeSet::new(),
            has_fixed_addresses: (binary.file())
                .is_ok_and(|(file, _)| file.kind() == ObjectKind::Executable),
        }
    }

    /// The bytes of `symbol`, with every relocation applied.
    pub fn link(&mut self, symbol: &Symbol) -> Vec<u8> {
        let mut bytes = self.binary.bytes_of(symbol).unwrap_or_default().to_vec();
        for (place, relocation) in
            (self.binary).relocations_in(symbol.address..symbol.address + symbol.size)
        {
            let value = self.resolve(place, relocation).to_le_bytes();
            let field = bytes[(place - symbol.address) as usize..].iter_mut();
            (field.zip(value).take(relocation.width)).for_each(|(byte, value)| *byte = value);
        }
        bytes
    }

    /// What `number` is the address of, if it `surely` is one or turns out to be one.
    pub fn referent(&self, number: u64, surely: bool) -> Option<Referent> {
        let is_in_file =
            self.has_fixed_addresses && self.binary.section_containing(number).is_some();
        let is_address = surely || is_in_file || self.relocated.contains(&number);
        if !is_address {
            return None;
        }
        if let Some(target) = self.got_entry(number) {
            return Some(Referent::Named(format!("{target}@GOT")));
        }
        let location = match self.stand_in_at(number) {
            Some((StandIn::Undefined(symbol), offset)) => Location {
                symbol: symbol.clone(),
                offset,
            },
            Some((StandIn::Offset(symbol), offset)) => {
                let name = self.describe(&Location {
                    symbol: symbol.clone(),
                    offset,
                });
                return Some(Referent::Named(format!("{name}@offset")));
            }
            _ => (self.binary.plt_target(number)).or_else(|| self.binary.locate(number))?,
        };
        Some(match is_anonymous(&location) {
            true => Referent::Anonymous,
            false => Referent::Named(self.describe(&location)),
        })
    }

    /// The name of the function at `address`.
    pub fn function_at(&self, address: u64) -> Option<String> {
        let is_code = self
            .binary
            .section_containing(address)
            .is_none_or(|it| it.is_code);
        match self.referent(address, true)? {
            Referent::Named(name) if is_code => Some(name),
            _ => None,
        }
    }

    /// The symbol that `number` is the distance to, from a base that only the linker knows.
    pub fn offset_target(&self, number: u64) -> Option<String> {
        match self
            .stand_in_at(number)
            .filter(|_| self.relocated.contains(&number))?
        {
            (StandIn::Offset(symbol), 0) if !symbol.starts_with("_GLOBAL_OFFSET") => {
                Some(self.namer.name(symbol))
            }
            _ => None,
        }
    }

    /// The name of what the GOT entry at `address` holds; none if that is no such entry.
    pub fn got_entry(&self, address: u64) -> Option<String> {
        if let Some((StandIn::GotEntry(target), _)) = self.stand_in_at(address) {
            return Some(self.describe(target));
        }
        (self.binary.section_containing(address)).filter(|it| it.name.starts_with(".got"))?;
        match self.binary.word_at(address)? {
            Word::Pointer(target) => Some(self.describe(&target)),
            Word::Number(_) => None,
        }
    }

    /// The constant bytes from `address` on, if they have no name.
    pub fn constant_data(&self, address: u64) -> Option<&[u8]> {
        (self.binary.section_containing(address)).filter(|it| it.name.starts_with(".rodata"))?;
        self.binary.bytes_from(address)
    }

    /// The string at `address`, in quotes, if the file says that it is one.
    pub fn string_at(&self, address: u64) -> Option<String> {
        let section = &self.binary.section_containing(address)?.name;
        let mut data = self.constant_data(address)?;
        // rustc gives a string a section of its own; other compilers end it with a zero.
        if !section.starts_with(".rodata..L") {
            data = std::ffi::CStr::from_bytes_until_nul(data).ok()?.to_bytes();
            // Among other data, a small number reads as a letter, and Rust's strings run together.
            let is_doubtful = self.namer.is_rust() || data.len() < 2;
            if is_doubtful && !section.contains(".str") {
                return None;
            }
        }
        let text = str::from_utf8(data).ok().filter(|text| !text.is_empty())?;
        let start: String = text.chars().take(LONGEST_STRING).collect();
        let cut = if start.len() < text.len() { "…" } else { "" };
        (text.chars().all(|c| !c.is_control() || c.is_whitespace()))
            .then(|| format!("{start:?}{cut}"))
    }

    /// The address that a table's entry at `place` leads to. It is a short distance from `base`, if
    /// there is one, and otherwise a whole address.
    pub fn table_entry(&self, place: u64, base: Option<u64>) -> Option<u64> {
        let bytes = self.binary.bytes_from(place)?;
        let relocation = self.binary.relocations_in(place..place + 1).next();
        Some(match (relocation, base) {
            (Some((_, it)), Some(base)) => base.wrapping_add(it.target()?.wrapping_sub(place)),
            (Some((_, it)), None) => it.target()?,
            (None, Some(base)) => {
                base.wrapping_add_signed(i32::from_le_bytes(*bytes.first_chunk()?).into())
            }
            (None, None) => u64::from_le_bytes(*bytes.first_chunk()?),
        })
    }

    fn describe(&self, location: &Location) -> String {
        let name = match is_anonymous(location) {
            true => "data".to_owned(),
            false => self.namer.name(&location.symbol),
        };
        match location.offset {
            0 => name,
            offset => format!("{name}{offset:+}"),
        }
    }

    fn resolve(&mut self, place: u64, relocation: &Relocation) -> u64 {
        use RelocationKind::{Absolute, GotRelative, PltRelative, Relative};
        let symbol = relocation.symbol.clone().unwrap_or_default();
        let target = match (relocation.kind, relocation.address) {
            // By its own name, which the address loses if functions were merged.
            (PltRelative, _) if self.is_one_of_several_names(relocation) => {
                self.stand_in(StandIn::Undefined(symbol))
            }
            (Absolute | Relative | PltRelative, Some(address)) => address,
            (Absolute | Relative | PltRelative, None) => self.stand_in(StandIn::Undefined(symbol)),
            (GotRelative, _) => {
                let target = self.binary.target_of(relocation, -relocation.addend);
                self.stand_in(StandIn::GotEntry(
                    target.unwrap_or(Location { symbol, offset: 0 }),
                ))
            }
            _ => self.stand_in(StandIn::Offset(symbol)),
        };
        let value = target.wrapping_add_signed(relocation.addend);
        // Of the kinds that have no common name, the relative ones show by their addend.
        if matches!(relocation.kind, Relative | PltRelative | GotRelative)
            || relocation.kind != Absolute && relocation.addend < 0
        {
            return value.wrapping_sub(place);
        }
        self.relocated.insert(value);
        value
    }

    fn is_one_of_several_names(&self, relocation: &Relocation) -> bool {
        let names = relocation
            .address
            .map_or(0, |it| self.binary.symbols_at(it).len());
        relocation.symbol.is_some() && names > 1
    }

    fn stand_in(&mut self, stand_in: StandIn) -> u64 {
        let number = *self
            .stand_in_numbers
            .entry(stand_in)
            .or_insert_with_key(|new| {
                self.stand_ins.push(new.clone());
                self.stand_ins.len() - 1
            });
        FIRST_STAND_IN + number as u64 * STAND_IN_SPACING
    }

    fn stand_in_at(&self, address: u64) -> Option<(&StandIn, i64)> {
        let from_first = address.checked_sub(FIRST_STAND_IN - STAND_IN_SPACING / 2)?;
        let stand_in = self
            .stand_ins
            .get((from_first / STAND_IN_SPACING) as usize)?;
        Some((
            stand_in,
            (from_first % STAND_IN_SPACING) as i64 - STAND_IN_SPACING as i64 / 2,
        ))
    }
}

/// Whether `location` is known only by its section, or by a name that rustc made up.
pub fn is_anonymous(location: &Location) -> bool {
    [".", "anon.", "vtable.", "alloc_"]
        .iter()
        .any(|start| location.symbol.starts_with(start))
}
