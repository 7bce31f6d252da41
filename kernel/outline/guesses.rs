//! The guesses in a cell's calls of `predict`.

use super::{guarded, rust};
use ra_ap_syntax::ast::{self, HasArgList};
use ra_ap_syntax::{AstNode, Edition, SyntaxToken, T};
use std::ops::Range;

/// The first two arguments of one call.
#[derive(Clone, Debug, PartialEq)]
pub struct Guess {
    /// As written, with its quotes.
    pub question: String,
    /// With one space for whatever lay between its tokens, and so with no comments.
    pub text: String,
    /// Whether it is a value that is written out, and so can neither look anything up nor act.
    pub is_written_out: bool,
    place: Range<usize>,
}

pub fn find(cell: &str) -> Vec<Guess> {
    guarded(cell, || in_tokens(&tokens(cell))).unwrap_or_default()
}

/// `cell` with `texts` in the places of its `guesses`.
pub fn replace(cell: &str, guesses: &[Guess], texts: &[&str]) -> String {
    let mut cell = cell.to_owned();
    for (guess, text) in guesses.iter().zip(texts).rev() {
        cell.replace_range(guess.place.clone(), text);
    }
    cell
}

/// Whether both cells have guesses, and differ in nothing else but layout.
pub fn are_all_that_differs(first: &str, second: &str) -> bool {
    let frame = |cell: &str| {
        let guesses = Some(find(cell)).filter(|guesses| !guesses.is_empty())?;
        let bare = replace(cell, &guesses, &vec!["_"; guesses.len()]);
        let mut words: Vec<String> = guarded(&bare, || {
            (tokens(&bare).iter().map(SyntaxToken::to_string)).collect()
        })?;
        words.retain(|word| word != ",");
        (rust::code_of(cell) == cell).then_some(words)
    };
    frame(first).is_some_and(|first| Some(first) == frame(second))
}

/// Whether the cell does nothing with its predictions but show them, so that no later cell can.
pub fn are_only_shown(cell: &str) -> bool {
    let is_fleeting = |statement: &ra_ap_syntax::SyntaxNode| {
        let tokens = rust::tokens(statement);
        let first = tokens.iter().position(|it| it.text() == "predict");
        let is_opening =
            |it: &SyntaxToken| ["show", "vec", "!", "&", "(", "["].contains(&it.text());
        first.is_none_or(|at| tokens[..at].iter().all(is_opening))
    };
    guarded(cell, || {
        rust::parse(&rust::code_of(cell)).iter().all(is_fleeting)
    })
    .unwrap_or(false)
}

fn tokens(cell: &str) -> Vec<SyntaxToken> {
    let nodes = rust::parse(&rust::code_of(cell));
    nodes.iter().flat_map(rust::tokens).collect()
}

/// Goes by tokens, so that the calls in `vec![...]` count too.
fn in_tokens(tokens: &[SyntaxToken]) -> Vec<Guess> {
    let mut guesses = Vec::new();
    let mut rest = tokens;
    while let Some(at) =
        (rest.windows(2)).position(|it| it[0].text() == "predict" && it[1].kind() == T!['('])
    {
        let is_ours = at == 0 || !matches!(rest[at - 1].kind(), T![fn] | T![.]);
        rest = &rest[at + 2..];
        if is_ours
            && let Some(question) = argument(&mut rest)
            && let Some(guess) = argument(&mut rest)
            && let Some((first, last)) = guess.first().zip(guess.last())
        {
            let text = joined(guess);
            guesses.push(Guess {
                question: joined(question),
                is_written_out: parses_as_written_out(&text),
                text,
                place: rust::place(first.text_range().cover(last.text_range())),
            });
        }
    }
    guesses
}

/// Takes the tokens before the next comma that is in no brackets.
fn argument<'a>(tokens: &mut &'a [SyntaxToken]) -> Option<&'a [SyntaxToken]> {
    let mut depth = 0;
    let end = tokens.iter().position(|token| {
        match token.kind() {
            T!['('] | T!['['] | T!['{'] => depth += 1,
            T![')'] | T![']'] | T!['}'] => depth -= 1,
            _ => {}
        }
        depth < 0 || (depth == 0 && token.kind() == T![,])
    })?;
    let argument = &tokens[..end];
    *tokens = &tokens[end + 1..];
    (depth == 0).then_some(argument)
}

fn joined(tokens: &[SyntaxToken]) -> String {
    let mut text = String::new();
    for (at, token) in tokens.iter().enumerate() {
        if at > 0 && tokens[at - 1].text_range().end() != token.text_range().start() {
            text.push(' ');
        }
        text += token.text();
    }
    text
}

fn parses_as_written_out(text: &str) -> bool {
    const LONGEST: usize = 1000;
    if text.len() > LONGEST {
        return false;
    }
    let parse = ast::Expr::parse(text, Edition::Edition2024);
    let value = ast::Expr::cast(parse.syntax_node());
    parse.errors().is_empty() && value.is_some_and(|value| is_written_out(&value))
}

