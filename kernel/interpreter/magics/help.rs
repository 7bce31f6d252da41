//! `%help`.

use super::arguments::{Call, complete_command};
use super::{ALL, Context, Magic, find};
use crate::interpreter::{Event, Failure, Output};
use clap::{CommandFactory, Parser};

pub(super) const MAGIC: Magic = Magic {
    name: "%help",
    command: Arguments::command,
    run,
};

/// List the magics, or show how to use one
#[derive(Parser)]
struct Arguments {
    /// A magic's name, with or without its percent signs
    magic: Option<String>,
}

fn run(call: &Call, context: &mut Context) -> Result<(), Failure> {
    if let Some(name) = call.parse::<Arguments>()?.magic {
        let bare = name.trim_start_matches('%');
        return show(
            find(&format!("%%{bare}")).or_else(|_| find(&format!("%{bare}")))?,
            context,
        );
    }
    let mut text =
        String::from("A plain cell is Rust; `:help` lists its commands. The magics are:\n\n");
    for magic in ALL {
        let about = (magic.command)().get_about().map(ToString::to_string);
        text += &format!("{:9}{}\n", magic.name, about.unwrap_or_default());
    }
    text += "\n`%help NAME` shows how to use one.";
    context
        .outlet
        .emit(Event::Display(Output::text(text), None));
    Ok(())
}

pub(super) fn show(magic: &Magic, context: &mut Context) -> Result<(), Failure> {
    context
        .outlet
        .emit(Event::Display(Output::text(usage(magic)), None));
    Ok(())
}

pub(super) fn usage(magic: &Magic) -> String {
    let help = complete_command(magic.name, (magic.command)()).render_long_help();
    // Flags are written bare; the option only exists to collect them.
    help.to_string()
        .replace("--flag <FLAG>", "FLAGS")
        .trim_end()
        .to_owned()
}
