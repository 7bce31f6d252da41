//! The shared libraries that cells link to: the runtime, and the user's dependencies.
//!
//! Linking them dynamically makes a cell quick to link, and gives their statics one home.

use super::evcxr::Toolset;
use dispatch_lab::process::Cancel;
use dispatch_lab::toolchain::{Cache, Companion, Compiler, Entry, Key, Made};
use dispatch_lab::{Error, Result};
use include_dir::Dir;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

static SOURCES: Dir = include_dir::include_dir!("$CARGO_MANIFEST_DIR/kernel/rust/runtime");
const LIBRARY: &str = "libdispatch_runtime.so";
const PROGRAM: &str = "dispatch-lab-runner";

/// The `runtime` folder and its program, compiled for one rustc.
pub struct Runtime {
    pub rustc: Compiler,
    companion: Companion,
    entry: Entry,
}

/// The user's dependencies as a chain of shared libraries, each holding what the ones before lack.
#[derive(Default)]
pub struct Dependencies {
    made: usize,
    newest: Option<String>,
}

impl Runtime {
    pub fn is_cached(cache: &Cache, rustc: &Compiler) -> bool {
        Companion::cached(cache, rustc)
            .is_some_and(|companion| cache.get(&key(rustc, &companion)).is_some())
    }

    pub fn build(cache: &Cache, rustc: Compiler, cancel: &Cancel) -> Result<Self> {
        let companion = Companion::build(cache, &rustc, cancel)?;
        let entry = cache.get_or_make(&key(&rustc, &companion), |folder| {
            SOURCES.extract(folder)?;
            std::fs::write(
                folder.join("main.rs"),
                "fn main() -> std::io::Result<()> { dispatch_runtime::serve() }",
            )?;
            let standard_library = rustc.host_folder()?.join("lib");
            let compile = |arguments: &[&str]| {
                let mut command = rustc.command();
                command.current_dir(folder).args(arguments);
                command.args([
                    "--edition=2024",
                    "-O",
                    "-Cprefer-dynamic",
                    "-Cstrip=debuginfo",
                ]);
                command.args(companion.rustc_arguments());
                command.args(
                    ["libc", "serde", "serde_json"]
                        .iter()
                        .filter_map(|name| companion.dependency_argument(name)),
                );
                command
                    .args(search_path("$ORIGIN".as_ref()))
                    .args(search_path(&standard_library));
                run(&mut command, cancel)
            };
            compile(&["cell.rs", "--crate-name=dispatch_cell", "--crate-type=rlib"])?;
            compile(&[
                "mod.rs",
                "--crate-name=dispatch_runtime",
                "--crate-type=dylib",
            ])?;
            compile(&[
                "main.rs",
                "-o",
                PROGRAM,
                &format!("--extern=dispatch_runtime={LIBRARY}"),
            ])?;
            Ok(Made::default())
        })?;
        Ok(Self {
            rustc,
            companion,
            entry,
        })
    }

    pub fn runner(&self) -> Command {
        Command::new(self.entry.folder().join(PROGRAM))
    }

    /// What a cell needs to find the runtime, `dispatch_lab` and, unless it has its own, `plotters`.
    pub fn rustc_arguments(&self, toolset: &Toolset) -> Vec<OsString> {
        let mut arguments = self.companion.rustc_arguments();
        if !toolset.dependencies.contains_key("plotters") {
            arguments.extend(self.companion.dependency_argument("plotters"));
        }
        for (name, file) in [
            ("dispatch_cell", "libdispatch_cell.rlib"),
            ("dispatch_runtime", LIBRARY),
        ] {
            arguments.push(
                format!(
                    "--extern={name}={}",
                    self.entry.folder().join(file).display()
                )
                .into(),
            );
        }
        arguments.extend(search_path("$ORIGIN".as_ref()));
        arguments
    }
}

impl Dependencies {
    /// Links the dependencies of `toolset` into `folder`. If they are `only_added` to, the crates of
    /// the earlier libraries stay where they are, and so keep their statics.
    pub fn update(
        &mut self,
        toolset: &Toolset,
        only_added: bool,
        folder: &Path,
        cancel: &Cancel,
    ) -> Result<()> {
        if toolset.dependencies.is_empty() {
            self.newest = None;
            return Ok(());
        }
        self.made += 1;
        let name = format!("notebook_dependencies_{}", self.made);
        let crates = toolset
            .dependencies
            .keys()
            .chain(self.newest.iter().filter(|_| only_added));
        let source: String = crates
            .map(|name| format!("pub extern crate r#{name} as _;\n"))
            .collect();
        let file = PathBuf::from(&name).with_extension("rs");
        std::fs::write(folder.join(&file), source)?;
        let mut command = toolset.command();
        command
            .current_dir(folder)
            .arg(file)
            .args(["--crate-type=dylib", "-L.", "-Awarnings"]);
        run(command.args(search_path("$ORIGIN".as_ref())), cancel)?;
        self.newest = Some(name);
        Ok(())
    }

    /// The crate that a cell names to get them all.
    pub fn crate_name(&self) -> Option<&str> {
        self.newest.as_deref()
    }
}

fn key(rustc: &Compiler, companion: &Companion) -> Key {
    Key::new("runtime")
        .with(rustc.path.as_os_str().as_encoded_bytes())
        .with(companion.checksum())
        .with_all(SOURCES.files().map(|file| file.contents()))
}

fn search_path(folder: &Path) -> [OsString; 2] {
    [
        "-Clink-arg=-Xlinker".into(),
        format!("-Clink-arg=-rpath={}", folder.display()).into(),
    ]
}

fn run(command: &mut Command, cancel: &Cancel) -> Result<()> {
    let output = cancel.output(command)?;
    match output.status.success() {
        true => Ok(()),
        false => Err(Error::Link(
            String::from_utf8_lossy(&output.stderr).into_owned(),
        )),
    }
}
