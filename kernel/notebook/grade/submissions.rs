//! Finding the students' notebooks, and the answers in them.

use super::master::{Exercise, Master};
use crate::notebook::document::{Cell, Notebook, is_hidden, is_notebook};
use crate::notebook::edition::{EXERCISE_KEY, Role};
use crate::outline::{Names, Outline, guesses};
use anyhow::{Result, bail};
use std::collections::HashSet;
use std::path::{Path, PathBuf};

pub struct Submission {
    pub path: PathBuf,
    /// Why it cannot be marked, if that is plain without reading it.
    problem: Option<String>,
}

/// Each file of `paths` and each notebook at any depth in its folders, but for those `skipped`.
pub fn find(paths: &[PathBuf], skipped: &[&Path]) -> Vec<Submission> {
    let skipped: Vec<PathBuf> = skipped
        .iter()
        .flat_map(|path| path.canonicalize())
        .collect();
    let mut found = Vec::new();
    for path in paths {
        if path.is_dir() {
            found.extend(in_folder(path, &skipped));
        } else {
            found.push(Submission {
                path: path.clone(),
                problem: None,
            });
        }
    }
    let mut seen = HashSet::new();
    found.retain(|it| {
        let real = it.path.canonicalize().ok().filter(|_| it.problem.is_none());
        seen.insert(real.unwrap_or_else(|| it.path.clone()))
    });
    found
}

fn in_folder(folder: &Path, skipped: &[PathBuf]) -> Vec<Submission> {
    let is_wanted = |entry: &walkdir::DirEntry| {
        let is_skipped = || {
            !entry.path_is_symlink()
                && entry
                    .path()
                    .canonicalize()
                    .is_ok_and(|real| skipped.contains(&real))
        };
        entry.depth() == 0 || !(is_hidden(entry.path()) || is_skipped())
    };
    let failed = |path: &Path, problem: String| Submission {
        path: path.into(),
        problem: Some(problem),
    };
    let (mut found, mut students) = (Vec::new(), Vec::new());
    for entry in walkdir::WalkDir::new(folder)
        .into_iter()
        .filter_entry(is_wanted)
    {
        match entry {
            Err(error) => found.push(failed(error.path().unwrap_or(folder), error.to_string())),
            Ok(entry) if entry.file_type().is_dir() => {
                students.extend((entry.depth() == 1).then(|| entry.into_path()));
            }
            // Such as an archive, or the `a.ipynb.txt` that a browser saves: a student with no row.
            Ok(entry) if !is_notebook(entry.path()) && entry.depth() == 1 => {
                eprintln!(
                    "note: {:?} is not an .ipynb file, and is not marked.",
                    entry.path()
                );
            }
            Ok(entry) if !is_notebook(entry.path()) => {}
            // It could lead to the master, or to a classmate's work.
            Ok(entry) if entry.path_is_symlink() => {
                found.push(failed(
                    entry.path(),
                    "it is a link, and not a notebook".into(),
                ));
            }
            Ok(entry) => found.push(Submission {
                path: entry.into_path(),
                problem: None,
            }),
        }
    }
    // Where each student has a folder, one with no notebook is a missing submission.
    if found.iter().all(|it| it.path.parent() != Some(folder)) {
        if students.is_empty() {
            students.push(folder.into());
        }
        let filled: HashSet<&Path> = found.iter().flat_map(|it| it.path.ancestors()).collect();
        students.retain(|student| !filled.contains(student.as_path()));
        found.extend(
            students
                .iter()
                .map(|it| failed(it, "the folder has no notebook".into())),
        );
    }
    found.sort_by(|first, second| first.path.cmp(&second.path));
    found
}

impl Submission {
    pub fn read(&self) -> Result<Notebook> {
        if let Some(problem) = &self.problem {
            bail!("{}: {problem}", self.path.display());
        }
        // Opening a pipe could wait for ever.
        if self.path.metadata().is_ok_and(|found| !found.is_file()) {
            bail!("{} is not a file", self.path.display());
        }
        Notebook::read(&self.path)
    }
}

/// The student's text for `exercise`, wherever in `notebook` it has gone, unless it is untouched.
pub fn answer(notebook: &Notebook, master: &Master, exercise: &Exercise) -> Option<String> {
    const MOST_READ: usize = 200;
    let stub = master.stub(exercise);
    let cells = || notebook.cells.iter().filter(|cell| cell.is_code());
    let has_id =
        |cell: &Cell, id: &Option<String>| id.is_some() && notebook.own_id(cell) == id.as_deref();
    let number = |cell: &Cell| cell.0["metadata"][EXERCISE_KEY].as_u64();
    let is_changed = |cell: &&Cell| cell.source().trim() != stub.source.trim();
    // Not a cell that the student was given for anything else.
    let is_new = |cell: &&Cell| {
        let (mut given, source) = (
            master.cells.iter().filter(|it| !it.role.is_secret()),
            cell.source(),
        );
        matches!(Role::of(cell), Role::Exercise | Role::Other)
            && !given.any(|given| has_id(cell, &given.id) || given.source == source)
    };

    let by_id = cells()
        .filter(|cell| has_id(cell, &stub.id))
        .find(is_changed);
    let by_number = || {
        let mut numbered = cells().filter(|cell| number(cell) == Some(exercise.number as u64));
        numbered.rfind(is_new)
    };
    let by_likeness = || {
        let mut tagged = cells().filter(|cell| Role::of(cell) == Role::Exercise);
        let likeliest_first = tagged
            .nth(exercise.number - 1)
            .into_iter()
            .chain(cells().rev());
        let unnumbered = likeliest_first.filter(|cell| number(cell).is_none());
        let mut candidates = unnumbered.filter(is_new).take(MOST_READ);
        candidates.find(|cell| could_answer(&cell.source(), master, exercise))
    };
    by_id
        .or_else(by_number)
        .or_else(by_likeness)
        .map(Cell::source)
}

/// Whether `source` asks the exercise's question, or defines what its stub or else its solution does.
fn could_answer(source: &str, master: &Master, exercise: &Exercise) -> bool {
    if let Some(asked) = exercise.guesses.first() {
        return (guesses::find(source).iter()).any(|it| it.question == asked.question);
    }
    let makes = |outline: &Outline| Names::from_iter(outline.makes().cloned());
    let models = [&exercise.cell].into_iter().chain(&exercise.solutions);
    let mut defined = models.map(|&at| makes(&master.cells[at].outline));
    (defined.find(|names| !names.is_empty()))
        .is_some_and(|names| names.is_subset(&makes(&Outline::of(source))))
}
