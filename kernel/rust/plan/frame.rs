//! The variables of one cell: which older ones it needs, and what is to become of its own.

use super::Facts;
use super::facts::Unkept;
use super::reach::{Follow, Reach};
use super::session::{Borrower, Inputs, Loss, Session, Variable};
use crate::rust::syntax::{Binding, Cell, Definition, Names, PlainLet, Statement};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// Methods that naming a place can call, and that could have effects if the user wrote them.
const PLACE_METHODS: [&str; 4] = ["deref", "deref_mut", "index", "index_mut"];

#[derive(Default)]
pub struct Frame {
    pub inputs: Inputs,
    /// The older borrowers that are to last to the end of the cell, newest first.
    pub alive: Vec<String>,
    /// As in [`Facts::surrendered`].
    pub surrendered: BTreeMap<String, usize>,
    /// The variables in force at the end, newest first, which is the order that Rust drops them in.
    pub locals: Vec<Local>,
}

pub struct Local {
    pub name: String,
    pub slot: String,
    pub is_mutable: bool,
    /// If not, it is an older variable that the cell gives a new value.
    pub is_new: bool,
    pub fate: Fate,
}

pub enum Fate {
    Kept,
    /// With the index of its statement.
    Borrower(Arc<Borrower>, usize),
    Unkept(Unkept),
}

impl Frame {
    /// Removes from `session` the borrowers that the cell ends.
    pub fn of(session: &mut Session, cell: &Cell, facts: &Facts) -> (Self, Vec<Loss>) {
        let reads = cell.reads();
        let mut frame = Self {
            inputs: inputs(session, &reads),
            surrendered: facts.surrendered.clone(),
            ..Self::default()
        };
        frame
            .surrendered
            .extend(facts.borrowing.iter().map(|name| (name.clone(), 0)));
        frame.add_bindings(session, cell, facts);
        frame.add_refilled(cell, facts);

        let mut losses = Vec::new();
        for (name, variable) in session.variables.clone() {
            let Some(borrower) = variable.borrower() else {
                continue;
            };
            let is_hidden = frame.locals.iter().any(|local| local.name == name);
            if is_hidden || facts.consumed.contains(&name) {
                let cause = if is_hidden {
                    "a cell that failed hid it"
                } else {
                    "an earlier cell moved it"
                };
                losses.extend(session.remove(&name, cause).into_iter().skip(1));
            } else if facts.ended.contains(&name) || borrower.is_ended_by(&cell.statements) {
                losses.extend(session.remove(&name, &borrower.why_ended(&cell.statements)));
            }
        }
        let borrowers = frame
            .inputs
            .iter()
            .rev()
            .filter(|(_, it)| it.borrower().is_some());
        let names = borrowers.map(|(name, _)| name.clone());
        frame.alive = names
            .filter(|name| session.variables.contains_key(name))
            .collect();
        (frame, losses)
    }

    fn add_bindings(&mut self, session: &Session, cell: &Cell, facts: &Facts) {
        let has_place_methods = self.reaches_place_methods(session, cell);
        let is_defined =
            |name: &String| session.definitions.iter().any(|it| it.names.contains(name));
        // Each variable in scope, and whether it is a borrower.
        let mut scope: BTreeMap<&String, bool> = self
            .inputs
            .iter()
            .map(|(name, it)| (name, it.borrower().is_some()))
            .collect();
        let mut locals: Vec<Local> = Vec::new();
        for (index, statement) in cell.statements.iter().enumerate() {
            let plain = statement.plain_let.as_ref().filter(|it| {
                it.places.iter().all(|name| scope.contains_key(name))
                    && (it.places.is_empty() || !has_place_methods)
                    && !it.constructors.iter().any(is_defined)
            });
            for Binding { name, is_mutable } in &statement.binds {
                // Only rustc knows whether a closure captures a name that it mentions.
                let why_unkept = facts.unkept.get(name).copied();
                let borrows =
                    |it: &&PlainLet| !it.places.is_empty() || why_unkept == Some(Unkept::Borrows);
                let borrower = plain
                    .filter(borrows)
                    .filter(|_| !facts.not_plain.contains(name))
                    .and_then(|plain| {
                        let named = plain.places.union(&plain.captures);
                        let owners: Names =
                            named.filter(|it| scope.contains_key(it)).cloned().collect();
                        let is_exclusive = |owner: &&String| {
                            facts.exclusive.contains(&(name.clone(), (*owner).clone()))
                        };
                        owners
                            .iter()
                            .any(|owner| plain.borrows || scope[owner])
                            .then(|| Borrower {
                                origin: cell.origin.clone(),
                                binding: plain.clone(),
                                mentions: statement.mentions.clone(),
                                exclusive: owners.iter().filter(is_exclusive).cloned().collect(),
                                owners,
                            })
                    });
                scope.insert(name, borrower.is_some());
                let is_ended = |it: &Borrower| {
                    facts.ended.contains(name)
                        || it.owners.contains(name)
                        || it.is_ended_by(&cell.statements[index + 1..])
                };
                let fate = match (why_unkept, borrower) {
                    (Some(why), it) if it.is_none() || why != Unkept::Borrows => Fate::Unkept(why),
                    (_, Some(_)) if facts.consumed.contains(name) => Fate::Unkept(Unkept::Moved),
                    (_, Some(borrower)) if is_ended(&borrower) => Fate::Unkept(Unkept::Borrows),
                    (_, Some(borrower)) => Fate::Borrower(Arc::new(borrower), index),
                    (_, None) => Fate::Kept,
                };
                locals.push(Local {
                    name: name.clone(),
                    slot: format!("{name}@{}", cell.origin.number),
                    is_mutable: *is_mutable,
                    is_new: true,
                    fate,
                });
            }
        }
        let mut seen = BTreeSet::new();
        self.locals = locals
            .into_iter()
            .rev()
            .filter(|it| seen.insert(it.name.clone()))
            .collect();
        self.locals
            .retain(|it| !matches!(it.fate, Fate::Unkept(Unkept::Absent)));
    }

