//! A program that runs under our control, through `ptrace`.

use crate::inspect::cpu::{BREAKPOINT, Machine};
use crate::process::{Cancel, Group, POLL_INTERVAL};
use crate::{Error, Result};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;

/// How much of what the program prints is kept, in bytes.
const MOST_OUTPUT: u64 = 8192;

/// A traced program. Its threads and forked children are traced too, since they share its breakpoint.
pub struct Tracee {
    leader: i32,
    /// The thread that is stopped, and that [`step`](Self::step) steps.
    pub thread: i32,
    /// The breakpoint's address, and the code that it replaced.
    breakpoint: Option<(u64, [u8; BREAKPOINT.len()])>,
    /// A signal that the stopped thread has yet to receive.
    pending: i32,
}

/// Why the program stopped.
pub enum Stop {
    /// It reached the breakpoint, or ran one instruction.
    Trap,
    /// It got a signal, or entered a handler, and ran no instruction.
    Signal,
    Ended(ExitStatus),
}

/// Starts `command`, stopped before its first instruction, and lets `action` run it. The program is
/// then killed. Returns the start of what it printed as well.
pub fn control<T>(
    mut command: Command,
    cancel: &Cancel,
    action: impl FnOnce(&mut Tracee) -> Result<T>,
) -> Result<(T, String)> {
    let (mut printed, writer) = io::pipe()?;
    command
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer);
    // Otherwise the first call of each library function would run through the loader.
    command.env("LD_BIND_NOW", "1");
    // SAFETY: between fork and exec this makes two system calls, and allocates nothing.
    unsafe {
        command.pre_exec(|| {
            // Where this is forbidden, only the counts within libraries may vary.
            libc::personality(libc::ADDR_NO_RANDOMIZE as libc::c_ulong);
            request(libc::PTRACE_TRACEME, 0, 0)
        })
    };
    let group = Group::spawn(&mut command).map_err(|error| {
        Error::Message(format!(
            "Stepping needs the `ptrace` system call, which a sandbox may forbid: {error}"
        ))
    })?;
    drop(command);
    let (group, (finished, watch)) = (&group, mpsc::channel::<()>());
    let (result, output) = std::thread::scope(|scope| {
        scope.spawn(move || {
            while watch.recv_timeout(POLL_INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout) {
                if cancel.is_cancelled() {
                    group.signal(libc::SIGKILL);
                }
            }
        });
        let reader = scope.spawn(move || {
            let mut start = Vec::new();
            let _ = printed.by_ref().take(MOST_OUTPUT).read_to_end(&mut start);
            let _ = io::copy(&mut printed, &mut io::sink());
            String::from_utf8_lossy(&start).into_owned()
        });
        let result = Tracee::attach(group.id()).and_then(|mut tracee| action(&mut tracee));
        drop(finished);
        (result, reader.join().unwrap_or_default())
    });
    cancel.check()?;
    Ok((result?, output))
}

impl Tracee {
    fn attach(leader: i32) -> Result<Self> {
        let tracee = Self {
            leader,
            thread: leader,
            breakpoint: None,
            pending: 0,
        };
        tracee.wait()?;
        let options = libc::PTRACE_O_EXITKILL
            | libc::PTRACE_O_TRACECLONE
            | libc::PTRACE_O_TRACEFORK
            | libc::PTRACE_O_TRACEEXEC;
        request(libc::PTRACE_SETOPTIONS, leader, options)?;
        Ok(tracee)
    }

    /// Runs the program until any of its threads is about to execute the instruction at `address`.
    pub fn run_to(&mut self, address: u64) -> Result<Stop> {
        let code = replace_code(self.thread, address, BREAKPOINT)?;
        self.breakpoint = Some((address, code));
        request(libc::PTRACE_CONT, self.thread, 0)?;
        loop {
            let (thread, status) = self.wait()?;
            if status.stopped_signal().is_none() && thread == self.leader {
                return Ok(Stop::Ended(status));
            }
            if self.leave_breakpoint(thread, status) {
                self.thread = thread;
                return Ok(Stop::Trap);
            }
            resume(thread, status);
        }
    }

