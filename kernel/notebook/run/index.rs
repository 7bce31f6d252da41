//! The page that lists a run's notebooks.

use crate::notebook::handout::page::{fill, pairs};
use crate::notebook::results::{NotebookResult, Results};
use minijinja::{Value, context};
use std::path::Path;

pub const FILE: &str = "index.html";

pub fn render(results: &Results, folder: &Path) -> anyhow::Result<String> {
    let row = |notebook: &NotebookResult| {
        context!(
            name => &notebook.name,
            title => &notebook.title,
            result => notebook.status(),
            anchor => notebook.failures.first().map(|failure| &failure.anchor),
            claims => notebook.findings.verdicts().unwrap_or_default(),
            time => format!("{:.1} s", notebook.seconds),
        )
    };
    let has_files = |notebook: &&NotebookResult| {
        let exists = |ending| folder.join(format!("{}.{ending}", notebook.name)).exists();
        exists("html") && exists("ipynb")
    };
    let notebooks: Value = results
        .notebooks
        .iter()
        .filter(has_files)
        .map(row)
        .collect();
    let mut facts = vec![("Started", results.started.clone())];
    facts.extend(results.environment.summary());
    let values = context!(title => "dispatch-lab", notebooks, record => pairs(facts));
    fill(FILE, values)
}
