//! From a name to a build that holds that function's code.

mod builds;
mod choose;
mod edit;
mod names;

pub(super) use choose::Choice;
pub(super) use edit::with_main;
pub(super) use names::{Namer, is_word, self_type, split_parameters, without_clone_suffix};

use super::Subject;
use super::debug::DebugReader;
use crate::inspect::binary::{Binary, Symbol};
use crate::toolchain::{Built, Source, Workspace};
use crate::{Error, Result};
use builds::{Build, Builder};
use names::{Function, without_cfi_suffix};
use std::collections::BTreeSet;

/// Optimising across codegen units would drop the unused functions again.
const RUST_KEEPS_DEAD_CODE: [&str; 3] = ["-Clink-dead-code", "-Ccodegen-units=1", "-Clto=off"];
const MOST_NAMES_QUOTED: usize = 4;

/// Looks for functions in the builds of one file.
pub(super) struct Finder<'a> {
    pub builder: Builder<'a>,
    pub namer: Namer,
}

/// A function's code.
pub(super) struct Found {
    pub built: Built,
    pub binary: Binary,
    pub symbol: Symbol,
    pub subject: Subject,
    pub notes: Vec<String>,
}

impl<'a> Finder<'a> {
    pub fn new(workspace: &'a Workspace, source: &Source, needs_program: bool) -> Result<Self> {
        Ok(Self {
            builder: Builder::new(workspace, source, needs_program)?,
            namer: Namer::new(source),
        })
    }

    pub fn is_rust(&self) -> bool {
        self.namer.is_rust()
    }

    /// The function's code in `build`, if there is any.
    pub fn locate(&self, build: Build, Choice { function, .. }: &Choice) -> Result<Option<Found>> {
        let Builder {
            workspace, source, ..
        } = &self.builder;
        let compiler = workspace.compiler_of(source)?.path;
        let subject = |binary: &Binary| Subject {
            function: function.name.clone(),
            file: source.name().to_owned(),
            compiler: compiler
                .file_name()
                .unwrap_or_default()
                .display()
                .to_string(),
            flags: workspace.flags_of(source),
            processor: binary.processor(),
        };
        let partial = self.builder.note_on_linking(&build);
        let holder = build.binaries.into_iter().find_map(|binary| {
            let symbol = self.symbol_of(&binary, function)?.clone();
            Some((binary, symbol))
        });
        Ok(holder.map(|(binary, symbol)| Found {
            notes: [
                self.notes_on_symbol(&binary, &symbol, function),
                Vec::from_iter(partial),
            ]
            .concat(),
            built: build.built,
            subject: subject(&binary),
            binary,
            symbol,
        }))
    }

    /// A copy of a function that the user's own build has no code for, at the same flags.
    pub fn keep(&self, choice: &Choice) -> Result<Found> {
        let is_used = !choice.inlined_into.is_empty();
        let kept = match self.is_rust() {
            true => (self
                .build_never_inlined(&choice.function, &RUST_KEEPS_DEAD_CODE)
                .transpose())
            .unwrap_or_else(|| {
                self.builder
                    .build(&self.builder.source, &RUST_KEEPS_DEAD_CODE)
            }),
            false => self.builder.with_alias(&choice.function, is_used),
        };
        // A Rust library never has code for what is private or small, so that says nothing.
        let is_rust_library = self.is_rust() && kept.as_ref().is_ok_and(Build::is_archive);
        let note = (is_used || !is_rust_library).then(|| format!(
            "At these flags `{}` has no code of its own: {}. This copy was compiled to stand alone.",
            choice.function.path,
            choice.fate()
        ));
        self.locate_in_edited(kept.map(Some), choice, note)
    }

    /// The function in a build that differs from the user's own in that every call of it is made.
    pub fn never_inlined(&self, choice: &Choice) -> Result<Found> {
        let note = format!(
            "At these flags `{}` was {}. For this trace it was marked `{}`.",
            choice.function.path,
            choice
                .detour()
                .as_deref()
                .unwrap_or("inlined, merged or worked out in advance"),
            self.builder.family.never_inline()
        );
        let build = self.build_never_inlined(&choice.function, &[]);
        self.locate_in_edited(build, choice, Some(note))
    }

