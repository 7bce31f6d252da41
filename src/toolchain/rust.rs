//! The command line of rustc, for stand-alone files.

use super::workspace::Job;
use super::{Built, Companion, Compilation, Source, Workspace};
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Product {
    Library,
    Program,
}

pub(super) fn flags(workspace: &Workspace, source: &Source) -> Vec<String> {
    let mut flags = workspace.settings().rust_flags();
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
    let words: Vec<&str> = crate::text::words(&source.text).collect();
    words.windows(2).any(|pair| pair == ["fn", "main"])
}

pub(super) fn compile(workspace: &Workspace, source: &Source, product: Product) -> Result<Built> {
    let files = Job::new(workspace, source).files;
    let linked = workspace.objects_with(source)?;
    let uses_companion = files.values().any(|text| text.contains("dispatch_lab"))
        || (source.with.iter().flat_map(|name| workspace.source(name)))
            .any(|other| other.text.contains("dispatch_lab"));
    let companion = (uses_companion)
        .then(|| Companion::build(workspace.cache(), &workspace.rustc()?, workspace.cancel()))
        .transpose()?;
    let (kind, name) = match product {
        Product::Library => ("rlib", format!("lib{}.rlib", source.crate_name())),
        Product::Program => ("bin", "program".to_owned()),
    };
    let mut arguments = flags(workspace, source);
    if !arguments.iter().any(|it| it.starts_with("--crate-type")) {
        arguments.push(format!("--crate-type={kind}"));
    }
    if product == Product::Library {
        // Another cell may be the one that uses it.
        arguments.push("-Adead_code".into());
    }
    arguments.push(format!("--crate-name={}", source.crate_name()));
    arguments.extend(companion.iter().flat_map(Companion::rustc_arguments));
    for object in &linked {
        let (path, folder) = (object.path.display(), object.folder().display());
        match object.rust_crate_name() {
            Some(name) => arguments.extend([
                format!("--extern={name}={path}"),
                format!("-Ldependency={folder}"),
            ]),
            None => arguments.push(format!("-Clink-arg={path}")),
        }
        if product == Product::Program && object.needs_fixed_addresses()? {
            arguments.push("-Crelocation-model=static".into());
        }
    }
    if !linked.iter().all(Built::is_rust_library) {
        arguments.extend(["stdc++", "m", "c"].map(|name| format!("-Clink-arg=-l{name}")));
    }
    let names_a_file = |text: &&str| text.contains("mod") || text.contains("include");
    let job = Compilation {
        reads_files: files.values().any(names_a_file),
        files,
        root: source.name(),
        arguments,
        environment: &[],
        output: ("link", &name),
        is_one_of_many: false,
        recurs: |_| false,
    };
    workspace.compile_crate(&job).map_err(|error| match error {
        Error::Compile(text) if text.contains("error: linking with") => {
            let text = (linked.iter()).fold(text, |text, object| object.without_folder(&text));
            Error::Link(linker_messages(&text))
        }
        other => other,
    })
}

/// What a C++ compiler needs to link Rust code.
pub(super) fn linker_arguments(workspace: &Workspace) -> Result<Vec<String>> {
    let folder = workspace.rustc()?.host_folder()?.join("lib");
    let library = (std::fs::read_dir(&folder)?.flatten())
        .map(|file| file.path())
        .find(|path| {
            path.extension().is_some_and(|end| end == "so")
                && path.to_string_lossy().contains("libstd-")
        })
        .ok_or_else(|| Error::Message(format!("no libstd-*.so in {}", folder.display())))?;
    let mut arguments = workspace.dependencies().linker_arguments();
    arguments.push(library.display().to_string());
    arguments.push(format!("-Wl,-rpath,{}", folder.display()));
    Ok(arguments)
}

/// rustc's report of a failed link, less the page of arguments that it passed.
fn linker_messages(report: &str) -> String {
    let noise =
        |line: &&str| line.contains("\"-Wl,") || line.contains("some arguments are omitted");
    let lines: Vec<&str> = report.lines().filter(|line| !noise(line)).collect();
    lines.join("\n")
}
