//! Notebooks without Jupyter: running them, rendering them and comparing runs.

use include_dir::{Dir, include_dir};

/// The built-in notebooks, with the page that lists them.
pub static COURSE: Dir = include_dir!("$CARGO_MANIFEST_DIR/notebooks");

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self) -> anyhow::Result<std::process::ExitCode> {
        match self {}
    }
}
