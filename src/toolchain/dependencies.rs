//! The crates of [`BuildSettings::dependencies`], compiled.

use super::cache::{SharedFolder, Stamps};
use super::cargo::{Cargo, libraries};
use super::workspace::read_dependencies;
use super::{BuildSettings, Cache, Compiler, Entry, Key, Made};
use crate::Result;
use crate::process::Cancel;
use cargo_metadata::{Message, Metadata};
use std::fs;
use std::path::{Path, PathBuf};

const PACKAGE: &str = "notebook_dependencies";

/// Compiled crates. Their files stay as they are while any clone of this lives.
#[derive(Clone, Debug, Default)]
pub struct Dependencies {
    crates: Vec<Crate>,
    /// Where build scripts have put libraries, and the shared ones that they ask for.
    native_folders: Vec<PathBuf>,
    native_libraries: Vec<String>,
    sources: Stamps,
    lock_file: Vec<u8>,
    files: Option<(Entry, SharedFolder)>,
}

/// One compiled crate, asked for or needed by one that was.
#[derive(Clone, Debug, PartialEq)]
pub struct Crate {
    /// The name that starts its paths in debug information.
    pub name: String,
    /// The name by which code uses it, if it was asked for.
    pub alias: Option<String>,
    /// Its library.
    pub path: PathBuf,
    /// Changes whenever it is compiled again.
    pub version: String,
    /// Whether it is in a folder that the user can edit.
    pub is_local: bool,
    /// Whether it only runs in the compiler.
    pub is_macro: bool,
}

impl Dependencies {
    /// Has cargo bring the crates up to date, at the versions of `self` where it can.
    pub(super) fn update(
        &self,
        cache: &Cache,
        rustc: &Compiler,
        settings: &BuildSettings,
        cancel: &Cancel,
        progress: &mut dyn FnMut(&str),
    ) -> Result<Self> {
        if settings.dependencies.is_empty() {
            return Ok(Self::default());
        }
        let cargo = Cargo::new(cache, rustc, settings, &[], cancel)?;
        let package = self.write_package(&cargo.folder.path, settings)?;
        let messages = cargo.build(&package, settings.offline, progress)?;
        let output = cargo.output_folder()?;
        let mut built = Self {
            crates: read_crates(&messages, &cargo.metadata(&package)?, &output)?,
            lock_file: fs::read(package.join("Cargo.lock"))?,
            ..Self::default()
        };
        let mut sources = read_dependencies(&output.join(format!("lib{PACKAGE}.d")))?;
        for message in &messages {
            match message {
                Message::CompilerArtifact(artifact) => {
                    sources.push(artifact.manifest_path.clone().into());
                }
                Message::BuildScriptExecuted(script) => {
                    let folders = script
                        .linked_paths
                        .iter()
                        .map(|path| without_kind(path.as_str()));
                    built.native_folders.extend(folders.map(PathBuf::from));
                    // A static library is inside the crate that links it.
                    let names = script.linked_libs.iter().map(|name| name.as_str());
                    let shared = names.filter(|name| !name.starts_with("static"));
                    built
                        .native_libraries
                        .extend(shared.map(without_kind).map(String::from));
                }
                _ => {}
            }
        }
        sources.retain(|path| !path.starts_with(&cargo.folder.path));
        built.sources = Stamps::of(sources);

        // A copy, since another kernel's cargo may write over these.
        let versions = built.crates.iter().map(|library| &library.version);
        let entry = cache.get_or_make(&Key::new("crates").with_all(versions), |folder| {
            for Crate { path, .. } in &built.crates {
                fs::copy(path, folder.join(path.file_name().unwrap_or_default()))?;
            }
            Ok(Made::default())
        })?;
        for Crate { path, .. } in &mut built.crates {
            *path = entry.folder().join(path.file_name().unwrap_or_default());
        }
        built.files = Some((entry, cargo.folder));
        Ok(built)
    }

    /// Every crate, in the order of their files' names.
    pub fn crates(&self) -> &[Crate] {
        &self.crates
    }

