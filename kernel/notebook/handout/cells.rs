//! Each cell as a piece of a page, with what its tags remove or fold away.

use super::highlight::{self, Listing};
use super::markdown::{self, Prose};
use super::page::{Layout, Solutions};
use super::{figures, outputs};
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
    layout: Layout,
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
        .map(|(cell, _)| (cell.is_code() && has_input(cell, layout)).then(|| cell.source()))
        .collect();
    let listings = highlight::cells(&sources, language(notebook));

    let mut blocks = Vec::new();
    for ((cell, number), listing) in kept.into_iter().zip(listings) {
        let mut html = figures::framed(
            &contents(cell, listing, layout, prose),
            layout == Layout::Slides,
        );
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

/// What other pages call the notebook: the heading that it opens with, or else its file's name.
pub fn title_of(notebook: &Notebook) -> String {
    let is_prose = |cell: &&Cell| {
        let is_removed = cell.has_tag("remove-cell") || cell.has_tag("remove-input");
        cell.kind() == "markdown" && !is_removed && !Role::of(cell).is_secret()
    };
    let first = notebook.cells.iter().find(is_prose);
    (first.and_then(|cell| markdown::title(&cell.source()))).unwrap_or_else(|| notebook.stem())
}

/// Code that is folded elsewhere is apparatus, and a slide leaves it out.
fn has_input(cell: &Cell, layout: Layout) -> bool {
    let is_apparatus = layout == Layout::Slides && cell.is_code() && is_input_folded(cell);
    !is_apparatus && !cell.has_tag("remove-input")
}

fn is_input_folded(cell: &Cell) -> bool {
    cell.has_tag("hide-input") || cell.0["metadata"]["jupyter"]["source_hidden"] == true
}

fn is_output_folded(cell: &Cell) -> bool {
    let metadata = &cell.0["metadata"];
    let is_collapsed =
        metadata["jupyter"]["outputs_hidden"] == true || metadata["collapsed"] == true;
    cell.has_tag("hide-output") || is_collapsed
}

fn contents(cell: &Cell, listing: Option<Listing>, layout: Layout, prose: &mut Prose) -> String {
    let mut input = match cell.kind() {
        _ if !has_input(cell, layout) => String::new(),
        "code" => listing.map_or_else(String::new, |Listing { language, html }| {
            let (language, width) = (escape(&language), outputs::width_style(&cell.source()));
            format!(
                "<div class=\"input\" data-language=\"{language}\" {width}><pre>{html}</pre></div>"
            )
        }),
        "markdown" => prose.cell(&cell.source(), &cell.0["attachments"]),
        _ => raw(cell, prose),
    };
    if !input.is_empty() && is_input_folded(cell) {
        input = fold(if cell.is_code() { "Code" } else { "Text" }, &input);
    }
    if cell.has_tag("remove-output") {
        return input;
    }
    let output = outputs::render(cell.outputs(), prose);
    if output.is_empty() {
        input
    } else if is_output_folded(cell) {
        input + &fold("Output", &output)
    } else {
        format!("{input}<div class=\"results\">{output}</div>")
    }
}

/// A raw cell that names a format is meant for that format alone.
fn raw(cell: &Cell, prose: &mut Prose) -> String {
    let metadata = &cell.0["metadata"];
    let format = (metadata["raw_mimetype"].as_str()).or(metadata["format"].as_str());
    match format.unwrap_or_default().to_lowercase().as_str() {
        "" | "text/plain" => format!("<pre class=\"raw\">{}</pre>", escape(&cell.source())),
        "text/html" => prose.html(&cell.source()),
        "text/markdown" => prose.markdown(&cell.source()),
        _ => String::new(),
    }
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
