//! This crate, built without its tools, for cells and `.rs` files to link.

use super::{Cache, Compiler, Entry, Key, Made};
use crate::process::Cancel;
use crate::{Error, Result, settings};
use include_dir::{Dir, DirEntry};
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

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
        let package = settings::private_folder(settings::cache_folder().join("companion"))?;
        let turn = File::open(&package)?;
        while turn.try_lock().is_err() {
            cancel.check()?;
            std::thread::sleep(crate::process::POLL_INTERVAL);
        }
        let entry = cache.get_or_make(&key(rustc), |folder| {
            // Afresh, since a file that another version left behind could clash with one of these.
            let _ = fs::remove_dir_all(package.join("src"));
            Self::write_sources(&package.join("src"))?;
            fs::write(package.join("Cargo.toml"), manifest())?;
            fs::write(package.join("Cargo.lock"), LOCK_FILE)?;
            for library in cargo_build(&package, rustc, cancel)? {
                fs::copy(
                    &library,
                    folder.join(library.file_name().unwrap_or_default()),
                )?;
            }
            Ok(Made::default())
        })?;
        Ok(Self { entry })
    }

    /// Writes the library's source files into `folder`.
    pub fn write_sources(folder: &Path) -> Result<()> {
        fs::create_dir_all(folder)?;
        Ok(SOURCES.extract(folder)?)
    }

    /// The rustc arguments that put `dispatch_lab` in reach.
    pub fn rustc_arguments(&self) -> Vec<OsString> {
        let joined =
            |prefix: &str, path: &Path| [prefix.as_ref(), path.as_os_str()].join("".as_ref());
        let folder = self.entry.folder();
        vec![
            joined("-Ldependency=", folder),
            joined(
                "--extern=dispatch_lab=",
                &folder.join("libdispatch_lab.rlib"),
            ),
        ]
    }

    /// The rustc argument that puts one of the library's own dependencies in reach.
    pub fn dependency_argument(&self, name: &str) -> Option<OsString> {
        let mut files = fs::read_dir(self.entry.folder()).ok()?.flatten();
        let library = files.find(|file| {
            file.file_name()
                .to_string_lossy()
                .starts_with(&format!("lib{name}-"))
        })?;
        Some(format!("--extern={name}={}", library.path().display()).into())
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

fn cargo_build(package: &Path, rustc: &Compiler, cancel: &Cancel) -> Result<Vec<PathBuf>> {
    // Its own metadata keeps these copies apart from any that a notebook adds with `:dep`.
    let flags = format!(
        "-Cmetadata=companion\x1f--remap-path-prefix={}=~",
        std::env::home_dir().unwrap_or_default().display()
    );
    let build = |network: &[&str]| {
        let mut cargo = Command::new("cargo");
        cargo.args([
            "build",
            "--release",
            "--message-format=json-render-diagnostics",
        ]);
        cargo.args(network).current_dir(package);
        cargo
            .env("RUSTC", &rustc.path)
            .env("CARGO_ENCODED_RUSTFLAGS", &flags);
        cargo
            .env("CARGO_TARGET_DIR", "target")
            .env("CARGO_INCREMENTAL", "0");
        cancel.output(&mut cargo)
    };
    // Whoever installed this crate already has its dependencies; anyone else downloads them.
    let mut output = build(&["--offline"])?;
    if !output.status.success() {
        output = build(&[])?;
    }
    if !output.status.success() {
        return Err(Error::Message(format!(
            "cannot build the dispatch_lab crate with {}:\n{}",
            rustc.version,
            String::from_utf8_lossy(&output.stderr)
        )));
    }
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    let artifacts = messages
        .flatten()
        .filter_map(|mut message: serde_json::Value| {
            serde_json::from_value::<Vec<PathBuf>>(message["filenames"].take()).ok()
        });
    let is_library = |path: &PathBuf| {
        path.extension()
            .is_some_and(|end| end == "rlib" || end == "so")
    };
    Ok(artifacts.flatten().filter(is_library).collect())
}
