//! Where cells are run for marking: a new sandbox for each list of steps.
//!
//! All sandboxes read one cache, which holds the runtime and cells that students have anyway. What
//! a sandbox compiles goes to a cache of its own, which ends with it.

use super::plan::Step;
use super::worker::{self, Reply, Request};
use crate::notebook::stop::Stop;
use crate::sandbox::{self, Policy, Sandbox};
use anyhow::{Context, Result, bail, ensure};
use dispatch_lab::process::Cancel;
use dispatch_lab::settings;
use dispatch_lab::toolchain::{Cache, Compiler, PREBUILT_VARIABLE};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use tempfile::TempDir;

const REPLY_BYTES: u64 = 4 << 20;
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

pub struct Settings {
    /// Files and folders that are copied into each working folder.
    pub provided: Vec<PathBuf>,
    pub memory_megabytes: u64,
    pub is_confined: bool,
}

pub struct Room<'a> {
    settings: Settings,
    stop: &'a Stop,
    _root: TempDir,
    root: PathBuf,
    readable: Vec<PathBuf>,
    search_path: OsString,
    /// Nobody can guess it, and it is the same in every sandbox.
    pub receipt: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Caching {
    /// For steps that hold nothing secret and nothing of a student's.
    Shared,
    Private,
}

/// What came of a list of steps.
#[derive(Default)]
pub struct Run {
    /// One for each step that ended by itself, with the time that it took.
    pub replies: Vec<(Reply, Duration)>,
    /// Why the step after those was stopped, as a sentence.
    pub stopped: Option<String>,
}

impl<'a> Room<'a> {
    /// Refuses if a sandbox could read one of `secrets`.
    pub fn new(settings: Settings, secrets: &[&Path], stop: &'a Stop) -> Result<Self> {
        let temporary = (tempfile::Builder::new().prefix("dispatch-lab-grade-"))
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir()?;
        let root = temporary.path().canonicalize()?;
        let rustc = Compiler::rustc().map(|rustc| rustc.path).ok();
        let others = ["g++", "clang++", "cc"].into_iter().flat_map(which::which);
        let mut readable = sandbox::system_paths(&Vec::from_iter(others.chain(rustc.clone())));
        readable.push(std::env::current_exe()?);

        let provided = settings.provided.iter().map(|path| {
            (path.canonicalize()).with_context(|| format!("cannot read {}", path.display()))
        });
        let provided: Vec<PathBuf> = provided.collect::<Result<_>>()?;
        let cache = settings::cache_folder();
        let secrets = secrets.iter().copied().chain([root.as_path(), &cache]);
        for secret in secrets.flat_map(Path::canonicalize) {
            let mut open = provided
                .iter()
                .chain(readable.iter().filter(|_| settings.is_confined));
            if let Some(folder) = open.find(|folder| secret.starts_with(folder)) {
                bail!(
                    "every submission could read {}, since it is given {}. Move it.",
                    secret.display(),
                    folder.display()
                );
            }
        }
        readable.push(root.join("cache"));
        fs::create_dir(root.join("cache"))?;

        // rustup's proxies need the user's home folder, so the toolchain itself comes first.
        let path = std::env::var_os("PATH").unwrap_or_default();
        let toolchain = rustc.as_deref().and_then(Path::parent).map(Path::to_owned);
        Ok(Self {
            settings,
            stop,
            _root: temporary,
            root,
            readable,
            search_path: std::env::join_paths(
                toolchain.into_iter().chain(std::env::split_paths(&path)),
            )?,
            receipt: uuid::Uuid::new_v4().simple().to_string(),
        })
    }

    /// Copies what Rust cells link. The user's cache itself may hold solutions.
    pub fn provide_runtime(&self) -> Result<()> {
        let copying = Cache::user()?.copying_to(self.root.join("cache"));
        Ok(crate::rust::prebuild(&copying, &Cancel::default())?)
    }

    /// Marks every shared entry as in use. Else a submission could lock one against the others.
    pub fn seal(&self) -> Result<Vec<File>> {
        let mut locks = Vec::new();
        for entry in fs::read_dir(self.root.join("cache/data"))
            .into_iter()
            .flatten()
        {
            let folder = File::open(entry?.path())?;
            folder.lock_shared()?;
            locks.push(folder);
        }
        Ok(locks)
    }

