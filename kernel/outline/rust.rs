//! The outline of plain Rust code.

use super::{Name, Names, Outline, Part, guesses, magics};
use crate::interpreter::segments::{self, Segment};
use crate::rust::blank_commands;
use ra_ap_syntax::ast::{self, HasName};
use ra_ap_syntax::{
    AstNode, Edition, SourceFile, SyntaxKind, SyntaxNode, SyntaxToken, T, WalkEvent,
};
use std::ops::Range;

const OPENING: &str = "fn cell() {";
/// The parser drops a tree on a thread of its own, whose stack a deeper one could overflow.
const DROPPABLE_DEPTH: i32 = 1000;

/// The items and statements of `code`, which has no magics or commands.
pub fn parse(code: &str) -> Vec<SyntaxNode> {
    let file = SourceFile::parse(&format!("{OPENING}{code}\n}}"), Edition::Edition2024);
    let root = file.syntax_node();
    let mut depth = 0;
    let is_deep = root.preorder().any(|event| {
        depth += if matches!(event, WalkEvent::Enter(_)) {
            1
        } else {
            -1
        };
        depth > DROPPABLE_DEPTH
    });
    if is_deep {
        std::mem::forget(file);
    }
    let body = root.descendants().find_map(ast::StmtList::cast);
    body.iter()
        .flat_map(|body| body.syntax().children())
        .collect()
}

/// Where a parsed range lies in the code that was parsed.
pub fn place(range: ra_ap_syntax::TextRange) -> Range<usize> {
    usize::from(range.start()) - OPENING.len()..usize::from(range.end()) - OPENING.len()
}

/// `cell` with spaces in the place of its magics and commands, so that offsets are the cell's.
pub fn code_of(cell: &str) -> String {
    let lines: Vec<&str> = cell.split_inclusive('\n').collect();
    let mut is_code = vec![false; lines.len()];
    for segment in segments::split(cell) {
        let Segment::Rust(code) = segment else {
            continue;
        };
        for (is_code, line) in is_code.iter_mut().zip(blank_commands(&code).0.lines()) {
            *is_code |= !line.trim().is_empty();
        }
    }
    let kept = |(line, is_code): (&str, bool)| {
        if is_code || line.trim().is_empty() {
            line.to_owned()
        } else {
            " ".repeat(line.len() - 1) + "\n"
        }
    };
    lines.into_iter().zip(is_code).map(kept).collect()
}

/// Every token but spaces and comments.
pub fn tokens(node: &SyntaxNode) -> Vec<SyntaxToken> {
    let all = node
        .descendants_with_tokens()
        .filter_map(|it| it.into_token());
    all.filter(|token| !token.kind().is_trivia()).collect()
}

pub fn outline(code: &str, outline: &mut Outline) {
    let (code, commands) = blank_commands(code);
    outline.is_opaque |= !commands.is_empty();
    outline.has_dependency |=
        (commands.iter()).any(|it| it.split_whitespace().next() == Some(":dep"));
    let mut nodes = parse(&code);
    // Items are in scope for the whole cell.
    nodes.sort_by_key(|node| !ast::Item::can_cast(node.kind()));
    for node in nodes {
        let bound = node.descendants().filter_map(ast::Name::cast);
        outline.binds.extend(bound.map(|name| name.to_string()));
        let mut part = Part {
            mentions: mentions(&node),
            mutable: magics::quoted_files(&node.to_string()).collect(),
            ..Part::default()
        };
        match ast::Item::cast(node.clone()) {
            Some(ast::Item::MacroCall(_)) | None => describe_statement(&node, &mut part),
            Some(item) => {
                outline.has_imports |=
                    matches!(item, ast::Item::Use(_) | ast::Item::ExternCrate(_));
                describe_item(&item, &mut part);
            }
        }
        outline.parts.push(part);
    }
}

fn describe_item(item: &ast::Item, part: &mut Part) {
    let node = item.syntax();
    let own = node.children().filter_map(ast::Name::cast);
    let own = own.map(|name| name.to_string());
    if matches!(item, ast::Item::MacroRules(_)) {
        part.makes.extend(own.map(Name::Macro));
    } else {
        part.makes.extend(own.map(Name::Item));
        // Only a macro can reach the notebook's variables.
        part.mentions
            .retain(|name| !matches!(name, Name::Variable(_)));
    }
    match item {
        ast::Item::Static(_) => part.mutable.extend(part.makes.iter().cloned()),
        ast::Item::Fn(_)
            if node
                .descendants()
                .any(|it| ast::Static::can_cast(it.kind())) =>
        {
            part.mutable.extend(part.makes.iter().cloned());
        }
        ast::Item::Impl(block) => {
            let names = |ty: Option<ast::Type>| ty.map(|ty| path_words(ty.syntax()));
            let methods = node.descendants().filter_map(ast::Fn::cast);
            let mut offered = names(block.trait_()).unwrap_or_default();
            offered.extend(methods.filter_map(|it| Some(Name::Method(it.name()?.to_string()))));
            part.implements = Some((names(block.self_ty()).unwrap_or_default(), offered));
        }
        ast::Item::Use(_) => {
            for name in node
                .descendants()
                .filter_map(|it| ast::Rename::cast(it)?.name())
            {
                let kinds = [Name::Item, Name::Macro];
                part.makes.extend(kinds.map(|kind| kind(name.to_string())));
            }
            // What it brings into scope stands for the module that it comes from.
            part.imports = path_words(node);
            return;
        }
        ast::Item::Module(_) => {
            let macros = node
                .descendants()
                .filter_map(|it| ast::MacroRules::cast(it)?.name());
            part.makes
                .extend(macros.map(|name| Name::Macro(name.to_string())));
        }
        _ => {}
    }
    part.mentions.retain(|name| !part.makes.contains(name));
    part.extends.extend(magics::symbols(&node.to_string()));
}

