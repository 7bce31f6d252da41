//! `results.json`: everything that a run found, as data.

use super::destination::Destination;
use super::document::read_limited;
use super::findings::Findings;
use super::record::{Environment, FORMAT_VERSION, Inputs, without_home};
use super::{counted, spreadsheet};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::path::Path;

pub const JSON_FILE: &str = "results.json";
pub const CSV_FILE: &str = "results.csv";

const MAX_MEGABYTES: u64 = 500;

#[derive(Serialize, Deserialize)]
pub struct Results {
    format_version: u64,
    /// In UTC.
    pub started: String,
    pub environment: Environment,
    pub notebooks: Vec<NotebookResult>,
}

#[derive(Serialize, Deserialize)]
pub struct NotebookResult {
    /// The name of its files in the output folder.
    pub name: String,
    pub title: String,
    /// The notebook that was run. Version 0.1 recorded neither this nor the next two.
    pub source: Option<String>,
    /// Those of the run that made this result, which may be older than the file.
    pub started: Option<String>,
    pub environment: Option<Environment>,
    #[serde(flatten)]
    pub inputs: Inputs,
    /// How many cells were to run.
    pub cells: usize,
    pub cells_run: usize,
    pub seconds: f64,
    pub failures: Vec<CellFailure>,
    #[serde(flatten)]
    pub findings: Findings,
}

/// A cell that failed unexpectedly. Its message is in the notebook.
#[derive(Serialize, Deserialize)]
pub struct CellFailure {
    pub cell: usize,
    pub anchor: String,
    pub kind: String,
}

impl Results {
    pub fn new(environment: Environment) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            started: format!("{:.0}", jiff::Timestamp::now()),
            environment,
            notebooks: Vec::new(),
        }
    }

    /// Reads the results in a run's folder, or the file itself.
    pub fn read(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format_version: u64,
        }
        let file = match path.is_dir() {
            true => path.join(JSON_FILE),
            false => path.to_owned(),
        };
        let read = || {
            let bytes = read_limited(&file, MAX_MEGABYTES)?;
            let Versioned { format_version } = serde_json::from_slice(&bytes)?;
            ensure!(
                format_version == FORMAT_VERSION,
                "it has format version {format_version}, and this program reads {FORMAT_VERSION}"
            );
            Ok(serde_json::from_slice(&bytes)?)
        };
        read().with_context(|| {
            let file = file.display();
            format!(
                "{file} is not the record of a run (give a folder that `dispatch-lab run` wrote)"
            )
        })
    }

    /// Adds `result`, in the place of an earlier one with its name.
    pub fn insert(&mut self, result: NotebookResult) {
        match self
            .notebooks
            .iter_mut()
            .find(|known| known.name == result.name)
        {
            Some(known) => *known = result,
            None => self.notebooks.push(result),
        }
    }

    pub fn write(&self, destination: &Destination) -> Result<()> {
        let json = without_home(self)?;
        destination.write(JSON_FILE, format!("{json:#}\n"))?;
        destination.write(CSV_FILE, spreadsheet::timings(&Self::deserialize(json)?)?)?;
        Ok(())
    }
}

impl NotebookResult {
    /// How far it got, in a few words.
    pub fn status(&self) -> String {
        let cells = counted(self.cells, "cell");
        match self.failures.as_slice() {
            [] => format!("ran {cells}"),
            [only] => format!(
                "{} at cell {}, ran {} of {cells}",
                only.kind, only.cell, self.cells_run
            ),
            many => format!("{} of {cells} failed", many.len()),
        }
    }
}
