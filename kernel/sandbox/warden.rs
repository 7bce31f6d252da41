//! The process that starts a confined program, watches it and ends it.

use super::{Policy, files, filter, referee, usage};
use anyhow::{Context, Result, bail};
use dispatch_lab::process::kill_all;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use std::fs;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

const LOOK_MILLISECONDS: u8 = 40;
const LOOKS_FOR_ONE_AT_THE_DISK: u32 = 5;
/// So that no burst of forks fits between two looks.
const STARTS_BETWEEN_LOOKS: u32 = 32;

#[derive(clap::Args)]
pub struct Arguments {
    /// As JSON
    policy: String,
    subcommand: String,
}

/// The thread that confines itself and starts the program. It gives the program's id.
type Starter = JoinHandle<Result<u32>>;

impl Arguments {
    /// Returns once the caller has hung up on standard input, or the program has had to end.
    pub fn run(self) -> Result<ExitCode> {
        let policy: Policy = serde_json::from_str(&self.policy)?;
        // No terminal is in reach, and no process can leave the tree.
        nix::unistd::setsid()?;
        nix::sys::prctl::set_child_subreaper(true)?;
        let (starter, listener) = start(&policy, self.subcommand)?;
        // Once the listener is dropped, nothing under the filter can fork.
        let outcome = watch(&policy, starter, listener);
        loop {
            kill_all(&usage::processes());
            if waitpid(None, None) == Err(nix::Error::ECHILD) {
                break;
            }
        }
        remove(&policy.folder);
        Ok(outcome.map_or_else(
            |reason| {
                eprintln!("{reason:#}");
                ExitCode::FAILURE
            },
            |()| ExitCode::SUCCESS,
        ))
    }
}

fn start(policy: &Policy, subcommand: String) -> Result<(Starter, Option<OwnedFd>)> {
    for (resource, limit) in [
        (libc::RLIMIT_CORE, 0),
        (libc::RLIMIT_FSIZE, usage::DISK_BYTES),
    ] {
        let limit = libc::rlimit {
            rlim_cur: limit,
            rlim_max: limit,
        };
        // SAFETY: the structure outlives the call. If it fails, a lower limit is in force.
        unsafe { libc::setrlimit(resource, &limit) };
    }
    // The caller's own descriptors, such as one that a shell left open, are not the program's.
    // SAFETY: this only marks descriptors to be closed when a program starts.
    unsafe {
        libc::syscall(
            libc::SYS_close_range,
            3,
            u32::MAX,
            libc::CLOSE_RANGE_CLOEXEC,
        )
    };
    let mut command = Command::new(std::env::current_exe()?);
    command
        .arg(subcommand)
        .stderr(Stdio::null())
        .process_group(0);
    let (policy, (sender, listener)) = (policy.clone(), mpsc::channel());
    let starter = std::thread::spawn(move || {
        if policy.is_confined {
            files::confine(&policy)?;
            sender.send(filter::install()?)?;
        }
        drop(sender);
        Ok(command.spawn()?.id())
    });
    Ok((starter, listener.recv().ok()))
}

fn watch(policy: &Policy, starter: Starter, listener: Option<OwnedFd>) -> Result<()> {
    let caller = std::io::stdin();
    let (mut starter, mut program) = (Some(starter), None);
    let (mut last_look, mut looks, mut starts) = (Instant::now(), 0, 0);
    loop {
        // A hang-up is reported without being asked for.
        let mut events = vec![PollFd::new(caller.as_fd(), PollFlags::empty())];
        events.extend(
            listener
                .iter()
                .map(|it| PollFd::new(it.as_fd(), PollFlags::POLLIN)),
        );
        let _ = poll(&mut events, LOOK_MILLISECONDS);
        let has = |at: usize, flag| {
            (events.get(at).and_then(PollFd::revents)).is_some_and(|found| found.contains(flag))
        };
        if let Some(listener) = listener.as_ref().filter(|_| has(1, PollFlags::POLLIN)) {
            starts += u32::from(referee::answer(listener, policy));
        }
        if let Some(starter) = starter.take_if(|starter| starter.is_finished()) {
            let started = starter.join().expect("it does not panic");
            program = Some(started.context("The sandbox did not start")? as i32);
        }
        if let Some(program) = program {
            if has(0, PollFlags::POLLHUP) {
                return Ok(());
            }
            reap(program)?;
        }
        let is_due = last_look.elapsed() >= Duration::from_millis(LOOK_MILLISECONDS.into());
        if is_due || starts >= STARTS_BETWEEN_LOOKS {
            usage::check_processes(policy)?;
            if looks % LOOKS_FOR_ONE_AT_THE_DISK == 0 {
                usage::check_disk(policy)?;
            }
            (last_look, looks, starts) = (Instant::now(), looks + 1, 0);
        }
    }
}

/// Collects the orphans that have ended. It is an error if `program` has.
fn reap(program: i32) -> Result<()> {
    while let Ok(status) = waitpid(None, Some(WaitPidFlag::WNOHANG))
        && status != WaitStatus::StillAlive
    {
        if status.pid().is_some_and(|ended| ended.as_raw() == program) {
            bail!("The kernel ended.");
        }
    }
    Ok(())
}

/// Removes `folder`, whatever modes the folders in it were given.
fn remove(folder: &Path) {
    let mut unread = vec![folder.to_owned()];
    while let Some(folder) = unread.pop() {
        let _ = fs::set_permissions(&folder, PermissionsExt::from_mode(0o700));
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        unread.extend(folders.map(|entry| entry.path()));
    }
    let _ = fs::remove_dir_all(folder);
}
