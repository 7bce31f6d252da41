//! The `run` command: notebooks in, executed notebooks, pages and data out.

mod earlier;
mod execute;
mod index;
mod parameters;
mod progress;
mod recorder;

pub use execute::is_runnable;

use super::COURSE;
use super::destination::Destination;
use super::document::{Batch, Cell, Notebook};
use super::handout::Siblings;
use super::handout::page::{Layout, Page, Solutions};
use super::record::{Environment, Record};
use super::results::{self, Results};
use super::stop::Stop;
use crate::interpreter::Options;
use anyhow::{Context, Result};
use dispatch_lab::process::Cancel;
use dispatch_lab::settings;
use dispatch_lab::toolchain::{Cache, Compiler};
use execute::Executor;
use progress::Progress;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Arguments {
    /// Notebooks, or folders of them [default: the built-in course]
    #[arg(value_name = "NOTEBOOK")]
    notebooks: Vec<PathBuf>,
    /// The folder to write to
    #[arg(long, value_name = "DIR", default_value = "out")]
    out: PathBuf,
    /// Override a binding of the cell tagged `parameters`
    #[arg(short, long = "parameter", value_name = "NAME=VALUE", value_parser = parameters::assignment)]
    parameters: Vec<(String, String)>,
    /// The C++ compiler of every cell that names none [default: g++]
    #[arg(long, value_name = "COMPILER")]
    cxx: Option<String>,
    /// The seed of every workload and shuffle
    #[arg(long, value_name = "N", env = settings::SEED_VARIABLE, default_value_t = settings::DEFAULT_SEED)]
    seed: u64,
    /// Take fewer samples, for a smoke test
    #[arg(long)]
    quick: bool,
    /// Stop a cell after this long; 0 for no limit
    #[arg(long, value_name = "SECONDS", default_value = "600", value_parser = seconds)]
    timeout: Duration,
    /// Run the rest of a notebook after a cell fails
    #[arg(long)]
    keep_going: bool,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        // SAFETY: no other thread has started yet, so none can be reading the environment.
        unsafe {
            std::env::set_var(settings::SEED_VARIABLE, self.seed.to_string());
            if self.quick {
                std::env::set_var(settings::QUICK_VARIABLE, "1");
            }
        }
        let course = tempfile::tempdir()?;
        let Batch {
            mut notebooks,
            mut has_failed,
        } = if self.notebooks.is_empty() {
            unpack_course(course.path())?
        } else {
            Notebook::read_all(&self.notebooks)?
        };
        parameters::apply(&mut notebooks, &self.parameters)?;
        let cpp_compiler = match &self.cxx {
            Some(name) => checked_compiler(name)?,
            None => Options::default().cpp_compiler,
        };

        let destination = Destination::guarded(&self.out)?;
        let mut results = Results::new(Environment::current());
        results.notebooks = earlier::results(&destination)?;
        let source = |notebook: &Notebook| {
            if self.notebooks.is_empty() {
                return Ok(format!("built-in:{}.ipynb", notebook.stem()));
            }
            earlier::source(notebook, &destination)
        };
        let sources: Vec<String> = notebooks.iter().map(source).collect::<Result<_>>()?;
        let names = earlier::names(&notebooks, &sources, &results.notebooks);
        let files = |ending: &str| -> Vec<String> {
            names
                .iter()
                .map(|name| format!("{name}.{ending}"))
                .collect()
        };
        let shared = [index::FILE, results::JSON_FILE, results::CSV_FILE].map(String::from);
        let all_files = [files("ipynb"), files("html"), shared.into()].concat();
        destination.check(all_files, &notebooks)?;
        let page = Page {
            layout: Layout::Document,
            solutions: Solutions::Folded,
            siblings: &Siblings::new(&notebooks, &files("html"), destination.folder()),
            index: Some(index::FILE),
        };

        let stop = Stop::on_signals()?;
        prebuild(&notebooks, &stop)?;
        let executor = Executor {
            cpp_compiler,
            time_limit: Some(self.timeout).filter(|limit| !limit.is_zero()),
            keep_going: self.keep_going,
            stop: &stop,
        };
        let (mut written, mut pages) = (Vec::new(), Vec::new());
        for (position, (mut notebook, name)) in notebooks.into_iter().zip(&names).enumerate() {
            let progress = Progress::start(format!("[{}/{}] {name}", position + 1, names.len()));
            let mut run = || {
                let mut result = executor.execute(&mut notebook, name, &progress)?;
                progress.finish(&result);
                has_failed |= !result.failures.is_empty();
                Record::new(results.environment.clone(), result.inputs.clone())
                    .store_in(&mut notebook)?;
                destination.write(&format!("{name}.ipynb"), notebook.to_bytes()?)?;
                let rendered = page.render(&notebook)?;
                let path = destination.write(&format!("{name}.html"), rendered.html)?;
                result.title = rendered.title;
                result.source = Some(sources[position].clone());
                result.started = Some(results.started.clone());
                result.environment = Some(results.environment.clone());
                results.insert(result);
                Ok(path)
            };
            match run() {
                Ok(path) => {
                    if position == 0 && names.len() > 1 {
                        println!("The first page is ready: {}", path.display());
                    }
                    written.push(notebook);
                    pages.push(format!("{name}.html"));
                }
                Err(error) => {
                    super::report(&error);
                    has_failed = true;
                }
            }
            // After each notebook, so that not even a kill loses what has run.
            results.write(&destination)?;
            destination.write(index::FILE, index::render(&results, destination.folder())?)?;
            if stop.signal().is_some() {
                break;
            }
        }
        if pages.len() < names.len() {
            // The pages still link to those that were never written.
            let siblings = &Siblings::new(&written, &pages, destination.folder());
            let page = Page { siblings, ..page };
            for (notebook, file) in written.iter().zip(&pages) {
                destination.write(file, page.render(notebook)?.html)?;
            }
        }
        let index = destination.folder().join(index::FILE);
        println!("The pages start at {}", index.display());
        Ok(match stop.signal() {
            Some(signal) => ExitCode::from(128 + signal as u8),
            None => ExitCode::from(u8::from(has_failed)),
        })
    }
}

