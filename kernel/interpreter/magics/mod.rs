//! The magics: thin calls into the crate. Each has a file with a `MAGIC`, listed in `ALL`.

mod arguments;
mod asm;
mod assist;
mod bench;
mod file;
mod help;
mod layout;
mod timeit;
mod trace;
mod vtable;

pub use assist::{complete, inspect, rust_in};

use super::Failure;
use super::outlet::Outlet;
use crate::console;
use crate::rust::{Bindable, Engine};
use arguments::Call;
use dispatch_lab::display::Show;
use dispatch_lab::measure::CPP_HEADER_NAME;
use dispatch_lab::text::words;
use dispatch_lab::toolchain::{Source, Workspace};
use dispatch_lab::{Error, suggest};
use std::collections::BTreeSet;
use std::process::{Command, ExitStatus};

const ALL: &[Magic] = &[
    file::CPP,
    file::RUST,
    asm::MAGIC,
    trace::MAGIC,
    layout::MAGIC,
    vtable::MAGIC,
    timeit::MAGIC,
    bench::MAGIC,
    help::MAGIC,
];

struct Magic {
    /// With its `%` or `%%`.
    name: &'static str,
    /// The arguments, from which `%help` and completion are made. `--as` and `--quiet` are added.
    command: fn() -> clap::Command,
    run: fn(&Call, &mut Context) -> Result<(), Failure>,
}

/// What a magic can reach.
pub struct Context<'a, 'frontend> {
    pub workspace: &'a mut Workspace,
    pub rust: &'a mut Engine,
    pub compilers_used: &'a mut BTreeSet<(String, Vec<String>)>,
    pub outlet: &'a mut Outlet<'frontend>,
}

pub fn run(line: &str, body: &str, context: &mut Context) -> Result<(), Failure> {
    let (name, text) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let magic = find(name)?;
    if text.trim() == "--help" {
        return help::show(magic, context);
    }
    let call = Call::new(magic, text, body)?;
    if magic.name != file::CPP.name {
        context.rust.refresh(context.workspace, context.outlet)?;
    }
    context.outlet.is_quiet = call.is_quiet;
    let result = (magic.run)(&call, context);
    context.outlet.is_quiet = false;
    result
}

fn find(name: &str) -> Result<&'static Magic, Failure> {
    ALL.iter().find(|magic| magic.name == name).ok_or_else(|| {
        let near = suggest(name, ALL.iter().map(|magic| magic.name));
        Failure::usage(format!(
            "There is no magic `{name}`.{near} `%help` lists them all."
        ))
    })
}

impl Context<'_, '_> {
    /// The named file, or with no name the definitions of the plain Rust cells, as `notebook.rs`.
    fn source(&mut self, file: Option<&str>) -> Result<Source, Failure> {
        match file {
            Some(name) => Ok(self.workspace.source(name)?.clone()),
            None => Ok(self
                .rust
                .definitions_as_source(self.workspace, self.outlet)?),
        }
    }

    /// `error`, with the files that mention `name` if it was looked for in the plain cells in vain.
    fn advise_file(&self, error: Error, source: &Source, name: &str) -> Failure {
        let mut failure = Failure::from(error);
        let path = name.split('(').next().unwrap_or(name);
        let mentions = |file: &Source, word| words(&file.text).any(|it| it == word);
        if self.workspace.source(source.name()).is_err()
            && let Some(missing) = words(path).find(|word| !mentions(source, *word))
        {
            let files: Vec<&str> = (self.workspace.sources())
                .filter(|file| file.name() != CPP_HEADER_NAME && mentions(file, missing))
                .map(Source::name)
                .collect();
            if !files.is_empty() {
                failure.message += &format!(
                    "\nWith no file, only the plain Rust cells are searched. `{missing}` occurs in \
                     `{}`: name the file first.",
                    files.join("`, `")
                );
            }
        }
        failure
    }

    /// Notes the compiler and flags of `source` for the record of a run.
    fn record(&mut self, source: &Source) -> Result<(), Failure> {
        let version = self.workspace.compiler_of(source)?.version;
        let flags = self.workspace.flags_of(source);
        self.compilers_used.insert((version, flags));
        Ok(())
    }

    fn show(&mut self, value: impl Show) -> Result<(), Failure> {
        self.outlet.show(value.artifact(), None)
    }

    /// Carries out `--as`, if it was given.
    fn bind(&mut self, call: &Call, value: &impl Bindable) -> Result<(), Failure> {
        match &call.variable {
            Some(name) => Ok(self.rust.bind(name, value, self.workspace, self.outlet)?),
            None => Ok(()),
        }
    }

    /// Runs a program in the notebook's folder, with its output and prompts in the cell.
    fn run_program(&mut self, mut command: Command) -> Result<ExitStatus, Failure> {
        Ok(console::run(
            self.workspace.prepare(&mut command),
            self.outlet,
        )?)
    }
}
