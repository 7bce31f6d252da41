//! Running other people's code. Knows nothing of cells.
//!
//! ```text
//! caller ── warden ── program ── all that it starts
//! ```
//!
//! Landlock confines the program's files (`files`), and a seccomp filter covers what Landlock does
//! not (`filter`). The warden stays outside both. It rules on the calls that the filter refers to it
//! (`referee`), measures what is used (`usage`), and in the end kills every process.

mod files;
mod filter;
mod referee;
mod usage;
mod warden;

pub use files::{check_support, system_paths};
pub use warden::Arguments as WardenArguments;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

#[derive(Clone, Serialize, Deserialize)]
pub struct Policy {
    /// The program's own folder. It is removed when the program ends.
    pub folder: PathBuf,
    pub readable: Vec<PathBuf>,
    /// Besides `folder`.
    pub writable: Vec<PathBuf>,
    /// For all processes together.
    pub memory_megabytes: u64,
    /// If not, only the limits hold.
    pub is_confined: bool,
}

/// A subcommand of this program, under a warden. Dropping this ends it.
pub struct Sandbox {
    warden: Child,
    /// The other end is the subcommand's standard input.
    pub socket: UnixStream,
}

impl Sandbox {
    /// `prepare` sets the environment and the working folder.
    pub fn start(
        policy: &Policy,
        subcommand: &str,
        prepare: impl FnOnce(&mut Command),
    ) -> Result<Self> {
        let (socket, its_end) = UnixStream::pair()?;
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["warden", &serde_json::to_string(policy)?, subcommand]);
        command.stdin(OwnedFd::from(its_end)).stderr(Stdio::piped());
        prepare(command.stdout(Stdio::null()));
        let warden = command.spawn()?;
        Ok(Self { warden, socket })
    }

    /// Ends every process. If the warden had already done so, this is its reason, as a sentence.
    pub fn end(&mut self) -> Option<String> {
        let _ = self.socket.shutdown(std::net::Shutdown::Both);
        let mut reason = String::new();
        let _ = self.warden.stderr.take()?.read_to_string(&mut reason);
        let _ = self.warden.wait();
        Some(reason.trim().to_owned()).filter(|reason| !reason.is_empty())
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.end();
    }
}
