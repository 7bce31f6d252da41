//! Markdown as clean HTML, with anchors on its headings.

use super::formulas::{self, Formula};
use super::images::Pictures;
use super::links::Links;
use super::mathml::Typesetter;
use super::type_names::Tags;
use super::{highlight, sanitize};
use dispatch_lab::render::style::escape;
use linkify::{LinkFinder, LinkKind};
use pulldown_cmark::{
    CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd, TextMergeWithOffset,
};
use serde_json::Value;
use std::collections::HashMap;

/// Renders the Markdown and HTML of one notebook, and collects its headings.
pub struct Prose {
    pictures: Pictures,
    links: Links,
    typesetter: Typesetter,
    headings: Vec<Heading>,
    anchor_uses: HashMap<String, usize>,
}

pub struct Heading {
    pub level: usize,
    pub id: String,
    pub text: String,
    /// The text, with its formulas typeset.
    pub html: String,
}

/// The formulas that were taken out of one text.
struct Typeset {
    formulas: Vec<Formula>,
    mathml: Vec<String>,
}

impl Prose {
    pub fn new(pictures: Pictures, links: Links) -> Self {
        Self {
            pictures,
            links,
            typesetter: Typesetter::new(),
            headings: Vec::new(),
            anchor_uses: HashMap::new(),
        }
    }

    pub fn headings(&self) -> &[Heading] {
        &self.headings
    }

    /// A Markdown cell.
    pub fn cell(&mut self, source: &str, attachments: &Value) -> String {
        let (source, typeset) = self.typeset(formulas::from_markdown(source));
        let mut events = events(&source, &typeset);
        self.anchor_headings(&mut events, &typeset);
        let html = typeset.put_back(&html_of(events));
        sanitize::clean(&html, self.pictures.with(attachments), self.links.clone())
    }

    /// A Markdown output, whose headings stay out of the contents.
    pub fn markdown(&mut self, source: &str) -> String {
        let (source, typeset) = self.typeset(formulas::from_markdown(source));
        self.html(&typeset.put_back(&html_of(events(&source, &typeset))))
    }

    /// A LaTeX output.
    pub fn latex(&mut self, source: &str) -> String {
        let (text, typeset) = self.typeset(formulas::from_latex(source));
        self.html(&typeset.put_back(&escape(&text)))
    }

    /// An HTML output.
    pub fn html(&self, html: &str) -> String {
        sanitize::clean(html, self.pictures.clone(), self.links.clone())
    }

    fn typeset(&mut self, (text, formulas): (String, Vec<Formula>)) -> (String, Typeset) {
        let mathml = formulas.iter().map(|it| self.typesetter.typeset(it));
        let mathml = mathml.collect();
        (text, Typeset { formulas, mathml })
    }

    /// Anchors are spelled as Jupyter spells them, so that a notebook's own links keep working.
    fn anchor_headings(&mut self, events: &mut [Event], typeset: &Typeset) {
        for index in 0..events.len() {
            let Event::Start(Tag::Heading { level, .. }) = events[index] else {
                continue;
            };
            let words = text_until(&mut events[index..].iter().cloned(), TagEnd::Heading(level));
            let text = typeset.as_typed(&words);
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
                html: self.html(&typeset.put_back(&escape(&words))),
            });
        }
    }
}

impl Typeset {
    fn put_back(&self, html: &str) -> String {
        formulas::put_back(html, |index| Some(self.mathml.get(index)?)).into_owned()
    }

    fn as_typed(&self, text: &str) -> String {
        formulas::put_back(text, |index| Some(&self.formulas.get(index)?.source)).into_owned()
    }
}

/// The text of the top-level heading that `source` opens with.
pub fn title(source: &str) -> Option<String> {
    let mut events = Parser::new(source);
    let end = TagEnd::Heading(HeadingLevel::H1);
    let is_title = matches!(events.next()?, Event::Start(tag) if tag.to_end() == end);
    is_title.then(|| text_until(&mut events, end))
}

