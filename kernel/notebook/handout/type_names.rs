//! Tells a type's argument, as in `Vec<Data>`, from a tag.
//!
//! Markdown takes both for HTML, and `data`, `table` and `time` are all names of elements.

use super::sanitize;
use regex::{Captures, Regex};
use std::collections::HashSet;
use std::sync::LazyLock;

static TAG: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"<(/?)([A-Za-z][A-Za-z0-9]*)([^<>]*)>").expect("the pattern is valid")
});

/// The tags of one cell.
pub struct Tags<'a> {
    /// The names that have an end tag, as they are spelled there.
    closed: HashSet<&'a str>,
}

impl<'a> Tags<'a> {
    pub fn of(source: &'a str) -> Self {
        let tags = TAG.captures_iter(source).map(|tag| tag.extract().1);
        let closed = tags.filter_map(|[slash, name, _]| (slash == "/").then_some(name));
        Self {
            closed: closed.collect(),
        }
    }

    /// Whether `tag`, which follows `before` in a sentence, is a comment or HTML that is kept.
    pub fn is_markup(&self, before: &str, tag: &str) -> bool {
        let is_kept =
            |found: Captures| sanitize::is_element(&found[2]) && !self.is_type(before, &found);
        tag.starts_with("<!--") || TAG.captures(tag).is_some_and(is_kept)
    }

    /// A block of HTML with the arguments of its types escaped.
    pub fn escape_types(&self, html: &str) -> String {
        let escaped = TAG.replace_all(html, |found: &Captures| {
            let before = &html[..found.get_match().start()];
            if ends_in_name(before) && self.is_type(before, found) {
                found[0].replacen('<', "&lt;", 1)
            } else {
                found[0].to_owned()
            }
        });
        escaped.into_owned()
    }

    fn is_type(&self, before: &str, tag: &Captures) -> bool {
        let (_, [_, name, attributes]) = tag.extract();
        let is_shouted = name.len() > 1 && !name.contains(char::is_lowercase);
        let is_camel_case = name.starts_with(char::is_uppercase) && !is_shouted;
        let may_stay_open = sanitize::is_unclosed(name) || attributes.contains(['=', '/']);
        !self.closed.contains(name) && (is_camel_case || (ends_in_name(before) && !may_stay_open))
    }
}

fn ends_in_name(text: &str) -> bool {
    text.ends_with(|c: char| c.is_alphanumeric() || c == '_') || text.ends_with("::")
}
