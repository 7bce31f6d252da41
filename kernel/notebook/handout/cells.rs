//! Each cell as a piece of a page, with what its tags remove or fold away.

use super::highlight::{self, Listing};
use super::markdown::Prose;
use super::outputs;
use super::page::Solutions;
use crate::notebook::document::{Cell, Notebook};
use crate::notebook::edition::Role;
use dispatch_lab::render::style::escape;

/// A cell that is part of the page.
pub struct Block<'a> {
    pub cell: &'a Cell,
    pub html: String,
}

pub fn render<'a>(
    notebook: &'a Notebook,
    solutions: Solutions,
    prose: &mut Prose,
) -> Vec<Block<'a>> {
    let is_kept = |cell: &Cell| {
        let is_withheld = solutions == Solutions::Omitted && cell.has_tag("solution");
        !is_withheld && !cell.has_tag("remove-cell")
    };
    let kept: Vec<(&Cell, usize)> = (notebook.cells.iter().zip(1..))
        .filter(|(cell, _)| is_kept(cell))
        .collect();
    let sources: Vec<Option<String>> = (kept.iter())
        .map(|(cell, _)| (cell.is_code() && !cell.has_tag("remove-input")).then(|| cell.source()))
        .collect();
    let listings = highlight::cells(&sources, language(notebook));

    let mut blocks = Vec::new();
    for ((cell, number), listing) in kept.into_iter().zip(listings) {
        let mut html = contents(cell, listing, prose);
        if html.trim().is_empty() {
            continue;
        }
        let is_solution = Role::of(cell).is_secret();
        if is_solution && solutions == Solutions::Folded {
            html = fold(
                if cell.is_code() {
                    "Solution"
                } else {
                    "Explanation"
                },
                &html,
            );
        } else if cell.has_tag("hide-cell") {
            html = fold("Cell", &html);
        }
        let class = match () {
            () if is_solution => "cell solution",
            () if cell.has_tag("exercise") => "cell exercise",
            () => "cell",
        };
        let id = anchor(cell, number);
        let html = format!("<div class=\"{class}\" id=\"{}\">{html}</div>", escape(&id));
        blocks.push(Block { cell, html });
    }
    blocks
}

/// The anchor of the cell at position `number`. It follows the cell about if the cell has an id.
pub fn anchor(cell: &Cell, number: usize) -> String {
    match cell.id() {
        Some(id) => format!("cell-{id}"),
        None => format!("cell-{number}"),
    }
}

fn contents(cell: &Cell, listing: Option<Listing>, prose: &mut Prose) -> String {
    let part = |name: &str, label: &str, html: String| match () {
        () if html.is_empty() || !cell.has_tag(&format!("hide-{name}")) => html,
        () => fold(label, &html),
    };
    let input = match cell.kind() {
        _ if cell.has_tag("remove-input") => String::new(),
        "code" => listing.map_or_else(String::new, |Listing { language, html }| {
            let (language, width) = (escape(&language), outputs::width_style(&cell.source()));
            format!(
                "<div class=\"input\" data-language=\"{language}\" {width}><pre>{html}</pre></div>"
            )
        }),
        "markdown" => prose.cell(&cell.source(), &cell.0["attachments"]),
        _ => format!("<pre class=\"raw\">{}</pre>", escape(&cell.source())),
    };
    let output = match cell.has_tag("remove-output") {
        true => String::new(),
        false => outputs::render(cell.outputs(), prose),
    };
    let label = if cell.is_code() { "Code" } else { "Text" };
    part("input", label, input) + &part("output", "Output", output)
}

fn fold(label: &str, html: &str) -> String {
    format!("<details class=\"fold\"><summary>{label}</summary>{html}</details>")
}

/// The language of the cells that have no magic.
fn language(notebook: &Notebook) -> &str {
    let metadata = notebook.metadata();
    (metadata["language_info"]["name"].as_str())
        .or(metadata["kernelspec"]["language"].as_str())
        .unwrap_or("rust")
}
