//! What a stored value could contain, and so which changes it cannot survive.

use super::Change;
use super::reach::{Follow, reach, would_reach};
use crate::rust::syntax::{Cell, Definition, Kind, Mentions, Names};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// Parts of a type behind which anything could be. The names are of library types that hide a `dyn`.
const OPEN: &str = "dyn fn & * Error JoinHandle LazyCell LazyLock Waker Bench mechanisms";
/// Parts through which a value changes although its variable is not `mut`.
const SHARED: &str = "* Cell RefCell UnsafeCell OnceCell OnceLock Mutex RwLock AtomicPtr Sender SyncSender Receiver channel";
/// Collections that are arranged by their elements' comparisons.
const KEYED: &str = "HashMap HashSet BTreeMap BTreeSet BinaryHeap";
const COMPARISONS: [&str; 4] = ["Hash", "PartialEq", "PartialOrd", "Ord"];
const KNOWN_CRATES: [&str; 6] = [
    "std",
    "core",
    "alloc",
    "crate",
    "dispatch_lab",
    "dispatch_cell",
];

#[derive(Clone)]
pub struct Holder {
    pub type_names: Names,
    /// For a value of an open type, the names of the types and code that may have got into it.
    pub escaped: Names,
    /// A name for this value itself, which others take in when they may be handles to the same state.
    pub identity: String,
    is_shared: bool,
}

impl Holder {
    pub fn new(type_names: Names) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        Self {
            type_names,
            escaped: Names::new(),
            identity: format!("#{}", COUNT.fetch_add(1, Ordering::Relaxed)),
            is_shared: false,
        }
    }

    /// What can pass from this value into others.
    pub fn contents(&self) -> impl Iterator<Item = String> {
        self.type_names
            .iter()
            .chain(&self.escaped)
            .chain([&self.identity])
            .cloned()
    }

    pub fn take_in(&mut self, flow: &Names, definitions: &[Arc<Definition>]) {
        let layout = reach(definitions, self.type_names.clone(), Follow::Data).names;
        let is_foreign = roots(&layout, definitions).next().is_some();
        if is_foreign || has_any(&layout, OPEN) {
            self.escaped.extend(flow.iter().cloned());
            self.is_shared |= is_foreign || has_any(&layout, SHARED) || has_any(flow, SHARED);
        }
    }

    pub fn shares_with(&self, flow: &Names) -> bool {
        let mut identities = flow.range("#".to_owned().."$".to_owned());
        self.is_shared
            && identities
                .any(|identity| *identity == self.identity || self.escaped.contains(identity))
    }

    /// The crates whose types or code could be inside.
    pub fn crates(&self, definitions: &[Arc<Definition>]) -> Names {
        let mut names = reach(definitions, self.type_names.clone(), Follow::Data).names;
        if !self.escaped.is_empty() {
            names.extend(reach(definitions, self.contents().collect(), Follow::Code).names);
        }
        roots(&names, definitions).collect()
    }

    /// The crates that the type names, other than the standard library and the companion.
    pub fn foreign_roots<'a>(
        &'a self,
        definitions: &'a [Arc<Definition>],
    ) -> impl Iterator<Item = String> + 'a {
        roots(&self.type_names, definitions)
    }
}

