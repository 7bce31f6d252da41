//! The one value that says how code is built.

use super::{Compiler, Key};
use crate::process::Cancel;
use crate::{Error, Result};
use std::collections::BTreeMap;
use std::process::Command;

/// How a [`Workspace`](super::Workspace) builds. Nothing in cargo's configuration overrides it.
#[derive(Clone, Debug, PartialEq)]
pub struct BuildSettings {
    /// A toolchain of rustup's, if not the default one.
    pub toolchain: Option<String>,
    /// rustc's `opt-level`.
    pub opt_level: String,
    /// Whether Rust has overflow checks and debug assertions.
    pub checks: bool,
    /// The linker of Rust code, as `-fuse-ld` names it, if not rustc's choice.
    pub linker: Option<String>,
    /// Variables for programs and for compilers.
    pub environment: BTreeMap<String, String>,
    /// Variables for compilers alone. `RUSTFLAGS` counts for all Rust code.
    pub build_environment: BTreeMap<String, String>,
    /// The crates that Rust code can use, each with what follows its `=` in a `Cargo.toml`.
    pub dependencies: BTreeMap<String, String>,
    /// Whether cargo must do without the network.
    pub offline: bool,
}

impl Default for BuildSettings {
    /// What `cargo build --release` does.
    fn default() -> Self {
        Self {
            toolchain: None,
            opt_level: "3".into(),
            checks: false,
            linker: None,
            environment: BTreeMap::new(),
            build_environment: BTreeMap::new(),
            dependencies: BTreeMap::new(),
            offline: false,
        }
    }
}

impl BuildSettings {
    /// The flags of every run of rustc.
    pub fn rust_flags(&self) -> Vec<String> {
        let checks = if self.checks { "on" } else { "off" };
        let mut flags = vec![
            format!("-Copt-level={}", self.opt_level),
            format!("-Cdebug-assertions={checks}"),
        ];
        flags.extend((self.linker.iter()).map(|name| format!("-Clink-arg=-fuse-ld={name}")));
        let more = self
            .variables()
            .filter(|(name, _)| *name == "RUSTFLAGS")
            .last();
        flags.extend(
            more.into_iter()
                .flat_map(|(_, text)| text.split_whitespace().map(String::from)),
        );
        flags
    }

    /// What compilers find in their environment. Of two with one name, the later counts.
    pub(super) fn variables(&self) -> impl Iterator<Item = (&String, &String)> {
        self.environment.iter().chain(&self.build_environment)
    }

    /// `key`, made to depend on [`variables`](Self::variables).
    pub(super) fn extend(&self, key: Key) -> Key {
        key.with_all(self.variables().flat_map(|(name, value)| [name, value]))
    }

    /// The rustc of the chosen toolchain, or `None` for the default one.
    pub(super) fn find_rustc(&self, cancel: &Cancel) -> Result<Option<Compiler>> {
        let Some(name) = &self.toolchain else {
            return Ok(None);
        };
        let mut rustup = Command::new("rustup");
        rustup.env("RUSTUP_AUTO_INSTALL", "0");
        let output = cancel.output(rustup.args(["which", "--toolchain", name, "rustc"]))?;
        if !output.status.success() {
            return Err(Error::Message(format!(
                "rustup has no toolchain `{name}`. `rustup toolchain install {name}` fetches it."
            )));
        }
        Compiler::find(String::from_utf8_lossy(&output.stdout).trim_end()).map(Some)
    }
}
