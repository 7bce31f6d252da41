//! What a session remembers between cells.

use super::facts::{Shape, Tools, Vtable};
use super::program::ENTRY_PREFIX;
use super::redefine::set_aside;
use crate::rust::syntax::lexical::with_static_lifetimes;
use crate::rust::syntax::{Cell, Definition, DefinitionId, Mentions, Names, Origin, PlainLet};
use dispatch_lab::toolchain::Stamps;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

#[derive(Clone, Default)]
pub struct Session {
    pub definitions: Vec<Arc<Definition>>,
    /// Those that do not compile, each with its error.
    pub broken: BTreeMap<DefinitionId, String>,
    pub variables: BTreeMap<String, Arc<Variable>>,
    /// The values that the running cell's bindings hide. They come back if it fails.
    pub hidden: Vec<(String, Arc<Variable>)>,
    /// Why each variable that once existed is gone, to explain a later "cannot find value".
    pub departed: Arc<BTreeMap<String, String>>,
    /// The statics that are alive, by their paths.
    pub statics: BTreeMap<String, Arc<Static>>,
    pub statics_made: usize,
    /// Every table of the user's traits that a live value may point at.
    pub vtables: Vec<Arc<LiveVtable>>,
    /// The user's types that a dependency may be keeping behind a `dyn`, in a static of its own.
    pub lent: Arc<Mentions>,
    /// Goes up when one of those changes. It is a part of every type's identity, so that no old value
    /// can then be cast to the new type.
    pub generation: usize,
    /// What every statement that has run mentions.
    pub ran: Arc<Mentions>,
    /// The files that definitions read, and what those mention.
    pub files: Arc<(Stamps, Mentions)>,
    pub nameless: BTreeSet<(usize, String)>,
    pub tools: Option<Tools>,
}

#[derive(Clone)]
pub struct Variable {
    /// The runner's name for its value.
    pub slot: String,
    pub is_mutable: bool,
    pub type_: Arc<Type>,
    pub value: Value,
}

#[derive(Clone)]
pub enum Value {
    /// The runner holds it. It has no shape if none of the user's types could have got into it.
    Stored(Option<Arc<Shape>>),
    /// It is bound again in each cell that needs it.
    Borrower(Arc<Borrower>),
    Moved,
    Unset,
}

pub struct Type {
    /// The cell that bound the variable, and its name.
    pub key: (usize, String),
    /// As rustc prints it. For a closure that borrows, its arguments and result.
    pub text: String,
    pub is_static: bool,
    pub recipe: Option<Arc<Recipe>>,
}

/// How to get a type that has no name: from the cell that inferred it, compiled but never run.
pub struct Recipe {
    pub cell: Arc<Cell>,
    pub inputs: Inputs,
    pub awaits: bool,
    pub error_format: usize,
}

/// The older variables that a cell uses, each after those that it borrows.
pub type Inputs = Vec<(String, Arc<Variable>)>;

pub struct Borrower {
    pub origin: Arc<Origin>,
    pub binding: PlainLet,
    pub mentions: Mentions,
    /// The variables that it names.
    pub owners: Names,
    /// Those that it borrows mutably, so that any other use of one ends it.
    pub exclusive: Names,
}

pub struct Static {
    /// Tells it from every other that this session has had.
    pub number: usize,
    pub shape: Shape,
}

#[derive(Clone)]
pub struct LiveVtable {
    pub table: Vtable,
    /// What the cells that made it mention, if the type, the `impl` or the contents may be their own.
    pub cell: Option<Arc<Mentions>>,
}

/// A variable or a static that had to go.
#[derive(Clone, Debug, PartialEq)]
pub struct Loss {
    pub name: String,
    pub is_static: bool,
    /// Completes "because".
    pub cause: String,
    /// The value that the runner must drop.
    pub slot: Option<String>,
}

impl Type {
    /// Whether it is made by a closure or a block, so that compiling that again makes another type.
    pub fn is_local(&self) -> bool {
        ["{", "impl ", ENTRY_PREFIX]
            .iter()
            .any(|mark| self.text.contains(mark))
    }
}

impl Variable {
    pub fn is_stored(&self) -> bool {
        matches!(self.value, Value::Stored(_))
    }

    pub fn has_value(&self) -> bool {
        matches!(self.value, Value::Stored(_) | Value::Borrower(_))
    }

    pub fn borrower(&self) -> Option<&Arc<Borrower>> {
        match &self.value {
            Value::Borrower(borrower) => Some(borrower),
            _ => None,
        }
    }
}

impl Session {
    /// The definitions that compile.
    pub fn usable(&self) -> Vec<Arc<Definition>> {
        let all = self.definitions.iter();
        all.filter(|it| !self.broken.contains_key(&it.id))
            .cloned()
            .collect()
    }

