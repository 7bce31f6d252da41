//! Plain Rust cells. The only code that knows evcxr.
//!
//! A cell is parsed (`syntax`), compared with what the session holds (`state`), written out with the
//! definitions that it needs (`program`), built through evcxr (`builder`) and loaded into a process
//! that can fall back on a copy of itself (`runner`, `runtime`).

mod analyser;
mod builder;
mod commands;
mod diagnostics;
mod evcxr;
mod execute;
mod helper;
mod libraries;
mod program;
mod repairs;
mod reports;
mod runner;
#[expect(
    dead_code,
    unused_imports,
    reason = "cells use it; here it is only checked, but for `wire`"
)]
mod runtime;
mod state;
mod syntax;

pub use self::evcxr::run_as_collaborator;
pub use runtime::Bindable;
pub use syntax::lexical::{blank_commands, completeness, ends_a_statement, is_identifier};

use crate::interpreter::outlet::Outlet;
use crate::interpreter::{Bundle, Completions, Failure, Options};
use analyser::{Analyser, Request};
use builder::Builder;
use dispatch_lab::process::Cancel;
use dispatch_lab::toolchain::{Cache, Compiler, Source, Workspace};
use libraries::Runtime;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use syntax::{Cell, Definition, Origin, lexical};

const ALWAYS_THERE: [&str; 6] = ["std", "core", "alloc", "self", "dispatch_lab", "plotters"];

/// Builds what cells link to, so that the first cell does not have to.
pub fn prebuild(cache: &Cache, cancel: &Cancel) -> dispatch_lab::Result<()> {
    Runtime::build(cache, Compiler::rustc()?, cancel).map(drop)
}

pub fn is_prebuilt(cache: &Cache) -> bool {
    Compiler::rustc().is_ok_and(|rustc| Runtime::is_cached(cache, &rustc))
}

pub struct Engine {
    state: state::State,
    runner: Option<runner::Runner>,
    builder: Builder,
    analyser: Analyser,
    options: Options,
    formats: commands::Formats,
    cancel: Cancel,
    cells_seen: usize,
    /// Names that call for the companion crate. The compiler teaches those of its prelude.
    companion_names: syntax::Names,
    /// Why each variable that once existed is gone, to explain a later "cannot find value".
    departed: BTreeMap<String, String>,
    last_errors: Vec<diagnostics::Diagnostic>,
    /// The last result of `definitions_as_source`, and the definitions that it was made from.
    source: Option<(Vec<Arc<Definition>>, Source)>,
}

impl Engine {
    pub fn new(work: &Path, options: &Options, workspace: &Workspace) -> Result<Self, Failure> {
        Ok(Self {
            state: state::State::default(),
            runner: None,
            builder: Builder::new(work, &options.folder, workspace.cache().clone())?,
            analyser: Analyser::new(
                work.join("analyser"),
                options.folder.clone(),
                options.interactive,
            ),
            options: options.clone(),
            formats: commands::Formats::default(),
            cancel: workspace.cancel().clone(),
            cells_seen: 0,
            companion_names: ["dispatch_lab", "dispatch_runtime", "plotters"]
                .map(String::from)
                .into(),
            departed: BTreeMap::new(),
            last_errors: Vec::new(),
            source: None,
        })
    }

    pub fn execute(&mut self, code: &str, outlet: &mut Outlet) -> Result<(), Failure> {
        let start = std::time::Instant::now();
        let (code, commands) = lexical::blank_commands(code);
        if code.trim_start().starts_with("#include") {
            return Err(Failure::usage(
                "A plain cell is Rust. Start a C++ cell with the line `%%cpp`.",
            ));
        }
        if lexical::is_too_deep(&code) {
            return Err(Failure::usage(format!(
                "Brackets nest more than {} deep.",
                lexical::NESTING_LIMIT
            )));
        }
        for command in &commands {
            self.run_command(command, outlet)?;
        }
        let cell = self.parse(code);
        if cell
            .definitions
            .iter()
            .any(|definition| definition.mentions.all.contains(".global_allocator"))
        {
            return Err(Failure::usage(
                "Plain cells share one standard library, and so its allocator. Put `#[global_allocator]` in a `%%rust` cell.",
            ));
        }
        if commands.iter().any(|command| command.starts_with(':'))
            || !cell.crates.is_empty()
            || cell.awaits
        {
            self.update_tools(&cell, outlet)?;
            self.add_implied_dependencies(&cell, outlet)?;
        }
        let is_empty = cell.statements.is_empty()
            && cell.definitions.is_empty()
            && cell.implemented.is_empty();
        if !cell.parsed_cleanly || !is_empty {
            self.run_cell(&cell, outlet)?;
        }
        if self.formats.shows_timing {
            outlet.note(&format!("Took {} ms", start.elapsed().as_millis()));
        }
        Ok(())
    }

