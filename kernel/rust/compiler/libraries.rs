//! The shared libraries that cells link to: the runtime, and the user's dependencies.
//!
//! Linking them dynamically makes a cell quick to link, and gives their statics one home.

use dispatch_lab::toolchain::{
    Built, Companion, Compilation, Compiler, Crate, Entry, Key, Made, Workspace,
};
use dispatch_lab::{Error, Result};
use include_dir::Dir;
use std::collections::BTreeSet;
use std::path::Path;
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

/// The user's dependencies as shared libraries, each holding crates that the ones before lack.
/// A library stays, and its crates keep their statics, for as long as none of them changes.
#[derive(Default)]
pub struct Chain {
    links: Vec<Link>,
}

struct Link {
    name: String,
    versions: BTreeSet<String>,
    /// Crates that the user can edit have links of their own, which no others depend on.
    is_local: bool,
    built: Built,
}

impl Runtime {
    pub fn is_cached(workspace: &Workspace) -> bool {
        let (cache, rustc) = (workspace.cache(), workspace.rustc());
        rustc.is_ok_and(|rustc| {
            Companion::cached(cache, &rustc)
                .is_some_and(|companion| cache.get(&key(&rustc, &companion)).is_some())
        })
    }

    pub fn build(workspace: &Workspace) -> Result<Self> {
        let (cache, rustc) = (workspace.cache(), workspace.rustc()?);
        let companion = Companion::build(cache, &rustc, workspace.cancel())?;
        let entry = cache.get_or_make(&key(&rustc, &companion), |folder| {
            SOURCES.extract(folder)?;
            let main = "fn main() -> std::io::Result<()> { dispatch_runtime::serve() }";
            std::fs::write(folder.join("main.rs"), main)?;
            let standard_library = rustc.host_folder()?.join("lib");
            let compile = |arguments: &str| {
                let mut command = rustc.command();
                command.current_dir(folder).args(arguments.split(' '));
                command.args([
                    "--edition=2024",
                    "-O",
                    "-Cprefer-dynamic",
                    "-Cstrip=debuginfo",
                ]);
                command.args(companion.rustc_arguments());
                command.args(
                    ["libc", "serde"]
                        .iter()
                        .filter_map(|name| companion.dependency_argument(name)),
                );
                command
                    .args(search_path("$ORIGIN".as_ref()))
                    .args(search_path(&standard_library));
                let output = workspace.cancel().output(&mut command)?;
                if !output.status.success() {
                    return Err(Error::Link(String::from_utf8_lossy(&output.stderr).into()));
                }
                Ok(())
            };
            compile("cell.rs --crate-name=dispatch_cell --crate-type=rlib")?;
            compile("mod.rs --crate-name=dispatch_runtime --crate-type=dylib")?;
            compile(&format!(
                "main.rs -o {PROGRAM} --extern=dispatch_runtime={LIBRARY}"
            ))?;
            Ok(Made::default())
        })?;
        Ok(Self {
            rustc,
            companion,
            entry,
        })
    }

    pub fn key(&self) -> Key {
        key(&self.rustc, &self.companion)
    }

    pub fn runner(&self) -> Command {
        Command::new(self.entry.folder().join(PROGRAM))
    }

    /// What a cell needs to find the runtime, `dispatch_lab` and, unless it has its own, `plotters`.
    pub(super) fn rustc_arguments(&self, workspace: &Workspace) -> Vec<String> {
        let mut arguments = self.companion.rustc_arguments();
        let mut aliases = workspace
            .dependencies()
            .crates()
            .iter()
            .flat_map(|it| &it.alias);
        if aliases.all(|name| name != "plotters") {
            arguments.extend(self.companion.dependency_argument("plotters"));
        }
        let folder = self.entry.folder().display();
        arguments.push(format!(
            "--extern=dispatch_cell={folder}/libdispatch_cell.rlib"
        ));
        arguments.push(format!("--extern=dispatch_runtime={folder}/{LIBRARY}"));
        arguments
    }
}

