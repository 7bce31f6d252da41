//! Whole pages: the one renderer behind `run` and every format of `handout`.

use super::cells::{self, Block};
use super::images::{MAX_TOTAL_MEGABYTES, Pictures};
use super::links::{Links, Sibling, Siblings, url_of};
use super::markdown::Prose;
use super::pdf;
use crate::notebook::document::{Cell, Notebook};
use crate::notebook::record::Record;
use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use minijinja::{Environment, Value, context};
use sha2::{Digest, Sha256};

const SLIDES_SCRIPT: &str = concat!(
    include_str!("assets/tables.js"),
    include_str!("assets/cut.js"),
    include_str!("assets/screens.js"),
    include_str!("assets/slides.js"),
);
const PDF_SCRIPT: &str = concat!(
    include_str!("assets/tables.js"),
    include_str!("assets/pdf.js")
);

const TEMPLATES: [(&str, &str); 9] = [
    ("base.html", include_str!("assets/base.html")),
    ("document.html", include_str!("assets/document.html")),
    ("slides.html", include_str!("assets/slides.html")),
    ("index.html", include_str!("assets/index.html")),
    ("handouts.html", include_str!("assets/handouts.html")),
    ("page.css", include_str!("assets/page.css")),
    ("math.css", include_str!("assets/math.css")),
    ("print.css", include_str!("assets/print.css")),
    ("slides.css", include_str!("assets/slides.css")),
];

/// How to render a notebook.
pub struct Page<'a> {
    pub layout: Layout,
    pub solutions: Solutions,
    pub siblings: &'a Siblings,
    /// The page that lists this one, if any does.
    pub index: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    Document,
    /// A document for [`pdf::print`].
    Paper,
    Slides,
}

/// What becomes of the cells tagged `solution`.
#[derive(Clone, Copy, PartialEq)]
pub enum Solutions {
    Omitted,
    /// Present, but closed until the reader asks.
    Folded,
    Shown,
}

pub struct Rendered {
    pub title: String,
    pub html: String,
    /// What was left out, in a sentence each.
    pub notes: Vec<String>,
}

impl Page<'_> {
    pub fn render(&self, notebook: &Notebook) -> Result<Rendered> {
        let is_paper = self.layout == Layout::Paper;
        let prefix = if is_paper { pdf::RELATIVE } else { "" };
        let links = Links::new(self.siblings, notebook.folder()?, prefix);
        let pictures = Pictures::new(notebook.folder()?);
        let mut prose = Prose::new(pictures.clone(), links.clone());
        let blocks = cells::render(notebook, self.layout, self.solutions, &mut prose);
        let headings = prose.headings();
        let first = headings.first().filter(|heading| heading.level == 1);
        let title = first.map_or_else(|| notebook.stem(), |heading| heading.text.clone());
        let link = |page: &Sibling| context!(address => links.to(&page.file), title => &page.title);
        let [previous, next] = self.siblings.around(notebook).map(|page| page.map(link));
        let common = context!(title => &title, previous, next, index => self.index);
        let html = if self.layout == Layout::Slides {
            let script = script(SLIDES_SCRIPT);
            fill(
                "slides.html",
                context!(slides => slides(&blocks), script, ..common),
            )?
        } else {
            let contents: Value = (headings.iter().skip(first.iter().count()))
                .filter(|heading| heading.level <= 3)
                .map(|heading| {
                    let html = Value::from_safe_string(heading.html.clone());
                    context!(level => heading.level, id => &heading.id, html)
                })
                .collect();
            let mut body: Vec<Value> = blocks.iter().map(safe).collect();
            // In print, the contents follow the cell that has the title.
            let titled = first.is_some() && blocks[0].html.contains("<h1");
            let opening: Vec<Value> = body.drain(..usize::from(titled)).collect();
            let record = Record::of(notebook).map(|record| pairs(record.summary()));
            let script = is_paper.then(|| script(PDF_SCRIPT));
            let values = context!(contents, opening, body, record, is_paper, script, ..common);
            fill("document.html", values)?
        };
        let notes = notes(&links, &pictures);
        Ok(Rendered { title, html, notes })
    }
}

fn notes(links: &Links, pictures: &Pictures) -> Vec<String> {
    let mut notes = Vec::new();
    let dropped = links.dropped().join(", ");
    if !dropped.is_empty() {
        notes.push(format!(
            "links to files that are not in the output folder became plain text: {}",
            dropped.escape_debug()
        ));
    }
    if pictures.is_over_limit() {
        notes.push(format!(
            "its pictures pass the limit of {MAX_TOTAL_MEGABYTES} MB, and the later ones are left out"
        ));
    }
    notes
}

/// A script with the hash by which the page's security policy allows it.
fn script(text: &str) -> Value {
    let hash = BASE64_STANDARD.encode(Sha256::digest(text));
    context!(text => Value::from_safe_string(text.into()), hash => Value::from_safe_string(hash))
}

/// Fills a template. Every value that is not marked safe is escaped.
pub fn fill(template: &str, values: Value) -> Result<String> {
    let mut environment = Environment::new();
    for (name, source) in TEMPLATES {
        environment.add_template(name, source)?;
    }
    environment.add_filter("url", |file: &str| url_of(file));
    Ok(environment.get_template(template)?.render(values)?)
}

/// Names with their values, for a template.
pub fn pairs(pairs: Vec<(&str, String)>) -> Value {
    let pair = |(name, value)| context!(name, value);
    pairs.into_iter().map(pair).collect()
}

fn safe(block: &Block) -> Value {
    Value::from_safe_string(block.html.clone())
}

/// Groups cells into slides by `slideshow.slide_type`, or by heading if no cell has one.
fn slides(blocks: &[Block]) -> Value {
    fn declared(cell: &Cell) -> Option<&str> {
        let role = cell.0["metadata"]["slideshow"]["slide_type"].as_str();
        role.filter(|role| !matches!(*role, "" | "-"))
    }
    let by_heading = blocks.iter().all(|block| declared(block.cell).is_none());
    let mut slides: Vec<Vec<Value>> = Vec::new();
    for block in blocks {
        let is_heading = !block.cell.is_code() && block.cell.source().trim_start().starts_with('#');
        let role = match declared(block.cell) {
            Some("skip") => continue,
            Some(role) => role,
            None if by_heading && is_heading => "slide",
            None => "-",
        };
        let part = context!(role, html => safe(block));
        match slides.last_mut() {
            Some(slide) if !matches!(role, "slide" | "subslide") => slide.push(part),
            _ => slides.push(vec![part]),
        }
    }
    slides.into_iter().collect()
}
