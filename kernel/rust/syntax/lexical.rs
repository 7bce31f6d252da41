//! Questions about Rust text that need no compiler.

use crate::interpreter::Completeness;
use ra_ap_parser::LexedStr;
use ra_ap_syntax::{Edition, SourceFile, SyntaxKind, T};

pub const EDITION: Edition = Edition::Edition2024;
pub const NESTING_LIMIT: usize = 500;

/// Whether `code` could run as it is, or a console should wait for more.
pub fn completeness(code: &str) -> Completeness {
    let code = blank_commands(code).0;
    let Some(depth) = open_brackets(&code).filter(|_| !is_too_deep(&code)) else {
        return Completeness::Invalid;
    };
    let parse = SourceFile::parse(&format!("fn cell() {{{code}\n}}"), EDITION);
    let end = "fn cell() {".len() + code.trim_end().len();
    let first_error = parse
        .errors()
        .iter()
        .map(|error| usize::from(error.range().start()))
        .min();
    match first_error {
        None => Completeness::Complete,
        Some(at) if at < end && depth == 0 => Completeness::Invalid,
        Some(_) => Completeness::Incomplete {
            indent: "    ".repeat(depth),
        },
    }
}

/// Whether whatever follows `code` starts afresh.
pub fn ends_a_statement(code: &str) -> bool {
    let code = blank_commands(code).0;
    let last = tokens(&code).pop().map(|(kind, _)| kind);
    open_brackets(&code) == Some(0) && matches!(last, None | Some(T![;] | T!['}']))
}

/// Whether brackets nest so deeply that parsing would overflow the stack.
pub fn is_too_deep(code: &str) -> bool {
    let mut depth = 0_usize;
    tokens(code).iter().any(|(kind, _)| {
        match kind {
            T!['('] | T!['['] | T!['{'] => depth += 1,
            T![')'] | T![']'] | T!['}'] => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > NESTING_LIMIT
    })
}

pub fn is_identifier(text: &str) -> bool {
    matches!(
        LexedStr::single_token(EDITION, text),
        Some((SyntaxKind::IDENT, None))
    )
}

/// Each token but spaces and comments, with its place.
pub fn tokens(code: &str) -> Vec<(SyntaxKind, std::ops::Range<usize>)> {
    let lexed = LexedStr::new(EDITION, code);
    let all = (0..lexed.len()).map(|index| (lexed.kind(index), lexed.text_range(index)));
    all.filter(|(kind, _)| !kind.is_trivia()).collect()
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
    for (kind, _) in tokens(code) {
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
