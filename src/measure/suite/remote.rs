//! Cases that run in child processes, one for each block.

use super::placement::{self, CodeMap};
use crate::measure::Origin;
use crate::measure::cores::Core;
use crate::measure::error::{Error, Result};
use crate::measure::lists::{assignments, with_parameters};
use crate::measure::progress::Tracker;
use crate::measure::sampler::{Case, Examination, Rig};
use crate::measure::stopwatch::{Sample, Visit};
use crate::measure::wire::{self, Reply, Request, Sweep};
use crate::process::{Group, POLL_INTERVAL, describe_exit};
use crate::toolchain::{Built, Workspace};
use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

/// How much of the end of a child's standard error explains its failure.
const LAST_WORDS: u64 = 4096;

/// A source file, linked for each placement.
pub(super) struct Linked {
    pub origin: Origin,
    pub programs: Vec<Built>,
    pub maps: Vec<CodeMap>,
}

/// One block of a file, with values for its parameters.
#[derive(Clone)]
pub(super) struct SetUp<'a> {
    pub file: &'a Linked,
    pub block: usize,
    pub parameters: Vec<(String, String)>,
}

/// Starts children and waits for them, within reach of an interrupt.
pub(super) struct Launcher<'a> {
    pub workspace: &'a Workspace,
    pub environment: &'a [(String, String)],
    pub tracker: RefCell<Tracker<'a>>,
    /// The share of the whole run that is done.
    pub done: Cell<f64>,
    /// Where every child of the run does its work.
    pub core: Core,
}

/// A child whose set-up has run.
pub(super) struct Started {
    child: Child,
    /// How many blocks its file has.
    pub blocks: usize,
    /// The block, as messages name it.
    pub name: String,
    pub sweeps: Vec<Sweep>,
    pub cases: Vec<Case>,
}

struct Child {
    group: Group,
    socket: BufReader<UnixStream>,
    errors: File,
}

/// Runs the cases of some set-ups. Their objects point into one placement of the code, so each
/// placement needs the set-ups anew; only one placement is alive at a time, to bound the memory.
pub(super) struct RemoteRig<'a, 'run> {
    launcher: &'a Launcher<'run>,
    set_ups: &'a [SetUp<'a>],
    placement: usize,
    /// For each set-up. One with no case to time is not kept.
    children: Vec<Option<Child>>,
    /// For each case: its set-up, its index there, and the case as messages name it.
    places: Vec<(usize, usize, String)>,
    /// What each set-up declared at the first placement.
    declared: Vec<Vec<Case>>,
}

impl Launcher<'_> {
    /// Tells of what is taking time, and stops if the user has asked.
    pub fn waiting(&self, doing: &str) -> Result<()> {
        let mut tracker = self.tracker.borrow_mut();
        if self.workspace.cancel().is_cancelled() {
            tracker.tell(self.done.get(), doing);
            return Err(Error::Interrupted);
        }
        tracker.update(self.done.get(), doing);
        Ok(())
    }

    pub fn start(&self, set_up: &SetUp, placement: usize) -> Result<Started> {
        let file = &set_up.file.origin.file;
        let mut child = self.spawn(&set_up.file.programs[placement])?;
        let Reply::Blocks(lines) = self.receive(&mut child, &format!("the start of `{file}`"))?
        else {
            return Err(out_of_turn());
        };
        let Some(line) = lines.get(set_up.block) else {
            let block = if file.ends_with(".rs") {
                "dispatch_lab::cases!(|bench| { … });"
            } else {
                "DISPATCH_CASES(bench) { … }"
            };
            return Err(Error::Refused(format!(
                "`{file}` declares no cases. Add `{block}`; `%help bench` has an example."
            )));
        };
        let name = format!("the block at `{file}:{line}`");
        let (block, parameters) = (set_up.block, set_up.parameters.clone());
        let what = with_parameters(&format!("the set-up of {name}"), &parameters);
        let request = Request::Start {
            block,
            core: self.core,
            parameters,
        };
        let Reply::Started(sweeps, mut cases) = self.ask(&mut child, &request, &what)? else {
            return Err(out_of_turn());
        };
        for case in &mut cases {
            case.source = Some(set_up.file.origin.clone());
            case.parameters.clone_from(&set_up.parameters);
        }
        Ok(Started {
            child,
            blocks: lines.len(),
            name,
            sweeps,
            cases,
        })
    }

    fn spawn(&self, program: &Built) -> Result<Child> {
        let (socket, its_end) = UnixStream::pair()?;
        socket.set_read_timeout(Some(POLL_INTERVAL))?;
        let errors = tempfile::tempfile()?;
        let mut command = Command::new(&program.path);
        command
            .current_dir(self.workspace.folder())
            .envs(self.environment.iter().cloned());
        command
            .stdin(OwnedFd::from(its_end))
            .stdout(Stdio::null())
            .stderr(errors.try_clone()?);
        Ok(Child {
            group: Group::spawn(&mut command).map_err(io::Error::other)?,
            socket: BufReader::new(socket),
            errors,
        })
    }

    fn ask(&self, child: &mut Child, request: &Request, what: &str) -> Result<Reply> {
        // On the child's core, neither has to wake another. Nothing may start a thread meanwhile.
        let pinned = self.core.pin();
        // A child that has gone is noticed, and explained, when its reply does not come.
        let _ = wire::send(child.socket.get_ref(), request);
        let _ = child.socket.fill_buf();
        drop(pinned);
        self.receive(child, what)
    }

    fn receive(&self, child: &mut Child, what: &str) -> Result<Reply> {
        let mut line = Vec::new();
        loop {
            match child.socket.read_until(b'\n', &mut line) {
                Ok(_) if line.ends_with(b"\n") => break,
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {}
                _ => std::thread::sleep(POLL_INTERVAL / 10),
            }
            if let Some(status) = child.group.leader.try_wait()? {
                return Err(child.failure(what, &describe_exit(status))?);
            }
            self.waiting(&format!("Running {what}"))?;
        }
        match serde_json::from_slice(&line).map_err(io::Error::from)? {
            Reply::Refused(message) => Err(Error::Refused(format!("In {what}: {message}"))),
            Reply::Panicked => Err(child.failure(what, "panicked")?),
            reply => Ok(reply),
        }
    }
}

