//! From a name to a build that holds that function's code.

mod edit;
mod names;

pub(super) use edit::with_main;
pub(super) use names::{Namer, is_word, self_type, split_parameters, without_clone_suffix};

use super::Subject;
use super::debug::DebugReader;
use crate::inspect::binary::{Binary, Symbol};
use crate::inspect::cpu;
use crate::toolchain::{Built, Language, Source, Workspace};
use crate::{Error, Result, suggest};
use names::{Fit, Function, identifier};
use object::read::archive::ArchiveFile;
use std::collections::{BTreeMap, BTreeSet};

const MOST_NAMES_LISTED: usize = 12;

/// Looks for functions in the builds of one file.
pub(super) struct Finder<'a> {
    pub workspace: &'a Workspace,
    pub source: Source,
    pub namer: Namer,
    needs_program: bool,
}

/// The files that one compilation made: a program, an object, or the objects of a Rust library.
pub(super) struct Build {
    pub built: Built,
    source: Source,
    binaries: Vec<Binary>,
}

/// A function that a name was found to stand for.
pub(super) struct Choice {
    function: Function,
    /// The functions that the user's own build inlined it into.
    inlined_into: BTreeSet<String>,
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
        if let Some(reason) = cpu::UNSUPPORTED {
            return Err(Error::Message(reason.into()));
        }
        // Before link-time optimisation there is no machine code.
        let optimises_at_link = source.flags.iter().any(|flag| flag.starts_with("-flto"));
        Ok(Self {
            workspace,
            source: source.clone(),
            namer: Namer::new(source),
            needs_program: needs_program || optimises_at_link,
        })
    }

    pub fn is_rust(&self) -> bool {
        self.source.language() == Language::Rust
    }

    /// The file at the user's own flags, with debug information that does not change the code.
    pub fn own_build(&self) -> Result<Build> {
        self.build(&self.source, &[])
    }

    /// The file unoptimised, with every function that has a definition, and with all types.
    pub fn complete_build(&self) -> Result<Build> {
        let flags: &[&str] = match self.is_rust() {
            true => &["-O0", "-Clink-dead-code", "-Cdebuginfo=2", "-Clto=off"],
            false if self.is_clang()? => &["-O0", "-fno-lto", "-femit-all-decls"],
            false => &[
                "-O0",
                "-fno-lto",
                "-fkeep-inline-functions",
                "-fkeep-static-functions",
            ],
        };
        let source = self.with_debug_flags(&self.source, flags);
        Build::read(self.workspace.compile(&source)?, source)
    }

    /// The one function that `wanted` stands for, whether or not `own` has code for it.
    pub fn choose(&self, own: &Build, wanted: &str) -> Result<Choice> {
        let wanted = &self.namer.tidy(wanted.trim());
        let mut inlinings = Vec::new();
        for binary in &own.binaries {
            inlinings.extend(super::debug::inlinings(binary, identifier(wanted))?);
        }
        let inlined = inlinings.iter().filter_map(|it| it.mangled.as_deref());
        let mut fits = self.fits(own.function_symbols().chain(inlined), wanted);
        // rustc leaves no trace of a small function that it has not had to emit.
        let enough = if self.is_rust() {
            Fit::Whole
        } else {
            Fit::Partial
        };
        if fits.iter().all(|(fit, _)| *fit < enough) {
            let complete = self.complete_build()?;
            fits.extend(self.fits(complete.function_symbols(), wanted));
            if fits.is_empty() {
                return Err(self.unknown(&complete, wanted));
            }
        }
        let function = self.best(fits, wanted)?;
        let inlined_into = (inlinings.iter())
            .filter(|it| {
                it.mangled
                    .as_ref()
                    .is_none_or(|name| *name == function.mangled)
            })
            .map(|it| self.namer.function(&it.host).path)
            .filter(|host| *host != function.path)
            .collect();
        Ok(Choice {
            function,
            inlined_into,
        })
    }

    /// The function's code in `build`, if there is any.
    pub fn locate(&self, build: Build, choice: &Choice) -> Result<Option<Found>> {
        let function = &choice.function;
        let holder = build.binaries.into_iter().find_map(|binary| {
            let symbol = self.symbol_of(&binary, function)?.clone();
            Some((binary, symbol))
        });
        let Some((binary, symbol)) = holder else {
            return Ok(None);
        };
        let compiler = self.workspace.compiler_of(&self.source)?.path;
        Ok(Some(Found {
            notes: self.notes_on_symbol(&binary, &symbol, function),
            subject: Subject {
                function: function.name.clone(),
                file: build.source.name().to_owned(),
                compiler: compiler
                    .file_name()
                    .unwrap_or_default()
                    .display()
                    .to_string(),
                flags: self.workspace.flags_of(&self.source),
            },
            built: build.built,
            binary,
            symbol,
        }))
    }

    /// A copy of a function that the user's own build has no code for, at the same flags.
    pub fn keep(&self, choice: &Choice) -> Result<Found> {
        let kept = match self.is_rust() {
            true => self.build_never_inlined(choice, &["-Clink-dead-code"]),
            false => {
                let source = edit::with_alias(&self.source, &choice.function);
                let keep_unused = (!self.is_clang()? && choice.inlined_into.is_empty())
                    .then_some("-fkeep-inline-functions");
                self.build(&source, keep_unused.as_slice()).map(Some)
            }
        };
        let mut found = self.locate_in_edited(kept, choice)?;
        let (path, fate) = (&choice.function.path, choice.fate());
        let note = format!(
            "At these flags `{path}` has no code of its own: {fate}. This is a copy that was compiled to stand alone."
        );
        found.notes.insert(0, note);
        Ok(found)
    }

    /// The function in a build that differs from the user's own in that every call of it is made.
    pub fn never_inlined(&self, choice: &Choice) -> Result<Found> {
        let mut found = self.locate_in_edited(self.build_never_inlined(choice, &[]), choice)?;
        let (path, fate, attribute) = (&choice.function.path, choice.fate(), self.attribute()?);
        let note = format!(
            "At these flags `{path}` is not always called: {fate}. For this trace it was marked `{attribute}`."
        );
        found.notes.insert(0, note);
        Ok(found)
    }

    fn is_clang(&self) -> Result<bool> {
        Ok(self.workspace.compiler_of(&self.source)?.is_clang())
    }

    fn attribute(&self) -> Result<&'static str> {
        Ok(match self.is_rust() {
            true => "#[inline(never)]",
            false if self.is_clang()? => "[[gnu::noinline]]",
            false => "[[gnu::noipa]]",
        })
    }

    fn with_debug_flags(&self, source: &Source, more: &[&str]) -> Source {
        let level = (self.workspace.flags_of(source).into_iter().rev())
            .find_map(|flag| Some(flag.split_once("opt-level=")?.1.to_owned()));
        let flags: &[&str] = match (self.is_rust(), level.as_deref()) {
            (false, _) => &["-g", "-w"],
            // Unoptimised Rust stores each variable on the stack if it has to describe them.
            (true, Some("0")) => &[
                "-Cdebuginfo=1",
                "-Csymbol-mangling-version=v0",
                "--cap-lints=allow",
            ],
            (true, _) => &[
                "-Cdebuginfo=2",
                "-Csymbol-mangling-version=v0",
                "--cap-lints=allow",
            ],
        };
        let mut source = source.clone();
        source
            .flags
            .splice(0..0, flags.iter().map(|flag| flag.to_string()));
        source.with_flags(more.iter().copied())
    }

    fn build(&self, source: &Source, flags: &[&str]) -> Result<Build> {
        let source = self.with_debug_flags(source, flags);
        // In a Rust library, all that only `main` uses would be dead code.
        let may_be_program = self.needs_program || self.is_rust() && source.text.contains("main");
        let built = match may_be_program.then(|| self.workspace.build(&source)) {
            Some(Err(error)) if error.is_missing_main() && !self.needs_program => {
                self.workspace.compile(&source)?
            }
            Some(program) => program?,
            None => self.workspace.compile(&source)?,
        };
        Build::read(built, source)
    }

    fn build_never_inlined(&self, choice: &Choice, flags: &[&str]) -> Result<Option<Build>> {
        let function = &choice.function;
        for binary in &self.complete_build()?.binaries {
            let Some(symbol) = self.symbol_of(binary, function) else {
                continue;
            };
            let info = binary.debug_info()?;
            let frames = DebugReader::new(&info)?.frames(symbol.address)?;
            let own_file = frames
                .last()
                .filter(|frame| frame.file == self.source.name());
            let attribute = self.attribute()?;
            let edited = own_file
                .and_then(|it| edit::with_attribute(&self.source, function, it.line, attribute));
            return edited.map(|source| self.build(&source, flags)).transpose();
        }
        Ok(None)
    }

    fn locate_in_edited(&self, build: Result<Option<Build>>, choice: &Choice) -> Result<Found> {
        let found = match build {
            Ok(Some(build)) => self.locate(build, choice)?,
            // The user's file compiles, so these errors would be about our edit.
            Ok(None) | Err(Error::Compile(_) | Error::Link(_)) => None,
            Err(other) => return Err(other),
        };
        let (path, fate, attribute) = (&choice.function.path, choice.fate(), self.attribute()?);
        found.ok_or_else(|| {
            Error::Message(format!(
                "At these flags `{path}` has no code of its own that runs: {fate}. \
                 Name its caller, add `-O0`, or call it and mark it `{attribute}`."
            ))
        })
    }

    fn fits<'s>(
        &self,
        symbols: impl Iterator<Item = &'s str>,
        wanted: &str,
    ) -> Vec<(Fit, Function)> {
        // Demangling is slow, and a mangled name holds each plain identifier as it is.
        let word = identifier(wanted).trim_start_matches('~');
        let is_plain =
            word.is_ascii() && word.chars().all(is_word) && !word.starts_with("operator");
        let symbols: BTreeSet<&str> = symbols
            .filter(|symbol| !is_plain || symbol.contains(word))
            .filter(|symbol| !(self.is_rust() && *symbol == "main"))
            .collect();
        (symbols
            .into_iter()
            .map(|symbol| self.namer.function(symbol)))
        .filter(|function| {
            !function.path.contains("thunk to ")
                || wanted.contains("thunk")
                || wanted == function.mangled
        })
        .filter_map(|function| Some((function.fit(wanted)?, function)))
        .collect()
    }

    fn best(&self, fits: Vec<(Fit, Function)>, wanted: &str) -> Result<Function> {
        let best = fits.iter().map(|(fit, _)| *fit).max();
        let mut by_name: BTreeMap<String, Vec<Function>> = BTreeMap::new();
        for (_, function) in fits.into_iter().filter(|(fit, _)| Some(*fit) == best) {
            by_name
                .entry(function.name.clone())
                .or_default()
                .push(function);
        }
        if by_name.len() > 1 {
            let names = listed(by_name.keys().map(|name| format!("  {name}")), "\n");
            return Err(Error::Message(format!(
                "`{wanted}` could be any of {} functions in {}. Give enough of one of these names, \
                 in quotes if it has spaces:\n{names}",
                by_name.len(),
                self.source.name()
            )));
        }
        // A C++ destructor has up to three bodies; the one that also frees the object comes last.
        let variants = by_name.into_values().flatten();
        let plainest = variants.min_by_key(|it| (it.mangled.ends_with("D0Ev"), it.mangled.clone()));
        plainest.ok_or_else(|| Error::Message(format!("There is no function `{wanted}`.")))
    }

    fn unknown(&self, complete: &Build, wanted: &str) -> Error {
        let own = (complete
            .function_symbols()
            .map(|symbol| self.namer.function(symbol)))
        .filter(|function| !function.is_library);
        let names = own.flat_map(|function| [function.identifier().to_owned(), function.path]);
        let generic = match self.source.text.contains(identifier(wanted)) {
            true => {
                " A template or a generic function has code only for the types that it is used with."
            }
            false => "",
        };
        let (file, near) = (self.source.name(), suggest(wanted, names));
        Error::Message(format!(
            "{file} has no code for a function `{wanted}`.{near}{generic}"
        ))
    }

    /// The function's own symbol, or failing that a clone that does all of its work.
    fn symbol_of<'b>(&self, binary: &'b Binary, function: &Function) -> Option<&'b Symbol> {
        binary.symbol(&function.mangled).or_else(|| {
            binary.symbols().iter().find(|symbol| {
                let is_part = symbol.mangled.contains(".cold") || symbol.mangled.contains(".part.");
                // A Rust name may end in the crate that instantiated it, which depends on the flags.
                let is_same = without_clone_suffix(&symbol.mangled) == function.mangled
                    || self.is_rust()
                        && symbol.mangled.contains(function.identifier())
                        && self.namer.name(&symbol.mangled) == function.name;
                symbol.is_function && is_same && !is_part
            })
        })
    }

    fn notes_on_symbol(
        &self,
        binary: &Binary,
        symbol: &Symbol,
        function: &Function,
    ) -> Vec<String> {
        let mut notes = Vec::new();
        if !self.is_rust() && symbol.mangled != function.mangled {
            notes.push(format!(
                "The compiler kept only a clone that it fitted to the callers, `{}`; its arguments may differ.",
                self.namer.name(&symbol.mangled)
            ));
        }
        let twins: BTreeSet<String> = (binary.symbols_at(symbol.address).iter())
            .filter(|other| other.mangled != edit::KEEPER)
            .map(|other| self.namer.function(&other.mangled).name)
            .filter(|name| *name != function.name)
            .collect();
        if !twins.is_empty() {
            notes.push(format!(
                "The compiler merged this function with {}, since the code is the same.",
                quoted(&twins)
            ));
        }
        if let Some(stem) = function.mangled.strip_suffix("D1Ev")
            && binary.symbol(&format!("{stem}D0Ev")).is_some()
        {
            notes.push(format!(
                "The destructor that also frees the object is `{stem}D0Ev`."
            ));
        }
        notes
    }
}

