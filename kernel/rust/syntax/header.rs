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
            trait_name: (path_of(block.trait_()).filter(|path| path.qualifier().is_none()))
                .and_then(first_name),
            head: (path_of(block.self_ty()).and_then(first_name))
                .filter(|name| !parameters.contains(name)),
            self_names: names(block.self_ty()),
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

fn path_of(part: Option<ast::Type>) -> Option<ast::Path> {
    match part? {
        ast::Type::PathType(part) => part.path(),
        _ => None,
    }
}

fn first_name(path: ast::Path) -> Option<String> {
    Some(plain_name(path.first_segment()?.name_ref()?.text()))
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
