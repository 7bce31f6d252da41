//! evcxr, which reads `:dep` lines and answers completions. It compiles and runs no cell.
//!
//! It lives in a process of its own, the host, so that it can be killed at any time and can take
//! nothing down with it.

use super::error::{Error, Result};
use super::helper::Helper;
use super::runtime::wire::CONTROL_DESCRIPTOR;
use crate::console::Terminal;
use anyhow::Context;
use evcxr::{CommandContext, EvalContext};
use serde::{Deserialize, Serialize};
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::FromRawFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

/// The names under which the kernel's binary plays another part.
const HOST: &str = "evcxr-host";
const RUNTIME: &str = "evcxr-runtime";
const WRAPPER: &str = "rustc-for-evcxr";
/// The crate that evcxr makes of its own code.
const EVCXR_CRATE: &str = "ctx";
const LIBRARY_SOURCES: &str = "standard-library";

#[derive(Debug, Serialize, Deserialize)]
pub enum Question {
    Execute(String),
    Complete(String, usize),
    Hover(String, usize),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    Text(String),
    /// Each replacement with its kind, and what they replace.
    Completions(Vec<(String, String)>, std::ops::Range<usize>),
    /// As text and as HTML.
    Documentation(Option<(String, String)>),
    Failed(String),
}

/// One evcxr context. If its process is lost, the next question starts another.
pub struct Evcxr {
    folder: PathBuf,
    notebook_folder: PathBuf,
    /// The standard library's source. Without it, the context starts in a moment.
    library: Option<PathBuf>,
    pub environment: Vec<(String, String)>,
    host: Option<Helper>,
    /// The commands that this process has accepted.
    accepted: Vec<String>,
}

impl Evcxr {
    pub fn new(folder: PathBuf, notebook_folder: &Path, library: Option<PathBuf>) -> Self {
        Self {
            folder,
            notebook_folder: notebook_folder.to_owned(),
            library,
            environment: Vec::new(),
            host: None,
            accepted: Vec::new(),
        }
    }

    /// Starts the host if it is not running, without waiting for it.
    pub fn start(&mut self) -> Result<&mut Helper> {
        let host = match self.host.take() {
            Some(host) => host,
            None => {
                self.accepted.clear();
                let unwritable = |cause| dispatch_lab::Error::unwritable(&self.folder, &cause);
                Helper::spawn(&mut self.command().map_err(unwritable)?)?
            }
        };
        Ok(self.host.insert(host))
    }

    pub fn ask(&mut self, question: &Question, terminal: &mut dyn Terminal) -> Result<Answer> {
        let host = self.start()?;
        host.send(question);
        let answer = host.receive(terminal);
        host.console.close(terminal)?;
        if !matches!(answer, Ok(Some(_))) {
            self.host = None;
        }
        match answer? {
            Some(Answer::Failed(message)) => Err(Error::other(message.trim_end())),
            Some(answer) => Ok(answer),
            None => Err(Error::other(
                "evcxr stopped unexpectedly. Nothing is lost; try again.",
            )),
        }
    }

    /// Runs `:commands`, and gives what they say.
    pub fn execute(&mut self, commands: &str, terminal: &mut dyn Terminal) -> Result<String> {
        match self.ask(&Question::Execute(commands.into()), terminal)? {
            Answer::Text(text) => Ok(text.trim_end().into()),
            other => Err(Error::other(format!(
                "evcxr gave an unexpected answer: {other:?}"
            ))),
        }
    }

    /// Runs a command, unless this process has run it already.
    pub fn ensure(&mut self, command: &str, terminal: &mut dyn Terminal) -> Result<()> {
        self.start()?;
        if !self.accepted.iter().any(|known| known == command) {
            self.execute(command, terminal)?;
            self.accepted.push(command.into());
        }
        Ok(())
    }

    /// The name and the requirement that a `:dep` line stands for, once cargo has found the crate.
    pub fn read_dependency(
        &mut self,
        line: &str,
        is_offline: bool,
        terminal: &mut dyn Terminal,
    ) -> Result<String> {
        self.ensure(&format!(":offline {}", u8::from(is_offline)), terminal)?;
        // With the dependency cleared again, evcxr has nothing to build.
        self.execute(&format!("{line}\n:show_deps\n:clear"), terminal)
    }

