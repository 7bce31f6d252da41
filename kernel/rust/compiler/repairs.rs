//! What the compiler's errors teach about how a cell must be put together.
//!
//! Only the compiler knows which variables a cell moves, which bindings borrow, and which old
//! definitions a new one conflicts with or breaks. A fact changes generated code alone, and the
//! program that runs has compiled, so a wrong guess can cost a variable but never its safety.

use super::diagnostics::{Diagnostic, tidy};
use crate::rust::plan::{Facts, Fate, Local, Plan, Program, Unkept};
use crate::rust::syntax::{Cell, Definition, Kind, Mark, Statement};
use std::sync::Arc;

const CONFLICTS: [&str; 9] = [
    "E0119", "E0201", "E0252", "E0254", "E0255", "E0260", "E0428", "E0592", "E0034",
];
const USE_AFTER_MOVE: &str = "E0382";
const USE_WHILE_BORROWED: [&str; 2] = ["E0503", "E0505"];

/// When the compiler does not say which variable borrows, all are left out and then let back in one
/// at a time.
#[derive(Default)]
pub struct Repairs {
    suspects: Vec<Suspect>,
    on_trial: Option<Suspect>,
}

enum Suspect {
    Own(String),
    Older(String),
}

/// One error, and where it arose.
struct Lesson<'a> {
    error: &'a Diagnostic,
    plan: &'a Plan,
    program: &'a Program,
    cell: &'a Cell,
}

impl Repairs {
    /// Adds to `facts` what `errors` show, and tells whether to plan again.
    pub fn learn(
        &mut self,
        facts: &mut Facts,
        errors: &[&Diagnostic],
        plan: &Plan,
        cell: &Cell,
    ) -> bool {
        let Some(program) = &plan.program else {
            return false;
        };
        let lessons: Vec<Lesson> = errors
            .iter()
            .map(|error| Lesson {
                error,
                plan,
                program,
                cell,
            })
            .collect();
        let learn_all = |facts: &mut Facts, learn: fn(&Lesson, &mut Facts) -> Option<()>| {
            lessons
                .iter()
                .filter(|lesson| learn(lesson, facts).is_some())
                .count()
                > 0
        };
        if learn_all(facts, form) || learn_all(facts, conflict) {
            facts.probe = None;
            return true;
        }
        if learn_all(facts, not_a_variable) || learn_all(facts, own_display) {
            return true;
        }
        // Once a variable is surrendered it is declared `mut`, so the user's own errors must come first.
        let are_ours = (errors.iter())
            .all(|error| error.is_about_variables(program) || error.is_about_lifetimes());
        if are_ours
            && (learn_all(facts, borrower)
                || learn_all(facts, binding) | learn_all(facts, moved_variable)
                || learn_all(facts, late_destructor)
                || errors.iter().any(|error| error.is_about_lifetimes())
                    && self.suspect(facts, plan))
        {
            return true;
        }
        // What was left out to save time may be what is missing, and rustc can suggest from it.
        if !std::mem::replace(&mut facts.wants_everything, true) {
            return true;
        }
        if learn_all(facts, broken_definition) {
            facts.probe = None;
            return true;
        }
        learn_all(facts, nameless_type) || learn_all(facts, older_code)
    }

    /// After a success, lets the next suspect back in, and tells whether there was one.
    pub fn try_next_suspect(&mut self, facts: &mut Facts) -> bool {
        self.on_trial = self.suspects.pop();
        match &self.on_trial {
            Some(Suspect::Own(name)) => drop(facts.unkept.remove(name)),
            Some(Suspect::Older(name)) => drop(facts.borrowing.remove(name)),
            None => {}
        }
        self.on_trial.is_some()
    }

    fn suspect(&mut self, facts: &mut Facts, plan: &Plan) -> bool {
        let mut leave_out = |suspect: &Suspect| match suspect {
            Suspect::Own(name) => facts.unkept.insert(name.clone(), Unkept::Borrows).is_none(),
            Suspect::Older(name) => facts.borrowing.insert(name.clone()),
        };
        if let Some(guilty) = self.on_trial.take() {
            return leave_out(&guilty);
        }
        let own = plan
            .frame
            .locals
            .iter()
            .filter(|local| matches!(local.fate, Fate::Kept));
        let older = plan
            .frame
            .inputs
            .iter()
            .filter(|(_, variable)| variable.is_stored());
        let all = own.map(|local| Suspect::Own(local.name.clone()));
        let count = self.suspects.len();
        self.suspects.extend(
            all.chain(older.map(|(name, _)| Suspect::Older(name.clone())))
                .filter(leave_out),
        );
        self.suspects.len() > count
    }
}

