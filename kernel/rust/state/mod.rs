//! What a session remembers between cells, and what a changed definition makes untrustworthy.
//! Knows nothing of compilers or processes.

mod holder;
mod reach;

pub use reach::{Follow, reach};

use super::syntax::{Cell, Definition, Kind, Names, Static};
use holder::Holder;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

#[derive(Clone, Default)]
pub struct State {
    pub definitions: Vec<Arc<Definition>>,
    pub variables: BTreeMap<String, Arc<Variable>>,
    /// By symbol, those statics that a cell has brought to life.
    pub statics: BTreeMap<String, Arc<LiveStatic>>,
}

#[derive(Clone)]
pub struct Variable {
    /// As the compiler writes it.
    pub type_text: String,
    pub is_mutable: bool,
    holder: Holder,
}

#[derive(Clone)]
pub struct LiveStatic {
    pub address: usize,
    declaration: Static,
    holder: Holder,
}

/// A variable or a static that had to go, and why.
#[derive(Clone, Debug)]
pub struct Loss {
    pub name: String,
    pub is_static: bool,
    /// Completes "because".
    pub cause: String,
}

/// The definitions of a session around a change.
struct Change<'a> {
    before: &'a [Arc<Definition>],
    removed: Vec<&'a Arc<Definition>>,
    added: Vec<&'a Arc<Definition>>,
}

impl Loss {
    pub fn of_variable(name: &str, cause: &str) -> Self {
        Self {
            name: name.into(),
            is_static: false,
            cause: cause.into(),
        }
    }
}

impl Variable {
    pub fn new(type_text: String, is_mutable: bool) -> Self {
        Self {
            holder: Holder::new(super::syntax::Mentions::of_type(&type_text)),
            type_text,
            is_mutable,
        }
    }

    pub fn type_names(&self) -> &Names {
        &self.holder.type_names
    }
}

impl State {
    /// The state after `new` definitions have replaced their old selves and those in `also_removed`.
    pub fn with_definitions(
        &self,
        new: &[Arc<Definition>],
        also_removed: &[Arc<Definition>],
    ) -> (Self, Vec<Loss>) {
        let is_replaced = |old: &&Arc<Definition>| {
            new.iter().any(|new| new.replaces(old))
                || also_removed.iter().any(|other| Arc::ptr_eq(other, old))
        };
        let (replaced, kept): (Vec<_>, Vec<_>) = self.definitions.iter().partition(is_replaced);
        let change = Change {
            before: &self.definitions,
            removed: replaced
                .iter()
                .copied()
                .filter(|old| new.iter().all(|new| new.tokens != old.tokens))
                .collect(),
            added: new
                .iter()
                .filter(|new| replaced.iter().all(|old| new.tokens != old.tokens))
                .collect(),
        };
        let mut next = Self {
            definitions: kept.into_iter().chain(new).cloned().collect(),
            ..self.clone()
        };
        // A variable would otherwise go on hiding the function that has taken its name.
        let taken = new
            .iter()
            .filter(|new| matches!(new.kind, Kind::Value | Kind::Type))
            .flat_map(|new| &new.names);
        let mut losses: Vec<Loss> = taken
            .filter(|name| next.variables.remove(*name).is_some())
            .map(|name| Loss::of_variable(name, "a definition has taken its name"))
            .collect();
        if change.removed.is_empty()
            && !change
                .added
                .iter()
                .any(|new| holder::can_disturb(new, |name| self.mentions(name)))
        {
            return (next, losses);
        }
        let symbols: BTreeSet<String> = next
            .declared_statics()
            .map(|item| item.symbol.clone())
            .collect();
        let upset = next.remove_where(|holder, declaration| match declaration {
            Some(item) if !symbols.contains(&item.symbol) => Some("its definition changed".into()),
            Some(item) => change
                .upsets_data(&item.mentions)
                .or_else(|| change.upsets(holder)),
            None => change.upsets(holder),
        });
        losses.extend(upset);
        (next, losses)
    }

    /// Removes whatever could hold anything of the `changed` crates. `unchanged` are the other
    /// dependencies; a crate that is in neither list could be one that a changed crate uses.
    pub fn change_dependencies(&mut self, changed: &[String], unchanged: &[String]) -> Vec<Loss> {
        let definitions = self.definitions.clone();
        self.remove_where(|holder, _| {
            let crates = holder.crates(&definitions);
            let named = changed.iter().find(|name| crates.contains(*name));
            let indirect = changed.first().filter(|_| {
                holder
                    .foreign_roots(&definitions)
                    .any(|root| !unchanged.contains(&root))
            });
            named
                .or(indirect)
                .map(|name| format!("the dependency `{name}` changed"))
        })
    }

    /// Removes every variable and static.
    pub fn lose_all(&mut self, cause: &str) -> Vec<Loss> {
        self.remove_where(|_, _| Some(cause.into()))
    }

