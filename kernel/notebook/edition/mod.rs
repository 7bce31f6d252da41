//! A master notebook as its students get it, or its lecturer.

mod roles;

pub use roles::{Role, check_tags, is_slip};

use super::document::{Cell, Notebook};
use crate::outline::{Names, Outline, flow, guesses};
use anyhow::{Result, bail};
use serde_json::Value;

/// Where a cell of a student's notebook keeps the number of its exercise, in its metadata.
pub const EXERCISE_KEY: &str = "dispatch_lab_exercise";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Edition {
    /// Without solutions, hidden checks, or any output that they may have affected
    Student,
    /// With them
    Solution,
}

impl Edition {
    /// The cells and outputs that this edition's readers may see.
    pub fn of(self, master: &Notebook) -> Result<Notebook> {
        check_tags(master)?;
        let mut notebook = master.clone();
        if self == Self::Student {
            withhold(&mut notebook);
        }
        Ok(notebook)
    }

    /// This edition as a file to open and run.
    pub fn to_ipynb(self, master: &Notebook) -> Result<Vec<u8>> {
        if self == Self::Student {
            check_removals(master)?;
        }
        let mut notebook = self.of(master)?;
        if self == Self::Student {
            let is_exercise = |cell: &&mut Cell| Role::of(cell) == Role::Exercise;
            for (cell, number) in notebook.cells.iter_mut().filter(is_exercise).zip(1..) {
                cell.0["metadata"][EXERCISE_KEY] = number.into();
            }
            notebook.cells.retain(|cell| !cell.has_tag("remove-cell"));
            notebook.cells.iter_mut().for_each(remove_and_fold);
        }
        notebook.to_bytes()
    }
}

fn outline(cell: &Cell) -> Outline {
    Outline::of(&if cell.is_code() {
        cell.source()
    } else {
        String::new()
    })
}

fn withhold(notebook: &mut Notebook) {
    let affected = affected(&notebook.cells);
    for (cell, is_affected) in notebook.cells.iter_mut().zip(affected) {
        if is_affected && cell.is_code() {
            cell.set_outputs(None, Vec::new());
            // It may fail until the student has answered, and must not stop the cells after it.
            cell.add_tag("raises-exception");
        }
    }
    notebook.cells.retain(|cell| !Role::of(cell).is_secret());
}

/// Whether each cell's output may depend on a secret cell.
fn affected(cells: &[Cell]) -> Vec<bool> {
    let mut exercise = String::new();
    let mut is_source = |cell: &Cell| match Role::of(cell) {
        Role::Exercise => {
            exercise = cell.source();
            false
        }
        Role::Solution => {
            let source = cell.source();
            let is_harmless = || {
                guesses::are_all_that_differs(&exercise, &source)
                    && guesses::are_only_shown(&source)
            };
            cell.is_code() && !is_harmless()
        }
        Role::Check | Role::HiddenCheck => cell.is_code(),
        Role::Other => false,
    };
    let sources: Vec<bool> = cells.iter().map(&mut is_source).collect();
    if !sources.contains(&true) {
        return sources;
    }
    let outlines: Vec<Outline> = cells.iter().map(outline).collect();
    let as_written: Vec<usize> = (0..cells.len()).collect();
    // In JupyterLab, a cell may have been run again after a solution below it.
    let mut as_run = as_written.clone();
    as_run.retain(|&at| cells[at].0["execution_count"].is_u64());
    as_run.sort_by_key(|&at| cells[at].0["execution_count"].as_u64());
    let mut affected = vec![false; cells.len()];
    for order in [as_written, as_run] {
        let verdicts = flow::influenced(order.iter().map(|&at| (&outlines[at], sources[at])));
        for (at, is_influenced) in order.into_iter().zip(verdicts) {
            affected[at] |= is_influenced;
        }
    }
    affected
}

fn is_removed(cell: &Cell) -> bool {
    cell.has_tag("remove-cell") || cell.has_tag("remove-input")
}

/// Refuses a notebook that would not run without the code that its tags remove.
fn check_removals(master: &Notebook) -> Result<()> {
    if !master.cells.iter().any(is_removed) {
        return Ok(());
    }
    let mut present = Names::new();
    let mut absent = std::collections::BTreeMap::new();
    let cells = master.cells.iter().zip(1..);
    for (cell, number) in cells.filter(|(cell, _)| !Role::of(cell).is_secret()) {
        let outline = outline(cell);
        if is_removed(cell) {
            absent.extend(outline.makes().map(|name| (name.clone(), number)));
            continue;
        }
        for name in outline.needs().difference(&present) {
            if let Some(maker) = absent.get(name).filter(|_| !outline.binds(name.word())) {
                bail!(
                    "{}: cell {number} needs {name} from cell {maker}, whose code a `remove-` tag \
                     keeps from students. Tag that cell `hide-cell` instead.",
                    master.path.display()
                );
            }
        }
        present.extend(outline.makes().cloned());
    }
    Ok(())
}

/// Does what the `remove-` and `hide-` tags ask, as far as JupyterLab can.
fn remove_and_fold(cell: &mut Cell) {
    if cell.has_tag("remove-input") {
        cell.set_source("");
        cell.0
            .as_object_mut()
            .map(|fields| fields.shift_remove("attachments"));
    }
    if cell.is_code() && cell.has_tag("remove-output") {
        cell.set_outputs(None, Vec::new());
    }
    // An exercise starts unsolved, and may not compile yet.
    if Role::of(cell) == Role::Exercise {
        cell.add_tag("raises-exception");
    }
    for (tag, key) in [
        ("hide-input", "source_hidden"),
        ("hide-output", "outputs_hidden"),
    ] {
        let is_hidden = cell.has_tag(tag) || cell.has_tag("hide-cell");
        if is_hidden
            && let view @ (Value::Null | Value::Object(_)) = &mut cell.0["metadata"]["jupyter"]
        {
            view[key] = true.into();
        }
    }
}
