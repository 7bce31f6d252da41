//! One source file to a program for each placement.
//!
//! The file is compiled once. Padding that is linked in front of it then moves all of its code.

use super::placement::Script;
use crate::Result;
use crate::measure::OFFSETS;
use crate::toolchain::{Built, Language, Source, Workspace};

/// The whole crate as a shared library, so that linking a program copies none of it.
const RUNNER: &str = "use dispatch_lab::measure::child::{Block, serve};

#[unsafe(no_mangle)]
pub unsafe extern \"C\" fn dispatch_lab_serve(first: *const Block, count: usize) -> ! {
    serve(if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(first, count) } })
}
";

/// The padding, and a `main` that takes the place of any that the file has.
const START: &str = r#"#include <stddef.h>
#include <stdint.h>
__asm__(".pushsection .text\n.p2align 6\n.skip 64 + OFFSET\n.popsection");

struct block { void *declare; uint64_t line; };
extern struct block __start_dispatch_lab_blocks[] __attribute__((weak));
extern struct block __stop_dispatch_lab_blocks[] __attribute__((weak));
int dispatch_lab_serve(struct block *first, size_t count);

int __wrap_main(void) {
    struct block *first = __start_dispatch_lab_blocks;
    return dispatch_lab_serve(first, __stop_dispatch_lab_blocks - first);
}
"#;

/// The library that every program loads.
pub(super) fn runner(workspace: &Workspace) -> Result<Built> {
    let flags = ["--crate-type=dylib", "-Cprefer-dynamic", "-Cstrip=symbols"];
    workspace.compile(&Source::new("bench_runner.rs", RUNNER)?.with_flags(flags))
}

/// A program for each of the [`OFFSETS`].
pub(super) fn programs(
    workspace: &Workspace,
    runner: &Built,
    source: &Source,
) -> Result<Vec<Built>> {
    workspace.check_runs_here(source, "timed")?;
    let objects = [
        vec![workspace.compile(source)?],
        workspace.objects_with(source)?,
    ]
    .concat();
    let is_archive = |object: &&Built| object.path.extension().is_some_and(|end| end == "rlib");
    let (archives, plain): (Vec<&Built>, Vec<&Built>) = objects.iter().partition(is_archive);
    // Nothing refers to a block, so the linker must be told to take every member of a Rust library.
    let mut flags = vec!["-Wl,--wrap=main,--whole-archive".to_owned()];
    flags.extend(
        archives
            .iter()
            .map(|archive| archive.path.display().to_string()),
    );
    flags.push("-Wl,--no-whole-archive".into());
    // The runner comes again for a linker that reads its inputs only once, in order.
    let runner_folder = runner
        .path
        .parent()
        .unwrap_or(&runner.path)
        .display()
        .to_string();
    flags.extend([
        runner.path.display().to_string(),
        "-Xlinker".into(),
        format!("-rpath={runner_folder}"),
    ]);
    let is_for_linker = |flag: &&String| {
        source.language() != Language::Rust || flag.starts_with("-l") && flag.len() > 2
    };
    flags.extend(source.flags.iter().filter(is_for_linker).cloned());
    // rustc would pass this on if it were the one that linked.
    let has_fixed_addresses =
        (source.flags.iter()).any(|it| it.ends_with("relocation-model=static"));
    flags.extend(has_fixed_addresses.then(|| "-no-pie".into()));
    // The padding and the blocks must stay, and the runner must find libstd by the program's path.
    flags.push("-Wl,--no-gc-sections,--disable-new-dtags".into());
    // The runner was linked with this machine's C library, which may be newer than the compiler's own.
    flags.push("-Wl,--allow-shlib-undefined".into());
    let script = Script::for_file(workspace, source)?;
    flags.extend(script.iter().flat_map(Script::flags));

    let link = |offset: usize| {
        let mut start = Source::new(
            "bench-start.c",
            START.replace("OFFSET", &offset.to_string()),
        )?
        .with_flags(["-fPIC"]);
        start.compiler.clone_from(&source.compiler);
        let mut objects = vec![workspace.compile(&start)?];
        objects.extend(plain.iter().copied().chain([runner]).cloned());
        workspace.link(&workspace.compiler_of(&start)?, &objects, &flags)
    };
    std::thread::scope(|scope| {
        let links = OFFSETS.map(|offset| scope.spawn(move || link(offset)));
        let finished = links.into_iter().map(|link| link.join());
        finished
            .map(|outcome| outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}