impl Choice {
    /// Says where else the function's code is, if the compiler inlined it anywhere.
    pub fn inlining(&self) -> Option<String> {
        let hosts = &self.inlined_into;
        (!hosts.is_empty()).then(|| format!("inlined into {}", quoted(hosts)))
    }

    fn fate(&self) -> String {
        self.inlining().map_or_else(
            || "it is unused, or was inlined, or was merged with an equal function".to_owned(),
            |inlining| format!("it was {inlining}"),
        )
    }
}

impl Build {
    pub fn binaries(&self) -> &[Binary] {
        &self.binaries
    }

    fn read(built: Built, source: Source) -> Result<Self> {
        let bytes = std::fs::read(&built.path)?;
        let binaries = match ArchiveFile::parse(&*bytes) {
            Ok(archive) => (archive.members().flatten())
                .filter(|member| member.name().ends_with(b".o"))
                .flat_map(|member| member.data(&*bytes))
                .map(|object| Binary::parse(object.to_vec()))
                .collect::<std::io::Result<_>>()?,
            Err(_) => vec![Binary::parse(bytes)?],
        };
        Ok(Self {
            built,
            source,
            binaries,
        })
    }

    fn function_symbols(&self) -> impl Iterator<Item = &str> {
        (self.binaries.iter().flat_map(Binary::symbols))
            .filter(|symbol| symbol.is_function)
            .map(|symbol| symbol.mangled.as_str())
    }
}

fn quoted(names: &BTreeSet<String>) -> String {
    listed(names.iter().map(|name| format!("`{name}`")), ", ")
}

fn listed(items: impl ExactSizeIterator<Item = String>, separator: &str) -> String {
    let more = items.len().saturating_sub(MOST_NAMES_LISTED);
    let rest = (more > 0).then(|| format!("and {more} more"));
    let shown: Vec<String> = items.take(MOST_NAMES_LISTED).chain(rest).collect();
    shown.join(separator)
}
