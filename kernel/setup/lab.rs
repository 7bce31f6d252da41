//! `lab`: from nothing to the course, open in JupyterLab.

use super::install::install;
use super::kernelspec::data_home;
use crate::notebook::{COURSE, Edition, Notebook, is_notebook};
use anyhow::{Context, Result, ensure};
use dispatch_lab::process::Cancel;
use std::convert::Infallible;
use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

const REQUIREMENT: &str = "jupyterlab>=4,<5";

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder for the course; files that are already there are never replaced
    #[arg(value_name = "DIR", default_value = "dispatch-course")]
    #[arg(default_value_if("edition", "solution", "dispatch-course-solution"))]
    folder: PathBuf,
    /// Who the copy is for; the lecturer's goes to `dispatch-course-solution` by default
    #[arg(long, value_enum, default_value_t = Edition::Student)]
    edition: Edition,
    /// Arguments for JupyterLab, such as `-- --no-browser --port 9000`
    #[arg(last = true, value_name = "JUPYTER_ARGUMENT")]
    jupyter_arguments: Vec<OsString>,
}

/// A JupyterLab that starts.
pub struct JupyterLab {
    pub program: PathBuf,
    pub version: String,
}

impl Arguments {
    /// Unless it fails, this process becomes JupyterLab.
    pub fn run(self, cancel: &Cancel) -> Result<Infallible> {
        let new_files = copy_course(&self.folder, self.edition)
            .with_context(|| format!("cannot put the course in {}", self.folder.display()))?;
        install(None, cancel)?;
        let lab = match JupyterLab::find()? {
            Some(lab) => lab,
            None => JupyterLab::install(cancel)?,
        };
        lab.trust(&new_files, cancel);
        cancel.check()?;

        let mut command = Command::new(&lab.program);
        if nix::unistd::geteuid().is_root() {
            eprintln!("warning: JupyterLab and every cell will run as root.");
            command.arg("--allow-root");
        }
        let folder = std::path::absolute(&self.folder)?;
        println!(
            "Starting JupyterLab {} in {}",
            lab.version,
            folder.display()
        );
        command.arg("--notebook-dir").arg(&folder);
        let error = command.args(self.jupyter_arguments).exec();
        Err(error).with_context(|| format!("cannot start {}", lab.program.display()))
    }
}

impl JupyterLab {
    /// The one on the PATH, or else the private one.
    pub fn find() -> Result<Option<Self>> {
        let private = private_environment()?.join("bin/jupyter-lab");
        let on_path = which::which("jupyter-lab");
        Ok(on_path.into_iter().chain([private]).find_map(Self::at))
    }

    /// A version manager's shim can be on the PATH with no JupyterLab behind it, so this runs it.
    fn at(program: PathBuf) -> Option<Self> {
        let output = Command::new(&program).arg("--version").output().ok()?;
        let version = String::from_utf8_lossy(&output.stdout).trim().to_owned();
        output.status.success().then_some(Self { program, version })
    }

    fn install(cancel: &Cancel) -> Result<Self> {
        let environment = private_environment()?;
        println!("Installing JupyterLab in {}", environment.display());
        let run = |command: &mut Command| {
            let output = cancel.output(command)?;
            let said = [output.stdout, output.stderr].concat();
            let said = String::from_utf8_lossy(&said);
            ensure!(output.status.success(), "{}", said.trim());
            Ok(())
        };
        let venv = ["-m", "venv", "--clear"];
        run(Command::new("python3").args(venv).arg(&environment)).context(
            "JupyterLab needs Python with its venv module \
             (on Debian or Ubuntu: `sudo apt install python3-venv`)",
        )?;
        let pip = ["-m", "pip", "install", "--quiet", REQUIREMENT];
        run(Command::new(environment.join("bin/python")).args(pip)).context(
            "pip could not install JupyterLab. Check the network, or put a `jupyter-lab` on the PATH",
        )?;
        Self::at(environment.join("bin/jupyter-lab"))
            .context("the new JupyterLab does not start. Put a working `jupyter-lab` on the PATH")
    }

    /// JupyterLab strips the styles from the recorded outputs of a notebook that it does not trust.
    fn trust(&self, files: &[PathBuf], cancel: &Cancel) {
        let notebooks: Vec<_> = files.iter().filter(|file| is_notebook(file)).collect();
        if !notebooks.is_empty() {
            let mut command = Command::new(self.program.with_file_name("jupyter-trust"));
            // If this fails, the notebooks still open and run.
            let _ = cancel.output(command.args(notebooks));
        }
    }
}

/// The virtual environment for a user who has no JupyterLab.
pub fn private_environment() -> Result<PathBuf> {
    Ok(data_home()?.join("dispatch-lab/jupyterlab"))
}

/// Writes the files of the course that `folder` lacks, and gives their paths.
fn copy_course(folder: &Path, edition: Edition) -> Result<Vec<PathBuf>> {
    fs::create_dir_all(folder)?;
    let mut written = Vec::new();
    for file in COURSE.files() {
        let path = std::path::absolute(folder.join(file.path()))?;
        let contents = if is_notebook(&path) && edition == Edition::Student {
            edition.to_ipynb(&Notebook::parse(file.path(), file.contents())?)?
        } else {
            file.contents().to_vec()
        };
        if fs::symlink_metadata(&path).is_err() {
            // Half a file would later be taken for the user's own edit.
            let mut draft =
                tempfile::Builder::new().make_in(folder, |it| fs::File::create_new(it))?;
            draft.write_all(&contents)?;
            draft.persist_noclobber(&path)?;
            written.push(path);
        } else if fs::read(&path).ok() != Some(contents) {
            println!(
                "Kept your {}; delete it to get a new copy.",
                file.path().display()
            );
        }
    }
    Ok(written)
}
