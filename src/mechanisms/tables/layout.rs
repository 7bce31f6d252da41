//! What the model predicts for one class.

use super::class::DESTRUCTOR;
use crate::display::{Artifact, Show};
use crate::lesson::Table;

/// The predicted object and tables of one class. Sizes and offsets are in bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClassLayout {
    /// The class.
    pub name: String,
    /// Its `sizeof`.
    pub size: usize,
    /// Its `alignof`.
    pub align: usize,
    /// The room that it takes as a base: a derived class may use the padding at its end.
    pub size_as_base: usize,
    /// Direct and indirect bases, each before its own bases.
    pub bases: Vec<Base>,
    /// Inherited and own fields, by offset.
    pub fields: Vec<Field>,
    /// One table for each table pointer in the object. The first is the primary table.
    pub tables: Vec<MethodTable>,
}

/// The part of an object that is laid out like one of its bases.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Base {
    /// The base.
    pub class: String,
    /// What converting a pointer to this base adds to it.
    pub offset: usize,
}

/// A field within a whole object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    /// The class that declares it.
    pub class: String,
    /// Its name.
    pub name: String,
    /// Its distance from the start of the object.
    pub offset: usize,
    /// Its `sizeof`.
    pub size: usize,
}

/// The slots that one table pointer leads to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MethodTable {
    /// The class whose callers use this table: the class itself for its primary table.
    pub base: String,
    /// Where in the object the table pointer lies.
    pub vptr_offset: usize,
    /// The methods, from the address that the table pointer holds.
    pub slots: Vec<Slot>,
}

impl MethodTable {
    /// What leads from this table's part of the object back to the start of the whole.
    pub fn offset_to_top(&self) -> isize {
        -self.vptr_offset.cast_signed()
    }

    /// The [`target`](Slot::target) of each slot.
    pub fn targets(&self) -> Vec<String> {
        self.slots.iter().map(Slot::target).collect()
    }
}

/// One entry of a table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slot {
    /// The method's name, or `~` for a destructor.
    pub method: String,
    /// The class whose declaration of the method is the last to override it.
    pub class: String,
    /// Whether that declaration is pure, so that the slot has no method to point at.
    pub pure: bool,
    /// What a thunk adds to `this` on the way to the method; zero if there is no thunk.
    pub this_adjustment: isize,
}

impl Slot {
    /// The qualified name of the method, such as `TCircle::draw`.
    pub fn target(&self) -> String {
        match self.method.as_str() {
            DESTRUCTOR => format!("{0}::~{0}", self.class),
            method => format!("{}::{method}", self.class),
        }
    }

    fn describe(&self) -> String {
        match (self.pure, self.this_adjustment) {
            (true, _) => format!("{} (pure)", self.target()),
            (false, 0) => self.target(),
            (false, by) => format!("{} (thunk: this {by:+})", self.target()),
        }
    }
}

impl Show for ClassLayout {
    fn artifact(&self) -> Artifact {
        let pointers = self.tables.iter().map(|table| {
            let slots: Vec<String> = table.slots.iter().map(Slot::describe).collect();
            let part = format!("table pointer of {}", table.base);
            (
                table.vptr_offset,
                size_of::<usize>(),
                part,
                slots.join(", "),
            )
        });
        let fields = self.fields.iter().map(|field| {
            let part = format!("{}::{}", field.class, field.name);
            (field.offset, field.size, part, String::new())
        });
        let mut rows: Vec<_> = pointers.chain(fields).collect();
        rows.sort();
        let title = format!(
            "{} as the model predicts it: {} bytes",
            self.name, self.size
        );
        let table = Table::new(title, ["offset", "bytes", "part", "slots, in order"]);
        table.rows(rows).artifact()
    }
}