    /// None if the function's definition is not in the file itself.
    fn build_never_inlined(&self, function: &Function, flags: &[&str]) -> Result<Option<Build>> {
        let (source, attribute) = (&self.builder.source, self.builder.family.never_inline());
        for binary in &self.builder.complete()?.binaries {
            let Some(symbol) = self.symbol_of(binary, function) else {
                continue;
            };
            let info = binary.debug_info()?;
            let start = DebugReader::new(&info)?.frames(symbol.address)?.pop();
            let edited = (start.filter(|start| start.file == source.name()))
                .and_then(|start| edit::with_attribute(source, function, start.line, attribute));
            return edited
                .map(|edited| self.builder.build(&edited, flags))
                .transpose();
        }
        Ok(None)
    }

    fn locate_in_edited(
        &self,
        build: Result<Option<Build>>,
        choice: &Choice,
        note: Option<String>,
    ) -> Result<Found> {
        let found = match build {
            Ok(Some(build)) => self.locate(build, choice)?,
            // The user's file compiles, so these errors would be about our edit.
            Ok(None) | Err(Error::Compile(_) | Error::Link(_)) => None,
            Err(other) => return Err(other),
        };
        let mut found = found.ok_or_else(|| {
            Error::Message(format!(
                "At these flags `{}` has no code of its own: {}. Name its caller, add `-O0`, or call \
                 it and mark it `{}`.",
                choice.function.path,
                choice.fate(),
                self.builder.family.never_inline()
            ))
        })?;
        found.notes.splice(0..0, note);
        Ok(found)
    }

    /// The function's own symbol, or failing that a clone that does all of its work.
    fn symbol_of<'b>(&self, binary: &'b Binary, function: &Function) -> Option<&'b Symbol> {
        let is_it = |name: &str| match self.is_rust() {
            // A Rust name may end in the crate that instantiated it, which depends on the flags.
            true => {
                name.contains(function.identifier())
                    && name != "main"
                    && self.namer.name(name) == function.name
            }
            false => {
                without_clone_suffix(name) == function.mangled
                    && !name.contains(".cold")
                    && !name.contains(".part.")
            }
        };
        let mut functions = binary.symbols().iter().filter(|symbol| symbol.is_function);
        // Under CFI a function's own name may be that of a jump to it, in a table of such jumps.
        (binary.symbol(&format!("{}.cfi", function.mangled)))
            .or_else(|| binary.symbol(&function.mangled))
            // clang gives a local function the name of its alias.
            .or_else(|| binary.symbol(edit::KEEPER))
            .or_else(|| functions.find(|symbol| is_it(&symbol.mangled)))
    }

    fn notes_on_symbol(
        &self,
        binary: &Binary,
        symbol: &Symbol,
        function: &Function,
    ) -> Vec<String> {
        let mut notes = Vec::new();
        if !self.is_rust()
            && symbol.mangled.contains('.')
            && without_cfi_suffix(&symbol.mangled) != function.mangled
        {
            notes.push(format!(
                "The compiler kept only a clone that suits the callers, `{}`; its arguments may differ.",
                self.namer.name(&symbol.mangled)
            ));
        }
        let twins: BTreeSet<String> = (binary.symbols_at(symbol.address).iter())
            .filter(|other| other.mangled != edit::KEEPER)
            .map(|other| self.namer.function(&other.mangled).name)
            .filter(|name| *name != function.name)
            .collect();
        if !twins.is_empty() {
            let twins = quoted(&twins);
            notes.push(format!(
                "The compiler merged it with {twins}, since the code is the same."
            ));
        }
        let stem = ["D1Ev", "D2Ev"]
            .iter()
            .find_map(|end| function.mangled.strip_suffix(end));
        if let Some(deleting) = stem.and_then(|stem| binary.symbol(&format!("{stem}D0Ev"))) {
            let name = &deleting.mangled;
            notes.push(format!(
                "The destructor that also frees the object is `{name}`."
            ));
        }
        notes
    }
}

/// Some of `names`, for a sentence.
pub(super) fn quoted(names: &BTreeSet<String>) -> String {
    listed(
        names.iter().map(|name| format!("`{name}`")),
        MOST_NAMES_QUOTED,
        ", ",
    )
}

fn listed(items: impl ExactSizeIterator<Item = String>, most: usize, separator: &str) -> String {
    let more = items.len().saturating_sub(most);
    let rest = (more > 0).then(|| format!("and {more} more"));
    let shown: Vec<String> = items.take(most).chain(rest).collect();
    shown.join(separator)
}
