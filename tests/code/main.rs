//! Assembly, its marks, comparisons and stepped calls.

mod finding;
#[expect(dead_code, reason = "only the methods matter here")]
#[path = "../structure/hierarchies.rs"]
mod hierarchies;
mod judging;
mod machines;
mod marks;
mod oracles;
mod showing;
mod stepping;

use dispatch_lab::inspect::code::{Assembly, Syntax, disassemble};
use dispatch_lab::toolchain::{Source, Workspace};
use std::process::Command;

const CPP_SETTINGS: [(&str, &str); 4] = [
    ("g++", "-O0"),
    ("g++", "-O2"),
    ("clang++", "-O0"),
    ("clang++", "-O2"),
];

fn source(name: &str, text: &str, flags: &str) -> Source {
    Source::new(name, text)
        .unwrap()
        .with_flags(flags.split_whitespace())
}

fn fixture(name: &str, flags: &str) -> Source {
    let path = format!("{}/tests/code/fixtures/{name}", env!("CARGO_MANIFEST_DIR"));
    source(name, &std::fs::read_to_string(path).unwrap(), flags)
}

fn compiled_by(compiler: &str, mut source: Source) -> Source {
    source.compiler = Some(compiler.into());
    source
}

fn try_assembly(source: &Source, function: &str) -> Result<Assembly, String> {
    let workspace = Workspace::new().unwrap();
    disassemble(&workspace, source, function, Syntax::Intel).map_err(|error| error.to_string())
}

#[track_caller]
fn assembly(source: &Source, function: &str) -> Assembly {
    try_assembly(source, function).unwrap()
}

#[track_caller]
fn check_mentions(text: &str, expected: &str) {
    assert!(text.contains(expected), "`{expected}` is not in:\n{text}");
}

fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}
