//! Reading a Rust table out of an optimised program.
//!
//! A Rust table has no symbol, and an optimised program keeps one name for several equal functions.
//! So a table ends where the next thing that the program refers to begins, and a function's name is
//! believed only where nothing else could have lent it.

use super::{LiveSlot, LiveTable};
use crate::inspect::binary::{Binary, Relocation, Symbol, Word, demangle};
use crate::inspect::cpu::{self, WORD};
use crate::inspect::structure::rust_names::{TraitMethod, shorten};
use std::collections::{BTreeSet, HashMap};

/// What tells one table's type from another's.
#[derive(Default)]
pub(super) struct Identity {
    pub full_type_name: Option<String>,
    pub functions: Vec<String>,
}

/// Who refers to what, in one file.
pub(super) struct References {
    /// Addresses that code, or the GOT on its behalf, refers to.
    from_code: BTreeSet<u64>,
    /// For each address, the words of data that hold it.
    from_data: HashMap<u64, Vec<u64>>,
    /// Both together: where things start.
    starts: BTreeSet<u64>,
}

impl References {
    pub fn of(binary: &Binary) -> Self {
        let mut from_code = BTreeSet::new();
        for section in binary.sections().iter().filter(|it| it.is_code) {
            let code = binary.bytes_from(section.address).unwrap_or_default();
            from_code.extend(cpu::references(code, section.address));
        }
        let mut from_data: HashMap<u64, Vec<u64>> = HashMap::new();
        for (place, relocation) in binary.relocations_in(0..u64::MAX) {
            let Some(target) = relocation.target() else {
                continue;
            };
            if binary.is_got(place) {
                from_code.insert(target);
            } else {
                from_data.entry(target).or_default().push(place);
            }
        }
        let named = binary.symbols().iter().map(|symbol| &symbol.address);
        let starts = from_code.iter().chain(from_data.keys()).chain(named);
        Self {
            starts: starts.copied().collect(),
            from_code,
            from_data,
        }
    }

    /// How far `place` is into the thing that holds it.
    fn offset_of(&self, place: u64) -> Option<u64> {
        Some(place - self.starts.range(..=place).next_back()?)
    }
}

/// A function that a slot points at, and the evidence on whether its name is its own.
struct Callee {
    /// Empty if it has no symbol, or several.
    symbol: String,
    sharers: usize,
    is_always_in_this_slot: bool,
    is_called_directly: bool,
}

impl Callee {
    fn is_surely_itself(&self) -> bool {
        self.sharers == 1 && !self.is_called_directly && !self.symbol.is_empty()
    }
}

enum Pointee {
    Code(Callee),
    Table,
    Nothing,
}

pub(super) struct TableReader<'a> {
    pub binary: &'a Binary,
    pub references: &'a References,
    pub start: u64,
    pub trait_path: &'a str,
}

