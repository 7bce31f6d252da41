//! Names for what the traced program's pointers point to. No name holds an address.

use super::space::Space;
use crate::inspect::code::disassemble::{CPP_HEADER, RUST_HEADER, is_anonymous, is_layout};
use crate::inspect::code::find::{Namer, self_type};
use crate::inspect::cpu::{Register, WORD};
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

/// Larger numbers may be parts of addresses, or random, and are not shown.
const LARGEST_SHOWN: u64 = 1 << 20;

/// What a pointer belongs to. It keeps this as it is copied and moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pointer {
    /// The object that starts at this address.
    Object(u64),
    /// The method table that a table pointer with this value points to.
    Table(u64),
    /// Data that the compiler put beside the code.
    Constant,
}

/// A method table.
pub struct Table {
    pub name: String,
    /// The types that it may be for; several, if equal tables share an address.
    pub types: Vec<String>,
    pub is_rust: bool,
}

/// Gives names, and numbers the objects as they are first named.
pub struct Pointers<'a> {
    space: &'a Space<'a>,
    namer: &'a Namer,
    /// By their addresses in the program's file.
    rust_tables: BTreeMap<u64, Vec<String>>,
    stack: Range<u64>,
    /// The starts of the numbered objects, in order.
    numbered: Vec<u64>,
    numbers: HashMap<u64, usize>,
    types: HashMap<u64, String>,
}

impl<'a> Pointers<'a> {
    pub fn new(
        space: &'a Space,
        namer: &'a Namer,
        rust_tables: BTreeMap<u64, Vec<String>>,
        stack_pointer: u64,
    ) -> Self {
        const ROOM_TO_GROW: u64 = 8 << 20;
        let stack = space.mapping(stack_pointer);
        // Only the main thread's stack grows, and below it nothing is mapped.
        let grows =
            space.word(stack.start, -WORD).is_none() && stack.end - stack.start < ROOM_TO_GROW / 8;
        Self {
            space,
            namer,
            rust_tables,
            stack: stack
                .start
                .saturating_sub(if grows { ROOM_TO_GROW } else { 0 })..stack.end,
            numbered: Vec::new(),
            numbers: HashMap::new(),
            types: HashMap::new(),
        }
    }

    /// What `value` points to, going by the value alone.
    pub fn classify(&self, value: u64) -> Option<Pointer> {
        if self.table(value).is_some() {
            return Some(Pointer::Table(value));
        }
        if value < LARGEST_SHOWN || self.space.is_code(value) {
            return None;
        }
        self.space.read(value, 1)?;
        // A pointer to a second base is into an object whose table says where it starts.
        let table = self
            .space
            .word(value, 0)
            .filter(|it| self.cpp_table(*it).is_some());
        let to_top = table.and_then(|it| self.space.word(it, -CPP_HEADER));
        Some(Pointer::Object(value.wrapping_add(to_top.unwrap_or(0))))
    }

    /// The table that `pointer` is a table pointer to.
    pub fn table(&self, pointer: u64) -> Option<Table> {
        self.cpp_table(pointer).or_else(|| self.rust_table(pointer))
    }

    /// Notes that the object at `start` was seen to have `table`.
    pub fn note_type(&mut self, start: u64, table: &Table) {
        if let [name] = &table.types[..] {
            self.types.insert(start, name.clone());
        }
    }

    /// The function that `address` is in.
    pub fn function(&self, address: u64) -> Option<String> {
        let spot = self.space.spot(address)?;
        match spot.binary.plt_target(spot.address) {
            Some(target) => Some(self.namer.name(&target.symbol)),
            None => {
                let start = spot.binary.symbol_containing(spot.address)?.address;
                let names = spot
                    .binary
                    .symbols_at(start)
                    .iter()
                    .map(|it| self.namer.name(&it.mangled));
                let mut names: Vec<String> = names.collect();
                names.dedup();
                Some(match spot.is_program && names.len() > 1 {
                    true => format!("{} (merged with {})", names[0], names[1..].join(", ")),
                    // A library's aliases are for its own use, and start with underscores.
                    false => names
                        .into_iter()
                        .min_by_key(|it| (it.starts_with('_'), it.len()))?,
                })
            }
        }
    }

    /// `value` in words, if it means the same in every run.
    pub fn value(&mut self, value: u64, pointer: Option<Pointer>) -> Option<String> {
        let with_offset = |name: String, offset: i64| match offset {
            0 => name,
            _ => format!("{name}{offset:+}"),
        };
        match pointer {
            Some(Pointer::Object(start)) => {
                let (name, offset) = self.object(start, value);
                Some(format!("the address of {}", with_offset(name, offset)))
            }
            Some(Pointer::Table(start)) if start == value => {
                Some(format!("a pointer to {}", self.table(start)?.name))
            }
            Some(Pointer::Table(start)) => {
                Some(format!("the address of {}", self.entry(start, value)?))
            }
            Some(Pointer::Constant) => Some("the address of a constant".into()),
            None if (value as i64).unsigned_abs() < LARGEST_SHOWN => {
                Some((value as i64).to_string())
            }
            None => (self.space.is_code(value))
                .then(|| Some(format!("the address of {}", self.function(value)?)))?,
        }
    }