impl Change<'_> {
    /// Why a value must go, if it must.
    pub fn upsets(&self, holder: &Holder) -> Option<String> {
        self.upsets_data(&holder.type_names)
            .or_else(|| self.upsets_code(self.code_roots(holder)))
    }

    pub fn upsets_data(&self, names: &Names) -> Option<String> {
        let reached = reach(self.before, names.clone(), Follow::Data);
        // A new type can take over a name that came from a prelude or a glob.
        let hides = |new: &&&Arc<Definition>| {
            matches!(
                new.kind,
                Kind::Type | Kind::Alias | Kind::Module | Kind::Import | Kind::Opaque
            ) && !new.names.is_disjoint(&reached.names)
        };
        let culprit =
            self.first_removed(&reached.definitions)
                .or(self.added.iter().find(hides).copied());
        culprit.map(|definition| format!("`{}` changed", definition.label))
    }

    fn upsets_code(&self, roots: Names) -> Option<String> {
        if roots.is_empty() {
            return None;
        }
        let reached = reach(self.before, roots, Follow::Code);
        let takes_over = |new: &&&Arc<Definition>| {
            changes_old_code(new) && would_reach(self.before, &reached.names, new)
        };
        let culprit = self.first_removed(&reached.definitions).or(self
            .added
            .iter()
            .find(takes_over)
            .copied());
        culprit.map(|definition| format!("`{}` changed", definition.label))
    }

    /// Where to look for the code that a value holds or is arranged by.
    fn code_roots(&self, holder: &Holder) -> Names {
        if !holder.escaped.is_empty() {
            return holder.contents().collect();
        }
        let layout = reach(self.before, holder.type_names.clone(), Follow::Data).names;
        let compares = |definition: &Definition| matches!(&definition.kind, Kind::Impl(header) if COMPARISONS.contains(&header.trait_name()) && !header.self_names.is_disjoint(&layout));
        let comparisons: Vec<_> = self
            .before
            .iter()
            .filter(|old| has_any(&layout, KEYED) && compares(old))
            .collect();
        // Only the comparisons count, not every `impl` of the same types.
        let reaches_change = comparisons.iter().any(|comparison| {
            let called =
                reach(self.before, comparison.mentions.all.clone(), Follow::Data).definitions;
            self.first_removed(&called)
                .or(self.first_removed(&[comparison]))
                .is_some()
        });
        if reaches_change { layout } else { Names::new() }
    }

    fn first_removed<'a>(&self, among: &[&'a Arc<Definition>]) -> Option<&'a Arc<Definition>> {
        among
            .iter()
            .copied()
            .find(|definition| self.removed.iter().any(|old| Arc::ptr_eq(old, definition)))
    }
}

/// Whether a definition that replaces nothing can still upset a value. Most cannot, and asking this
/// first keeps the cost of a new definition independent of the number of variables.
pub fn can_disturb(new: &Definition, is_in_use: impl Fn(&String) -> bool) -> bool {
    match &new.kind {
        Kind::Value | Kind::Macro(_) | Kind::Trait => false,
        Kind::Impl(_) => changes_old_code(new),
        _ => new.names.iter().any(is_in_use),
    }
}

/// A destructor joins every table of its type, and an inherent method hides a trait's.
fn changes_old_code(new: &Definition) -> bool {
    match &new.kind {
        Kind::Impl(header) => header.trait_name() == "Drop",
        kind => matches!(kind, Kind::Member(_)),
    }
}

/// The cell's statements, merged wherever they share a variable, since data can then pass either way.
pub fn groups(cell: &Cell, is_stored: impl Fn(&str) -> bool) -> Vec<Mentions> {
    let bound: Names = cell
        .statements
        .iter()
        .flat_map(|statement| &statement.binds)
        .map(|binding| binding.name.clone())
        .collect();
    let mut groups: Vec<Mentions> = Vec::new();
    for statement in &cell.statements {
        let mut merged = statement.mentions.clone();
        let variables: Names = merged
            .all
            .iter()
            .filter(|name| bound.contains(*name) || is_stored(name))
            .cloned()
            .collect();
        for group in groups.extract_if(.., |group| !group.all.is_disjoint(&variables)) {
            merged.extend(&group);
        }
        groups.push(merged);
    }
    groups
}

fn has_any(names: &Names, list: &str) -> bool {
    list.split(' ')
        .any(|name| names.contains(name) || names.contains(&format!(".{name}")))
}

/// The starts of paths that are neither the user's modules, nor types, nor crates that never change.
fn roots<'a>(
    names: &'a Names,
    definitions: &'a [Arc<Definition>],
) -> impl Iterator<Item = String> + 'a {
    let is_users = |root: &str| {
        definitions.iter().any(|definition| {
            definition.names.contains(root) && !definition.plain.contains("extern crate")
        })
    };
    (names.iter().filter_map(|name| name.strip_suffix("::")))
        .filter(move |root| {
            root.starts_with(char::is_lowercase) && !KNOWN_CRATES.contains(root) && !is_users(root)
        })
        .map(String::from)
}
