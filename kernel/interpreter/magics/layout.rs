//! `%layout`, and the arguments that `%vtable` shares with it.

use super::arguments::{Call, Flags};
use super::{Context, Magic};
use crate::interpreter::Failure;
use clap::{CommandFactory, Parser};
use dispatch_lab::inspect::structure::{layouts, split_types};
use dispatch_lab::toolchain::{Language, Source, Workspace};

pub(super) const MAGIC: Magic = Magic {
    name: "%layout",
    command: Arguments::command,
    run: |call, context| {
        let layouts = inspect(call, context, layouts)?;
        context.show(&layouts)?;
        context.bind(call, &layouts)
    },
};

/// Draw the size, alignment, bases, fields, padding and table pointers of some types
#[derive(Parser)]
pub(super) struct Arguments {
    /// A file from an earlier cell, then its types. With no file, types of the plain Rust cells
    #[arg(value_name = "[FILE] TYPE", required = true)]
    words: Vec<String>,
    /// Another C++ compiler, such as clang++
    #[arg(long, value_name = "COMPILER")]
    cxx: Option<String>,
    /// Another file that may define a class's virtual functions
    #[arg(long, value_name = "FILE")]
    with: Vec<String>,
    #[command(flatten)]
    flags: Flags,
}

/// Calls `inspector` on the file and the types that `call` names.
pub(super) fn inspect<T>(
    call: &Call,
    context: &mut Context,
    inspector: fn(&Workspace, &Source, &[&str]) -> dispatch_lab::Result<T>,
) -> Result<T, Failure> {
    // The space keeps a return type's arrow from being taken for a flag.
    let words = (call.words()?.into_iter()).map(|word| word.replace("->", " ->"));
    let arguments: Arguments = call.parse_words(words.collect())?;
    let (file, words) = match &arguments.words[..] {
        [file, rest @ ..] if Language::of(file).is_some() => (Some(file.as_str()), rest),
        all => (None, all),
    };
    let types = split_types(&words.join(" ").replace(" ->", "->"));
    if types.is_empty() {
        return Err(Failure::usage("Name at least one type after the file."));
    }
    let mut source = context.source(file)?.with_flags(arguments.flags.flags);
    source.compiler = arguments.cxx.or(source.compiler);
    for name in arguments.with {
        context.workspace.source(&name)?;
        source.with.push(name);
    }
    context.record(&source)?;
    let types: Vec<&str> = types.iter().map(String::as_str).collect();
    inspector(context.workspace, &source, &types)
        .map_err(|error| context.advise_file(error, &source, &types.join(" ")))
}
