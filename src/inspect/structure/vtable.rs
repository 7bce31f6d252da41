//! The method tables of a type.

use super::Layout;
use crate::inspect::cpu::WORD;
use serde::{Deserialize, Serialize};
use std::fmt;

/// The tables of one C++ class, or of one Rust type as one trait.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Vtable {
    /// The type, as it was asked for.
    pub name: String,
    /// In Rust, the trait; the table's address then travels in the pointer, not in the object.
    pub as_trait: Option<String>,
    /// The object.
    pub object: Layout,
    /// The section that holds the tables, such as `.data.rel.ro`; empty if there are none.
    pub section: String,
    /// The size in bytes of the C++ symbol that holds all the tables, or of Rust's first table.
    pub size: u64,
    /// The primary table, then the secondary or supertrait ones. Empty if nothing is virtual.
    pub tables: Vec<Table>,
    /// Sentences on how the tables were found.
    pub notes: Vec<String>,
}

/// What one table pointer points at.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Table {
    /// The class or trait that callers see through this table.
    pub seen_as: String,
    /// Where in the object that class starts, with its table pointer.
    pub object_offset: u64,
    /// How many bytes into the symbol the table pointer points.
    pub address_point: u64,
    /// The words, in order.
    pub slots: Vec<Slot>,
}

/// One word of a table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    /// Bytes from where the table pointer points.
    pub offset: i64,
    /// What the word is.
    pub entry: Entry,
}

/// What a word of a table holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    /// The address of a method.
    Method(Method),
    /// C++: the distance from this base to the start of the whole object.
    OffsetToTop(i64),
    /// C++: the class whose `type_info` it points at; none under `-fno-rtti`.
    TypeInfo(Option<String>),
    /// C++: a virtual base, and the distance to it.
    VirtualBaseOffset(String, i64),
    /// C++: a method, and the distance that its virtual thunk moves `this`.
    VirtualCallOffset(String, i64),
    /// Rust: the function that drops the value; none if nothing needs doing.
    Drop(Option<String>),
    /// Rust: the value's size.
    Size(u64),
    /// Rust: the value's alignment.
    Align(u64),
    /// Rust: the address of a supertrait's table, given as an index into [`Vtable::tables`].
    Supertrait(usize),
    /// Rust: a method that this type cannot have.
    Vacant,
}

/// A method's slot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Method {
    /// The plain name, such as `draw` or `~TShape`.
    pub name: String,
    /// The name with its parameters, or with the role of a destructor: `~TShape() deleting`.
    pub signature: String,
    /// Where its code comes from.
    pub origin: Origin,
    /// The function that runs, after any thunk; none if the slot is null.
    pub function: Option<String>,
    /// The stub that the slot points at instead, if a pointer must move.
    pub thunk: Option<ThunkMove>,
}

/// Where the code in a slot comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// This class is the first to declare it.
    New,
    /// This class replaces a base's.
    Overridden,
    /// A base's code, or in Rust the trait's default.
    Inherited,
    /// Rust: the type's `impl` has it.
    Implemented,
    /// There is no code, and a call aborts.
    Pure,
    /// Declared `= delete`.
    Deleted,
    /// Null, since no valid call can reach it.
    Unused,
}

/// What a thunk does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThunkMove {
    /// The bytes added to `this` in an object of this very class.
    pub this: i64,
    /// For a virtual thunk, the offset of the slot in which it looks up that distance.
    pub looked_up_at: Option<i64>,
    /// Whether it also moves the pointer that a covariant method returns.
    pub moves_result: bool,
}

impl Vtable {
    /// The table that the whole object's pointer leads to.
    ///
    /// # Panics
    /// If the class has nothing virtual.
    #[track_caller]
    pub fn primary(&self) -> &Table {
        match self.tables.first() {
            Some(table) => table,
            None => panic!("`{}` has no method table", self.name),
        }
    }

    /// The table that a pointer to the base or supertrait `name` leads to.
    ///
    /// # Panics
    /// If there is none.
    #[track_caller]
    pub fn table_for(&self, name: &str) -> &Table {
        let base = (self.object.bases.iter()).find(|base| base.name == name && base.size > 0);
        let shared = |table: &&Table| base.is_some_and(|it| it.offset == table.object_offset);
        let named = self.tables.iter().find(|table| table.seen_as == name);
        match named.or_else(|| self.tables.iter().find(shared)) {
            Some(table) => table,
            None => panic!("`{}` has no table for `{name}`", self.name),
        }
    }

    /// [`Table::offset_of`], in the primary table.
    #[track_caller]
    pub fn offset_of(&self, method: &str) -> i64 {
        self.primary().offset_of(method)
    }

    /// [`Table::slot_of`], in the primary table.
    #[track_caller]
    pub fn slot_of(&self, method: &str) -> i64 {
        self.primary().slot_of(method)
    }

    /// [`Table::method`], in the primary table.
    #[track_caller]
    pub fn method(&self, name: &str) -> &Method {
        self.primary().method(name)
    }
}

impl Table {
    /// The method slots, in order, each with its offset.
    pub fn methods(&self) -> impl Iterator<Item = (i64, &Method)> {
        self.slots.iter().filter_map(|slot| match &slot.entry {
            Entry::Method(method) => Some((slot.offset, method)),
            _ => None,
        })
    }

    /// The plain name in each method slot, in order.
    pub fn method_names(&self) -> Vec<&str> {
        self.methods().map(|(_, method)| &*method.name).collect()
    }

    /// The first method with this name or signature.
    ///
    /// # Panics
    /// If there is none; so do [`offset_of`](Self::offset_of) and [`slot_of`](Self::slot_of).
    #[track_caller]
    pub fn method(&self, name: &str) -> &Method {
        self.find(name).1
    }

    /// Bytes from the table pointer to `method`.
    #[track_caller]
    pub fn offset_of(&self, method: &str) -> i64 {
        self.find(method).0
    }

    /// Words from the table pointer to `method`.
    #[track_caller]
    pub fn slot_of(&self, method: &str) -> i64 {
        self.offset_of(method) / WORD
    }

    /// The word `offset` bytes from the table pointer.
    pub fn entry_at(&self, offset: i64) -> Option<&Entry> {
        let slot = self.slots.iter().find(|slot| slot.offset == offset)?;
        Some(&slot.entry)
    }

    /// The distance back to the whole object; a Rust table has none.
    pub fn offset_to_top(&self) -> Option<i64> {
        self.slots.iter().find_map(|slot| match slot.entry {
            Entry::OffsetToTop(distance) => Some(distance),
            _ => None,
        })
    }

    #[track_caller]
    fn find(&self, name: &str) -> (i64, &Method) {
        let mut methods = self.methods();
        match methods.find(|(_, it)| it.name == name || it.signature == name) {
            Some(found) => found,
            None => panic!("no `{name}` among the methods {:?}", self.method_names()),
        }
    }
}

impl Method {
    /// The bytes added to `this` on the way to the function: zero unless there is a thunk.
    pub fn adjustment(&self) -> i64 {
        self.thunk.map_or(0, |thunk| thunk.this)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&format!("{self:?}").to_lowercase())
    }
}