impl Lesson<'_> {
    fn marks(&self) -> impl Iterator<Item = &Mark> {
        self.error
            .all_spans()
            .filter_map(|span| self.program.mark(span))
    }

    fn primary_mark(&self) -> Option<&Mark> {
        self.program.mark(self.error.primary()?)
    }

    /// The definitions that the error points at, new and old.
    fn involved(&self) -> (Vec<&Arc<Definition>>, Vec<&Arc<Definition>>) {
        let all = self
            .error
            .all_spans()
            .flat_map(|span| self.program.definitions_at(span));
        all.partition(|definition| definition.id.0 == self.cell.origin.number)
    }
}

/// That a macro call is a statement, or that the cell awaits.
fn form(lesson: &Lesson, facts: &mut Facts) -> Option<()> {
    let (new, old) = lesson.involved();
    if lesson.error.code() == "E0728" && new.is_empty() && old.is_empty() {
        return (!std::mem::replace(&mut facts.awaits, true)).then_some(());
    }
    // The errors of parsing and expanding have no code.
    let call = new
        .iter()
        .find(|it| matches!(it.kind, Kind::Opaque) && lesson.error.code().is_empty())?;
    facts.statement_calls.insert(call.id.1).then_some(())
}

fn conflict(lesson: &Lesson, facts: &mut Facts) -> Option<()> {
    CONFLICTS.contains(&lesson.error.code()).then_some(())?;
    let (new, old) = lesson.involved();
    let count = facts.superseded.len();
    let replaced = old
        .iter()
        .filter(|old| new.iter().any(|new| new.supersedes(old)));
    facts.superseded.extend(replaced.map(|old| old.id));
    (facts.superseded.len() > count).then_some(())
}

fn broken_definition(lesson: &Lesson, facts: &mut Facts) -> Option<()> {
    let is_conflict = CONFLICTS.contains(&lesson.error.code()) && !lesson.involved().0.is_empty();
    let blamed = lesson.program.definitions_at(lesson.error.primary()?);
    let mut is_learnt = false;
    for old in blamed.filter(|it| !is_conflict && lesson.plan.may_break.contains(&it.id)) {
        let is_successor = |new: &Arc<Definition>| {
            matches!((&new.kind, &old.kind), (Kind::Impl(_), Kind::Impl(_))) && new.supersedes(old)
        };
        if lesson.cell.definitions.iter().any(is_successor) {
            facts.superseded.insert(old.id);
        } else {
            facts
                .broken
                .entry(old.id)
                .or_insert_with(|| tidy(&lesson.error.message));
        }
        is_learnt = true;
    }
    is_learnt.then_some(())
}

fn not_a_variable(lesson: &Lesson, facts: &mut Facts) -> Option<()> {
    match lesson.primary_mark()? {
        Mark::Print(name) if ["E0425", "E0530"].contains(&lesson.error.code()) => {
            facts.unkept.insert(name.clone(), Unkept::Absent);
            Some(())
        }
        // A closure with more arguments than can be written down.
        Mark::Print(name) => facts.not_plain.insert(name.clone()).then_some(()),
        _ => None,
    }
}

fn own_display(lesson: &Lesson, facts: &mut Facts) -> Option<()> {
    let is_display = lesson.marks().any(|mark| matches!(mark, Mark::Display(..)));
    facts.has_no_own_display |= lesson.program.calls_own_display && is_display;
    (lesson.program.calls_own_display && is_display).then_some(())
}

fn nameless_type(lesson: &Lesson, facts: &mut Facts) -> Option<()> {
    let Mark::Type(number, name) = lesson.primary_mark()? else {
        return None;
    };
    let key = (*number, name.clone());
    if lesson.plan.next.nameless.contains(&key) {
        facts.failed_recipes.insert(*number).then_some(())
    } else {
        facts.nameless.insert(key);
        Some(())
    }
}

