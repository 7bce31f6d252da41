//! Child processes that stop, with their own children, when the user asks.

pub use crate::process_tree::{descendants, kill_all};

use crate::{Error, Result};
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

/// How long a wait may go without looking at its [`Cancel`].
pub const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A request to stop, shared between the thread that asks and the thread that works.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// Asks the work to stop.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::SeqCst);
    }

    /// Withdraws the request, before new work starts.
    pub fn reset(&self) {
        self.0.store(false, Ordering::SeqCst);
    }

    /// Whether the work should stop.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }

    /// [`Error::Interrupted`] if the work should stop.
    pub fn check(&self) -> Result<()> {
        match self.is_cancelled() {
            true => Err(Error::Interrupted),
            false => Ok(()),
        }
    }

    /// Like [`Command::output`], but stops the command and its children on request.
    pub fn output(&self, command: &mut Command) -> Result<Output> {
        self.check()?;
        Captured::spawn(command.stdin(Stdio::null()))?.finish(self)
    }

    /// Waits for `group`'s leader, and kills the group on request.
    pub fn wait(&self, group: &mut Group) -> Result<ExitStatus> {
        let id = group.id();
        let (finished, watch) = mpsc::channel::<()>();
        let status = std::thread::scope(|scope| {
            scope.spawn(move || {
                while watch.recv_timeout(POLL_INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout) {
                    if self.is_cancelled() {
                        signal_group(id, libc::SIGKILL);
                    }
                }
            });
            let status = group.leader.wait();
            drop(finished);
            status
        })?;
        self.check()?;
        Ok(status)
    }
}

/// A running child whose output is being kept.
#[derive(Debug)]
pub(crate) struct Captured {
    pub group: Group,
    files: [File; 2],
}

impl Captured {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let files = [tempfile::tempfile()?, tempfile::tempfile()?];
        command.stdout(files[0].try_clone()?);
        command.stderr(files[1].try_clone()?);
        let group = Group::spawn(command)?;
        Ok(Self { group, files })
    }

    pub fn finish(mut self, cancel: &Cancel) -> Result<Output> {
        let status = cancel.wait(&mut self.group)?;
        let [stdout, stderr] = self.files.map(|mut file| -> io::Result<Vec<u8>> {
            let mut bytes = Vec::new();
            file.rewind()?;
            file.read_to_end(&mut bytes)?;
            Ok(bytes)
        });
        Ok(Output {
            status,
            stdout: stdout?,
            stderr: stderr?,
        })
    }
}

/// A child in a process group of its own. Dropping this kills the whole group, and so does this
/// process's death.
#[derive(Debug)]
pub struct Group {
    /// The process that was started.
    pub leader: Child,
    _tripwire: (io::PipeReader, io::PipeWriter),
}

impl Group {
    /// Starts `command`. If its program is missing, the error says how to get it.
    pub fn spawn(command: &mut Command) -> Result<Self> {
        match command.process_group(0).spawn() {
            Ok(leader) => Ok(Self {
                _tripwire: tripwire(leader.id() as i32)?,
                leader,
            }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(missing_program(&command.get_program().to_string_lossy()))
            }
            Err(error) => Err(Error::Message(format!(
                "cannot start `{}`: {error}",
                command.get_program().display()
            ))),
        }
    }

    /// The id of the leader, and so of the group.
    pub fn id(&self) -> i32 {
        self.leader.id() as i32
    }

    /// Sends `signal` to every process of the group.
    pub fn signal(&self, signal: i32) {
        signal_group(self.id(), signal);
    }

    /// Lets other work have the processor first.
    pub fn lower_priority(&self) {
        // SAFETY: setpriority takes no pointers.
        unsafe { libc::setpriority(libc::PRIO_PGRP, self.leader.id(), 19) };
    }

    /// Kills the group, and those of the leader's descendants that have left it.
    pub fn kill(&self) {
        kill_all(&descendants(self.id()));
        self.signal(libc::SIGKILL);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
        let _ = self.leader.wait();
    }
}

/// The error for a program that is not installed, with the command that installs it.
pub fn missing_program(program: &str) -> Error {
    let fix = match program {
        "rustc" | "cargo" | "rustup" => "Install Rust with rustup (https://rustup.rs)",
        "g++" | "gcc" | "cc" => "Install it (on Debian or Ubuntu: `sudo apt install g++`)",
        "clang++" | "clang" => "Install it (on Debian or Ubuntu: `sudo apt install clang`)",
        _ => "Install it, or check its name",
    };
    Error::Message(format!("`{program}` is not on the PATH. {fix}."))
}

/// How a process ended, as the end of a sentence: `was killed by SIGSEGV (Segmentation fault)`.
pub fn describe_exit(status: ExitStatus) -> String {
    let Some(number) = status.signal() else {
        return format!("exited with status {}", status.code().unwrap_or_default());
    };
    let name = nix::sys::signal::Signal::try_from(number)
        .map_or_else(|_| format!("signal {number}"), |signal| signal.to_string());
    // SAFETY: strsignal returns a valid string for any number, and it is copied at once.
    let meaning = unsafe { std::ffi::CStr::from_ptr(libc::strsignal(number)) }.to_string_lossy();
    format!("was killed by {name} ({meaning})")
}

/// A pipe that has Linux kill `group` as soon as either end closes, as it does however this process dies.
fn tripwire(group: i32) -> io::Result<(io::PipeReader, io::PipeWriter)> {
    use std::os::fd::AsRawFd;
    const F_SETSIG: i32 = 10;
    let (reader, writer) = io::pipe()?;
    for end in [reader.as_raw_fd(), writer.as_raw_fd()] {
        // SAFETY: both descriptors are open, and none of these requests takes a pointer.
        unsafe {
            libc::fcntl(end, F_SETSIG, libc::SIGKILL);
            libc::fcntl(end, libc::F_SETFL, libc::O_ASYNC);
            // The owner comes last: gVisor signals as soon as an end that is ready is watched.
            libc::fcntl(end, libc::F_SETOWN, -group);
        }
    }
    Ok((reader, writer))
}

fn signal_group(id: i32, signal: i32) {
    // SAFETY: killpg takes no pointers; a group that has gone is not an error worth reporting.
    unsafe { libc::killpg(id, signal) };
}
