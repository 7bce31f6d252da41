//! What an `impl` block is for.

use super::{Mentions, Names, plain_name, tokens_of};
use ra_ap_syntax::ast::{self, HasGenericParams};
use ra_ap_syntax::{AstNode, SyntaxKind, T};

#[derive(Clone, Debug, Default)]
pub struct Header {
    /// Such as `fmt::Display for Circle<T>`.
    pub written: String,
    /// The same for two ways of writing one header: paths cut to their last names, type parameters
    /// numbered and lifetimes left out. `fmt::Write` and `io::Write` come out the same too.
    pub loose: String,
    pub trait_names: Names,
    pub self_names: Names,
}

impl Header {
    pub fn of(block: &ast::Impl) -> Self {
        let parameters: Vec<String> = (block.generic_param_list().iter())
            .flat_map(ast::GenericParamList::type_or_const_params)
            .filter_map(|parameter| Some(plain_name(parameter.name()?.text())))
            .collect();
        let names = |part: Option<ast::Type>| -> Names {
            let all = part
                .map(|part| Mentions::of(part.syntax()).all)
                .unwrap_or_default();
            all.into_iter()
                .filter(|name| !parameters.contains(name))
                .collect()
        };
        let parts: Vec<ast::Type> = block.trait_().into_iter().chain(block.self_ty()).collect();
        let joined = |show: &dyn Fn(&ast::Type) -> String| {
            parts.iter().map(show).collect::<Vec<_>>().join(" for ")
        };
        Self {
            written: joined(&|part| {
                part.to_string()
                    .split_whitespace()
                    .collect::<Vec<_>>()
                    .join(" ")
            }),
            loose: joined(&|part| loosely(part, &parameters)),
            trait_names: names(block.trait_()),
            self_names: names(block.self_ty()),
        }
    }

    /// The last name of the trait's path.
    pub fn trait_name(&self) -> &str {
        self.loose.split([' ', '<']).next().unwrap_or_default()
    }
}

fn loosely(part: &ast::Type, parameters: &[String]) -> String {
    let mut words: Vec<String> = Vec::new();
    for token in tokens_of(part.syntax()) {
        match (
            token.kind(),
            parameters.iter().position(|name| name == token.text()),
        ) {
            (T![::], _) => drop(words.pop_if(|word| word.ends_with(char::is_alphanumeric))),
            (SyntaxKind::LIFETIME_IDENT, _) => {}
            (_, Some(position)) => words.push(position.to_string()),
            _ => words.push(token.text().into()),
        }
    }
    words.concat()
}
