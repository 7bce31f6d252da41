//! A file's code as a linker would leave it, and what the addresses in it stand for.

use crate::inspect::binary::{Binary, Location, Relocation, Word};
use crate::inspect::cpu::{Decoded, Fixup, Form, Referent};
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

/// What an object file lacks gets addresses from here up, this far apart, so that offsets fit between.
const FIRST_STAND_IN: u64 = 0x4000_0000;
const STAND_IN_SPACING: u64 = 0x8000;
const GOT: &str = "_GLOBAL_OFFSET_TABLE_";

/// One file, with stand-ins for the symbols and GOT entries that only linking would make.
#[derive(Debug)]
pub struct Image<'a> {
    /// The file.
    pub binary: &'a Binary,
    stand_ins: Vec<Meaning>,
    stand_in_numbers: HashMap<Meaning, usize>,
    /// The relocations that have been applied, by their places.
    applied: BTreeMap<u64, Applied>,
}

/// What an address stands for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Meaning {
    /// A function or some data.
    Place(Location),
    /// The GOT's entry for one.
    GotEntry(Location),
    /// The GOT's entry for the function that finds a thread's variable.
    TlsDescriptor(Location),
    /// A number that only the linker knows, such as the offset of a thread's variable.
    Number(Location),
}

/// What one relocation put into an instruction.
#[derive(Clone, Copy, Debug)]
pub struct Applied {
    /// The number.
    pub number: u64,
    /// The address that it was made from.
    pub address: u64,
    /// How it was made.
    pub form: Form,
}

/// The instructions of one function.
#[derive(Clone, Debug, Default)]
pub struct Code {
    /// In order.
    pub instructions: Vec<Decoded>,
    /// Their bytes, one after another.
    pub bytes: Vec<u8>,
    /// The address of the first bytes that are no instruction. The rest of that part is left out.
    pub unreadable: Option<u64>,
}

impl<'a> Image<'a> {
    /// `binary`, of which nothing has been read yet.
    pub fn new(binary: &'a Binary) -> Self {
        Self {
            binary,
            stand_ins: Vec::new(),
            stand_in_numbers: HashMap::new(),
            applied: BTreeMap::new(),
        }
    }

    /// The instructions in `parts`, with every relocation applied.
    pub fn read(&mut self, parts: &[Range<u64>]) -> Code {
        let mut code = Code::default();
        for part in parts {
            let (bytes, mut offset) = (self.link(part), 0);
            while offset < bytes.len() {
                let address = part.start + offset as u64;
                let operand = self.applied.get(&address).map(|it| it.number);
                let Some(decoded) =
                    self.binary
                        .processor()
                        .decode(&bytes[offset..], address, operand)
                else {
                    code.unreadable.get_or_insert(address);
                    break;
                };
                offset += decoded.length;
                code.instructions.push(decoded);
            }
            code.bytes.extend(&bytes[..offset]);
        }
        code
    }

    /// The relocations of an instruction that has been read.
    pub fn applied_to(&self, instruction: &Decoded) -> impl Iterator<Item = Applied> {
        let applied = self.applied.range(instruction.address..instruction.end());
        applied.map(|(_, applied)| *applied)
    }

    /// What `address` stands for. A stub in the PLT stands for its function.
    pub fn meaning(&self, address: u64) -> Option<Meaning> {
        if let Some((stand_in, more)) = self.stand_in_at(address) {
            let mut meaning = stand_in.clone();
            if let Meaning::Place(location) | Meaning::Number(location) = &mut meaning {
                location.offset += more;
            }
            return Some(meaning);
        }
        if self.binary.is_got(address)
            && let Some(Word::Pointer(target)) = self.binary.word_at(address)
        {
            return Some(Meaning::GotEntry(target));
        }
        let location = (self.binary.plt_target(address)).or_else(|| self.binary.locate(address));
        location.map(Meaning::Place)
    }

    /// The mangled name of what starts at `address`.
    pub fn symbol_at(&self, address: u64) -> Option<String> {
        match self.meaning(address)? {
            Meaning::Place(Location { symbol, offset: 0 }) => Some(symbol),
            _ => None,
        }
    }

    /// Whether `address` is that of an entry in a global offset table.
    pub fn is_got(&self, address: u64) -> bool {
        self.binary.is_got(address)
            || matches!(
                self.stand_in_at(address),
                Some((Meaning::GotEntry(_) | Meaning::TlsDescriptor(_), _))
            )
    }

    /// The address that a table's entry at `place` leads to. It is a short distance from `base`, if
    /// there is one, and otherwise a whole address.
    pub(super) fn table_entry(&self, place: u64, base: Option<u64>) -> Option<u64> {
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

    fn link(&mut self, part: &Range<u64>) -> Vec<u8> {
        let bytes = self.binary.bytes_from(part.start).unwrap_or_default();
        let mut bytes = bytes[..bytes.len().min((part.end - part.start) as usize)].to_vec();
        for (place, relocation) in self.binary.relocations_in(part.clone()) {
            let Some(fixup) = Fixup::of(self.binary.processor(), relocation.flags) else {
                continue;
            };
            let address = self.resolve(relocation, fixup.refers_to);
            let got = self.stand_in(Meaning::Place(start_of(GOT)));
            let (form, number) = (fixup.form, fixup.form.number(address, place, got));
            let field = bytes
                .iter_mut()
                .skip((place - part.start) as usize)
                .take(fixup.width);
            field
                .zip(number.to_le_bytes())
                .for_each(|(byte, value)| *byte = value);
            self.applied.insert(
                place,
                Applied {
                    number,
                    address,
                    form,
                },
            );
        }
        bytes
    }

    fn resolve(&mut self, relocation: &Relocation, referent: Referent) -> u64 {
        let named = || start_of(relocation.symbol.as_deref().unwrap_or_default());
        let has_twins =
            |address| relocation.symbol.is_some() && self.binary.symbols_at(address).len() > 1;
        let start = match (referent, relocation.address) {
            // By its own name, which the address loses if functions were merged.
            (Referent::Callee, Some(address)) if has_twins(address) => {
                self.stand_in(Meaning::Place(named()))
            }
            (Referent::Symbol | Referent::Callee, Some(address)) => address,
            (Referent::Symbol | Referent::Callee, None) => self.stand_in(Meaning::Place(named())),
            (Referent::GotEntry, _) => {
                let target = self.binary.target_of(relocation, -relocation.addend);
                self.stand_in(Meaning::GotEntry(target.unwrap_or_else(named)))
            }
            (Referent::TlsDescriptor, _) => self.stand_in(Meaning::TlsDescriptor(named())),
            (Referent::Number, _) => self.stand_in(Meaning::Number(named())),
        };
        start.wrapping_add_signed(relocation.addend)
    }

    fn stand_in(&mut self, meaning: Meaning) -> u64 {
        let number = *self
            .stand_in_numbers
            .entry(meaning)
            .or_insert_with_key(|new| {
                self.stand_ins.push(new.clone());
                self.stand_ins.len() - 1
            });
        FIRST_STAND_IN + number as u64 * STAND_IN_SPACING
    }

    fn stand_in_at(&self, address: u64) -> Option<(&Meaning, i64)> {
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

fn start_of(symbol: &str) -> Location {
    Location {
        symbol: symbol.to_owned(),
        offset: 0,
    }
}
