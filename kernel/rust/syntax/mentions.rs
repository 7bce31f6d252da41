//! The names that a piece of code uses.
//!
//! This is by spelling, with no name resolution, so it finds too many and never too few.

use super::{parse_body, plain_name, tokens_of};
use ra_ap_syntax::{SyntaxKind, SyntaxKind::*, SyntaxNode, SyntaxToken, T};
use std::collections::BTreeSet;

/// A name that starts a path is kept as it is, with `name::` beside it if the path goes on. Any
/// other, such as a method's, is kept as `.name`. The entries `dyn`, `fn`, `&` and `*` stand for trait
/// objects, function pointers, references (but for `&str`) and raw pointers.
pub type Names = BTreeSet<String>;

#[derive(Clone, Debug, Default)]
pub struct Mentions {
    pub all: Names,
    /// Those that a value could go on to use: all but functions that are only called.
    pub escaping: Names,
    /// Whether the code holds a closure or the like, whose body can outlive the call that made it.
    pub makes_code: bool,
}

impl Mentions {
    pub fn of(node: &SyntaxNode) -> Self {
        let tokens: Vec<SyntaxToken> = tokens_of(node).collect();
        let mut mentions = Self::default();
        let can_matter = |token: &SyntaxToken| {
            token.kind().is_any_identifier()
                || matches!(token.kind(), STRING | T![|] | T![&] | T![*])
        };
        for (index, token) in tokens
            .iter()
            .enumerate()
            .filter(|(_, token)| can_matter(token))
        {
            let (before, after) = (&tokens[..index], &tokens[index + 1..]);
            let parents: Vec<SyntaxKind> =
                (token.parent_ancestors().take_while(|parent| parent != node))
                    .map(|parent| parent.kind())
                    .collect();
            let in_macro = parents.first() == Some(&TOKEN_TREE);
            mentions.makes_code |= match token.kind() {
                T![async] => true,
                T![|] => in_macro || parents.contains(&CLOSURE_EXPR),
                T![fn] | T![impl] => in_macro || parents.contains(&STMT_LIST),
                _ => false,
            };
            let names = names_in(token, before, after, &parents);
            let is_called =
                token.text().starts_with(|c: char| !c.is_uppercase()) && starts_with(after, "(");
            if !is_called {
                mentions.escaping.extend(names.iter().cloned());
            }
            mentions.all.extend(names);
        }
        if mentions.makes_code {
            mentions.escaping = mentions.all.clone();
        }
        mentions
    }

    pub fn of_type(text: &str) -> Names {
        let (nodes, _) = parse_body(&format!("type Stored = {text};"));
        nodes.iter().flat_map(|node| Self::of(node).all).collect()
    }

    pub fn extend(&mut self, other: &Self) {
        self.all.extend(other.all.iter().cloned());
        self.escaping.extend(other.escaping.iter().cloned());
        self.makes_code |= other.makes_code;
    }
}

fn names_in(
    token: &SyntaxToken,
    before: &[SyntaxToken],
    after: &[SyntaxToken],
    parents: &[SyntaxKind],
) -> Vec<String> {
    let in_attribute = parents.contains(&ATTR);
    match (token.kind(), parents) {
        // A name in a pattern may be a constant's; any other `NAME` is being declared.
        (IDENT, [NAME, parent, ..]) if *parent != IDENT_PAT => Vec::new(),
        (IDENT, _) => {
            let name = plain_name(token.text());
            if in_attribute || continues_a_path(before) {
                vec![format!(".{name}")]
            } else if starts_with(after, "::") {
                vec![format!("{name}::"), name]
            } else {
                vec![name]
            }
        }
        (STRING, _) if in_attribute => words(token.text()).map(|word| format!(".{word}")).collect(),
        // Format strings capture variables, as `{name}` or `{:width$}`.
        (STRING, [TOKEN_TREE, ..]) => (token.text().split('{').skip(1))
            .flat_map(|rest| words(rest.split('}').next().unwrap_or_default()))
            .map(String::from)
            .collect(),
        (T![dyn], _) | (T![fn], [FN_PTR_TYPE | TOKEN_TREE, ..]) | (T![*], [PTR_TYPE, ..]) => {
            vec![token.text().into()]
        }
        (T![&], [REF_TYPE, ..])
            if !starts_with(after, "str") && !starts_with(after, "'staticstr") =>
        {
            vec!["&".into()]
        }
        _ => Vec::new(),
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
}

/// By text, since inside a macro's arguments `::` is two tokens.
fn starts_with(tokens: &[SyntaxToken], text: &str) -> bool {
    tokens
        .iter()
        .take(2)
        .map(SyntaxToken::text)
        .collect::<String>()
        .starts_with(text)
}

fn continues_a_path(before: &[SyntaxToken]) -> bool {
    let kinds: Vec<SyntaxKind> = before.iter().rev().take(3).map(SyntaxToken::kind).collect();
    match kinds[..] {
        [T![.], T![.], ..] => false,
        [T![.], ..] => true,
        [T![::], qualifier, ..] | [T![:], T![:], qualifier] => {
            matches!(qualifier, IDENT | T![>] | T![Self])
        }
        _ => false,
    }
}
