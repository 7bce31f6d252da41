//! The kernel's side of the runner: running a library, and recovering when that goes wrong.

use super::helper::Helper;
use super::runtime::wire::{Done, Parked, Reply, Request, Run};
use crate::interpreter::outlet::Outlet;
use dispatch_lab::process::{descendants, describe_exit, kill_all};
use dispatch_lab::{Error, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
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
    requests: u64,
}

pub enum Ending {
    Done(Done),
    /// The worker died, or with no `status` was interrupted. Everything is as before the cell.
    Restored {
        status: Option<ExitStatus>,
        line: u32,
        lacks: Vec<String>,
    },
    /// The runner is gone, with all its variables.
    Lost,
}

impl Runner {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        Ok(Self {
            helper: Helper::spawn(command)?,
            parked: None,
            parked_is_current: false,
            requests: 0,
        })
    }

    pub fn run(&mut self, request: Run, outlet: &mut Outlet) -> Result<Ending> {
        self.helper.console.open(outlet)?;
        let ending = match self.prepare(outlet) {
            Ok(true) => self.run_prepared(request, outlet),
            Ok(false) => Ok(Ending::Lost),
            Err(error) => Err(error),
        };
        self.helper.console.close(outlet)?;
        ending
    }

    /// Waits until there is a copy to fall back on. False if the runner is gone.
    fn prepare(&mut self, outlet: &mut Outlet) -> Result<bool> {
        loop {
            self.requests += 1;
            self.helper.send(&Request::Prepare(self.requests));
            let status = loop {
                match self.helper.receive(outlet)? {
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
            outlet.note(&format!(
                "Between cells, the process {ending}. Variables are as the last cell left them.{lacks}"
            ));
        }
    }

    fn run_prepared(&mut self, request: Run, outlet: &mut Outlet) -> Result<Ending> {
        let root = self.helper.group.id();
        let older_processes = descendants(root);
        self.helper.send(&Request::Run(request));
        let death = loop {
            match self.helper.receive(outlet) {
                Ok(Some(Reply::Done(done))) => {
                    self.helper.send(&Request::Commit);
                    self.parked_is_current = false;
                    return Ok(Ending::Done(done));
                }
                Ok(Some(Reply::Died {
                    process,
                    status,
                    line,
                })) if self.is_worker(process) => {
                    break Some((Some(ExitStatus::from_raw(status)), line));
                }
                Ok(Some(_)) => {}
                Ok(None) => break None,
                Err(Error::Interrupted) => {
                    break self.stop_worker(outlet)?.map(|line| (None, line));
                }
                Err(error) => return Err(error),
            }
        };
        let Some((status, line)) = death else {
            return Ok(Ending::Lost);
        };
        let mut started_by_cell = descendants(root);
        started_by_cell.retain(|process| !older_processes.contains(process));
        kill_all(&started_by_cell);
        let lacks = self.wake_copy();
        Ok(Ending::Restored {
            status,
            line,
            lacks,
        })
    }

    /// The line that the worker had reached.
    fn stop_worker(&mut self, outlet: &mut Outlet) -> Result<Option<u32>> {
        // With room in its pipes, it can write its last output unattended.
        self.helper.console.make_room(outlet)?;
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
        self.parked_is_current = false;
        let Some(parked) = &mut self.parked else {
            return Vec::new();
        };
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
