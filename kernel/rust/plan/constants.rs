//! Trait objects that are made at compile time.
//!
//! The debug information describes a table only where a cast happens at run time. For the rest, every
//! `impl` that a cell reaches is taken to have been made into an object.

use super::facts::{Shape, Vtable};
use super::reach::{Follow, Reach};
use super::session::{LiveVtable, Session};
use crate::rust::syntax::{Definition, Kind, Mentions, Names};
use std::sync::Arc;

/// The tables of the user's traits that code which mentions `roots` could make.
pub fn possible_tables(session: &Session, roots: &Mentions) -> Vec<LiveVtable> {
    let (usable, files) = (session.usable(), &session.files.1);
    let reach = Reach::of(roots, &usable, files, Follow::Code);
    let definitions = || reach.definitions.iter();
    // What the value holds is then anything that the cell can name.
    let cell = Arc::new(roots.clone());
    let table = |traits: Names, user_names: Names, is_open: bool| LiveVtable {
        table: Vtable {
            traits,
            shape: Shape {
                user_names,
                ..Shape::default()
            },
        },
        cell: is_open.then(|| cell.clone()),
    };
    let is_users_trait = |name: &String| {
        definitions().any(|it| {
            it.tokens.contains(&format!("trait {name} "))
                || it.mentions.reads_files && files.names.contains(name)
                || matches!(it.kind, Kind::Import)
                    && it.names.contains(name)
                    && is_renamed(it, &reach)
        })
    };
    let holds_code = |names: &Names| {
        let types = Reach::of(&Mentions::of_names(names), &usable, files, Follow::Code);
        types.definitions.iter().any(|it| it.has_code_pointer)
    };
    let has_code_pointers = definitions().any(|it| it.has_code_pointer);
    let mut tables = Vec::new();
    for definition in definitions() {
        let headers = definition.impls.iter().map(|block| &block.header);
        for header in headers.filter(|it| it.trait_names.iter().any(is_users_trait)) {
            let names: Names = header
                .self_names
                .union(&definition.names)
                .cloned()
                .collect();
            let is_open = header.is_generic
                || header.head.is_none()
                || has_code_pointers && holds_code(&names);
            tables.push(table(
                header
                    .trait_names
                    .union(&definition.names)
                    .cloned()
                    .collect(),
                names,
                is_open,
            ));
        }
    }
    let has_unseen_impls = |it: &&Arc<Definition>| {
        matches!(it.kind, Kind::Opaque)
            || it.mentions.has_foreign_attribute && it.mentions.names.iter().any(is_users_trait)
            || it.mentions.reads_files && files.has_impl
            || it.has_unseen_impls
            || matches!(it.kind, Kind::Macro(_))
                && it.mentions.has_impl
                && roots.macros.contains(&it.label)
    };
    let unseen: Vec<_> = definitions().filter(|it| has_unseen_impls(it)).collect();
    if roots.has_impl || !unseen.is_empty() {
        let may_hold_traits =
            |it: &&&Arc<Definition>| matches!(it.kind, Kind::Trait | Kind::Module | Kind::Group);
        let traits = definitions()
            .filter(may_hold_traits)
            .flat_map(|it| it.names.clone());
        let names = unseen
            .iter()
            .flat_map(|it| it.names.union(&it.mentions.names).cloned());
        tables.push(table(
            traits.collect(),
            names.collect(),
            roots.has_impl || has_code_pointers,
        ));
    }
    tables
}

/// Whether an import takes its name from something of the user's.
fn is_renamed(import: &Definition, reach: &Reach) -> bool {
    let others = reach
        .definitions
        .iter()
        .filter(|it| !matches!(it.kind, Kind::Import));
    others
        .flat_map(|it| &it.names)
        .any(|name| import.mentions.names.contains(name))
}
