//! `doctor`: what this machine has, and the fix for whatever it lacks.

use super::install::{RUST_SOURCE_FIX, has_rust_source};
use super::kernelspec::Kernelspec;
use super::lab::JupyterLab;
use crate::interpreter::language::version_number;
use anyhow::{Context, Result, ensure};
use dispatch_lab::inspect::code::{Processor, Syntax, disassemble};
use dispatch_lab::inspect::cpu;
use dispatch_lab::measure::{Bench, CPP_HEADER, CPP_HEADER_NAME, Suite};
use dispatch_lab::toolchain::{Cache, Compiler, Source, Workspace, check_folder};
use dispatch_lab::{Error, settings};
use std::hint::black_box;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

/// A clock that is slower to read than this is not the processor's own counter.
const SLOWEST_CLOCK: Duration = Duration::from_nanos(500);
/// The widest interval, as a fraction, that still shows the smaller effects of the course.
const WIDEST_INTERVAL: f64 = 0.05;

/// Files that make one virtual call, in `call`, and declare a case that times it.
const CPP_SAMPLE: &str = r#"#include "dispatch_lab.hpp"
struct Shape { virtual int sides() = 0; };
template <int N> struct Polygon : Shape { int sides() override { return N; } };
[[gnu::noinline]] int call(Shape* shape) { return shape->sides() + 1; }
DISPATCH_CASES(bench) {
    Shape* shapes[] = {new Polygon<3>, new Polygon<4>};
    bench.add("call", [&] { return call(shapes[dispatch_lab::opaque(0)]); }).run();
}"#;
const RUST_SAMPLE: &str = r#"#[inline(never)]
pub fn call(function: &dyn Fn() -> u32) -> u32 { function() + 1 }
dispatch_lab::cases!(|bench| { bench.case("call", || call(std::hint::black_box(&|| 3))).run() });"#;

/// Gives what it found, or what is wrong and its fix.
type Check = fn() -> Result<String>;

#[derive(Clone, Copy, PartialEq)]
enum Need {
    /// The course does not run without it.
    Required,
    Optional,
}

const CHECKS: &[(&str, Need, Check)] = &[
    ("cache", Need::Required, cache),
    (
        "temporary",
        Need::Required,
        || usable(&std::env::temp_dir()),
    ),
    ("rustc", Need::Required, rustc),
    ("cargo", Need::Required, cargo),
    ("rust-src", Need::Optional, rust_source),
    ("g++", Need::Required, || cpp("g++")),
    ("clang++", Need::Optional, || cpp("clang++")),
    ("JupyterLab", Need::Optional, jupyter),
    ("kernel", Need::Optional, kernel),
    ("browser", Need::Optional, browser),
    ("processor", Need::Optional, processor),
    ("timer", Need::Optional, timer),
    ("noise", Need::Optional, noise),
];

pub fn run() -> ExitCode {
    let mut failures = 0;
    for &(name, need, check) in CHECKS {
        let (verdict, text) = match check() {
            Ok(found) => ("ok", found),
            Err(lack) if need == Need::Optional => ("note", format!("{lack:#}")),
            Err(lack) => {
                failures += 1;
                ("FAIL", format!("{lack:#}"))
            }
        };
        println!("{verdict:<5} {name:<11} {text}");
    }
    if failures > 0 {
        println!("\nThe course cannot run until each FAIL is mended.");
        return ExitCode::FAILURE;
    }
    println!("\nThe course can run: try `dispatch-lab run` or `dispatch-lab lab`.");
    ExitCode::SUCCESS
}

fn cache() -> Result<String> {
    usable(&settings::private_folder(settings::cache_folder())?)
}

fn usable(folder: &Path) -> Result<String> {
    check_folder(folder)?;
    Ok(folder.display().to_string())
}

fn rustc() -> Result<String> {
    const OLDEST: &str = env!("CARGO_PKG_RUST_VERSION");
    let numbers = |version: &str| -> Vec<u32> {
        let parts = version.split(['.', '-']);
        parts.map_while(|part| part.parse().ok()).collect()
    };
    let rustc = Compiler::rustc()?;
    ensure!(
        numbers(version_number(&rustc)) >= numbers(OLDEST),
        "{} is older than {OLDEST}. Run `rustup update`.",
        rustc.version
    );
    try_program("doctor.rs", "fn main() {}", "g++").context("it cannot build a program")?;
    try_tools(Source::new("doctor.rs", RUST_SAMPLE)?, &rustc)
}

fn cargo() -> Result<String> {
    Ok(Compiler::find("cargo")?.version)
}

