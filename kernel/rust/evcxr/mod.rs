//! Everything that depends on how evcxr works inside.
//!
//! evcxr runs in a process of its own, the host, so that it can be killed in mid-build and can take
//! nothing down with it. The kernel holds it by its three seams:
//!
//! - The source: the kernel writes the cell's program and asks evcxr for a build. evcxr applies its
//!   commands and dependencies, and has cargo bring those up to date.
//! - The compiler: cargo calls [`wrapper`] for evcxr's crate, which records cargo's compiler, flags
//!   and dependencies, and supplies the kernel's program, compiled with them, as that crate.
//! - The runner: evcxr hands over the library, and the kernel's own runner loads it.

mod host;
mod wrapper;

pub use host::{Answer, Question};
pub use wrapper::Toolset;

use super::helper::Helper;
use crate::interpreter::Failure;
use crate::interpreter::outlet::Outlet;
use dispatch_lab::process::Group;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

/// The names under which the kernel's binary is one of evcxr's collaborators.
const HOST: &str = "evcxr-host";
const RUNNER: &str = "evcxr-runner";
const WRAPPER: &str = "rustc-wrapper";
const PRETENDER: &str = "rustc-pretender";
const FOLDER_VARIABLE: &str = "DISPATCH_LAB_HOST_FOLDER";

const LIBRARY_SOURCES: &str = "standard-library";
const COMPILED_FILE: &str = "compiled.so";
const TOOLSET_FILE: &str = "toolset.json";
const DIAGNOSTICS_FILE: &str = "diagnostics.json";
const LIBRARY_FILE: &str = "library.so";

/// Plays the part that this process was started for, if it was started under one of those names.
pub fn run_as_collaborator() -> Option<ExitCode> {
    let program = PathBuf::from(std::env::args_os().next()?);
    let part: fn(&Path) -> anyhow::Result<ExitCode> = match program.file_name()?.to_str()? {
        HOST => host::serve,
        RUNNER => host::hand_over_libraries,
        WRAPPER => wrapper::compile,
        PRETENDER => wrapper::pretend,
        _ => return None,
    };
    Some(
        part(Path::new(&std::env::var_os(FOLDER_VARIABLE)?)).unwrap_or_else(|error| {
            eprintln!("{error:#}");
            ExitCode::FAILURE
        }),
    )
}

pub enum Role {
    /// Builds cells. Its analyser sees no standard library, which makes it start in a moment.
    Builder,
    /// Answers completions, from the standard library in this folder. It only pretends to compile.
    Analyser(PathBuf),
}

/// One evcxr context. If its process is lost, the next question starts another with the same settings.
pub struct Evcxr {
    role: Role,
    folder: PathBuf,
    notebook_folder: PathBuf,
    /// The commands that have been accepted, to repeat in a new process.
    settings: Vec<String>,
    host: Option<Helper>,
    unanswered: usize,
}

pub enum Build {
    /// cargo's compiler, flags or dependencies are not those that were used, so the result is void.
    ToolsetChanged,
    /// rustc's messages, as lines of JSON; and whether it succeeded.
    Compiled(String, bool),
}

impl Evcxr {
    pub fn new(role: Role, folder: PathBuf, notebook_folder: &Path) -> io::Result<Self> {
        let library = folder.join(LIBRARY_SOURCES);
        fs::create_dir_all(&library)?;
        let mut settings = vec![":load_config --quiet".to_owned()];
        match &role {
            Role::Builder => {
                fs::create_dir(library.join("core"))?;
                settings.insert(0, ":opt 3".into());
            }
            // Leaving out the processor intrinsics saves much of the analyser's time and memory.
            Role::Analyser(sources) => {
                for name in ["core", "alloc", "std"] {
                    std::os::unix::fs::symlink(sources.join(name), library.join(name))?;
                }
            }
        }
        for name in [HOST, RUNNER, WRAPPER, PRETENDER] {
            // This path goes on working if the binary is replaced on disk.
            std::os::unix::fs::symlink(
                format!("/proc/{}/exe", std::process::id()),
                folder.join(name),
            )?;
        }
        Ok(Self {
            role,
            folder,
            notebook_folder: notebook_folder.to_owned(),
            settings,
            host: None,
            unanswered: 0,
        })
    }

    /// Starts the host if it is not running, without waiting for it.
    pub fn start(&mut self) -> dispatch_lab::Result<&mut Helper> {
        let host = match self.host.take() {
            Some(host) => host,
            None => {
                let mut host = Helper::spawn(&mut self.command())?;
                for command in self
                    .settings
                    .iter()
                    .map(String::as_str)
                    .chain([host::ANY_CODE])
                {
                    host.send(&Question::Execute(command.into()));
                }
                self.unanswered = self.settings.len() + 1;
                host
            }
        };
        Ok(self.host.insert(host))
    }

