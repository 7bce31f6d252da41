//! Which function a name stands for, and what the compiler did with its calls.

use super::builds::Build;
use super::names::{Fit, Function, identifier, is_word, without_cfi_suffix, without_clone_suffix};
use super::{Finder, listed, quoted};
use crate::inspect::code::debug::{Inlining, inlinings};
use crate::{Error, Result, suggest};
use std::collections::BTreeSet;

const MOST_CANDIDATES_LISTED: usize = 20;

/// The function that a name stands for.
pub struct Choice {
    pub function: Function,
    /// The functions that the user's own build inlined it into.
    pub inlined_into: BTreeSet<String>,
    /// Whether that build has a copy of it that is fitted to some of its callers.
    pub is_cloned: bool,
}

impl Choice {
    /// How some of its calls come not to run its own code, if any are known not to.
    pub fn detour(&self) -> Option<String> {
        match self.inlined_into.is_empty() {
            false => Some(format!("inlined into {}", quoted(&self.inlined_into))),
            true => self
                .is_cloned
                .then(|| "cloned to suit its callers".to_owned()),
        }
    }

    /// Why it has no code, or why that does not run.
    pub fn fate(&self) -> String {
        match self.detour() {
            Some(detour) => format!("it was {detour}"),
            None => "it is unused, or was inlined or merged".to_owned(),
        }
    }
}

impl Finder<'_> {
    /// The one function that `wanted` stands for, whether or not `own` has code for it.
    pub fn choose(&self, own: &Build, wanted: &str) -> Result<Choice> {
        let wanted = &self.namer.tidy(wanted.trim());
        let mut copies: Vec<Inlining> = Vec::new();
        for binary in &own.binaries {
            copies.extend(inlinings(binary, identifier(wanted))?);
        }
        let inlined = copies.iter().filter_map(|copy| copy.mangled.as_deref());
        let mut namesakes = self.namesakes(own.functions().chain(inlined), wanted);
        // rustc leaves no trace of a small function that it has not had to emit.
        let enough = Some(if self.is_rust() {
            Fit::Whole
        } else {
            Fit::Partial
        });
        if namesakes
            .iter()
            .all(|function| function.fit(wanted) < enough)
            || copies.iter().any(|copy| copy.mangled.is_none())
        {
            let complete = self.builder.complete()?;
            namesakes.extend(self.namesakes(complete.functions(), wanted));
            if namesakes
                .iter()
                .all(|function| function.fit(wanted).is_none())
            {
                return Err(self.unknown(&complete, wanted));
            }
        }
        let function = self.best(&namesakes, wanted)?;
        let is_alone = (namesakes.iter()).all(|other| {
            other.name == function.name || other.identifier() != function.identifier()
        });
        let is_copy = |copy: &&Inlining| {
            copy.mangled.as_ref().map_or(is_alone, |name| {
                self.namer.function(name).name == function.name
            })
        };
        let hosts = copies
            .iter()
            .filter(is_copy)
            .map(|copy| self.namer.function(&copy.host).path);
        let is_clone = |symbol: &str| {
            without_cfi_suffix(symbol) != function.mangled
                && !symbol.ends_with(".cold")
                && without_clone_suffix(symbol) == function.mangled
        };
        Ok(Choice {
            inlined_into: hosts.filter(|host| *host != function.path).collect(),
            is_cloned: !self.is_rust() && own.functions().any(is_clone),
            function,
        })
    }

    /// Like [`choose`](Self::choose), but a function that `own` has code for is preferred to any other.
    pub fn choose_present(&self, own: &Build, wanted: &str) -> Result<Choice> {
        let present = self.namesakes(own.functions(), wanted);
        match self.best(&present, wanted) {
            Ok(function) if function.fit(wanted) > Some(Fit::Library) => {
                self.choose(own, &function.mangled)
            }
            _ => self.choose(own, wanted),
        }
    }

    /// Those of `symbols` that may have the identifier that `wanted` ends in.
    fn namesakes<'s>(
        &self,
        symbols: impl Iterator<Item = &'s str>,
        wanted: &str,
    ) -> BTreeSet<Function> {
        // Demangling is slow, and a mangled name holds each plain identifier as it is.
        let word = identifier(wanted).trim_start_matches('~');
        let is_plain =
            word.is_ascii() && word.chars().all(is_word) && !word.starts_with("operator");
        // The `main` that starts a Rust program is not the user's.
        let symbols = symbols.filter(|symbol| !(self.is_rust() && *symbol == "main"));
        let symbols: BTreeSet<&str> = symbols
            .filter(|symbol| !is_plain || symbol.contains(word))
            .collect();
        let is_unasked_thunk = |function: &Function| {
            function.path.contains("thunk to ")
                && !wanted.contains("thunk")
                && wanted != function.mangled
        };
        let functions = symbols
            .into_iter()
            .map(|symbol| self.namer.function(symbol));
        functions
            .filter(|function| !is_unasked_thunk(function))
            .collect()
    }

    fn best(&self, functions: &BTreeSet<Function>, wanted: &str) -> Result<Function> {
        let best = functions.iter().map(|function| function.fit(wanted)).max();
        let fitting = functions
            .iter()
            .filter(|function| Some(function.fit(wanted)) == best);
        let names: BTreeSet<&str> = fitting
            .clone()
            .map(|function| function.name.as_str())
            .collect();
        // A C++ destructor has up to three bodies; the one that also frees the object is not meant.
        match fitting.min_by_key(|function| function.mangled.ends_with("D0Ev")) {
            Some(function) if names.len() == 1 => Ok(function.clone()),
            _ => Err(Error::Message(format!(
                "`{wanted}` could be any of {} functions in {}. Give enough of one of these names:\n{}",
                names.len(),
                self.builder.source.name(),
                listed(
                    names.iter().map(|name| format!("  {name}")),
                    MOST_CANDIDATES_LISTED,
                    "\n"
                )
            ))),
        }
    }

    fn unknown(&self, complete: &Build, wanted: &str) -> Error {
        let functions = complete
            .functions()
            .map(|symbol| self.namer.function(symbol));
        let own: Vec<Function> = functions.filter(|function| !function.is_library).collect();
        let source = &self.builder.source;
        let (file, word) = (source.name(), identifier(wanted));
        let same_word = own.iter().filter(|function| function.identifier() == word);
        let same_word: BTreeSet<String> = same_word.map(|function| function.name.clone()).collect();
        let advice = if !same_word.is_empty() {
            format!(" It has {}.", quoted(&same_word))
        } else if source
            .text
            .split(|c| !is_word(c))
            .any(|other| other == word)
        {
            " A declaration has none, and a template or a generic function has code only for the \
             types that it is used with."
                .to_owned()
        } else {
            let names = own
                .iter()
                .flat_map(|function| [function.identifier(), &function.path]);
            suggest(wanted, names)
        };
        Error::Message(format!(
            "{file} has no code for a function `{wanted}`.{advice}"
        ))
    }
}