    /// Records what `cell` may have put into the values that it touched. `new` are the variables
    /// that it bound, and `gone` those that it moved or hid.
    pub fn absorb(
        &mut self,
        cell: &Cell,
        new: Vec<(String, Variable)>,
        gone: &BTreeSet<String>,
        addresses: Vec<(String, usize)>,
    ) {
        for (symbol, address) in addresses {
            let declaration = self
                .declared_statics()
                .find(|item| item.symbol == symbol)
                .cloned();
            if let Some(declaration) = declaration {
                let mut holder = Holder::new(declaration.type_names.clone());
                holder.escaped.extend(declaration.mentions.iter().cloned());
                self.statics.entry(symbol).or_insert(Arc::new(LiveStatic {
                    address,
                    declaration,
                    holder,
                }));
            }
        }
        let mut new: BTreeMap<String, Variable> = new.into_iter().collect();
        for group in holder::groups(cell, |name| self.variables.contains_key(name)) {
            let flow = self.flow(cell, &group, &new);
            let names = || group.all.iter().map(String::as_str);
            for (_, variable) in new.iter_mut().filter(|(name, _)| group.all.contains(*name)) {
                variable.holder.take_in(&flow, &self.definitions);
            }
            for name in names() {
                if let Some(variable) = self
                    .variables
                    .get_mut(name)
                    .filter(|variable| variable.is_mutable)
                {
                    Arc::make_mut(variable)
                        .holder
                        .take_in(&flow, &self.definitions);
                }
            }
            // Shared state changes through whichever handle is used.
            for variable in self
                .variables
                .values_mut()
                .filter(|variable| variable.holder.shares_with(&flow))
            {
                Arc::make_mut(variable)
                    .holder
                    .take_in(&flow, &self.definitions);
            }
            for item in self
                .statics
                .values_mut()
                .filter(|item| flow.contains(&item.holder.identity))
            {
                Arc::make_mut(item).holder.take_in(&flow, &self.definitions);
            }
        }
        self.variables.retain(|name, _| !gone.contains(name));
        self.variables.extend(
            new.into_iter()
                .map(|(name, variable)| (name, Arc::new(variable))),
        );
    }

    pub fn declared_statics(&self) -> impl Iterator<Item = &Static> {
        self.definitions
            .iter()
            .flat_map(|definition| &definition.statics)
    }

    fn mentions(&self, name: &str) -> bool {
        let mut holders = self
            .variables
            .values()
            .map(|variable| &variable.holder)
            .chain(self.statics.values().map(|item| &item.holder));
        self.definitions
            .iter()
            .any(|definition| definition.mentions.all.contains(name))
            || holders
                .any(|holder| holder.type_names.contains(name) || holder.escaped.contains(name))
    }

    /// The names of all the code and types that a group of statements could leave in a value.
    fn flow(
        &self,
        cell: &Cell,
        group: &super::syntax::Mentions,
        new: &BTreeMap<String, Variable>,
    ) -> Names {
        let old = group.all.iter().filter_map(|name| {
            self.variables
                .get(name)
                .filter(|_| cell.reads_older(name))
                .map(Arc::as_ref)
        });
        let variables = old.chain(group.all.iter().filter_map(|name| new.get(name)));
        let mut flow = group.escaping.clone();
        flow.extend(variables.flat_map(|variable| variable.holder.contents()));
        let executed = reach(
            &self.definitions,
            group.all.union(&flow).cloned().collect(),
            Follow::Code,
        );
        for definition in executed.definitions {
            flow.extend(definition.mentions.escaping.iter().cloned());
            if definition.mentions.makes_code
                || definition.has_inner_impls
                || matches!(definition.kind, Kind::Opaque)
            {
                flow.extend(definition.names.iter().cloned());
            }
            let statics = definition
                .statics
                .iter()
                .filter_map(|item| self.statics.get(&item.symbol));
            flow.extend(statics.flat_map(|item| item.holder.contents()));
        }
        flow
    }

    fn remove_where(
        &mut self,
        cause: impl Fn(&Holder, Option<&Static>) -> Option<String>,
    ) -> Vec<Loss> {
        let mut losses = Vec::new();
        let mut survives = |name: &str, holder: &Holder, declaration: Option<&Static>| {
            let loss = cause(holder, declaration).map(|cause| Loss {
                name: name.into(),
                is_static: declaration.is_some(),
                cause,
            });
            loss.map(|loss| losses.push(loss)).is_none()
        };
        self.variables
            .retain(|name, variable| survives(name, &variable.holder, None));
        self.statics.retain(|_, item| {
            survives(
                &item.declaration.name,
                &item.holder,
                Some(&item.declaration),
            )
        });
        losses
    }
}
