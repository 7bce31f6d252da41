//! A cell to a stream of events. Knows nothing of sockets or notebook files.

mod bundle;
pub mod console;
mod events;
pub mod language;
mod magics;
mod markers;
pub mod outlet;
pub mod segments;
mod work_folder;

pub use bundle::parse_svg;
pub use events::*;

use crate::rust::Engine;
use dispatch_lab::measure::{CPP_HEADER, CPP_HEADER_NAME};
use dispatch_lab::process::Cancel;
use dispatch_lab::toolchain::{Source, Workspace};
use magics::Context;
use outlet::Outlet;
use segments::Segment;
use std::collections::BTreeSet;
use std::path::PathBuf;
use work_folder::WorkFolder;

/// Far above any cell that a person writes, and low enough to refuse before a compiler struggles.
const CELL_SIZE_LIMIT: usize = 8 << 20;

#[derive(Clone, Debug)]
pub struct Options {
    /// Where programs and cells run.
    pub folder: PathBuf,
    pub cpp_compiler: String,
    /// Extra variables for programs and cells.
    pub environment: Vec<(String, String)>,
    /// Whether someone may ask for completions, so that the analyser is worth warming up.
    pub interactive: bool,
}

/// One notebook's state. Dropping it ends its processes and removes its files.
pub struct Session {
    rust: Engine,
    workspace: Workspace,
    options: Options,
    compilers_used: BTreeSet<(String, Vec<String>)>,
    // Last, so that whatever works in it has stopped before it is removed.
    _work: WorkFolder,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            folder: ".".into(),
            cpp_compiler: "g++".into(),
            environment: Vec::new(),
            interactive: false,
        }
    }
}

impl Options {
    /// Makes `command` run where and how the notebook's programs do.
    pub fn apply_to<'a>(
        &self,
        command: &'a mut std::process::Command,
    ) -> &'a mut std::process::Command {
        command
            .current_dir(&self.folder)
            .envs(self.environment.iter().cloned())
    }
}

impl Session {
    /// Returns at once; compilers are looked for when a cell needs them.
    pub fn new(mut options: Options) -> Result<Self, Failure> {
        options.folder = std::path::absolute(&options.folder)?;
        let display = dispatch_lab::display::PRINT_VARIABLE;
        options.environment.push((display.into(), "1".into()));
        let work = WorkFolder::new()?;
        let mut workspace = Workspace::new()?
            .in_folder(&options.folder)
            .with_scratch(work.path())
            .with_cpp_compiler(&options.cpp_compiler);
        workspace.insert(Source::new(CPP_HEADER_NAME, CPP_HEADER)?);
        Ok(Self {
            rust: Engine::new(work.path(), &options, &workspace)?,
            workspace,
            options,
            compilers_used: BTreeSet::new(),
            _work: work,
        })
    }

    /// The version and flags of each compiler that a cell has run, in sorted order.
    pub fn compilers_used(&self) -> Vec<(String, Vec<String>)> {
        let mut used = self.compilers_used.clone();
        used.extend(self.rust.compiler_used());
        used.into_iter().collect()
    }

    fn run_segments(&mut self, code: &str, outlet: &mut Outlet) -> Result<(), Failure> {
        let cell = code.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        for segment in segments::split(&cell) {
            self.workspace.cancel().check()?;
            match segment {
                Segment::Rust(code) => self.rust.execute(&code, outlet)?,
                Segment::Magic { line, body } => {
                    let mut context = Context {
                        workspace: &mut self.workspace,
                        rust: &mut self.rust,
                        options: &self.options,
                        compilers_used: &mut self.compilers_used,
                        outlet,
                    };
                    magics::run(&line, &body, &mut context)?;
                }
            }
        }
        Ok(())
    }
}

impl Interpreter for Session {
    fn execute(&mut self, code: &str, frontend: &mut dyn Frontend) -> Result<(), Failure> {
        if code.len() > CELL_SIZE_LIMIT {
            let limit = CELL_SIZE_LIMIT >> 20;
            return Err(Failure::usage(format!(
                "The cell is over the limit of {limit} MiB."
            )));
        }
        let mut outlet = Outlet::new(frontend, self.cancel());
        let result = self.run_segments(code, &mut outlet);
        outlet.finish();
        result
    }

    fn complete(&mut self, code: &str, cursor: usize) -> Result<Completions, Failure> {
        match magics::complete(code, cursor, &self.workspace, &self.rust) {
            Some(completions) => Ok(completions),
            None => self.rust.complete(code, cursor),
        }
    }

    fn inspect(&mut self, code: &str, cursor: usize) -> Result<Option<Bundle>, Failure> {
        match magics::inspect(code, cursor, &self.workspace) {
            Some(text) => Ok(Some(Output::text(text).data)),
            None => self.rust.inspect(code, cursor),
        }
    }

    fn is_complete(&self, code: &str) -> Completeness {
        match segments::split(code).pop() {
            Some(Segment::Rust(code)) => crate::rust::completeness(&code),
            // As in IPython, a blank line ends a cell magic.
            Some(Segment::Magic { line, .. })
                if line.starts_with("%%") && !code.ends_with("\n\n") =>
            {
                Completeness::Incomplete {
                    indent: String::new(),
                }
            }
            _ => Completeness::Complete,
        }
    }

    fn cancel(&self) -> Cancel {
        self.workspace.cancel().clone()
    }
}
