//! A cell's text to definitions and statements. Knows nothing of compilers or processes.

mod cell;
mod definition;
mod header;
pub mod lexical;
mod macros;
mod mentions;
mod statics;
mod text;

pub use cell::{Binding, Cell};
pub use definition::{Definition, Kind};
pub use mentions::{Mentions, Names};
pub use statics::Static;
pub use text::{Generated, Mark, Origin};

use ra_ap_syntax::{AstNode, SourceFile, SyntaxNode, SyntaxToken, ast};

/// What makes a cell parse as the inside of a function.
const BODY_START: &str = "fn cell() {";

/// The statements and items of `code`, whose offsets are `BODY_START.len()` too high; and whether
/// it parsed cleanly.
fn parse_body(code: &str) -> (Vec<SyntaxNode>, bool) {
    let parse = SourceFile::parse(&format!("{BODY_START}{code}\n}}"), lexical::EDITION);
    let root = parse.syntax_node();
    let list = root.descendants().find_map(ast::StmtList::cast);
    let whole = list
        .as_ref()
        .is_some_and(|list| list.syntax().text_range().end() == root.text_range().end());
    let nodes = list
        .iter()
        .flat_map(|list| list.syntax().children())
        .collect();
    (nodes, whole && parse.errors().is_empty())
}

/// Every token but spaces and comments.
fn tokens_of(node: &SyntaxNode) -> impl Iterator<Item = SyntaxToken> + use<> {
    let tokens = node
        .descendants_with_tokens()
        .filter_map(|element| element.into_token());
    tokens.filter(|token| {
        !token.kind().is_trivia()
            && !token.text().starts_with("//")
            && !token.text().starts_with("/*")
    })
}

/// The same for any two spellings of the same code.
fn normalised(node: &SyntaxNode) -> String {
    tokens_of(node).map(|token| format!("{token} ")).collect()
}

/// An identifier without its `r#`.
fn plain_name(text: &str) -> String {
    text.trim_start_matches("r#").to_owned()
}