/// The built-in notebooks, in a folder where their cells are free to write.
fn unpack_course(folder: &Path) -> Result<Batch> {
    COURSE.extract(folder)?;
    Notebook::read_all(&[folder.to_owned()])
}

/// Cells run in their notebook's folder, so a relative path must be resolved here.
fn checked_compiler(name: &str) -> Result<String> {
    Compiler::find(name).context("cannot use the compiler that --cxx names")?;
    Ok(match name.contains('/') {
        true => std::path::absolute(name)?.to_string_lossy().into_owned(),
        false => name.to_owned(),
    })
}

/// Does the one-time set-up for Rust cells beforehand, so that no cell's time limit pays for it.
/// Tells whether there are any.
pub fn prebuild(notebooks: &[Notebook], stop: &Stop) -> Result<bool> {
    let is_rust = |cell: &Cell| {
        let source = cell.source();
        let mut words = source.split([' ', '=', '\n']);
        !source.trim_start().starts_with('%')
            || words.any(|word| ["%%rust", "--as"].contains(&word))
    };
    let mut cells = notebooks.iter().flat_map(|notebook| &notebook.cells);
    let needs_rust = cells.any(|cell| is_runnable(cell) && is_rust(cell));
    let cache = Cache::user()?;
    if !needs_rust || crate::rust::is_prebuilt(&cache) {
        return Ok(needs_rust);
    }
    let _progress = Progress::announce("Building what Rust cells link (once; about a minute)");
    let cancel = Cancel::default();
    let (built, _) = stop.watch(&cancel, None, || crate::rust::prebuild(&cache, &cancel));
    Ok(built.map(|()| true)?)
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    (text.parse().ok())
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("give a number of seconds, such as 30")
}
