//! The process inside the sandbox. It is given one cell at a time, and says what came of it.

use crate::interpreter::{Event, Frontend, Interpreter, Options, Session};
use crate::notebook::document::joined;
use anyhow::Result;
use dispatch_lab::display::Artifact;
use dispatch_lab::lesson::{Attempt, Prediction, Verdict};
use nix::sys::prctl;
use serde::{Deserialize, Serialize};
use std::io::{BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

pub const SUBCOMMAND: &str = "mark-cells";

/// What is kept of a cell's output, and of its error.
const KEPT_BYTES: usize = 8 << 10;
/// The interpreter caps what is printed, but not how many results are shown.
const READ_BYTES: usize = 1 << 20;
const KEPT_PREDICTIONS: usize = 100;

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub source: String,
    /// What a check's program prints when its `main` returns.
    pub receipt: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Reply {
    pub output: String,
    pub failure: Option<String>,
    /// Whether it showed a claim or a prediction.
    pub has_verdict: bool,
    /// Whether it showed a claim that did not hold, or a prediction that was not correct.
    pub has_bad_verdict: bool,
    pub predictions: Vec<Prediction>,
    pub has_receipt: bool,
}

pub fn serve() -> Result<ExitCode> {
    // Cells run in other processes, which must neither trace this one nor inherit its socket.
    // Without a sandbox they could do far worse, and evcxr, for `:dep`, must be able to look in.
    if prctl::get_no_new_privs()? {
        prctl::set_dumpable(false)?;
    }
    let socket = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    nix::unistd::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    let mut session = Session::new(Options {
        // The folder is part of a cache key. Under this name it is the same in every sandbox.
        folder: "/proc/self/cwd".into(),
        ..Options::default()
    });
    for request in serde_json::Deserializer::from_reader(BufReader::new(&socket)).into_iter() {
        let Request { source, receipt } = request?;
        let mut reply = Reply::default();
        let session = session.as_mut().map_err(|failure| failure.clone());
        let outcome = session.and_then(|session| session.execute(&source, &mut reply));
        reply.failure = outcome.err().map(|failure| shortened(&failure.message));
        reply.has_receipt = reply.output.contains(&receipt);
        reply.output = shortened(&reply.output.replace(&format!("{receipt}\n"), ""));
        (&socket).write_all(format!("{}\n", serde_json::to_string(&reply)?).as_bytes())?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Frontend for Reply {
    fn emit(&mut self, event: Event) {
        let text = match event {
            Event::Stream(_, text) => text,
            Event::Display(output, None) | Event::Result(output) => {
                output
                    .data
                    .get("text/plain")
                    .map(joined)
                    .unwrap_or_default()
                    + "\n"
            }
            Event::Artifact(Artifact::Lesson(view)) => {
                let is_wrong = |it: &Prediction| !matches!(it.attempt, Attempt::Correct(_));
                self.has_verdict |= !(view.predictions().is_empty() && view.claims().is_empty());
                self.has_bad_verdict |= view.predictions().iter().any(is_wrong)
                    || view
                        .claims()
                        .iter()
                        .any(|claim| claim.verdict != Verdict::Holds);
                self.predictions.extend_from_slice(view.predictions());
                self.predictions.truncate(KEPT_PREDICTIONS);
                return;
            }
            _ => return,
        };
        if self.output.len() < READ_BYTES {
            self.output += &text;
        }
    }
}

fn shortened(text: &str) -> String {
    if text.len() <= KEPT_BYTES {
        return text.to_owned();
    }
    let start = &text[..text.floor_char_boundary(KEPT_BYTES)];
    format!("{start}\n[... the rest was cut ...]\n")
}
