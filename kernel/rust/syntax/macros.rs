//! Expanding the user's `macro_rules!` macros, to see the items and bindings that they make.

use super::lexical::{EDITION, tokens};
use super::{parse_body, plain_name, tokens_of};
use ra_ap_ide_db::base_db::salsa;
use ra_ap_mbe::{DeclarativeMacro, MacroCallStyle};
use ra_ap_syntax::ast::{self, HasName};
use ra_ap_syntax::{AstNode, SyntaxKind, SyntaxNode, T};
use ra_ap_syntax_bridge::dummy_test_span_utils::DUMMY;
use std::collections::BTreeSet;

/// rustc's own default limit on nested expansions.
pub const DEPTH_LIMIT: usize = 128;

/// Gives the rules of the macro with a name, without their outer brackets.
pub type Macros<'a> = dyn Fn(&str) -> Option<String> + 'a;

pub struct Expansion {
    pub code: String,
    pub nodes: Vec<SyntaxNode>,
    /// Whether `code` means what the call does. It does not if a local variable of the macro is
    /// spelled like a name in the arguments, which only the compiler can keep apart.
    pub is_faithful: bool,
}

pub fn name_of(call: &ast::MacroCall) -> Option<String> {
    Some(plain_name(call.path()?.segment()?.name_ref()?.text()))
}

/// The call that a statement consists of.
pub fn call_in(statement: &SyntaxNode) -> Option<ast::MacroCall> {
    match statement.kind() {
        SyntaxKind::MACRO_CALL => ast::MacroCall::cast(statement.clone()),
        SyntaxKind::EXPR_STMT | SyntaxKind::MACRO_EXPR => call_in(
            &statement
                .children()
                .find(|child| child.kind() != SyntaxKind::ATTR)?,
        ),
        _ => None,
    }
}

pub fn inside(tree: &ast::TokenTree) -> String {
    let text = tree.to_string();
    text.get(1..text.len().saturating_sub(1))
        .unwrap_or_default()
        .to_owned()
}

/// One step of expansion, if the macro is the user's and a rule matches.
pub fn expand(call: &ast::MacroCall, macros: &Macros) -> Option<Expansion> {
    let (rules, arguments) = (macros(&name_of(call)?)?, inside(&call.token_tree()?));
    let tree =
        |text: &str| ra_ap_syntax_bridge::parse_to_token_tree_static_span(EDITION, DUMMY, text);
    let definition = DeclarativeMacro::parse_macro_rules(&tree(&rules)?, |_| EDITION);
    let database = salsa::DatabaseImpl::default();
    let result = definition.expand(
        &database,
        &tree(&arguments)?,
        |_| (),
        MacroCallStyle::FnLike,
        DUMMY,
    );
    let code = result
        .result()
        .ok()?
        .0
        .to_string()
        .replace("$crate", "crate");
    let (nodes, is_clean) = parse_body(&code);
    let (own, given) = (free_names(&rules), free_names(&arguments));
    let is_faithful = !(nodes.iter().flat_map(|node| node.descendants()))
        .filter_map(|node| ast::IdentPat::cast(node)?.name())
        .map(|name| plain_name(name.text()))
        .any(|name| own.contains(&name) && given.contains(&name));
    is_clean.then_some(Expansion {
        code,
        nodes,
        is_faithful,
    })
}

pub fn expand_if_it_has_statics(call: &ast::MacroCall, macros: &Macros) -> Option<String> {
    let mut unread = vec![name_of(call)?];
    let mut read = BTreeSet::new();
    loop {
        let name = unread.pop()?;
        let Some(rules) = macros(&name).filter(|_| read.insert(name)) else {
            continue;
        };
        if tokens(&rules).iter().any(|(kind, _)| *kind == T![static]) {
            break;
        }
        unread.extend(free_names(&rules));
    }
    let expansion = expand(call, macros).filter(|expansion| expansion.is_faithful)?;
    let only_items = expansion
        .nodes
        .iter()
        .all(|node| ast::Item::can_cast(node.kind()));
    Some(match only_items {
        true => expansion.code,
        false
            if expansion
                .nodes
                .iter()
                .any(|node| ast::LetStmt::can_cast(node.kind())) =>
        {
            return None;
        }
        false => format!("{{ {} }}", expansion.code),
    })
}

/// The statics in a call of `thread_local!` or `lazy_static!`.
pub fn declarations(call: &ast::MacroCall) -> Option<Vec<ast::Static>> {
    let text = inside(&call.token_tree()?).replace("static ref ", "static ");
    let (nodes, is_clean) = parse_body(&format!("{text}\n;"));
    let items = nodes.into_iter().map(ast::Static::cast);
    items.collect::<Option<_>>().filter(|_| is_clean)
}

/// Whether the arguments of someone else's macro start as an item does.
pub fn looks_like_items(call: &ast::MacroCall) -> bool {
    let first = call
        .token_tree()
        .and_then(|tree| tokens_of(tree.syntax()).nth(1));
    let starts_item = first.is_some_and(|token| {
        matches!(
            token.kind(),
            T![#]
                | T![pub]
                | T![static]
                | T![struct]
                | T![enum]
                | T![trait]
                | T![impl]
                | T![fn]
                | T![mod]
        )
    });
    starts_item
        && name_of(call)
            .is_some_and(|name| !["stringify", "quote", "parse_quote"].contains(&name.as_str()))
}

/// The identifiers that are neither a macro's `$parameter` nor a `.field`.
pub fn free_names(code: &str) -> BTreeSet<String> {
    let tokens = tokens(code);
    let is_free = |index: usize| index == 0 || !matches!(tokens[index - 1].0, T![$] | T![.]);
    (tokens.iter().enumerate())
        .filter(|(index, (kind, _))| *kind == SyntaxKind::IDENT && is_free(*index))
        .map(|(_, (_, range))| plain_name(&code[range.clone()]))
        .collect()
}
