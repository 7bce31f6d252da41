//! A cell to a stream of events. Knows nothing of sockets or notebook files.

mod bundle;
mod events;
pub mod language;
mod magics;
mod markers;
pub mod outlet;
pub mod segments;
mod work_folder;

pub use bundle::parse_svg;
pub use events::*;

use crate::console::Terminal;
use crate::rust::{Ending, Engine, ErrorKind, Query};
use dispatch_lab::measure::{CPP_HEADER, CPP_HEADER_NAME};
use dispatch_lab::process::Cancel;
use dispatch_lab::toolchain::{Source, Workspace, check_folder};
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
    next_id: Option<String>,
    compilers_used: BTreeSet<(String, Vec<String>)>,
    // Last, so that whatever works in it has stopped before it is removed.
    work: WorkFolder,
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
            .with_environment(options.environment)
            .with_cpp_compiler(&options.cpp_compiler);
        workspace.insert(Source::new(CPP_HEADER_NAME, CPP_HEADER)?);
        Ok(Self {
            rust: Engine::new(work.path(), &options.folder, options.interactive),
            workspace,
            next_id: None,
            compilers_used: BTreeSet::new(),
            work,
        })
    }

    /// The version and flags of each compiler that a cell has run, in sorted order.
    pub fn compilers_used(&self) -> Vec<(String, Vec<String>)> {
        let mut used = self.compilers_used.clone();
        used.extend(self.rust.compiler_used());
        used.into_iter().collect()
    }

    /// A cell that mixes Rust and magics succeeds or fails as a whole.
    fn run_cell(&mut self, code: &str, outlet: &mut Outlet) -> Result<(), Failure> {
        let segments = segments::split(&code.trim_start_matches('\u{feff}').replace("\r\n", "\n"));
        let parts = segments.iter().filter_map(|segment| match segment {
            Segment::Rust(code) => Some(code.as_str()),
            Segment::Magic { .. } => None,
        });
        self.rust
            .begin(self.next_id.take(), &parts.collect::<Vec<_>>());
        let mut ending = Ending::Succeeded;
        let result = segments.iter().try_for_each(|segment| {
            self.workspace.cancel().check()?;
            match segment {
                Segment::Rust(code) => (self.rust.execute(code, &mut self.workspace, outlet))
                    .inspect_err(|error| ending = Ending::Failed(error.kind))
                    .map_err(Failure::from),
                Segment::Magic { line, body } => {
                    ending = Ending::Failed(ErrorKind::Other);
                    let mut context = Context {
                        workspace: &mut self.workspace,
                        rust: &mut self.rust,
                        compilers_used: &mut self.compilers_used,
                        outlet,
                    };
                    magics::run(line, body, &mut context)
                }
            }
        });
        if result.is_ok() {
            ending = Ending::Succeeded;
        } else if self.workspace.cancel().is_cancelled() {
            ending = Ending::Interrupted;
        }
        let ended = self.rust.end(ending, &self.workspace, outlet);
        result.and(ended.map_err(Failure::from))
    }

    /// Compilers and the loader blame everything but a folder that is full or cannot run programs.
    fn blame_folder(&self, failure: Failure) -> Failure {
        let folders = [self.workspace.cache().folder(), self.work.path()];
        let mut faults = folders
            .into_iter()
            .filter(|it| it.exists())
            .map(check_folder);
        match faults.find_map(Result::err) {
            Some(fault) if !failure.message.contains(&fault.to_string()) => {
                Failure::new(failure.name, format!("{fault}\n\n{failure}"))
            }
            _ => failure,
        }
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
        let result = self.run_cell(code, &mut outlet);
        outlet.finish();
        result.map_err(|failure| self.blame_folder(failure))
    }

    fn name_next_cell(&mut self, id: &str) {
        self.next_id = Some(id.into());
    }

    fn complete(
        &mut self,
        code: &str,
        cursor: usize,
        is_overtaken: &mut dyn FnMut() -> bool,
    ) -> Result<Completions, Failure> {
        if let Some(completions) = magics::complete(code, cursor, &self.workspace, &self.rust) {
            return Ok(completions);
        }
        let (code, is_file) = &magics::rust_in(code);
        let mut query = Query {
            code,
            cursor,
            is_file: *is_file,
            is_overtaken,
        };
        Ok(self.rust.complete(&mut query, &self.workspace)?)
    }

    fn inspect(
        &mut self,
        code: &str,
        cursor: usize,
        is_overtaken: &mut dyn FnMut() -> bool,
    ) -> Result<Option<Bundle>, Failure> {
        if let Some(text) = magics::inspect(code, cursor, &self.workspace) {
            return Ok(Some(Output::text(text).data));
        }
        let (code, is_file) = &magics::rust_in(code);
        let mut query = Query {
            code,
            cursor,
            is_file: *is_file,
            is_overtaken,
        };
        let found = self.rust.inspect(&mut query, &self.workspace)?;
        Ok(found.map(|documentation| Output::from(documentation).data))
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
