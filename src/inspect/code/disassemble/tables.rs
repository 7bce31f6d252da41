//! Whether the word that a call goes through is a slot of a method table.
//!
//! Two loads in a row prove nothing: a callback in a structure is reached the same way. What shows a
//! table is the object that the call is handed. Either the table pointer is that object's first
//! word, as in C++, or it travels beside the pointer to the object, as in Rust.

use super::names::Names;
use crate::inspect::binary::Word;
use crate::inspect::code::Mark;
use crate::inspect::code::debug::Parameters;
use crate::inspect::cpu::{Memory, Operand, Operation, WORD};
use crate::inspect::dispatch::flow::{Flow, Origin, Place, Source};
use crate::inspect::dispatch::values::{Atom, Value, Values};

/// A Rust table starts with the destructor, the size and the alignment.
pub const RUST_HEADER: i64 = 3 * WORD;
/// Before a C++ table's slots come its type information and its offset to the top.
pub const CPP_HEADER: i64 = 2 * WORD;
/// How many conversions to a supertrait are looked through.
const MOST_UPCASTS: usize = 3;

/// Marks, by the positions of their instructions.
pub type Marks = Vec<(usize, Mark)>;

/// Recognises table lookups in one function.
pub struct Lookups<'a> {
    pub flow: &'a Flow<'a>,
    pub values: Values<'a>,
    pub names: Names<'a>,
    /// Slow, and so asked only when the instructions leave a doubt.
    pub parameters: &'a dyn Fn() -> Option<Parameters>,
}