    pub fn notes_on_broken(&self) -> Vec<String> {
        let all = self.definitions.iter();
        all.filter_map(|it| Some(set_aside(it, self.broken.get(&it.id)?)))
            .collect()
    }

    /// The recipe of `type_`, if it cannot be written down.
    pub fn recipe_of<'a>(&self, type_: &'a Type) -> Option<&'a Arc<Recipe>> {
        // Under a `for<'a>`, rustc leaves out some lifetimes that are not `'static`.
        let is_ambiguous =
            type_.text.contains("for<") && with_static_lifetimes(&type_.text) != type_.text;
        let is_nameless = type_.is_local() || is_ambiguous || self.nameless.contains(&type_.key);
        type_.recipe.as_ref().filter(|_| is_nameless)
    }

    /// The types that must be in a program for it to declare `variables`.
    pub fn types_of<'a>(
        &self,
        variables: impl IntoIterator<Item = &'a Arc<Variable>>,
    ) -> BTreeMap<&'a (usize, String), &'a Type> {
        let mut unread: Vec<&Arc<Variable>> = variables.into_iter().collect();
        let mut types = BTreeMap::new();
        while let Some(variable) = unread.pop() {
            let type_ = &*variable.type_;
            if variable.borrower().is_none() && types.insert(&type_.key, type_).is_none() {
                let inputs = self.recipe_of(type_).into_iter().flat_map(|it| &it.inputs);
                unread.extend(inputs.map(|(_, input)| input));
            }
        }
        types
    }

    /// What the code that declares `variables` mentions.
    pub fn mentions_of<'a>(
        &self,
        variables: impl IntoIterator<Item = &'a Arc<Variable>> + Clone,
    ) -> Mentions {
        let mut mentions = Mentions::default();
        let mut declared: Vec<&Arc<Variable>> = variables.clone().into_iter().collect();
        for type_ in self.types_of(variables).into_values() {
            match self.recipe_of(type_) {
                Some(recipe) => {
                    mentions.extend(&recipe.cell.mentions());
                    declared.extend(recipe.inputs.iter().map(|(_, input)| input));
                }
                None => mentions.names.extend(Mentions::of(&type_.text).names),
            }
        }
        for variable in declared {
            if let Some(borrower) = variable.borrower() {
                mentions.extend(&borrower.mentions);
                mentions
                    .names
                    .extend(Mentions::of(&variable.type_.text).names);
            }
        }
        mentions
    }

    /// Removes a variable, and whatever borrows it.
    pub fn remove(&mut self, name: &str, cause: &str) -> Vec<Loss> {
        let Some(variable) = self.variables.remove(name) else {
            return Vec::new();
        };
        self.depart(name, cause);
        let loss = variable.has_value().then(|| Loss {
            name: name.into(),
            is_static: false,
            cause: cause.into(),
            slot: variable.is_stored().then(|| variable.slot.clone()),
        });
        loss.into_iter().chain(self.remove_orphans()).collect()
    }

    /// Removes the borrowers of variables that have no value.
    pub fn remove_orphans(&mut self) -> Vec<Loss> {
        let is_gone = |name: &&String| !self.variables.get(*name).is_some_and(|it| it.has_value());
        let orphans = self.variables.iter().filter_map(|(name, variable)| {
            let owner = variable.borrower()?.owners.iter().find(is_gone)?;
            Some((name.clone(), format!("it borrows `{owner}`, which is gone")))
        });
        let orphans: Vec<(String, String)> = orphans.collect();
        (orphans.iter())
            .flat_map(|(name, cause)| self.remove(name, cause))
            .collect()
    }

    /// Removes every value, for when the runner that held them is gone.
    pub fn remove_values(&mut self, cause: &str) -> Vec<Loss> {
        let names: Vec<String> = self.variables.keys().cloned().collect();
        let mut losses: Vec<Loss> = names
            .iter()
            .flat_map(|name| self.remove(name, cause))
            .collect();
        let statics = std::mem::take(&mut self.statics);
        losses.extend(statics.keys().map(|path| self.static_loss(path, cause)));
        (self.hidden, self.vtables, self.ran, self.lent) = Default::default();
        losses
    }

    pub fn static_loss(&self, path: &str, cause: &str) -> Loss {
        let declared = self.definitions.iter().flat_map(|it| &it.statics);
        let is_declared = |word: &&str| declared.clone().any(|it| it.name == *word);
        let words =
            || dispatch_lab::text::words(path).filter(|word| word.parse::<usize>().is_err());
        Loss {
            name: words()
                .filter(is_declared)
                .last()
                .or(words().last())
                .unwrap_or(path)
                .into(),
            is_static: true,
            cause: cause.into(),
            slot: None,
        }
    }

    pub fn depart(&mut self, name: &str, cause: &str) {
        Arc::make_mut(&mut self.departed).insert(name.into(), cause.into());
    }
}
