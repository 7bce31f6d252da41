//! One replaceable definition: an item, one name of a `use`, one member of an inherent `impl`, or
//! one item that a macro makes.

use super::{Header, Mentions, Names, Origin};
use std::ops::Range;
use std::sync::Arc;

/// The number of its cell, its offset there, and its place among what that text defines.
pub type DefinitionId = (usize, usize, usize);

#[derive(Clone, Debug)]
pub struct Definition {
    pub id: DefinitionId,
    pub kind: Kind,
    /// How to name it to the user, such as `impl Shape for Circle`.
    pub label: String,
    /// What it declares at the top level.
    pub names: Names,
    /// The methods, and associated constants and types, that it declares.
    pub members: Names,
    pub mentions: Mentions,
    pub statics: Vec<Static>,
    /// The `impl` that it is, and those inside it.
    pub impls: Vec<Impl>,
    /// Whether a macro call inside it may make more.
    pub has_unseen_impls: bool,
    /// Whether it declares a type that can hold code even in a constant.
    pub has_code_pointer: bool,
    /// Equal for two spellings of the same definition.
    pub tokens: String,
    pub origin: Arc<Origin>,
    /// The parts of the cell that make it. Those of two definitions are the same or lie apart.
    pub ranges: Vec<Range<usize>>,
    /// A macro call in round brackets needs one after its last range.
    pub needs_semicolon: bool,
    /// The call of the user's macro that makes it.
    pub call: Option<Arc<Call>>,
}

#[derive(Clone, Debug)]
pub enum Kind {
    /// A struct, an enum or a union.
    Type,
    Alias,
    Trait,
    /// A function, a constant or a static.
    Value,
    /// Holds the rules.
    Macro(String),
    Module,
    /// A `use` or an `extern crate`; with no name, a glob or an `as _`.
    Import,
    Member(Header),
    Impl(Header),
    /// Several items that come and go together, as in an `extern` block.
    Group,
    /// A call of a macro that cannot be looked into.
    Opaque,
    CrateAttribute,
}

/// A call of one of the user's macros that makes items.
#[derive(Debug)]
pub struct Call {
    pub rules: String,
    /// Where in the cell the macro is named.
    pub path: Range<usize>,
    /// The label of each item that it makes.
    pub labels: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Impl {
    pub header: Header,
    pub members: Names,
    pub is_inherent: bool,
}

/// A `static` as it is written, at any depth.
#[derive(Clone, Debug)]
pub struct Static {
    pub name: String,
    pub tokens: String,
    pub initialiser: Mentions,
}

impl Definition {
    /// Whether this takes the place of `old`, from an earlier cell, with no need to ask rustc.
    pub fn replaces(&self, old: &Self) -> bool {
        use Kind::*;
        match (&self.kind, &old.kind) {
            _ if self.tokens == old.tokens => true,
            (Impl(new), Impl(old)) => new.written == old.written,
            (Member(new), Member(block)) => {
                new.written == block.written && !self.members.is_disjoint(&old.members)
            }
            (Type | Alias | Trait | Module, Type | Alias | Trait | Module)
            | (Value, Value)
            | (Macro(_), Macro(_))
            | (Import, Import) => !self.names.is_disjoint(&old.names),
            _ => false,
        }
    }

    /// Whether this is meant to take the place of `old`, given that rustc finds them in conflict.
    pub fn supersedes(&self, old: &Self) -> bool {
        use Kind::*;
        match (&self.kind, &old.kind) {
            (Impl(new), Impl(old)) => new.loose == old.loose,
            (Member(_), Member(_)) => !self.members.is_disjoint(&old.members),
            (Type | Group | Opaque, Impl(_) | Member(_)) | (_, Group | Opaque) | (Opaque, _) => {
                true
            }
            _ => !self.names.is_disjoint(&old.names),
        }
    }

    pub fn header(&self) -> Option<&Header> {
        match &self.kind {
            Kind::Impl(header) | Kind::Member(header) => Some(header),
            _ => None,
        }
    }

    /// Whether it holds an `impl`, or may, that its kind does not describe.
    pub fn has_inner_impls(&self) -> bool {
        self.has_unseen_impls || self.impls.len() > usize::from(self.header().is_some())
    }

    /// Whether it may make items that cannot be seen in its text.
    pub fn makes_unknown_items(&self) -> bool {
        matches!(self.kind, Kind::Opaque | Kind::CrateAttribute)
            || self.mentions.has_foreign_attribute
            || self.mentions.macros.contains("include")
    }

    /// Whether the same text makes both.
    pub fn is_sibling_of(&self, other: &Self) -> bool {
        (self.id.0, self.id.1) == (other.id.0, other.id.1)
    }
}
