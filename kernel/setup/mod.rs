//! Getting a machine ready: registering the kernel, starting JupyterLab and checking the tools.

mod doctor;
mod install;
mod kernelspec;
mod lab;

use crate::notebook::Stop;
use anyhow::Result;
use dispatch_lab::process::Cancel;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Register the kernel, put the course in a folder and start JupyterLab there
    Lab(lab::Arguments),
    /// Register the kernel with Jupyter and build what its cells need
    Install(Place),
    /// Remove the kernel from Jupyter
    Uninstall(Place),
    /// Check compilers, Jupyter, the browser, the timer and machine noise
    Doctor,
}

#[derive(clap::Args)]
pub struct Place {
    /// Use DIR/share/jupyter/kernels, for everyone who can read DIR [default: this user's Jupyter]
    #[arg(long, value_name = "DIR")]
    prefix: Option<PathBuf>,
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Lab(arguments) => match interruptible(|cancel| arguments.run(cancel))? {},
            Self::Install(Place { prefix }) => {
                interruptible(|cancel| install::install(prefix.as_deref(), cancel))?;
            }
            Self::Uninstall(Place { prefix }) => install::uninstall(prefix.as_deref())?,
            Self::Doctor => return Ok(doctor::run()),
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// cargo and pip run in process groups of their own, which Ctrl-C does not reach by itself.
fn interruptible<T>(work: impl FnOnce(&Cancel) -> Result<T>) -> Result<T> {
    let cancel = Cancel::default();
    let (result, _) = Stop::on_signals()?.watch(&cancel, None, || work(&cancel));
    cancel.check()?;
    result
}
