//! Questions about Rust text that need no compiler.

use super::{Body, with_deep_stack};
use ra_ap_parser::LexedStr;
use ra_ap_syntax::{Edition, SyntaxKind, T};
use std::ops::Range;

pub const EDITION: Edition = Edition::Edition2024;
const NESTING_LIMIT: usize = 500;
const CHAIN_LIMIT: usize = 10_000;

#[derive(Clone, Debug, PartialEq)]
pub enum Completeness {
    Complete,
    Incomplete { indent: String },
    Invalid,
}

/// Punctuation comes one character at a time.
pub struct Token<'a> {
    pub kind: SyntaxKind,
    pub text: &'a str,
    pub start: usize,
    /// How many brackets are around it.
    pub depth: usize,
}

impl Token<'_> {
    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }
}

/// Whether `code` could run as it is, or a console should wait for more.
pub fn completeness(code: &str) -> Completeness {
    let code = blank_commands(code).0;
    let Some(depth) = open_brackets(&code).filter(|_| check_depth(&code).is_ok()) else {
        return Completeness::Invalid;
    };
    match with_deep_stack(|| Body::parse(&code).first_error) {
        None => Completeness::Complete,
        Some(at) if at < code.trim_end().len() && depth == 0 => Completeness::Invalid,
        Some(_) => Completeness::Incomplete {
            indent: "    ".repeat(depth),
        },
    }
}

/// Whether whatever follows `code` starts afresh.
pub fn ends_a_statement(code: &str) -> bool {
    let code = blank_commands(code).0;
    let last = tokens(&code).pop().map(|token| token.kind);
    open_brackets(&code) == Some(0) && matches!(last, None | Some(T![;] | T!['}']))
}

/// Refuses code whose tree could be too deep for a parser's stack, and says why.
pub fn check_depth(code: &str) -> Result<(), String> {
    /// The tokens so far, inside one bracket, of what may be a single expression or type.
    #[derive(Clone, Copy, Default)]
    struct Chain {
        /// Those outside the bracket.
        around: usize,
        length: usize,
        /// Each `<` or `|` may have opened a list, which a comma does not end.
        lists: usize,
    }
    let (mut chains, mut previous) = (vec![Chain::default()], T![;]);
    for token in tokens(code) {
        if token.depth > NESTING_LIMIT {
            return Err(format!("Brackets nest more than {NESTING_LIMIT} deep."));
        }
        let around = chains.last().map_or(0, |outer| outer.around + outer.length);
        chains.resize(
            token.depth + 1,
            Chain {
                around,
                ..Chain::default()
            },
        );
        let chain = &mut chains[token.depth];
        let goes_on = token.kind != T![#] && !token.kind.is_any_identifier()
            || matches!(token.kind, T![else] | T![as] | T![in]);
        match (previous, token.kind) {
            (_, T![;]) | (T![=], T![>]) => (chain.length, chain.lists) = (0, 0),
            (T!['}'], _) if !goes_on => (chain.length, chain.lists) = (0, 0),
            (_, T![,]) => chain.length = chain.lists,
            (_, T![<] | T![|]) => chain.lists += 1,
            _ => {}
        }
        chain.length += 1;
        if chain.around + chain.length > CHAIN_LIMIT {
            return Err(format!(
                "One expression or type runs to more than {CHAIN_LIMIT} tokens. Split it into statements."
            ));
        }
        previous = token.kind;
    }
    Ok(())
}

pub fn is_identifier(text: &str) -> bool {
    matches!(
        LexedStr::single_token(EDITION, text),
        Some((SyntaxKind::IDENT, None))
    )
}

/// Each token but spaces and comments.
pub fn tokens(code: &str) -> Vec<Token<'_>> {
    let lexed = LexedStr::new(EDITION, code);
    let mut depth = 0_usize;
    let all = (0..lexed.len()).map(|index| {
        let (kind, range) = (lexed.kind(index), lexed.text_range(index));
        depth = depth.saturating_sub(matches!(kind, T![')'] | T![']'] | T!['}']).into());
        let token = Token {
            kind,
            text: &code[range.clone()],
            start: range.start,
            depth,
        };
        depth += usize::from(matches!(kind, T!['('] | T!['['] | T!['{']));
        token
    });
    let is_comment = |text: &str| text.starts_with("//") || text.starts_with("/*");
    all.filter(|token| !token.kind.is_trivia() && !is_comment(token.text))
        .collect()
}

