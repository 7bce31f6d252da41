//! What an `impl` block is for.

use super::lexical::tokens;
use super::{Mentions, Names, plain_name};
use ra_ap_syntax::ast::{self, HasGenericParams};
use ra_ap_syntax::{SyntaxKind, T};

#[derive(Clone, Debug)]
pub struct Header {
    /// Such as `fmt::Display for Circle<T>`.
    pub written: String,
    /// Two headers that rustc finds in conflict are two spellings of one if this is the same: paths
    /// are cut to their last names, type parameters are numbered and lifetimes are left out.
    pub loose: String,
    /// The trait's name, if its path is no more than that.
    pub trait_name: Option<String>,
    /// The name that the type starts with, unless that is a parameter, a reference or the like.
    pub head: Option<String>,
    pub self_names: Names,
    pub trait_names: Names,
    /// Whether it has type parameters.
    pub is_generic: bool,
}

impl Header {
    pub fn of(block: &ast::Impl) -> Self {
        let parameters: Vec<String> = (block.generic_param_list().iter())
            .flat_map(ast::GenericParamList::type_or_const_params)
            .filter_map(|parameter| Some(plain_name(parameter.name()?.text())))
            .collect();
        let names = |part: Option<ast::Type>| -> Names {
            let mut names = Mentions::of(&part.map(|it| it.to_string()).unwrap_or_default()).names;
            names.retain(|name| !parameters.contains(name));
            names
        };
        let parts = block.trait_().into_iter().chain(block.self_ty());
        let parts: Vec<String> = parts.map(|part| part.to_string()).collect();
        let loose: Vec<String> = parts.iter().map(|it| loosely(it, &parameters)).collect();
        let written = parts.join(" for ");
        Self {
            written: written.split_whitespace().collect::<Vec<_>>().join(" "),
            loose: loose.join(" for "),
            trait_name: <[String; 1]>::try_from(segments(block.trait_()))
                .ok()
                .map(|[name]| name),
            head: (segments(block.self_ty()).into_iter().next())
                .filter(|name| !parameters.contains(name)),
            self_names: names(block.self_ty()),
            trait_names: names(block.trait_()),
            is_generic: !parameters.is_empty(),
        }
    }

    /// Whether it is for the type, or of the trait, with one of these names.
    pub fn concerns(&self, names: &Names) -> bool {
        !self.self_names.is_disjoint(names)
            || self
                .trait_name
                .as_ref()
                .is_some_and(|it| names.contains(it))
    }
}

/// The names in a type's path, less the `crate`, `self` or `super` that it may start with.
fn segments(part: Option<ast::Type>) -> Vec<String> {
    let Some(ast::Type::PathType(part)) = part else {
        return Vec::new();
    };
    let path = part.path();
    let all = path.iter().flat_map(|path| path.segments());
    // A projection starts with no name, and could be any type.
    let names = all.map(|segment| Some(plain_name(segment.name_ref()?.text())));
    let mut names = names.collect::<Option<Vec<String>>>().unwrap_or_default();
    names.retain(|name| !["crate", "self", "super"].contains(&name.as_str()));
    names
}

fn loosely(part: &str, parameters: &[String]) -> String {
    let mut words: Vec<(SyntaxKind, String)> = Vec::new();
    for token in tokens(part) {
        let position = parameters.iter().position(|name| name == token.text);
        match (token.kind, position) {
            (T![:], _) => drop(words.pop_if(|(kind, _)| kind.is_any_identifier())),
            (SyntaxKind::LIFETIME_IDENT, _) => {}
            (kind, Some(position)) => words.push((kind, position.to_string())),
            (kind, None) => words.push((kind, token.text.into())),
        }
    }
    words.into_iter().map(|(_, word)| word).collect()
}
