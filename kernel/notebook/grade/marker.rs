//! Giving or withholding the points of each exercise.

use super::master::{Exercise, Kind, Master};
use super::plan::{Answer, Filling, Planner, Purpose, Step};
use super::room::{Caching, Room, Run};
use super::submissions;
use super::worker::Reply;
use crate::notebook::document::Notebook;
use crate::outline::guesses::{self, Guess};
use anyhow::{Result, bail};
use dispatch_lab::display::Show;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// The limit for each of the master's own cells, as `run` has it.
const MASTER_TIME_LIMIT: Duration = Duration::from_secs(600);

/// How one student did in one exercise. It holds nothing that the student may not see.
#[derive(Default)]
pub struct Mark {
    pub is_earned: bool,
    /// Sentences on why.
    pub remarks: Vec<String>,
    /// The answer and the visible checks, with what each showed.
    pub cells: Vec<(String, Reply)>,
}

/// What the master's solution did in one exercise.
pub struct Reference {
    runs_all: bool,
    /// The checks whose programs came to the end of `main`.
    receipts: Vec<usize>,
    /// The checks that showed a claim or a prediction.
    verdicts: Vec<usize>,
    predictions: usize,
    time: Duration,
    longest_own_step: Duration,
}

/// A run that is shared by all whose steps are the same.
type Shared = Arc<Mutex<Option<Arc<Run>>>>;

pub struct Marker<'a> {
    pub master: &'a Master,
    pub room: &'a Room<'a>,
    /// By the exercise's number.
    pub references: HashMap<usize, Reference>,
    /// What a cell may take, beyond twice what the master's took.
    pub patience: Duration,
    pub runs: Mutex<HashMap<Vec<Step>, Shared>>,
}

impl Reference {
    /// Refuses an exercise whose own solution would not earn its points.
    pub fn of(master: &Master, exercise: &Exercise, room: &Room) -> Result<Self> {
        let solutions = exercise
            .solutions
            .iter()
            .map(|&at| &master.cells[at].source);
        let solved: Vec<Guess> = solutions.flat_map(|source| guesses::find(source)).collect();
        let paired = exercise.pair(&solved);
        let texts = texts(exercise, &paired);
        let (filling, is_solved) = match exercise.kind() {
            Kind::Prediction => (Filling::Guesses(&texts), !paired.contains(&None)),
            _ => (Filling::Solutions, !exercise.solutions.is_empty()),
        };
        if exercise.kind() == Kind::Prediction
            && let Some(guess) = (paired.iter().zip(&exercise.guesses))
                .map(|(solved, initial)| solved.unwrap_or(initial))
                .find(|guess| !guess.is_written_out)
        {
            eprintln!(
                "warning: exercise {} (cell {}) has `{}` for a guess, which would earn a student \
                 nothing: a guess must be written out in the call of `predict`.",
                exercise.number,
                master.stub(exercise).number,
                guess.text
            );
        }
        let mut complaint = String::new();
        for runs_all in [false, true] {
            let receipt = &room.receipt;
            let steps = Planner {
                master,
                exercise,
                runs_all,
                receipt,
            }
            .steps(&filling);
            let run = room.run(&steps, |_| MASTER_TIME_LIMIT, Caching::Private)?;
            let done = || steps.iter().zip(&run.replies);
            let own = || done().filter(|(step, _)| step.purpose.counts());
            let cells_that = |test: fn(&Reply) -> bool| {
                let found = own().filter(|(_, (reply, _))| test(reply));
                found.map(|(step, _)| step.cell).collect()
            };
            let reference = Self {
                runs_all,
                receipts: cells_that(|reply| reply.has_receipt),
                verdicts: cells_that(|reply| reply.has_verdict),
                predictions: own().map(|(_, (reply, _))| reply.predictions.len()).sum(),
                time: done().map(|(_, (_, time))| *time).sum(),
                longest_own_step: own().map(|(_, (_, time))| *time).max().unwrap_or_default(),
            };
            let is_sound = match exercise.kind() {
                Kind::Prediction if !is_solved => reference.predictions > 0,
                // With no solution, only the cells before the exercise can be tried.
                Kind::Code if !is_solved => {
                    let has_run = |(step, (reply, _)): (&Step, &(Reply, Duration))| {
                        reply.failure.is_none()
                            || step.purpose.counts()
                            || master.cells[step.cell].may_fail
                    };
                    run.stopped.is_none() && done().all(has_run)
                }
                _ => reference.is_met_by(exercise, &steps, &run),
            };
            if is_sound {
                return Ok(reference);
            }
            complaint = describe_faults(master, &steps, &run);
        }
        bail!(
            "nobody could be marked fairly: the master's own answer fails exercise {} (cell {}).\n\
             {complaint}\n\
             Cells are marked in an empty folder with no network. --with provides a file.",
            exercise.number,
            master.stub(exercise).number
        )
    }