    fn reaches_place_methods(&self, session: &Session, cell: &Cell) -> bool {
        let has_one =
            |it: &Arc<Definition>| PLACE_METHODS.iter().any(|name| it.members.contains(*name));
        session.definitions.iter().any(has_one) && {
            let mut roots = session.mentions_of(self.inputs.iter().map(|(_, it)| it));
            roots.extend(&cell.mentions());
            let reach = Reach::of(&roots, &session.definitions, &session.files.1, Follow::Code);
            reach.definitions.into_iter().any(has_one)
        }
    }

    fn add_refilled(&mut self, cell: &Cell, facts: &Facts) {
        for (name, variable) in &self.inputs {
            let is_empty = !variable.has_value() || self.surrendered.contains_key(name);
            let is_assigned = cell.statements.iter().any(|it| it.assigns.contains(name));
            let borrows = facts.borrowing.contains(name);
            if is_empty && (is_assigned || borrows) && self.locals.iter().all(|it| it.name != *name)
            {
                let why = facts
                    .unkept
                    .get(name)
                    .copied()
                    .or(borrows.then_some(Unkept::Borrows));
                self.locals.push(Local {
                    name: name.clone(),
                    slot: variable.slot.clone(),
                    is_mutable: variable.is_mutable,
                    is_new: false,
                    fate: why.map_or(Fate::Kept, Fate::Unkept),
                });
            }
        }
    }
}

impl Borrower {
    /// What the borrow checker cannot be asked: a name that it uses is bound anew, or a variable
    /// that it alone may use is used.
    fn is_ended_by(&self, statements: &[Statement]) -> bool {
        statements.iter().any(|statement| {
            let mut bound = statement.binds.iter().map(|binding| &binding.name);
            bound.any(|name| self.owners.contains(name) || self.mentions.free.contains(name))
                || !statement.reads.is_disjoint(&self.exclusive)
        })
    }

    fn why_ended(&self, statements: &[Statement]) -> String {
        let is_used = |name: &&String| {
            statements
                .iter()
                .any(|it| it.mentions.names.contains(*name))
        };
        match self.owners.iter().find(is_used) {
            Some(owner) if self.exclusive.contains(owner) => {
                format!("it borrows `{owner}` mutably, which was used")
            }
            Some(owner) => format!("it borrows `{owner}`, which changed"),
            None => "something that it names changed".into(),
        }
    }
}

/// The variables that `reads` names, the borrowers of those, and what those borrow.
fn inputs(session: &Session, reads: &Names) -> Inputs {
    let borrows_one = |it: &Variable| {
        it.borrower()
            .is_some_and(|it| !it.owners.is_disjoint(reads))
    };
    let all = session.variables.iter();
    let mut unread: Vec<&String> = all
        .filter(|(name, it)| reads.contains(*name) || borrows_one(it))
        .map(|(name, _)| name)
        .collect();
    let mut inputs = BTreeMap::new();
    while let Some(name) = unread.pop() {
        if let Some(variable) = session.variables.get(name)
            && inputs.insert(name.clone(), variable.clone()).is_none()
        {
            unread.extend(variable.borrower().iter().flat_map(|it| &it.owners));
        }
    }
    let mut inputs: Inputs = inputs.into_iter().collect();
    inputs.sort_by_key(|(_, it)| {
        it.borrower()
            .map(|it| (it.origin.number, it.binding.head.start))
    });
    inputs
}
