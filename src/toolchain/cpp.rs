//! The command lines of g++ and clang++.

use super::precompiled::{HEADER_NAME, leading_headers};
use super::workspace::{Job, read_dependencies};
use super::{Built, Compiler, Entry, Key, Language, Made, Source, Workspace};
use crate::{Error, Result};
use std::path::Path;

/// Linked into every program, so that what it prints shows at once and survives a crash.
const UNBUFFERED_OUTPUT: &str = "#include <stdio.h>
__attribute__((constructor(101))) static void unbuffer_output(void) { setbuf(stdout, NULL); }
";
const STOPS_EARLY: [&str; 6] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"];

pub(super) fn key(kind: &str, compiler: &Compiler, flags: &[String]) -> Key {
    let search_paths = [
        "CPATH",
        "C_INCLUDE_PATH",
        "CPLUS_INCLUDE_PATH",
        "LIBRARY_PATH",
    ];
    Key::new(kind)
        .with(compiler.path.as_os_str().as_encoded_bytes())
        .with(&compiler.version)
        .with_all(flags)
        .with_all(search_paths.map(|name| std::env::var(name).unwrap_or_default()))
}

pub(super) fn flags(source: &Source) -> Vec<String> {
    let standard = match source.language() {
        Language::C => "-std=c17",
        _ => "-std=c++20",
    };
    let defaults = [standard, "-O2"].map(String::from);
    defaults.into_iter().chain(source.flags.clone()).collect()
}

/// A C or C++ file with flags that make its object hold machine code. clang refuses the options
/// that need the whole program unless it optimises at link time, so they are turned off too.
pub(crate) fn without_link_time_optimisation(mut source: Source) -> Source {
    let needs_it = [
        "-fwhole-program",
        "-fvirtual-function-elimination",
        "-fsanitize-cfi",
    ];
    (source.flags).retain(|flag| !needs_it.iter().any(|start| flag.starts_with(start)));
    source.with_flags(["-fno-lto", "-fno-sanitize=all"])
}

pub(super) fn compile(workspace: &Workspace, source: &Source) -> Result<Built> {
    let compiler = workspace.compiler_of(source)?;
    let flags = flags(source);
    if let Some(flag) = flags.iter().find(|flag| flag.starts_with("--target="))
        && !compiler.is_clang()
    {
        return Err(Error::Message(format!(
            "g++ is built for one machine, so it does not take `{flag}`. Use clang++, or a cross \
             compiler such as aarch64-linux-gnu-g++."
        )));
    }
    let job = Job::new(workspace, source);
    let name = Path::new(source.name()).with_added_extension("o");
    let key = job.extend(key("object", &compiler, &flags));
    let entry = workspace.cache().get_or_make(&key, |folder| {
        let attempt =
            |precompiled| compile_once(&job, &compiler, &flags, precompiled, &folder.join(&name));
        let precompiled = (source.language() != Language::C).then(|| {
            let headers = leading_headers(&source.text, &job.files);
            (workspace.precompiler).find(workspace.cache(), &compiler, &flags, headers)
        });
        // Diagnostics must read the same whether or not a precompiled header was ready.
        match attempt(precompiled.flatten()) {
            Ok(Made { diagnostics, .. }) | Err(Error::Compile(diagnostics))
                if diagnostics.contains(HEADER_NAME) =>
            {
                attempt(None)
            }
            result => result,
        }
    })?;
    Ok(Built::new(entry, name))
}

fn compile_once(
    job: &Job,
    compiler: &Compiler,
    flags: &[String],
    precompiled: Option<Entry>,
    object: &Path,
) -> Result<Made> {
    let scratch = job.write()?;
    let file = scratch.path().join(job.source.name());
    let dependencies = scratch.path().join(".dependencies");
    let mut command = compiler.command();
    command.args(flags).arg("-c").arg("-o").arg(object);
    command.args(["-MD", "-MF"]).arg(&dependencies);
    command
        .arg("-iquote")
        .arg(scratch.path())
        .args(["-iquote", "."]);
    command.arg("-idirafter").arg(scratch.path());
    command.arg(format!("-ffile-prefix-map={}/=", scratch.path().display()));
    if compiler.is_clang() {
        command.arg("-Qunused-arguments");
    }
    if let Some(entry) = &precompiled {
        command
            .arg("-include")
            .arg(entry.folder().join(HEADER_NAME));
    }
    match job.source.language() {
        Language::C => command.args(["-x", "c"]).arg(&file),
        // Included, not compiled, since compilers warn of `#pragma once` in a main file.
        Language::Header => command
            .arg("-include")
            .arg(&file)
            .args(["-x", "c++", "/dev/null"]),
        _ => command.arg(&file),
    };
    let (succeeded, text) = job.workspace.run_tool(&mut command, scratch.path())?;
    let from_command_line = |line: &&str| {
        line.starts_with("In file included from <command-line>")
            || line.starts_with("In file included from <built-in>")
    };
    let lines: Vec<&str> = text
        .lines()
        .filter(|line| !from_command_line(line))
        .collect();
    let diagnostics = lines.join("\n");
    if !succeeded {
        return Err(Error::Compile(diagnostics));
    }
    if !object.exists() {
        let message = "these flags stop the compiler before it writes an object file";
        return Err(Error::Message(message.into()));
    }
    let mut inputs = read_dependencies(&dependencies)?;
    inputs.extend(
        precompiled
            .iter()
            .flat_map(|entry| entry.inputs().paths().cloned()),
    );
    inputs.retain(|path| {
        precompiled
            .as_ref()
            .is_none_or(|entry| !path.starts_with(entry.folder()))
    });
    Ok(job.made(diagnostics, inputs, scratch.path()))
}