fn events<'s>(source: &'s str, typeset: &Typeset) -> Vec<Event<'s>> {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut parser = TextMergeWithOffset::new(Parser::new_ext(source, options).into_offset_iter());
    let tags = Tags::of(source);
    let mut events = Vec::new();
    let mut is_in_link = false;
    while let Some((event, range)) = parser.next() {
        let mut text_until = |end| text_until(&mut parser.by_ref().map(|(event, _)| event), end);
        match &event {
            Event::Start(Tag::Link { .. }) => is_in_link = true,
            Event::End(TagEnd::Link) => is_in_link = false,
            Event::InlineHtml(tag) if tag.starts_with("<a ") => is_in_link = true,
            Event::InlineHtml(tag) if tag.starts_with("</a>") => is_in_link = false,
            _ => {}
        }
        events.push(match event {
            Event::Start(Tag::CodeBlock(kind)) => {
                let language = match &kind {
                    CodeBlockKind::Fenced(info) => info.split([',', ' ']).next(),
                    CodeBlockKind::Indented => None,
                };
                let code = typeset.as_typed(&text_until(TagEnd::CodeBlock));
                let html = highlight::code(&code, language.unwrap_or_default());
                Event::Html(format!("<pre><code>{html}</code></pre>").into())
            }
            Event::Code(code) => Event::Code(typeset.as_typed(&code).into()),
            Event::Start(Tag::Image { dest_url, .. }) if is_on_the_web(&dest_url) => {
                let label = sanitize::missing_picture(&escape(&text_until(TagEnd::Image)));
                Event::Html(format!("<a href=\"{}\">{label}</a>", escape(&dest_url)).into())
            }
            Event::Start(Tag::HtmlBlock) => {
                Event::Html(tags.escape_types(&html_block(&mut parser)).into())
            }
            Event::InlineHtml(tag) if !tags.is_markup(&source[..range.start], &tag) => {
                Event::Text(tag)
            }
            Event::TaskListMarker(done) => Event::Text(if done { "☑ " } else { "☐ " }.into()),
            Event::Text(text) if !is_in_link => {
                events.extend(with_links(&text));
                continue;
            }
            other => other,
        });
    }
    events
}

/// `text` with each web or mail address in it made a link.
fn with_links(text: &str) -> Vec<Event<'static>> {
    let mut finder = LinkFinder::new();
    finder.url_must_have_scheme(false).url_can_be_iri(false);
    let mut events = Vec::new();
    for span in finder.spans(text) {
        let words = span.as_str();
        let scheme = match span.kind() {
            Some(LinkKind::Email) => Some("mailto:"),
            Some(_) if is_on_the_web(words) => Some(""),
            Some(_) if words.starts_with("www.") => Some("http://"),
            _ => None,
        };
        let start = scheme.map(|scheme| format!("<a href=\"{scheme}{}\">", escape(words)));
        events.extend(start.map(|tag| Event::InlineHtml(tag.into())));
        events.push(Event::Text(words.to_owned().into()));
        events.extend(scheme.map(|_| Event::InlineHtml("</a>".into())));
    }
    events
}

fn is_on_the_web(address: &str) -> bool {
    address.starts_with("http://") || address.starts_with("https://")
}

fn html_of(events: Vec<Event>) -> String {
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events.into_iter());
    html
}

/// Consumes the events of a block of HTML, and gives its source.
fn html_block<'s, Place>(events: &mut impl Iterator<Item = (Event<'s>, Place)>) -> String {
    let lines = events.map_while(|(event, _)| match event {
        Event::Html(line) | Event::Text(line) => Some(line.into_string()),
        _ => None,
    });
    lines.collect()
}

/// Consumes events up to `end`, and gives their text.
fn text_until<'s>(events: &mut impl Iterator<Item = Event<'s>>, end: TagEnd) -> String {
    let inside = events.take_while(|event| *event != Event::End(end));
    inside.fold(String::new(), |text, event| match event {
        Event::Text(part) | Event::Code(part) => text + &part,
        _ => text,
    })
}
