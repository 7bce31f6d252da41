//! This crate, built without its tools, for cells and `.rs` files to link.

use super::cargo::{Cargo, libraries};
use super::{BuildSettings, Cache, Compiler, Entry, Key, Made};
use crate::process::Cancel;
use crate::{Error, Result};
use include_dir::{Dir, DirEntry};
use std::fs;
use std::path::Path;

static SOURCES: Dir = include_dir::include_dir!("$CARGO_MANIFEST_DIR/src");
const MANIFEST: &str = include_str!("../../Cargo.toml");
const LOCK_FILE: &str = include_str!("../../Cargo.lock");

/// The compiled library and its dependencies, for one rustc.
#[derive(Clone, Debug)]
pub struct Companion {
    entry: Entry,
}

impl Companion {
    /// The library from `cache`, if it has been built.
    pub fn cached(cache: &Cache, rustc: &Compiler) -> Option<Self> {
        cache.get(&key(rustc)).map(|entry| Self { entry })
    }

    /// The library from `cache`, built first if need be, which takes about a minute.
    pub fn build(cache: &Cache, rustc: &Compiler, cancel: &Cancel) -> Result<Self> {
        if let Some(companion) = Self::cached(cache, rustc) {
            return Ok(companion);
        }
        // Its own metadata keeps these copies apart from any that a notebook adds with `:dep`.
        let home = std::env::home_dir().unwrap_or_default();
        let flags = [
            "-Cmetadata=companion".into(),
            format!("--remap-path-prefix={}=~", home.display()),
        ];
        let settings = BuildSettings::default();
        let cargo = Cargo::new(&Cache::user()?, rustc, &settings, &flags, cancel)?;
        let package = cargo.folder.path.join("companion");
        let entry = cache.get_or_make(&key(rustc), |folder| {
            // Afresh, since a file that another version left behind could clash with one of these.
            let _ = fs::remove_dir_all(package.join("src"));
            Self::write_sources(&package.join("src"))?;
            fs::write(package.join("Cargo.toml"), manifest())?;
            fs::write(package.join("Cargo.lock"), LOCK_FILE)?;
            // Whoever installed this crate already has its dependencies; anyone else downloads them.
            let messages = match cargo.build(&package, true, &mut |_| ()) {
                Err(Error::Compile(_)) => cargo.build(&package, false, &mut |_| ()),
                built => built,
            };
            let messages = messages.map_err(|error| match error {
                Error::Compile(text) => Error::Message(format!(
                    "cannot build the dispatch_lab crate with {}:\n{text}",
                    rustc.version
                )),
                other => other,
            })?;
            for library in messages.iter().flat_map(libraries) {
                fs::copy(
                    library,
                    folder.join(library.file_name().unwrap_or_default()),
                )?;
            }
            Ok(Made::default())
        })?;
        Ok(Self { entry })
    }

    /// The text of each of the library's source files.
    pub fn sources() -> impl Iterator<Item = &'static str> {
        files(&SOURCES)
            .into_iter()
            .filter_map(|file| file.contents_utf8())
    }

    /// Writes the library's source files into `folder`.
    pub fn write_sources(folder: &Path) -> Result<()> {
        fs::create_dir_all(folder)?;
        Ok(SOURCES.extract(folder)?)
    }

    /// The rustc arguments that put `dispatch_lab` in reach.
    pub fn rustc_arguments(&self) -> Vec<String> {
        let folder = self.entry.folder().display();
        vec![
            format!("-Ldependency={folder}"),
            format!("--extern=dispatch_lab={folder}/libdispatch_lab.rlib"),
        ]
    }

    /// The rustc argument that puts one of the library's own dependencies in reach.
    pub fn dependency_argument(&self, name: &str) -> Option<String> {
        let mut files = fs::read_dir(self.entry.folder()).ok()?.flatten();
        let library = files.find(|file| {
            file.file_name()
                .to_string_lossy()
                .starts_with(&format!("lib{name}-"))
        })?;
        Some(format!("--extern={name}={}", library.path().display()))
    }

    /// A hash that changes whenever the compiled library does.
    pub fn checksum(&self) -> String {
        self.entry.checksum()
    }
}

fn key(rustc: &Compiler) -> Key {
    Key::new("companion")
        .with_all([&rustc.version, MANIFEST, LOCK_FILE])
        .with_all(files(&SOURCES).iter().map(|file| file.contents()))
}

fn files(folder: &'static Dir) -> Vec<&'static include_dir::File<'static>> {
    let entries = folder.entries().iter();
    entries
        .flat_map(|entry| match entry {
            DirEntry::Dir(inner) => files(inner),
            DirEntry::File(file) => vec![file],
        })
        .collect()
}

/// The package's own manifest, less all that its features add.
fn manifest() -> String {
    let whole: toml::Table = MANIFEST.parse().expect("cargo has read this manifest");
    let mut dependencies = whole["dependencies"]
        .as_table()
        .cloned()
        .unwrap_or_default();
    dependencies.retain(|_, dependency| dependency.get("optional").is_none());
    let version = env!("CARGO_PKG_VERSION");
    let manifest = toml::toml! {
        dependencies = dependencies
        [package]
        name = "dispatch-lab"
        version = version
        edition = "2024"
        [features]
        tools = []
        [workspace]
    };
    manifest.to_string()
}
