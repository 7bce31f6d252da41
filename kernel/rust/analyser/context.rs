//! What the analyser is shown: the session, and a half-typed cell mended until it parses.

use super::Query;
use crate::rust::plan::{Follow, Reach, Session, Value, single_file};
use crate::rust::syntax::Mentions;
use crate::rust::syntax::lexical::{
    Token, blank, blank_commands, open_brackets, tokens, with_static_lifetimes,
};
use dispatch_lab::text::{is_word_character, words};
use ra_ap_syntax::{SyntaxKind, T};

/// The text, and how far the cell's own offsets are moved in it.
pub fn for_completion(query: &Query, session: &Session) -> (String, usize) {
    let mut code = blank_commands(query.code).0;
    if open_brackets(&code) != Some(0) {
        code.truncate(end_of_word(&code, query.cursor));
    }
    let typed = code[..query.cursor].to_owned();
    let before = tokens(typed.trim_end_matches(is_word_character));
    let open = open_before(&before);
    let mut hidden: Vec<&Token> = open
        .iter()
        .flat_map(|index| macro_name(&before[..*index]))
        .collect();
    // evcxr cannot take a completion that also changes the `&` before its word.
    hidden.extend(
        before
            .iter()
            .rev()
            .take_while(|it| matches!(it.kind, T![&] | T![mut]))
            .filter(|_| before.iter().rev().take(2).any(|it| it.kind == T![&])),
    );
    for token in hidden {
        code.replace_range(token.range(), &blank(token.text));
    }
    if open_brackets(&code) != Some(0) {
        code.extend(open.iter().rev().map(|index| match before[*index].kind {
            T!['('] => ')',
            T!['['] => ']',
            _ => '}',
        }));
    }
    let context = outline(query, session);
    (context.clone() + &code, context.len())
}

/// Texts to ask about, each with the end of what is meant: the word at the cursor, and then the
/// function whose arguments the cursor is among.
pub fn for_inspection(query: &Query, session: &Session) -> Vec<(String, usize)> {
    let code = blank_commands(query.code).0;
    let end = end_of_word(&code, query.cursor);
    let before = tokens(&code[..end]);
    // evcxr knows a method only by its opening bracket.
    let word = code[..end]
        .ends_with(is_word_character)
        .then(|| end + usize::from(code[end..].starts_with('(')));
    let is_call = |index: &usize| {
        before[*index].kind == T!['(']
            && before[..*index]
                .last()
                .is_some_and(|it| it.kind == SyntaxKind::IDENT)
    };
    let call = open_before(&before)
        .into_iter()
        .rfind(is_call)
        .map(|index| before[index].range().end);
    let context = outline(query, session);
    let text = |end: usize| {
        let before = tokens(code[..end].trim_end_matches('('));
        let mut code = code[..end].to_owned();
        // evcxr reads no further than `end`, and cannot see into a macro call that is never closed.
        if let Some(index) = open_before(&before)
            .into_iter()
            .rfind(|it| before[*it].kind != T!['{'])
        {
            let statement = before[..index]
                .iter()
                .rfind(|it| matches!(it.kind, T![;] | T!['{'] | T!['}']));
            let mut arguments = before[index..]
                .iter()
                .filter(|it| it.depth == before[index].depth + 1);
            let last = arguments
                .rfind(|it| it.kind == T![,])
                .unwrap_or(&before[index]);
            let hidden = statement.map_or(0, |it| it.range().end)..last.range().end;
            if !macro_name(&before[..index]).is_empty() {
                code.replace_range(hidden.clone(), &blank(&code[hidden]));
            }
        }
        (context.clone() + &code, context.len() + end)
    };
    word.into_iter().chain(call).map(text).collect()
}

fn end_of_word(code: &str, cursor: usize) -> usize {
    code.len() - code[cursor..].trim_start_matches(is_word_character).len()
}

/// The indices of the brackets that are still open after `tokens`, outermost first.
fn open_before(tokens: &[Token]) -> Vec<usize> {
    let mut open = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        open.truncate(token.depth);
        open.extend(matches!(token.kind, T!['('] | T!['['] | T!['{']).then_some(index));
    }
    open
}

/// The name and `!` of the macro call that `tokens` end in. Without them its arguments are read as a
/// tuple, an array or a block, where the analyser can see into them.
fn macro_name<'a>(tokens: &'a [Token<'a>]) -> &'a [Token<'a>] {
    let [path @ .., bang] = tokens else {
        return &[];
    };
    if bang.kind != T![!] || path.last().is_none_or(|it| it.kind != SyntaxKind::IDENT) {
        return &[];
    }
    let qualifiers = path
        .rchunks_exact(3)
        .take_while(|it| it[0].kind == T![:] && it[1].kind == T![:]);
    &tokens[path.len().saturating_sub(1 + 3 * qualifiers.count())..]
}

/// The definitions and variables that bear on the query.
fn outline(query: &Query, session: &Session) -> String {
    // evcxr drops the comments that its text starts with.
    let start = "();\n";
    if query.is_file {
        return start.into();
    }
    let mut roots = relevant_names(query, session);
    let mut variables: Vec<_> = session.variables.iter().collect();
    variables.retain(|(name, variable)| roots.names.contains(*name) && variable.has_value());
    for (_, variable) in &variables {
        roots.extend(&Mentions::of(&variable.type_.text));
    }
    let usable = session.usable();
    let reach = Reach::of(&roots, &usable, &session.files.1, Follow::Compilation);
    let definitions: Vec<_> = reach.definitions.into_iter().cloned().collect();
    let mut text = start.to_owned() + &single_file(&definitions);
    for (name, variable) in variables {
        let mutable = if variable.is_mutable { "mut " } else { "" };
        let is_closure = matches!(&variable.value, Value::Borrower(it) if it.binding.is_closure);
        let is_nameless = is_closure || variable.type_.text.contains('{');
        let type_ = if is_nameless {
            "_".into()
        } else {
            with_static_lifetimes(&variable.type_.text)
        };
        text += &format!("let {mutable}r#{name}: {type_};\n");
    }
    text.split_inclusive('\n')
        .filter(|line| !line.starts_with("#!["))
        .collect()
}

/// The words of the cell, and the session's names that the word at the cursor could become.
fn relevant_names(query: &Query, session: &Session) -> Mentions {
    let before = query.code[..query.cursor].trim_end_matches(is_word_character);
    let typed = &query.code[before.len()..query.cursor];
    let is_member = before.ends_with("::") || (before.ends_with('.') && !before.ends_with(".."));
    let mut roots = Mentions::of_names(words(query.code));
    let is_candidate = |name: &&String| name.starts_with(typed);
    let definitions = session.definitions.iter();
    if is_member {
        roots.members.extend(
            definitions
                .flat_map(|it| &it.members)
                .filter(is_candidate)
                .cloned(),
        );
    } else {
        let names = definitions
            .flat_map(|it| &it.names)
            .chain(session.variables.keys());
        roots.names.extend(names.filter(is_candidate).cloned());
    }
    roots
}
