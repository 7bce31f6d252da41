//! A long-lived child process that the kernel talks to in lines of JSON.

use super::runtime::wire::CONTROL_DESCRIPTOR;
use crate::console::{Console, Terminal};
use dispatch_lab::process::Group;
use dispatch_lab::{Error, Result};
use serde::{Serialize, de::DeserializeOwned};
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

pub struct Helper {
    pub group: Group,
    pub console: Console,
    socket: BufReader<UnixStream>,
    line: Vec<u8>,
}

impl Helper {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let console = Console::new()?;
        console.attach(command)?;
        let (ours, theirs) = UnixStream::pair()?;
        let descriptor = theirs.as_raw_fd();
        // SAFETY: dup2 and fcntl are safe to call between fork and exec.
        unsafe {
            command.pre_exec(move || {
                nix::Error::result(libc::dup2(descriptor, CONTROL_DESCRIPTOR))?;
                nix::Error::result(libc::fcntl(CONTROL_DESCRIPTOR, libc::F_SETFD, 0))?;
                Ok(())
            });
        }
        Ok(Self {
            group: Group::spawn(command)?,
            console,
            socket: BufReader::new(ours),
            line: Vec::new(),
        })
    }

    /// A helper that has died shows as the end of its replies, so a failure here can be passed over.
    pub fn send(&mut self, request: &impl Serialize) {
        let line = serde_json::to_string(request).unwrap_or_default() + "\n";
        let _ = self.socket.get_mut().write_all(line.as_bytes());
    }

    /// The next reply, while the helper's output goes to `terminal`; `None` if the helper has ended.
    pub fn receive<T: DeserializeOwned>(
        &mut self,
        terminal: &mut dyn Terminal,
    ) -> Result<Option<T>> {
        loop {
            let watched = self.socket.get_ref().as_fd();
            if self.socket.buffer().is_empty()
                && !self.console.wait_for(watched, self.group.id(), terminal)?
            {
                return Err(Error::Interrupted);
            }
            match self.read() {
                Ok(None) => {}
                reply => return Ok(reply.ok().flatten()),
            }
        }
    }

    /// The next reply, unless the helper ends or is silent for `patience`.
    pub fn receive_within<T: DeserializeOwned>(&mut self, patience: Duration) -> Option<T> {
        self.socket
            .get_ref()
            .set_read_timeout(Some(patience))
            .ok()?;
        loop {
            if let Some(reply) = self.read().ok()? {
                return Some(reply);
            }
        }
    }

    /// Reads once, and gives the reply that this completes. A line cut short by a crash is skipped.
    fn read<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let mut available = match self.socket.fill_buf() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok(None),
            Ok([]) => return Err(io::ErrorKind::UnexpectedEof.into()),
            result => result?,
        };
        let length = available.read_until(b'\n', &mut self.line)?;
        self.socket.consume(length);
        let line = self
            .line
            .ends_with(b"\n")
            .then(|| std::mem::take(&mut self.line));
        Ok(line.and_then(|line| serde_json::from_slice(&line).ok()))
    }
}
