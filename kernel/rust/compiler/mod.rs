//! A program to a library, and what rustc says of it. All that relies on rustc's wording, its debug
//! information or a `-Z` option is in this folder.

mod canary;
mod contents;
pub mod diagnostics;
mod libraries;
mod repairs;
mod statics;

pub use diagnostics::Diagnostic;
pub use libraries::Runtime;
pub use repairs::Repairs;

use super::plan::{CRATE_NAME, Contents, MAIN_FILE, Program, Tools};
use dispatch_lab::toolchain::{Built, Compilation, Workspace};
use dispatch_lab::{Error, Result};
use libraries::Chain;
use std::collections::BTreeMap;
use std::path::Path;

/// Compiles cells with one rustc.
pub struct Compiler {
    pub runtime: Runtime,
    chain: Chain,
}

pub struct Compiled {
    /// `None` if there were errors.
    pub library: Option<Library>,
    pub diagnostics: Vec<Diagnostic>,
    /// What rustc printed besides.
    pub other_output: String,
}

pub struct Library {
    pub built: Built,
    pub contents: Contents,
}

impl Compiler {
    /// Builds what cells link to, and makes sure that rustc says what the kernel relies on.
    pub fn new(workspace: &Workspace) -> Result<Self> {
        let compiler = Self {
            runtime: Runtime::build(workspace)?,
            chain: Chain::default(),
        };
        canary::check(&compiler, workspace)?;
        Ok(compiler)
    }

    /// Catches up with the workspace's dependencies, and describes what cells are now built with.
    pub fn tools(&mut self, workspace: &Workspace) -> Result<Tools> {
        self.chain.update(workspace)?;
        let settings = workspace.settings();
        let variables = settings
            .environment
            .iter()
            .chain(&settings.build_environment);
        Ok(Tools {
            flags: [
                vec![self.runtime.rustc.version.clone()],
                settings.rust_flags(),
            ]
            .concat(),
            variables: variables
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect(),
            crates: self.chain.crates(workspace),
            libraries: self.chain.names(),
        })
    }

    pub fn compile(&self, program: &Program, workspace: &Workspace) -> Result<Compiled> {
        let files = program.files.iter();
        let result = workspace.compile_crate(&Compilation {
            files: files
                .map(|(name, file)| (name.as_str(), file.text.as_str()))
                .collect(),
            root: MAIN_FILE,
            reads_files: program.reads_files,
            arguments: self.arguments(program, workspace),
            environment: &[("RUSTC_BOOTSTRAP", "1")],
            output: if program.has_entry {
                ("link", "cell.so")
            } else {
                ("metadata", "cell.rmeta")
            },
            is_one_of_many: true,
            recurs: diagnostics::are_about_the_text,
        });
        let (built, output) = match result {
            Ok(built) => (Some(built.clone()), built.warnings().to_owned()),
            Err(Error::Compile(output)) => (None, output),
            Err(error) => return Err(error),
        };
        let library = built.map(|built| -> Result<Library> {
            let is_described = program.has_entry && program.has_debug_info;
            let contents = is_described.then(|| contents::read(&built.path, &program.described));
            Ok(Library {
                contents: contents.transpose()?.unwrap_or_default(),
                built,
            })
        });
        let (diagnostics, other_output) = diagnostics::parse(&output);
        Ok(Compiled {
            library: library.transpose()?,
            diagnostics,
            other_output,
        })
    }

    fn arguments(&self, program: &Program, workspace: &Workspace) -> Vec<String> {
        let mut arguments = workspace.settings().rust_flags();
        let mut add = |flags: &str| arguments.extend(flags.split_whitespace().map(String::from));
        add(&format!(
            "--crate-name={CRATE_NAME} --edition=2024 -Cprefer-dynamic -Csymbol-mangling-version=v0"
        ));
        add(&format!("-Cmetadata={}", program.generation));
        // The kernel learns the types of variables from warnings, and needs them in full. That takes
        // unstable options; the cell itself gets no features that its toolchain would refuse.
        add("--error-format=json --force-warn=unused_results");
        add("-Ztrim-diagnostic-paths=no -Zwrite-long-types-to-disk=no");
        if !self.runtime.rustc.version.contains("nightly")
            && std::env::var_os("RUSTC_BOOTSTRAP").is_none()
        {
            add("-Zallow-features=");
        }
        // One unit is quickest for a small cell, and has one copy of each table. A plot is so much code
        // that rustc's own choice of several units, on every core, is quicker.
        if !program.draws_a_plot {
            add("-Ccodegen-units=1");
        }
        if program.limits_unsafe_code {
            // Generated code needs it.
            add("--force-warn=unsafe_code");
        }
        if program.has_debug_info {
            add("-Cdebuginfo=2 -Cstrip=none -Csplit-debuginfo=off");
        }
        add(if program.may_have_statics && program.has_entry {
            statics::FLAGS
        } else {
            "--crate-type=cdylib"
        });
        arguments.extend(self.runtime.rustc_arguments(workspace));
        arguments.extend(self.chain.rustc_arguments());
        arguments
    }
}

impl Library {
    /// Copies the library to `destination`, with its statics tied to the session's. `numbers` has
    /// the number of each by its symbol, and those up to `last_known` live in older libraries.
    pub fn install(
        &self,
        destination: &Path,
        numbers: &BTreeMap<String, usize>,
        last_known: usize,
    ) -> Result<()> {
        let mut bytes = std::fs::read(&self.built.path)?;
        statics::share(&mut bytes, numbers, last_known)?;
        let folder = destination.parent().unwrap_or(destination);
        std::fs::write(destination, bytes).map_err(|cause| Error::unwritable(folder, &cause))
    }
}