impl TableReader<'_> {
    const HEADER: u64 = 3 * WORD as u64;

    pub fn read(&self, table: &mut LiveTable) -> Identity {
        let drop = self.pointee(self.start);
        table.has_drop = drop.as_ref().map(|it| matches!(it, Pointee::Code(_)));
        if cpu::UNSUPPORTED.is_some() {
            return Identity::default();
        }
        let next = self.references.starts.range(self.start + 1..).next();
        let places = self.start + Self::HEADER..next.copied().unwrap_or(u64::MAX);
        let mut words: Vec<Pointee> = (places.step_by(WORD as usize))
            .map_while(|place| self.pointee(place))
            .collect();
        // Zeros at the end may be padding.
        while matches!(words.last(), Some(Pointee::Nothing)) {
            words.pop();
        }
        let callees = drop.iter().chain(&words).filter_map(|word| match word {
            Pointee::Code(callee) => Some(callee),
            _ => None,
        });
        let full_type_name = (callees.clone().filter(|it| it.is_surely_itself()))
            .find_map(|callee| self.implementer(&callee.symbol));
        table.type_name = full_type_name.map(shorten);
        table.slots = (words.iter())
            .map(|word| match word {
                Pointee::Code(callee) => self.method(callee, full_type_name),
                Pointee::Table => LiveSlot::Supertrait,
                Pointee::Nothing => LiveSlot::Vacant,
            })
            .collect();
        let functions = callees.map(|it| Some(it.symbol.clone()).filter(|it| !it.is_empty()));
        Identity {
            full_type_name: full_type_name.map(str::to_owned),
            functions: functions.collect::<Option<_>>().unwrap_or_default(),
        }
    }

    fn implementer<'a>(&self, function: &'a str) -> Option<&'a str> {
        let destructors = ["core::ptr::drop_in_place", "core::ptr::drop_glue"];
        match destructors.iter().find_map(|it| function.strip_prefix(it)) {
            Some(rest) => rest
                .trim_start_matches("::")
                .strip_prefix('<')?
                .strip_suffix('>'),
            None => TraitMethod::parse(function, self.trait_path)?.implementer,
        }
    }

    fn method(&self, callee: &Callee, type_name: Option<&str>) -> LiveSlot {
        let parsed = TraitMethod::parse(&callee.symbol, self.trait_path);
        let is_of_this_trait =
            (parsed.as_ref()).is_some_and(|it| without_arguments(it.trait_path) == self.trait_path);
        let is_of_this_type =
            type_name.is_some() && (parsed.as_ref()).is_some_and(|it| it.implementer == type_name);
        // Each method of this type and trait is in this table, so a lent name would show twice.
        let is_own =
            callee.is_surely_itself() || callee.sharers == 1 && is_of_this_trait && is_of_this_type;
        // Every table of a trait has its methods in the same order.
        let is_same_method =
            is_of_this_trait && callee.is_always_in_this_slot && !callee.is_called_directly;
        LiveSlot::Method {
            name: (parsed.filter(|_| is_own || is_same_method)).map(|it| it.name.to_owned()),
            function: is_own.then(|| shorten(&callee.symbol)),
            sharers: callee.sharers,
        }
    }

    /// What the word at `place` points at; none if a table could not hold it.
    fn pointee(&self, place: u64) -> Option<Pointee> {
        let Some((_, relocation)) = self.binary.relocations_in(place..place + 1).next() else {
            return (self.binary.word_at(place)? == Word::Number(0)).then_some(Pointee::Nothing);
        };
        match relocation.target() {
            Some(target) if !self.binary.section_containing(target)?.is_code => {
                let header =
                    |start: u64| [1, 2].map(|word| self.binary.word_at(start + word * WORD as u64));
                (header(target) == header(self.start)).then_some(Pointee::Table)
            }
            Some(target) => Some(Pointee::Code(self.local_callee(place, target))),
            None => imported_callee(relocation).map(Pointee::Code),
        }
    }

    fn local_callee(&self, place: u64, target: u64) -> Callee {
        let holders = (self.references.from_data.get(&target)).map_or(&[][..], Vec::as_slice);
        let offset = Some(place - self.start);
        let names = self.binary.symbols_at(target).iter().map(Symbol::name);
        let names: BTreeSet<String> = names.collect();
        Callee {
            symbol: (names.first().filter(|_| names.len() == 1).cloned()).unwrap_or_default(),
            sharers: holders.len(),
            is_always_in_this_slot: holders
                .iter()
                .all(|it| self.references.offset_of(*it) == offset),
            is_called_directly: self.references.from_code.contains(&target),
        }
    }
}

/// A function of another file is asked for by its own name, whatever became of it there.
fn imported_callee(relocation: &Relocation) -> Option<Callee> {
    Some(Callee {
        symbol: demangle(relocation.symbol.as_ref()?),
        sharers: 1,
        is_always_in_this_slot: true,
        is_called_directly: false,
    })
}

pub(super) fn without_arguments(path: &str) -> &str {
    path.split(['<', '(']).next().unwrap_or(path)
}
