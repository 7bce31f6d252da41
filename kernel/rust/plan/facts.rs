//! What has been learnt from outside, while one cell was being planned.

use crate::rust::syntax::{Definition, DefinitionId, Names};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// Each error that only generated code caused adds a fact, and the cell is planned again.
#[derive(Default)]
pub struct Facts {
    pub tools: Tools,
    /// Whether a file that a definition read has changed.
    pub files_changed: bool,
    /// The labels of the definitions to remove.
    pub forgets: Names,
    /// The definitions of the whole cell, of which magics may have made this one a part.
    pub neighbours: Vec<Arc<Definition>>,
    pub formats: Formats,

    /// The offsets of macro calls that are not items.
    pub statement_calls: BTreeSet<usize>,
    pub awaits: bool,
    pub has_no_own_display: bool,
    /// Something may be missing, so no definition or dependency is to be left out.
    pub wants_everything: bool,
    /// Older definitions that new ones replace, though they are spelled differently.
    pub superseded: BTreeSet<DefinitionId>,
    /// Older definitions that no longer compile, each with its error.
    pub broken: BTreeMap<DefinitionId, String>,
    /// What the session's values would be made of under the new definitions.
    pub probe: Option<Contents>,
    /// Types, by the cell and the variable, that cannot be written as rustc prints them.
    pub nameless: BTreeSet<(usize, String)>,
    /// The cells whose statements no longer compile.
    pub failed_recipes: BTreeSet<usize>,
    /// The same for the bindings of older borrowers.
    pub failed_borrowers: Names,

    /// Older variables that the cell moves, each with the place at which it is handed over: 0 is
    /// the very start, and 1 is before the first statement.
    pub surrendered: BTreeMap<String, usize>,
    /// Older variables into which the cell puts a borrow.
    pub borrowing: Names,
    /// The cell's own variables that cannot be kept.
    pub unkept: BTreeMap<String, Unkept>,
    /// Bindings that looked as if they only named places, but move something.
    pub not_plain: Names,
    /// A borrower, and a variable that it borrows mutably.
    pub exclusive: BTreeSet<(String, String)>,
    /// Borrowers that cannot last to the end of the cell.
    pub ended: Names,
    /// Borrowers that the cell moves.
    pub consumed: Names,
}

/// What the session's code is built with.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tools {
    pub flags: Vec<String>,
    /// What `env!` can read, beyond the kernel's own environment.
    pub variables: Vec<(String, String)>,
    /// Each name of each dependency, with something that changes whenever its code or statics do.
    pub crates: BTreeSet<(String, String)>,
    /// The shared libraries that hold the dependencies.
    pub libraries: Vec<String>,
}

#[derive(Clone)]
pub struct Formats {
    pub value: String,
    /// The format of the error that `?` stops at, as an index into [`Formats::ERRORS`].
    pub error: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unkept {
    Moved,
    /// It is not compiled in, or is not a variable.
    Absent,
    Borrows,
    /// It borrows, and its destructor must run before what it borrows can be kept.
    BorrowsUntilDropped,
    Uninitialised,
}

/// What a library's debug information says.
#[derive(Clone, Debug, Default)]
pub struct Contents {
    pub variables: BTreeMap<String, Arc<Shape>>,
    /// Those of the user's traits.
    pub vtables: Vec<Vtable>,
    /// The first names of the user's types that are behind a `dyn` which could be cast back.
    pub erased: Names,
    /// Whether a statement declares a static.
    pub has_own_statics: bool,
    /// By their paths, with a number for each of several at one path.
    pub statics: BTreeMap<String, StaticItem>,
}

/// All that a value of some type can contain, behind any pointers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shape {
    /// A hash of each type's name, size, fields and variants.
    pub layout: u64,
    /// The first name in the path of each of the user's types and traits.
    pub user_names: Names,
    pub crates: Names,
    /// The same for the user's traits behind `dyn`.
    pub traits: Names,
    /// The same for the user's types that one of the standard collections is given.
    pub keys: Names,
    /// The same for those that another crate's type is given.
    pub arguments: Names,
    /// Whether it has a function pointer, a `dyn` of another crate's trait, or an untyped pointer.
    pub hides_anything: bool,
    pub has_references: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Vtable {
    /// The user's names in the trait's path and arguments.
    pub traits: Names,
    pub shape: Shape,
}

#[derive(Clone, Debug)]
pub struct StaticItem {
    /// Its symbol, if the library's code can reach it.
    pub symbol: Option<String>,
    pub shape: Shape,
}

impl Formats {
    pub const ERRORS: [&str; 3] = ["{}", "{:?}", "{:#?}"];
}

impl Default for Formats {
    fn default() -> Self {
        Self {
            value: "{:?}".into(),
            error: 0,
        }
    }
}
