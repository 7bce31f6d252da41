//! Layouts and method tables.
//!
//! With the `tools` feature, `layouts` and `vtables` read them from an unoptimised build of a source
//! file. [`LiveObjects`] reads the tables of values in the running program.

mod layout;
mod live;
#[cfg(feature = "tools")]
mod probe;
mod rust_names;
mod vtable;

pub use layout::{Base, Field, FieldKind, Layout, Variant};
pub use live::{Likeness, LiveObjects, LiveSlot, LiveTable};
#[cfg(feature = "tools")]
#[doc(hidden)]
pub use probe::debug;
#[cfg(feature = "tools")]
pub use probe::{layouts, split_types, vtables};
pub use vtable::{Entry, Method, Origin, Slot, Table, ThunkMove, Vtable};

use crate::display::{Artifact, Show};
use serde::{Deserialize, Serialize};
use std::ops::Index;

/// What this module can show.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum View {
    /// The bytes of some types.
    Layouts(Layouts),
    /// The method tables of some types.
    Vtables(Vtables),
    /// Values of the running program, and the tables that they use.
    Live(LiveObjects),
}

/// This module's part of the crate's prelude.
pub mod prelude {
    pub use super::{LiveObjects, Origin};
}

/// The layouts of some types. Index it by position, or by a name as it was asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layouts {
    /// In the order asked for.
    pub types: Vec<Layout>,
}

/// The tables of some types. Index it by position, or by a name as it was asked for; a Rust type
/// needs no `as Trait` there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Vtables {
    /// In the order asked for.
    pub types: Vec<Vtable>,
}

impl Index<usize> for Layouts {
    type Output = Layout;

    fn index(&self, position: usize) -> &Layout {
        &self.types[position]
    }
}

impl Index<&str> for Layouts {
    type Output = Layout;

    fn index(&self, name: &str) -> &Layout {
        named(&self.types, name, |layout| [&layout.name; 2])
    }
}

impl Index<usize> for Vtables {
    type Output = Vtable;

    fn index(&self, position: usize) -> &Vtable {
        &self.types[position]
    }
}

impl Index<&str> for Vtables {
    type Output = Vtable;

    fn index(&self, name: &str) -> &Vtable {
        named(&self.types, name, |it| [&it.name, &it.object.name])
    }
}

#[track_caller]
fn named<'a, T>(items: &'a [T], name: &str, names_of: fn(&T) -> [&String; 2]) -> &'a T {
    let has_name = |item: &&T| names_of(item).iter().any(|it| *it == name);
    let Some(item) = items.iter().find(has_name) else {
        let names: Vec<&String> = items.iter().map(|item| names_of(item)[0]).collect();
        panic!("no `{name}` among the types {names:?}");
    };
    item
}

impl Show for Layouts {
    fn artifact(&self) -> Artifact {
        Artifact::Structure(View::Layouts(self.clone()))
    }
}

impl Show for Layout {
    fn artifact(&self) -> Artifact {
        let types = vec![self.clone()];
        Layouts { types }.artifact()
    }
}

impl Show for Vtables {
    fn artifact(&self) -> Artifact {
        Artifact::Structure(View::Vtables(self.clone()))
    }
}

impl Show for Vtable {
    fn artifact(&self) -> Artifact {
        let types = vec![self.clone()];
        Vtables { types }.artifact()
    }
}

impl Show for LiveObjects {
    fn artifact(&self) -> Artifact {
        Artifact::Structure(View::Live(self.clone()))
    }
}
