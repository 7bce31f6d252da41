//! Types of the debug information, written as in source.

use super::debug::{Node, Tree};
use crate::inspect::structure::rust_names::shorten;

/// What to do with a `typedef`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Aliases {
    /// Keep those that a reader would know, such as `size_t`.
    Familiar,
    /// Resolve all, so that equal types read the same.
    Resolved,
}

impl Tree {
    /// The type of the field or parameter `node`.
    pub fn spell_type_of(&self, node: &Node) -> String {
        match self.declared_type(node) {
            Some(declared) => self.spell(declared),
            None => "void".into(),
        }
    }

    /// The type `node`.
    pub fn spell(&self, node: &Node) -> String {
        if !self.is_rust {
            return tidy(&self.declare(Some(node), "", Aliases::Familiar));
        }
        match self.dimensions(node).next() {
            Some(length) => format!("[{}; {length}]", self.spell_type_of(node)),
            None if node.name.is_none() => format!("*const {}", self.spell_type_of(node)),
            None => shorten(node.name()),
        }
    }

    /// A function's parameters in brackets, and any qualifiers of `this`.
    pub(super) fn parameters(&self, function: &Node, aliases: Aliases) -> String {
        let (mut list, mut qualifiers) = (Vec::new(), String::new());
        for parameter in self.children(function, gimli::DW_TAG_formal_parameter) {
            if !parameter.is_artificial {
                let declared = match aliases {
                    Aliases::Familiar => self.declared_type(parameter),
                    Aliases::Resolved => self.type_of(parameter),
                };
                list.push(self.declare(declared, "", aliases));
                continue;
            }
            let mut pointee = self
                .type_of(parameter)
                .and_then(|it| self.declared_type(it));
            while let Some((node, word)) = pointee.and_then(|it| Some((it, qualifier(it)?))) {
                qualifiers = format!("{qualifiers} {word}");
                pointee = self.declared_type(node);
            }
        }
        let ellipsis = self.children(function, gimli::DW_TAG_unspecified_parameters);
        list.extend(ellipsis.map(|_| "...".to_owned()));
        format!("({}){qualifiers}{}", list.join(", "), function.reference)
    }

    /// A C++ name with its namespaces and classes.
    pub fn qualified_name(&self, node: &Node) -> String {
        let node = node.specification.map_or(node, |id| &self[id]);
        let name = match (&node.name, node.tag) {
            (Some(name), _) => name,
            (None, gimli::DW_TAG_namespace) => "(anonymous namespace)",
            (None, gimli::DW_TAG_union_type) => return "(unnamed union)".into(),
            (None, _) => return "(unnamed)".into(),
        };
        match node.parent.map(|id| &self[id]) {
            Some(scope) if scope.is_record() || scope.tag == gimli::DW_TAG_namespace => {
                format!("{}::{name}", self.qualified_name(scope))
            }
            _ => name.to_owned(),
        }
    }

    /// C's inside-out syntax: `declarator` is what has been built so far around the name.
    fn declare(&self, node: Option<&Node>, declarator: &str, aliases: Aliases) -> String {
        let gap = match declarator.starts_with(['*', '&', '[']) || declarator.is_empty() {
            true => "",
            false => " ",
        };
        let Some(node) = node else {
            return format!("void{gap}{declarator}");
        };
        let inner = self.declared_type(node);
        let around = |declarator: String| self.declare(inner, &declarator, aliases);
        let pointer = |sign: &str| match inner.map(|it| it.tag) {
            Some(gimli::DW_TAG_subroutine_type | gimli::DW_TAG_array_type) => {
                around(format!("({sign}{declarator})"))
            }
            _ => around(format!("{sign}{declarator}")),
        };
        if let Some(word) = qualifier(node) {
            return match inner.map(|it| it.tag) {
                Some(gimli::DW_TAG_pointer_type) => around(format!(" {word}{declarator}")),
                // g++ qualifies both an array and its elements.
                Some(gimli::DW_TAG_array_type) => around(declarator.into()),
                _ => format!("{word} {}", around(declarator.into())),
            };
        }
        match node.tag {
            gimli::DW_TAG_pointer_type => pointer("*"),
            gimli::DW_TAG_reference_type => pointer("&"),
            gimli::DW_TAG_rvalue_reference_type => pointer("&&"),
            gimli::DW_TAG_ptr_to_member_type => {
                let class = node
                    .containing_type
                    .map(|id| self.qualified_name(&self[id]));
                pointer(&format!("{}::*", class.unwrap_or_default()))
            }
            gimli::DW_TAG_array_type => {
                let lengths: String = self.dimensions(node).map(|n| format!("[{n}]")).collect();
                around(format!("{declarator}{lengths}"))
            }
            gimli::DW_TAG_subroutine_type => {
                around(format!("{declarator}{}", self.parameters(node, aliases)))
            }
            gimli::DW_TAG_restrict_type => around(declarator.into()),
            gimli::DW_TAG_typedef if self.hides_nothing(node, aliases) => around(declarator.into()),
            _ => format!("{}{gap}{declarator}", self.qualified_name(node)),
        }
    }

    /// Whether the type under `alias` says more than the alias does.
    fn hides_nothing(&self, alias: &Node, aliases: Aliases) -> bool {
        let names_an_unnamed_type =
            (self.declared_type(alias)).is_some_and(|it| it.is_record() && it.name.is_none());
        let is_internal =
            alias.name().starts_with('_') || alias.parent.is_some_and(|id| self[id].is_record());
        !names_an_unnamed_type && (aliases == Aliases::Resolved || is_internal)
    }
}

fn qualifier(node: &Node) -> Option<&'static str> {
    match node.tag {
        gimli::DW_TAG_const_type => Some("const"),
        gimli::DW_TAG_volatile_type => Some("volatile"),
        gimli::DW_TAG_atomic_type => Some("_Atomic"),
        _ => None,
    }
}

/// A C++ name without the parts that nobody writes.
pub(super) fn tidy(name: &str) -> String {
    name.replace("std::__cxx11::", "std::")
        .replace("std::__1::", "std::")
        .replace("std::__1::", "std::")
        .replace("(anonymous namespace)::", "")
        .replace(" >", ">")
        .replace(
            "std::basic_string<char, std::char_traits<char>, std::allocator<char>>",
            "std::string",
        )
}