fn describe_statement(node: &SyntaxNode, part: &mut Part) {
    part.runs = true;
    if let Some(binding) = ast::LetStmt::cast(node.clone()) {
        let patterns = binding
            .pat()
            .into_iter()
            .flat_map(|it| it.syntax().descendants());
        let patterns: Vec<ast::IdentPat> = patterns.filter_map(ast::IdentPat::cast).collect();
        let names = patterns.iter().filter_map(|it| it.name());
        part.makes = names.map(|name| Name::Variable(name.to_string())).collect();
        // A path could be the constructor of something that changes behind a shared reference.
        let is_literal = |value: ast::Expr| {
            let has_path = tokens(value.syntax()).iter().any(|it| {
                let is_type = it.kind() == T![ident] && it.text().starts_with(char::is_uppercase);
                matches!(it.text(), ":" | "::")
                    || (is_type && !["None", "Some", "Ok", "Err"].contains(&it.text()))
            });
            guesses::is_written_out(&value) && !has_path
        };
        part.is_data = patterns.iter().all(|it| it.mut_token().is_none())
            && binding.initializer().is_some_and(is_literal);
        if !part.is_data {
            part.mutable.extend(part.makes.iter().cloned());
        }
        return;
    }
    // What a macro such as `thread_local!` is asked to define.
    let keywords = [
        T![static],
        T![const],
        T![fn],
        T![struct],
        T![enum],
        T![trait],
        T![type],
    ];
    for pair in tokens(node).windows(2) {
        let is_in_macro = pair[1]
            .parent()
            .is_some_and(|it| ast::TokenTree::can_cast(it.kind()));
        if is_in_macro && keywords.contains(&pair[0].kind()) && pair[1].kind() == T![ident] {
            part.makes.insert(Name::Item(pair[1].to_string()));
            part.mutable.insert(Name::Item(pair[1].to_string()));
        }
    }
}

fn path_words(node: &SyntaxNode) -> Names {
    let words = tokens(node)
        .into_iter()
        .filter(|token| token.kind() == T![ident]);
    words.map(|token| Name::Item(token.to_string())).collect()
}

/// Goes by tokens, since the arguments of a macro are not parsed.
fn mentions(node: &SyntaxNode) -> Names {
    let tokens = tokens(node);
    let text = |at: Option<usize>| at.and_then(|at| tokens.get(at)).map_or("", |it| it.text());
    let mut names = Names::new();
    let free = |word: &str| [Name::Item(word.into()), Name::Variable(word.into())];
    // Among a macro's arguments, `::` is two tokens.
    let follows_root = |at: usize| {
        let before = [3, 2, 1].map(|back| text(at.checked_sub(back)));
        matches!(
            before,
            [_, "crate" | "self" | "super", "::"] | ["crate" | "self" | "super", ":", ":"]
        )
    };
    for (at, token) in tokens.iter().enumerate() {
        let word = token.text();
        if token.kind() == SyntaxKind::STRING {
            names.extend(magics::quoted_files(word));
            let captured = word
                .split('{')
                .skip(1)
                .filter_map(|it| it.split([':', '}']).next());
            names.extend(captured.flat_map(free));
        }
        let is_bound = token
            .parent()
            .is_some_and(|it| ast::Name::can_cast(it.kind()));
        if token.kind() != T![ident] || is_bound {
            continue;
        }
        let before = [text(at.checked_sub(2)), text(at.checked_sub(1))];
        match (before, [text(Some(at + 1)), text(Some(at + 2))]) {
            (_, ["!", "(" | "[" | "{"]) => names.extend([Name::Macro(word.into())]),
            ([".", "."], _) => names.extend(free(word)),
            _ if follows_root(at) => names.extend([Name::Item(word.into())]),
            ([_, "." | "::"] | [":", ":"], _) => names.extend([Name::Method(word.into())]),
            // The name of a field.
            (_, [":", next]) if next != ":" => {}
            _ => names.extend(free(word)),
        }
    }
    names
}
