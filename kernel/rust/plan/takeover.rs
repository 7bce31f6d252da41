//! Whether a definition that replaces nothing still changes what older code means.

use super::reach::Reach;
use crate::rust::syntax::{Definition, Header, Impl, Kind, Mentions};
use std::sync::Arc;

/// What the standard library's derives and blanket `impl`s give a type, and the methods that `Error`
/// provides. Any other method of another crate's trait comes with an `impl` that declares one more.
const IMPLIED_METHODS: &str = "borrow borrow_mut cause clamp clone clone_from clone_into cmp default \
    deref description drop eq fmt from ge gt hash hash_slice into le lt max min ne partial_cmp source \
    to_owned to_string try_from try_into type_id";

/// Code that has been compiled.
pub struct Old<'a> {
    pub reach: &'a Reach<'a>,
    /// As for [`Reach::of`].
    pub files: &'a Mentions,
    pub has_dependencies: bool,
}

impl Old<'_> {
    /// The first of `added` with which it could mean something else.
    pub fn taken_over_by<'a>(&self, added: &'a [Arc<Definition>]) -> Option<&'a Arc<Definition>> {
        let types = added
            .iter()
            .filter(|it| matches!(it.kind, Kind::Type | Kind::Module));
        let new_types: Vec<&String> = types.flat_map(|it| &it.names).collect();
        added.iter().find(|new| {
            let is_inner = new.header().is_none();
            let is_near = !is_inner || self.reach.has_type_among(&new.mentions.names);
            let is_for_an_old_type = |block: &&Impl| {
                block
                    .header
                    .head
                    .iter()
                    .all(|head| !new_types.contains(&head))
                    && self.reach.applies(&block.header)
            };
            // It hides a name of a prelude or a glob.
            !new.names.is_disjoint(&self.reach.mentions.free)
                || is_near && is_inner && new.has_unseen_impls
                || is_near
                    && new
                        .impls
                        .iter()
                        .filter(is_for_an_old_type)
                        .any(|block| self.gives_way_to(block))
        })
    }

    fn gives_way_to(&self, block: &Impl) -> bool {
        let calls = &self.reach.mentions.calls;
        let is_called = |member: &String| calls.contains(&format!(".{member}"));
        let is_in_a_path = |member: &String| {
            let names = self.reach.definitions.iter().flat_map(|old| &old.names);
            let mut qualifiers = names.map(String::as_str).chain(["Self", ">"]);
            qualifiers.any(|it| calls.contains(&format!("{it}::{member}")))
        };
        // Method lookup may have gone on past this type, to its `Deref` target.
        let derefs = self.impls().any(|it| it.members.contains("deref"));
        let mut members = block.members.iter();
        if block.is_inherent {
            let mut used = members.filter(|it| is_called(it) || is_in_a_path(it));
            return used.any(|it| derefs || self.could_be_a_traits(it, &block.header));
        }
        // A destructor joins every table of its type.
        block.members.contains("drop")
            || derefs
            || members.any(|it| is_called(it) && self.has_rival(it, block))
    }

    /// Whether some trait could have given a type with this `header` the method `member`.
    fn could_be_a_traits(&self, member: &str, header: &Header) -> bool {
        let may_provide = |old: &Impl| {
            let is_for_it =
                old.header.head.is_none() || !old.header.self_names.is_disjoint(&header.self_names);
            !old.is_inherent
                && is_for_it
                && match self.trait_of(&old.header) {
                    Some(declaration) => declaration.members.contains(member),
                    None => !old.members.iter().all(|it| is_implied(it)),
                }
        };
        is_implied(member)
            || self.has_dependencies
            || self.impls().any(may_provide)
            || self.has_unseen(member)
    }

    /// Whether a call of `member`, of a trait's new `impl`, could have found another until now.
    fn has_rival(&self, member: &str, new: &Impl) -> bool {
        let Some(own) = self
            .trait_of(&new.header)
            .filter(|_| new.header.head.is_some())
        else {
            return true;
        };
        let is_peer = |old: &Impl| {
            old.header.head.is_some() && old.header.trait_name == new.header.trait_name
        };
        let is_other_trait =
            |old: &&Definition| matches!(old.kind, Kind::Trait) && old.id != own.id;
        is_implied(member)
            || self
                .impls()
                .any(|old| old.members.contains(member) && !is_peer(old))
            || self
                .definitions()
                .filter(is_other_trait)
                .any(|old| old.members.contains(member))
            || self.has_unseen(member)
    }

    /// Whether a trait inside a module or a file may have `member`.
    fn has_unseen(&self, member: &str) -> bool {
        self.definitions().any(|old| {
            let is_in_an_impl = old.impls.iter().any(|it| it.members.contains(member));
            let is_nested =
                !matches!(old.kind, Kind::Trait) && old.members.contains(member) && !is_in_an_impl;
            is_nested
                || old.mentions.reads_files
                    && self.files.has_impl
                    && self.files.names.contains(member)
        })
    }

    fn trait_of(&self, header: &Header) -> Option<&Definition> {
        let name = header.trait_name.as_ref()?;
        self.definitions()
            .find(|it| matches!(it.kind, Kind::Trait) && it.names.contains(name))
    }

    fn definitions(&self) -> impl Iterator<Item = &Definition> {
        self.reach.definitions.iter().map(|it| &***it)
    }

    fn impls(&self) -> impl Iterator<Item = &Impl> {
        self.definitions().flat_map(|it| &it.impls)
    }
}

fn is_implied(member: &str) -> bool {
    IMPLIED_METHODS.split_whitespace().any(|it| it == member)
}
