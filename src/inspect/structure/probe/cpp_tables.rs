//! The words of a C++ table symbol, joined with their meanings.

use super::debug::Id;
use super::hierarchy::{Class, MethodSlot, Offset, Subobject, table_owners, unexpected_table};
use super::spelling::tidy;
use crate::inspect::binary::{Binary, Symbol, Thunk, Word, demangle};
use crate::inspect::cpu::WORD;
use crate::inspect::structure::{Entry, Method, Origin, Slot, Table, ThunkMove};
use crate::{Error, Result};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

/// The contents of one `vtable for` symbol.
pub(super) struct Group {
    words: Vec<Word>,
    pub section: String,
    /// Whether it belongs to a derived class that adds nothing, and stands in for the real one.
    pub is_stand_in: bool,
    /// Whether its entries are distances of half a word, as clang can be asked to make them.
    is_relative: bool,
}

impl Group {
    pub fn read(binary: &Binary, symbol: &Symbol, is_stand_in: bool) -> Option<Self> {
        let range = symbol.address..symbol.address + symbol.size;
        let is_relative = binary.relocations_in(range.clone()).any(|(_, it)| {
            it.kind == object::RelocationKind::Relative
                || it.kind == object::RelocationKind::PltRelative
        });
        let places = range.step_by(WORD as usize).filter(|_| !is_relative);
        Some(Self {
            words: places.map(|it| binary.word_at(it)).collect::<Option<_>>()?,
            is_relative,
            section: super::linked_section(binary, symbol.address),
            is_stand_in,
        })
    }

    pub fn size(&self) -> u64 {
        self.words.len() as u64 * WORD as u64
    }

    /// Where each virtual base of `class` is, as its primary table says.
    pub fn virtual_offsets(&self, class: &Class) -> Result<HashMap<Id, u64>> {
        if self.is_relative {
            return Err(Error::Message(format!(
                "`{}` has a relative table, of distances and not pointers, which cannot be drawn.",
                class.name
            )));
        }
        let mut found = HashMap::new();
        for (meaning, word) in class.offsets(false).iter().rev().zip(&self.words) {
            if let (Offset::VirtualBase(base), Word::Number(offset @ 0..)) = (meaning, word) {
                found.insert(base.id, offset.cast_unsigned());
            }
        }
        match found.len() == class.virtual_bases.len() {
            true => Ok(found),
            false => Err(unexpected_table(&class.name)),
        }
    }

    pub fn tables(&self, class: &Rc<Class>) -> Result<Vec<Table>> {
        let subobjects = class.subobjects(&self.virtual_offsets(class)?);
        let owners = table_owners(&subobjects);
        let mut address_points = HashMap::new();
        let mut length = 0;
        for owner in &owners {
            length += owner.class.offsets(owner.is_virtual).len() + 2;
            address_points.insert(owner.offset.cast_signed(), length);
            length += owner.class.slots.len();
        }
        let inherited = subobjects[1..].iter().flat_map(|it| &it.class.methods);
        let reader = Reader {
            group: self,
            class,
            declared: class.methods.iter().map(|it| &*it.key).collect(),
            inherited: inherited.map(|it| &*it.key).collect(),
            address_points,
        };
        let tables = (length == self.words.len())
            .then(|| owners.iter().map(|owner| reader.table(owner)).collect());
        tables
            .flatten()
            .ok_or_else(|| unexpected_table(&class.name))
    }
}

/// Each method gives none if a word is not of the kind that the declarations promise.
struct Reader<'a> {
    group: &'a Group,
    class: &'a Class,
    /// The keys of the methods that the class declares, and of those that its bases do.
    declared: HashSet<&'a str>,
    inherited: HashSet<&'a str>,
    /// For each offset in the object that has a table pointer, the index of the word pointed at.
    address_points: HashMap<i64, usize>,
}

