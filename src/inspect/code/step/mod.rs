//! Running a program, and stepping one of its calls into a [`Trace`].

mod narrate;
mod pointers;
mod record;
mod space;
mod tracee;

use super::Trace;
use super::debug::{DebugReader, rust_tables};
use super::disassemble::Names;
use super::find::{Choice, Finder, Found, Namer, split_parameters, with_main};
use crate::inspect::cpu::{self, Machine, Printer, Register, Syntax};
use crate::inspect::dispatch::{Image, Judge};
use crate::process::describe_exit;
use crate::toolchain::{Source, Workspace};
use crate::{Error, Result};
use narrate::Narrator;
use pointers::Pointers;
use record::Recorder;
use space::Space;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};
use tracee::{Stop, Tracee};

/// How a call is stepped.
#[derive(Clone, Debug)]
pub struct Stepping {
    /// The trace ends after this many instructions, those of libraries included.
    pub limit: usize,
    /// How the instructions are written.
    pub syntax: Syntax,
    /// Variables to add to the program's environment.
    pub environment: Vec<(String, String)>,
}

impl Stepping {
    /// The usual [`limit`](Self::limit).
    pub const DEFAULT_LIMIT: usize = 10_000;
    /// A higher [`limit`](Self::limit) is refused.
    pub const HIGHEST_LIMIT: usize = 1_000_000;
}

impl Default for Stepping {
    fn default() -> Self {
        Self {
            limit: Self::DEFAULT_LIMIT,
            syntax: Syntax::default(),
            environment: Vec::new(),
        }
    }
}

/// Runs the program of `source`, steps its first call of `function`, and then stops it.
///
/// If the file has no `main`, one is added that calls the function; give any arguments after its
/// name, as in `area(&Circle(2.0))`. If the compiler inlines the function, it is told not to, and a
/// note says so.
///
/// ```
/// use dispatch_lab::inspect::code::{Stepping, trace};
/// use dispatch_lab::toolchain::{Source, Workspace};
///
/// let source = Source::new("shapes.rs", "
///     trait Shape { fn sides(&self) -> u32; }
///     struct Square;
///     impl Shape for Square { fn sides(&self) -> u32 { 4 } }
///     fn sides(shape: &dyn Shape) -> u32 { shape.sides() }")?;
/// let call = trace(&Workspace::new()?, &source, "sides(&Square)", &Stepping::default())?;
/// assert_eq!((call.indirect_calls(), call.slot_offsets()), (1, vec![24]));
/// # Ok::<(), dispatch_lab::Error>(())
/// ```
pub fn trace(
    workspace: &Workspace,
    source: &Source,
    function: &str,
    stepping: &Stepping,
) -> Result<Trace> {
    if !(1..=Stepping::HIGHEST_LIMIT).contains(&stepping.limit) {
        let (limit, highest) = (stepping.limit, Stepping::HIGHEST_LIMIT);
        return Err(Error::Message(format!(
            "A trace takes from 1 to {highest} steps, not {limit}."
        )));
    }
    if let Some(reason) = cpu::UNSUPPORTED {
        return Err(Error::Message(format!("{reason} It can still be listed.")));
    }
    workspace.check_runs_here(source, "stepped")?;
    let finder = Finder::new(workspace, source, true)?;
    let own = match finder.builder.own() {
        Err(error) if error.is_missing_main() => {
            return trace_without_main(workspace, source, function, stepping);
        }
        own => own?,
    };
    let choice = finder.choose(&own, function).map_err(|error| {
        let (name, arguments) = split_parameters(function.trim());
        match error {
            Error::Message(message) if !arguments.is_empty() => Error::Message(format!(
                "{message}\nThe file has a `main`, which supplies the arguments: trace `{name}`."
            )),
            other => other,
        }
    })?;
    let as_compiled = finder.locate(own, &choice)?;
    let attempt = |found: &Found| run(workspace, &finder.namer, found, stepping);
    let outcome = match (as_compiled, choice.detour()) {
        (None, _) => attempt(&finder.never_inlined(&choice)?)?,
        (Some(mut found), Some(detour)) => {
            found
                .notes
                .push(format!("It was also {detour}; those calls are not seen."));
            attempt(&never_inlined_if_possible(&finder, &choice)?.unwrap_or(found))?
        }
        (Some(found), None) => match attempt(&found)? {
            // A call that the compiler has worked out in advance leaves no sign of having been inlined.
            Err(missed) if missed.status.success() => {
                match never_inlined_if_possible(&finder, &choice)? {
                    Some(found) => attempt(&found)?,
                    None => Err(missed),
                }
            }
            outcome => outcome,
        },
    };
    outcome.map_err(Missed::into_error)
}

