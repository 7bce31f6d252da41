//! What the compiler's errors teach about how a cell must be put together.
//!
//! Only the compiler knows which variables a cell moves, which bindings borrow, and which old
//! definitions a new one conflicts with or breaks. Each repair changes generated code alone.

use super::diagnostics::Diagnostic;
use super::program::Program;
use super::syntax::{Cell, Definition, Kind, Mark};
use std::collections::BTreeMap;
use std::sync::Arc;

const CONFLICTS: [&str; 7] = [
    "E0119", "E0201", "E0252", "E0255", "E0428", "E0592", "E0034",
];

#[derive(Default)]
pub struct Repairs {
    /// Older variables that the cell moves, each with the statement before which it is handed over.
    pub surrendered: BTreeMap<String, usize>,
    pub unkept: BTreeMap<String, Unkept>,
    /// Older variables whose types cannot be written down after all.
    pub unloadable: Vec<String>,
    /// Older definitions that new ones replace, though they are spelled differently.
    pub superseded: Vec<Arc<Definition>>,
    /// Older definitions that no longer compile, each with its error.
    pub set_aside: Vec<(Arc<Definition>, Diagnostic)>,
    pub has_no_own_display: bool,
    /// The cell may use a name from the companion crate's prelude.
    pub wants_companion: bool,
    /// When the compiler does not say which binding borrows, all are left out and then let back in
    /// one at a time. This is the latest.
    on_trial: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unkept {
    Moved,
    /// It is not compiled in, or is not a variable.
    Absent,
    Borrows,
    /// It borrows, and its destructor must run before what it borrows can be kept.
    BorrowsUntilDropped,
    Borrowed,
    Uninitialised,
    /// It may borrow, and waits for its trial.
    Suspect,
}

impl Unkept {
    /// Completes "is not kept for later cells, because"; `None` if Rust itself would have it gone.
    pub fn reason(self) -> Option<&'static str> {
        match self {
            Self::Moved | Self::Absent | Self::Suspect => None,
            Self::Borrows | Self::BorrowsUntilDropped => Some("it borrows"),
            Self::Borrowed => Some("it is still borrowed when the cell ends"),
            Self::Uninitialised => Some("it may have no value"),
        }
    }
}

impl Repairs {
    pub fn is_absent(&self, name: &str) -> bool {
        self.unkept.get(name) == Some(&Unkept::Absent)
    }

    /// Learns from `errors`, and tells whether to compile again.
    pub fn learn(&mut self, errors: &[&Diagnostic], program: &Program, cell: &Cell) -> bool {
        let learn_all =
            |repairs: &mut Self,
             learn: fn(&mut Self, &Diagnostic, &Program, &Cell) -> Option<()>| {
                errors
                    .iter()
                    .filter(|error| learn(repairs, error, program, cell).is_some())
                    .count()
            };
        if !program.has_companion && errors.iter().any(|error| error.unresolved_name().is_some()) {
            self.wants_companion = true;
            return true;
        }
        if learn_all(self, Self::conflict) > 0 || learn_all(self, Self::broken_definition) > 0 {
            return true;
        }
        if learn_all(self, Self::display_or_load) > 0 {
            return true;
        }
        // Once a variable is surrendered it is declared `mut`, so the user's own errors must come first.
        if !errors
            .iter()
            .all(|error| is_about_variables(error, program) || error.asks_for_static())
        {
            return false;
        }
        let learnt = learn_all(self, Self::binding) + learn_all(self, Self::moved_variable);
        // That a variable is borrowed usually follows from another binding's borrowing, now mended.
        learnt > 0
            || (errors.iter().any(|error| error.asks_for_static()) && self.suspect(program))
            || learn_all(self, Self::borrowed_binding) > 0
    }

    /// After a success, lets the next suspect back in, and tells whether there was one.
    pub fn try_next_suspect(&mut self) -> bool {
        self.on_trial = self
            .unkept
            .extract_if(.., |_, why| *why == Unkept::Suspect)
            .next()
            .map(|(name, _)| name);
        self.on_trial.is_some()
    }

    fn suspect(&mut self, program: &Program) -> bool {
        let decided = self.unkept.len();
        if let Some(name) = self.on_trial.take() {
            self.unkept.insert(name, Unkept::Borrows);
        } else {
            for binding in &program.bindings {
                self.unkept
                    .entry(binding.name.clone())
                    .or_insert(Unkept::Suspect);
            }
        }
        self.unkept.len() > decided
    }

    fn conflict(&mut self, error: &Diagnostic, program: &Program, cell: &Cell) -> Option<()> {
        CONFLICTS.contains(&error.code()).then_some(())?;
        let involved: Vec<_> = error
            .all_spans()
            .filter_map(|span| span.definition(program))
            .collect();
        let (new, old): (Vec<_>, Vec<_>) = involved
            .into_iter()
            .partition(|definition| is_new(definition, cell));
        let old = old
            .into_iter()
            .find(|old| new.iter().any(|new| new.supersedes(old)))?;
        self.superseded.push(old.clone());
        Some(())
    }

