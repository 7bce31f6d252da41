//! The command line of rustc, for stand-alone files.

use super::workspace::{Job, read_dependencies};
use super::{Built, Companion, Compiler, Key, Source, Workspace};
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Product {
    Library,
    Program,
}

pub(super) fn flags(source: &Source) -> Vec<String> {
    let mut flags = ["-Copt-level=3", "-Cdebug-assertions=off"]
        .map(String::from)
        .to_vec();
    if !source
        .flags
        .iter()
        .any(|flag| flag.starts_with("--edition"))
    {
        flags.push("--edition=2024".into());
    }
    flags.extend(
        source
            .flags
            .iter()
            .map(|flag| match flag.strip_prefix("-O") {
                Some("") => "-Copt-level=3".into(),
                Some(level) => format!("-Copt-level={level}"),
                None => flag.clone(),
            }),
    );
    flags
}

/// A first guess, which the compiler corrects if `fn main` is only in a comment or a module.
pub(super) fn seems_to_have_main(source: &Source) -> bool {
    let words: Vec<&str> = (source
        .text
        .split(|c: char| !c.is_alphanumeric() && c != '_'))
    .filter(|word| !word.is_empty())
    .collect();
    words.windows(2).any(|pair| pair == ["fn", "main"])
}

pub(super) fn compile(workspace: &Workspace, source: &Source, product: Product) -> Result<Built> {
    let rustc = Compiler::rustc()?;
    let flags = flags(source);
    let job = Job::new(workspace, source);
    let linked = workspace.objects_with(source)?;
    let uses_companion = job.files.values().any(|text| text.contains("dispatch_lab"))
        || (source.with.iter().flat_map(|name| workspace.source(name)))
            .any(|other| other.text.contains("dispatch_lab"));
    let companion = (uses_companion)
        .then(|| Companion::build(workspace.cache(), &rustc, workspace.cancel()))
        .transpose()?;
    let (kind, name) = match product {
        Product::Library => ("rlib", format!("lib{}.rlib", source.crate_name())),
        Product::Program => ("bin", "program".to_owned()),
    };
    let key = (job.extend(Key::new(kind).with(&rustc.version).with_all(&flags)))
        .with_all(linked.iter().map(Built::checksum))
        .with_all(companion.iter().map(Companion::checksum));
    let entry = workspace.cache().get_or_make(&key, |folder| {
        let scratch = job.write()?;
        let dependencies = scratch.path().join(".dependencies");
        let mut command = rustc.command();
        command.arg(scratch.path().join(source.name())).args(&flags);
        if !flags.iter().any(|flag| flag.starts_with("--crate-type")) {
            command.args(["--crate-type", kind]);
        }
        if product == Product::Library {
            // Another cell may be the one that uses it.
            command.args(["-A", "dead_code"]);
        }
        command
            .args(["--crate-name", &source.crate_name(), "--out-dir"])
            .arg(scratch.path());
        command.arg(format!("--emit=link={}", folder.join(&name).display()));
        command.arg(format!("--emit=dep-info={}", dependencies.display()));
        command.arg(format!(
            "--remap-path-prefix={}/=",
            scratch.path().display()
        ));
        command.args(companion.iter().flat_map(Companion::rustc_arguments));
        for object in &linked {
            match object.rust_crate_name() {
                Some(name) => command
                    .arg(format!("--extern={name}={}", object.path.display()))
                    .arg(format!("-Ldependency={}", object.folder().display())),
                None => command.arg(format!("-Clink-arg={}", object.path.display())),
            };
        }
        if !linked.iter().all(Built::is_rust_library) {
            command.args(["-Clink-arg=-lstdc++", "-Clink-arg=-lm", "-Clink-arg=-lc"]);
        }
        match workspace.run_tool(&mut command, scratch.path())? {
            (true, text) => Ok(job.made(text, read_dependencies(&dependencies)?, scratch.path())),
            (false, text) if text.contains("error: linking with") => {
                let text = linked
                    .iter()
                    .fold(text, |text, object| object.without_folder(&text));
                Err(Error::Link(linker_messages(&text)))
            }
            (false, text) => Err(Error::Compile(text)),
        }
    })?;
    Ok(Built::new(entry, name))
}

/// What a C++ compiler needs to link Rust code.
pub(super) fn standard_library_flags() -> Result<Vec<String>> {
    let folder = Compiler::rustc()?.host_folder()?.join("lib");
    let library = (std::fs::read_dir(&folder)?.flatten())
        .map(|file| file.path())
        .find(|path| {
            path.extension().is_some_and(|end| end == "so")
                && path.to_string_lossy().contains("libstd-")
        })
        .ok_or_else(|| Error::Message(format!("no libstd-*.so in {}", folder.display())))?;
    Ok(vec![
        library.display().to_string(),
        format!("-Wl,-rpath,{}", folder.display()),
    ])
}

/// rustc's report of a failed link, less the page of arguments that it passed.
fn linker_messages(report: &str) -> String {
    let noise =
        |line: &&str| line.contains("\"-Wl,") || line.contains("some arguments are omitted");
    let lines: Vec<&str> = report.lines().filter(|line| !noise(line)).collect();
    lines.join("\n")
}
