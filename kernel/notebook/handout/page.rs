//! Whole pages: the one renderer behind `run` and every format of `handout`.

use super::cells::{self, Block};
use super::markdown::Prose;
use crate::notebook::document::{Cell, Notebook};
use crate::notebook::record::Record;
use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use minijinja::{Environment, Value, context};
use sha2::{Digest, Sha256};
use std::collections::HashMap;

const SLIDES_SCRIPT: &str = include_str!("assets/slides.js");

const TEMPLATES: [(&str, &str); 6] = [
    ("base.html", include_str!("assets/base.html")),
    ("document.html", include_str!("assets/document.html")),
    ("slides.html", include_str!("assets/slides.html")),
    ("index.html", include_str!("assets/index.html")),
    ("page.css", include_str!("assets/page.css")),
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

#[derive(Clone, Copy)]
pub enum Layout {
    Document,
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

/// The page of each notebook that is rendered in one go, by the notebook's file name.
pub type Siblings = HashMap<String, String>;

pub struct Rendered {
    pub title: String,
    pub html: String,
}

impl Page<'_> {
    pub fn render(&self, notebook: &Notebook) -> Result<Rendered> {
        let mut prose = Prose::new(notebook.folder()?, self.siblings);
        let blocks = cells::render(notebook, self.solutions, &mut prose);
        let headings = prose.headings();
        let first = headings.first().filter(|heading| heading.level == 1);
        let title = first.map_or_else(|| notebook.stem(), |heading| heading.text.clone());
        let html = match self.layout {
            Layout::Document => {
                let contents: Value = (headings.iter().skip(first.iter().count()))
                    .filter(|heading| heading.level <= 3)
                    .map(|heading| {
                        context!(level => heading.level, id => &heading.id, text => &heading.text)
                    })
                    .collect();
                let mut body: Vec<Value> = blocks.iter().map(safe).collect();
                // In print, the contents follow the cell that has the title.
                let titled = first.is_some() && blocks[0].html.contains("<h1");
                let opening: Vec<Value> = body.drain(..usize::from(titled)).collect();
                let record = Record::of(notebook).map(|record| pairs(record.summary()));
                let title = &title;
                let values = context!(title, contents, opening, body, record, index => self.index);
                fill("document.html", values)?
            }
            Layout::Slides => {
                let values = context!(
                    title => &title,
                    slides => slides(&blocks),
                    script => Value::from_safe_string(SLIDES_SCRIPT.into()),
                    script_hash => Value::from_safe_string(
                        BASE64_STANDARD.encode(Sha256::digest(SLIDES_SCRIPT))
                    ),
                );
                fill("slides.html", values)?
            }
        };
        Ok(Rendered { title, html })
    }
}

/// Pairs each notebook's file name with its entry in `pages`. The first of two namesakes wins.
pub fn siblings(notebooks: &[Notebook], pages: &[String]) -> Siblings {
    let names = notebooks.iter().map(|notebook| notebook.stem() + ".ipynb");
    names.zip(pages.iter().cloned()).rev().collect()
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

/// A relative link to `file`.
pub fn url_of(file: &str) -> String {
    let encoded = ammonia::url::form_urlencoded::byte_serialize(file.as_bytes());
    encoded.collect::<String>().replace('+', "%20")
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
