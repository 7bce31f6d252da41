//! The kernel's side of the runner: running a library, and recovering when that goes wrong.

use super::helper::Helper;
use super::runtime::wire::{Done, Parked, Reply, Request, Run};
use super::stall;
use crate::console::Terminal;
use dispatch_lab::process::{descendants, describe_exit, kill_all};
use dispatch_lab::{Error, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::sync::mpsc;
use std::time::Duration;

/// How long an interrupted worker has to save its output before it is killed outright.
const GRACE: Duration = Duration::from_millis(300);
/// Freeing many gigabytes takes a while.
const TIME_TO_DIE: Duration = Duration::from_secs(20);

pub struct Runner {
    helper: Helper,
    parked: Option<Parked>,
    /// Whether the parked copy has all that the kernel believes to be stored.
    parked_is_current: bool,
    /// While a cell has run something that is not yet committed, the processes from before it.
    older_processes: Option<Vec<i32>>,
    has_lost_threads: bool,
    requests: u64,
}

pub enum RunEnding {
    Done(Done),
    Restored(Restored),
    /// The runner is gone, with all its variables.
    Lost,
}

/// Everything is as it was before the cell, but for what the copy `lacks`.
pub struct Restored {
    pub cause: Cause,
    pub line: u32,
    pub lacks: Vec<String>,
}

pub enum Cause {
    Death(ExitStatus),
    Interrupt,
    /// It waited for threads that are gone.
    Stall,
}

impl Runner {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        Ok(Self {
            helper: Helper::spawn(command)?,
            parked: None,
            parked_is_current: false,
            older_processes: None,
            has_lost_threads: false,
            requests: 0,
        })
    }

    /// The parked copy stays as it was until [`commit`](Self::commit).
    pub fn run(&mut self, request: Run, terminal: &mut dyn Terminal) -> Result<RunEnding> {
        self.helper.console.open(terminal)?;
        let ending = match self.prepare(terminal) {
            Ok(true) => self.run_prepared(request, terminal),
            Ok(false) => Ok(RunEnding::Lost),
            Err(error) => Err(error),
        };
        self.helper.console.close(terminal)?;
        ending
    }

    /// Accepts what has run, so that a later crash falls back on it.
    pub fn commit(&mut self) {
        if self.older_processes.take().is_some() {
            self.helper.send(&Request::Commit);
            self.parked_is_current = false;
        }
    }

    pub fn can_undo_without_loss(&self) -> bool {
        self.older_processes.is_none() || self.parked.as_ref().is_some_and(|it| it.lacks.is_empty())
    }

    /// Takes back what has run since the last commit, and says what is lacking. `None` if the runner is gone.
    pub fn undo(&mut self, terminal: &mut dyn Terminal) -> Result<Option<Vec<String>>> {
        if self.older_processes.is_none() {
            return Ok(Some(Vec::new()));
        }
        Ok(self.stop_worker(terminal)?.map(|_| self.wake_copy()))
    }

    /// Waits until there is a copy to fall back on. False if the runner is gone.
    fn prepare(&mut self, terminal: &mut dyn Terminal) -> Result<bool> {
        if self.older_processes.is_some() {
            return Ok(true);
        }
        loop {
            self.requests += 1;
            self.helper.send(&Request::Prepare(self.requests));
            let status = loop {
                match self.helper.receive(terminal)? {
                    None => return Ok(false),
                    Some(Reply::Ready(number)) if number == self.requests => return Ok(true),
                    Some(Reply::Parked(parked)) => {
                        (self.parked, self.parked_is_current) = (Some(parked), true)
                    }
                    Some(Reply::Died {
                        process, status, ..
                    }) if self.is_worker(process) => break status,
                    Some(_) => {}
                }
            };
            if !self.parked_is_current {
                return Ok(false);
            }
            let ending = describe_exit(ExitStatus::from_raw(status));
            let lacks = describe_lacks(&self.wake_copy());
            terminal.note(&format!(
                "Between cells, the process {ending}. Variables are as the last cell left them.{lacks}"
            ));
        }
    }

    fn run_prepared(&mut self, request: Run, terminal: &mut dyn Terminal) -> Result<RunEnding> {
        let root = self.helper.group.id();
        self.older_processes
            .get_or_insert_with(|| descendants(root));
        self.helper.send(&Request::Run(request));
        let Some(worker) = self
            .parked
            .as_ref()
            .map(|it| it.worker)
            .filter(|_| self.has_lost_threads)
        else {
            return self.wait_for_ending(terminal);
        };
        let (finish, finished) = mpsc::channel();
        let watchman = std::thread::spawn(move || {
            stall::watch(worker, &finished) && kill(Pid::from_raw(worker), Signal::SIGINT).is_ok()
        });
        let mut ending = self.wait_for_ending(terminal);
        drop(finish);
        if let (Ok(true), Ok(RunEnding::Restored(restored))) = (watchman.join(), &mut ending) {
            restored.cause = Cause::Stall;
        }
        ending
    }

    fn wait_for_ending(&mut self, terminal: &mut dyn Terminal) -> Result<RunEnding> {
        let death = loop {
            match self.helper.receive(terminal) {
                Ok(Some(Reply::Done(done))) => return Ok(RunEnding::Done(done)),
                Ok(Some(Reply::Died {
                    process,
                    status,
                    line,
                })) if self.is_worker(process) => {
                    break Some((Cause::Death(ExitStatus::from_raw(status)), line));
                }
                Ok(Some(_)) => {}
                Ok(None) => break None,
                Err(Error::Interrupted) => {
                    break self
                        .stop_worker(terminal)?
                        .map(|line| (Cause::Interrupt, line));
                }
                Err(error) => return Err(error),
            }
        };
        Ok(death.map_or(RunEnding::Lost, |(cause, line)| {
            let lacks = self.wake_copy();
            RunEnding::Restored(Restored { cause, line, lacks })
        }))
    }

    /// The line that the worker had reached.
    fn stop_worker(&mut self, terminal: &mut dyn Terminal) -> Result<Option<u32>> {
        // With room in its pipes, it can write its last output unattended.
        self.helper.console.make_room(terminal)?;
        for (signal, patience) in [(Signal::SIGINT, GRACE), (Signal::SIGKILL, TIME_TO_DIE)] {
            if let Some(parked) = &self.parked {
                let _ = kill(Pid::from_raw(parked.worker), signal);
            }
            while let Some(reply) = self.helper.receive_within(patience) {
                if let Reply::Died { process, line, .. } = reply
                    && self.is_worker(process)
                {
                    return Ok(Some(line));
                }
            }
        }
        Ok(None)
    }

    fn is_worker(&self, process: i32) -> bool {
        self.parked
            .as_ref()
            .is_some_and(|parked| parked.worker == process)
    }

    /// Makes the copy the worker, and says what it lacks.
    fn wake_copy(&mut self) -> Vec<String> {
        if let Some(older) = self.older_processes.take() {
            let mut started_by_cell = descendants(self.helper.group.id());
            started_by_cell.retain(|process| !older.contains(process));
            kill_all(&started_by_cell);
        }
        self.parked_is_current = false;
        let Some(parked) = &mut self.parked else {
            return Vec::new();
        };
        self.has_lost_threads |= parked.lacks_threads;
        parked.worker = parked.copy;
        let _ = kill(Pid::from_raw(parked.copy), Signal::SIGCONT);
        std::mem::take(&mut parked.lacks)
    }
}

/// A sentence with a leading space, or nothing.
pub fn describe_lacks(lacks: &[String]) -> String {
    match lacks {
        [] => String::new(),
        _ => format!(" Not restored: {}.", lacks.join(", ")),
    }
}
