//! A program to a library, through evcxr.

use super::diagnostics::{self, Diagnostic};
use super::evcxr::{Build, Evcxr, Role, Toolset};
use super::libraries::{Dependencies, Runtime};
use super::program::{MAIN_FILE, Program};
use super::state::State;
use crate::interpreter::Failure;
use crate::interpreter::outlet::Outlet;
use dispatch_lab::toolchain::{Cache, Compiler};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub struct Builder {
    pub evcxr: Evcxr,
    cache: Cache,
    /// Holds sources, and the libraries, which stay so that their symbols can be read.
    folder: PathBuf,
    tools: Option<(Toolset, Runtime)>,
    dependencies: Dependencies,
    libraries_made: usize,
}

pub struct Compiled {
    /// `None` if there were errors.
    pub library: Option<PathBuf>,
    pub diagnostics: Vec<Diagnostic>,
}

/// How the tools differ from those that earlier cells were built with.
#[derive(Default)]
pub struct ToolChange {
    pub is_new_compiler: bool,
    pub changed: Vec<String>,
    pub unchanged: Vec<String>,
}

impl Builder {
    pub fn new(work: &Path, notebook_folder: &Path, cache: Cache) -> Result<Self, Failure> {
        let folder = work.join("cells");
        std::fs::create_dir_all(&folder)?;
        let mut evcxr = Evcxr::new(Role::Builder, work.join("builder"), notebook_folder)?;
        evcxr.start()?;
        Ok(Self {
            evcxr,
            cache,
            folder,
            tools: None,
            dependencies: Dependencies::default(),
            libraries_made: 0,
        })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn tools(&self) -> Option<&(Toolset, Runtime)> {
        self.tools.as_ref()
    }

    /// Catches up with the compiler and the dependencies that cargo last used.
    pub fn update_tools(&mut self, outlet: &mut Outlet) -> Result<ToolChange, Failure> {
        if self.tools.is_none() {
            // Its message names the fix, where evcxr would only fail to start.
            Compiler::rustc()?;
        }
        let new = self.evcxr.toolset(outlet)?;
        let old = match &mut self.tools {
            Some((old, _)) if old.is_compatible(&new) => {
                *old = new;
                return Ok(ToolChange::default());
            }
            tools => tools
                .as_ref()
                .map_or_else(Toolset::default, |(old, _)| old.clone()),
        };
        let names = old.dependencies.keys().cloned();
        let (unchanged, changed): (Vec<_>, Vec<_>) =
            names.partition(|name| old.dependencies.get(name) == new.dependencies.get(name));
        let rustc = Compiler::find(&new.rustc.to_string_lossy())?;
        if !Runtime::is_cached(&self.cache, &rustc) {
            outlet.note("Building the dispatch_lab crate for cells. This happens once, and takes about a minute.");
        }
        let runtime = Runtime::build(&self.cache, rustc, &outlet.cancel)?;
        let is_new_compiler = self.tools.is_some() && old.rustc != new.rustc;
        self.dependencies.update(
            &new,
            changed.is_empty() && !is_new_compiler,
            &self.folder,
            &outlet.cancel,
        )?;
        self.tools = Some((new, runtime));
        Ok(ToolChange {
            is_new_compiler,
            changed,
            unchanged,
        })
    }

    /// `None` if the tools have changed, so that the program may be out of date.
    pub fn compile(
        &mut self,
        program: &Program,
        state: &State,
        link: bool,
        outlet: &mut Outlet,
    ) -> Result<Option<Compiled>, Failure> {
        let Some((toolset, runtime)) = &self.tools else {
            return Ok(None);
        };
        for (name, file) in &program.files {
            let mut text = file.text.clone();
            if let Some(dependencies) = self.dependencies.crate_name().filter(|_| name == MAIN_FILE)
            {
                text += &format!("\nextern crate {dependencies} as _;");
            }
            std::fs::write(self.folder.join(name), text)?;
        }
        let fixed = [
            MAIN_FILE,
            "--crate-type=cdylib",
            "--error-format=json",
            "--force-warn=unused_results",
            "-L.",
        ];
        let mut arguments: Vec<OsString> = fixed.map(OsString::from).into();
        arguments.extend(runtime.rustc_arguments(toolset));
        // One unit is quickest for a small cell, and has one copy of each table. A plot is so much code
        // that rustc's own choice of several units, on every core, is quicker.
        let mentions = |name: &str| program.names.contains(name);
        if !(mentions("plotters") || mentions(".plotters")) || mentions("Bench") {
            arguments.push("-Ccodegen-units=1".into());
        }
        // Each static that is already alive is linked to where it lives, not to this library's copy.
        let statics = program
            .definitions
            .iter()
            .flat_map(|(definition, ..)| &definition.statics);
        arguments.extend(statics.filter_map(|item| {
            let address = state.statics.get(&item.symbol)?.address;
            Some(format!("-Clink-arg=-Wl,--defsym={}={address:#x}", item.symbol).into())
        }));
        arguments.extend((!link).then(|| "--emit=metadata".into()));
        let mut rustc = toolset.cell_command();
        rustc.current_dir(&self.folder).args(arguments);
        self.libraries_made += 1;
        let library = self
            .folder
            .join(format!("libcell-{}.so", self.libraries_made));
        let build = self.evcxr.build(toolset, rustc, &library, outlet);
        for name in program.files.keys().filter(|name| *name != MAIN_FILE) {
            std::fs::remove_file(self.folder.join(name))?;
        }
        let Build::Compiled(output, succeeded) = build? else {
            return Ok(None);
        };
        let (diagnostics, other_output) = diagnostics::parse(&output);
        outlet.note(&other_output);
        Ok(Some(Compiled {
            library: succeeded.then_some(library),
            diagnostics,
        }))
    }
}