    /// Makes a variable that holds a copy of `value`.
    pub fn bind<T: Bindable>(
        &mut self,
        name: &str,
        value: &T,
        outlet: &mut Outlet,
    ) -> Result<(), Failure> {
        let file = self.builder.folder().join("value.json");
        std::fs::write(
            &file,
            serde_json::to_vec(value).map_err(std::io::Error::from)?,
        )?;
        let read = format!("<::{} as ::dispatch_runtime::Bindable>::read_json", T::PATH);
        let cell = self.parse(format!("let {name} = {read}({file:?});"));
        self.run_cell(&cell, outlet)
    }

    /// Every definition that compiles, as one stand-alone file.
    pub fn definitions_as_source(&mut self, outlet: &mut Outlet) -> Result<Source, Failure> {
        let all = self.state.definitions.clone();
        let is_same = |old: &[Arc<Definition>]| {
            old.len() == all.len() && old.iter().zip(&all).all(|(old, new)| Arc::ptr_eq(old, new))
        };
        if let Some((_, source)) = self.source.as_ref().filter(|(old, _)| is_same(old)) {
            return Ok(source.clone());
        }
        let mut everything = self.parse(String::new());
        everything.also_mentions = all
            .iter()
            .flat_map(|definition| definition.names.iter().cloned())
            .collect();
        let repairs = self.compile(&everything, outlet)?.repairs;
        outlet.note(&reports::set_aside(&repairs).collect::<Vec<_>>().join("\n"));
        let mut usable = all.clone();
        usable.retain(|definition| {
            repairs
                .set_aside
                .iter()
                .all(|(broken, _)| !Arc::ptr_eq(broken, definition))
        });
        usable.sort_by_key(|definition| program::position(definition));
        let mut text = String::from(program::PREAMBLE);
        text.extend(
            usable
                .iter()
                .map(|definition| format!("{}\n", definition.plain)),
        );
        let mut source = Source::new(program::MAIN_FILE, text + program::PRELUDE)?;
        if let Some((toolset, _)) = self.builder.tools()
            && toolset
                .dependencies
                .keys()
                .any(|name| source.text.contains(name))
        {
            source.flags = toolset.dependency_arguments();
            // The cache goes by the text, which must change when a dependency is rebuilt.
            source.text += &format!("// {:?}\n", toolset.dependencies);
        }
        Ok(self.source.insert((all, source)).1.clone())
    }

    pub fn complete(&mut self, code: &str, cursor: usize) -> Result<Completions, Failure> {
        let dependencies = self.builder.evcxr.dependencies().cloned().collect();
        self.analyser.complete(&Request {
            state: &self.state,
            dependencies,
            code,
            cursor,
            cancel: &self.cancel,
        })
    }

    pub fn inspect(&mut self, code: &str, cursor: usize) -> Result<Option<Bundle>, Failure> {
        let dependencies = self.builder.evcxr.dependencies().cloned().collect();
        self.analyser.inspect(&Request {
            state: &self.state,
            dependencies,
            code,
            cursor,
            cancel: &self.cancel,
        })
    }

    pub fn defined_names(&self) -> impl Iterator<Item = String> {
        let names = self
            .state
            .definitions
            .iter()
            .flat_map(|definition| &definition.names);
        names.map(|name| name.trim_start_matches('.').to_owned())
    }

    /// The version of rustc and the flags that shape its code, once a cell has been compiled.
    pub fn compiler_used(&self) -> Option<(String, Vec<String>)> {
        let (toolset, runtime) = self.builder.tools()?;
        let shapes_code = |flag: &&String| {
            [
                "-Copt-level",
                "-Cdebug-assertions",
                "-Coverflow-checks",
                "-Ctarget",
                "--edition",
            ]
            .iter()
            .any(|start| flag.starts_with(start))
        };
        Some((
            runtime.rustc.version.clone(),
            toolset.flags.iter().filter(shapes_code).cloned().collect(),
        ))
    }

    fn parse(&mut self, code: String) -> Cell {
        self.cells_seen += 1;
        Cell::parse(
            Origin {
                number: self.cells_seen,
                code,
            },
            &self.state.definitions,
        )
    }

    /// As in evcxr, `extern crate` adds a dependency, and `.await` adds tokio.
    fn add_implied_dependencies(
        &mut self,
        cell: &Cell,
        outlet: &mut Outlet,
    ) -> Result<(), Failure> {
        let named = cell.crates.iter().map(|name| (name.as_str(), "\"*\""));
        let tokio = cell.awaits.then_some((
            "tokio",
            "{ version = \"1\", features = [\"rt\", \"rt-multi-thread\"] }",
        ));
        for (name, requirement) in named
            .chain(tokio)
            .filter(|(name, _)| !ALWAYS_THERE.contains(name))
        {
            if self
                .builder
                .tools()
                .is_none_or(|(toolset, _)| !toolset.dependencies.contains_key(name))
            {
                self.builder
                    .evcxr
                    .run_command(&format!(":dep {name} = {requirement}"), outlet)?;
            }
        }
        Ok(())
    }
}
