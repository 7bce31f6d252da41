//! `-p NAME=VALUE`: a cell of overrides, put after the cell tagged `parameters`.

use super::literal::Kind;
use crate::notebook::document::{Cell, Notebook};
use anyhow::{Context, Result, bail, ensure};
use dispatch_lab::suggest;
use ra_ap_syntax::ast::{self, HasName};
use ra_ap_syntax::{AstNode, Edition, SourceFile};
use serde_json::{Map, Value};
use std::collections::HashSet;

const TAG: &str = "parameters";
const INJECTED_TAG: &str = "injected-parameters";

/// A `let`, `const` or `static` at the top level of a cell.
struct Binding {
    name: String,
    /// `let`, `let mut`, `const` and so on.
    keyword: &'static str,
    annotation: Option<ast::Type>,
    value: ast::Expr,
}

/// Parses the argument of `-p`.
pub fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}

/// Applies each override to the notebooks that have its name. At least one must have it.
pub fn inject(notebooks: &mut [Notebook], overrides: &[(String, String)]) -> Result<()> {
    let declared = notebooks
        .iter()
        .flat_map(|notebook| bindings(notebook, TAG));
    let known: Vec<String> = declared.map(|binding| binding.name).collect();
    let mut seen = HashSet::new();
    for (name, _) in overrides {
        ensure!(seen.insert(name), "-p {name} is given twice. Give it once.");
        ensure!(
            !known.is_empty(),
            "-p {name} has nothing to override. Tag a Rust cell `{TAG}`, and bind it there \
             with `let {name} = ...;`."
        );
        if !known.contains(name) {
            let (hint, known) = (suggest(name, &known), known.join(", "));
            bail!("there is no parameter `{name}`.{hint} The parameters are: {known}.");
        }
    }
    for notebook in notebooks {
        let lines = overriding_lines(notebook, overrides)?;
        if lines.is_empty() {
            continue;
        }
        notebook.cells.retain(|cell| !cell.has_tag(INJECTED_TAG));
        let last = notebook.cells.iter().rposition(|cell| is_tagged(cell, TAG));
        let source = format!("// Set with -p\n{}", lines.join("\n"));
        let position = last.map_or(0, |last| last + 1);
        notebook
            .cells
            .insert(position, Cell::code(&source, INJECTED_TAG));
        notebook.complete_ids();
    }
    Ok(())
}

/// Each parameter's value in force: as JSON where it is written out, and else as its Rust source.
pub fn values(notebook: &Notebook) -> Map<String, Value> {
    let all = [TAG, INJECTED_TAG].map(|tag| bindings(notebook, tag));
    let entry = |binding: Binding| {
        let written = binding.value.to_string();
        let kind = Kind::of(binding.annotation.as_ref(), &binding.value);
        let value = kind.and_then(|kind| kind.json(&binding.value));
        (binding.name, value.unwrap_or(written.into()))
    };
    all.into_iter().flatten().map(entry).collect()
}

/// The overridden bindings, and again those computed from them, which would else be stale.
fn overriding_lines(notebook: &Notebook, overrides: &[(String, String)]) -> Result<Vec<String>> {
    let mut changed = HashSet::new();
    let mut lines = Vec::new();
    for binding in bindings(notebook, TAG) {
        let value = match overrides.iter().find(|(name, _)| *name == binding.name) {
            Some((name, text)) => (binding.literal(text))
                .with_context(|| format!("-p {name}={text} does not fit {}", notebook.stem()))?,
            None if binding.mentions(&changed) => binding.value.to_string(),
            None => continue,
        };
        let annotation =
            (binding.annotation.as_ref()).map_or_else(String::new, |it| format!(": {it}"));
        lines.push(format!(
            "{} {}{annotation} = {value};",
            binding.keyword, binding.name
        ));
        changed.insert(binding.name);
    }
    Ok(lines)
}

fn is_tagged(cell: &Cell, tag: &str) -> bool {
    cell.is_code() && cell.has_tag(tag) && !cell.source().trim_start().starts_with("%%")
}

fn bindings(notebook: &Notebook, tag: &str) -> Vec<Binding> {
    let cells = notebook.cells.iter().filter(|cell| is_tagged(cell, tag));
    let of_cell = |cell: &Cell| {
        let source = cell.source();
        let is_rust = |line: &&str| !line.trim_start().starts_with([':', '%']);
        let body: Vec<&str> = source.lines().filter(is_rust).collect();
        let function = format!("fn cell() {{\n{}\n}}", body.join("\n"));
        let file = SourceFile::parse(&function, Edition::Edition2024).tree();
        let body = file.syntax().descendants().find_map(ast::StmtList::cast);
        body.into_iter().flat_map(|body| body.statements())
    };
    cells.flat_map(of_cell).filter_map(Binding::of).collect()
}

impl Binding {
    fn of(statement: ast::Stmt) -> Option<Self> {
        let (name, keyword, annotation, value) = match statement {
            ast::Stmt::LetStmt(binding) => {
                let ast::Pat::IdentPat(pattern) = binding.pat()? else {
                    return None;
                };
                let keyword = pattern.mut_token().map_or("let", |_| "let mut");
                (pattern.name(), keyword, binding.ty(), binding.initializer())
            }
            ast::Stmt::Item(ast::Item::Const(item)) => {
                (item.name(), "const", item.ty(), item.body())
            }
            ast::Stmt::Item(ast::Item::Static(item)) => {
                let keyword = item.mut_token().map_or("static", |_| "static mut");
                (item.name(), keyword, item.ty(), item.body())
            }
            _ => return None,
        };
        Some(Self {
            name: name?.to_string(),
            keyword,
            annotation,
            value: value?,
        })
    }

    fn literal(&self, text: &str) -> Result<String> {
        let kind = Kind::of(self.annotation.as_ref(), &self.value).with_context(|| {
            format!(
                "the type of `{}` is not one that -p can set. Annotate it as a number, bool, char, \
                 &str or String, or an Option, Vec, array or slice of those.",
                self.name
            )
        })?;
        kind.literal(text)
    }

    /// Goes by words, not tokens, so that `format!("{name}")` counts too.
    fn mentions(&self, names: &HashSet<String>) -> bool {
        let value = self.value.to_string();
        let mut words = value.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        let is_literal = matches!(self.value, ast::Expr::Literal(_));
        !is_literal && words.any(|word| names.contains(word))
    }
}