    pub fn ask(&mut self, question: &Question, outlet: &mut Outlet) -> Result<Answer, Failure> {
        self.catch_up(outlet)?;
        self.start()?.send(question);
        self.answer(outlet)
    }

    /// Runs a `:command`, and gives what it shows by MIME type.
    pub fn run_command(
        &mut self,
        command: &str,
        outlet: &mut Outlet,
    ) -> Result<Vec<(String, String)>, Failure> {
        match self.ask(&Question::Execute(command.into()), outlet)? {
            Answer::Shown(contents) => {
                if command.contains(' ') || command == ":opt" {
                    self.settings.push(command.into());
                }
                Ok(contents)
            }
            other => Err(other.into_failure()),
        }
    }

    /// The `:dep` commands so far.
    pub fn dependencies(&self) -> impl Iterator<Item = &String> {
        self.settings
            .iter()
            .filter(|command| command.starts_with(":dep "))
    }

    /// What cargo last compiled evcxr's crate with.
    pub fn toolset(&mut self, outlet: &mut Outlet) -> Result<Toolset, Failure> {
        self.catch_up(outlet)?;
        let json = fs::read(self.folder.join(TOOLSET_FILE))?;
        Ok(serde_json::from_slice(&json).map_err(io::Error::from)?)
    }

    /// Builds with `rustc`, a command made from `toolset`. On success the library is at `destination`.
    pub fn build(
        &mut self,
        toolset: &Toolset,
        mut rustc: Command,
        destination: &Path,
        outlet: &mut Outlet,
    ) -> Result<Build, Failure> {
        self.catch_up(outlet)?;
        let diagnostics = self.folder.join(DIAGNOSTICS_FILE);
        let _ = fs::remove_file(&diagnostics);
        let _ = fs::remove_file(self.folder.join(COMPILED_FILE));
        let until_rustc_ends = fs::File::create(&diagnostics)?;
        until_rustc_ends.lock()?;
        rustc.arg("-o").arg(self.folder.join(COMPILED_FILE));
        rustc
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(until_rustc_ends);
        // Started now, since cargo takes a third of a small cell's time to find that nothing has changed.
        let mut compilation = Group::spawn(&mut rustc)?;
        drop(rustc);
        match self.ask(&Question::Execute(host::ANY_CODE.into()), outlet)? {
            Answer::Shown(_) if self.toolset(outlet)? == *toolset => {}
            Answer::Shown(_) => return Ok(Build::ToolsetChanged),
            failed => return Err(failed.into_failure()),
        }
        fs::rename(self.folder.join(LIBRARY_FILE), destination)?;
        let succeeded = compilation.leader.wait()?.success();
        Ok(Build::Compiled(
            String::from_utf8_lossy(&fs::read(diagnostics)?).into_owned(),
            succeeded,
        ))
    }

    fn catch_up(&mut self, outlet: &mut Outlet) -> Result<(), Failure> {
        self.start()?;
        while self.unanswered > 0 {
            self.unanswered -= 1;
            if let Answer::Failed(message) = self.answer(outlet)? {
                outlet.note(&message);
            }
        }
        Ok(())
    }

    fn answer(&mut self, outlet: &mut Outlet) -> Result<Answer, Failure> {
        let host = self.start()?;
        let answer = host.receive(outlet);
        host.console.close(outlet)?;
        if !matches!(answer, Ok(Some(_))) {
            self.host = None;
        }
        answer?.ok_or_else(|| {
            Failure::new(
                "Error",
                "evcxr stopped unexpectedly. Nothing is lost; try again.",
            )
        })
    }

    fn command(&self) -> Command {
        let mut command = Command::new(self.folder.join(HOST));
        command
            .current_dir(&self.notebook_folder)
            .env(FOLDER_VARIABLE, &self.folder);
        command
            .env("EVCXR_TMPDIR", self.folder.join("crate"))
            .env("TMPDIR", &self.folder);
        command.env("CARGO_PROFILE_DEV_DEBUG_ASSERTIONS", "false");
        command.env("CARGO_PROFILE_DEV_OVERFLOW_CHECKS", "false");
        command
            .env_remove("CARGO_INCREMENTAL")
            .env_remove("CARGO_ENCODED_RUSTFLAGS");
        command.env("RUST_SRC_PATH", self.folder.join(LIBRARY_SOURCES));
        match self.role {
            Role::Builder => command.env("RUSTC_WORKSPACE_WRAPPER", self.folder.join(WRAPPER)),
            // The builder has downloaded whatever the user asked for.
            Role::Analyser(_) => command
                .env("RUSTC_WRAPPER", self.folder.join(PRETENDER))
                .env("CARGO_NET_OFFLINE", "true"),
        };
        command
    }
}
