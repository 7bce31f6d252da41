//! Which values a change makes untrustworthy.
//!
//! Data goes if rustc now lays its type out differently. Code goes if anything that it could reach
//! has changed. What code a value can hold is decided by its type, and never by its history.

use super::Facts;
use super::facts::{Contents, Shape};
use super::reach::{Follow, Reach};
use super::redefine::missing_from;
use super::session::{LiveVtable, Loss, Session, Value, Variable};
use super::takeover::Old;
use crate::rust::syntax::{Definition, Kind, Mentions, Names};
use dispatch_lab::text::words;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The methods by which the standard collections arrange what they hold.
const ORDERING_METHODS: &str = "hash eq ne cmp partial_cmp lt le gt ge build_hasher finish";

/// Each `String` here is a cause, which completes "because".
pub struct Change<'a> {
    session: &'a Session,
    before: Vec<Arc<Definition>>,
    after: Vec<Arc<Definition>>,
    removed: Vec<Arc<Definition>>,
    added: Vec<Arc<Definition>>,
    /// Crates, statics and the like that are not what they were.
    names: BTreeMap<String, String>,
    /// Why no compiled code is what a new cell would get.
    all_code: Option<String>,
    /// The traits that have a table with stale code in it.
    traits: BTreeMap<String, String>,
    reset_static: Option<String>,
    has_dependencies: bool,
}

impl<'a> Change<'a> {
    pub fn between(session: &'a Session, next: &Session, facts: &Facts) -> Self {
        let (before, after) = (session.usable(), next.usable());
        let mut removed: Vec<_> = missing_from(&before, &after).into_iter().cloned().collect();
        let reads_files = before
            .iter()
            .filter(|it| it.mentions.reads_files && facts.files_changed);
        removed.extend(reads_files.cloned());
        let old = session.tools.as_ref().unwrap_or(&facts.tools);
        let crates = old.crates.difference(&facts.tools.crates);
        let mut names: BTreeMap<String, String> = crates
            .map(|(name, _)| (name.clone(), format!("the dependency `{name}` changed")))
            .collect();
        if old.variables != facts.tools.variables {
            let cause = "the environment that it was built in changed";
            names.extend(["env", "option_env"].map(|name| (name.into(), cause.into())));
        }
        Self {
            session,
            added: missing_from(&after, &before).into_iter().cloned().collect(),
            all_code: (old.flags != facts.tools.flags).then(|| "the build's flags changed".into()),
            before,
            after,
            removed,
            names,
            traits: BTreeMap::new(),
            reset_static: None,
            has_dependencies: !old.crates.is_empty(),
        }
    }

    /// Gives the user's types new identities if one that a dependency may be keeping has changed.
    /// Compiled code has the old ones in it.
    pub fn renew_identities(&mut self, next: &mut Session) {
        if self.is_any()
            && !self.session.lent.names.is_empty()
            && let Some(cause) = self.affects(&self.session.lent)
        {
            self.all_code = Some(cause);
            next.generation += 1;
            next.lent = Default::default();
        }
    }

    /// Whether all the definitions must be checked again.
    pub fn is_any(&self) -> bool {
        !(self.removed.is_empty() && self.added.is_empty() && self.names.is_empty())
            || self.all_code.is_some()
    }

    /// Whether it could matter to any value. If so, rustc must say what their types have become.
    pub fn could_matter(&self) -> bool {
        if !self.is_any() {
            return false;
        }
        let reach = self.reach(&self.session.ran);
        let could_take_a_name = |new: &Arc<Definition>| {
            let is_glob = matches!(new.kind, Kind::Import) && new.names.is_empty();
            (reach.definitions.iter()).any(|old| {
                is_glob || new.makes_unknown_items() || !new.names.is_disjoint(&old.mentions.names)
            })
        };
        // Any `impl` can change what a recipe infers, or how its closures capture.
        let has_recipes = self
            .session
            .variables
            .values()
            .any(|it| it.is_stored() && it.type_.is_local());
        let is_used = |new: &Arc<Definition>| {
            has_recipes && !new.impls.is_empty() && reach.has_type_among(&new.mentions.names)
        };
        self.cause_in(&reach).is_some()
            || self.added.iter().any(is_used)
            || self.added.iter().any(could_take_a_name)
    }

    /// Why code that mentions `roots` is out of date, if it is.
    pub fn affects(&self, roots: &Mentions) -> Option<String> {
        self.cause_in(&self.reach(roots))
    }

