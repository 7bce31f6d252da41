//! Assembly, two functions side by side, and stepped calls.

mod assembly;
mod sheet;
mod trace;

use super::Rendered;
use crate::Result;
use crate::inspect::code::{Processor, Subject, View};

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
    const USUAL: [&str; 4] = [
        "-std=c++20",
        "-std=c17",
        "--edition=2024",
        "-Cdebug-assertions=off",
    ];
    let flags = subject
        .flags
        .join(" ")
        .replace("-C ", "-C")
        .replace("-Copt-level=", "-O");
    let (mut levels, others): (Vec<&str>, Vec<&str>) = (flags.split(' '))
        .filter(|flag| !USUAL.contains(flag))
        .partition(|flag| flag.starts_with("-O"));
    let flags: Vec<&str> = levels.pop().into_iter().chain(others).collect();
    let processor = match subject.processor {
        Processor::X86_64 => String::new(),
        other @ Processor::Aarch64 => format!(", for {other}"),
    };
    format!(
        "{}, {} {}{processor}",
        subject.file,
        subject.compiler,
        flags.join(" ")
    )
}

/// `count` of `noun`, as in `1 load` and `2 indirect branches`.
fn counted(count: usize, noun: &str) -> String {
    match count {
        1 => format!("1 {noun}"),
        _ if noun.ends_with("ch") => format!("{count} {noun}es"),
        _ => format!("{count} {noun}s"),
    }
}
