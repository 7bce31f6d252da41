//! One cell, sorted into what it defines and what it does.

use super::definition::Reader;
use super::header::Header;
use super::macros::{self, Macros};
use super::{
    BODY_START, Definition, Kind, Mentions, Names, Origin, parse_body, plain_name, tokens_of,
};
use ra_ap_syntax::ast::{self, HasName};
use ra_ap_syntax::{AstNode, SyntaxKind, SyntaxNode, T};
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

/// A macro that calls itself twice would otherwise never finish; the compiler reports it.
const EXPANSION_LIMIT: usize = 20_000;

pub struct Cell {
    pub origin: Arc<Origin>,
    /// If not, only the compiler can say whether the rest is to be trusted.
    pub parsed_cleanly: bool,
    pub definitions: Vec<Arc<Definition>>,
    pub statements: Vec<Statement>,
    /// Whether the last statement is an expression whose value is shown.
    pub ends_in_value: bool,
    pub awaits: bool,
    /// The crates of `extern crate` lines.
    pub crates: Vec<String>,
    /// The types that have an `impl` block here, even an empty one.
    pub implemented: Names,
    /// The labels of older definitions to remove.
    pub forgets: Names,
    /// Names whose definitions are to be compiled although no statement uses them.
    pub also_mentions: Names,
}

pub struct Statement {
    pub range: Range<usize>,
    pub mentions: Mentions,
    /// What it mentions outside the pattern of a `let`.
    pub reads: Names,
    pub binds: Vec<Binding>,
    /// The names that stand before a lone `=`.
    pub assigns: BTreeSet<String>,
}

#[derive(Clone, Debug)]
pub struct Binding {
    pub name: String,
    pub is_mutable: bool,
}

impl Cell {
    /// `earlier` are the definitions of the cells before.
    pub fn parse(origin: Origin, earlier: &[Arc<Definition>]) -> Self {
        let (nodes, parsed_cleanly) = parse_body(&origin.code);
        let mut cell = Self {
            origin: Arc::new(origin),
            parsed_cleanly,
            definitions: Vec::new(),
            statements: Vec::new(),
            ends_in_value: false,
            awaits: false,
            crates: Vec::new(),
            implemented: Names::new(),
            forgets: Names::new(),
            also_mentions: Default::default(),
        };
        // In code that does not parse, a node can run on into the closing brace that was added.
        let end = BODY_START.len() + cell.origin.code.len();
        let is_inside = |node: &&SyntaxNode| usize::from(node.text_range().end()) <= end;
        for node in nodes.iter().filter(is_inside) {
            let in_cell = |offset| usize::from(offset) - BODY_START.len();
            let range = in_cell(node.text_range().start())..in_cell(node.text_range().end());
            let known = || cell.definitions.iter().rev().chain(earlier);
            let expansions = std::cell::Cell::new(0);
            let macros = |name: &str| {
                let rules = known().find_map(|definition| match &definition.kind {
                    Kind::Macro(rules) if definition.names.contains(name) => Some(rules.clone()),
                    _ => None,
                })?;
                expansions.set(expansions.get() + 1);
                (expansions.get() < EXPANSION_LIMIT).then_some(rules)
            };
            let reader = Reader {
                origin: &cell.origin,
                range: range.clone(),
                is_verbatim: true,
                macros: &macros,
            };
            let definitions = definitions_in(node, &reader, 0);
            let mut binds = bindings_in(node, &macros, 0);
            // A pattern's name may be a constant's or a variant's.
            let is_item = |name: &str| {
                name == "None" || known().any(|definition| definition.names.contains(name))
            };
            binds.retain(|binding| {
                !(binding.name.starts_with(char::is_uppercase) && is_item(&binding.name))
            });

            cell.ends_in_value = definitions.is_none() && ast::Expr::can_cast(node.kind());
            cell.crates.extend(
                ast::ExternCrate::cast(node.clone())
                    .and_then(|item| Some(item.name_ref()?.to_string())),
            );
            cell.implemented.extend(
                ast::Impl::cast(node.clone())
                    .iter()
                    .flat_map(|block| Header::of(block).self_names),
            );
            match definitions {
                Some(definitions) => cell
                    .definitions
                    .extend(definitions.into_iter().map(Arc::new)),
                None => {
                    cell.awaits |= awaits(node);
                    cell.statements.push(Statement {
                        range,
                        mentions: Mentions::of(node),
                        reads: reads(node),
                        binds,
                        assigns: assigned_names(node),
                    });
                }
            }
        }
        cell
    }

    /// Whether the cell uses an older variable of this name before it binds one of its own.
    pub fn reads_older(&self, name: &str) -> bool {
        let binds =
            |statement: &Statement| statement.binds.iter().any(|binding| binding.name == name);
        let first = self
            .statements
            .iter()
            .find(|statement| statement.reads.contains(name) || binds(statement));
        first.is_some_and(|statement| statement.reads.contains(name))
    }