    /// Removes from `next` each value of a local type whose recipe no longer means what it did, since
    /// its code is compiled afresh from that.
    pub fn remove_stale_closures(&self, next: &mut Session) -> Vec<Loss> {
        let mut variables = next.variables.clone();
        variables.retain(|_, variable| variable.is_stored() && variable.type_.is_local());
        let causes = variables.iter().filter_map(|(name, variable)| {
            Some((name, self.affects(&self.session.mentions_of([variable]))?))
        });
        causes
            .flat_map(|(name, cause)| next.remove(name, &cause))
            .collect()
    }

    /// Removes from `next` each value that cannot stay. `probe` has their types as they now are.
    pub fn remove_stale(mut self, next: &mut Session, probe: &Contents) -> Vec<Loss> {
        let mut losses = Vec::new();
        // A stale table can be held by a static or by another table's type, and code can use a static.
        loop {
            let count = next.statics.len() + next.vtables.len();
            next.vtables.retain(|vtable| self.keeps_vtable(vtable));
            for (path, old) in next.statics.clone() {
                let now = probe.statics.get(&path).map(|item| &item.shape);
                if let Some(cause) = self.static_cause(&path, &old.shape, now) {
                    next.statics.remove(&path);
                    let loss = self.session.static_loss(&path, &cause);
                    let cause = format!("the static `{}` was reset", loss.name);
                    let owner = words(&path).find(|word| self.is_defined(word));
                    let owner = owner.map(String::from).unwrap_or(loss.name.clone());
                    self.names.insert(owner, cause.clone());
                    self.reset_static = Some(cause);
                    losses.push(loss);
                }
            }
            if count == next.statics.len() + next.vtables.len() {
                break;
            }
        }
        for (name, variable) in next.variables.clone() {
            let Value::Stored(old) = &variable.value else {
                continue;
            };
            let now = probe.variables.get(&name).or(old.as_ref());
            if let Some(cause) =
                self.variable_cause(&variable, old.as_deref(), now.map(Arc::as_ref))
            {
                losses.extend(next.remove(&name, &cause));
            } else if let Some(variable) = next.variables.get_mut(&name) {
                Arc::make_mut(variable).value = Value::Stored(now.cloned());
            }
        }
        losses
    }

    /// What is likeliest to have changed the type of `variable`.
    pub fn type_cause(&self, variable: &Arc<Variable>) -> String {
        (self.affects(&self.session.mentions_of([variable]))).unwrap_or("its type changed".into())
    }

    fn variable_cause(
        &self,
        variable: &Arc<Variable>,
        old: Option<&Shape>,
        now: Option<&Shape>,
    ) -> Option<String> {
        match (old, now) {
            (Some(old), Some(now)) if old.layout != now.layout => self
                .crate_cause(old)
                .or_else(|| Some(self.type_cause(variable))),
            // None of the user's types could get into it, so its name has come to mean another.
            (None, Some(now)) if !now.user_names.is_empty() && !variable.type_.is_local() => {
                Some(self.type_cause(variable))
            }
            (_, Some(now)) => self.shape_cause(now),
            (_, None) => Some("its type could not be read".into()),
        }
    }

    fn static_cause(&self, path: &str, old: &Shape, now: Option<&Shape>) -> Option<String> {
        let path: Names = words(path).map(String::from).collect();
        let declarations = |definitions: &[Arc<Definition>]| -> Vec<_> {
            let is_owner = |it: &&Arc<Definition>| match it.header() {
                Some(header) => header.concerns(&path) && !it.members.is_disjoint(&path),
                None => !it.names.is_disjoint(&path),
            };
            let statics = definitions
                .iter()
                .filter(is_owner)
                .flat_map(|it| &it.statics);
            statics
                .filter(|item| path.contains(&item.name))
                .cloned()
                .collect()
        };
        let (before, after) = (declarations(&self.before), declarations(&self.after));
        if !before
            .iter()
            .map(|it| &it.tokens)
            .eq(after.iter().map(|it| &it.tokens))
        {
            return Some("its definition changed".into());
        }
        let whole = Mentions::of_names(&path);
        if now.is_none_or(|now| now.layout != old.layout) {
            return Some(self.affects(&whole).unwrap_or("its type changed".into()));
        }
        // A macro or a file has declared it, so its initialiser cannot be told from its surroundings.
        let mut initialiser = if before.is_empty() {
            whole
        } else {
            Mentions::default()
        };
        before
            .iter()
            .for_each(|item| initialiser.extend(&item.initialiser));
        let cause = self.cause_in_definitions(&self.reach(&initialiser));
        cause.or_else(|| self.shape_cause(old))
    }

