//! The process that holds an evcxr context, and the runner that it is given.

use super::{LIBRARY_FILE, RUNNER};
use crate::interpreter::Failure;
use crate::rust::runtime::wire::CONTROL_DESCRIPTOR;
use anyhow::Context;
use evcxr::{CommandContext, EvalContext};
use serde::{Deserialize, Serialize};
use std::io::{BufRead, BufReader, Write};
use std::os::fd::FromRawFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, ExitCode};

/// Enough to make evcxr build. The wrapper puts the kernel's program in its place.
pub const ANY_CODE: &str = "();";

#[derive(Debug, Serialize, Deserialize)]
pub enum Question {
    Execute(String),
    Complete(String, usize),
    Hover(String, usize),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    /// Contents by MIME type.
    Shown(Vec<(String, String)>),
    /// Each replacement with its kind, and what they replace.
    Completions(Vec<(String, String)>, std::ops::Range<usize>),
    Failed(String),
}

impl Answer {
    pub fn into_failure(self) -> Failure {
        match self {
            Self::Failed(message) => Failure::new("Error", message.trim_end()),
            other => Failure::new(
                "Error",
                format!("evcxr gave an unexpected answer: {other:?}"),
            ),
        }
    }
}

pub fn serve(folder: &Path) -> anyhow::Result<ExitCode> {
    // SAFETY: the kernel opened this descriptor for us, and nothing else owns it.
    let mut socket = unsafe { UnixStream::from_raw_fd(CONTROL_DESCRIPTOR) };
    nix::fcntl::fcntl(&socket, nix::fcntl::F_SETFD(nix::fcntl::FdFlag::FD_CLOEXEC))?;
    let (context, _outputs) =
        EvalContext::with_subprocess_command(Command::new(folder.join(RUNNER)))?;
    let mut context = CommandContext::with_eval_context(context);
    for line in BufReader::new(socket.try_clone()?).lines() {
        let answer = answer(&mut context, serde_json::from_str(&line?)?);
        let answer = answer.unwrap_or_else(|error| Answer::Failed(describe(error)));
        socket.write_all((serde_json::to_string(&answer)? + "\n").as_bytes())?;
    }
    Ok(ExitCode::SUCCESS)
}

/// evcxr's runner. It asks for each library to be run; this passes the library to the kernel.
pub fn hand_over_libraries(folder: &Path) -> anyhow::Result<ExitCode> {
    if std::env::var_os("EVCXR_IS_RUNTIME").is_none() {
        // With `:cache`, evcxr uses its runner's program to wrap rustc too.
        evcxr::runtime_hook();
    }
    for line in std::io::stdin().lines() {
        let line = line?;
        let order = line
            .strip_prefix("LOAD_AND_RUN ")
            .and_then(|order| order.rsplit_once(' '));
        let (library, _entry) =
            order.with_context(|| format!("evcxr sent an unknown order: {line}"))?;
        std::fs::copy(library, folder.join(LIBRARY_FILE))?;
        std::fs::remove_file(library)?;
        println!("EVCXR_EXECUTION_COMPLETE");
    }
    Ok(ExitCode::SUCCESS)
}

fn answer(context: &mut CommandContext, question: Question) -> Result<Answer, evcxr::Error> {
    Ok(match question {
        Question::Execute(code) => Answer::Shown(
            context
                .execute(&code)?
                .content_by_mime_type
                .into_iter()
                .collect(),
        ),
        Question::Complete(code, cursor) => {
            let found = context.completions(&code, cursor)?;
            let matches = found
                .completions
                .into_iter()
                .map(|item| (item.code, item.kind.into()));
            Answer::Completions(matches.collect(), found.start_offset..found.end_offset)
        }
        Question::Hover(code, cursor) => match context.hover_at(&code, cursor)? {
            (text, _) if text == "No documentation found" => Answer::Shown(Vec::new()),
            (text, html) => Answer::Shown(vec![
                ("text/plain".into(), text),
                ("text/html".into(), html),
            ]),
        },
    })
}

fn describe(error: evcxr::Error) -> String {
    let evcxr::Error::CompilationErrors(errors) = error else {
        return error.to_string();
    };
    let texts = errors.iter().map(|error| match error.rendered() {
        text if text.is_empty() => error.message(),
        text => text,
    });
    texts.collect::<Vec<_>>().join("\n")
}