    fn broken_definition(
        &mut self,
        error: &Diagnostic,
        program: &Program,
        cell: &Cell,
    ) -> Option<()> {
        let old = error
            .primary()?
            .definition(program)
            .filter(|definition| !is_new(definition, cell))?;
        let blames_new = error
            .all_spans()
            .filter_map(|span| span.definition(program))
            .any(|other| is_new(other, cell));
        if CONFLICTS.contains(&error.code()) && blames_new {
            return None;
        }
        let is_successor = |new: &Arc<Definition>| {
            matches!((&new.kind, &old.kind), (Kind::Impl(_), Kind::Impl(_))) && new.supersedes(old)
        };
        if cell.definitions.iter().any(is_successor) {
            self.superseded.push(old.clone());
        } else if self
            .set_aside
            .iter()
            .all(|(other, _)| !Arc::ptr_eq(other, old))
        {
            self.set_aside.push((old.clone(), error.clone()));
            // An import is compiled with every cell, and has nothing to come back for.
            if matches!(old.kind, Kind::Import) {
                self.superseded.push(old.clone());
            }
        }
        Some(())
    }

    fn display_or_load(&mut self, error: &Diagnostic, program: &Program, _: &Cell) -> Option<()> {
        match error.primary()?.mark(program)? {
            Mark::Load(name) => self.unloadable.push(name.clone()),
            Mark::Display(..) if program.calls_own_display => self.has_no_own_display = true,
            _ if program.calls_own_display && error.message.contains("evcxr_display") => {
                self.has_no_own_display = true
            }
            _ => return None,
        }
        Some(())
    }

    fn binding(&mut self, error: &Diagnostic, program: &Program, _: &Cell) -> Option<()> {
        let name = error
            .all_spans()
            .find_map(|span| match span.mark(program)? {
                // Here the binding is the one that is borrowed.
                Mark::Keep(_) if span.is_primary && error.code() == "E0505" => None,
                Mark::Keep(name) => Some(name),
                _ => None,
            })?;
        let why = match (error.code(), self.unkept.get(name)) {
            ("E0382", _) => Unkept::Moved,
            ("E0381", _) => Unkept::Uninitialised,
            ("E0425", _) => Unkept::Absent,
            (_, None) if !error.code().starts_with("E02") => Unkept::Borrows,
            _ => return None,
        };
        self.unkept.insert(name.clone(), why);
        Some(())
    }

    fn borrowed_binding(&mut self, error: &Diagnostic, program: &Program, _: &Cell) -> Option<()> {
        let Some(Mark::Keep(name)) = error
            .primary()?
            .mark(program)
            .filter(|_| error.code() == "E0505")
        else {
            return None;
        };
        let is_to_blame = |other: &String| {
            let mut labels = error.spans.iter().filter_map(|span| span.label.as_ref());
            labels.any(|label| label.contains(&format!("when `{other}` is dropped")))
        };
        match self
            .unkept
            .iter_mut()
            .find(|(other, why)| **why == Unkept::Borrows && is_to_blame(other))
        {
            Some((_, why)) => *why = Unkept::BorrowsUntilDropped,
            None => drop(self.unkept.insert(name.clone(), Unkept::Borrowed)),
        }
        Some(())
    }

    /// The later a variable is handed over, the more of the cell's failures it survives.
    fn moved_variable(&mut self, error: &Diagnostic, program: &Program, cell: &Cell) -> Option<()> {
        let first_mention = |name: &String| {
            cell.statements
                .iter()
                .position(|statement| statement.mentions.all.contains(name))
        };
        let (name, moving) = error
            .all_spans()
            .find_map(|span| match span.mark(program)? {
                Mark::Restore(name) if error.code() == "E0382" => {
                    let uses = error.spans.iter().filter_map(|span| span.place(program));
                    let at = uses.map(|(_, range)| range.start).min();
                    Some((
                        name,
                        cell.statements.iter().position(|statement| {
                            at.is_some_and(|at| statement.range.contains(&at))
                        }),
                    ))
                }
                Mark::Surrender(name) => Some((name, None)),
                _ => None,
            })?;
        let before = match self.surrendered.get(name) {
            None => moving.or(first_mention(name))?,
            Some(tried) => first_mention(name).filter(|first| first < tried)?,
        };
        self.surrendered.insert(name.clone(), before);
        Some(())
    }
}

/// Whether the error would not be there but for the code that loads and keeps variables.
pub fn is_about_variables(error: &Diagnostic, program: &Program) -> bool {
    let mut marks = error.all_spans().filter_map(|span| span.mark(program));
    marks.any(|mark| matches!(mark, Mark::Keep(_) | Mark::Restore(_) | Mark::Surrender(_)))
}

fn is_new(definition: &Definition, cell: &Cell) -> bool {
    definition.origin.number == cell.origin.number
}
