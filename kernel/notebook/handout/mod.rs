//! Recorded notebooks as pages, slides and PDF. Nothing here runs a cell or needs a compiler.
//!
//! A notebook is untrusted. Its text reaches a page either escaped or through [`sanitize`].

mod cells;
mod highlight;
mod images;
mod markdown;
mod outputs;
pub mod page;
mod pdf;
mod sanitize;

pub use cells::anchor;
pub use pdf::find_browser;

use super::destination::{Destination, distinct_names};
use super::document::Notebook;
use super::stop::Stop;
use anyhow::Result;
use page::{Layout, Page, Solutions};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Arguments {
    /// Notebooks with recorded outputs, or folders of them
    #[arg(required = true, value_name = "NOTEBOOK")]
    notebooks: Vec<PathBuf>,
    /// What to make of each notebook
    #[arg(long, value_enum, default_value_t = Format::Html)]
    format: Format,
    /// Who it is for
    #[arg(long, value_enum, default_value_t = Edition::Student)]
    edition: Edition,
    /// The folder to write to
    #[arg(long, value_name = "DIR", default_value = "handouts")]
    out: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// One page that works offline
    Html,
    /// Printed by a Chromium or Chrome on the PATH
    Pdf,
    /// One page that is driven by the keyboard
    Slides,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Edition {
    /// Without the cells tagged `solution`
    Student,
    /// With them
    Solution,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        let notebooks = Notebook::read_all(&self.notebooks)?;
        let browser = match self.format {
            Format::Pdf => Some((find_browser()?, Stop::on_signals()?)),
            _ => None,
        };
        let (solutions, suffix) = match self.edition {
            Edition::Student => (Solutions::Omitted, ""),
            Edition::Solution => (Solutions::Shown, ".solution"),
        };
        let (layout, ending) = match self.format {
            Format::Html => (Layout::Document, "html"),
            Format::Pdf => (Layout::Document, "pdf"),
            Format::Slides => (Layout::Slides, "slides.html"),
        };
        let files: Vec<String> = (distinct_names(&notebooks, &[]).iter())
            .map(|name| format!("{name}{suffix}.{ending}"))
            .collect();
        let destination = Destination::prepare(&self.out, files.clone(), &notebooks)?;
        let siblings = page::siblings(&notebooks, &files);
        let page = Page {
            layout,
            solutions,
            siblings: &siblings,
            index: None,
        };
        for (notebook, file) in notebooks.iter().zip(&files) {
            warn_if_never_run(notebook);
            let html = page.render(notebook)?.html;
            let contents = match &browser {
                Some((browser, stop)) => pdf::print(browser, &html, destination.folder(), stop)?,
                None => html.into_bytes(),
            };
            println!("{}", destination.write(file, contents)?.display());
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn warn_if_never_run(notebook: &Notebook) {
    let mut code = notebook
        .cells
        .iter()
        .filter(|cell| cell.is_code())
        .peekable();
    if code.peek().is_some() && code.all(|cell| cell.outputs().is_empty()) {
        eprintln!(
            "note: {} has no recorded outputs. `dispatch-lab run` writes a copy that has them.",
            notebook.path.display()
        );
    }
}