/// Code of an earlier cell that is compiled again, and no longer can be.
fn older_code(lesson: &Lesson, facts: &mut Facts) -> Option<()> {
    let subjects = lesson.program.subjects_at(lesson.error.primary()?);
    let learnt = subjects.filter(|subject| match subject {
        Mark::Recipe(number) => facts.failed_recipes.insert(*number),
        Mark::Rebind(name) => facts.failed_borrowers.insert(name.clone()),
        _ => false,
    });
    (learnt.count() > 0).then_some(())
}

fn borrower(lesson: &Lesson, facts: &mut Facts) -> Option<()> {
    let is_move = lesson.error.code() == USE_AFTER_MOVE;
    let is_own = |name: &String| {
        lesson
            .plan
            .frame
            .locals
            .iter()
            .any(|local| local.name == *name)
    };
    let is_learnt = match lesson.primary_mark() {
        Some(Mark::Hold(name, _)) if is_move && is_own(name) => {
            facts.not_plain.insert(name.clone())
        }
        Some(Mark::Hold(name, owner)) if is_own(name) => {
            facts.exclusive.insert((name.clone(), owner.clone()))
        }
        Some(Mark::Alive(name)) if is_move => facts.consumed.insert(name.clone()),
        _ => facts
            .ended
            .insert(lesson.marks().find_map(|mark| match mark {
                Mark::Alive(name) | Mark::Hold(name, _) => Some(name.clone()),
                _ => None,
            })?),
    };
    is_learnt.then_some(())
}

fn binding(lesson: &Lesson, facts: &mut Facts) -> Option<()> {
    let (error, code) = (lesson.error, lesson.error.code());
    let mut marks = error
        .all_spans()
        .filter_map(|span| Some((span, lesson.program.mark(span)?)));
    let is_learnt = marks.find_map(|(span, mark)| match mark {
        // Here the binding is the one that is borrowed.
        Mark::Keep(_) if span.is_primary && USE_WHILE_BORROWED.contains(&code) => None,
        Mark::Keep(name) => {
            let why = match code {
                USE_AFTER_MOVE if span.is_primary => Unkept::Moved,
                USE_AFTER_MOVE => return None,
                "E0381" => Unkept::Uninitialised,
                _ if facts.unkept.contains_key(name) => return None,
                _ => Unkept::Borrows,
            };
            Some(facts.unkept.insert(name.clone(), why) != Some(why))
        }
        _ => None,
    });
    is_learnt?.then_some(())
}

/// That a variable which borrows must be dropped before what it borrows can be kept.
fn late_destructor(lesson: &Lesson, facts: &mut Facts) -> Option<()> {
    let is_to_blame = |local: &&Local| {
        let mut labels = lesson
            .error
            .spans
            .iter()
            .filter_map(|span| span.label.as_ref());
        matches!(local.fate, Fate::Unkept(Unkept::Borrows))
            && labels.any(|label| label.contains(&format!("when `{}` is dropped", local.name)))
    };
    let local = lesson.plan.frame.locals.iter().find(is_to_blame)?;
    facts
        .unkept
        .insert(local.name.clone(), Unkept::BorrowsUntilDropped);
    Some(())
}

/// The later a variable is handed over, the more of the cell's failures it survives.
fn moved_variable(lesson: &Lesson, facts: &mut Facts) -> Option<()> {
    let statements = &lesson.cell.statements;
    let places = lesson
        .error
        .spans
        .iter()
        .filter_map(|span| lesson.program.place(span));
    let own = places.filter(|(origin, _)| origin.number == lesson.cell.origin.number);
    let moving = own
        .filter_map(|(_, range)| {
            statements
                .iter()
                .position(|it| it.range.contains(&range.start))
        })
        .min();
    let (name, moving) = lesson.marks().find_map(|mark| match mark {
        Mark::Restore(name) if lesson.error.code() == USE_AFTER_MOVE => Some((name, moving)),
        Mark::Surrender(name) if lesson.error.code() != USE_AFTER_MOVE => Some((name, None)),
        _ => None,
    })?;
    let mentions = |it: &Statement| it.mentions.names.contains(name);
    let (first, last) = (
        statements.iter().position(mentions),
        statements.iter().rposition(mentions),
    );
    let mut places = [last, moving, first]
        .into_iter()
        .flatten()
        .map(|index| index + 1)
        .chain([0]);
    let tried = lesson
        .plan
        .frame
        .surrendered
        .get(name)
        .copied()
        .unwrap_or(usize::MAX);
    facts
        .surrendered
        .insert(name.clone(), places.find(|place| *place < tried)?);
    Some(())
}
