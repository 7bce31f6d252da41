//! Which machine a file is compiled for.

use super::{Built, Language, Source, Workspace};
use crate::{Error, Result};
use object::{Object, ObjectSection, RelocationKind, SectionKind};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

impl Workspace {
    /// The target of `source`, such as `aarch64-linux-gnu`, if this machine cannot run its code.
    pub fn foreign_target(&self, source: &Source) -> Result<Option<String>> {
        let named = source
            .flags
            .iter()
            .rev()
            .find_map(|it| it.strip_prefix("--target="));
        let target = match (named, source.language()) {
            (Some(target), _) => target.to_owned(),
            (None, Language::Rust) => return Ok(None),
            (None, Language::C | Language::Cpp | Language::Header) => {
                self.default_target(source)?
            }
        };
        let family = match target.split('-').next().unwrap_or_default() {
            "amd64" | "i386" | "i486" | "i586" | "i686" => "x86_64",
            "arm64" => "aarch64",
            other => other,
        };
        Ok((family != std::env::consts::ARCH || !target.contains("linux")).then_some(target))
    }

    /// An error unless this machine can run `source`, which is to be `treated`, as in `timed`.
    pub fn check_runs_here(&self, source: &Source, treated: &str) -> Result<()> {
        self.foreign_target(source)?.map_or(Ok(()), |target| {
            let name = source.name();
            Err(Error::Message(format!(
                "`{name}` is compiled for {target}, so it cannot be {treated} on this machine."
            )))
        })
    }

    fn default_target(&self, source: &Source) -> Result<String> {
        static KNOWN: Mutex<BTreeMap<(PathBuf, String), String>> = Mutex::new(BTreeMap::new());
        let compiler = self.compiler_of(source)?;
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (compiler.path.clone(), compiler.version.clone());
        if !known.contains_key(&key) {
            let output = self
                .cancel()
                .output(compiler.command().arg("-dumpmachine"))?;
            known.insert(
                key.clone(),
                String::from_utf8_lossy(&output.stdout).trim().to_owned(),
            );
        }
        Ok(known[&key].clone())
    }
}

impl Built {
    /// Whether it is an object whose code holds addresses, so that its program cannot be a PIE.
    pub(super) fn needs_fixed_addresses(&self) -> Result<bool> {
        let bytes = std::fs::read(&self.path)?;
        Ok(object::File::parse(&*bytes).is_ok_and(|file| {
            let code = file.sections().filter(|it| it.kind() == SectionKind::Text);
            code.flat_map(|it| it.relocations())
                .any(|(_, it)| it.kind() == RelocationKind::Absolute)
        }))
    }
}