    fn is_met_by(&self, exercise: &Exercise, steps: &[Step], run: &Run) -> bool {
        let mut done = steps.iter().zip(&run.replies);
        run.replies.len() == steps.len()
            && done.all(|(step, (reply, _))| self.passes(exercise, step, reply))
    }

    fn passes(&self, exercise: &Exercise, step: &Step, reply: &Reply) -> bool {
        let has_run = reply.failure.is_none();
        match (step.purpose, exercise.kind()) {
            (Purpose::Context, _) => true,
            (Purpose::Answer, Kind::Prediction) => {
                has_run
                    && !reply.has_bad_verdict
                    && reply.predictions.len() == self.predictions.max(1)
            }
            (Purpose::Answer, _) => has_run,
            (Purpose::Check | Purpose::HiddenCheck, _) => {
                // A verdict is printed, so what an answer prints before it can swallow it.
                let is_mute = !reply.has_verdict && self.verdicts.contains(&step.cell);
                has_run && !reply.has_bad_verdict && !is_mute && !self.has_ended_early(step, reply)
            }
        }
    }

    fn has_ended_early(&self, step: &Step, reply: &Reply) -> bool {
        reply.failure.is_none() && !reply.has_receipt && self.receipts.contains(&step.cell)
    }
}

/// The cells that went wrong in the master's own run, for the lecturer.
fn describe_faults(master: &Master, steps: &[Step], run: &Run) -> String {
    let mut faults = Vec::new();
    for (step, (reply, _)) in steps.iter().zip(&run.replies) {
        let cell = &master.cells[step.cell];
        let is_judged = step.purpose.counts() && (reply.has_bad_verdict || reply.failure.is_some());
        if is_judged || (reply.failure.is_some() && !cell.may_fail) {
            let failure = reply.failure.as_deref().unwrap_or_default();
            faults.push(format!("Cell {}: {}{failure}", cell.number, reply.output));
        }
    }
    if let Some((step, reason)) = steps.get(run.replies.len()).zip(run.stopped.as_ref()) {
        faults.push(format!("Cell {}: {reason}", master.cells[step.cell].number));
    }
    if faults.is_empty() {
        faults.push("Its cell shows no prediction. End it with one, or pass one to `show`.".into());
    }
    // The cause is most likely the first, and those between follow from it.
    faults.drain(1..faults.len().max(2) - 1);
    faults.join("\n")
}