fn never_inlined_if_possible(finder: &Finder, choice: &Choice) -> Result<Option<Found>> {
    match finder.never_inlined(choice) {
        Err(Error::Message(_)) => Ok(None),
        found => found.map(Some),
    }
}

/// A run of the program in which the function was not called.
struct Missed {
    function: String,
    status: ExitStatus,
    output: String,
}

impl Missed {
    fn into_error(self) -> Error {
        let advice = match self.status.success() {
            true => " If the source does call it, the compiler removed the call: try `-O0`.",
            false => "",
        };
        let (ending, function) = (describe_exit(self.status), self.function);
        let message = format!(
            "The program {ending} without calling `{function}`.{advice}\n{}",
            self.output
        );
        Error::Message(message.trim_end().to_owned())
    }
}

fn trace_without_main(
    workspace: &Workspace,
    source: &Source,
    call: &str,
    stepping: &Stepping,
) -> Result<Trace> {
    let (name, arguments) = split_parameters(call.trim());
    let finder = Finder::new(workspace, &with_main(source, name, arguments), true)?;
    let own = match finder.builder.own() {
        Err(Error::Compile(diagnostics)) => {
            // A mistyped name gets the usual suggestions.
            let plain = Finder::new(workspace, source, false)?;
            if let Err(error) = plain.choose(&plain.builder.own()?, name)
                && arguments.is_empty()
            {
                return Err(error);
            }
            return Err(Error::Compile(format!(
                "There is no `main`, so one was added to call `{call}`, and it does not compile. Give the \
                 arguments, as in `{name}(1, 2)`, or trace a function that takes none. Variables of \
                 the notebook are out of reach.\n{diagnostics}"
            )));
        }
        own => own?,
    };
    let choice = finder.choose_present(&own, name)?;
    let found = match finder.locate(own, &choice)? {
        Some(found) => found,
        None => finder.never_inlined(&choice)?,
    };
    run(workspace, &finder.namer, &found, stepping)?.map_err(Missed::into_error)
}

fn run(
    workspace: &Workspace,
    namer: &Namer,
    found: &Found,
    stepping: &Stepping,
) -> Result<std::result::Result<Trace, Missed>> {
    let mut command = Command::new(&found.built.path);
    command
        .arg0(&found.subject.file)
        .current_dir(workspace.folder());
    command.envs(stepping.environment.iter().cloned());
    let (outcome, output) = tracee::control(command, workspace.cancel(), |tracee| {
        let entry = Space::of(tracee.thread, &found.binary)?.loaded_address(found.symbol.address);
        let entry = entry
            .ok_or_else(|| Error::Message("The program is not in its own memory map.".into()))?;
        match tracee.run_to(entry)? {
            Stop::Ended(status) => Ok(Err(status)),
            _ => step_call(tracee, namer, found, stepping).map(Ok),
        }
    })?;
    Ok(match outcome {
        Ok(trace) => Ok(Trace { output, ..trace }),
        Err(status) => Err(Missed {
            function: found.subject.function.clone(),
            status,
            output,
        }),
    })
}

fn step_call(
    tracee: &mut Tracee,
    namer: &Namer,
    found: &Found,
    stepping: &Stepping,
) -> Result<Trace> {
    let (space, info) = (
        Space::of(tracee.thread, &found.binary)?,
        found.binary.debug_info()?,
    );
    let entry = Machine::of(tracee.thread)?;
    let pointers = Pointers::new(
        &space,
        namer,
        rust_tables(&info)?,
        entry.value(Register::STACK),
    );
    let image = Image::new(&found.binary);
    let mut recorder = Recorder {
        space: &space,
        names: Names {
            image: &image,
            namer,
        },
        judge: Judge::default(),
        debug: DebugReader::new(&info)?,
        printer: Printer::new(stepping.syntax),
        narrator: Narrator::new(&space, pointers, &entry),
    };
    let (steps, ending) = recorder.record(tracee, &found.subject.function, stepping.limit)?;
    Ok(Trace {
        subject: found.subject.clone(),
        steps,
        objects: recorder
            .narrator
            .pointers
            .legend(&recorder.narrator.arguments),
        ending,
        output: String::new(),
        notes: found.notes.clone(),
    })
}
