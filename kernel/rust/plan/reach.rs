//! Which definitions some code leads to.
//!
//! A definition is left out only if nothing that has been reached could name it, and it has no way
//! to matter without being named.

use crate::rust::syntax::{Definition, Header, Kind, Mentions, Names};
use std::collections::HashMap;
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq)]
pub enum Follow {
    /// What could run, or decide a layout.
    Code,
    /// That, and what must be beside it in a program.
    Compilation,
}

pub struct Reach<'a> {
    pub definitions: Vec<&'a Arc<Definition>>,
    pub mentions: Mentions,
    follow: Follow,
    /// The definitions that an `impl`'s header can name.
    types: HashMap<&'a str, &'a Definition>,
    /// Whether it calls a macro that cannot be looked into, and so could name anything.
    is_unbounded: bool,
}

impl<'a> Reach<'a> {
    /// `files` is what the files that definitions read mention.
    pub fn of(
        roots: &Mentions,
        all: &'a [Arc<Definition>],
        files: &Mentions,
        follow: Follow,
    ) -> Self {
        let is_type = |it: &&Arc<Definition>| !matches!(it.kind, Kind::Value | Kind::Macro(_));
        let types = all.iter().filter(is_type);
        let mut reach = Self {
            definitions: Vec::new(),
            mentions: roots.clone(),
            follow,
            types: types
                .flat_map(|it| it.names.iter().map(|name| (name.as_str(), &**it)))
                .collect(),
            is_unbounded: false,
        };
        let mut unreached: Vec<&Arc<Definition>> = all.iter().collect();
        reach.spread(&mut unreached, files);
        // What these make may have been named. Only code that names their own items runs their methods.
        let has_foreign_attribute = reach.mentions.has_foreign_attribute;
        for definition in unreached.extract_if(.., |it| it.makes_unknown_items()) {
            reach.add(definition, files);
        }
        reach.mentions.has_foreign_attribute &=
            has_foreign_attribute || follow == Follow::Compilation;
        reach.spread(&mut unreached, files);
        if follow == Follow::Code {
            // An import of a trait counts without being named, though what it leads to does not.
            (reach.definitions).extend(
                unreached
                    .iter()
                    .filter(|it| matches!(it.kind, Kind::Import)),
            );
        }
        reach
    }

    pub fn contains(&self, definition: &Definition) -> bool {
        self.definitions.iter().any(|it| it.id == definition.id)
    }

    /// Whether some reached code has a macro or an attribute of another crate.
    pub fn has_foreign_code(&self) -> bool {
        self.is_unbounded || self.mentions.has_foreign_attribute
    }

    /// Whether an `impl` with this header could be used by what has been reached.
    pub fn applies(&self, header: &Header) -> bool {
        let kind = |name: &String| self.types.get(name.as_str()).map(|it| &it.kind);
        let is_reached = |name: &String| self.mentions.names.contains(name);
        let is_nominal = |name: &&String| matches!(kind(name), Some(Kind::Type | Kind::Module));
        let is_other_name = |name| matches!(kind(name), Some(Kind::Alias | Kind::Import));
        if let Some(name) = &header.trait_name
            && matches!(kind(name), Some(Kind::Trait))
            && !is_reached(name)
        {
            return false;
        }
        if let Some(head) = header
            .head
            .as_ref()
            .filter(|it| matches!(kind(it), Some(Kind::Type)))
        {
            return is_reached(head);
        }
        // A module can pass on a type from elsewhere, which it then mentions.
        let passes_on = |name: &String| {
            self.types.get(name.as_str()).is_some_and(|module| {
                let declares = |it: &String| {
                    ["struct", "enum"]
                        .iter()
                        .any(|word| module.tokens.contains(&format!("{word} {it} ")))
                };
                !header.self_names.iter().any(declares)
                    && self.has_type_among(&module.mentions.names)
            })
        };
        let mut nominal = header.self_names.iter().filter(is_nominal).peekable();
        nominal.peek().is_none()
            || nominal.any(|name| is_reached(name) || passes_on(name))
            || header.self_names.iter().any(is_other_name)
    }

    /// Whether one of `names` is a type or trait of the user's that has been reached.
    pub fn has_type_among(&self, names: &Names) -> bool {
        (names.iter())
            .any(|it| self.types.contains_key(it.as_str()) && self.mentions.names.contains(it))
    }

    fn spread(&mut self, unreached: &mut Vec<&'a Arc<Definition>>, files: &Mentions) {
        loop {
            let count = self.definitions.len();
            // Newest first: definitions mostly use older ones, so one pass follows a whole chain.
            for index in (0..unreached.len()).rev() {
                if self.leads_to(unreached[index]) || self.leads_to_file(unreached[index], files) {
                    self.add(unreached.remove(index), files);
                }
            }
            if self.definitions.len() == count {
                if self.is_unbounded || !self.has_foreign_macro() {
                    return;
                }
                self.is_unbounded = true;
            }
        }
    }

    fn leads_to(&self, definition: &Definition) -> bool {
        let mentions = &self.mentions;
        let has_member =
            || mentions.has_foreign_attribute || !definition.members.is_disjoint(&mentions.members);
        let is_sibling = || {
            self.follow == Follow::Compilation
                && definition.call.is_some()
                && self
                    .definitions
                    .iter()
                    .any(|it| it.is_sibling_of(definition))
        };
        let by_kind = match &definition.kind {
            Kind::Member(header) => {
                (has_member() || definition.members.is_empty()) && self.applies(header)
            }
            Kind::Impl(header) => self.applies(header),
            Kind::Import => definition.names.is_empty() || self.follow == Follow::Compilation,
            Kind::Trait | Kind::Module | Kind::Group => has_member(),
            _ => false,
        };
        by_kind
            || self.is_unbounded
            || !definition.names.is_disjoint(&mentions.names)
            || !definition
                .mentions
                .declared_macros
                .is_disjoint(&mentions.macros)
            || definition.has_inner_impls() && self.has_type_among(&definition.mentions.names)
            || is_sibling()
    }

    /// The same for what is in the files that `definition` may read.
    fn leads_to_file(&self, definition: &Definition, files: &Mentions) -> bool {
        let mentions = &self.mentions;
        definition.mentions.reads_files
            && (self.follow == Follow::Compilation && matches!(definition.kind, Kind::Module)
                || !files.declared_macros.is_disjoint(&mentions.macros)
                || files.has_foreign_attribute
                || files.has_impl
                    && (self.has_type_among(&files.names)
                        || !files.names.is_disjoint(&mentions.members)))
    }

    fn add(&mut self, definition: &'a Arc<Definition>, files: &Mentions) {
        self.mentions.extend(&definition.mentions);
        self.mentions.names.extend(definition.names.iter().cloned());
        if definition.mentions.reads_files {
            self.mentions.extend(files);
        }
        self.definitions.push(definition);
    }

    fn has_foreign_macro(&self) -> bool {
        !self
            .mentions
            .macros
            .is_subset(&self.mentions.declared_macros)
    }
}
