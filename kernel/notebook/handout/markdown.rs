//! Markdown as clean HTML, with anchors on its headings.

use super::images::{Sources, percent_decoded};
use super::page::{Siblings, url_of};
use super::{highlight, sanitize};
use dispatch_lab::render::style::escape;
use pulldown_cmark::{CodeBlockKind, CowStr, Event, Options, Parser, Tag, TagEnd};
use pulldown_latex::config::{DisplayMode, RenderConfig};
use serde_json::Value;
use std::collections::HashMap;
use std::path::PathBuf;

/// Longer formulas are shown as their source.
const LONGEST_FORMULA: usize = 2000;

/// Renders the Markdown and HTML of one notebook, and collects its headings.
pub struct Prose<'a> {
    folder: PathBuf,
    siblings: &'a Siblings,
    headings: Vec<Heading>,
    anchor_uses: HashMap<String, usize>,
}

pub struct Heading {
    pub level: usize,
    pub id: String,
    pub text: String,
}

impl<'a> Prose<'a> {
    pub fn new(folder: PathBuf, siblings: &'a Siblings) -> Self {
        Self {
            folder,
            siblings,
            headings: Vec::new(),
            anchor_uses: HashMap::new(),
        }
    }

    pub fn headings(&self) -> &[Heading] {
        &self.headings
    }

    /// A Markdown cell.
    pub fn cell(&mut self, source: &str, attachments: &Value) -> String {
        let sources = self.sources(attachments);
        let mut events = self.events(source, &sources);
        self.anchor_headings(&mut events);
        clean(events, sources)
    }

    /// A Markdown output, whose headings stay out of the contents.
    pub fn markdown(&self, source: &str) -> String {
        let sources = self.sources(&Value::Null);
        clean(self.events(source, &sources), sources)
    }

    /// An HTML output.
    pub fn html(&self, html: &str) -> String {
        sanitize::clean(html, self.sources(&Value::Null))
    }

    fn sources(&self, attachments: &Value) -> Sources {
        Sources {
            folder: self.folder.clone(),
            attachments: attachments.clone(),
        }
    }

    fn events<'s>(&self, source: &'s str, sources: &Sources) -> Vec<Event<'s>> {
        let options = Options::ENABLE_TABLES
            | Options::ENABLE_STRIKETHROUGH
            | Options::ENABLE_TASKLISTS
            | Options::ENABLE_MATH;
        let mut parser = Parser::new_ext(source, options);
        let mut events = Vec::new();
        while let Some(mut event) = parser.next() {
            if let Event::Start(Tag::Link { dest_url, .. }) = &mut event {
                self.point_at_sibling(dest_url);
            }
            events.push(match event {
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                    let language = info.split([',', ' ']).next().unwrap_or_default();
                    let html =
                        highlight::code(&text_until(&mut parser, TagEnd::CodeBlock), language);
                    Event::Html(format!("<pre><code>{html}</code></pre>").into())
                }
                Event::Start(Tag::Image { dest_url, .. }) if sources.embed(&dest_url).is_none() => {
                    let text = text_until(&mut parser, TagEnd::Image);
                    let label = format!("[picture not included: {}]", escape(&text));
                    let label = label.replace(": ]", "]");
                    Event::Html(format!("<a href=\"{}\">{label}</a>", escape(&dest_url)).into())
                }
                // In a course on Rust, `<dyn T>` in a sentence is a type and not a tag.
                Event::InlineHtml(tag) if !is_markup(&tag) => Event::Text(tag),
                Event::TaskListMarker(done) => Event::Text(if done { "☑ " } else { "☐ " }.into()),
                Event::InlineMath(source) => formula(source, DisplayMode::Inline),
                Event::DisplayMath(source) => formula(source, DisplayMode::Block),
                other => other,
            });
        }
        events
    }

    /// Turns a link to a notebook into a link to its page, if that is being made too.
    fn point_at_sibling(&self, address: &mut CowStr) {
        let (file, fragment) = address.split_at(address.find('#').unwrap_or(address.len()));
        let file = percent_decoded(file.trim_start_matches("./"));
        if let Some(page) = self.siblings.get(&file) {
            *address = (url_of(page) + fragment).into();
        }
    }

    /// Anchors are spelled as Jupyter spells them, so that a notebook's own links keep working.
    fn anchor_headings(&mut self, events: &mut [Event]) {
        for index in 0..events.len() {
            let Event::Start(Tag::Heading { level, .. }) = events[index] else {
                continue;
            };
            let text = text_until(&mut events[index..].iter().cloned(), TagEnd::Heading(level));
            let mut anchor = text.trim().replace(char::is_whitespace, "-");
            let uses = self.anchor_uses.entry(anchor.clone()).or_default();
            *uses += 1;
            if *uses > 1 {
                anchor = format!("{anchor}-{uses}");
            }
            if let Event::Start(Tag::Heading { id, .. }) = &mut events[index] {
                *id = Some(anchor.clone().into());
            }
            self.headings.push(Heading {
                level: level as usize,
                id: anchor,
                text,
            });
        }
    }
}

fn clean(events: Vec<Event>, sources: Sources) -> String {
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events.into_iter());
    sanitize::clean(&html, sources)
}

/// Consumes events up to `end`, and gives their text.
fn text_until<'s>(events: &mut impl Iterator<Item = Event<'s>>, end: TagEnd) -> String {
    let inside = events.take_while(|event| *event != Event::End(end));
    inside.fold(String::new(), |text, event| match event {
        Event::Text(part) | Event::Code(part) => text + &part,
        _ => text,
    })
}

/// Whether `tag` is a comment or HTML that is kept. A lone capital, as in `Box<B>`, is a type.
fn is_markup(tag: &str) -> bool {
    let mut words = (tag.trim_start_matches(['<', '/'])).split(['>', '/', ' ', '\t', '\n']);
    let name = words.next().unwrap_or_default();
    let is_type = matches!(name.as_bytes(), [letter] if letter.is_ascii_uppercase());
    name.starts_with("!--") || (sanitize::is_element(name) && !is_type)
}

/// LaTeX as MathML, or as its source if it cannot be typeset.
fn formula(source: CowStr, display_mode: DisplayMode) -> Event {
    let typeset = || {
        let storage = pulldown_latex::Storage::new();
        let parser = pulldown_latex::Parser::new(&source, &storage);
        let events = parser.collect::<Result<Vec<_>, _>>().ok()?;
        let events = events.into_iter().map(Ok::<_, pulldown_latex::ParserError>);
        let config = RenderConfig {
            display_mode,
            ..RenderConfig::default()
        };
        let mut mathml = String::new();
        pulldown_latex::push_mathml(&mut mathml, events, config).ok()?;
        Some(mathml)
    };
    match (source.len() <= LONGEST_FORMULA).then(typeset).flatten() {
        Some(mathml) => Event::InlineHtml(mathml.into()),
        None => Event::Code(source),
    }
}
