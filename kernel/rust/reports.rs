//! What the user is told when a cell fails or a variable cannot stay.

use super::compiler::Diagnostic;
use super::error::{Error, ErrorKind};
use super::plan::{Loss, Plan, Program};
use super::runner::{Cause, Restored, describe_lacks};
use super::runtime::wire::Place;
use super::syntax::Origin;
use dispatch_lab::process::describe_exit;
use regex::Regex;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

/// Beyond these, further errors are mostly echoes.
const ERRORS_SHOWN: usize = 20;

/// `other_output` is what rustc printed apart from its diagnostics.
pub fn compile_failure(
    all: &[&Diagnostic],
    other_output: &str,
    plan: &Plan,
    number: usize,
) -> Error {
    let empty = Program::default();
    let program = plan.program.as_ref().unwrap_or(&empty);
    if all
        .iter()
        .any(|error| error.is_about_tokio(program) && error.message.contains("runtime"))
    {
        return Error::new(
            ErrorKind::Compile,
            "`.await` needs tokio's runtime. Add the features \"rt\" and \"rt-multi-thread\" to its `:dep` line.",
        );
    }
    let (glue, users): (Vec<&Diagnostic>, Vec<&Diagnostic>) =
        all.iter().partition(|it| it.is_about_variables(program));
    let shown = if users.is_empty() { glue } else { users };
    let mut parts = errors(&shown, other_output, program, number);
    let is_missed = |name: &str| shown.iter().any(|error| error.misses(name, program));
    let departed = plan
        .next
        .departed
        .iter()
        .filter(|(name, _)| is_missed(name));
    parts.extend(departed.map(|(name, why)| format!("note: `{name}` is gone, because {why}.")));
    let wanted = shown
        .iter()
        .find(|it| it.code() == "E0425" && it.message.contains(" value "))
        .and_then(|it| it.message.split('`').nth(1));
    // rustc sees only the variables that the cell names, so it cannot offer the others itself.
    let near = wanted.map(|wanted| {
        let known = plan
            .next
            .variables
            .iter()
            .filter(|(_, variable)| variable.has_value());
        dispatch_lab::suggest(
            wanted,
            known.map(|(name, _)| name).filter(|name| *name != wanted),
        )
    });
    parts.extend(
        near.map(|text| text.trim().to_owned())
            .filter(|text| !text.is_empty()),
    );
    parts.extend(plan.set_aside.iter().cloned());
    let is_link = shown.iter().any(|error| error.is_link_error());
    Error::new(
        if is_link {
            ErrorKind::Link
        } else {
            ErrorKind::Compile
        },
        parts.join("\n\n"),
    )
}

pub fn errors(
    errors: &[&Diagnostic],
    other_output: &str,
    program: &Program,
    number: usize,
) -> Vec<String> {
    let mut parts: Vec<String> = errors
        .iter()
        .take(ERRORS_SHOWN)
        .map(|it| it.render(number, program))
        .collect();
    parts.dedup();
    if parts.is_empty() {
        parts.push(format!(
            "The compiler stopped without an error of the cell's.\n{other_output}"
        ));
    }
    parts
}

/// One line for each cause.
pub fn losses(losses: &[Loss]) -> String {
    let mut by_cause: BTreeMap<(bool, &str), Vec<&str>> = BTreeMap::new();
    for loss in losses {
        by_cause
            .entry((loss.is_static, &loss.cause))
            .or_default()
            .push(&loss.name);
    }
    let lines = by_cause.into_iter().map(|((is_static, cause), mut names)| {
        let action = if is_static {
            "Reset the static"
        } else {
            "Dropped"
        };
        names.sort_unstable();
        names.dedup();
        format!("{action} {}, because {cause}.\n", list(&names))
    });
    lines.collect()
}

pub fn unkept(by_reason: &BTreeMap<&str, Vec<String>>) -> String {
    let line = |(reason, names): (_, &Vec<_>)| {
        format!("Not kept for later cells: {} ({reason}).\n", list(names))
    };
    by_reason.iter().map(line).collect()
}

pub fn list(names: &[impl AsRef<str>]) -> String {
    let quoted: Vec<String> = names
        .iter()
        .map(|name| format!("`{}`", name.as_ref()))
        .collect();
    quoted.join(", ")
}

/// A type's name as evcxr shows it.
pub fn without_paths(type_name: &str) -> String {
    static PATH: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\w+::").expect("a fixed pattern"));
    PATH.replace_all(type_name, "").into_owned()
}

/// For a cell, with this `code`, that took its process down or was stopped.
pub fn restored(restored: &Restored, code: &str) -> Error {
    let (kind, what) = match restored.cause {
        Cause::Interrupt => (ErrorKind::Interrupted, "was interrupted".into()),
        Cause::Stall => (
            ErrorKind::Crash,
            "was stopped, because it waits for threads that an earlier crash or interrupt ended. \
             `:restart` starts thread pools afresh"
                .into(),
        ),
        Cause::Death(status) if status.code().is_some() => (ErrorKind::Exit, describe_exit(status)),
        Cause::Death(status) => (ErrorKind::Crash, describe_exit(status)),
    };
    let place = quote("in the statement at", "", code, restored.line);
    let lacks = describe_lacks(&restored.lacks);
    Error::new(
        kind,
        format!(
            "The cell {what}.{place}\nVariables and definitions are as they were before the cell.{lacks}"
        ),
    )
}

/// Where a panic or a `?` was, while the cell with this `number` ran.
pub fn locate(place: &Place, number: usize, origins: &BTreeMap<usize, Arc<Origin>>) -> String {
    let running = origins.get(&number).map_or("", |origin| &origin.code);
    let statement = |lead: &str| quote(lead, "", running, place.statement);
    let origin = (place.file.strip_prefix("cell-"))
        .and_then(|rest| origins.get(&rest.split('.').next()?.parse().ok()?));
    match origin {
        Some(_) if place.file == format!("cell-{number}.rs") => {
            quote("at", "", running, place.line)
        }
        Some(origin) => {
            let whose = if origin.number == number {
                ""
            } else {
                " of an earlier cell"
            };
            quote("at", whose, &origin.code, place.line) + &statement("called from")
        }
        None if place.file.is_empty()
            || place.file.starts_with(['/', '~'])
            || place.file == super::plan::MAIN_FILE =>
        {
            statement("in the statement at")
        }
        None => format!(
            "\n  at line {} of {}{}",
            place.line,
            place.file,
            statement("called from")
        ),
    }
}

fn quote(lead: &str, whose: &str, code: &str, line: u32) -> String {
    let text = (line as usize)
        .checked_sub(1)
        .and_then(|index| code.lines().nth(index));
    text.map_or_else(String::new, |text| {
        format!("\n  {lead} line {line}{whose}: {}", text.trim())
    })
}
