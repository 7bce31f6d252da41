//! `%trace`: one real call, stepped.

use super::arguments::Call;
use super::asm::Subject;
use super::{Context, Magic};
use crate::interpreter::Failure;
use clap::{CommandFactory, Parser};
use dispatch_lab::inspect::code::{Stepping, trace};

pub(super) const MAGIC: Magic = Magic {
    name: "%trace",
    command: Arguments::command,
    run,
};

/// Run the program and step its first call of a function. Where there is no main, the function is
/// called with the arguments that follow its name, as in area(&Circle(2.0))
#[derive(Parser)]
#[command(override_usage = "%trace [FILE] FUNCTION [FLAGS] [--steps N]")]
struct Arguments {
    #[command(flatten)]
    subject: Subject,
    /// Stop after this many instructions, those of libraries included
    #[arg(long, value_name = "N", default_value_t = Stepping::DEFAULT_LIMIT)]
    steps: usize,
}

fn run(call: &Call, context: &mut Context) -> Result<(), Failure> {
    let Arguments { subject, steps } = call.parse()?;
    let (source, function) = subject.resolve(None, context)?;
    let stepping = Stepping {
        limit: steps,
        syntax: subject.syntax().unwrap_or_default(),
        environment: context.workspace.environment(),
    };
    let trace = trace(context.workspace, &source, &function, &stepping)
        .map_err(|error| context.advise_file(error, &source, &function))?;
    context.show(&trace)?;
    context.bind(call, &trace)
}
