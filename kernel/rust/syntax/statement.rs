//! One top-level statement of a cell.

use super::macros::{self, Macros};
use super::{Body, Mentions, Names, plain_name, range_of};
use ra_ap_syntax::ast::{self, HasArgList, HasName};
use ra_ap_syntax::{AstNode, SyntaxKind, SyntaxNode, T};
use std::ops::Range;

pub struct Statement {
    pub range: Range<usize>,
    pub mentions: Mentions,
    /// What it mentions outside the pattern of a `let`.
    pub reads: Names,
    pub binds: Vec<Binding>,
    /// The names that it may give a new value.
    pub assigns: Names,
    pub plain_let: Option<PlainLet>,
}

#[derive(Clone, Debug)]
pub struct Binding {
    pub name: String,
    pub is_mutable: bool,
}

/// A `let` of one name whose value only names places, so that evaluating it again has no effect.
#[derive(Clone, Debug, Default)]
pub struct PlainLet {
    /// From the `let` to the `=`.
    pub head: Range<usize>,
    pub value: Range<usize>,
    /// The names in the value that must be variables.
    pub places: Names,
    /// What the closures in the value mention.
    pub captures: Names,
    /// The names of the standard library that it uses, which the user may have taken.
    pub constructors: Names,
    pub is_closure: bool,
    /// Whether it has a `&`, or a closure without `move`.
    pub borrows: bool,
}

impl Statement {
    pub(super) fn of(node: &SyntaxNode, macros: &Macros) -> Self {
        let mentions = Mentions::of(&node.to_string()).without_declared(node);
        let parts = node
            .children()
            .filter(|part| !ast::Pat::can_cast(part.kind()));
        let reads: Names = parts
            .flat_map(|it| Mentions::of(&it.to_string()).names)
            .collect();
        Self {
            range: range_of(node),
            binds: bindings_in(node, macros, 0),
            assigns: if mentions.macros.is_empty() {
                assigned_names(node)
            } else {
                reads.clone()
            },
            plain_let: ast::LetStmt::cast(node.clone()).and_then(PlainLet::of),
            reads,
            mentions,
        }
    }
}

impl PlainLet {
    fn of(statement: ast::LetStmt) -> Option<Self> {
        let (ast::Pat::IdentPat(name), value) = (statement.pat()?, statement.initializer()?) else {
            return None;
        };
        let is_simple = name.ref_token().is_none() && name.pat().is_none();
        let mut plain = Self {
            head: range_of(statement.syntax()).start..range_of(value.syntax()).start,
            value: range_of(value.syntax()),
            is_closure: matches!(value, ast::Expr::ClosureExpr(_)),
            ..Self::default()
        };
        // A closure that only borrows has no state of its own, even if calling it needs `mut`.
        let is_stateless = match &value {
            ast::Expr::ClosureExpr(closure) => {
                closure.move_token().is_none() && statement.ty().is_none()
            }
            _ => false,
        };
        let can_change = name.mut_token().is_some() && !is_stateless;
        let has_attribute = statement
            .syntax()
            .children()
            .any(|it| it.kind() == SyntaxKind::ATTR);
        (is_simple && !can_change && !has_attribute && statement.let_else().is_none())
            .then_some(())?;
        // What is written through the one mention would show through the other.
        let text = value.to_string();
        let is_mutable = value
            .syntax()
            .descendants_with_tokens()
            .any(|it| it.kind() == T![mut]);
        let is_repeated = |name: &String| {
            dispatch_lab::text::words(&text)
                .filter(|it| it == name)
                .count()
                > 1
        };
        plain.add_value(value)?;
        (!is_mutable || !plain.places.iter().any(is_repeated)).then_some(plain)
    }

