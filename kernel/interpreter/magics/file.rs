//! `%%cpp` and `%%rust`: the cell is one source file.

use super::arguments::{Call, Flags};
use super::{Context, Magic};
use crate::console::Terminal;
use crate::interpreter::{Event, Failure, Stream};
use clap::{CommandFactory, Parser};
use dispatch_lab::Error;
use dispatch_lab::display::Outcome;
use dispatch_lab::process::describe_exit;
use dispatch_lab::toolchain::{Language, Source};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;

pub(super) const CPP: Magic = Magic {
    name: "%%cpp",
    command: || {
        Arguments::command().about("Compile the cell as one C++ file, and run it if it has main; the default is -std=c++20 -O2")
    },
    run: |call, context| run(call, context, "cell.cpp"),
};

pub(super) const RUST: Magic = Magic {
    name: "%%rust",
    command: || {
        Arguments::command().about(
            "Compile the cell as one Rust file, and run it if it has main; the default is -O3",
        )
    },
    run: |call, context| run(call, context, "cell.rs"),
};

pub(super) const FAILURE_KINDS: [&str; 4] =
    ["compile-error", "link-error", "signal", "exit-status"];

#[derive(Parser)]
struct Arguments {
    /// The name under which later cells include, link or inspect this file
    file: Option<String>,
    /// Link the object file of another cell, without compiling it again
    #[arg(long, value_name = "FILE")]
    with: Vec<String>,
    /// Another C++ compiler, such as clang++
    #[arg(long, value_name = "COMPILER")]
    cxx: Option<String>,
    /// The failure is the result: compile-error, link-error, signal or exit-status. With =TEXT, its
    /// message must contain TEXT, or one of several texts separated by |
    #[arg(long, value_name = "KIND[=TEXT]", value_parser = parse_expectation)]
    expect: Option<Expectation>,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Clone)]
struct Expectation {
    kind: String,
    text: String,
}

fn parse_expectation(argument: &str) -> Result<Expectation, String> {
    let (kind, text) = argument.split_once('=').unwrap_or((argument, ""));
    if !FAILURE_KINDS.contains(&kind) {
        return Err(format!("it must be one of {}", FAILURE_KINDS.join(", ")));
    }
    Ok(Expectation {
        kind: kind.into(),
        text: text.into(),
    })
}

fn run(call: &Call, context: &mut Context, default_name: &str) -> Result<(), Failure> {
    let arguments: Arguments = call.parse()?;
    let name = arguments.file.as_deref().unwrap_or(default_name);
    let mut source =
        Source::new(name, format!("{}\n", call.body.trim_end()))?.with_flags(arguments.flags.flags);
    let is_rust = source.language() == Language::Rust;
    if is_rust != default_name.ends_with(".rs") {
        let magic = if is_rust { RUST.name } else { CPP.name };
        return Err(Failure::usage(format!(
            "`{name}` is a name for a `{magic}` cell."
        )));
    }
    if is_rust && arguments.cxx.is_some() {
        return Err(Failure::usage(
            "`--cxx` names a C++ compiler, but this file is Rust.",
        ));
    }
    (source.with, source.compiler) = (arguments.with, arguments.cxx);
    context.record(&source)?;
    note_stale_objects(&source, context)?;

    let mut outcome = Outcome::default();
    let failure = build_and_run(source, &mut outcome, context)?;
    match (failure, arguments.expect) {
        (None, None) => {}
        (Some((_, failure)), None) => return Err(failure),
        (None, Some(expected)) => {
            let message = format!(
                "The cell was meant to end in a {}, but it succeeded.",
                expected.kind
            );
            return Err(Failure::new("UnexpectedSuccess", message));
        }
        (Some((kind, failure)), Some(expected)) => {
            let said = [&without_listings(&failure.message), outcome.stderr.as_str()].join("\n");
            let complaint = if kind != expected.kind {
                format!(
                    "The cell was meant to end in a {}, not a {kind}.",
                    expected.kind
                )
            } else if !expected.text.split('|').any(|text| said.contains(text)) {
                format!("The {kind} was meant to mention `{}`.", expected.text)
            } else {
                String::new()
            };
            if !complaint.is_empty() {
                return Err(Failure::new(
                    failure.name,
                    format!("{complaint}\n{failure}"),
                ));
            }
            let shown = format!("Expected {}:\n{failure}\n", kind.replace('-', " "));
            context.outlet.emit(Event::Stream(Stream::Stderr, shown));
        }
    }
    context.bind(call, &outcome)
}

/// An object is linked as it was made, which gives wrong values if its headers have since changed.
fn note_stale_objects(source: &Source, context: &mut Context) -> Result<(), Failure> {
    // A missing object is reported by the build that needs it.
    let objects = context.workspace.objects_with(source).unwrap_or_default();
    for (name, object) in source.with.iter().zip(objects) {
        let is_stale = match context.workspace.compile(context.workspace.source(name)?) {
            Ok(fresh) => fresh.checksum() != object.checksum(),
            Err(Error::Compile(_)) => true,
            Err(_) => false,
        };
        if is_stale {
            context.outlet.note(&format!(
                "`{name}` is linked as it was compiled, before a file that it uses changed. \
                 Running its cell again would update it."
            ));
        }
    }
    Ok(())
}

/// The failure that `--expect` could name, with its kind. Any other is an `Err`.
fn build_and_run(
    source: Source,
    outcome: &mut Outcome,
    context: &mut Context,
) -> Result<Option<(&'static str, Failure)>, Failure> {
    let name = source.crate_name();
    let added = match context.workspace.add(source) {
        Err(error @ (Error::Compile(_) | Error::Link(_))) => {
            let kind = if matches!(error, Error::Link(_)) {
                "link-error"
            } else {
                "compile-error"
            };
            (outcome.diagnostics, outcome.ending) = (error.to_string(), kind.into());
            return Ok(Some((kind, error.into())));
        }
        result => result?,
    };
    context.outlet.note(&added.warnings);
    outcome.diagnostics = added.warnings;
    let Some(program) = added.program else {
        outcome.ending = "compiled".into();
        return Ok(None);
    };
    let mut command = Command::new(&program.path);
    command.arg0(name);
    context.outlet.captured = Some(Default::default());
    let status = context.run_program(command);
    [outcome.stdout, outcome.stderr] = context.outlet.captured.take().unwrap_or_default();
    let status = status?;
    outcome.ending = describe_exit(status);
    let message = format!("The program {}.", outcome.ending);
    Ok(match status.signal() {
        Some(_) => Some(("signal", Failure::new("Crash", message))),
        None if status.success() => None,
        None => Some(("exit-status", Failure::new("Exit", message))),
    })
}

/// Diagnostics quote the source, where the expected text may stand by chance.
fn without_listings(diagnostics: &str) -> String {
    let is_listing = |line: &&str| {
        line.split_once('|')
            .is_some_and(|(number, _)| number.trim().parse::<u32>().is_ok())
    };
    let lines: Vec<&str> = diagnostics.lines().collect();
    // clang puts no number before a quoted line, only a caret under it.
    let is_caret = |line: &&str| line.contains('^') && line.chars().all(|c| " ^~".contains(c));
    let kept = lines
        .iter()
        .enumerate()
        .filter(|(index, line)| !is_listing(line) && !lines.get(index + 1).is_some_and(is_caret));
    kept.map(|(_, line)| *line).collect::<Vec<_>>().join("\n")
}