    /// The `size` bytes at `address` in words. `through` is the pointer that they were reached by.
    pub fn place(&mut self, address: u64, size: usize, through: Option<Pointer>) -> String {
        let start = match through {
            Some(Pointer::Table(start)) => return self.entry(start, address).unwrap_or_default(),
            Some(Pointer::Object(start)) => start,
            _ if self.is_stack(address) => return "the stack".into(),
            _ if self.space.is_got(address) => return "the GOT".into(),
            _ if self.variable(address).is_some() => address,
            _ if self.space.spot(address).is_some() => return "a constant".into(),
            _ => return "memory".into(),
        };
        match self.object(start, address) {
            (name, offset) if size as i64 == WORD && offset % WORD == 0 => {
                format!("word {} of {name}", offset / WORD)
            }
            (name, offset) if size == 1 => format!("the byte at {offset:+} of {name}"),
            (name, offset) => format!("{size} bytes at {offset:+} of {name}"),
        }
    }

    pub fn is_stack(&self, address: u64) -> bool {
        self.stack.contains(&address)
    }

    /// What each numbered object is. `arguments` are the call's own, by register.
    pub fn legend(&self, arguments: &[(Register, Pointer)]) -> Vec<String> {
        let describe = |start: &u64| {
            let home = match self.space.section(*start) {
                _ if self.is_stack(*start) => "on the stack",
                Some(_) => "in the program's data",
                None => "on the heap",
            };
            let kind = self.types.get(start).map(|name| format!("of type {name}"));
            let argument = (arguments
                .iter()
                .find(|(_, it)| *it == Pointer::Object(*start)))
            .map(|(register, _)| format!("passed in {}", register.name()));
            let facts: Vec<String> = kind
                .into_iter()
                .chain([home.to_owned()])
                .chain(argument)
                .collect();
            facts.join(", ")
        };
        self.numbered.iter().map(describe).collect()
    }

    /// The name of the object at `start`, and how far into it `address` is.
    fn object(&mut self, start: u64, address: u64) -> (String, i64) {
        let offset = address.wrapping_sub(start) as i64;
        if let Some((name, within)) = self.variable(start) {
            return (name, within.wrapping_add(offset));
        }
        let number = self.numbers.entry(start).or_insert_with(|| {
            self.numbered.push(start);
            self.numbered.len()
        });
        (format!("object {number}"), offset)
    }

    fn variable(&self, address: u64) -> Option<(String, i64)> {
        let spot = self.space.spot(address)?;
        let location = spot
            .binary
            .locate(spot.address)
            .filter(|it| !is_anonymous(it))?;
        Some((self.namer.name(&location.symbol), location.offset))
    }

    fn entry(&self, start: u64, address: u64) -> Option<String> {
        let (table, offset) = (self.table(start)?, address.wrapping_sub(start) as i64);
        let entry = match (table.is_rust, offset.div_euclid(WORD)) {
            (true, 0) => "the destructor".into(),
            (true, 1) => "the size".into(),
            (true, 2) => "the alignment".into(),
            (false, -1) => "the type information".into(),
            (false, -2) => "the offset to top".into(),
            (false, ..-2) => "an offset for a virtual base".into(),
            (_, slot) => format!("slot {slot}"),
        };
        Some(format!("{entry} ({offset:+}) of {}", table.name))
    }

    fn cpp_table(&self, pointer: u64) -> Option<Table> {
        // A table with no slots ends where its table pointer points.
        let spot = self.space.spot(pointer.checked_sub(WORD as u64)?)?;
        let location = spot.binary.locate(spot.address)?;
        let is_table = location.symbol.starts_with("_ZTV") || location.symbol.starts_with("_ZTC");
        let to_top = self.space.word(pointer, -CPP_HEADER).filter(|_| is_table)? as i64;
        let information = self.space.word(pointer, -WORD)?;
        let is_after_header = location.offset >= WORD
            && to_top.unsigned_abs() < u32::MAX.into()
            && !self.space.is_code(to_top as u64)
            && (information == 0
                || self.space.spot(information).is_some() && !self.space.is_code(information));
        let name = self.namer.name(&location.symbol);
        is_after_header.then(|| Table {
            types: Vec::from_iter(name.strip_prefix("vtable for ").map(String::from)),
            name: match to_top {
                0 => name,
                _ => format!("{name} (its table for the base at {:+})", -to_top),
            },
            is_rust: false,
        })
    }

    fn rust_table(&self, pointer: u64) -> Option<Table> {
        let spot = self.space.spot(pointer)?;
        let names: Vec<String> = match self
            .rust_tables
            .get(&spot.address)
            .filter(|_| spot.is_program)
        {
            Some(names) => names.iter().map(|name| self.namer.tidy(name)).collect(),
            None => {
                let [drop, size, align, method] =
                    [0, WORD, 2 * WORD, RUST_HEADER].map(|at| self.space.word(pointer, at));
                let has_the_shape = self.space.section(pointer)?.starts_with(".data.rel.ro")
                    && self.variable(pointer).is_none()
                    && (drop? == 0 || self.space.is_code(drop?))
                    && is_layout(size?, align?)
                    && self.space.is_code(method?);
                // Tables go undescribed in unoptimised code, where no methods are merged.
                let method = self.function(method.filter(|_| has_the_shape)?)?;
                Vec::from_iter(
                    self_type(&method)
                        .filter(|_| self.rust_tables.is_empty())
                        .map(String::from),
                )
            }
        };
        Some(Table {
            name: match names.is_empty() {
                true => "a method table".into(),
                false => format!("the table for {}", names.join(" and ")),
            },
            types: names
                .iter()
                .map(|it| self_type(it).unwrap_or(it).to_owned())
                .collect(),
            is_rust: true,
        })
    }
}