    /// Runs one instruction of the stopped thread. Other threads run freely.
    pub fn step(&mut self) -> Result<Stop> {
        let delivered = std::mem::take(&mut self.pending);
        request(libc::PTRACE_SINGLESTEP, self.thread, delivered)?;
        loop {
            let (thread, status) = self.wait()?;
            match status.stopped_signal() {
                None if thread == self.thread || thread == self.leader => {
                    return Ok(Stop::Ended(status));
                }
                _ if thread != self.thread => match self.leave_breakpoint(thread, status) {
                    true => request(libc::PTRACE_CONT, thread, 0)?,
                    false => resume(thread, status),
                },
                // The system call that makes a thread is reported before it is complete.
                _ if is_event(status) => request(libc::PTRACE_SINGLESTEP, thread, 0)?,
                Some(libc::SIGTRAP) if delivered == 0 || !self.handles(delivered) => {
                    return Ok(Stop::Trap);
                }
                Some(libc::SIGTRAP) => return Ok(Stop::Signal),
                signal => {
                    self.pending = signal.unwrap_or(0);
                    return Ok(Stop::Signal);
                }
            }
        }
    }

    /// Whether the program has a handler for `signal`. If it ignores it, the step is an ordinary one.
    fn handles(&self, signal: i32) -> bool {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.thread));
        let caught = status.ok().and_then(|status| {
            let mask = status
                .lines()
                .find_map(|line| line.strip_prefix("SigCgt:"))?;
            u64::from_str_radix(mask.trim(), 16).ok()
        });
        caught.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
    }

    /// If `thread` has stopped at the breakpoint, takes that away and sets the thread back.
    fn leave_breakpoint(&self, thread: i32, status: ExitStatus) -> bool {
        self.breakpoint.is_some_and(|(address, code)| {
            status.stopped_signal() == Some(libc::SIGTRAP)
                && Machine::of(thread).is_ok_and(|it| it.next == address + code.len() as u64)
                && replace_code(thread, address, code).is_ok()
                && Machine::resume_at(thread, address).is_ok()
        })
    }

    /// The next thread of the program to stop or end.
    fn wait(&self) -> io::Result<(i32, ExitStatus)> {
        let mut status = 0;
        loop {
            // SAFETY: the pointer is to a live integer. Only this program's group is waited for.
            match unsafe { libc::waitpid(-self.leader, &mut status, libc::__WALL) } {
                -1 if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => {}
                -1 => return Err(io::Error::last_os_error()),
                thread => return Ok((thread, ExitStatus::from_raw(status))),
            }
        }
    }
}

impl Drop for Tracee {
    fn drop(&mut self) {
        // SAFETY: killpg takes no pointers.
        unsafe { libc::killpg(self.leader, libc::SIGKILL) };
        // A traced thread lingers until its tracer has seen it end.
        while self.wait().is_ok() {}
    }
}

/// The memory of `thread`, as a file whose offsets are addresses.
pub fn memory_of(thread: i32) -> io::Result<File> {
    File::open(format!("/proc/{thread}/mem"))
}

/// Gives the code that was there. It writes through ptrace, as a sandbox lets nothing write to `/proc`.
fn replace_code<const N: usize>(thread: i32, address: u64, code: [u8; N]) -> io::Result<[u8; N]> {
    let (mut word, mut old) = ([0; size_of::<u64>()], [0; N]);
    let offset = address as usize % word.len();
    let start = address - offset as u64;
    memory_of(thread)?.read_exact_at(&mut word, start)?;
    old.copy_from_slice(&word[offset..offset + N]);
    word[offset..offset + N].copy_from_slice(&code);
    // SAFETY: the address is one of the traced program's, and the word is passed by value.
    let result = unsafe {
        libc::ptrace(
            libc::PTRACE_POKETEXT,
            thread,
            start,
            u64::from_ne_bytes(word),
        )
    };
    nix::Error::result(result)?;
    Ok(old)
}

/// Lets a thread go on, with the signal that stopped it unless tracing caused that.
fn resume(thread: i32, status: ExitStatus) {
    if let Some(signal) = status.stopped_signal() {
        let is_ours = is_event(status) || signal == libc::SIGSTOP;
        // The thread may have been killed meanwhile, and then its end is reported next.
        let _ = request(libc::PTRACE_CONT, thread, if is_ours { 0 } else { signal });
    }
}

fn is_event(status: ExitStatus) -> bool {
    status.into_raw() >> 16 != 0
}

fn request(request: libc::c_uint, thread: i32, data: i32) -> io::Result<()> {
    // SAFETY: the requests made through this take a number as their data, and no address.
    match unsafe { libc::ptrace(request, thread, 0usize, data as usize) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
