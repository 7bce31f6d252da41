//! Running cargo so that the user's configuration can say where crates come from, but not how they
//! are compiled.

use super::cache::SharedFolder;
use super::{BuildSettings, Cache, Compiler, Key};
use crate::process::{Cancel, Group};
use crate::{Error, Result};
use cargo_metadata::{Message, Metadata};
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// One target folder, which is this process's alone until the value is dropped.
pub(super) struct Cargo<'a> {
    rustc: &'a Compiler,
    settings: &'a BuildSettings,
    flags: Vec<String>,
    cancel: &'a Cancel,
    pub folder: SharedFolder,
    _turn: std::fs::File,
}

impl<'a> Cargo<'a> {
    /// Waits for whoever else is building with the same compiler and settings.
    pub fn new(
        cache: &Cache,
        rustc: &'a Compiler,
        settings: &'a BuildSettings,
        more_flags: &[String],
        cancel: &'a Cancel,
    ) -> Result<Self> {
        let flags = [&settings.rust_flags(), more_flags].concat();
        let key = Key::new("cargo").with(&rustc.version).with_all(&flags);
        let folder = cache.shared_folder(&settings.extend(key))?;
        let turn = std::fs::File::create(folder.path.join("turn"))?;
        while turn.try_lock().is_err() {
            cancel.check()?;
            std::thread::sleep(crate::process::POLL_INTERVAL);
        }
        Ok(Self {
            rustc,
            settings,
            flags,
            cancel,
            folder,
            _turn: turn,
        })
    }

    /// Where the crates for the target go, apart from build scripts and procedural macros.
    pub fn output_folder(&self) -> Result<PathBuf> {
        let target = self.folder.path.join("target");
        Ok(target.join(self.rustc.host()?).join("release"))
    }

    /// Builds `package`, and tells `progress` the name of each crate that was compiled.
    pub fn build(
        &self,
        package: &Path,
        is_offline: bool,
        progress: &mut dyn FnMut(&str),
    ) -> Result<Vec<Message>> {
        let mut command = self.command("build", package, is_offline);
        command.args(["--release", "--message-format=json-render-diagnostics"]);
        command.arg("--target").arg(self.rustc.host()?);
        let (level, checks) = (&self.settings.opt_level, self.settings.checks);
        let level = level
            .parse::<u8>()
            .map_or(format!("{level:?}"), |n| n.to_string());
        let profile = format!(
            "opt-level={level} debug-assertions={checks} overflow-checks={checks} \
             panic='unwind' lto=false debug=false codegen-units=16"
        );
        for setting in profile.split(' ') {
            command.arg(format!("--config=profile.release.{setting}"));
        }
        let mut messages = Vec::new();
        self.run(command, |output| {
            for message in Message::parse_stream(BufReader::new(output)).flatten() {
                if let Message::CompilerArtifact(artifact) = &message
                    && !artifact.fresh
                    && !artifact.target.is_custom_build()
                    && artifact.manifest_path != package.join("Cargo.toml")
                {
                    progress(&artifact.target.name);
                }
                messages.push(message);
            }
        })?;
        Ok(messages)
    }

    /// The graph of a package that has been built.
    pub fn metadata(&self, package: &Path) -> Result<Metadata> {
        let mut command = self.command("metadata", package, true);
        command.args(["--format-version=1", "--filter-platform"]);
        command.arg(self.rustc.host()?);
        let metadata = self.run(command, |output| {
            serde_json::from_reader(BufReader::new(output))
        })?;
        Ok(metadata.map_err(io::Error::from)?)
    }

    fn command(&self, verb: &str, package: &Path, is_offline: bool) -> Command {
        let beside_rustc = self.rustc.path.with_file_name("cargo");
        let mut command = Command::new(if beside_rustc.exists() {
            beside_rustc
        } else {
            "cargo".into()
        });
        command.args([verb, "--quiet"]).current_dir(package);
        command.args(is_offline.then_some("--offline"));
        // rustc gets these after a profile's flags, so one package's own profile changes nothing.
        let checks = if self.settings.checks { "on" } else { "off" };
        // The bitcode is for a file that asks for `-Clto`.
        let usual = [
            format!("-Coverflow-checks={checks}"),
            "-Cembed-bitcode=yes".into(),
        ];
        let flags = [&usual, &self.flags[..]].concat();
        let target = self.folder.path.join("target");
        command
            .envs(self.settings.variables())
            .env("RUSTC", &self.rustc.path)
            .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
            .env("CARGO_TARGET_DIR", &target)
            .env("CARGO_BUILD_BUILD_DIR", &target)
            .env("CARGO_INCREMENTAL", "0");
        command
    }

    fn run<T>(&self, mut command: Command, read: impl FnOnce(io::PipeReader) -> T) -> Result<T> {
        let ((output, its_end), mut errors) = (io::pipe()?, tempfile::tempfile()?);
        command.stdin(Stdio::null()).stdout(its_end);
        let mut cargo = Group::spawn(command.stderr(errors.try_clone()?))?;
        drop(command);
        let (result, status) = std::thread::scope(|scope| {
            let waiter = scope.spawn(|| self.cancel.wait(&mut cargo));
            (read(output), waiter.join().expect("waiting does not panic"))
        });
        if status?.success() {
            return Ok(result);
        }
        let mut text = Vec::new();
        errors.rewind()?;
        errors.read_to_end(&mut text)?;
        Err(Error::Compile(String::from_utf8_lossy(&text).trim().into()))
    }
}

/// The libraries among the files that cargo made.
pub(super) fn libraries(message: &Message) -> impl Iterator<Item = &Path> {
    let files = match message {
        Message::CompilerArtifact(artifact) => &artifact.filenames[..],
        _ => &[],
    };
    (files.iter())
        .filter(|path| matches!(path.extension(), Some("rlib" | "so")))
        .map(|path| path.as_std_path())
}