/// Literals, variants and `Type::CONSTANT`s, in tuples, structs, lists and arithmetic.
pub(super) fn is_written_out(value: &ast::Expr) -> bool {
    let children = |node: &ra_ap_syntax::SyntaxNode| {
        (node.children().filter_map(ast::Expr::cast)).all(|child| is_written_out(&child))
    };
    match value {
        ast::Expr::Literal(_) => true,
        ast::Expr::PathExpr(path) => is_constant(&path.to_string()),
        ast::Expr::ArrayExpr(_)
        | ast::Expr::BinExpr(_)
        | ast::Expr::ParenExpr(_)
        | ast::Expr::PrefixExpr(_)
        | ast::Expr::RangeExpr(_)
        | ast::Expr::RefExpr(_)
        | ast::Expr::TupleExpr(_) => children(value.syntax()),
        ast::Expr::RecordExpr(record) => record.record_expr_field_list().is_some_and(|list| {
            list.spread().is_none()
                && record.path().is_some_and(|it| is_constant(&it.to_string()))
                && list.fields().all(|field| children(field.syntax()))
        }),
        ast::Expr::CastExpr(cast) => {
            let is_simple = |ty: ast::Type| rust::tokens(ty.syntax()).len() == 1;
            cast.ty().is_some_and(is_simple) && children(value.syntax())
        }
        ast::Expr::CallExpr(call) => {
            let callee = call.expr().map(|it| it.to_string()).unwrap_or_default();
            (callee == "String::from" || is_constant(&callee))
                && call.arg_list().is_some_and(|it| children(it.syntax()))
        }
        ast::Expr::MethodCallExpr(call) => {
            let method = call.name_ref().map(|it| it.to_string()).unwrap_or_default();
            ["to_string", "to_owned", "into"].contains(&method.as_str())
                && value.to_string().ends_with(&format!("{method}()"))
                && children(value.syntax())
        }
        ast::Expr::MacroExpr(_) => {
            (value.to_string().strip_prefix("vec!")).is_some_and(parses_as_written_out)
        }
        _ => false,
    }
}

/// A variant or an associated constant. A function or a variable could give the answer away.
fn is_constant(path: &str) -> bool {
    let is_plain = |segment: &str| segment.chars().all(|it| it.is_alphanumeric() || it == '_');
    match path.rsplit_once("::") {
        Some((_, last)) => path.split("::").all(is_plain) && last.starts_with(char::is_uppercase),
        // A variant or a struct that is in scope, and not a `CONSTANT` of the notebook's.
        None => {
            is_plain(path)
                && path.starts_with(char::is_uppercase)
                && path.contains(char::is_lowercase)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guesses_are_found_and_replaced_wherever_the_calls_stand() {
        let cell = "%asm predict(a, b, c)\n// predict(\"no\", 1, 2)\n\
                    vec![predict(\"é, a\", None, f(1, 2)), predict(\"b\",\n Some((1, /**/ 2)), x)]";
        let guesses = find(cell);
        let found: Vec<_> = guesses
            .iter()
            .map(|it| (&*it.question, &*it.text))
            .collect();
        assert_eq!(found, [("\"é, a\"", "None"), ("\"b\"", "Some((1, 2))")]);
        let replaced = replace(cell, &guesses, &["A", "B"]);
        assert!(replaced.ends_with("a\", A, f(1, 2)), predict(\"b\",\n B, x)]"));
    }

    #[test]
    fn only_a_value_that_is_written_out_is_a_guess() {
        let is_guess = |text| find(&format!("predict(\"q\", Some({text}), 1)"))[0].is_written_out;
        for text in [
            "-24",
            "(8 * 2, true)",
            "[i32::MAX, -2]",
            "Order::Sorted",
            "Sorted",
            "Size { bytes: 8, unit: Unit(1) }",
            "vec![\"a\".to_string()]",
            "3 as u8",
        ] {
            assert!(is_guess(text), "{text}");
        }
        for text in [
            "size_of::<u8>()",
            "x",
            "SIZE",
            "Size { bytes }",
            "Size { bytes: 8, ..x }",
            "t[0].size",
            "vec![f()]",
            "{ 1 }",
            "m::f()",
            "line!()",
            "0 as [u8; f()]",
        ] {
            assert!(!is_guess(text), "{text}");
        }
    }

    #[test]
    fn no_nesting_overflows_the_stack() {
        for (unit, times) in [
            ("(", 65_000),
            ("[", 65_000),
            ("-", 12_000),
            ("vec![", 13_000),
        ] {
            let deep = unit.repeat(times);
            let cell = format!("predict(\"q\", {deep}f(), 1)");
            assert!(find(&cell).iter().all(|guess| !guess.is_written_out));
        }
    }
}
