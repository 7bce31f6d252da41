//! The user's `macro_rules!` macros. They are expanded only to learn the names that they make.

use super::lexical::{EDITION, check_depth, tokens};
use super::{Body, plain_name};
use ra_ap_ide_db::base_db::salsa;
use ra_ap_mbe::{DeclarativeMacro, MacroCallStyle};
use ra_ap_syntax::{AstNode, SyntaxKind, SyntaxNode, T, ast};
use ra_ap_syntax_bridge::dummy_test_span_utils::DUMMY;
use std::cell::Cell;

/// rustc's own default limit on nested expansions.
const DEPTH_LIMIT: usize = 128;
/// How much text the expansions of one cell may read. A macro that calls itself twice, or doubles
/// its arguments, would never finish; past this it is left to the compiler.
const BUDGET: usize = 2 << 20;

pub struct Macros<'a> {
    /// Gives the rules of the macro with a name, without their outer brackets.
    find: &'a dyn Fn(&str) -> Option<String>,
    spent: &'a Cell<usize>,
}

pub struct Expansion {
    pub rules: String,
    pub code: String,
    pub nodes: Vec<SyntaxNode>,
}

impl<'a> Macros<'a> {
    pub fn new(find: &'a dyn Fn(&str) -> Option<String>, spent: &'a Cell<usize>) -> Self {
        Self { find, spent }
    }
}

pub fn name_of(call: &ast::MacroCall) -> Option<String> {
    Some(plain_name(call.path()?.segment()?.name_ref()?.text()))
}

/// The call that a statement consists of.
pub fn call_in(statement: &SyntaxNode) -> Option<ast::MacroCall> {
    match statement.kind() {
        SyntaxKind::MACRO_CALL => ast::MacroCall::cast(statement.clone()),
        SyntaxKind::EXPR_STMT | SyntaxKind::MACRO_EXPR => {
            let mut parts = statement.children();
            call_in(&parts.find(|part| part.kind() != SyntaxKind::ATTR)?)
        }
        _ => None,
    }
}

pub fn inside(tree: Option<ast::TokenTree>) -> String {
    let text = tree.map(|tree| tree.to_string()).unwrap_or_default();
    let inner = text.get(1..text.len().saturating_sub(1));
    inner.unwrap_or_default().to_owned()
}

/// One step of expansion, if the macro is the user's and a rule matches.
pub fn expand(call: &ast::MacroCall, macros: &Macros, depth: usize) -> Option<Expansion> {
    let qualifier = call.path()?.qualifier();
    qualifier
        .is_none_or(|it| it.to_string() == "crate")
        .then_some(())?;
    let (rules, arguments) = ((macros.find)(&name_of(call)?)?, inside(call.token_tree()));
    macros
        .spent
        .update(|spent| spent + rules.len() + arguments.len() + 100);
    (depth < DEPTH_LIMIT && macros.spent.get() < BUDGET).then_some(())?;
    let tree = |text| ra_ap_syntax_bridge::parse_to_token_tree_static_span(EDITION, DUMMY, text);
    let definition = DeclarativeMacro::parse_macro_rules(&tree(&rules)?, |_| EDITION);
    let database = salsa::DatabaseImpl::default();
    let style = MacroCallStyle::FnLike;
    let result = definition.expand(&database, &tree(&arguments)?, |_| (), style, DUMMY);
    let code = result
        .result()
        .ok()?
        .0
        .to_string()
        .replace("$crate", "crate");
    check_depth(&code).ok()?;
    let body = Body::parse(&code);
    body.is_clean().then_some(Expansion {
        rules,
        code,
        nodes: body.nodes,
    })
}

/// Defines a macro `name` that is the one with `rules`, but for making only the `chosen` items.
/// rustc still does the expanding, so they mean what they did.
pub fn with_chosen_items(name: &str, rules: &str, chosen: &[bool]) -> String {
    let all: String = (0..chosen.len())
        .map(|index| format!("$item{index}:item "))
        .collect();
    let kept = (0..chosen.len()).filter(|index| chosen[*index]);
    let kept: String = kept.map(|index| format!("$item{index} ")).collect();
    let mut text =
        format!("macro_rules! {name}_choice {{ ({all}) => {{ {kept} }} }} macro_rules! {name} {{");
    let (mut at, mut is_transcriber) = (0, false);
    for token in tokens(rules).iter().filter(|token| token.depth == 0) {
        let addition = match token.kind {
            T!['('] | T!['['] | T!['{'] if is_transcriber => format!("{{ {name}_choice! {{"),
            T![')'] | T![']'] | T!['}'] if is_transcriber => "} }".into(),
            kind => {
                is_transcriber = kind == T![>];
                continue;
            }
        };
        text += &(rules[at..token.start].to_owned() + &addition);
        at = token.range().end;
    }
    // On one line, so that the cell's own lines keep their numbers.
    let text = text + &rules[at..] + "\n}";
    super::lexical::on_one_line(&text)
}
