//! Which definitions a set of names leads to.

use crate::rust::syntax::{Definition, Kind, Names};
use std::collections::HashMap;
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq)]
pub enum Follow {
    /// What decides a layout or a constant's value.
    Data,
    /// What could run.
    Code,
    /// What the compiler must see for the code to mean what it would with every definition in sight.
    Compilation,
}

pub struct Reached<'a> {
    pub definitions: Vec<&'a Arc<Definition>>,
    pub names: Names,
}

pub fn reach(all: &[Arc<Definition>], roots: Names, follow: Follow) -> Reached<'_> {
    let mut search = Search::new(all, roots, follow);
    let mut unreached: Vec<&Arc<Definition>> = all.iter().collect();
    let mut definitions = Vec::new();
    loop {
        let count = definitions.len();
        // Newest first: definitions mostly use older ones, so one pass follows a whole chain.
        for index in (0..unreached.len()).rev() {
            if search.leads_to(unreached[index]) {
                let definition = unreached.remove(index);
                search.names.extend(definition.mentions.all.iter().cloned());
                if !matches!(definition.kind, Kind::Member(_)) {
                    search.names.extend(definition.names.iter().cloned());
                }
                definitions.push(definition);
            }
        }
        if definitions.len() == count {
            return Reached {
                definitions,
                names: search.names,
            };
        }
    }
}

/// Whether `names` would lead straight to `definition`, which need not be among `all`.
pub fn would_reach(all: &[Arc<Definition>], names: &Names, definition: &Definition) -> bool {
    Search::new(all, names.clone(), Follow::Code).leads_to(definition)
}

struct Search<'a> {
    names: Names,
    follow: Follow,
    /// The definitions that can stand in an `impl`'s header, by name.
    types: HashMap<&'a str, &'a Definition>,
}

impl<'a> Search<'a> {
    fn new(all: &'a [Arc<Definition>], names: Names, follow: Follow) -> Self {
        let is_type = |definition: &&Arc<Definition>| {
            !matches!(
                definition.kind,
                Kind::Value | Kind::Macro(_) | Kind::Member(_)
            )
        };
        let types = all.iter().filter(is_type).flat_map(|definition| {
            definition
                .names
                .iter()
                .map(|name| (name.as_str(), &**definition))
        });
        Self {
            names,
            follow,
            types: types.collect(),
        }
    }

    fn leads_to(&self, definition: &Definition) -> bool {
        let any = |names: &Names| names.iter().any(|name| self.has_member(name));
        if self.follow == Follow::Compilation && definition.has_hidden_effects {
            return true;
        }
        match &definition.kind {
            Kind::Member(header) => {
                (any(&definition.names) || definition.names.is_empty())
                    && self.involves(&header.self_names) != Some(false)
            }
            Kind::Impl(_) | Kind::Trait
                if self.follow == Follow::Data && !any(&definition.data_members) =>
            {
                false
            }
            Kind::Impl(header) => {
                let (own_trait, own_type) = (
                    self.involves(&header.trait_names),
                    self.involves(&header.self_names),
                );
                let is_users_trait = (self.types.get(header.trait_name()))
                    .is_some_and(|found| matches!(found.kind, Kind::Trait));
                match is_users_trait {
                    true => own_trait == Some(true) && own_type != Some(false),
                    false => {
                        own_type == Some(true) || (own_type.is_none() && own_trait != Some(false))
                    }
                }
            }
            Kind::Import if definition.names.is_empty() => {
                self.names
                    .iter()
                    .any(|name| self.types.contains_key(name.as_str()))
                    || self.follow == Follow::Code
            }
            _ => {
                definition.names.iter().any(|name| self.has(name))
                    || any(&definition.members)
                    || (definition.has_inner_impls
                        && self.follow != Follow::Data
                        && self.involves(&definition.mentions.all) == Some(true))
            }
        }
    }

    fn has(&self, name: &str) -> bool {
        self.names.contains(name)
            || (self.follow == Follow::Compilation && self.names.contains(&format!(".{name}")))
    }

    /// A member's name can also be handed bare to a macro.
    fn has_member(&self, name: &str) -> bool {
        self.names.contains(name) || self.names.contains(&name[1..])
    }

    /// Whether any of the user's types among `names` has been reached, looking through aliases and
    /// imports; `None` if none of them is the user's.
    fn involves(&self, names: &Names) -> Option<bool> {
        let mut unread: Vec<&str> = names.iter().map(String::as_str).collect();
        let mut read = Vec::new();
        let mut answer = None;
        while let Some(name) = unread.pop() {
            let Some(definition) = self.types.get(name).filter(|_| !read.contains(&name)) else {
                continue;
            };
            read.push(name);
            match definition.kind {
                Kind::Alias | Kind::Import => {
                    unread.extend(definition.mentions.all.iter().map(String::as_str))
                }
                _ if self.has(name) => return Some(true),
                _ => answer = Some(false),
            }
        }
        answer
    }
}