    fn command(&self) -> std::io::Result<Command> {
        let (library, program) = (
            self.folder.join(LIBRARY_SOURCES),
            format!("/proc/{}/exe", std::process::id()),
        );
        if !library.exists() {
            dispatch_lab::settings::private_folder(library.clone())?;
            // This path goes on working if the binary is replaced on disk.
            symlink(&program, self.folder.join(WRAPPER))?;
            match &self.library {
                // Leaving out the processor intrinsics saves much of the analyser's time and memory.
                Some(sources) => {
                    for name in ["core", "alloc", "std"] {
                        symlink(sources.join(name), library.join(name))?;
                    }
                }
                None => fs::create_dir(library.join("core"))?,
            }
        }
        let mut command = Command::new(program);
        // It starts where it finds none of the user's configuration, which the kernel reads itself.
        command
            .arg0(HOST)
            .arg(&self.notebook_folder)
            .current_dir(&self.folder);
        command
            .envs(self.environment.iter().cloned())
            .env("EVCXR_CONFIG_DIR", &self.folder)
            .env("EVCXR_TMPDIR", self.folder.join("crate"))
            .env("TMPDIR", &self.folder)
            .env("RUST_SRC_PATH", library)
            .env("RUSTC_WRAPPER", self.folder.join(WRAPPER))
            .env("CARGO_PROFILE_DEV_PANIC", "unwind")
            .env("CARGO_PROFILE_DEV_LTO", "false")
            .env("CARGO_PROFILE_DEV_OPT_LEVEL", "0")
            .env_remove("CARGO_ENCODED_RUSTFLAGS");
        Ok(command)
    }
}

/// Plays the part that this process was started for, if it was started under one of those names.
pub fn run_as_collaborator() -> Option<ExitCode> {
    let program = PathBuf::from(std::env::args_os().next()?);
    let outcome = match program.file_name()?.to_str()? {
        HOST => serve(),
        WRAPPER => skip_dependencies(),
        RUNTIME => {
            evcxr::runtime_hook();
            Ok(())
        }
        _ => return None,
    };
    Some(outcome.map_or_else(
        |error| {
            eprintln!("{error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    ))
}

fn serve() -> anyhow::Result<()> {
    // SAFETY: the kernel opened this descriptor for us, and nothing else owns it.
    let mut socket = unsafe { UnixStream::from_raw_fd(CONTROL_DESCRIPTOR) };
    nix::fcntl::fcntl(&socket, nix::fcntl::F_SETFD(nix::fcntl::FdFlag::FD_CLOEXEC))?;
    let mut runtime = Command::new("/proc/self/exe");
    runtime.arg0(RUNTIME);
    let (context, _outputs) = EvalContext::with_subprocess_command(runtime)?;
    let mut context = CommandContext::with_eval_context(context);
    std::env::set_current_dir(std::env::args_os().nth(1).context("no folder was named")?)?;
    for line in BufReader::new(socket.try_clone()?).lines() {
        let answer = answer(&mut context, serde_json::from_str(&line?)?);
        let answer = answer.unwrap_or_else(|error| Answer::Failed(describe(error)));
        socket.write_all((serde_json::to_string(&answer)? + "\n").as_bytes())?;
    }
    Ok(())
}

fn answer(
    context: &mut CommandContext,
    question: Question,
) -> std::result::Result<Answer, evcxr::Error> {
    Ok(match question {
        Question::Execute(code) => Answer::Text(
            context
                .execute(&code)?
                .get("text/plain")
                .unwrap_or_default()
                .into(),
        ),
        Question::Complete(code, cursor) => {
            let found = context.completions(&code, cursor)?;
            let matches = found
                .completions
                .into_iter()
                .map(|item| (item.code, item.kind.into()));
            Answer::Completions(matches.collect(), found.start_offset..found.end_offset)
        }
        Question::Hover(code, cursor) => {
            let forms = context.hover_at(&code, cursor)?;
            Answer::Documentation(Some(forms).filter(|(text, _)| text != "No documentation found"))
        }
    })
}

fn describe(error: evcxr::Error) -> String {
    let evcxr::Error::CompilationErrors(errors) = error else {
        return error.to_string();
    };
    let texts = errors.iter().map(|error| match error.rendered() {
        text if text.is_empty() => error.message(),
        text => text,
    });
    texts.collect::<Vec<_>>().join("\n")
}

/// What cargo calls in the place of rustc. The analyser reads only the sources of dependencies, so
/// they get empty files.
fn skip_dependencies() -> anyhow::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let value_of = |option: &str| {
        arguments
            .windows(2)
            .find(|pair| pair[0] == option)
            .map(|pair| &pair[1])
    };
    let name = value_of("--crate-name").filter(|name| *name != EVCXR_CRATE);
    let Some((folder, name)) = value_of("--out-dir").zip(name) else {
        let (rustc, rest) = arguments.split_first().context("cargo named no compiler")?;
        return Err(Command::new(rustc).args(rest).exec().into());
    };
    let suffix = arguments
        .iter()
        .find_map(|it| it.strip_prefix("extra-filename="))
        .unwrap_or("");
    let files = [".so", ".rlib", ".rmeta"].map(|ending| format!("lib{name}{suffix}{ending}"));
    for file in files.into_iter().chain([format!("{name}{suffix}")]) {
        let path = Path::new(folder).join(file);
        // cargo runs build scripts.
        fs::write(&path, "#!/bin/sh\n")?;
        fs::set_permissions(path, fs::Permissions::from_mode(0o700))?;
    }
    Ok(())
}
