//! Plain Rust cells: text in, plain results out. The only code that knows evcxr.
//!
//! A cell is parsed (`syntax`), planned against what the session holds (`plan`), compiled
//! (`compiler`) and loaded into a process that can fall back on a copy of itself (`runner`, `runtime`).

mod analyser;
mod commands;
mod compiler;
mod configuration;
mod error;
mod evcxr;
mod execute;
mod helper;
mod plan;
mod reports;
mod runner;
#[expect(
    dead_code,
    unused_imports,
    reason = "cells use it; here it is only checked, but for `wire`"
)]
mod runtime;
mod stall;
mod syntax;
mod transaction;

pub use self::evcxr::run_as_collaborator;
pub use analyser::{Completions, Documentation, Query};
pub use error::{Error, ErrorKind};
pub use runtime::Bindable;
pub use syntax::lexical::{
    Completeness, blank, blank_commands, completeness, ends_a_statement, is_identifier,
};
pub use transaction::Ending;

use crate::console::Terminal;
use analyser::Analyser;
use compiler::{Compiler, Diagnostic, Runtime};
use dispatch_lab::process::Cancel;
use dispatch_lab::toolchain::{Cache, Source, Workspace};
use error::Result;
use plan::{Formats, MAIN_FILE, Program, Session};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use syntax::{Names, Origin, lexical};

/// Where a cell's results go, in order with what it prints.
pub trait Listener: Terminal {
    fn reply(&mut self, reply: Reply);
}

pub enum Reply {
    /// Of the cell's final expression.
    Value(String),
    /// What a command says.
    Text(String),
    Documentation(Documentation),
    /// Each with its type.
    Variables(Vec<[String; 2]>),
}

/// Builds what cells link to, so that the first cell does not have to.
pub fn prebuild(cache: &Cache, cancel: &Cancel) -> dispatch_lab::Result<()> {
    let workspace = Workspace::new()?.with_cache(cache.clone());
    Compiler::new(&workspace.with_cancel(cancel.clone())).map(drop)
}

pub fn is_prebuilt(cache: &Cache) -> bool {
    Workspace::new().is_ok_and(|workspace| Runtime::is_cached(&workspace.with_cache(cache.clone())))
}

pub struct Engine {
    session: Session,
    transaction: transaction::Transaction,
    compiler: Option<Compiler>,
    runner: Option<runner::Runner>,
    analyser: Analyser,
    /// Holds the libraries of cells, which stay so that their symbols can be read.
    work: PathBuf,
    is_configured: bool,
    formats: Formats,
    shows_types: bool,
    shows_timing: bool,
    /// Every cell so far by its number, for the lines of panics.
    origins: BTreeMap<usize, Arc<Origin>>,
    last_errors: Vec<Diagnostic>,
    last_program: Option<Program>,
}

impl Engine {
    /// Returns at once. If `is_interactive`, someone may ask for completions, so the analyser warms up.
    pub fn new(work: &Path, notebook_folder: &Path, is_interactive: bool) -> Self {
        Self {
            session: Session::default(),
            transaction: transaction::Transaction::default(),
            compiler: None,
            runner: None,
            analyser: Analyser::new(
                work.join("analyser"),
                notebook_folder.to_owned(),
                is_interactive,
            ),
            work: work.to_owned(),
            is_configured: false,
            formats: Formats::default(),
            shows_types: false,
            shows_timing: false,
            origins: BTreeMap::new(),
            last_errors: Vec::new(),
            last_program: None,
        }
    }

    /// Runs some Rust, between [`begin`](Self::begin) and [`end`](Self::end).
    pub fn execute(
        &mut self,
        code: &str,
        workspace: &mut Workspace,
        listener: &mut dyn Listener,
    ) -> Result<()> {
        let start = std::time::Instant::now();
        let (code, commands) = lexical::blank_commands(code);
        if code.trim_start().starts_with("#include") {
            return Err(Error::usage(
                "A plain cell is Rust. Start a C++ cell with the line `%%cpp`.",
            ));
        }
        lexical::check_depth(&code).map_err(Error::usage)?;
        self.load_configuration_once(workspace, listener)?;
        let settings = workspace.settings().clone();
        self.run_commands(&commands, workspace, listener)?;
        // What new settings cost is told by the cell that chose them.
        let is_in_use = self.compiler.is_some() || !workspace.dependencies().crates().is_empty();
        if !lexical::tokens(&code).is_empty()
            || lexical::open_brackets(&code) != Some(0)
            || is_in_use && settings != *workspace.settings()
        {
            self.run_cell(code, Names::new(), workspace, listener)?;
        }
        if self.shows_timing {
            listener.note(&format!("Took {} ms", start.elapsed().as_millis()));
        }
        Ok(())
    }

    /// Brings the workspace's dependencies up to date with their files.
    pub fn refresh(
        &mut self,
        workspace: &mut Workspace,
        listener: &mut dyn Listener,
    ) -> Result<()> {
        self.load_configuration_once(workspace, listener)?;
        commands::configure(workspace, listener, |_| ())
    }

    /// Every definition that compiles, as one stand-alone file.
    pub fn definitions_as_source(
        &mut self,
        workspace: &mut Workspace,
        listener: &mut dyn Listener,
    ) -> Result<Source> {
        self.run_cell(String::new(), Names::new(), workspace, listener)?;
        listener.note(&self.session.notes_on_broken().join("\n"));
        Ok(Source::new(
            MAIN_FILE,
            plan::single_file(&self.session.usable()),
        )?)
    }

    pub fn complete(&self, query: &mut Query, workspace: &Workspace) -> Result<Completions> {
        match commands::complete(query.code, query.cursor) {
            Some(completions) => Ok(completions),
            None => self.analyser.complete(query, &self.session, workspace),
        }
    }

    pub fn inspect(
        &self,
        query: &mut Query,
        workspace: &Workspace,
    ) -> Result<Option<Documentation>> {
        self.analyser.inspect(query, &self.session, workspace)
    }

    pub fn defined_names(&self) -> impl Iterator<Item = String> {
        let definitions = self.session.definitions.iter();
        definitions
            .flat_map(|it| it.names.iter().chain(&it.members))
            .cloned()
    }

    /// The version of rustc and the flags that shape its code, once a cell has been compiled.
    pub fn compiler_used(&self) -> Option<(String, Vec<String>)> {
        let (version, flags) = self.session.tools.as_ref()?.flags.split_first()?;
        Some((
            version.clone(),
            [flags, &["--edition=2024".into()]].concat(),
        ))
    }

    fn add_origin(&mut self, code: String) -> Arc<Origin> {
        let origin = Arc::new(Origin {
            number: self.origins.len() + 1,
            id: self.transaction.id.clone(),
            code,
        });
        self.origins.insert(origin.number, origin.clone());
        origin
    }
}
