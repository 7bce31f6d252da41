//! A rustc that has been started ahead of its job.
//!
//! Loading rustc takes a fifth of a small cell's time. One that waits for its arguments has done that.

use crate::Result;
use crate::process::{Cancel, Captured};
use std::io::Write;
use std::process::{Command, Output, Stdio};
use std::sync::{Mutex, PoisonError};

/// Holds the process, with a description of the command that started it.
#[derive(Debug, Default)]
pub(super) struct Standby(Mutex<Option<(String, Captured)>>);

impl Standby {
    /// Runs `rustc`, which has no arguments yet, and leaves another like it waiting.
    pub fn run(
        &self,
        rustc: &mut Command,
        arguments: &[String],
        cancel: &Cancel,
    ) -> Result<Output> {
        cancel.check()?;
        if arguments.iter().any(|argument| argument.contains('\n')) {
            return cancel.output(rustc.args(arguments));
        }
        rustc.arg("@/dev/stdin").stdin(Stdio::piped());
        let description = format!("{rustc:?}");
        let mut slot = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let waiting = slot.take().filter(|(was, _)| *was == description);
        let lines = arguments.join("\n");
        // Closing its input starts it. The write fails if something has killed it meanwhile.
        let start = |mut child: Captured| {
            child
                .group
                .leader
                .stdin
                .take()?
                .write_all(lines.as_bytes())
                .ok()?;
            Some(child)
        };
        let running = match waiting.and_then(|(_, child)| start(child)) {
            Some(running) => running,
            None => start(Captured::spawn(rustc)?)
                .ok_or(std::io::Error::other("rustc ended at once"))?,
        };
        *slot = Captured::spawn(rustc).ok().map(|next| (description, next));
        drop(slot);
        running.finish(cancel)
    }
}
