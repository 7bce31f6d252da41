//! The folder through which Jupyter finds the kernel.

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

const NAME: &str = "dispatch-lab";

/// A kernelspec's place. It holds a copy of this program, so that it outlives any checkout.
pub struct Kernelspec {
    pub folder: PathBuf,
}

impl Kernelspec {
    /// The place under `prefix`, or this user's own.
    pub fn at(prefix: Option<&Path>) -> Result<Self> {
        let jupyter = match (prefix, variable("JUPYTER_DATA_DIR")) {
            (Some(prefix), _) => prefix.join("share/jupyter"),
            (None, Some(folder)) => folder,
            (None, None) => data_home()?.join("jupyter"),
        };
        let folder = std::path::absolute(jupyter.join("kernels").join(NAME))?;
        Ok(Self { folder })
    }

    /// The kernelspec that this user's Jupyter finds, if there is one.
    pub fn find() -> Result<Option<Self>> {
        let listed = variable("JUPYTER_PATH").unwrap_or_default();
        let mut places: Vec<Self> = std::env::split_paths(&listed)
            .filter(|folder| folder.is_dir())
            .map(|folder| folder.join("kernels").join(NAME))
            .map(|folder| Self { folder })
            .collect();
        places.push(Self::at(None)?);
        let jupyter = which::which("jupyter").unwrap_or_default();
        let environment = jupyter.ancestors().nth(2);
        for prefix in environment
            .into_iter()
            .chain(["/usr/local", "/usr"].map(Path::new))
        {
            places.push(Self::at(Some(prefix))?);
        }
        Ok(places.into_iter().find(Self::exists))
    }

    pub fn exists(&self) -> bool {
        self.folder.join("kernel.json").exists()
    }

    /// Whether its program is the one that is running.
    pub fn is_current(&self) -> Result<bool> {
        Ok(fs::read(self.folder.join(NAME)).ok() == Some(this_program()?))
    }

    /// Registers this program, to be started with `environment`.
    pub fn write(&self, environment: Map<String, Value>) -> Result<()> {
        let program = self.folder.join(NAME);
        let description = json!({
            "argv": [utf8(&program)?, "kernel", "-f", "{connection_file}"],
            "display_name": "Dispatch Lab (Rust, C++)",
            "language": "rust",
            "interrupt_mode": "message",
            "env": environment,
            "metadata": { "debugger": false },
        });
        fs::create_dir_all(&self.folder)?;
        if !self.is_current()? {
            self.replace(NAME, &this_program()?, 0o755)?;
        }
        self.replace("logo-svg.svg", include_bytes!("logo.svg"), 0o644)?;
        self.replace(
            "kernel.json",
            format!("{description:#}\n").as_bytes(),
            0o644,
        )
    }

    /// By a rename, so that Jupyter never sees half a file and running kernels keep their program.
    fn replace(&self, name: &str, contents: &[u8], mode: u32) -> Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        draft.write_all(contents)?;
        fs::set_permissions(&draft, Permissions::from_mode(mode))?;
        draft.persist(self.folder.join(name))?;
        Ok(())
    }
}

/// Where this user's programs keep their data.
pub fn data_home() -> Result<PathBuf> {
    let default = || Some(std::env::home_dir()?.join(".local/share"));
    let folder = variable("XDG_DATA_HOME").or_else(default);
    folder.context("this user has no home folder; set HOME")
}

/// `path` as a value in a kernelspec's `env`, where Jupyter gives `$` a meaning.
pub fn literal(path: &Path) -> Result<String> {
    Ok(utf8(path)?.replace('$', "$$"))
}

fn utf8(path: &Path) -> Result<&str> {
    let refusal = || format!("Jupyter cannot use {path:?}; choose a path that is valid UTF-8");
    path.to_str().with_context(refusal)
}

fn variable(name: &str) -> Option<PathBuf> {
    let value = std::env::var_os(name)?;
    (!value.is_empty()).then(|| value.into())
}

fn this_program() -> Result<Vec<u8>> {
    Ok(fs::read(std::env::current_exe()?)?)
}
