//! The session's definitions after a cell.

use super::reach::{Follow, Reach};
use super::{Facts, Session};
use crate::rust::syntax::{Cell, Definition, DefinitionId, Kind, Names, reread};
use std::collections::BTreeSet;
use std::sync::Arc;

pub struct Redefinition {
    pub notes: Vec<String>,
    /// The older definitions that are set aside if they fail to compile. An error in any other is the
    /// cell's, as it would be in one program.
    pub may_break: BTreeSet<DefinitionId>,
}

/// Puts the cell's definitions into `session`, in the place of those that they replace.
pub fn redefine(session: &mut Session, cell: &Cell, facts: &Facts) -> Redefinition {
    let before = std::mem::take(&mut session.definitions);
    let mut notes = Vec::new();
    let retired = retired(&before, cell, facts);
    let remove_replaced = |old: &[Arc<Definition>]| -> Vec<Arc<Definition>> {
        let goes = |old: &Arc<Definition>| {
            cell.definitions.iter().any(|new| new.replaces(old))
                || facts.superseded.contains(&old.id)
                || facts.forgets.contains(&old.label)
                || retired.iter().any(|it| it.id == old.id)
        };
        let staying = old.iter().filter(|old| !goes(old));
        staying.chain(&cell.definitions).cloned().collect()
    };
    let mut after = remove_replaced(&before);
    let gone = missing_from(&before, &after);
    if gone
        .iter()
        .any(|old| !old.mentions.declared_macros.is_empty())
    {
        after = remove_replaced(&expand_again(&before, &after));
    }
    let is_whole = |old: &&&Arc<Definition>| matches!(old.kind, Kind::Group | Kind::Opaque);
    let groups = gone
        .iter()
        .filter(is_whole)
        .filter(|it| facts.superseded.contains(&it.id));
    notes.extend(
        groups.map(|old| format!("Removed all of `{}`, which this cell redefines.", old.label)),
    );
    notes.extend(
        (retired.iter())
            .map(|old| format!("Removed `{}`, which this cell no longer holds.", old.label)),
    );

    let has_new_tools = session
        .tools
        .as_ref()
        .is_some_and(|old| *old != facts.tools);
    let is_change = !gone.is_empty() || has_new_tools;
    let was_broken = std::mem::take(&mut session.broken);
    let mut may_break = BTreeSet::new();
    for old in after.iter().filter(|it| it.id.0 != cell.origin.number) {
        let could_be_mended = || {
            let reach = Reach::of(&old.mentions, &after, &session.files.1, Follow::Code);
            is_change
                || facts.files_changed
                || cell.definitions.iter().any(|new| reach.contains(new))
        };
        match (facts.broken.get(&old.id), was_broken.get(&old.id)) {
            (Some(error), earlier) => {
                notes.extend(earlier.is_none().then(|| set_aside(old, error)));
                session.broken.insert(old.id, error.clone());
            }
            (None, Some(error)) if !could_be_mended() => {
                drop(session.broken.insert(old.id, error.clone()))
            }
            (None, earlier) => may_break.extend((is_change || earlier.is_some()).then_some(old.id)),
        }
    }
    session.definitions = after;
    notes.extend(surprises(cell, session));
    Redefinition { notes, may_break }
}

pub fn set_aside(definition: &Definition, error: &str) -> String {
    let label = &definition.label;
    format!("`{label}` no longer compiles ({error}), so it is left out until you mend it.")
}

/// Those of `these` that are not among `others` in any spelling.
pub fn missing_from<'a>(
    these: &'a [Arc<Definition>],
    others: &[Arc<Definition>],
) -> Vec<&'a Arc<Definition>> {
    let known: BTreeSet<&str> = others.iter().map(|it| it.tokens.as_str()).collect();
    these
        .iter()
        .filter(|it| !known.contains(it.tokens.as_str()))
        .collect()
}

/// The `impl`s and methods that an earlier run of this cell gave to a type or trait that it still
/// defines, and that it has lost since.
fn retired<'a>(
    before: &'a [Arc<Definition>],
    cell: &Cell,
    facts: &Facts,
) -> Vec<&'a Arc<Definition>> {
    let types = (cell.definitions.iter()).filter(|it| matches!(it.kind, Kind::Type | Kind::Trait));
    let types: Names = types.flat_map(|it| it.names.iter().cloned()).collect();
    let is_respelled = |new: &Definition, old: &Definition| {
        (new.header().zip(old.header())).is_some_and(|(new, old)| new.loose == old.loose)
            && new.supersedes(old)
    };
    let is_retired = |old: &&Arc<Definition>| {
        let mut held = cell.definitions.iter().chain(&facts.neighbours);
        let concerns = match old.header() {
            Some(header) => header.concerns(&types),
            None => {
                old.has_inner_impls()
                    && old.names.is_empty()
                    && !old.mentions.names.is_disjoint(&types)
            }
        };
        cell.origin.id.is_some()
            && old.origin.id == cell.origin.id
            && concerns
            && !held.any(|new| new.replaces(old) || is_respelled(new, old))
    };
    before.iter().filter(is_retired).collect()
}

/// `before`, with what each macro call makes now that a macro has changed. An item that something
/// else had replaced stays out.
fn expand_again(before: &[Arc<Definition>], after: &[Arc<Definition>]) -> Vec<Arc<Definition>> {
    let mut definitions = Vec::new();
    for siblings in before.chunk_by(|one, other| one.is_sibling_of(other)) {
        let Some(call) = &siblings[0].call else {
            definitions.extend_from_slice(siblings);
            continue;
        };
        let was_replaced = |label: &String| {
            call.labels.contains(label) && siblings.iter().all(|it| it.label != *label)
        };
        let made = reread(&siblings[0], after).into_iter();
        definitions.extend(made.filter(|it| !was_replaced(&it.label)).map(Arc::new));
    }
    definitions
}

/// Where the cell means less than it seems to.
fn surprises(cell: &Cell, session: &Session) -> Vec<String> {
    let headers = cell.definitions.iter().filter_map(|it| it.header());
    let implemented: Vec<&String> = headers.filter_map(|it| it.head.as_ref()).collect();
    let is_in_a_trait = |member: &Definition| {
        let mut others = session
            .definitions
            .iter()
            .filter(|it| !matches!(it.kind, Kind::Member(_)));
        others.any(|other| !other.members.is_disjoint(&member.members))
    };
    let hides = |old: &&Arc<Definition>| match &old.kind {
        Kind::Member(header) if old.id.0 != cell.origin.number => {
            header
                .head
                .as_ref()
                .is_some_and(|it| implemented.contains(&it))
                && is_in_a_trait(old)
        }
        _ => false,
    };
    let hiding = session.definitions.iter().filter(hides).map(|old| {
        let label = &old.label;
        format!("`{label}` from an earlier cell still hides the trait's method. `:forget {label}` removes it.")
    });
    let has_main = cell
        .definitions
        .iter()
        .any(|new| new.names.contains("main"));
    let main = (has_main && cell.statements.is_empty())
        .then(|| "`main` is defined but not run. Call it, or start the cell with `%%rust`.".into());
    hiding.chain(main).collect()
}