    fn keeps_vtable(&mut self, LiveVtable { table, cell }: &LiveVtable) -> bool {
        let mut roots = Mentions::default();
        roots
            .names
            .extend(table.traits.union(&table.shape.user_names).cloned());
        roots.extend(cell.as_deref().unwrap_or(&Mentions::default()));
        let Some(cause) = self
            .affects(&roots)
            .or_else(|| self.shape_cause(&table.shape))
        else {
            return true;
        };
        // It may have been cast to any supertrait.
        let supertraits = self
            .reach(&Mentions::of_names(&table.traits))
            .mentions
            .names;
        for name in supertraits {
            self.traits.entry(name).or_insert_with(|| cause.clone());
        }
        false
    }

    /// Why a value whose layout is unchanged must go all the same.
    fn shape_cause(&self, shape: &Shape) -> Option<String> {
        let of_names = |names: &Names| Mentions {
            names: names.clone(),
            ..Mentions::default()
        };
        let when =
            |condition: bool, cause: &dyn Fn() -> Option<String>| condition.then(cause).flatten();
        self.crate_cause(shape)
            .or_else(|| {
                shape
                    .traits
                    .iter()
                    .find_map(|name| self.traits.get(name).cloned())
            })
            .or_else(|| when(shape.hides_anything, &|| self.affects(&self.session.ran)))
            .or_else(|| {
                when(!shape.keys.is_empty(), &|| {
                    self.ordering_cause(&of_names(&shape.keys))
                })
            })
            .or_else(|| {
                when(!shape.arguments.is_empty(), &|| {
                    self.affects(&of_names(&shape.arguments))
                })
            })
            .or_else(|| when(shape.has_references, &|| self.reset_static.clone()))
    }

    fn crate_cause(&self, shape: &Shape) -> Option<String> {
        shape
            .crates
            .iter()
            .find_map(|name| self.names.get(name).cloned())
    }

    /// Why a collection of `keys` is no longer arranged as they would now arrange it.
    fn ordering_cause(&self, keys: &Mentions) -> Option<String> {
        let orders = |definition: &Definition| {
            let has_method = ORDERING_METHODS
                .split(' ')
                .any(|it| definition.members.contains(it));
            has_method && !matches!(definition.kind, Kind::Member(_))
                || definition.makes_unknown_items()
                || definition.mentions.reads_files
        };
        let reach = self.reach(keys);
        // What is derived goes by the type's own text.
        let is_type =
            |old: &&Arc<Definition>| matches!(old.kind, Kind::Type | Kind::Module | Kind::Group);
        let retyped = self
            .removed
            .iter()
            .filter(is_type)
            .find(|old| reach.contains(old));
        retyped.map(|old| changed(old)).or_else(|| {
            let mut methods = reach.definitions.iter().filter(|old| orders(old));
            methods.find_map(|old| match self.removed.iter().find(|it| it.id == old.id) {
                Some(old) => Some(changed(old)),
                None => self.cause_in_definitions(&self.reach(&old.mentions)),
            })
        })
    }

    fn reach(&self, roots: &Mentions) -> Reach<'_> {
        Reach::of(roots, &self.before, &self.session.files.1, Follow::Code)
    }

    fn cause_in(&self, reach: &Reach) -> Option<String> {
        self.cause_in_definitions(reach).or(self.all_code.clone())
    }

    fn cause_in_definitions(&self, reach: &Reach) -> Option<String> {
        let removed = self.removed.iter().filter(|old| reach.contains(old));
        // A type is the likelier cause, where a cell has changed it along with its `impl`s.
        let removed = removed.min_by_key(|old| old.header().is_some());
        let old = Old {
            reach,
            files: &self.session.files.1,
            has_dependencies: self.has_dependencies,
        };
        let added = || old.taken_over_by(&self.added);
        let mut names = self.names.iter();
        (removed.or_else(added).map(|it| changed(it))).or_else(|| {
            Some(
                names
                    .find(|(name, _)| reach.mentions.names.contains(*name))?
                    .1
                    .clone(),
            )
        })
    }

    fn is_defined(&self, name: &str) -> bool {
        self.before.iter().any(|it| it.names.contains(name))
    }
}

fn changed(definition: &Definition) -> String {
    format!("`{}` changed", definition.label)
}