fn rust_source() -> Result<String> {
    let is_there = Compiler::rustc().is_ok_and(|rustc| has_rust_source(&rustc));
    ensure!(is_there, "Missing. {RUST_SOURCE_FIX}");
    Ok("installed".into())
}

fn cpp(name: &str) -> Result<String> {
    let compiler = Compiler::find(name)?;
    let program = "#include <concepts>\nint main() { return !std::integral<int>; }";
    try_program("doctor.cpp", program, name).map_err(|error| match error.downcast_ref() {
        Some(Error::Compile(_) | Error::Link(_)) => error.context(format!(
            "Install a newer {name}, with its C++ library. This one cannot build C++20"
        )),
        _ => error,
    })?;
    let mut sample = Source::new("doctor.cpp", CPP_SAMPLE)?;
    sample.compiler = Some(name.to_owned());
    try_tools(sample, &compiler)
}

/// Builds and runs a program the way that a cell does, past the user's cache.
fn try_program(file: &str, text: &str, cpp_compiler: &str) -> Result<()> {
    let folder = tempfile::tempdir_in(settings::private_folder(settings::cache_folder())?)?;
    let workspace = Workspace::new()?.with_cache(Cache::at(&folder)?);
    let workspace = workspace.with_cpp_compiler(cpp_compiler);
    let program = workspace.build(&Source::new(file, text)?)?;
    let status = Command::new(&program.path).status()?;
    ensure!(status.success(), "its program ended with {status}");
    Ok(())
}

/// Lists and times a sample. The user's cache serves, since a first timing has to build the crate.
fn try_tools(sample: Source, compiler: &Compiler) -> Result<String> {
    let failure = |tool| {
        format!(
            "{} builds programs, but {tool} fails with it",
            compiler.version
        )
    };
    let mut workspace = Workspace::new()?;
    workspace.insert(Source::new(CPP_HEADER_NAME, CPP_HEADER)?);
    workspace.insert(sample.clone());
    let listing =
        disassemble(&workspace, &sample, "call", Syntax::Intel).context(failure("%asm"))?;
    ensure!(
        listing.virtual_calls() == 1,
        "{}: it finds no virtual call",
        failure("%asm")
    );
    let suite = Suite::new([sample.name()]).budget(Duration::ZERO);
    suite
        .run(&workspace, &mut drop)
        .context(failure("%bench"))?;
    Ok(format!("{}; %asm and %bench work", compiler.version))
}

fn jupyter() -> Result<String> {
    let lab = JupyterLab::find()?
        .context("Not found. `dispatch-lab lab` installs a private one; `run` needs none.")?;
    Ok(format!("{} at {}", lab.version, lab.program.display()))
}

fn kernel() -> Result<String> {
    let found = Kernelspec::find()?.context("Not registered. Run `dispatch-lab install`.")?;
    let folder = found.folder.display();
    ensure!(
        found.is_current()?,
        "{folder} holds another build of dispatch-lab. Run `dispatch-lab install` again."
    );
    Ok(folder.to_string())
}

fn browser() -> Result<String> {
    Ok(crate::notebook::find_browser()?.display().to_string())
}

fn processor() -> Result<String> {
    let architecture = std::env::consts::ARCH;
    ensure!(
        Processor::HOST.is_some(),
        "The inspectors need x86-64 or AArch64, and this is {architecture}."
    );
    ensure!(
        cpu::UNSUPPORTED.is_none(),
        "%trace, instruction counts and the slots of live tables need x86-64, and this is {architecture}."
    );
    let cores = std::thread::available_parallelism()?;
    Ok(format!("x86-64, {cores} logical cores"))
}

fn timer() -> Result<String> {
    let tick = || {
        let start = Instant::now();
        std::iter::repeat_with(|| start.elapsed()).find(|elapsed| !elapsed.is_zero())
    };
    let step = (0..100).filter_map(|_| tick()).min().unwrap_or_default();
    ensure!(
        step <= SLOWEST_CLOCK,
        "It steps by {step:?}, which blurs short samples. Select the `tsc` clock source, \
         or time outside this virtual machine."
    );
    Ok(format!("steps by {step:?}"))
}

fn noise() -> Result<String> {
    let work = || (0..1_000_u64).fold(1_u64, |x, y| black_box(x.wrapping_mul(3) ^ y));
    let bench = Bench::new().case("first", work).case("second", work);
    let report = bench.try_run()?;
    let ratio = report.ratio("first", "second");
    let finding = format!("the same code against itself reads {ratio}");
    let is_busy = report.cases.iter().any(|case| case.noise.busy);
    ensure!(
        !is_busy && ratio.high - ratio.low <= WIDEST_INTERVAL,
        "The machine is busy: {finding}. Close other programs, and plug a laptop in."
    );
    Ok(finding)
}
