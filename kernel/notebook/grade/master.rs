//! A master notebook as a list of exercises.

use crate::notebook::document::{Cell, Notebook};
use crate::notebook::edition::{Role, check_tags, is_slip};
use crate::notebook::run::is_runnable;
use crate::outline::Outline;
use crate::outline::guesses::{self, Guess};
use anyhow::{Context, Result, bail, ensure};

pub struct Master {
    /// The code cells that run, in order.
    pub cells: Vec<MasterCell>,
    pub exercises: Vec<Exercise>,
}

pub struct MasterCell {
    /// Among all the notebook's cells, from 1.
    pub number: usize,
    pub id: Option<String>,
    pub role: Role,
    pub source: String,
    pub may_fail: bool,
    pub outline: Outline,
}

/// A cell tagged `exercise`, with the solutions and checks before the next one.
pub struct Exercise {
    /// From 1.
    pub number: usize,
    /// Positions in the master's `cells`.
    pub cell: usize,
    pub solutions: Vec<usize>,
    pub checks: Vec<usize>,
    pub guesses: Vec<Guess>,
    pub points: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// The student's cell is run, and then the checks.
    Code,
    /// The student's guesses are put into the master's cell.
    Prediction,
    /// It earns nothing, though a later exercise may build on it.
    Unmarked,
}

impl Master {
    pub fn of(notebook: &Notebook) -> Result<Self> {
        check_tags(notebook)?;
        let name = notebook.path.display();
        let (mut cells, mut exercises) = (Vec::new(), Vec::<Exercise>::new());
        for (cell, number) in notebook.cells.iter().zip(1..) {
            let (role, source, at) = (Role::of(cell), cell.source(), cells.len());
            if role == Role::Other && cell.is_code() {
                check_marking_tags(cell).with_context(|| format!("{name}: cell {number}"))?;
            }
            // Not even `skip-execution` spares an answer its checks.
            let has_role = role != Role::Other && cell.is_code();
            if !has_role && !is_runnable(cell) {
                continue;
            }
            match (role, exercises.last_mut()) {
                (Role::Exercise, _) => exercises.push(Exercise {
                    number: exercises.len() + 1,
                    cell: at,
                    solutions: Vec::new(),
                    checks: Vec::new(),
                    guesses: guesses::find(&source),
                    points: points(cell).with_context(|| format!("{name}: cell {number}"))?,
                }),
                (Role::Solution, Some(exercise)) => exercise.solutions.push(at),
                (Role::Check | Role::HiddenCheck, Some(exercise)) => exercise.checks.push(at),
                (Role::Check | Role::HiddenCheck, None) => {
                    bail!(
                        "{name}: cell {number} is a check, but no code cell before it is tagged `exercise`."
                    );
                }
                (Role::Solution | Role::Other, _) => {}
            }
            cells.push(MasterCell {
                number,
                id: cell.id().map(String::from),
                role,
                may_fail: role == Role::Exercise || cell.has_tag("raises-exception"),
                outline: Outline::of(&source),
                source,
            });
        }
        let master = Self { cells, exercises };
        ensure!(
            master.marked().next().is_some(),
            "{name} has nothing to mark. Tag a code cell `exercise`, and either call `predict` in \
             it or follow it with a cell tagged `check` or `hidden-check`."
        );
        Ok(master)
    }

    pub fn marked(&self) -> impl Iterator<Item = &Exercise> {
        (self.exercises.iter()).filter(|exercise| exercise.kind() != Kind::Unmarked)
    }

    /// The first cell with a `:dep` that marking would run.
    pub fn first_dependency(&self) -> Option<&MasterCell> {
        let last = self.marked().last()?;
        let end = *last.checks.last().unwrap_or(&last.cell);
        (self.cells[..=end].iter()).find(|cell| cell.outline.has_dependency)
    }

    pub fn stub(&self, exercise: &Exercise) -> &MasterCell {
        &self.cells[exercise.cell]
    }
}

impl Exercise {
    pub fn kind(&self) -> Kind {
        match (self.checks.is_empty(), self.guesses.is_empty()) {
            (false, _) => Kind::Code,
            (true, false) => Kind::Prediction,
            (true, true) => Kind::Unmarked,
        }
    }

    /// For each of its questions, the guess among `given`: by its wording, or else by its place.
    pub fn pair<'a>(&self, given: &'a [Guess]) -> Vec<Option<&'a Guess>> {
        let is_asked = |guess: &Guess| self.guesses.iter().any(|it| it.question == guess.question);
        let find = |(at, asked): (usize, &Guess)| {
            let is_same = |other: &&Guess| other.question == asked.question;
            let earlier = self.guesses[..at].iter().filter(is_same).count();
            let reworded = given
                .get(at)
                .filter(|it| given.len() == self.guesses.len() && !is_asked(it));
            given.iter().filter(is_same).nth(earlier).or(reworded)
        };
        self.guesses.iter().enumerate().map(find).collect()
    }
}

/// Else a check would not count, or would count towards the exercise before its own.
fn check_marking_tags(cell: &Cell) -> Result<()> {
    for (tag, meant) in cell
        .tags()
        .flat_map(|it| [(it.clone(), "exercise"), (it, "check")])
    {
        ensure!(
            !is_slip(&tag, meant),
            "the tag {tag:?} is nearly `{meant}`. Correct it, or choose a tag that is less like it."
        );
    }
    Ok(())
}

fn points(cell: &Cell) -> Result<f64> {
    let Some(tag) = cell
        .tags()
        .find(|tag| tag.split([':', '=', '-', ' ']).next() == Some("points"))
    else {
        return Ok(1.0);
    };
    let points = tag
        .strip_prefix("points:")
        .and_then(|it| it.trim().parse::<f64>().ok());
    (points.filter(|points| points.is_finite() && *points >= 0.0))
        .with_context(|| format!("the tag {tag:?} must be like `points:2` or `points:0.5`"))
}
