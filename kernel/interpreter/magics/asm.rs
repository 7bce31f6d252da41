//! `%asm`: the assembly of one function, or of two side by side.

use super::arguments::{Call, Flags};
use super::{Context, Magic};
use crate::interpreter::Failure;
use clap::{CommandFactory, Parser, ValueEnum};
use dispatch_lab::inspect::code::{Comparison, Syntax, disassemble};
use dispatch_lab::toolchain::{Language, Source};

pub(super) const MAGIC: Magic = Magic {
    name: "%asm",
    command: Arguments::command,
    run,
};

/// Show the assembly of one function, or of two side by side
#[derive(Parser)]
#[command(override_usage = "%asm [FILE] FUNCTION [FLAGS] [--vs [FILE] [FUNCTION] [FLAGS]]")]
struct Arguments {
    #[command(flatten)]
    subject: Subject,
    /// What follows is a second function, or the same one with other flags. If it has no FILE or
    /// no FUNCTION, it has that of the first
    #[arg(long)]
    vs: bool,
}

/// A function, and how to compile and to write it.
#[derive(clap::Args)]
pub(super) struct Subject {
    /// A named cell, then enough of a function's name to tell it from the others. With no FILE, the
    /// function is one of the plain Rust cells
    #[arg(value_name = "[FILE] FUNCTION")]
    words: Vec<String>,
    /// Another C++ compiler, such as clang++ or aarch64-linux-gnu-g++
    #[arg(long, value_name = "COMPILER")]
    cxx: Option<String>,
    /// How to write x86-64 instructions [default: intel]
    #[arg(long)]
    syntax: Option<SyntaxName>,
    /// Short for --syntax att
    #[arg(long, conflicts_with = "syntax")]
    att: bool,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Clone, Copy, ValueEnum)]
enum SyntaxName {
    Intel,
    Att,
}

impl Subject {
    pub fn syntax(&self) -> Option<Syntax> {
        let named = self.syntax.map(|name| match name {
            SyntaxName::Intel => Syntax::Intel,
            SyntaxName::Att => Syntax::Att,
        });
        named.or(self.att.then_some(Syntax::Att))
    }

    /// The file, with these flags after its own, and the function. What is not given is `like`'s.
    pub fn resolve(
        &self,
        like: Option<&Self>,
        context: &mut Context,
    ) -> Result<(Source, String), Failure> {
        let function = self
            .function()
            .or_else(|| like?.function())
            .ok_or_else(|| {
                Failure::usage(
                    "Name a function, after its file if it has one, as in `shapes.cpp draw`.",
                )
            })?;
        let file = self.file().or_else(|| like?.file());
        let mut source = context.source(file)?.with_flags(&self.flags.flags);
        if self.cxx.is_some() && source.language() == Language::Rust {
            return Err(Failure::usage(
                "`--cxx` names a C++ compiler, but this function is Rust.",
            ));
        }
        source.compiler = self.cxx.clone().or(source.compiler);
        if file.is_none() && context.workspace.foreign_target(&source)?.is_some() {
            // The crate is built for this machine alone.
            source.text = source.text.replace("use ::dispatch_lab::prelude::*;", "");
        }
        context.record(&source)?;
        Ok((source, function))
    }

    fn file(&self) -> Option<&str> {
        let first = self.words.first()?;
        // A mistyped file is reported as a file.
        let is_file = Language::of(first).is_some() || self.words.len() > 1 && first.contains('.');
        is_file.then_some(first)
    }

    fn function(&self) -> Option<String> {
        let words = &self.words[self.file().map_or(0, |_| 1)..];
        (!words.is_empty()).then(|| words.join(" "))
    }
}

fn run(call: &Call, context: &mut Context) -> Result<(), Failure> {
    let words = call.words()?;
    let sides = words.split(|word| word == "--vs");
    let sides = sides.map(|words| Ok(call.parse_words::<Arguments>(words.to_vec())?.subject));
    let sides = sides.collect::<Result<Vec<Subject>, Failure>>()?;
    let syntax = sides.iter().find_map(Subject::syntax).unwrap_or_default();
    let mut read = |side: &Subject, like| -> Result<_, Failure> {
        let (source, function) = side.resolve(like, context)?;
        disassemble(context.workspace, &source, &function, syntax)
            .map_err(|error| context.advise_file(error, &source, &function))
    };
    match &sides[..] {
        [only] => {
            let assembly = read(only, None)?;
            context.show(&assembly)?;
            context.bind(call, &assembly)
        }
        [left, right] => {
            let comparison = Comparison::new(read(left, None)?, read(right, Some(left))?);
            context.show(&comparison)?;
            context.bind(call, &comparison)
        }
        _ => Err(Failure::usage(
            "`%asm` compares two functions, so it takes one `--vs`.",
        )),
    }
}
