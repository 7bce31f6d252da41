//! The dispatch-lab command: a Jupyter kernel, a notebook runner and a handout renderer.

#![warn(clippy::undocumented_unsafe_blocks)]

// These stay quiet when the reader of a pipe has gone, where the standard ones panic.
#[macro_use(eprintln, println)]
extern crate anstream;

mod console;
mod interpreter;
mod notebook;
mod outline;
mod protocol;
mod rust;
mod sandbox;
mod setup;

use clap::Parser;
use std::process::ExitCode;

/// See and measure method dispatch in C++ and Rust, in notebooks.
#[derive(Parser)]
#[command(name = "dispatch-lab", version)]
enum Command {
    #[command(flatten)]
    Notebook(notebook::Command),
    #[command(flatten)]
    Setup(setup::Command),
    /// Serve a Jupyter client; this is what Jupyter starts
    Kernel(protocol::Arguments),
    #[command(hide = true)]
    Warden(sandbox::WardenArguments),
}

fn main() -> ExitCode {
    if let Some(code) = rust::run_as_collaborator() {
        return code;
    }
    let result = match Command::parse() {
        Command::Notebook(command) => command.run(),
        Command::Setup(command) => command.run(),
        Command::Kernel(arguments) => arguments.run(),
        Command::Warden(arguments) => arguments.run(),
    };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
