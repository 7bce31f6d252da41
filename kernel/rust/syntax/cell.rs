//! One cell, sorted into what it defines and what it does.

use super::macros::Macros;
use super::reader::Reader;
use super::{
    Body, Definition, Kind, Mentions, Names, Origin, Statement, range_of, with_deep_stack,
};
use ra_ap_syntax::{AstNode, ast};
use std::collections::BTreeSet;
use std::sync::Arc;

pub struct Cell {
    pub origin: Arc<Origin>,
    /// If not, only the compiler can say what is wrong.
    pub is_clean: bool,
    /// If not, nothing could be read.
    pub is_whole: bool,
    pub definitions: Vec<Arc<Definition>>,
    pub statements: Vec<Statement>,
    /// Whether the last statement is an expression whose value is shown.
    pub ends_in_value: bool,
    /// The crates of `extern crate` lines.
    pub crates: Vec<String>,
}

impl Cell {
    /// `earlier` are the definitions of the cells before. A macro call that starts at one of the
    /// offsets in `statements` has turned out not to be an item.
    pub fn parse(
        origin: &Arc<Origin>,
        earlier: &[Arc<Definition>],
        statements: &BTreeSet<usize>,
    ) -> Self {
        with_deep_stack(|| {
            let body = Body::parse(&origin.code);
            let mut cell = Self {
                origin: origin.clone(),
                is_clean: body.is_clean(),
                is_whole: body.is_whole,
                definitions: Vec::new(),
                statements: Vec::new(),
                ends_in_value: false,
                crates: Vec::new(),
            };
            let spent = std::cell::Cell::new(0);
            for node in &body.nodes {
                let find =
                    |name: &str| rules_of(name, cell.definitions.iter().rev().chain(earlier));
                let macros = Macros::new(&find, &spent);
                let reader = Reader {
                    origin,
                    code: &origin.code,
                    macros: &macros,
                    depth: 0,
                };
                let is_statement = statements.contains(&range_of(node).start);
                let definitions = reader.read(node).filter(|_| !is_statement);
                cell.ends_in_value = definitions.is_none() && ast::Expr::can_cast(node.kind());
                match definitions {
                    Some(made) => cell.definitions.extend(made.into_iter().map(Arc::new)),
                    None => cell.statements.push(Statement::of(node, &macros)),
                }
                let name = ast::ExternCrate::cast(node.clone()).and_then(|item| item.name_ref());
                cell.crates.extend(name.map(|name| name.to_string()));
            }
            cell
        })
    }

    /// The names that it uses before it binds them itself.
    pub fn reads(&self) -> Names {
        let (mut reads, mut bound) = (Names::new(), Names::new());
        for statement in &self.statements {
            reads.extend(statement.reads.difference(&bound).cloned());
            let binds = statement.binds.iter().map(|binding| binding.name.clone());
            bound.extend(binds);
        }
        reads
    }

    /// What its statements mention.
    pub fn mentions(&self) -> Mentions {
        let mut all = Mentions::default();
        (self.statements.iter()).for_each(|statement| all.extend(&statement.mentions));
        for binding in self
            .statements
            .iter()
            .flat_map(|statement| &statement.binds)
        {
            all.free.remove(&binding.name);
        }
        all
    }

    /// The name of a macro that it defines twice. Macros go to the top of a program, so the second
    /// would take over the uses of the first.
    pub fn repeated_macro(&self) -> Option<&str> {
        let mut seen = BTreeSet::new();
        let macros = self
            .definitions
            .iter()
            .filter(|it| matches!(it.kind, Kind::Macro(_)));
        let unconditional = macros.filter(|it| !it.mentions.names.contains("cfg"));
        unconditional
            .map(|it| it.label.as_str())
            .find(|name| !seen.insert(*name))
    }
}

/// What the macro call that made `old` makes with the macros among `definitions`.
pub fn reread(old: &Definition, definitions: &[Arc<Definition>]) -> Vec<Definition> {
    with_deep_stack(|| {
        let (find, spent) = (
            |name: &str| rules_of(name, definitions),
            std::cell::Cell::new(0),
        );
        let reader = Reader {
            origin: &old.origin,
            code: &old.origin.code,
            macros: &Macros::new(&find, &spent),
            depth: 0,
        };
        let nodes = Body::parse(&old.origin.code).nodes;
        let call = nodes.iter().find(|node| range_of(node).start == old.id.1);
        call.and_then(|call| reader.read(call)).unwrap_or_default()
    })
}

fn rules_of<'a>(
    name: &str,
    definitions: impl IntoIterator<Item = &'a Arc<Definition>>,
) -> Option<String> {
    definitions
        .into_iter()
        .find_map(|definition| match &definition.kind {
            Kind::Macro(rules) if definition.names.contains(name) => Some(rules.clone()),
            _ => None,
        })
}