    fn add_value(&mut self, value: ast::Expr) -> Option<()> {
        use ast::Expr::*;
        match value {
            Literal(_) => {}
            PathExpr(_) => self.add_place(value)?,
            RefExpr(reference) if reference.raw_token().is_none() => {
                self.borrows = true;
                let target = reference.expr()?;
                if self.add_place(target.clone()).is_none() {
                    // What is written through a reference to a temporary would be lost.
                    reference.mut_token().is_none().then_some(())?;
                    self.add_value(target)?;
                }
            }
            ClosureExpr(closure) => {
                self.borrows |= closure.move_token().is_none();
                let parameters = bindings_under(closure.param_list()?.syntax());
                let parameters: Names = parameters.map(|binding| binding.name).collect();
                let names = Mentions::of(&closure.body()?.to_string()).names;
                self.captures.extend(names.difference(&parameters).cloned());
            }
            CastExpr(cast) => self.add_value(cast.expr()?)?,
            ParenExpr(_) | TupleExpr(_) | ArrayExpr(_) | RangeExpr(_) => {
                self.add_parts(value.syntax())?
            }
            CallExpr(call) => {
                let callee = call.expr()?.to_string();
                ["Some", "Box::new"]
                    .contains(&callee.as_str())
                    .then_some(())?;
                self.constructors
                    .extend(callee.split("::").next().map(String::from));
                self.add_parts(call.arg_list()?.syntax())?;
            }
            MacroExpr(call) => {
                let call = call
                    .macro_call()
                    .filter(|it| macros::name_of(it).as_deref() == Some("vec"))?;
                self.constructors.insert("vec".into());
                let body = Body::parse(&format!("[{}\n]", macros::inside(call.token_tree())));
                self.add_value(ast::Expr::cast(body.nodes.first()?.clone())?)?;
            }
            _ => return None,
        }
        Some(())
    }

    fn add_parts(&mut self, list: &SyntaxNode) -> Option<()> {
        (list.children().filter_map(ast::Expr::cast)).try_for_each(|part| self.add_value(part))
    }

    fn add_place(&mut self, place: ast::Expr) -> Option<()> {
        use ast::Expr::*;
        match place {
            PathExpr(path) => {
                let name = path.path()?.as_single_name_ref()?;
                self.places.insert(plain_name(name.text()));
                Some(())
            }
            FieldExpr(field) => self.add_place(field.expr()?),
            ParenExpr(inner) => self.add_place(inner.expr()?),
            PrefixExpr(inner) if inner.op_kind()? == ast::UnaryOp::Deref => {
                self.add_place(inner.expr()?)
            }
            IndexExpr(element) => {
                self.add_place(element.base()?)?;
                self.add_value(element.index()?)
            }
            _ => None,
        }
    }
}

fn bindings_under(node: &SyntaxNode) -> impl Iterator<Item = Binding> + use<> {
    node.descendants()
        .filter_map(ast::IdentPat::cast)
        .filter_map(|pattern| {
            Some(Binding {
                name: plain_name(pattern.name()?.text()),
                is_mutable: pattern.mut_token().is_some() && pattern.ref_token().is_none(),
            })
        })
}

/// The compiler later says which of these are constants, or are hidden by a macro's hygiene.
fn bindings_in(node: &SyntaxNode, macros: &Macros, depth: usize) -> Vec<Binding> {
    if let Some(pattern) = ast::LetStmt::cast(node.clone()).and_then(|statement| statement.pat()) {
        return bindings_under(pattern.syntax()).collect();
    }
    let expansion = macros::call_in(node).and_then(|call| macros::expand(&call, macros, depth));
    let Some(expansion) = expansion else {
        return Vec::new();
    };
    // A macro can only bind the names that it is given.
    let given = Mentions::of(&node.to_string()).names;
    let bound = expansion
        .nodes
        .iter()
        .flat_map(|part| bindings_in(part, macros, depth + 1));
    bound
        .filter(|binding| given.contains(&binding.name))
        .collect()
}

fn assigned_names(node: &SyntaxNode) -> Names {
    let operations = node.descendants().filter_map(ast::BinExpr::cast);
    let assignments =
        operations.filter(|it| it.op_token().is_some_and(|sign| sign.kind() == T![=]));
    let targets = assignments.filter_map(|assignment| assignment.lhs());
    targets
        .flat_map(|target| Mentions::of(&target.to_string()).names)
        .collect()
}
