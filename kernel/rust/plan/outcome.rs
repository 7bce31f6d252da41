//! The session after a cell's statements have run.

use super::facts::{Contents, Shape, Unkept};
use super::frame::{Fate, Local};
use super::session::{LiveVtable, Loss, Recipe, Session, Static, Type, Value, Variable};
use super::{Facts, Plan};
use crate::rust::runtime::wire::Done;
use crate::rust::syntax::{Cell, Mentions};
use std::collections::BTreeMap;
use std::sync::Arc;

const BORROWS: &str = "it borrows";
const NOT_REPEATABLE: &str =
    "its type has no name, and its cell's statements declare a static or include a file";
const MOVED: &str = "an earlier cell moved it";

/// What the compiler and the runner have said of a cell.
pub struct Outcome<'a> {
    /// The type of each of its variables.
    pub types: &'a BTreeMap<String, String>,
    pub contents: &'a Contents,
    pub done: &'a Done,
}

/// What the user must be told of a cell's variables.
#[derive(Default)]
pub struct Report {
    /// The names of those that were not kept, by the reason.
    pub unkept: BTreeMap<&'static str, Vec<String>>,
    /// Older ones that a cell which failed had begun to move.
    pub gone: Vec<String>,
    pub losses: Vec<Loss>,
}

impl Plan {
    /// Records in [`Plan::next`] what the statements have left behind.
    pub fn absorb(&mut self, cell: &Arc<Cell>, facts: &Facts, outcome: &Outcome) -> Report {
        let (session, done) = (&mut self.next, outcome.done);
        let mut report = Report::default();
        Arc::make_mut(&mut session.ran).extend(&self.roots);
        session.add_vtables(outcome.contents, Arc::new(self.roots.clone()));
        self.constant_tables
            .drain(..)
            .for_each(|table| session.add_vtable(table));
        if self.program.as_ref().is_some_and(|it| it.uses_dependencies) {
            let erased = &outcome.contents.erased;
            let lent = Arc::make_mut(&mut session.lent);
            lent.names.extend(erased.iter().cloned());
            // One that is declared inside an `impl` has no name of its own to go by.
            if erased.contains("") {
                lent.extend(&self.roots);
            }
        }
        for (name, _) in self
            .frame
            .inputs
            .iter()
            .filter(|(_, it)| done.vacated.contains(&it.slot))
        {
            report.gone.extend((!done.completed).then(|| name.clone()));
            session.depart(name, MOVED);
            if let Some(variable) = session.variables.get_mut(name) {
                Arc::make_mut(variable).value = Value::Moved;
            }
        }
        let recipe = Arc::new(Recipe {
            cell: cell.clone(),
            inputs: self.frame.inputs.clone(),
            awaits: facts.awaits,
            error_format: facts.formats.error,
        });
        for local in self.frame.locals.iter().rev() {
            if !done.completed {
                if !session.variables.contains_key(&local.name) {
                    session.depart(&local.name, "the cell that bound it did not finish");
                }
            } else if let Err(reason) = session.add_local(local, &recipe, outcome) {
                session.depart(&local.name, reason);
                report
                    .unkept
                    .entry(reason)
                    .or_default()
                    .push(local.name.clone());
            }
        }
        for loss in session.remove_orphans() {
            if self
                .frame
                .locals
                .iter()
                .any(|local| local.name == loss.name)
            {
                report.unkept.entry(BORROWS).or_default().push(loss.name);
            } else {
                report.losses.push(loss);
            }
        }
        report
    }
}

impl Session {
    /// Gives a number to each static of a library that is new to the session. Returns each static's
    /// symbol there, with its number.
    pub fn add_statics(&mut self, contents: &Contents) -> BTreeMap<String, usize> {
        let exported = contents
            .statics
            .iter()
            .filter_map(|(path, item)| Some((path, item.symbol.clone()?, item)));
        let numbered = exported.map(|(path, symbol, item)| {
            let home = self.statics.entry(path.clone()).or_insert_with(|| {
                self.statics_made += 1;
                Arc::new(Static {
                    number: self.statics_made,
                    shape: item.shape.clone(),
                })
            });
            (symbol, home.number)
        });
        numbered.collect()
    }

    /// `roots` is what the code of the library with these contents mentions.
    fn add_vtables(&mut self, contents: &Contents, roots: Arc<Mentions>) {
        for table in &contents.vtables {
            let is_defined = |name| self.definitions.iter().any(|it| it.names.contains(name));
            let mut names = table.traits.iter().chain(&table.shape.user_names);
            let cell = (roots.has_impl || !names.all(is_defined)).then(|| roots.clone());
            let table = table.clone();
            self.add_vtable(LiveVtable { table, cell });
        }
    }