/// Each guess that was given, and else what the exercise starts with.
fn texts<'a>(exercise: &'a Exercise, paired: &[Option<&'a Guess>]) -> Vec<&'a str> {
    let both = paired.iter().zip(&exercise.guesses);
    both.map(|(given, initial)| given.unwrap_or(initial).text.as_str())
        .collect()
}

impl Marker<'_> {
    /// Compiles for everybody the cells that students have anyway.
    pub fn warm_up(&self, exercise: &Exercise) -> Result<()> {
        let mut steps = self
            .planner(exercise)
            .steps(&Filling::Answers(&BTreeMap::new()));
        steps.retain(|step| step.purpose == Purpose::Context);
        self.room
            .run(&steps, |step| self.limit(exercise, step), Caching::Shared)?;
        Ok(())
    }

    /// Whether the exercise's cell passes its checks as it is handed out.
    pub fn is_free(&self, exercise: &Exercise) -> Result<bool> {
        Ok(exercise.kind() == Kind::Code
            && self.mark_code(exercise, &mut BTreeMap::new())?.is_earned)
    }

    /// A mark for each exercise that is marked.
    pub fn mark(&self, notebook: &Notebook) -> Result<Vec<Mark>> {
        let mut answers = BTreeMap::new();
        let mut marks = Vec::new();
        for exercise in &self.master.exercises {
            let source = submissions::answer(notebook, self.master, exercise);
            let refused = |remark: String| Mark {
                remarks: vec![remark],
                ..Mark::default()
            };
            let mark = match (source, exercise.kind()) {
                (None, _) => refused("There is no answer.".into()),
                (Some(source), Kind::Prediction) => self.mark_guesses(exercise, &source)?,
                (Some(source), kind) => match Answer::new(self.master, exercise, &source) {
                    Err(remark) => refused(remark),
                    Ok(answer) => {
                        answers.insert(exercise.cell, answer);
                        if kind == Kind::Unmarked {
                            continue;
                        }
                        self.mark_code(exercise, &mut answers)?
                    }
                },
            };
            marks.extend((exercise.kind() != Kind::Unmarked).then_some(mark));
        }
        Ok(marks)
    }

    /// Only the guesses are the student's, so this may run beside the solutions.
    fn mark_guesses(&self, exercise: &Exercise, source: &str) -> Result<Mark> {
        let given = guesses::find(source);
        let mut mark = Mark::default();
        let mut paired = exercise.pair(&given);
        for slot in &mut paired {
            if let Some(guess) = slot.take_if(|guess| !guess.is_written_out) {
                mark.remarks.push(format!(
                    "The guess for {} is computed. Write the value itself, as in Some(16).",
                    guess.question
                ));
            }
        }
        let texts = texts(exercise, &paired);
        let steps = self.planner(exercise).steps(&Filling::Guesses(&texts));
        let run = self.run(exercise, &steps)?;
        mark.is_earned =
            mark.remarks.is_empty() && self.reference(exercise).is_met_by(exercise, &steps, &run);
        mark.remarks.extend(run.stopped.clone());
        if let Some((reply, _)) = run.replies.get(steps.len() - 1) {
            // What the cell prints, or an error quotes, could come from a solution.
            let shown = dispatch_lab::render::render(reply.predictions.artifact())?;
            let reply = Reply {
                output: shown.into_iter().map(|it| it.text).collect(),
                failure: (reply.failure.as_ref())
                    .map(|_| "The cell fails with these guesses. Check their types.".into()),
                ..Reply::default()
            };
            mark.cells
                .push((steps[steps.len() - 1].source.clone(), reply));
        }
        Ok(mark)
    }

    fn mark_code(
        &self,
        exercise: &Exercise,
        answers: &mut BTreeMap<usize, Answer>,
    ) -> Result<Mark> {
        let reference = self.reference(exercise);
        let mut standing = answers.clone();
        let (steps, run) = loop {
            let steps = self.planner(exercise).steps(&Filling::Answers(&standing));
            let run = self.run(exercise, &steps)?;
            // An answer that has to be stopped costs its own exercise, and is left out of the rest.
            let stopped = steps
                .get(run.replies.len())
                .filter(|_| run.stopped.is_some());
            if let Some(step) = stopped {
                answers.remove(&step.cell);
            }
            // One that fails may have taken with it the master's variables, or what its stub gave.
            let done = steps.iter().zip(&run.replies);
            let failed = done.filter(|(_, (reply, _))| reply.failure.is_some());
            let mut faulty = failed.map(|(step, _)| step).chain(stopped);
            if reference.is_met_by(exercise, &steps, &run)
                || !faulty.any(|it| !it.purpose.counts() && standing.remove(&it.cell).is_some())
            {
                break (steps, run);
            }
        };
        let mut mark = Mark {
            is_earned: reference.is_met_by(exercise, &steps, &run),
            ..Mark::default()
        };
        let stopped = run.stopped.as_ref().map(|reason| Reply {
            failure: Some(reason.clone()),
            ..Reply::default()
        });
        let replies = run.replies.iter().map(|(reply, _)| reply).chain(&stopped);
        for (step, reply) in steps.iter().zip(replies) {
            let mut reply = reply.clone();
            let has_passed = reference.passes(exercise, step, &reply);
            if reference.has_ended_early(step, &reply) {
                reply.failure = Some("The program ended before the check did.".into());
            }
            let remark = match step.purpose {
                Purpose::Context => continue,
                Purpose::Answer => {
                    mark.cells.push((step.source.clone(), reply));
                    "The answer does not run."
                }
                Purpose::Check => {
                    mark.cells
                        .push((self.master.cells[step.cell].source.clone(), reply));
                    "A check fails."
                }
                Purpose::HiddenCheck => "A hidden check fails.",
            };
            if !has_passed {
                mark.remarks.push(remark.into());
                break;
            }
        }
        let is_shown = |reason: &String| {
            mark.cells
                .iter()
                .any(|(_, it)| it.failure.as_ref() == Some(reason))
        };
        mark.remarks
            .extend(run.stopped.clone().filter(|reason| !is_shown(reason)));
        Ok(mark)
    }

    fn run(&self, exercise: &Exercise, steps: &[Step]) -> Result<Arc<Run>> {
        let shared = (self
            .runs
            .lock()
            .expect("no marker panics")
            .entry(steps.to_vec())
            .or_default())
        .clone();
        let mut slot = shared.lock().expect("no marker panics");
        if let Some(run) = &*slot {
            return Ok(run.clone());
        }
        let run = self
            .room
            .run(steps, |step| self.limit(exercise, step), Caching::Private)?;
        Ok(slot.insert(Arc::new(run)).clone())
    }

    fn limit(&self, exercise: &Exercise, step: &Step) -> Duration {
        let reference = self.reference(exercise);
        let usual = if step.purpose.counts() {
            reference.longest_own_step
        } else {
            reference.time
        };
        self.patience + 2 * usual
    }

    fn reference(&self, exercise: &Exercise) -> &Reference {
        &self.references[&exercise.number]
    }

    fn planner<'a>(&'a self, exercise: &'a Exercise) -> Planner<'a> {
        Planner {
            master: self.master,
            exercise,
            runs_all: self.reference(exercise).runs_all,
            receipt: &self.room.receipt,
        }
    }
}