impl Reader<'_> {
    fn table(&self, owner: &Subobject) -> Option<Table> {
        let position = owner.offset.cast_signed();
        let mut entries = Vec::new();
        for (index, meaning) in (3..).zip(owner.class.offsets(owner.is_virtual)) {
            let distance = self.number(position, -index * WORD)?;
            entries.push(match meaning {
                Offset::VirtualBase(base) => Entry::VirtualBaseOffset(base.name.clone(), distance),
                Offset::VirtualCall(it) => Entry::VirtualCallOffset(it.signature.clone(), distance),
            });
        }
        entries.reverse();
        let to_top = (self.number(position, -2 * WORD)).filter(|it| *it == -position)?;
        let has_type_info = matches!(self.word(position, -WORD)?, Word::Pointer(_));
        entries.push(Entry::OffsetToTop(to_top));
        entries.push(Entry::TypeInfo(
            has_type_info.then(|| self.class.name.clone()),
        ));
        let first = -(entries.len() as i64);
        for (index, slot) in (0..).zip(&owner.class.slots) {
            entries.push(Entry::Method(self.method(position, index * WORD, slot)?));
        }
        let slot = |(index, entry)| Slot {
            offset: index * WORD,
            entry,
        };
        Some(Table {
            seen_as: owner.class.name.clone(),
            object_offset: owner.offset,
            address_point: self.address_points[&position] as u64 * WORD as u64,
            slots: (first..).zip(entries).map(slot).collect(),
        })
    }

    fn method(&self, position: i64, offset: i64, slot: &MethodSlot) -> Option<Method> {
        let mut method = self.as_declared(slot);
        let target = match self.word(position, offset)? {
            Word::Pointer(target) => &target.symbol,
            Word::Number(number) => {
                method.origin = Origin::Unused;
                return (*number == 0).then_some(method);
            }
        };
        let thunk = Thunk::parse(target);
        if let Some(Thunk { this, result, .. }) = &thunk {
            let looked_up = match this.through {
                Some(offset) => self.number(position + this.fixed, offset)?,
                None => 0,
            };
            method.thunk = Some(ThunkMove {
                this: this.fixed + looked_up,
                looked_up_at: this.through,
                moves_result: result.is_some(),
            });
        }
        let mut function = demangle(thunk.as_ref().map_or(target, |thunk| &thunk.target));
        if self.group.is_stand_in && slot.method.is_destructor() {
            function = format!("{}::{}()", self.class.name, method.name);
            if self
                .class
                .methods
                .iter()
                .any(|it| it.is_destructor() && it.is_pure)
            {
                (function, method.thunk) = ("__cxa_pure_virtual".into(), None);
            }
        }
        match &*function {
            "__cxa_pure_virtual" => method.origin = Origin::Pure,
            "__cxa_deleted_virtual" => method.origin = Origin::Deleted,
            _ => {}
        }
        method.function = Some(match function.starts_with('.') {
            true => "(a function with no symbol)".into(),
            false => tidy(&function),
        });
        Some(method)
    }

    fn as_declared(&self, slot: &MethodSlot) -> Method {
        let mut declaration = &slot.method;
        let mut role = "";
        if declaration.is_destructor() {
            let own = self.class.methods.iter().find(|it| it.is_destructor());
            declaration = own.unwrap_or(declaration);
            role = if slot.is_deleting {
                " deleting"
            } else {
                " complete"
            };
        }
        let key = &*declaration.key;
        Method {
            name: declaration.name.clone(),
            signature: format!("{}{role}", declaration.signature),
            origin: match (self.declared.contains(key), self.inherited.contains(key)) {
                (true, true) => Origin::Overridden,
                (true, false) => Origin::New,
                (false, _) => Origin::Inherited,
            },
            function: None,
            thunk: None,
        }
    }

    /// The word `offset` bytes from where the table pointer at `position` points.
    fn word(&self, position: i64, offset: i64) -> Option<&Word> {
        let address_point = self.address_points.get(&position)?;
        (self.group.words).get(address_point.checked_add_signed((offset / WORD) as isize)?)
    }

    fn number(&self, position: i64, offset: i64) -> Option<i64> {
        match self.word(position, offset)? {
            Word::Number(number) => Some(*number),
            Word::Pointer(_) => None,
        }
    }
}