    fn add_vtable(&mut self, new: LiveVtable) {
        match self
            .vtables
            .iter_mut()
            .find(|known| known.table == new.table)
        {
            None => self.vtables.push(Arc::new(new)),
            Some(known) => {
                if let Some(cell) = &new.cell {
                    Arc::make_mut(Arc::make_mut(known).cell.get_or_insert_default()).extend(cell);
                }
            }
        }
    }

    /// Adds a variable that the runner has filled with plain data of the companion crate's.
    pub fn add_data(
        &mut self,
        name: &str,
        cell: usize,
        slot: String,
        type_text: &str,
    ) -> Vec<Loss> {
        let type_ = Type {
            key: (cell, name.into()),
            text: type_text.into(),
            is_static: true,
            recipe: None,
        };
        self.hide(name);
        let losses = self.remove_orphans();
        let variable = Variable {
            slot,
            is_mutable: false,
            type_: Arc::new(type_),
            value: Value::Stored(Some(Arc::new(Shape::default()))),
        };
        self.variables.insert(name.into(), Arc::new(variable));
        losses
    }

    /// Takes back the bindings that were made since `start`, and brings back what they hid.
    /// Returns the values that the runner must drop.
    pub fn unbind(&mut self, start: &Session) -> Vec<Loss> {
        let is_older = |name: &String, it: &Variable| {
            start
                .variables
                .get(name)
                .is_some_and(|old| old.slot == it.slot)
        };
        let new = self
            .variables
            .iter()
            .filter(|(name, variable)| !is_older(name, variable));
        let new: Vec<String> = new.map(|(name, _)| name.clone()).collect();
        let losses = new
            .iter()
            .flat_map(|name| self.remove(name, "the cell that bound it did not finish"));
        let losses = losses.collect();
        self.variables.extend(
            self.hidden
                .extract_if(.., |(name, variable)| is_older(name, variable)),
        );
        losses
    }

    /// Gives up a value that is not of its variable's type, and returns the variable's name.
    pub fn abandon(&mut self, slot: &str) -> String {
        let found = self
            .variables
            .iter()
            .find(|(_, variable)| variable.slot == slot);
        let Some((name, variable)) = found.map(|(name, it)| (name.clone(), it.clone())) else {
            return slot.into();
        };
        self.remove(&name, "its type changed");
        self.hidden.push((String::new(), variable));
        name
    }

    /// Forgets the hidden values, and returns their slots.
    pub fn release_hidden(&mut self) -> Vec<String> {
        self.hidden
            .drain(..)
            .rev()
            .map(|(_, variable)| variable.slot.clone())
            .collect()
    }

    fn hide(&mut self, name: &str) {
        let older = self.variables.remove_entry(name);
        self.hidden
            .extend(older.filter(|(_, variable)| variable.is_stored()));
    }

    /// An `Err` says why it cannot be kept.
    fn add_local(
        &mut self,
        local: &Local,
        recipe: &Arc<Recipe>,
        outcome: &Outcome,
    ) -> Result<(), &'static str> {
        let Local { name, slot, .. } = local;
        if local.is_new {
            self.hide(name);
        }
        self.variables.remove(name);
        let value = match &local.fate {
            Fate::Kept if !outcome.done.kept.contains(slot) => {
                return Err("it points to a variable, and variables move between cells");
            }
            Fate::Kept => Value::Stored(outcome.contents.variables.get(name).cloned()),
            Fate::Borrower(borrower, _) => Value::Borrower(borrower.clone()),
            Fate::Unkept(Unkept::Moved) => Value::Moved,
            Fate::Unkept(Unkept::Uninitialised) => Value::Unset,
            Fate::Unkept(_) => return Err(BORROWS),
        };
        let variable = Variable {
            slot: slot.clone(),
            is_mutable: local.is_mutable,
            type_: Arc::new(Type {
                key: (recipe.cell.origin.number, name.clone()),
                text: outcome
                    .types
                    .get(name)
                    .cloned()
                    .unwrap_or("{unknown}".into()),
                is_static: matches!(value, Value::Stored(_)),
                recipe: Some(recipe.clone()),
            }),
            value,
        };
        // Compiling its code again would make a second copy of a static, or read another file.
        let can_recompile =
            !outcome.contents.has_own_statics && !recipe.cell.mentions().reads_files;
        match variable.value {
            Value::Borrower(_) if variable.type_.is_local() => return Err(BORROWS),
            Value::Borrower(ref it) if !it.binding.captures.is_empty() && !can_recompile => {
                return Err(NOT_REPEATABLE);
            }
            Value::Stored(_) if variable.type_.is_local() && !can_recompile => {
                self.hidden.push((String::new(), Arc::new(variable)));
                return Err(NOT_REPEATABLE);
            }
            Value::Moved => self.depart(name, MOVED),
            Value::Unset => self.depart(name, "its cell may not have given it a value"),
            _ => {}
        }
        self.variables.insert(name.clone(), Arc::new(variable));
        Ok(())
    }
}
