//! The bindings of a cell as parameters: reading their values, and editing one.

use super::literal::Kind;
use super::{guarded, rust};
use anyhow::{Context, Result};
use ra_ap_syntax::ast::{self, HasName};
use ra_ap_syntax::{AstNode, SyntaxNode};
use serde_json::Value;

/// A `let`, `const` or `static` at the top level of a cell.
pub struct Parameter {
    pub name: String,
    /// As JSON where it is written out, and else as its Rust source.
    pub value: Value,
}

struct Binding {
    name: String,
    kind: Option<Kind>,
    value: ast::Expr,
}

pub fn parameters(cell: &str) -> Vec<Parameter> {
    let parameter = |Binding { name, kind, value }| Parameter {
        name,
        value: (kind.and_then(|kind| kind.json(&value))).unwrap_or(value.to_string().into()),
    };
    guarded(cell, || bindings(cell).map(parameter).collect()).unwrap_or_default()
}

/// `cell` with `text` as the value of its first binding of `name`, if it has one.
pub fn with_parameter(cell: &str, name: &str, text: &str) -> Option<Result<String>> {
    let edit = |binding: Binding| {
        let kind = binding.kind.with_context(|| {
            format!(
                "the type of `{name}` is not one that -p can set. Annotate it as a number, bool, \
                 char, &str or String, or an Option, Vec, array or slice of those."
            )
        })?;
        let mut cell = cell.to_owned();
        let place = rust::place(binding.value.syntax().text_range());
        anyhow::ensure!(place.end <= cell.len(), "the value of `{name}` never ends");
        cell.replace_range(place, &kind.literal(text)?);
        Ok(cell)
    };
    guarded(cell, || bindings(cell).find(|it| it.name == name).map(edit))?
}

fn bindings(cell: &str) -> impl Iterator<Item = Binding> {
    rust::parse(&rust::code_of(cell))
        .into_iter()
        .filter_map(binding)
}

fn binding(node: SyntaxNode) -> Option<Binding> {
    let (name, annotation, value) = match ast::Stmt::cast(node)? {
        ast::Stmt::LetStmt(binding) => {
            let ast::Pat::IdentPat(pattern) = binding.pat()? else {
                return None;
            };
            (pattern.name(), binding.ty(), binding.initializer()?)
        }
        ast::Stmt::Item(ast::Item::Const(item)) => (item.name(), item.ty(), item.body()?),
        ast::Stmt::Item(ast::Item::Static(item)) => (item.name(), item.ty(), item.body()?),
        _ => return None,
    };
    Some(Binding {
        name: name?.to_string(),
        kind: Kind::of(annotation.as_ref(), &value),
        value,
    })
}
