//! Getting a machine ready: registering the kernel, starting JupyterLab and checking the tools.

mod install;
mod kernelspec;
mod lab;

pub use kernelspec::language_info;

use anyhow::Result;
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
            Self::Lab(arguments) => match arguments.run(&Default::default())? {},
            Self::Install(place) => install::install(place.prefix.as_deref(), &Default::default())?,
            Self::Uninstall(place) => install::uninstall(place.prefix.as_deref())?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
