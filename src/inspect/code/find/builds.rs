//! The ways in which one file is compiled in order to be read.

use super::edit;
use super::names::Function;
use crate::flags::{has_rust_lto, opt_level};
use crate::inspect::binary::Binary;
use crate::toolchain::{Built, Language, Source, Workspace, without_link_time_optimisation};
use crate::{Error, Result};
use object::read::archive::ArchiveFile;

/// Compiles one file, and edited copies of it.
pub struct Builder<'a> {
    pub workspace: &'a Workspace,
    pub source: Source,
    pub family: Family,
    needs_program: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Gcc,
    Clang,
    Rustc,
}

/// What one compilation made: a program, an object, or the objects of a Rust library.
pub struct Build {
    pub built: Built,
    pub binaries: Vec<Binary>,
    /// Whether it was optimised at link time with no `main` to say what is needed.
    is_partly_linked: bool,
}

impl Family {
    /// What keeps a function's calls as they are written.
    pub fn never_inline(self) -> &'static str {
        match self {
            Self::Gcc => "[[gnu::noipa]]",
            Self::Clang => "[[gnu::noinline]]",
            Self::Rustc => "#[inline(never)]",
        }
    }
}

impl<'a> Builder<'a> {
    pub fn new(workspace: &'a Workspace, source: &Source, needs_program: bool) -> Result<Self> {
        let family = match source.language() {
            Language::Rust => Family::Rustc,
            _ if workspace.compiler_of(source)?.is_clang() => Family::Clang,
            _ => Family::Gcc,
        };
        Ok(Self {
            workspace,
            source: source.clone(),
            family,
            needs_program,
        })
    }

    /// Whether there is no machine code until the file is linked.
    pub fn optimises_at_link(&self) -> bool {
        let mut flags = self.source.flags.iter();
        let last = flags.rfind(|flag| flag.starts_with("-flto") || *flag == "-fno-lto");
        last.is_some_and(|flag| flag != "-fno-lto")
    }

    /// What a reader must know of `build`, if link-time optimisation was asked for and had no `main`.
    pub fn note_on_linking(&self, build: &Build) -> Option<String> {
        let note = if build.is_partly_linked {
            "With no `main`, the link-time optimiser had to keep every public function. `%trace` and \
             `%bench` link a whole program, whose code may differ."
        } else if build.is_archive() && has_rust_lto(&self.source.flags) {
            "This is the code without LTO: with no `main` the file is a library, on which `-Clto` has no effect."
        } else {
            return None;
        };
        Some(note.to_owned())
    }

    /// The file at the user's own flags, with debug information that does not change the code.
    pub fn own(&self) -> Result<Build> {
        self.build(&self.source, &[])
    }

    /// The file unoptimised, with every function that has a definition, and with all types.
    pub fn complete(&self) -> Result<Build> {
        let flags = match self.family {
            Family::Gcc => "-O0 -fkeep-inline-functions -fkeep-static-functions",
            Family::Clang => "-O0 -femit-all-decls",
            Family::Rustc => "-O0 -Clto=off -Clink-dead-code -Cdebuginfo=2",
        };
        let mut source = self.readable(&self.source).with_flags(flags.split(' '));
        if self.family != Family::Rustc {
            source = without_link_time_optimisation(source);
        }
        Build::read(self.workspace.compile(&source)?)
    }

    /// A C or C++ file at the user's own flags, with code for `function` whether or not it needs any.
    pub fn with_alias(&self, function: &Function, is_used: bool) -> Result<Build> {
        // g++ has thrown away an unused inline function before it sees the alias.
        let keep = (self.family == Family::Gcc && !is_used).then_some("-fkeep-inline-functions");
        self.build(&edit::with_alias(&self.source, function), keep.as_slice())
    }

    /// `source`, which is this file or a copy of it, with `flags` after the user's own.
    pub fn build(&self, source: &Source, flags: &[&str]) -> Result<Build> {
        let source = self.readable(source).with_flags(flags.iter().copied());
        if self.needs_program {
            return Build::read(self.workspace.build(&source)?);
        }
        // In a Rust library, all that only `main` uses would be dead code.
        let is_rust_program = self.family == Family::Rustc && source.text.contains("fn main");
        if is_rust_program || self.optimises_at_link() {
            match self.workspace.build(&source) {
                // A listing needs neither what the file only declares, nor a linker for its machine.
                Err(error) if error.is_missing_main() || matches!(error, Error::Link(_)) => {}
                program => return Build::read(program?),
            }
        }
        if self.optimises_at_link() {
            let machine_code = (self.family == Family::Gcc).then_some("-flinker-output=nolto-rel");
            let source = source
                .with_flags(["-r", "-nostdlib"])
                .with_flags(machine_code);
            let build = Build::read(self.workspace.build(&source)?)?;
            return Ok(Build {
                is_partly_linked: true,
                ..build
            });
        }
        Build::read(self.workspace.compile(&source)?)
    }

    /// `source` with the flags that give its code names and lines. It has shown its warnings already.
    fn readable(&self, source: &Source) -> Source {
        let mut readable = source.clone();
        readable.flags.retain(|flag| flag != "-s");
        if self.family != Family::Rustc {
            return readable.with_flags(["-g", "-gno-split-dwarf", "-w"]);
        }
        // Unoptimised Rust stores each variable on the stack if it has to describe them.
        let is_unoptimised = opt_level(&self.workspace.flags_of(source)) == Some("0");
        let detail = if is_unoptimised { 1 } else { 2 };
        readable.flags.insert(0, format!("-Cdebuginfo={detail}"));
        readable.with_flags([
            "-Csymbol-mangling-version=v0",
            "-Cstrip=none",
            "--cap-lints=allow",
        ])
    }
}

impl Build {
    /// The mangled name of each function that has code.
    pub fn functions(&self) -> impl Iterator<Item = &str> {
        let symbols = self.binaries.iter().flat_map(Binary::symbols);
        symbols
            .filter(|symbol| symbol.is_function)
            .map(|symbol| symbol.mangled.as_str())
    }

    pub fn is_archive(&self) -> bool {
        self.built.path.extension().is_some_and(|it| it == "rlib")
    }

    fn read(built: Built) -> Result<Self> {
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
            binaries,
            is_partly_linked: false,
        })
    }
}
