//! The cells that are run to mark one exercise.

use super::master::{Exercise, Master, MasterCell};
use crate::notebook::edition::Role;
use crate::outline::{self, Name, Names, Outline, flow, guesses};
use std::collections::BTreeMap;
use std::rc::Rc;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Step {
    /// The position among the master's cells of the one that this is, or stands for.
    pub cell: usize,
    pub source: String,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Purpose {
    /// It may fail, as the answer to an earlier exercise may.
    Context,
    Answer,
    Check,
    HiddenCheck,
}

/// A student's code, to stand for an exercise's cell.
#[derive(Clone)]
pub struct Answer {
    pub source: String,
    outline: Rc<Outline>,
    /// The positions of the cells that it stands for: the stub and its solutions.
    models: Vec<usize>,
}

/// What stands in the exercises' cells.
pub enum Filling<'a> {
    Solutions,
    /// The solutions to earlier exercises, and then this exercise's cell with these guesses.
    Guesses(&'a [&'a str]),
    /// By the position of the cell. No solution ever runs beside these.
    Answers(&'a BTreeMap<usize, Answer>),
}

pub struct Planner<'a> {
    pub master: &'a Master,
    pub exercise: &'a Exercise,
    /// Whether to run every earlier cell, and not only those that the exercise is seen to need.
    pub runs_all: bool,
    pub receipt: &'a str,
}

impl Purpose {
    pub fn counts(self) -> bool {
        self != Self::Context
    }
}

impl Planner<'_> {
    pub fn steps(&self, filling: &Filling) -> Vec<Step> {
        let exercise = self.exercise;
        let last = match filling {
            Filling::Guesses(_) => None,
            _ => exercise.checks.iter().chain(&exercise.solutions).max(),
        };
        let cells = &self.master.cells[..=*last.unwrap_or(&exercise.cell)];
        let mut steps: Vec<(Step, &Outline)> = Vec::new();
        for (at, cell) in cells.iter().enumerate() {
            let Some(purpose) = self.purpose(at, cell, filling) else {
                continue;
            };
            let step = |cell, source: &str, purpose| Step {
                cell,
                source: source.into(),
                purpose,
            };
            match filling {
                // An earlier answer that would change what these checks mean gives way to its stub.
                Filling::Answers(answers)
                    if let Some(answer) = answers.get(&at)
                        && let Ok(restorations) = answer.restorations(self.master, exercise) =>
                {
                    steps.push((step(at, &answer.source, purpose), &answer.outline));
                    for at in restorations {
                        let cell = &cells[at];
                        steps.push((step(at, &cell.source, Purpose::Context), &cell.outline));
                    }
                }
                Filling::Guesses(texts) if at == exercise.cell => {
                    let source = guesses::replace(&cell.source, &exercise.guesses, texts);
                    steps.push((step(at, &source, purpose), &cell.outline));
                }
                _ if cell.role.is_check() => {
                    let source = outline::with_receipt(&cell.source, self.receipt);
                    steps.push((step(at, &source, purpose), &cell.outline));
                }
                _ => steps.push((step(at, &cell.source, purpose), &cell.outline)),
            }
        }
        let wanted = steps
            .iter()
            .map(|(step, outline)| (*outline, self.runs_all || step.purpose.counts()));
        let needed = flow::needed(&Vec::from_iter(wanted));
        let kept = steps
            .into_iter()
            .zip(needed)
            .filter(|(_, is_needed)| *is_needed);
        let mut steps: Vec<Step> = kept.map(|((step, _), _)| step).collect();
        // Nothing that is printed once a hidden check is in the sandbox may reach the student.
        steps.sort_by_key(|step| step.purpose == Purpose::HiddenCheck);
        steps
    }

    fn purpose(&self, at: usize, cell: &MasterCell, filling: &Filling) -> Option<Purpose> {
        let exercise = self.exercise;
        match (cell.role, filling) {
            (Role::Check, _) if exercise.checks.contains(&at) => Some(Purpose::Check),
            (Role::HiddenCheck, _) if exercise.checks.contains(&at) => Some(Purpose::HiddenCheck),
            (Role::Check | Role::HiddenCheck, _) | (Role::Solution, Filling::Answers(_)) => None,
            (Role::Solution, _) if exercise.solutions.contains(&at) => Some(Purpose::Answer),
            (Role::Exercise, Filling::Solutions) => Some(Purpose::Context),
            (Role::Exercise, _) if at == exercise.cell => Some(Purpose::Answer),
            _ => Some(Purpose::Context),
        }
    }
}

impl Answer {
    /// An error is a sentence for the student on why `source` cannot stand for the exercise.
    pub fn new(master: &Master, exercise: &Exercise, source: &str) -> Result<Self, String> {
        if source.len() > outline::SIZE_LIMIT {
            return Err(format!(
                "The answer is longer than {} KiB.",
                outline::SIZE_LIMIT >> 10
            ));
        }
        let answer = Self {
            source: source.into(),
            outline: Outline::of(source).into(),
            models: [&[exercise.cell], exercise.solutions.as_slice()].concat(),
        };
        answer.restorations(master, exercise)?;
        Ok(answer)
    }

    /// The master's cells to run again after this, since it rebinds what the checks of `exercise`
    /// take from them. That is its own exercise or a later one.
    fn restorations(&self, master: &Master, exercise: &Exercise) -> Result<Vec<usize>, String> {
        let outline = &self.outline;
        let outline_at = |at: &usize| &master.cells[*at].outline;
        let own = || self.models.iter().map(outline_at);
        let owned: Names = own().flat_map(Outline::makes).cloned().collect();
        let checks = || exercise.checks.iter().map(outline_at);
        let refusal = |name: &str| {
            format!("The answer defines `{name}`, which the checks rely on. Use another name.")
        };
        if let Some(word) = checks().find_map(|check| outline.rewrites(check))
            && !own().any(|cell| cell.has_defined(word))
        {
            return Err(refusal(word));
        }

        let given_before = |end: usize| {
            let cells = master.cells[..end].iter().enumerate();
            cells.filter(|(_, cell)| cell.role == Role::Other)
        };
        let needs = checks().flat_map(Outline::needs).collect();
        let given = given_before(exercise.checks.last().copied().unwrap_or_default());
        let relied_on = flow::reach(&needs, given.map(|(_, cell)| &cell.outline));
        let mut restorations = Vec::new();
        for name in outline
            .makes()
            .filter(|name| relied_on.contains(name) && !owned.contains(name))
        {
            let makes = |cell: &MasterCell| cell.outline.makes().any(|made| made == name);
            let is_bound = || {
                master
                    .cells
                    .iter()
                    .any(|cell| cell.outline.binds(name.word()))
            };
            let maker = given_before(self.models[0]).rfind(|(_, cell)| makes(cell));
            match (maker, name) {
                (Some((at, cell)), _) if !cell.outline.makes().any(|made| owned.contains(made)) => {
                    restorations.push(at);
                }
                (Some(_), _) => return Err(refusal(name.word())),
                // The language's or the prelude's, such as `assert_eq` or `Claim`.
                (None, Name::Item(_) | Name::Macro(_)) if !is_bound() => {
                    return Err(refusal(name.word()));
                }
                (None, _) => {}
            }
        }
        restorations.sort();
        restorations.dedup();
        Ok(restorations)
    }
}