impl Child {
    fn failure(&mut self, what: &str, ending: &str) -> io::Result<Error> {
        let length = self.errors.metadata()?.len();
        self.errors
            .seek(SeekFrom::Start(length.saturating_sub(LAST_WORDS)))?;
        let mut bytes = Vec::new();
        (&self.errors).take(LAST_WORDS).read_to_end(&mut bytes)?;
        let last_words = String::from_utf8_lossy(&bytes);
        Ok(Error::Failed {
            what: what.replacen("the", "The", 1),
            ending: format!("{ending}.\n{}", last_words.trim())
                .trim_end()
                .to_owned(),
        })
    }
}

impl<'a, 'run> RemoteRig<'a, 'run> {
    /// Runs the set-ups, and returns those of their cases that are `wanted`.
    pub fn start(
        launcher: &'a Launcher<'run>,
        set_ups: &'a [SetUp<'a>],
        wanted: impl Fn(&Case) -> bool,
    ) -> Result<(Self, Vec<Case>)> {
        let (mut children, mut places, mut declared, mut cases) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (number, set_up) in set_ups.iter().enumerate() {
            let started = launcher.start(set_up, 0)?;
            if let Some((late, _)) = (started.sweeps.iter())
                .find(|(name, _)| set_up.parameters.iter().all(|(known, _)| known != name))
            {
                return Err(Error::Refused(format!(
                    "With {}, {} reads `{late}`, but not with its first values. Read every parameter at the top of the block.",
                    assignments(&set_up.parameters),
                    started.name
                )));
            }
            let before = cases.len();
            for (index, case) in started
                .cases
                .iter()
                .enumerate()
                .filter(|(_, case)| wanted(case))
            {
                places.push((number, index, format!("the case `{}`", case.label())));
                cases.push(case.clone());
            }
            children.push((cases.len() > before).then_some(started.child));
            declared.push(started.cases);
        }
        Ok((
            Self {
                launcher,
                set_ups,
                placement: 0,
                children,
                places,
                declared,
            },
            cases,
        ))
    }

    fn move_to(&mut self, placement: usize) -> Result<()> {
        self.placement = placement;
        for (number, child) in self.children.iter_mut().enumerate() {
            if child.take().is_none() {
                continue;
            }
            let started = self.launcher.start(&self.set_ups[number], placement)?;
            if started.cases != self.declared[number] {
                let name = started.name;
                return Err(Error::Refused(format!(
                    "Each run of {name} must declare the same cases and items."
                )));
            }
            *child = Some(started.child);
        }
        Ok(())
    }

    fn ask(&mut self, case: usize, request: impl FnOnce(usize) -> Request) -> Result<Reply> {
        let (set_up, index, what) = &self.places[case];
        if self.launcher.workspace.cancel().is_cancelled() {
            self.launcher.waiting(&format!("Running {what}"))?;
        }
        let child = self.children[*set_up]
            .as_mut()
            .expect("a set-up with a case is kept");
        self.launcher.ask(child, &request(*index), what)
    }
}

impl Rig for RemoteRig<'_, '_> {
    const PLACEMENTS_AT_ONCE: usize = 1;
    const MOST_PROCESSES: usize = 2;

    fn examine(&mut self, case: usize, window: usize) -> Result<Examination> {
        match self.ask(case, |case| Request::Examine { case, window })? {
            Reply::Examined(examination) => Ok(examination),
            _ => Err(out_of_turn()),
        }
    }

    fn sample(&mut self, case: usize, placement: usize, visit: Visit) -> Result<Sample> {
        if placement != self.placement {
            self.move_to(placement)?;
        }
        match self.ask(case, |case| Request::Sample { case, visit })? {
            Reply::Sampled(sample) => Ok(sample),
            _ => Err(out_of_turn()),
        }
    }

    fn placements(&self, case: usize, examination: &Examination) -> usize {
        let (set_up, ..) = self.places[case];
        placement::count(&self.set_ups[set_up].file.maps, &examination.ran)
    }
}

fn out_of_turn() -> Error {
    io::Error::other("a process that holds cases answered out of turn").into()
}