pub(super) fn link(
    workspace: &Workspace,
    compiler: &Compiler,
    objects: &[Built],
    flags: &[String],
) -> Result<Built> {
    if let Some(flag) = flags
        .iter()
        .find(|flag| STOPS_EARLY.contains(&flag.as_str()))
    {
        return Err(Error::Message(format!(
            "`{flag}` stops the compiler before it links, so there is no program to run. Leave it \
             out: a file with no `main` is only compiled."
        )));
    }
    let mut startup = Source::new("unbuffered-output.c", UNBUFFERED_OUTPUT)?
        .with_flags(["-fPIC"])
        .with_flags(machine_flags(flags));
    startup.compiler = Some(compiler.path.to_string_lossy().into_owned());
    let startup = compile(workspace, &startup)?;
    let objects: Vec<&Built> = objects.iter().chain([&startup]).collect();
    let mut flags = flags.to_vec();
    if objects.iter().any(|object| object.is_rust_library()) {
        flags.extend(super::rust::linker_arguments(workspace)?);
    }
    let key = workspace
        .key_of(key("program", compiler, &flags), &Default::default())
        .with_all(objects.iter().map(|object| object.checksum()));
    let entry = workspace.cache().get_or_make(&key, |folder| {
        let scratch = workspace.scratch()?;
        let dependencies = scratch.path().join(".dependencies");
        let attempt = |linker: &[String]| {
            let mut command = compiler.command();
            command
                .args(linker)
                .args(objects.iter().map(|object| &object.path));
            command.args(&flags).arg("-o").arg(folder.join("program"));
            command
                .arg("-Xlinker")
                .arg(format!("--dependency-file={}", dependencies.display()));
            workspace.run_tool(&mut command, scratch.path())
        };
        // The system's linker has the last word, so that errors are the ones that users know.
        let quick = quick_linker(&flags)
            .map(|linker| attempt(&linker))
            .transpose()?;
        let (succeeded, mut diagnostics) = match quick {
            Some((true, text)) => (true, text),
            _ => match attempt(&[])? {
                // conda-forge's clang comes without the plug-in that GNU's linkers need for its LTO.
                (false, text) if text.contains("LLVMgold.so") => {
                    let (succeeded, text) = attempt(&["-fuse-ld=lld".into()])?;
                    if !succeeded && text.contains("-fuse-ld=lld") {
                        return Err(Error::Message(format!(
                            "Link-time optimisation with {} needs its own linker. Install `lld` of the same version.",
                            compiler.path.display()
                        )));
                    }
                    (succeeded, text)
                }
                outcome => outcome,
            },
        };
        for object in &objects {
            diagnostics = object.without_folder(&diagnostics);
        }
        if !succeeded {
            return Err(Error::Link(diagnostics));
        }
        let mut inputs = read_dependencies(&dependencies)?;
        inputs.retain(|path| objects.iter().all(|object| object.path != *path));
        let inputs = inputs.iter().map(|path| workspace.folder().join(path));
        Ok(Made {
            diagnostics,
            inputs: inputs.filter(|path| path.exists()).collect(),
            ..Made::default()
        })
    })?;
    Ok(Built::new(entry, "program"))
}

/// Those of `flags` that choose the machine, and so must be the same for every object of a program.
fn machine_flags(flags: &[String]) -> impl Iterator<Item = &String> {
    let starts = ["--target=", "--sysroot=", "-m32", "-mx32"];
    flags
        .iter()
        .filter(move |flag| starts.iter().any(|start| flag.starts_with(start)))
}

/// The flags that select the lld that comes with Rust. It cannot read GCC's link-time objects.
fn quick_linker(flags: &[String]) -> Option<[String; 2]> {
    let folder = Compiler::rustc()
        .ok()?
        .host_folder()
        .ok()?
        .join("bin/gcc-ld");
    let chosen = |flag: &String| flag.starts_with("-flto") || flag.starts_with("-fuse-ld");
    (folder.exists() && !flags.iter().any(chosen))
        .then(|| [format!("-B{}", folder.display()), "-fuse-ld=lld".into()])
}
