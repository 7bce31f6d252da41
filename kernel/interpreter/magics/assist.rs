//! Completion and inspection on a magic's line. `None` leaves the request to Rust.

use super::arguments::complete_command;
use super::{ALL, Magic, find, help};
use crate::interpreter::Completions;
use crate::rust::{Engine, blank};
use dispatch_lab::text::is_word_character;
use dispatch_lab::toolchain::{Source, Workspace};
use std::collections::BTreeSet;

pub fn complete(
    code: &str,
    cursor: usize,
    workspace: &Workspace,
    rust: &Engine,
) -> Option<Completions> {
    let line = code[..cursor].rsplit('\n').next()?.trim_start();
    let word = line.rsplit([' ', '=', '"']).next()?;
    let files = || {
        workspace
            .sources()
            .map(|source| (source.name().to_owned(), "file"))
    };
    let mut typed = word;
    let candidates: Vec<(String, &str)> = if line.starts_with('%') && line == word {
        let names = ALL.iter().map(|magic| (magic.name.to_owned(), "magic"));
        let stem = word.trim_start_matches('%');
        let fits = |name: &str| {
            name.starts_with(word)
                || name
                    .strip_prefix('%')
                    .is_some_and(|rest| rest.starts_with(word))
        };
        return Some(completions(
            names.filter(|(name, _)| fits(name) && name.contains(stem)),
            cursor,
            word,
        ));
    } else if line.starts_with('%') {
        let magic = find(line.split(' ').next()?).ok()?;
        if magic.name == "%timeit" && !word.starts_with("--") {
            return None;
        }
        argument_candidates(magic, line, word).unwrap_or_else(|| {
            let file = line
                .split(' ')
                .rev()
                .find_map(|word| workspace.source(word).ok());
            let names = match file {
                _ if magic.name.starts_with("%%") || magic.name == "%bench" => BTreeSet::new(),
                Some(source) => words_in(source, workspace),
                None => rust.defined_names().collect(),
            };
            files()
                .chain(names.into_iter().map(|name| (name, "instance")))
                .collect()
        })
    } else if !is_cpp_cell(code) {
        return None;
    } else if line.starts_with("#include") {
        files().collect()
    } else {
        typed = line.rsplit(|c| !is_word_character(c)).next()?;
        let texts = workspace
            .sources()
            .map(|source| source.text.as_str())
            .chain([code]);
        let words: BTreeSet<&str> = texts
            .flat_map(words)
            .filter(|word| *word != typed)
            .collect();
        words
            .into_iter()
            .map(|word| (word.to_owned(), "text"))
            .collect()
    };
    let fitting = candidates
        .into_iter()
        .filter(|(text, _)| text.starts_with(typed));
    Some(completions(fitting, cursor, typed))
}

pub fn inspect(code: &str, cursor: usize, workspace: &Workspace) -> Option<String> {
    let around = |separators: &[char]| {
        let start = code[..cursor].rfind(separators).map_or(0, |at| at + 1);
        code[start..]
            .split(separators)
            .next()
            .unwrap_or_default()
            .trim()
    };
    let line = around(&['\n']);
    if !line.starts_with('%') && !is_cpp_cell(code) {
        return None;
    }
    let word = around(&[' ', '\n', '"', '=']);
    if let Ok(source) = workspace.source(word) {
        return Some(format!("{word}\n\n{}", source.text.trim()));
    }
    let magic_line = if line.starts_with('%') { line } else { code };
    let magic = find(magic_line.split_whitespace().next()?).ok()?;
    (magic.name != "%timeit" || word.starts_with(['%', '-'])).then(|| help::usage(magic))
}

/// The cell with its magics blanked, and whether it is a whole Rust file.
pub fn rust_in(code: &str) -> (String, bool) {
    const TIMEIT: &str = "%timeit";
    let lines = code
        .split_inclusive('\n')
        .map(|line| match line.strip_prefix(TIMEIT) {
            Some(rest) => blank(TIMEIT) + rest,
            None if line.starts_with('%') => blank(line),
            None => line.into(),
        });
    (lines.collect(), code.trim_start().starts_with("%%"))
}

/// Options, or the values of the option before `word`; `None` where a file or a name goes.
fn argument_candidates(
    magic: &Magic,
    line: &str,
    word: &str,
) -> Option<Vec<(String, &'static str)>> {
    let command = complete_command(magic.name, (magic.command)());
    let previous = line[..line.len() - word.len()]
        .trim_end_matches([' ', '='])
        .rsplit(' ')
        .next()?;
    let option = previous.strip_prefix("--").and_then(|long| {
        command
            .get_arguments()
            .find(|argument| argument.get_long() == Some(long))
    });
    let listed = option
        .map(clap::Arg::get_possible_values)
        .unwrap_or_default();
    let texts: Vec<String> = match previous {
        _ if word.starts_with('-') => (command.get_arguments().filter_map(clap::Arg::get_long))
            .filter(|long| *long != "flag")
            .map(|long| format!("--{long}"))
            .chain(["-O0", "-O1", "-O2", "-O3"].map(String::from))
            .collect(),
        "%help" => ALL
            .iter()
            .map(|magic| magic.name.trim_start_matches('%').into())
            .collect(),
        "--cxx" => ["g++", "clang++"].map(String::from).into(),
        "--expect" => super::file::FAILURE_KINDS.map(String::from).into(),
        "--as" => Vec::new(),
        _ if listed.is_empty() => return None,
        _ => listed.iter().map(|value| value.get_name().into()).collect(),
    };
    Some(texts.into_iter().map(|text| (text, "param")).collect())
}

fn completions<'a>(
    found: impl Iterator<Item = (String, &'a str)>,
    cursor: usize,
    typed: &str,
) -> Completions {
    Completions {
        matches: found.map(|(text, kind)| (text, kind.to_owned())).collect(),
        replaces: cursor - typed.len()..cursor,
    }
}

/// The words of a file and of the files that it names.
fn words_in(source: &Source, workspace: &Workspace) -> BTreeSet<String> {
    let included = workspace
        .sources()
        .filter(|other| source.text.contains(other.name()));
    included
        .chain([source])
        .flat_map(|file| words(&file.text))
        .map(String::from)
        .collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    dispatch_lab::text::words(text).filter(|word| word.starts_with(|c: char| !c.is_numeric()))
}

fn is_cpp_cell(code: &str) -> bool {
    code.split_whitespace().next() == Some(super::file::CPP.name)
}
