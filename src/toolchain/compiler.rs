//! Finding a compiler and telling one from another.

use crate::process::{Cancel, missing_program};
use crate::{Error, Result};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::SystemTime;

/// An installed compiler.
#[derive(Clone, Debug, PartialEq)]
pub struct Compiler {
    /// The program. For rustc it is the real one, not rustup's slower proxy.
    pub path: PathBuf,
    /// The first line that `--version` prints.
    pub version: String,
    modified: Option<SystemTime>,
}

impl Compiler {
    /// The compiler called `name` on the PATH, or at that path.
    pub fn find(name: &str) -> Result<Self> {
        static FOUND: Mutex<BTreeMap<String, Compiler>> = Mutex::new(BTreeMap::new());
        let mut found = FOUND
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner());
        if let Some(compiler) = found.get(name)
            && compiler.modified == modified(&compiler.path)
        {
            return Ok(compiler.clone());
        }
        let mut path = which::which(name).map_err(|_| missing_program(name))?;
        if name == "rustc" {
            path = Path::new(&first_line(&path, "--print=sysroot")?).join("bin/rustc");
        }
        let compiler = Self {
            version: first_line(&path, "--version")?,
            modified: modified(&path),
            path,
        };
        found.insert(name.to_owned(), compiler.clone());
        Ok(compiler)
    }

    /// The Rust compiler that cargo would use here.
    pub fn rustc() -> Result<Self> {
        Self::find("rustc")
    }

    /// Whether this is clang, whatever it is called.
    pub fn is_clang(&self) -> bool {
        self.version.contains("clang")
    }

    /// A command that runs this compiler, with messages in English.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.env("LC_ALL", "C");
        command
    }

    /// For rustc, the target that it runs on.
    pub(super) fn host(&self) -> Result<OsString> {
        Ok(self.host_folder()?.file_name().unwrap_or_default().into())
    }

    /// For rustc, the folder of the host's `lib/libstd-*.so` and `bin/rust-lld`.
    pub fn host_folder(&self) -> Result<PathBuf> {
        static FOUND: Mutex<BTreeMap<PathBuf, PathBuf>> = Mutex::new(BTreeMap::new());
        let mut found = FOUND
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner());
        if !found.contains_key(&self.path) {
            let mut folder = PathBuf::from(first_line(&self.path, "--print=target-libdir")?);
            folder.pop();
            found.insert(self.path.clone(), folder);
        }
        Ok(found[&self.path].clone())
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

fn first_line(program: &Path, flag: &str) -> Result<String> {
    let output = Cancel::default().output(Command::new(program).arg(flag))?;
    match String::from_utf8_lossy(&output.stdout).lines().next() {
        Some(line) if output.status.success() => Ok(line.to_owned()),
        _ => Err(Error::Message(format!(
            "`{} {flag}` failed, so it is not a working compiler. {}",
            program.display(),
            String::from_utf8_lossy(&output.stderr).trim()
        ))),
    }
}
