//! What the sampler and a child that holds cases say to each other: one line of JSON at a time.

use super::cores::Core;
use super::sampler::{Case, Examination};
use super::stopwatch::{Sample, Visit};
use serde::{Deserialize, Serialize};
use std::io::{self, Write};

/// A parameter's name and values.
pub(super) type Sweep = (String, Vec<String>);

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Request {
    /// Runs a block's set-up. A parameter that is not given takes its first default.
    Start {
        block: usize,
        core: Core,
        parameters: Vec<(String, String)>,
    },
    Examine {
        case: usize,
        window: usize,
    },
    Sample {
        case: usize,
        visit: Visit,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Reply {
    /// Sent unasked, first: the line on which each block starts.
    Blocks(Vec<u64>),
    /// The parameters that the set-up read, with their defaults, and the cases that it declared.
    Started(Vec<Sweep>, Vec<Case>),
    Examined(Examination),
    Sampled(Sample),
    /// A mistake in the declarations or in a parameter's value.
    Refused(String),
    /// The message is on standard error.
    Panicked,
}

/// One write, so that the reader wakes once.
pub(super) fn send(mut socket: impl Write, message: &impl Serialize) -> io::Result<()> {
    socket.write_all(crate::json::to_line(message)?.as_bytes())
}
