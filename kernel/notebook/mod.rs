//! Notebooks without Jupyter: running them, rendering them and comparing runs.

mod compare;
mod destination;
mod document;
mod edition;
mod findings;
mod grade;
mod handout;
mod record;
mod results;
mod run;
mod spreadsheet;
mod stop;

pub use document::{Notebook, is_notebook};
pub use edition::Edition;
pub use handout::find_browser;
pub use stop::Stop;

use include_dir::{Dir, include_dir};
use std::process::ExitCode;

/// The built-in notebooks, with the page that lists them.
pub static COURSE: Dir = include_dir!("$CARGO_MANIFEST_DIR/notebooks");

#[derive(clap::Subcommand)]
pub enum Command {
    /// Execute notebooks, without Python or Jupyter, and write them with their pages and data
    Run(run::Arguments),
    /// Render recorded notebooks as HTML, PDF or slides, or as notebooks to hand out; needs no compiler
    Handout(handout::Arguments),
    /// Mark students' notebooks against the master, in a sandbox
    Grade(grade::Arguments),
    #[command(hide = true, name = grade::worker::SUBCOMMAND)]
    MarkCells,
    /// List what differs between two runs
    Compare(compare::Arguments),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Run(arguments) => arguments.run(),
            Self::Handout(arguments) => arguments.run(),
            Self::Grade(arguments) => arguments.run(),
            Self::MarkCells => grade::worker::serve(),
            Self::Compare(arguments) => arguments.run(),
        }
    }
}

/// Tells of an error that ends the work on one notebook, and not on the others.
fn report(error: &anyhow::Error) {
    eprintln!("error: {error:#}");
}

/// `1 cell`, `2 cells`.
fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
