//! Assembly, two functions side by side, and stepped calls.

mod assembly;
mod sheet;
mod trace;

use super::Rendered;
use crate::Result;
use crate::inspect::code::{Subject, View};

pub(super) fn render(view: &View) -> Result<Vec<Rendered>> {
    let sheet = match view {
        View::Assembly(function) => assembly::single(function),
        View::Comparison(both) => assembly::side_by_side(both),
        View::Trace(call) => trace::steps(call),
    };
    Ok(vec![sheet.render()])
}

/// The file, the compiler and the flags that are in force.
fn provenance(subject: &Subject) -> String {
    let level = |flag: &str| {
        Some(
            flag.strip_prefix("-O")
                .or(flag.strip_prefix("-Copt-level="))?
                .to_owned(),
        )
    };
    let last_level = subject.flags.iter().rev().find_map(|flag| level(flag));
    let usual = [
        "-std=c++20",
        "-std=c17",
        "--edition=2024",
        "-Cdebug-assertions=off",
    ];
    let others = (subject.flags.iter())
        .filter(|flag| level(flag).is_none() && !usual.contains(&flag.as_str()))
        .cloned();
    let flags: Vec<String> = last_level
        .map(|it| format!("-O{it}"))
        .into_iter()
        .chain(others)
        .collect();
    format!("{}, {} {}", subject.file, subject.compiler, flags.join(" "))
}

/// `count` of `noun`, as in `1 load` and `2 indirect branches`.
fn counted(count: usize, noun: &str) -> String {
    match count {
        1 => format!("1 {noun}"),
        _ if noun.ends_with("ch") => format!("{count} {noun}es"),
        _ => format!("{count} {noun}s"),
    }
}
