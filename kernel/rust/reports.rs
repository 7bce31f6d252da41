//! What the user is told when a cell fails or a variable cannot stay.

use super::diagnostics::Diagnostic;
use super::program::Program;
use super::repairs::{Repairs, is_about_variables};
use super::runner::describe_lacks;
use super::runtime::wire::{Fault, Place};
use super::state::{Loss, State};
use super::syntax::{Cell, Definition, Kind};
use crate::interpreter::Failure;
use dispatch_lab::process::describe_exit;
use std::collections::BTreeMap;
use std::process::ExitStatus;

/// Beyond these, further errors are mostly echoes.
const ERRORS_SHOWN: usize = 20;

pub fn compile_failure(
    errors: &[&Diagnostic],
    program: &Program,
    cell: &Cell,
    repairs: &Repairs,
    departed: &BTreeMap<String, String>,
) -> Failure {
    let (glue, users): (Vec<&Diagnostic>, Vec<&Diagnostic>) = errors
        .iter()
        .partition(|error| is_about_variables(error, program));
    let shown = if users.is_empty() { glue } else { users };
    let mut parts: Vec<String> = shown
        .iter()
        .take(ERRORS_SHOWN)
        .map(|error| error.render(cell.origin.number, program))
        .collect();
    parts.dedup();
    let is_missing = |name: &String| {
        shown.iter().any(|error| {
            error
                .message
                .contains(&format!("cannot find value `{name}`"))
        })
    };
    parts.extend(
        departed
            .iter()
            .filter(|(name, _)| is_missing(name))
            .map(|(name, why)| format!("note: `{name}` is gone, because {why}.")),
    );
    parts.extend(set_aside(repairs));
    if parts.is_empty() {
        parts.push("The compiler stopped without a message; it may have run out of memory.".into());
    }
    let name = if shown
        .iter()
        .any(|error| error.message.starts_with("linking with"))
    {
        "LinkError"
    } else {
        "CompileError"
    };
    Failure::new(name, parts.join("\n\n"))
}

/// The compiler sees only the definitions that a cell names, so it cannot offer the others itself.
pub fn near_names(errors: &[&Diagnostic], state: &State) -> String {
    let Some(wanted) = errors.iter().find_map(|error| error.unresolved_name()) else {
        return String::new();
    };
    let defined = state
        .definitions
        .iter()
        .flat_map(|definition| definition.names.iter().chain(&definition.members));
    let known = defined
        .chain(state.variables.keys())
        .map(|name| name.trim_start_matches('.'));
    dispatch_lab::suggest(wanted, known.filter(|name| *name != wanted)).replacen(' ', "\n\n", 1)
}

pub fn set_aside(repairs: &Repairs) -> impl Iterator<Item = String> {
    repairs.set_aside.iter().map(|(definition, error)| {
        let message = super::diagnostics::without_prelude_paths(&error.message);
        format!(
            "`{}` no longer compiles ({message}), so it is left out until you mend it.",
            definition.label
        )
    })
}

/// Where the cell means less than it seems to.
pub fn surprises(cell: &Cell, state: &State) -> Vec<String> {
    let is_in_a_trait = |member: &Definition| {
        state
            .definitions
            .iter()
            .any(|other| !other.members.is_disjoint(&member.names))
    };
    let older = state
        .definitions
        .iter()
        .filter(|old| old.origin.number != cell.origin.number);
    let hiding = older.filter(|old| matches!(&old.kind, Kind::Member(header) if !header.self_names.is_disjoint(&cell.implemented)) && is_in_a_trait(old));
    let mut notes: Vec<String> = hiding
  .map(|old| format!("`{0}` from an earlier cell still hides the trait's method. `:forget {0}` removes it.", old.label))
  .collect();
    if cell.statements.is_empty()
        && cell
            .definitions
            .iter()
            .any(|new| new.names.contains("main"))
    {
        notes.push(
            "`main` is defined but not run. Call it, or start the cell with `%%rust`.".into(),
        );
    }
    notes
}

/// One line for each cause.
pub fn losses(losses: &[Loss]) -> Vec<String> {
    let mut by_cause: BTreeMap<(bool, &str), Vec<&str>> = BTreeMap::new();
    for loss in losses {
        by_cause
            .entry((loss.is_static, &loss.cause))
            .or_default()
            .push(&loss.name);
    }
    let line = |((is_static, cause), names): ((bool, &str), Vec<&str>)| {
        let action = if is_static {
            "Reset the static"
        } else {
            "Dropped"
        };
        format!("{action} {}, because {cause}.", list(names))
    };
    by_cause.into_iter().map(line).collect()
}

pub fn list(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quoted: Vec<String> = names
        .into_iter()
        .map(|name| format!("`{}`", name.as_ref()))
        .collect();
    quoted.join(", ")
}

pub fn fault(fault: Fault, cell: &Cell, program: &Program) -> Failure {
    let located = |place: &Place| locate(place, cell, program);
    match fault {
        Fault::Panic { message, place } => {
            Failure::new("Panic", format!("panicked: {message}{}", located(&place)))
        }
        Fault::QuestionMark { message, place } => Failure::new(
            "Error",
            format!("`?` met an error: {message}{}", located(&place)),
        ),
        Fault::Load(message) => Failure::new("LinkError", message),
        Fault::Mismatch(names) => Failure::new(
            "Error",
            format!(
                "The cell did not run, because the type of {} has changed.",
                list(names)
            ),
        ),
    }
}

/// For a cell that took its process down, or with no `status` was interrupted.
pub fn restored(status: Option<ExitStatus>, line: u32, lacks: &[String], cell: &Cell) -> Failure {
    let (name, what) = match status {
        None => ("Interrupted", "was interrupted".into()),
        Some(status) => (
            if status.code().is_some() {
                "Exit"
            } else {
                "Crash"
            },
            describe_exit(status),
        ),
    };
    let place = quote("in the statement at", "", &cell.origin.code, line);
    let lacks = describe_lacks(lacks);
    Failure::new(
        name,
        format!(
            "The cell {what}.{place}\nVariables and definitions are as they were before the cell.{lacks}"
        ),
    )
}

fn locate(place: &Place, cell: &Cell, program: &Program) -> String {
    let number = place
        .file
        .strip_prefix("cell-")
        .and_then(|rest| rest.split('.').next()?.parse::<usize>().ok());
    let statement = |lead: &str| quote(lead, "", &cell.origin.code, place.statement);
    let mut origins = program
        .definitions
        .iter()
        .map(|(definition, ..)| &definition.origin)
        .chain([&cell.origin]);
    match origins.find(|origin| Some(origin.number) == number) {
        Some(origin) if place.file.matches('.').count() == 1 => {
            quote("at", "", &origin.code, place.line)
        }
        Some(origin) => {
            let whose = if origin.number == cell.origin.number {
                ""
            } else {
                " of an earlier cell"
            };
            quote("at", whose, &origin.code, place.line) + &statement("called from")
        }
        None if number.is_some() => format!(
            "\n  at line {} of an earlier cell{}",
            place.line,
            statement("called from")
        ),
        None => statement("in the statement at"),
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