    pub fn mentions(&self) -> Names {
        let mentioned = self
            .statements
            .iter()
            .flat_map(|statement| &statement.mentions.all);
        mentioned.chain(&self.also_mentions).cloned().collect()
    }
}

/// `None` if `node` is a statement.
fn definitions_in(node: &SyntaxNode, reader: &Reader, depth: usize) -> Option<Vec<Definition>> {
    let Some(call) = macros::call_in(node) else {
        let is_item = ast::Item::can_cast(node.kind()) || node.kind() == SyntaxKind::ATTR;
        return is_item.then(|| reader.read(node));
    };
    let name = macros::name_of(&call)?;
    // As an item, a call in round brackets needs a semicolon and one in braces may not have it.
    let as_item = format!(
        "{}! {{ {}\n}}",
        call.path()?,
        macros::inside(&call.token_tree()?)
    );
    if let Some(expansion) =
        macros::expand(&call, reader.macros).filter(|_| depth < macros::DEPTH_LIMIT)
    {
        let inner = Reader {
            range: reader.range.clone(),
            is_verbatim: false,
            ..*reader
        };
        let parts = expansion
            .nodes
            .iter()
            .map(|part| definitions_in(part, &inner, depth + 1));
        let made: Vec<Definition> = parts
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .flatten()
            .collect();
        if expansion.is_faithful
            && !node
                .descendants()
                .any(|part| part.kind() == SyntaxKind::ATTR)
        {
            return Some(made);
        }
        let attributes: String = node
            .descendants()
            .filter_map(ast::Attr::cast)
            .map(|attribute| attribute.to_string())
            .collect();
        let mut whole = reader.read_other(&format!("{attributes}{as_item}")).pop()?;
        for part in made {
            whole.mentions.extend(&part.mentions);
            whole.has_inner_impls |= matches!(part.kind, Kind::Impl(_) | Kind::Member(_));
            whole
                .names
                .extend(part.names.into_iter().filter(|name| !name.starts_with('.')));
        }
        Some(vec![whole])
    } else if let Some(statics) = macros::declarations(&call).filter(|_| name == "thread_local") {
        Some(
            statics
                .iter()
                .flat_map(|item| reader.read_other(&format!("thread_local! {{ {item} }}")))
                .collect(),
        )
    } else {
        macros::looks_like_items(&call).then(|| reader.read_other(&as_item))
    }
}

fn bindings_in(node: &SyntaxNode, macros: &Macros, depth: usize) -> Vec<Binding> {
    if let Some(pattern) = ast::LetStmt::cast(node.clone()).and_then(|statement| statement.pat()) {
        let names = pattern
            .syntax()
            .descendants()
            .filter_map(ast::IdentPat::cast);
        let binding = |name: ast::IdentPat| {
            Some(Binding {
                name: plain_name(name.name()?.text()),
                is_mutable: name.mut_token().is_some() && name.ref_token().is_none(),
            })
        };
        return names.filter_map(binding).collect();
    }
    let call = macros::call_in(node).filter(|_| depth < macros::DEPTH_LIMIT);
    let Some((call, expansion)) =
        call.and_then(|call| Some((call.to_string(), macros::expand(&call, macros)?)))
    else {
        return Vec::new();
    };
    // A macro can only bind the names that it is given.
    let given = macros::free_names(&call);
    let bound = expansion
        .nodes
        .iter()
        .flat_map(|part| bindings_in(part, macros, depth + 1));
    bound
        .filter(|binding| given.contains(&binding.name))
        .collect()
}

fn reads(node: &SyntaxNode) -> Names {
    if !ast::LetStmt::can_cast(node.kind()) {
        return Mentions::of(node).all;
    }
    let parts = node
        .children()
        .filter(|part| !ast::Pat::can_cast(part.kind()));
    parts.flat_map(|part| Mentions::of(&part).all).collect()
}

fn assigned_names(node: &SyntaxNode) -> BTreeSet<String> {
    let assignments = node.descendants().filter_map(ast::BinExpr::cast);
    let targets = assignments.filter(|expression| {
        expression
            .op_token()
            .is_some_and(|sign| sign.kind() == T![=])
    });
    let tokens = targets
        .filter_map(|expression| expression.lhs())
        .flat_map(|target| tokens_of(target.syntax()));
    tokens.map(|token| plain_name(token.text())).collect()
}

fn awaits(node: &SyntaxNode) -> bool {
    let is_async = |outer: SyntaxNode| {
        outer
            .children_with_tokens()
            .any(|part| part.kind() == T![async])
    };
    tokens_of(node)
        .any(|token| token.kind() == T![await] && !token.parent_ancestors().any(is_async))
}
