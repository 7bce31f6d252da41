//! What a cell's text says, without compiling it: the names in it, its parameters and its guesses.
//!
//! The text may be anyone's. Where it leaves doubt, an outline errs towards more dependence.

mod bindings;
pub mod flow;
pub mod guesses;
mod literal;
mod magics;
mod rust;

pub use bindings::{Parameter, parameters, with_parameter};
pub use magics::with_receipt;

use crate::interpreter::segments::{self, Segment};
use std::collections::BTreeSet;

/// A longer cell is not parsed.
pub const SIZE_LIMIT: usize = 64 << 10;

/// What one cell can leave for another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Name {
    /// A function, type, trait, constant, static or module.
    Item(String),
    Macro(String),
    Method(String),
    Variable(String),
    /// A `%%` cell's file, or one on disk.
    File(String),
    /// A word that a magic with no FILE looks for in every definition and file.
    Symbol(String),
    /// What a magic with no arguments looks at.
    EverySymbol,
}

pub type Names = BTreeSet<Name>;

/// One item, statement or magic.
#[derive(Default)]
struct Part {
    /// What it defines, in place of any earlier definition.
    makes: Names,
    /// What it adds to.
    extends: Names,
    /// What a `use` brings into scope.
    imports: Names,
    mentions: Names,
    /// Those of its names whose contents code can change.
    mutable: Names,
    /// For an `impl`: the names in its type, and then those of its trait and its methods.
    implements: Option<(Names, Names)>,
    /// Whether it runs code, and so may change whatever it can reach.
    runs: bool,
    /// Whether what it makes is plain data, which no later definition affects.
    is_data: bool,
}

#[derive(Default)]
pub struct Outline {
    parts: Vec<Part>,
    /// Every word that Rust code binds, at any depth.
    binds: BTreeSet<String>,
    /// The words that the C++ preprocessor is told to replace.
    defines: BTreeSet<String>,
    has_imports: bool,
    /// Whether it has a `:dep`.
    pub has_dependency: bool,
    /// Whether it may affect any later cell, as a `:command` or a cell too long to read does.
    is_opaque: bool,
}

impl Outline {
    pub fn of(source: &str) -> Self {
        let read = || {
            let mut outline = Self::default();
            for segment in segments::split(source) {
                match segment {
                    Segment::Rust(code) => rust::outline(&code, &mut outline),
                    Segment::Magic { line, body } => magics::outline(&line, &body, &mut outline),
                }
            }
            outline
        };
        guarded(source, read).unwrap_or_else(|| Self {
            is_opaque: true,
            ..Self::default()
        })
    }

    /// What the cell defines.
    pub fn makes(&self) -> impl Iterator<Item = &Name> {
        self.parts.iter().flat_map(|part| &part.makes)
    }

    /// What the cell takes from others.
    pub fn needs(&self) -> Names {
        let (mut needs, mut own) = (Names::new(), Names::new());
        for part in &self.parts {
            needs.extend(part.mentions.difference(&own).cloned());
            own.extend(part.makes.iter().cloned());
        }
        needs
    }

    /// Whether the cell binds `word` anywhere, if only as a local variable or a field.
    pub fn binds(&self, word: &str) -> bool {
        self.binds.contains(word)
    }

    /// A word in `other` that this cell has the preprocessor replace.
    pub fn rewrites<'a>(&'a self, other: &Self) -> Option<&'a str> {
        let is_used = |word: &&String| {
            // NDEBUG replaces `assert` with nothing.
            let word = if *word == "NDEBUG" { "assert" } else { word };
            let symbol = Name::Symbol(word.into());
            (other.parts.iter()).any(|part| part.extends.contains(&symbol))
        };
        self.defines.iter().find(is_used).map(String::as_str)
    }

    pub fn has_defined(&self, word: &str) -> bool {
        self.defines.contains(word)
    }
}

impl Name {
    pub fn word(&self) -> &str {
        match self {
            Self::Item(word)
            | Self::Macro(word)
            | Self::Method(word)
            | Self::Variable(word)
            | Self::File(word)
            | Self::Symbol(word) => word,
            Self::EverySymbol => "",
        }
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "`{}`", self.word())
    }
}

/// Does `parse` on a stack that is deep enough for any `source` within the limit.
fn guarded<T: Send>(source: &str, parse: impl FnOnce() -> T + Send) -> Option<T> {
    const STACK_FOR_A_BYTE: usize = 8 << 10;
    if source.len() > SIZE_LIMIT {
        return None;
    }
    let thread = std::thread::Builder::new().stack_size((source.len() + 256) * STACK_FOR_A_BYTE);
    std::thread::scope(|scope| thread.spawn_scoped(scope, parse).ok()?.join().ok())
}