/// The same for any two spellings of the same code.
pub fn normalised(code: &str) -> String {
    tokens(code)
        .iter()
        .flat_map(|token| [token.text, " "])
        .collect()
}

/// `code` with one space for each run of spaces and comments.
pub fn on_one_line(code: &str) -> String {
    let (mut line, mut end) = (String::new(), 0);
    for token in tokens(code) {
        line.extend([if token.start > end { " " } else { "" }, token.text]);
        end = token.range().end;
    }
    line
}

/// The parts of `code` that end at its outermost semicolons, or at its last token.
pub fn split_after_semicolons(code: &str) -> Vec<Range<usize>> {
    let tokens = tokens(code);
    let parts = tokens.split_inclusive(|token| token.kind == T![;] && token.depth == 0);
    let ranges = parts.filter_map(|part| Some(part.first()?.start..part.last()?.range().end));
    ranges.collect()
}

/// A type as rustc prints it, with `'static` for each lifetime that printing has left out.
pub fn with_static_lifetimes(text: &str) -> String {
    let (tokens, mut text) = (tokens(text), text.to_owned());
    for (index, token) in tokens.iter().enumerate().rev() {
        let next = tokens.get(index + 1).map(|next| next.kind);
        if token.text == "'_" {
            text.replace_range(token.range(), "'static");
        } else if token.kind == T![&] && next != Some(SyntaxKind::LIFETIME_IDENT) {
            text.insert_str(token.range().end, "'static ");
        }
    }
    text
}

/// `code` with its leading `:command` and `!shell` lines blanked, and those lines.
pub fn blank_commands(code: &str) -> (String, Vec<&str>) {
    let (mut rest, mut commands) = (String::new(), Vec::new());
    for line in code.split_inclusive('\n') {
        let text = line.trim();
        if (text.starts_with(':') && !text.starts_with("::")) || line.starts_with('!') {
            commands.push(text);
            rest.push_str(&blank(line));
        } else if text.is_empty() || text.starts_with("//") {
            rest.push_str(line);
        } else {
            break;
        }
    }
    rest.push_str(&code[rest.len()..]);
    (rest, commands)
}

/// Spaces in the place of `text`, with every byte offset and line number unchanged.
pub fn blank(text: &str) -> String {
    text.bytes()
        .map(|byte| if byte == b'\n' { '\n' } else { ' ' })
        .collect()
}

/// How many brackets, strings and comments are open at the end; `None` if a bracket closes nothing.
pub fn open_brackets(code: &str) -> Option<usize> {
    let mut open = Vec::new();
    for Token { kind, .. } in tokens(code) {
        match kind {
            T!['('] => open.push(T![')']),
            T!['['] => open.push(T![']']),
            T!['{'] => open.push(T!['}']),
            T![')'] | T![']'] | T!['}'] if open.pop() != Some(kind) => return None,
            _ => {}
        }
    }
    let lexed = LexedStr::new(EDITION, code);
    let unterminated = lexed
        .errors()
        .any(|(_, message)| message.starts_with("Missing trailing"));
    Some(open.len() + usize::from(unterminated))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_depth_is_refused_and_not_length() {
        for deep in [
            "-",
            "1 + ",
            "&",
            "if a {} else ",
            "|a, b| ",
            "A<u8, ",
            "{1} + ",
            "x.f()",
        ] {
            assert!(check_depth(&deep.repeat(20_000)).is_err(), "{deep}");
        }
        for long in [
            "1, ",
            "let x = -1;",
            "fn f() {} ",
            "#[a] struct S {} ",
            "1 | 2 => a < b, ",
        ] {
            assert!(
                check_depth(&format!("[{}]", long.repeat(20_000))).is_ok(),
                "{long}"
            );
        }
        for longest in ["-".repeat(9_990) + "1", "1+".repeat(4_990) + "1"] {
            assert_eq!(completeness(&longest), Completeness::Complete);
        }
    }

    #[test]
    fn a_console_waits_only_for_code_that_could_go_on() {
        for code in ["", "1 + 1", "fn f() {}", ":vars", "let x = \"{\"; // ("] {
            assert_eq!(completeness(code), Completeness::Complete, "{code}");
        }
        for code in [
            "fn f() {",
            "let x = 1 +",
            "let s = \"open",
            "/* open",
            "struct S",
        ] {
            assert!(
                matches!(completeness(code), Completeness::Incomplete { .. }),
                "{code}"
            );
        }
        for code in ["}", "(]", "let = 3;"] {
            assert_eq!(completeness(code), Completeness::Invalid, "{code}");
        }
    }
}
