//! Takes formulas out of Markdown before it is parsed, as Jupyter does.
//!
//! Otherwise a line that starts with `+` is a list item, and a `|` ends a table's cell.

use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use regex::{Captures, Regex, Replacer};
use std::borrow::Cow;
use std::sync::LazyLock;

/// A formula's number stands between these, which are private-use characters.
const OPEN: char = '\u{e000}';
const CLOSE: char = '\u{e001}';

/// Delimiters, braces, escapes and blank lines.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r"\$\$?|\\(?:begin|end)\{[a-zA-Z]+\*?\}|\\\\?[()\[\]]|\\[\\{}$]|[{}]|\n[ \t\r>]*\n";
    Regex::new(pattern).expect("the pattern is valid")
});

pub struct Formula {
    /// As it was typed, with its delimiters.
    pub source: String,
    pub latex: String,
    pub is_display: bool,
}

/// What Markdown makes of a place in the text.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Prose,
    /// Here a backslash needs no second one.
    Verbatim,
    /// Code, a tag or an address.
    Literal,
}

/// `markdown` with a placeholder for each formula.
pub fn from_markdown(markdown: &str) -> (String, Vec<Formula>) {
    let markdown = markdown.replace([OPEN, CLOSE], "\u{fffd}");
    take_out(&markdown, &places(&markdown))
}

/// The same for a `text/latex` output, which is plain text around its formulas.
pub fn from_latex(text: &str) -> (String, Vec<Formula>) {
    let text = text.replace([OPEN, CLOSE], "\u{fffd}");
    take_out(&text, &vec![Place::Verbatim; text.len()])
}

/// `text` with each placeholder replaced by what `replacement` gives for its number.
pub fn put_back<'t, 'r>(
    text: &'t str,
    replacement: impl Fn(usize) -> Option<&'r str>,
) -> Cow<'t, str> {
    static PLACEHOLDER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!("{OPEN}([0-9]+){CLOSE}")).expect("it is valid"));
    let mut replace = |found: &Captures| found[1].parse().ok().and_then(&replacement).unwrap_or("");
    PLACEHOLDER.replace_all(text, replace.by_ref())
}

fn take_out(text: &str, places: &[Place]) -> (String, Vec<Formula>) {
    let (mut rest, mut formulas, mut copied) = (String::new(), Vec::new(), 0);
    let mut open: Option<(regex::Match, String)> = None;
    let mut braces = 0_usize;
    let mut position = 0;
    while let Some(token) = TOKEN.find_at(text, position) {
        position = token.end();
        let place = places[token.start()];
        let Some((opener, closer)) = &open else {
            open = closer_of(token.as_str(), place).map(|closer| (token, closer));
            braces = 0;
            continue;
        };
        match token.as_str() {
            "{" => braces += 1,
            "}" => braces = braces.saturating_sub(1),
            blank if blank.starts_with('\n') => open = None,
            "$" if place == Place::Literal => {}
            "$" if closer == "$" && is_price(text, opener.end(), token.start()) => {
                open = Some((token, "$".into()));
            }
            found if found.starts_with(closer) && braces == 0 => {
                let end = token.start() + closer.len();
                rest += &text[copied..opener.start()];
                rest += &format!("{OPEN}{}{CLOSE}", formulas.len());
                formulas.push(Formula::new(&text[opener.start()..end], closer));
                // In `$a$$b$`, one formula ends where the next begins.
                (copied, position) = (end, end);
                open = None;
            }
            _ => {}
        }
    }
    (rest + &text[copied..], formulas)
}

/// What ends a formula that `token` starts, if it starts one.
fn closer_of(token: &str, place: Place) -> Option<String> {
    match (token, place) {
        (_, Place::Literal) => None,
        ("$" | "$$", _) => Some(token.into()),
        (r"\\(" | r"\\[", _) | (r"\(" | r"\[", Place::Verbatim) => {
            Some(token.replace('(', ")").replace('[', "]"))
        }
        _ => token.strip_prefix(r"\begin").map(|it| format!(r"\end{it}")),
    }
}

/// Whether the text between two dollar signs is as in `$5 or $6`, or in `$5 for $n$ calls`.
fn is_price(text: &str, start: usize, end: usize) -> bool {
    let (inside, after) = (&text[start..end], &text[end + 1..]);
    let is_digit = |c: char| c.is_ascii_digit();
    let opens_another = inside.ends_with(' ') && after.starts_with(|c: char| !c.is_whitespace());
    inside.starts_with(is_digit) && (after.starts_with(is_digit) || opens_another)
}

impl Formula {
    fn new(source: &str, closer: &str) -> Self {
        let delimiter = if closer.starts_with(r"\end") {
            0
        } else {
            closer.len()
        };
        let inside = &source[delimiter..source.len() - delimiter];
        // Inside a quotation, every further line starts with its mark.
        let mut further = source.lines().skip(1);
        let latex = if further.all(|line| line.trim_start().starts_with('>')) {
            let lines = inside.split('\n').enumerate().map(|(index, line)| {
                let marks: &[char] = if index == 0 { &[] } else { &['>', ' '] };
                line.trim_start_matches(marks)
            });
            Vec::from_iter(lines).join("\n")
        } else {
            inside.to_owned()
        };
        Self {
            source: source.to_owned(),
            latex,
            is_display: closer != "$" && !closer.ends_with(')'),
        }
    }
}

/// The place of each byte of `markdown`.
fn places(markdown: &str) -> Vec<Place> {
    static LITERAL_HTML: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?is)<!--.*?-->|<pre\b.*?</pre>|<code\b.*?</code>|</?[a-z][^<>]*>";
        Regex::new(pattern).expect("the pattern is valid")
    });
    let mut places = vec![Place::Prose; markdown.len()];
    let mut events = Parser::new(markdown).into_offset_iter();
    let (mut text_end, mut code_start) = (0, None);
    for (event, range) in events.by_ref() {
        match event {
            Event::Start(Tag::CodeBlock(_) | Tag::Image { .. }) | Event::Code(_) => {
                places[range.clone()].fill(Place::Literal);
            }
            Event::InlineHtml(tag) => {
                let start = code_start.take_if(|_| &*tag == "</code>");
                places[start.unwrap_or(range.start)..range.end].fill(Place::Literal);
                code_start = (&*tag == "<code>").then_some(range.start).or(code_start);
            }
            Event::Start(Tag::HtmlBlock) => {
                let block = &mut places[range.clone()];
                block.fill(Place::Verbatim);
                for literal in LITERAL_HTML.find_iter(&markdown[range.clone()]) {
                    block[literal.range()].fill(Place::Literal);
                }
            }
            Event::End(TagEnd::Link) => {
                let is_bare = markdown[range.clone()].starts_with('<');
                let start = if is_bare { range.start } else { text_end };
                places[start.clamp(range.start, range.end)..range.end].fill(Place::Literal);
            }
            _ => {}
        }
        text_end = range.end;
    }
    for (_, definition) in events.reference_definitions().iter() {
        places[definition.span.clone()].fill(Place::Literal);
    }
    places
}
