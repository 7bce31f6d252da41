//! A model of how a C++ compiler lays out objects and builds their method tables.
//!
//! It follows the Itanium ABI, which g++ and clang++ use, for `struct`s with public fields, no
//! constructors, and single or multiple inheritance. It has no virtual bases and no overloads.
//!
//! ```
//! use dispatch_lab::mechanisms::tables::{Class, Hierarchy};
//!
//! let model = Hierarchy::new()
//!     .with(Class::new("A").field::<i32>("Afield").methods(["am1", "am3"]))?
//!     .with(Class::new("B").field::<i32>("Bfield").methods(["bm1", "bm4"]))?
//!     .with(Class::new("C").bases(["A", "B"]).field::<i32>("Cfield").methods(["cm1", "bm1"]))?;
//!
//! let c = model.layout("C")?;
//! assert_eq!(c.size, 32);
//! assert_eq!(c.tables[0].targets(), ["A::am1", "A::am3", "C::cm1", "C::bm1"]);
//! assert_eq!(c.tables[1].targets(), ["C::bm1", "B::bm4"]);
//! assert_eq!(c.tables[1].slots[0].this_adjustment, -16);
//! # Ok::<(), dispatch_lab::mechanisms::tables::ModelError>(())
//! ```

mod class;
mod layout;
mod placement;
mod slots;

pub use class::Class;
pub use layout::{Base, ClassLayout, Field, MethodTable, Slot};

use placement::Placement;
use std::collections::{BTreeMap, HashSet};

/// The most parts that one class may inherit. Repeated bases can double them at every level.
pub const MOST_BASES: usize = 1_000;

/// Classes, each laid out as it is added.
#[derive(Clone, Debug, Default)]
pub struct Hierarchy {
    classes: BTreeMap<String, ClassLayout>,
}

/// Why the model refused a class or a name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ModelError {
    /// No class of this name has been added.
    #[error("there is no class `{0}`; add each class before those that derive from it")]
    UnknownClass(String),
    /// Two classes, or two bases or members of one class, share this name.
    #[error("`{0}` is declared twice; rename or remove one")]
    Repeated(String),
    /// This class inherits more than [`MOST_BASES`] parts.
    #[error("`{0}` has more than {MOST_BASES} direct and indirect bases, which is the limit")]
    TooLarge(String),
}

impl Hierarchy {
    /// A hierarchy with no classes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds `class`, whose bases must be there already.
    pub fn with(mut self, class: Class) -> Result<Self, ModelError> {
        self.check_names(&class)?;
        let bases: Vec<&ClassLayout> = (class.bases.iter())
            .map(|name| self.find(name))
            .collect::<Result<_, _>>()?;
        if bases.iter().map(|base| 1 + base.bases.len()).sum::<usize>() > MOST_BASES {
            return Err(ModelError::TooLarge(class.name));
        }
        let layout = lay_out(&class, bases);
        self.classes.insert(class.name, layout);
        Ok(self)
    }

    /// What the model predicts for the class `name`.
    pub fn layout(&self, name: &str) -> Result<ClassLayout, ModelError> {
        self.find(name).cloned()
    }

    fn find(&self, name: &str) -> Result<&ClassLayout, ModelError> {
        let unknown = || ModelError::UnknownClass(name.into());
        self.classes.get(name).ok_or_else(unknown)
    }

    fn check_names(&self, class: &Class) -> Result<(), ModelError> {
        if self.classes.contains_key(&class.name) {
            return Err(ModelError::Repeated(class.name.clone()));
        }
        let mut seen = HashSet::new();
        let repeated = (class.bases.iter())
            .chain(class.fields.iter().map(|field| &field.0))
            .chain(class.methods.iter().map(|method| &method.name))
            .find(|name| !seen.insert(*name));
        match repeated {
            Some(name) => Err(ModelError::Repeated(format!("{}::{name}", class.name))),
            None => Ok(()),
        }
    }
}

fn lay_out(class: &Class, mut bases: Vec<&ClassLayout>) -> ClassLayout {
    let mut placement = Placement::new(&class.name);
    // The first base with a table goes first, so that the class can share its table pointer.
    match bases.iter().position(|base| !base.tables.is_empty()) {
        Some(primary) => bases[..=primary].rotate_right(1),
        None if !class.methods.is_empty() => placement.add_table_pointer(),
        None => {}
    }
    let placed: Vec<(&ClassLayout, usize)> = (bases.into_iter())
        .map(|base| (base, placement.add_base(base)))
        .collect();
    for (name, shape) in &class.fields {
        placement.add_field(name, *shape);
    }
    placement.finish(slots::tables(class, &placed))
}
