//! Running one notebook's cells through the interpreter.

use super::parameters;
use super::progress::Progress;
use super::recorder::Recorder;
use crate::interpreter::{Failure, Interpreter, Options, Session};
use crate::notebook::document::{Cell, Notebook};
use crate::notebook::findings::Findings;
use crate::notebook::handout::anchor;
use crate::notebook::record::{Inputs, hash_sources};
use crate::notebook::results::{CellFailure, NotebookResult};
use crate::notebook::stop::Stop;
use anyhow::Result;
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

pub struct Executor<'a> {
    pub cpp_compiler: String,
    pub time_limit: Option<Duration>,
    pub keep_going: bool,
    pub stop: &'a Stop,
}

impl Executor<'_> {
    /// Replaces the outputs of `notebook`. A cell that does not run is left with none.
    pub fn execute(
        &self,
        notebook: &mut Notebook,
        name: &str,
        progress: &Progress,
    ) -> Result<NotebookResult> {
        let start = Instant::now();
        let mut session = Session::new(Options {
            folder: notebook.folder()?,
            cpp_compiler: self.cpp_compiler.clone(),
            ..Options::default()
        })?;
        let runnable: Vec<(usize, &Cell)> = (notebook.cells.iter().enumerate())
            .filter(|(_, cell)| is_runnable(cell))
            .collect();
        let mut recorder = Recorder::default();
        let mut findings = Findings::default();
        let mut failures = Vec::new();
        for (done, &(index, cell)) in runnable.iter().enumerate() {
            let (source, number) = (cell.source(), index + 1);
            progress.show(done, runnable.len(), &source);
            recorder.begin_cell(index);
            let outcome = self.run_cell(&mut session, &source, &mut recorder);
            for artifact in recorder.take_artifacts() {
                findings.add(number, artifact);
            }
            let Err(failure) = outcome else { continue };
            recorder.fail(&failure);
            let is_stopped = self.stop.signal().is_some();
            if cell.has_tag("raises-exception") && !is_stopped && failure.name != "Timeout" {
                continue;
            }
            progress.report_failure(number, &source, &failure);
            failures.push(CellFailure {
                cell: number,
                anchor: anchor(cell, number),
                kind: failure.name.into(),
            });
            if is_stopped || !self.keep_going {
                break;
            }
        }

        let mut compilers: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for (version, flags) in session.compilers_used() {
            compilers
                .entry(version)
                .or_default()
                .insert(flags.join(" "));
        }
        let result = NotebookResult {
            name: name.to_owned(),
            title: name.to_owned(),
            source: None,
            started: None,
            environment: None,
            inputs: Inputs {
                compilers,
                parameters: parameters::values(notebook),
                sources_sha256: hash_sources(notebook),
            },
            cells: runnable.len(),
            cells_run: recorder.cells_run(),
            seconds: start.elapsed().as_millis() as f64 / 1000.0,
            failures,
            findings,
        };
        recorder.store_in(notebook);
        name_the_kernel(notebook);
        Ok(result)
    }

    fn run_cell(
        &self,
        session: &mut Session,
        source: &str,
        recorder: &mut Recorder,
    ) -> Result<(), Failure> {
        let cancel = session.cancel();
        let (outcome, timed_out) = self.stop.watch(&cancel, self.time_limit, || {
            cancel.check()?;
            session.execute(source, recorder)
        });
        match self.time_limit {
            Some(limit) if timed_out && outcome.is_err() => Err(Failure::new(
                "Timeout",
                format!(
                    "The cell was stopped at its time limit of {} s. Raise the limit with --timeout.",
                    limit.as_secs_f64()
                ),
            )),
            _ => outcome,
        }
    }
}

pub fn is_runnable(cell: &Cell) -> bool {
    cell.is_code() && !cell.has_tag("skip-execution") && !cell.source().trim().is_empty()
}

/// Colab saves every notebook as Python, and the pages and Jupyter go by this metadata.
fn name_the_kernel(notebook: &mut Notebook) {
    let metadata = notebook.metadata_mut();
    if metadata["kernelspec"]["name"] != "dispatch-lab" {
        metadata["kernelspec"] = json!({"display_name": "Dispatch Lab (Rust, C++)", "language": "rust", "name": "dispatch-lab"});
    }
    metadata["language_info"] = crate::interpreter::language::language_info();
}
