//! `-p NAME=VALUE`: editing a value in the cell tagged `parameters`.

use crate::notebook::document::{Cell, Notebook};
use crate::outline::{self, Parameter};
use anyhow::{Context, Result, bail, ensure};
use dispatch_lab::suggest;
use serde_json::{Map, Value};
use std::collections::HashSet;

const TAG: &str = "parameters";
/// A cell of overrides, as papermill and version 0.1 put one after the parameters.
const INJECTED_TAG: &str = "injected-parameters";

/// Parses the argument of `-p`.
pub fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}

/// Applies each override to the notebooks that have its name. At least one must have it.
pub fn apply(notebooks: &mut [Notebook], overrides: &[(String, String)]) -> Result<()> {
    let declared = notebooks.iter().flat_map(|notebook| tagged(notebook, TAG));
    let known: Vec<String> = declared.map(|parameter| parameter.name).collect();
    let mut seen = HashSet::new();
    for (name, text) in overrides {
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
        for notebook in &mut *notebooks {
            edit(notebook, name, text)
                .with_context(|| format!("-p {name}={text} does not fit {}", notebook.stem()))?;
        }
    }
    Ok(())
}

/// Each parameter's value in force.
pub fn values(notebook: &Notebook) -> Map<String, Value> {
    let mut values = Map::new();
    for Parameter { name, value } in tagged(notebook, TAG) {
        values.entry(name).or_insert(value);
    }
    values.extend(tagged(notebook, INJECTED_TAG).map(|it| (it.name, it.value)));
    values
}

fn edit(notebook: &mut Notebook, name: &str, text: &str) -> Result<()> {
    for cell in notebook
        .cells
        .iter_mut()
        .filter(|cell| is_tagged(cell, TAG))
    {
        if let Some(edited) = outline::with_parameter(&cell.source(), name, text) {
            cell.set_source(&edited?);
            notebook.cells.retain(|cell| !cell.has_tag(INJECTED_TAG));
            break;
        }
    }
    Ok(())
}

fn is_tagged(cell: &Cell, tag: &str) -> bool {
    cell.is_code() && cell.has_tag(tag)
}

fn tagged<'a>(notebook: &'a Notebook, tag: &'a str) -> impl Iterator<Item = Parameter> + 'a {
    let cells = notebook
        .cells
        .iter()
        .filter(move |cell| is_tagged(cell, tag));
    cells.flat_map(|cell| outline::parameters(&cell.source()))
}