    /// What rustc needs to find the crates, and a program to load their native libraries.
    pub fn rustc_arguments(&self) -> Vec<String> {
        let folder = self.files.iter().map(|(entry, _)| entry.folder().display());
        let mut arguments: Vec<String> = folder.map(|it| format!("-Ldependency={it}")).collect();
        for Crate { alias, path, .. } in &self.crates {
            arguments.extend(
                alias
                    .iter()
                    .map(|name| format!("--extern={name}={}", path.display())),
            );
        }
        arguments.extend(self.search_flags().map(|flag| format!("-Clink-arg={flag}")));
        arguments
    }

    /// What a C++ compiler needs to link code that uses the crates.
    pub(super) fn linker_arguments(&self) -> Vec<String> {
        let archives = self.crates.iter().filter(|library| !library.is_macro);
        let mut arguments = vec!["-Wl,--start-group".to_owned()];
        arguments.extend(archives.map(|library| library.path.display().to_string()));
        arguments.push("-Wl,--end-group".into());
        arguments.extend(self.search_flags());
        arguments.extend(self.native_libraries.iter().map(|name| format!("-l{name}")));
        arguments
    }

    /// Whether no file of a local crate has changed since it was compiled.
    pub(super) fn are_fresh(&self) -> bool {
        self.sources.are_fresh()
    }

    fn search_flags(&self) -> impl Iterator<Item = String> {
        let folders = self.native_folders.iter().map(|folder| folder.display());
        folders.flat_map(|it| [format!("-L{it}"), "-Xlinker".into(), format!("-rpath={it}")])
    }

    /// Each list of dependencies has a package of its own, whose lock file spares a second
    /// notebook the network.
    fn write_package(&self, parent: &Path, settings: &BuildSettings) -> Result<PathBuf> {
        let mut manifest = format!(
            "[package]\nname = '{PACKAGE}'\nedition = '2024'\n[lib]\npath = 'lib.rs'\n\
             [workspace]\n[dependencies]\n"
        );
        for (name, requirement) in &settings.dependencies {
            manifest += &format!("{name} = {requirement}\n");
        }
        let package = parent.join(Key::new(&manifest).with(&self.lock_file).hex());
        fs::create_dir_all(&package)?;
        if !package.join("lib.rs").exists() {
            fs::write(package.join("Cargo.toml"), manifest)?;
            if !self.lock_file.is_empty() {
                fs::write(package.join("Cargo.lock"), &self.lock_file)?;
            }
            fs::write(package.join("lib.rs"), "")?;
        }
        Ok(package)
    }
}

fn read_crates(messages: &[Message], metadata: &Metadata, output: &Path) -> Result<Vec<Crate>> {
    let graph = metadata.resolve.as_ref();
    let root = graph.and_then(|graph| graph.root.as_ref());
    let asked_for = (graph.iter().flat_map(|graph| &graph.nodes))
        .filter(|node| Some(&node.id) == root)
        .flat_map(|node| &node.deps);
    let mut crates = Vec::new();
    for message in messages {
        let Message::CompilerArtifact(artifact) = message else {
            continue;
        };
        let is_macro = artifact.target.is_proc_macro();
        let mut paths = libraries(message).filter(|path| {
            is_macro || path.starts_with(output) && path.extension() == Some("rlib".as_ref())
        });
        let Some(path) = paths.next().filter(|_| Some(&artifact.package_id) != root) else {
            continue;
        };
        let edge = asked_for
            .clone()
            .find(|edge| edge.pkg == artifact.package_id);
        crates.push(Crate {
            name: artifact.target.name.replace('-', "_"),
            alias: edge.map(|edge| edge.name.clone()),
            path: path.to_owned(),
            version: format!("{} {:?}", path.display(), fs::metadata(path)?.modified()?),
            is_local: metadata[&artifact.package_id].source.is_none(),
            is_macro,
        });
    }
    crates.sort_by(|one, other| one.path.file_name().cmp(&other.path.file_name()));
    Ok(crates)
}

/// `native=folder` or `dylib=name`, as a build script writes them, less the part up to the `=`.
fn without_kind(text: &str) -> &str {
    text.split_once('=').map_or(text, |(_, rest)| rest)
}
