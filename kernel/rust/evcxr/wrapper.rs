//! What cargo calls in the place of rustc.

use super::{COMPILED_FILE, DIAGNOSTICS_FILE, TOOLSET_FILE};
use anyhow::Context;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::SystemTime;

const EVCXR_CRATE: &str = "ctx";
const EVCXR_LIBRARY: &str = "libctx.so";

/// The compiler, flags and dependencies that evcxr's settings come to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Toolset {
    pub rustc: PathBuf,
    pub flags: Vec<String>,
    search_paths: Vec<String>,
    /// As cargo passes it, so with `:build_env`.
    environment: Vec<(OsString, OsString)>,
    /// Each dependency's library by its name in Rust, with the time at which it was built.
    pub dependencies: BTreeMap<String, (PathBuf, SystemTime)>,
}

impl Toolset {
    /// Whether values made with one are still good with the other, whatever their flags.
    pub fn is_compatible(&self, other: &Self) -> bool {
        self.rustc == other.rustc && self.dependencies == other.dependencies
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.rustc);
        command.envs(self.environment.iter().cloned());
        command.args(&self.flags).args(self.dependency_arguments());
        command
    }

    /// A command for compiling a cell.
    pub fn cell_command(&self) -> Command {
        let mut rustc = self.command();
        // The kernel learns the types of variables from warnings, and needs them in full. That takes
        // unstable options; the cell itself gets no features that its toolchain would refuse.
        rustc.args([
            "-Ztrim-diagnostic-paths=no",
            "-Zwrite-long-types-to-disk=no",
        ]);
        if !self.rustc.to_string_lossy().contains("nightly")
            && std::env::var_os("RUSTC_BOOTSTRAP").is_none()
        {
            rustc.arg("-Zallow-features=");
        }
        rustc.env("RUSTC_BOOTSTRAP", "1");
        rustc
    }

    /// What rustc needs to find the dependencies.
    pub fn dependency_arguments(&self) -> Vec<String> {
        let libraries = self
            .dependencies
            .iter()
            .map(|(name, (library, _))| format!("--extern={name}={}", library.display()));
        self.search_paths.iter().cloned().chain(libraries).collect()
    }
}

pub fn compile(folder: &Path) -> anyhow::Result<ExitCode> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let Some(out) = value_of("--out-dir", &arguments)
        .filter(|_| value_of("--crate-name", &arguments) == Some(EVCXR_CRATE))
    else {
        return pass_on(&arguments);
    };
    let library = Path::new(out).join(EVCXR_LIBRARY);
    let toolset = read_toolset(&arguments)?;
    fs::write(folder.join(TOOLSET_FILE), serde_json::to_vec(&toolset)?)?;
    // The kernel started rustc when it asked for this build; that file is locked until rustc ends.
    if let Ok(diagnostics) = File::open(folder.join(DIAGNOSTICS_FILE)) {
        diagnostics.lock_shared()?;
    }
    // evcxr never sees a failure, or it would try repairs of its own and compile again.
    if fs::rename(folder.join(COMPILED_FILE), &library).is_err() {
        File::create(library)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Leaves cargo content without compiling: the analyser only reads sources.
pub fn pretend(_: &Path) -> anyhow::Result<ExitCode> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (Some(out), Some(name)) = (
        value_of("--out-dir", &arguments),
        value_of("--crate-name", &arguments),
    ) else {
        return pass_on(&arguments);
    };
    let suffix = arguments
        .iter()
        .find_map(|argument| argument.strip_prefix("extra-filename="))
        .unwrap_or("");
    let files = [".so", ".rlib", ".rmeta"].map(|ending| format!("lib{name}{suffix}{ending}"));
    for file in files.into_iter().chain([format!("{name}{suffix}")]) {
        let path = Path::new(out).join(file);
        // cargo runs build scripts.
        fs::write(&path, "#!/bin/sh\n")?;
        fs::set_permissions(path, fs::Permissions::from_mode(0o700))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn pass_on(arguments: &[String]) -> anyhow::Result<ExitCode> {
    let (rustc, rest) = arguments.split_first().context("cargo named no compiler")?;
    Err(Command::new(rustc).args(rest).exec().into())
}

fn value_of<'a>(option: &str, arguments: &'a [String]) -> Option<&'a str> {
    arguments
        .windows(2)
        .find(|pair| pair[0] == option)
        .map(|pair| pair[1].as_str())
}

/// Sorts cargo's command line into what describes the tools and what describes evcxr's own crate.
fn read_toolset(arguments: &[String]) -> anyhow::Result<Toolset> {
    // Without cargo's `metadata`, a type's identity depends on nothing but its name.
    const OWN_SETTINGS: [&str; 5] = [
        "metadata=",
        "extra-filename=",
        "incremental=",
        "codegen-units=",
        "rpath",
    ];
    let mut words = arguments.iter();
    let mut toolset = Toolset {
        rustc: words.next().context("cargo named no compiler")?.into(),
        environment: std::env::vars_os()
            .filter(|(name, _)| name != "CARGO_MAKEFLAGS")
            .collect(),
        ..Toolset::default()
    };
    while let Some(word) = words.next() {
        let mut value = || {
            words
                .next()
                .with_context(|| format!("cargo gave {word} no value"))
        };
        match word.as_str() {
            "--crate-name" | "--crate-type" | "--out-dir" | "--check-cfg" => drop(value()?),
            "-L" => toolset.search_paths.push(format!("-L{}", value()?)),
            "--extern" => {
                let (name, library) = value()?
                    .split_once('=')
                    .context("a dependency has no path")?;
                let built = fs::metadata(library)?.modified()?;
                toolset
                    .dependencies
                    .insert(name.into(), (library.into(), built));
            }
            "-C" => {
                let setting = value()?;
                if !OWN_SETTINGS.iter().any(|own| setting.starts_with(own)) {
                    toolset.flags.push(format!("-C{setting}"));
                }
            }
            _ if ["src/lib.rs", "--emit=", "--json=", "--error-format="]
                .iter()
                .any(|own| word.starts_with(own)) => {}
            _ => toolset.flags.push(word.clone()),
        }
    }
    Ok(toolset)
}
