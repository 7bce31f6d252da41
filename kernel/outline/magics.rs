//! The outline of a magic, which goes by the words of its line and its body.

use super::{Name, Names, Outline, Part};
use dispatch_lab::toolchain::Source;
use regex::Regex;
use std::sync::LazyLock;

macro_rules! pattern {
    ($name:ident, $text:literal) => {
        static $name: LazyLock<Regex> = LazyLock::new(|| Regex::new($text).expect("it is valid"));
    };
}

pattern!(WORD, r"(\w+)");
pattern!(FILE, r"(\w[\w+.-]*\.\w+)");
pattern!(QUOTED_FILE, r#""(?:[^"\s]*/)?(\w[\w+.-]*\.\w+)""#);
pattern!(MODULE, r"\bmod\s+(\w+)\s*;");
pattern!(BOUND, r"--as[ =]+(\w+)");
pattern!(DEFINED, r"(?:(?m:^)\s*#\s*(?:define|undef)\s+| -D ?)(\w+)");
pattern!(MAIN, r"(?m)^[^/\n]*?\b(?:int|auto|fn)\s+main\s*\([^{;]*\{");

fn found<'a>(pattern: &'a Regex, text: &'a str) -> impl Iterator<Item = String> + 'a {
    pattern.captures_iter(text).map(|found| found[1].to_owned())
}

pub fn outline(line: &str, body: &str, outline: &mut Outline) {
    let (magic, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let bound: Names = found(&BOUND, arguments).map(Name::Variable).collect();
    let arguments = BOUND.replace_all(arguments, "");
    let text = format!(" {arguments}\n{body}");
    let mut part = Part {
        mentions: found(&FILE, &text).map(Name::File).collect(),
        runs: true,
        ..Part::default()
    };
    match magic {
        "%%cpp" | "%%rust" => {
            let unnamed = if magic == "%%cpp" {
                "cell.cpp"
            } else {
                "cell.rs"
            };
            let words: Vec<&str> = arguments.split_whitespace().collect();
            let is_name = |at: &usize| {
                is_source(words[*at])
                    && (*at == 0 || !["--with", "-include"].contains(&words[at - 1]))
            };
            let name = (0..words.len())
                .find(is_name)
                .map_or(unnamed, |at| words[at]);
            describe_file(name, body, &mut part);
            outline.defines.extend(found(&DEFINED, &text));
        }
        _ => describe_question(&text, &mut part),
    }
    let mentions = part.mentions.union(&part.makes).cloned().collect();
    outline.parts.push(part);
    if !bound.is_empty() {
        outline.parts.push(Part {
            makes: bound,
            mentions,
            is_data: true,
            ..Part::default()
        });
    }
}

/// The files that `text` names in string literals, and so may write.
pub fn quoted_files(text: &str) -> impl Iterator<Item = Name> {
    let lines = text
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'));
    lines.flat_map(|line| found(&QUOTED_FILE, line).map(Name::File))
}

/// Every way in which a magic with no FILE can come upon `text`.
pub fn symbols(text: &str) -> impl Iterator<Item = Name> {
    found(&WORD, text)
        .map(Name::Symbol)
        .chain([Name::EverySymbol])
}

/// `cell`, whose program prints `receipt` when `main` returns, and not if it exits before that.
pub fn with_receipt(cell: &str, receipt: &str) -> String {
    let magic = cell
        .lines()
        .map(str::trim_start)
        .find(|line| line.starts_with("%%"));
    let guard = match magic.and_then(|line| line.split_whitespace().next()) {
        Some("%%cpp") => {
            format!("struct Ended_ {{ ~Ended_() {{ __builtin_puts(\"{receipt}\"); }} }} ended_;")
        }
        Some("%%rust") => format!(
            "struct Ended_; impl Drop for Ended_ {{ fn drop(&mut self) {{ \
             ::std::println!(\"{receipt}\") }} }} let _ended = Ended_;"
        ),
        _ => return cell.to_owned(),
    };
    // A quiet program's receipt would never be seen.
    let line = magic.unwrap_or_default();
    let mut cell = cell.replacen(line, &line.replace(" --quiet", ""), 1);
    if let Some(end) = MAIN.find(&cell).map(|opening| opening.end()) {
        cell.insert_str(end, &guard);
    }
    cell
}

fn is_source(word: &str) -> bool {
    Source::new(word, "").is_ok()
}

fn describe_file(name: &str, body: &str, part: &mut Part) {
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    part.mentions.remove(&Name::File(name.into()));
    part.makes = [name.into(), format!("{stem}.so")].map(Name::File).into();
    part.extends = symbols(body).collect();
    part.mutable = quoted_files(body).collect();
    let modules = found(&MODULE, body).map(|module| Name::File(module + ".rs"));
    part.mentions.extend(modules);
}

fn describe_question(text: &str, part: &mut Part) {
    let operands = text
        .split_whitespace()
        .filter(|word| !word.starts_with('-'));
    let (files, others): (Vec<&str>, Vec<&str>) = operands.partition(|word| is_source(word));
    if !files.is_empty() {
        return;
    }
    if others.is_empty() {
        part.mentions.insert(Name::EverySymbol);
    }
    for word in found(&WORD, &others.join(" ")) {
        let kinds = [
            Name::Symbol,
            Name::Item,
            Name::Macro,
            Name::Method,
            Name::Variable,
        ];
        part.mentions.extend(kinds.map(|kind| kind(word.clone())));
    }
}
