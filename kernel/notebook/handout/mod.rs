//! Recorded notebooks as pages, slides and PDF. Nothing here runs a cell or needs a compiler.
//!
//! A notebook is untrusted. Its text reaches a page either escaped or through [`sanitize`].

mod cells;
mod colours;
mod cuts;
mod figures;
mod formulas;
mod highlight;
mod images;
mod index;
mod links;
mod macros;
mod markdown;
mod mathml;
mod outputs;
pub mod page;
mod pdf;
mod sanitize;
mod terminal;
mod type_names;

pub use cells::anchor;
pub use links::Siblings;
pub use pdf::find_browser;

use super::destination::{Destination, distinct_names};
use super::document::{Batch, Notebook};
use super::edition::Edition;
use super::stop::Stop;
use anyhow::Result;
use page::{Layout, Page, Rendered, Solutions};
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
    /// A notebook to open and run
    Ipynb,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        let Batch {
            notebooks,
            mut has_failed,
        } = Notebook::read_all(&self.notebooks)?;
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
            Format::Pdf => (Layout::Paper, "pdf"),
            Format::Slides => (Layout::Slides, "slides.html"),
            Format::Ipynb => (Layout::Document, "ipynb"),
        };
        let files: Vec<String> = (distinct_names(&notebooks, &[]).iter())
            .map(|name| format!("{name}{suffix}.{ending}"))
            .collect();
        let destination = match self.format {
            // Somebody may have worked in a notebook of the same name.
            Format::Ipynb => Destination::guarded(&self.out)?,
            _ => Destination::open(&self.out)?,
        };
        destination.check(files.clone(), &notebooks)?;
        let mut report = |error| {
            super::report(&error);
            has_failed = true;
        };
        let write = |file: &str, contents: Vec<u8>| {
            println!("{}", destination.write(file, contents)?.display());
            Ok(())
        };
        // The editions come first, so that no page links to a notebook that is refused.
        let (mut editions, mut pages) = (Vec::new(), Vec::new());
        for (master, file) in notebooks.iter().zip(files) {
            if matches!(self.format, Format::Ipynb) {
                let contents = self.edition.to_ipynb(master);
                (contents.and_then(|it| write(&file, it))).unwrap_or_else(&mut report);
                continue;
            }
            warn_if_never_run(master);
            match self.edition.of(master) {
                Ok(edition) => {
                    editions.push(edition);
                    pages.push(file);
                }
                Err(error) => report(error),
            }
        }
        let siblings = Siblings::new(&editions, &pages, destination.folder());
        let index = (matches!(self.format, Format::Html) && pages.len() > 1)
            .then(|| format!("index{suffix}.html"));
        if let Some(file) = &index
            && index::may_write(file, &siblings, destination.folder())
        {
            write(file, index::render(&siblings)?.into_bytes())?;
        }
        let page = Page {
            layout,
            solutions,
            siblings: &siblings,
            index: index.as_deref(),
        };
        let contents = |edition: &Notebook| {
            let Rendered { html, notes, .. } = page.render(edition)?;
            for note in notes {
                eprintln!("note: {}: {note}.", edition.path.display());
            }
            match &browser {
                Some((browser, stop)) => pdf::print(browser, &html, destination.folder(), stop),
                None => Ok(html.into_bytes()),
            }
        };
        for (edition, file) in editions.iter().zip(&pages) {
            (contents(edition).and_then(|it| write(file, it))).unwrap_or_else(&mut report);
            if (browser.as_ref()).is_some_and(|(_, stop)| stop.signal().is_some()) {
                break;
            }
        }
        Ok(ExitCode::from(u8::from(has_failed)))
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
