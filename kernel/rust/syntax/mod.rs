//! A cell's text to definitions and statements. Knows nothing of compilers or processes.
//!
//! What is read here chooses which text rustc sees, and never changes that text.

mod cell;
mod definition;
mod header;
pub mod lexical;
mod macros;
mod mentions;
mod reader;
mod statement;
mod text;

pub use cell::{Cell, reread};
pub use definition::{Call, Definition, DefinitionId, Impl, Kind};
pub use header::Header;
pub use macros::with_chosen_items;
pub use mentions::{Mentions, Names};
pub use statement::{Binding, PlainLet, Statement};
pub use text::{Generated, Mark, Origin};

use ra_ap_syntax::{AstNode, SourceFile, SyntaxKind, SyntaxNode, TextRange, ast};
use std::ops::Range;

/// What makes a cell parse as the inside of a function.
pub const BODY_START: &str = "fn cell() {";

/// Code that was parsed as the inside of a function.
struct Body {
    /// Its statements and items.
    nodes: Vec<SyntaxNode>,
    first_error: Option<usize>,
    /// Whether the nodes cover the code, even if something in them is amiss.
    is_whole: bool,
}

impl Body {
    fn parse(code: &str) -> Self {
        let parse = SourceFile::parse(&format!("{BODY_START}{code}\n}}"), lexical::EDITION);
        let root = parse.syntax_node();
        let list = root.descendants().find_map(ast::StmtList::cast);
        let mut nodes: Vec<_> = list.iter().flat_map(|it| it.syntax().children()).collect();
        let is_whole = list
            .is_some_and(|it| it.syntax().text_range().end() == root.text_range().end())
            && (nodes.iter())
                .all(|node| node.kind() != SyntaxKind::ERROR && range_of(node).end <= code.len());
        nodes.retain(|_| is_whole);
        let errors = parse.errors();
        Self {
            nodes,
            first_error: errors.iter().map(|it| in_code(it.range()).start).min(),
            is_whole,
        }
    }

    fn is_clean(&self) -> bool {
        self.is_whole && self.first_error.is_none()
    }
}

/// A range of a [`Body`]'s tree, as offsets into its code.
fn in_code(range: TextRange) -> Range<usize> {
    let offset = |at| usize::from(at).saturating_sub(BODY_START.len());
    offset(range.start())..offset(range.end())
}

fn range_of(node: &SyntaxNode) -> Range<usize> {
    in_code(node.text_range())
}

/// Runs `parse` where code of the greatest depth that [`lexical::check_depth`] allows has room.
fn with_deep_stack<T: Send>(parse: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().stack_size(128 << 20);
        let thread = builder.spawn_scoped(scope, parse);
        (thread.expect("a thread can be started").join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// An identifier without its `r#`.
fn plain_name(text: &str) -> String {
    text.trim_start_matches("r#").to_owned()
}