    /// Runs `steps` until one that counts goes wrong. An error is the machine's, and not the code's.
    pub fn run(
        &self,
        steps: &[Step],
        limit: impl Fn(&Step) -> Duration,
        caching: Caching,
    ) -> Result<Run> {
        let mut sandbox = self.start(caching).context("cannot start a sandbox")?;
        sandbox.socket.set_read_timeout(Some(LOOK_INTERVAL))?;
        let socket = sandbox.socket.try_clone()?;
        let mut reader = BufReader::new(&socket);
        let mut run = Run::default();
        for step in steps {
            let (start, limit) = (Instant::now(), limit(step));
            let request = Request {
                source: step.source.clone(),
                receipt: self.receipt.clone(),
            };
            socket.set_write_timeout(Some(limit))?;
            // If the other side has gone, the read says so.
            let _ = (&socket).write_all(&serde_json::to_vec(&request)?);
            let line = self.read_line(&mut reader, start + limit)?;
            let Ok(reply) = serde_json::from_slice::<Reply>(&line) else {
                let late = format!(
                    "It was stopped at the time limit of {:.1} s.",
                    limit.as_secs_f64()
                );
                run.stopped = Some(sandbox.end().unwrap_or(late));
                break;
            };
            let ends = step.purpose.counts() && reply.failure.is_some();
            run.replies.push((reply, start.elapsed()));
            if ends {
                break;
            }
        }
        Ok(run)
    }

    /// As much of a line as has come by `deadline`.
    fn read_line(&self, reader: &mut impl BufRead, deadline: Instant) -> Result<Vec<u8>> {
        let (mut line, mut reader) = (Vec::new(), reader.take(REPLY_BYTES));
        while Instant::now() < deadline {
            ensure!(
                self.stop.signal().is_none(),
                "interrupted; nothing was written"
            );
            match reader.read_until(b'\n', &mut line) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                _ => break,
            }
        }
        Ok(line)
    }

    fn start(&self, caching: Caching) -> Result<Sandbox> {
        let folder = tempfile::tempdir_in(&self.root)?.keep();
        let [work, home] = ["work", "home"].map(|name| folder.join(name));
        fs::create_dir(&work)?;
        fs::create_dir(&home)?;
        for path in &self.settings.provided {
            copy_into(path, &work)?;
        }
        let shared = self.root.join("cache");
        let (cache, writable) = match caching {
            Caching::Shared => (shared.clone(), vec![shared.clone()]),
            Caching::Private => (folder.join("cache"), Vec::new()),
        };
        let policy = Policy {
            folder,
            readable: self.readable.clone(),
            writable,
            memory_megabytes: self.settings.memory_megabytes,
            is_confined: self.settings.is_confined,
        };
        Sandbox::start(&policy, worker::SUBCOMMAND, |command| {
            if policy.is_confined {
                command.env_clear().env("HOME", &home);
            }
            (command.current_dir(work))
                .env("PATH", &self.search_path)
                .env("TMPDIR", &home)
                .env(settings::CACHE_VARIABLE, cache)
                .env(PREBUILT_VARIABLE, shared)
                .env(settings::QUICK_VARIABLE, "1");
        })
    }
}

/// Copies a file, or a folder with the files in it. Links inside a folder are left out.
fn copy_into(path: &Path, folder: &Path) -> Result<()> {
    let name = path
        .file_name()
        .with_context(|| format!("{} has no name", path.display()))?;
    for entry in walkdir::WalkDir::new(path) {
        let entry = entry?;
        let mut copy = folder.join(name);
        copy.extend(entry.path().strip_prefix(path)?);
        if entry.path().is_dir() && (entry.depth() == 0 || !entry.path_is_symlink()) {
            fs::create_dir_all(copy)?;
        } else if entry.depth() == 0 || entry.file_type().is_file() {
            fs::copy(entry.path(), copy)?;
        }
    }
    Ok(())
}
