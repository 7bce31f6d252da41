//! Source code as HTML, in a handful of classes that the style sheet colours.

use dispatch_lab::render::style::escape;
use dispatch_lab::toolchain::Language;
use std::fmt::Write;
use std::sync::LazyLock;
use syntect::easy::ScopeRegionIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

/// Each class, after the scopes that get it. The first that matches wins.
const SCOPES: [(&str, &str); 8] = [
    ("keyword.operator", ""),
    ("comment", "comment"),
    ("string", "string"),
    ("constant", "constant"),
    ("keyword storage", "keyword"),
    ("entity.name", "name"),
    ("support.macro meta.annotation", "macro"),
    ("support.type", "type"),
];

/// Keywords that the bundled Rust grammar predates.
const NEWER_RUST_KEYWORDS: [&str; 3] = ["dyn", "async", "await"];

/// The grammars are slow on very long cells and lines, which are data anyway.
const LONGEST_SOURCE: usize = 100_000;
const LONGEST_LINE: usize = 1000;

static GRAMMARS: LazyLock<SyntaxSet> = LazyLock::new(SyntaxSet::load_defaults_newlines);

/// A highlighted cell.
pub struct Listing {
    /// The language's name, as a reader knows it.
    pub language: String,
    pub html: String,
}

/// Every class that highlighted code can have.
pub fn classes() -> impl Iterator<Item = &'static str> {
    SCOPES.into_iter().map(|(_, class)| class)
}

/// Highlights the cells that have any source, on all cores. Plain cells are in `language`.
pub fn cells(sources: &[Option<String>], language: &str) -> Vec<Option<Listing>> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let listings = |share: &[Option<String>]| -> Vec<Option<Listing>> {
        let sources = share.iter().map(Option::as_deref);
        sources.map(|source| cell(source?, language)).collect()
    };
    std::thread::scope(|scope| {
        let workers: Vec<_> = (sources.chunks(sources.len().div_ceil(cores).max(1)))
            .map(|share| scope.spawn(move || listings(share)))
            .collect();
        (workers.into_iter())
            .flat_map(|worker| worker.join().expect("highlighting does not panic"))
            .collect()
    })
}

/// `source` as escaped HTML, coloured if `language` is the name or file ending of a known one.
pub fn code(source: &str, language: &str) -> String {
    coloured(source, language).unwrap_or_else(|| escape(source).into_owned())
}

fn cell(source: &str, language: &str) -> Option<Listing> {
    let first = source.lines().position(|line| !line.trim().is_empty())?;
    let mut lines = source
        .trim_end()
        .split_inclusive('\n')
        .skip(first)
        .peekable();
    let language = (lines.peek().and_then(|line| magic_language(line))).unwrap_or(language);
    let is_rust = language.eq_ignore_ascii_case("rust");
    let mut html = String::new();
    let mut pending = String::new();
    let mut only_magics = true;
    for line in lines {
        let is_magic = match line.trim_start().as_bytes() {
            [b'%', b'%', ..] => html.is_empty(),
            [b'%' | b':', letter, ..] => is_rust && letter.is_ascii_alphabetic(),
            _ => false,
        };
        if is_magic {
            html += &code(&std::mem::take(&mut pending), language);
            let _ = write!(html, "<span class=\"magic\">{}</span>", escape(line));
        } else {
            only_magics &= line.trim().is_empty();
            pending += line;
        }
    }
    html += &code(&pending, language);
    let grammar = GRAMMARS.find_syntax_by_token(language);
    let language =
        (grammar.filter(|_| !only_magics)).map_or_else(String::new, |grammar| grammar.name.clone());
    Some(Listing { language, html })
}

fn magic_language(line: &str) -> Option<&'static str> {
    let mut words = line.split_whitespace();
    match words.next()? {
        "%%cpp" if words.next().and_then(Language::of) == Some(Language::C) => Some("c"),
        "%%cpp" => Some("cpp"),
        "%%rust" => Some("rust"),
        _ => None,
    }
}

fn coloured(source: &str, language: &str) -> Option<String> {
    let grammar = GRAMMARS.find_syntax_by_token(language)?;
    if source.len() > LONGEST_SOURCE || source.lines().any(|line| line.len() > LONGEST_LINE) {
        return None;
    }
    let mut parser = ParseState::new(grammar);
    let mut stack = ScopeStack::new();
    let mut runs: Vec<(&str, String)> = Vec::new();
    for line in source.split_inclusive('\n') {
        let changes = parser.parse_line(line, &GRAMMARS).ok()?;
        for (text, change) in ScopeRegionIterator::new(&changes, line) {
            stack.apply(change).ok()?;
            let outer = class(&stack);
            for word in text.split_inclusive(' ') {
                let is_newer = grammar.name == "Rust" && NEWER_RUST_KEYWORDS.contains(&word.trim());
                let class = match outer {
                    "" | "name" if is_newer => "keyword",
                    _ => outer,
                };
                match runs.last_mut() {
                    Some((last, run)) if *last == class => *run += word,
                    _ => runs.push((class, word.to_owned())),
                }
            }
        }
    }
    let span = |(class, text): &(&str, String)| match *class {
        "" => escape(text).into_owned(),
        _ => format!("<span class=\"{class}\">{}</span>", escape(text)),
    };
    Some(runs.iter().map(span).collect())
}

/// The class of the innermost scope that has one.
fn class(stack: &ScopeStack) -> &'static str {
    static PREFIXES: LazyLock<Vec<(Scope, &str)>> = LazyLock::new(|| {
        let prefixes = |(names, class): (&'static str, &'static str)| {
            (names.split(' ')).filter_map(move |name| Some((Scope::new(name).ok()?, class)))
        };
        SCOPES.into_iter().flat_map(prefixes).collect()
    });
    let matching = |scope: &Scope| {
        PREFIXES
            .iter()
            .find(|(prefix, _)| prefix.is_prefix_of(*scope))
    };
    let innermost = stack.as_slice().iter().rev().find_map(matching);
    innermost.map_or("", |(_, class)| class)
}