impl Lookups<'_> {
    /// The slot's offset and the marks of the lookup, if `operand`, as it is at `at`, holds a slot
    /// of the table of the object that the call at `call` is handed.
    pub fn slot(&mut self, operand: Operand, at: usize, call: usize) -> Option<(i64, Marks)> {
        let (mut offsets, mut marks) = (Vec::new(), Marks::new());
        let objects = self.objects(call);
        for slot in self.flow.sources(operand, at) {
            let (site, memory) = self.entry_read(slot)?;
            for table in self.tables_under(memory, site)? {
                let offset = table.offset + memory.displacement;
                if offset < 0 || offset % memory.size as i64 != 0 {
                    return None;
                }
                let is_rust_slot = self.names.namer.is_rust()
                    && (offset >= RUST_HEADER || offset == 0 && self.is_tested_before(call, site));
                let lookup = (is_rust_slot
                    .then(|| self.beside_object(table, &objects, MOST_UPCASTS)))
                .flatten()
                .or_else(|| self.within_object(table, &objects))?;
                marks.extend(lookup);
                marks.push((site, Mark::Slot(offset)));
                offsets.push(offset);
            }
        }
        offsets.dedup();
        (offsets.len() == 1).then(|| (offsets[0], marks))
    }

    /// The load of the slot that `source` is, and the marks of finding the table, if a variable
    /// number of bytes chooses that slot in the table of the object that the call is handed.
    pub fn chosen_slot(&mut self, source: Source, call: usize) -> Option<(usize, Marks)> {
        let (site, memory) = self.entry_read(source)?;
        let (address, objects) = (self.values.address(memory, site), self.objects(call));
        let is_table = |atom: &usize| {
            self.values
                .loaded_from(*atom)
                .is_some_and(|it| objects.contains(it))
        };
        let table = address.terms.keys().copied().find(is_table)?;
        let loads = self.values.sites(table).map(|at| (at, Mark::TablePointer));
        (address.terms.len() > 1 && address.terms.values().all(|times| *times == 1))
            .then(|| (site, loads.collect()))
    }

    /// The instruction and the memory that `source` was read from, if it is a whole entry of a
    /// table. In a relative table that is half a word, which is added to the table's address.
    fn entry_read(&mut self, source: Source) -> Option<(usize, Memory)> {
        let Origin::Result(at, place) = source.origin else {
            return source.loaded();
        };
        let [one, other] = match self.flow.operation_on(place, at)? {
            Operation::Add(to, Operand::Register(more)) => [to, more],
            Operation::Address(_, sum) if sum.scale == 1 => [sum.base?, sum.index?],
            _ => return None,
        };
        [(one, other), (other, one)]
            .into_iter()
            .find_map(|(distance, table)| {
                let [
                    Source {
                        origin: Origin::Result(site, _),
                        ..
                    },
                ] = self.flow.sources(Operand::Register(distance), at)[..]
                else {
                    return None;
                };
                let memory = *self.flow.code[site].loads.first()?;
                let table = self.values.of(Operand::Register(table), at);
                (memory.size == size_of::<i32>()
                    && self.values.address(memory, site).includes(&table))
                .then_some((site, memory))
            })
    }

    /// What the register that `memory` is addressed by can hold.
    fn tables_under(&self, memory: Memory, at: usize) -> Option<Vec<Source>> {
        let base = memory.base.filter(|_| memory.index.is_none())?;
        Some(self.flow.sources(Operand::Register(base), at)).filter(|it| !it.is_empty())
    }

    /// The values that can be the call's object. That is its first argument, or its second if the
    /// first says where to put a large result.
    fn objects(&mut self, call: usize) -> Vec<Value> {
        let [first, second] = [0, 1].map(|n| {
            self.values
                .of(Operand::Register(self.flow.convention.arguments[n]), call)
        });
        let is_tail = !matches!(self.flow.code[call].operation, Operation::Call(_));
        let may_be_result = self.flow.convention.passes_result_first
            && !first.terms.is_empty()
            && (self.names.namer.is_rust() || !is_tail);
        let mut objects = self.values.alternatives(first);
        if may_be_result {
            objects.extend(self.values.alternatives(second));
        }
        objects
    }

    /// A Rust table's destructor may be null, so the code tests it between its load and its call.
    fn is_tested_before(&self, call: usize, load: usize) -> bool {
        let between = self.flow.code.get(load..call).unwrap_or_default();
        between
            .iter()
            .any(|it| matches!(it.operation, Operation::Branch(_)))
    }

    fn within_object(&mut self, table: Source, objects: &[Value]) -> Option<Marks> {
        let Origin::Load(site, memory) = table.origin else {
            return None;
        };
        let owner = self.values.address(memory, site);
        let alternatives = self.values.alternatives(owner.clone());
        if !alternatives.iter().any(|it| objects.contains(it)) {
            return None;
        }
        // An argument that is merely left in its register may be no argument of this call.
        let is_own_argument = (self.flow.convention.arguments.iter())
            .any(|register| self.values.left_by(Place::Register(*register), None) == owner);
        if is_own_argument && (self.parameters)().is_some_and(|it| !it.may_point_to_table_owner) {
            return None;
        }
        let mut marks = vec![(site, Mark::TablePointer)];
        for atom in owner.terms.keys() {
            marks.extend(self.virtual_base(*atom, &owner).unwrap_or_default());
        }
        Some(marks)
    }

    /// The marks of finding a virtual base, if `base` is an object plus `distance`, which comes from
    /// that object's table.
    fn virtual_base(&self, distance: usize, base: &Value) -> Option<Marks> {
        let entry = self.values.loaded_from(distance)?;
        let table = entry.sole_atom().filter(|_| entry.offset < -CPP_HEADER)?;
        base.includes(self.values.loaded_from(table)?).then(|| {
            let distances = self.values.sites(distance).map(|at| (at, Mark::BaseOffset));
            distances
                .chain(self.values.sites(table).map(|at| (at, Mark::TablePointer)))
                .collect()
        })
    }

    fn beside_object(&mut self, table: Source, objects: &[Value], upcasts: usize) -> Option<Marks> {
        // Behind an `Rc` the object lies some way after the pointer.
        let is_passed = |data: Value| objects.iter().any(|object| object.includes(&data));
        let is_table = match table.origin {
            Origin::Load(site, memory) => {
                let data = self.values.address(memory, site).plus(-WORD);
                let mut marks = match is_passed(self.values.atom(Atom::Load(data))) {
                    true => Marks::new(),
                    false => self.upcast(memory, site, objects, upcasts.checked_sub(1)?)?,
                };
                marks.push((site, Mark::TablePointer));
                return Some(marks);
            }
            Origin::Argument(Place::Register(register)) => {
                let pair = self
                    .flow
                    .convention
                    .arguments
                    .windows(2)
                    .find(|pair| pair[1] == register)?;
                is_passed(self.values.left_by(Place::Register(pair[0]), None))
                    && (self.parameters)().is_some_and(|it| it.hold_trait_object)
            }
            Origin::Result(site, place) => {
                let [data, table] = self.flow.convention.results.map(Place::Register);
                place == table && is_passed(self.values.left_by(data, Some(site)))
            }
            Origin::Zero | Origin::Argument(_) => false,
        };
        is_table.then(Marks::new)
    }

    /// The marks of finding the table that `memory` is in, if it is one, whose entry there leads to
    /// a supertrait's table.
    fn upcast(
        &mut self,
        memory: Memory,
        at: usize,
        objects: &[Value],
        upcasts: usize,
    ) -> Option<Marks> {
        let tables = self
            .tables_under(memory, at)
            .filter(|_| memory.displacement >= RUST_HEADER)?;
        let marks: Option<Vec<Marks>> = (tables.into_iter())
            .map(|table| self.beside_object(table, objects, upcasts))
            .collect();
        Some(marks?.concat())
    }

    /// The slot's offset and its mark, if `operand` holds a slot of one of several Rust tables that
    /// the function itself chooses between.
    pub fn slot_of_known_table(&self, operand: Operand, at: usize) -> Option<(i64, Marks)> {
        let [slot] = self.flow.sources(operand, at)[..] else {
            return None;
        };
        let (site, memory) = slot.loaded()?;
        let is_table = |table: &Source| {
            let number = |n: i64| match self
                .names
                .image
                .binary
                .word_at((table.offset + n * WORD) as u64)?
            {
                Word::Number(number) => Some(number as u64),
                Word::Pointer(_) => None,
            };
            table.origin == Origin::Zero
                && (number(1).zip(number(2))).is_some_and(|(size, align)| is_layout(size, align))
        };
        let offset = memory.displacement;
        (self.names.namer.is_rust()
            && offset >= RUST_HEADER
            && self.tables_under(memory, site)?.iter().all(is_table))
        .then(|| (offset, vec![(site, Mark::Slot(offset))]))
    }
}

/// Whether these can be the size and the alignment in a Rust table.
pub fn is_layout(size: u64, align: u64) -> bool {
    align.is_power_of_two() && size.is_multiple_of(align) && size < u32::MAX.into()
}
