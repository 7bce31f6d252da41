//! `install` and `uninstall`.

use super::kernelspec::{Kernelspec, literal};
use anyhow::{Context, Result};
use dispatch_lab::process::Cancel;
use dispatch_lab::settings;
use dispatch_lab::toolchain::{Cache, Compiler, PREBUILT_VARIABLE};
use nix::sys::stat::{Mode, umask};
use serde_json::Map;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

pub const RUST_SOURCE_FIX: &str = "Run `rustup component add rust-src`, or install your \
    distribution's rust-src package. Only completion and inspection need it.";

/// Builds what cells need and registers the kernel, for this user or for all who can read `prefix`.
pub fn install(prefix: Option<&Path>, cancel: &Cancel) -> Result<()> {
    let rustc = Compiler::rustc()?;
    let toolchain = rustc.path.parent().context("rustc is in no folder")?;
    let kernelspec = Kernelspec::at(prefix)?;
    let cannot_write = |folder: &Path| {
        format!(
            "cannot write to {}. Run this as a user who may, or choose another --prefix",
            folder.display()
        )
    };

    let mut environment = Map::new();
    let cache = if let Some(prefix) = prefix {
        umask(Mode::S_IWGRP | Mode::S_IWOTH);
        let prebuilt = prebuilt_folder(prefix)?;
        // Other users have no rustup, or one whose compiler is not the one that prebuilt.
        let path = format!("{}:${{PATH}}", literal(toolchain)?);
        environment.insert("PATH".into(), path.into());
        environment.insert(PREBUILT_VARIABLE.into(), literal(&prebuilt)?.into());
        Cache::at(&prebuilt).with_context(|| cannot_write(&prebuilt))?
    } else {
        // A Jupyter that is started from a desktop or a service may lack cargo's folder.
        let path = format!("${{PATH}}:{}", literal(toolchain)?);
        environment.insert("PATH".into(), path.into());
        Cache::user()?
    };

    add_rust_source(&rustc, cancel);
    println!("Building what Rust cells need; the first time takes about a minute.");
    crate::rust::prebuild(&cache, cancel)?;
    let written = kernelspec.write(environment);
    written.with_context(|| cannot_write(&kernelspec.folder))?;
    if let Some(prefix) = prefix {
        open_to_all(&prebuilt_folder(prefix)?)?;
        warn_if_closed(&kernelspec.folder, "Choose a --prefix that all can read");
        warn_if_closed(
            toolchain,
            "Install Rust where all can read it, then install again",
        );
    }
    if let Err(missing) = Compiler::find("g++") {
        eprintln!("warning: C++ cells will not run: {missing}");
    }
    println!("Registered the kernel in {}", kernelspec.folder.display());
    Ok(())
}

pub fn uninstall(prefix: Option<&Path>) -> Result<()> {
    let kernelspec = Kernelspec::at(prefix)?;
    if !kernelspec.exists() {
        println!("No kernel is registered in {}", kernelspec.folder.display());
    }
    let prebuilt = prefix.map(prebuilt_folder).transpose()?;
    let folders = [kernelspec.folder].into_iter().chain(prebuilt);
    for folder in folders.filter(|folder| folder.exists()) {
        let removed = fs::remove_dir_all(&folder);
        removed.with_context(|| format!("cannot remove {}", folder.display()))?;
        println!("Removed {}", folder.display());
    }
    let kept = [settings::cache_folder(), super::lab::private_environment()?];
    for folder in kept.iter().filter(|folder| folder.exists()) {
        println!("Kept {}, which is safe to delete", folder.display());
    }
    Ok(())
}

pub fn has_rust_source(rustc: &Compiler) -> bool {
    let sysroot = rustc.path.ancestors().nth(2);
    sysroot.is_some_and(|root| root.join("lib/rustlib/src/rust/library").is_dir())
}

fn add_rust_source(rustc: &Compiler, cancel: &Cancel) {
    if has_rust_source(rustc) {
        return;
    }
    println!("Adding the rust-src component.");
    // What counts is whether the source is there afterwards, not how rustup ended.
    let _ = cancel.output(Command::new("rustup").args(["component", "add", "rust-src"]));
    if !has_rust_source(rustc) {
        eprintln!("warning: rust-src is missing and could not be installed. {RUST_SOURCE_FIX}");
    }
}

fn prebuilt_folder(prefix: &Path) -> io::Result<PathBuf> {
    std::path::absolute(prefix.join("share/dispatch-lab"))
}

/// Files that were copied from the installing user's own cache keep its permissions.
fn open_to_all(path: &Path) -> io::Result<()> {
    let metadata = fs::symlink_metadata(path)?;
    if metadata.is_dir() {
        for entry in fs::read_dir(path)? {
            open_to_all(&entry?.path())?;
        }
    } else if !metadata.is_file() {
        return Ok(());
    }
    let is_executable = metadata.mode() & 0o100 != 0;
    let mode = if is_executable { 0o755 } else { 0o644 };
    fs::set_permissions(path, Permissions::from_mode(mode))
}

fn warn_if_closed(folder: &Path, fix: &str) {
    let is_closed = |folder: &&Path| folder.metadata().is_ok_and(|it| it.mode() & 0o001 == 0);
    if let Some(closed) = folder.ancestors().find(is_closed) {
        eprintln!(
            "warning: the kernel needs {}, but other users cannot enter {}. {fix}.",
            folder.display(),
            closed.display()
        );
    }
}