impl Chain {
    pub fn update(&mut self, workspace: &Workspace) -> Result<()> {
        let crates: Vec<&Crate> = workspace
            .dependencies()
            .crates()
            .iter()
            .filter(|it| !it.is_macro)
            .collect();
        let current: BTreeSet<&String> = crates.iter().map(|it| &it.version).collect();
        let (mut any_went, mut remote_went) = (false, false);
        self.links.retain(|link| {
            let lost_its_base = if link.is_local { any_went } else { remote_went };
            let stays = !lost_its_base && link.versions.iter().all(|it| current.contains(it));
            any_went |= !stays;
            remote_went |= !stays && !link.is_local;
            stays
        });
        for is_local in [false, true] {
            let is_new = |it: &&Crate| it.is_local == is_local && self.link_of(it).is_none();
            let new: Vec<&Crate> = crates.iter().copied().filter(is_new).collect();
            if !new.is_empty() {
                self.links.push(self.link(&new, is_local, workspace)?);
            }
        }
        Ok(())
    }

    /// Each name of each crate, with its version and its library.
    pub fn crates(&self, workspace: &Workspace) -> BTreeSet<(String, String)> {
        let crates = workspace.dependencies().crates().iter();
        let named = crates.flat_map(|it| {
            it.alias
                .iter()
                .chain([&it.name])
                .map(move |name| (name, it))
        });
        let versioned = named.map(|(name, it)| {
            let link = self.link_of(it).map_or("", |link| &link.name);
            (name.clone(), format!("{} {link}", it.version))
        });
        versioned.collect()
    }

    pub fn names(&self) -> Vec<String> {
        self.links.iter().map(|link| link.name.clone()).collect()
    }

    pub fn rustc_arguments(&self) -> Vec<String> {
        self.links.iter().flat_map(Link::rustc_arguments).collect()
    }

    fn link_of(&self, library: &Crate) -> Option<&Link> {
        self.links
            .iter()
            .find(|link| link.versions.contains(&library.version))
    }

    fn link(&self, crates: &[&Crate], is_local: bool, workspace: &Workspace) -> Result<Link> {
        let bases = self.links.iter().filter(|link| is_local || !link.is_local);
        let versions: BTreeSet<String> = crates.iter().map(|it| it.version.clone()).collect();
        let key = Key::new("link")
            .with_all(&versions)
            .with_all(bases.clone().map(|it| &it.name));
        let name = format!("__dependencies_{}", key.hex());
        let mut arguments = workspace.settings().rust_flags();
        arguments
            .extend(["--crate-type=dylib", "-Cprefer-dynamic", "-Awarnings"].map(String::from));
        arguments.push(format!("--crate-name={name}"));
        let mut source = String::new();
        for (index, library) in crates.iter().enumerate() {
            source += &format!("pub extern crate __crate_{index} as _;\n");
            arguments.push(format!(
                "--extern=__crate_{index}={}",
                library.path.display()
            ));
        }
        for base in bases {
            source += &format!("pub extern crate {} as _;\n", base.name);
            arguments.extend(base.rustc_arguments());
        }
        let built = workspace.compile_crate(&Compilation {
            files: [("lib.rs", source.as_str())].into(),
            root: "lib.rs",
            reads_files: false,
            arguments,
            environment: &[],
            output: ("link", &format!("lib{name}.so")),
            is_one_of_many: false,
            recurs: |_| false,
        })?;
        Ok(Link {
            name,
            versions,
            is_local,
            built,
        })
    }
}

impl Link {
    fn rustc_arguments(&self) -> Vec<String> {
        let (path, folder) = (&self.built.path, self.built.folder());
        let mut arguments = search_path(folder).to_vec();
        arguments.push(format!("--extern={}={}", self.name, path.display()));
        arguments.push(format!("-Ldependency={}", folder.display()));
        arguments
    }
}

fn key(rustc: &Compiler, companion: &Companion) -> Key {
    Key::new("runtime")
        .with(rustc.path.as_os_str().as_encoded_bytes())
        .with(companion.checksum())
        .with_all(SOURCES.files().map(|file| file.contents()))
}

fn search_path(folder: &Path) -> [String; 2] {
    [
        "-Clink-arg=-Xlinker".into(),
        format!("-Clink-arg=-rpath={}", folder.display()),
    ]
}
