//! Files of both languages, compiled, linked and timed in child processes.

use dispatch_lab::measure::{CPP_HEADER, CPP_HEADER_NAME, OFFSETS, Placement, Suite};
use dispatch_lab::prelude::*;
use dispatch_lab::toolchain::{Source, Workspace};
use dispatch_lab::{Error, settings};
use std::collections::BTreeSet;
use std::time::Duration;

const STEPS: [(&str, &str); 2] = [
    ("steps.cpp", include_str!("fixtures/steps.cpp")),
    ("steps.rs", include_str!("fixtures/steps.rs")),
];

fn workspace(files: &[(&str, &str)]) -> Workspace {
    let mut workspace = Workspace::new().unwrap();
    for (name, text) in [(CPP_HEADER_NAME, CPP_HEADER)].iter().chain(files) {
        workspace.insert(Source::new(name, *text).unwrap());
    }
    workspace
}

fn brief(files: &[(&str, &str)]) -> Suite {
    // cargo puts libstd on this path, but a user's shell does not.
    let as_in_a_shell = [("LD_LIBRARY_PATH".to_owned(), String::new())];
    Suite::new(files.iter().map(|(name, _)| *name))
        .budget(Duration::ZERO)
        .environment(&as_in_a_shell)
}

fn run(
    files: &[(&str, &str)],
    choose: impl FnOnce(Suite) -> Suite,
) -> dispatch_lab::Result<Report> {
    choose(brief(files)).run(&workspace(files), &mut drop)
}

fn cpp(block: &str) -> String {
    format!(
        "#include \"dispatch_lab.hpp\"\nusing namespace dispatch_lab;\nDISPATCH_CASES(bench) {{ {block} }}"
    )
}

fn rust(block: &str) -> String {
    format!("use dispatch_lab::prelude::*;\ndispatch_lab::cases!(|bench| {{ {block} }});")
}

#[track_caller]
fn assert_fails(outcome: dispatch_lab::Result<Report>, expected: &[&str]) {
    let message = outcome.unwrap_err().to_string();
    assert!(
        expected.iter().all(|part| message.contains(part)),
        "{message}"
    );
}

#[test]
fn both_languages_are_timed_in_the_same_rounds() {
    let report = run(&STEPS, |suite| suite).unwrap();
    assert_eq!(report.placement, Placement::Relinked);
    assert_eq!(
        report.names(),
        ["C++: switch", "C++: virtual", "Rust: switch", "Rust: dyn"]
    );
    let longer = report.at("n", 20);
    assert!(
        longer
            .cases
            .iter()
            .all(|case| case.batch == longer.cases[0].batch)
    );
    let calls = ["virtual", "dyn", "C++: switch", "steps.rs: switch"]
        .map(|name| longer.evidence(name).indirect_calls);
    assert_eq!(calls, [20, 20, 0, 0]);
    assert_eq!(
        longer.baseline_of(longer.get("dyn")),
        Some(longer.get("Rust: switch"))
    );
}

#[test]
fn workloads_are_identical_in_both_languages() {
    let cpp = cpp(r#"
        auto types = type_sequence(bench.order(), 7, 1000);
        auto numbers = permutation(1000);
        auto mix = [](size_t item, uint64_t x) { return (x ^ item) * 1099511628211; };
        bench.work("chained").checked("types", [&] { return chained(types, mix); })
            .work("independent").checked("numbers", [&] { return independent(numbers, mix); }).run();"#);
    let rust = rust(
        r#"
        let types = type_sequence(bench.parameter("order", Order::ALL), 7, 1000);
        let numbers = permutation(1000);
        let mix = |item: &usize, x: u64| (x ^ *item as u64).wrapping_mul(1099511628211);
        bench.work("chained").checked("types", || chained(&types, mix))
            .work("independent").checked("numbers", || independent(&numbers, mix)).run()"#,
    );
    let seed = [(settings::SEED_VARIABLE.to_owned(), u64::MAX.to_string())];
    for environment in [&[], &seed[..]] {
        let choose = |suite: Suite| {
            suite
                .parameter("order", Order::ALL)
                .window(100)
                .environment(environment)
        };
        assert_eq!(
            run(&[("a.cpp", &cpp), ("a.rs", &rust)], choose)
                .unwrap()
                .cases
                .len(),
            16
        );
    }
}

#[test]
fn relinking_moves_a_callee_through_a_cache_line() {
    let cpp = cpp(r#"
        int (*callee)() = [] { return 1; };
        FILE* log = fopen("cpp.txt", "a");
        fprintf(log, "%zu\n", size_t(callee) % 64);
        fclose(log);
        bench.add("call", [&] { return callee(); }).run();"#);
    let rust = rust(
        r#"
        use std::io::Write;
        let callee: fn() -> i32 = || 1;
        let mut log = std::fs::File::options().create(true).append(true).open("rust.txt").unwrap();
        writeln!(log, "{}", callee as usize % 64).unwrap();
        bench.case("call", || callee()).run()"#,
    );
    let (files, folder) = (
        [("a.cpp", &*cpp), ("a.rs", &*rust)],
        tempfile::tempdir().unwrap(),
    );
    brief(&files)
        .run(&workspace(&files).in_folder(folder.path()), &mut drop)
        .unwrap();
    for log in ["cpp.txt", "rust.txt"] {
        let text = std::fs::read_to_string(folder.path().join(log)).unwrap();
        let offsets: BTreeSet<usize> = text.lines().map(|line| line.parse().unwrap()).collect();
        assert_eq!(offsets, BTreeSet::from(OFFSETS));
    }
}

/// The report of a callee with a loop, and the places in a cache line that the callee really had.
fn placed(attribute: &str, before_loop: &str, flags: &[&str]) -> (Report, usize) {
    let text = format!(
        r#"#include "dispatch_lab.hpp"
        [[gnu::noinline]] {attribute} long mix(long n) {{
            long sum = 1;
            {before_loop}
            for (long i = 0; i < n; ++i) sum = (sum ^ sum >> 7) * n + (i >> 3) * 77 + (sum << 9) + i * i;
            return sum;
        }}
        DISPATCH_CASES(bench) {{
            FILE* log = fopen("log", "a");
            fprintf(log, "%zu\n", dispatch_lab::opaque(size_t(mix)) % 64);
            fclose(log);
            bench.add("mix", [] {{ return mix(dispatch_lab::opaque(9)); }}).run();
        }}"#
    );
    let folder = tempfile::tempdir().unwrap();
    let mut workspace = workspace(&[]).in_folder(folder.path());
    workspace.insert(
        Source::new("a.cpp", text)
            .unwrap()
            .with_flags(flags.iter().copied()),
    );
    let report = brief(&[("a.cpp", "")]).run(&workspace, &mut drop).unwrap();
    let log = std::fs::read_to_string(folder.path().join("log")).unwrap();
    (report, BTreeSet::from_iter(log.lines()).len())
}

#[test]
fn code_moves_though_the_compiler_aligned_it_or_put_it_first() {
    // What g++ 15 and later put before such a loop.
    let aligned = r#"asm volatile(".p2align 6");"#;
    for (attribute, flags) in [
        ("", &[][..]),
        ("", &["-flto"]),
        ("", &["-s"]),
        ("[[gnu::hot]]", &["-fuse-ld=bfd"]),
    ] {
        let (report, places) = placed(attribute, aligned, flags);
        assert_eq!([report.cases[0].placements, places], [4, 4], "{flags:?}");
    }
}

#[test]
fn an_alignment_that_was_asked_for_is_kept_and_reported() {
    for (attribute, flags, expected) in [
        ("", &["-falign-functions=32"][..], 2),
        ("", &["-falign-functions=64", "-s"], 1),
        ("[[gnu::aligned(64)]]", &["-ffunction-sections"], 1),
        ("__attribute__((aligned (64)))", &[], 1),
    ] {
        let (report, places) = placed(attribute, "", flags);
        assert_eq!(
            [report.cases[0].placements, places],
            [expected; 2],
            "{flags:?}"
        );
        let note = report.notes().pop().unwrap();
        assert!(
            note.contains(&format!("only {expected} distinct")),
            "{note}"
        );
    }
}

#[test]
fn a_bench_notices_that_the_compiler_aligned_its_padding_away() {
    let text = r#"use dispatch_lab::prelude::*;
        fn main() {
            let report = Bench::new().case("sum", || (0..black_box(50u64)).map(black_box).sum::<u64>()).run();
            println!("placements: {}", report.cases[0].placements);
        }"#;
    let source = Source::new("aligned.rs", text)
        .unwrap()
        .with_flags(["-Cllvm-args=-align-loops=64"]);
    let program = workspace(&[]).build(&source).unwrap();
    let output = std::process::Command::new(&program.path).output().unwrap();
    assert!(
        String::from_utf8_lossy(&output.stdout).contains("placements: 1\n"),
        "{output:?}"
    );
}

#[test]
fn a_block_and_its_cases_may_use_every_core_and_each_placement_has_two_processes() {
    let block = rust(
        r#"
        fn cores() -> usize { std::thread::available_parallelism().unwrap().get() }
        let expected: usize = bench.parameter("cores", [0]);
        assert_eq!(cores(), expected);
        std::fs::write(std::process::id().to_string(), "").unwrap();
        bench.case("start", || assert_eq!(std::thread::spawn(cores).join().unwrap(), expected)).run()"#,
    );
    let (files, folder) = ([("a.rs", &*block)], tempfile::tempdir().unwrap());
    let report = Suite::new(["a.rs"])
        .budget(Duration::from_millis(200))
        .parameter("cores", std::thread::available_parallelism())
        .run(&workspace(&files).in_folder(folder.path()), &mut drop)
        .unwrap();
    // One more process learns the parameters.
    let processes = std::fs::read_dir(folder.path()).unwrap().count();
    assert_eq!(
        [report.cases[0].processes, processes],
        [2, 2 * OFFSETS.len() + 1]
    );
}

#[test]
fn work_that_the_compiler_removed_is_reported() {
    let cpp = cpp(r#"
        int count = 0, n = opaque(1000);
        bench.add("constant", [] { return 6 * 7; })
            .add("product", [&] { return n * n; })
            .items(1000)
            .add("folded", [&] { for (int i = 0; i < 1000; ++i) ++count; })
            .add("copied", [&] { static char from[1000], to[1000]; memcpy(opaque(to), opaque(from), 1000); })
            .add("kept", [&] { for (int i = 0; i < 1000; ++i) keep(i); })
            .run();"#);
    let rust = rust(
        r#"
        let n = black_box(1000u64);
        bench.case("constant", || 6 * 7)
            .case("product", || n * n)
            .items(1000)
            .case("folded", || (0..n).sum::<u64>())
            .case("kept", || (0..n).map(black_box).sum::<u64>())
            .run()"#,
    );
    let report = run(&[("a.cpp", &cpp), ("a.rs", &rust)], |suite| suite).unwrap();
    let away = report.filter(|case| case.evidence.as_ref().unwrap().optimised_away);
    assert_eq!(
        away.names(),
        [
            "C++: constant",
            "C++: folded",
            "Rust: constant",
            "Rust: folded"
        ]
    );
    assert!(report.notes()[0].starts_with("Optimised away: `C++: constant`"));
}

#[test]
fn a_file_keeps_its_flags_its_linked_objects_and_its_blocks_in_order() {
    let text = cpp(r#"int far(int); bench.add("far", [] { return far(FLAG); }).run();"#)
        + r#"
        DISPATCH_CASES(bench) {
            double x = bench.parameter("x", {0.1, 2.0});
            const char* word = bench.parameter("word", "abc");
            bench.add("second", [&] { return x * word[0]; }).run();
        }
        int main() { abort(); }"#;
    let mut workspace = workspace(&[]);
    workspace
        .add(Source::new("far.cpp", "int far(int x) { return x; }").unwrap())
        .unwrap();
    let mut source = Source::new("near.cpp", text)
        .unwrap()
        .with_flags(["-DFLAG=1", "-O0", "-Wall", "-Wextra", "-Werror"]);
    source.with.push("far.cpp".into());
    workspace.add(source).unwrap();
    let report = brief(&[("near.cpp", "")])
        .run(&workspace, &mut drop)
        .unwrap();
    let labels: Vec<String> = report.cases.iter().map(|case| report.label(case)).collect();
    assert_eq!(
        labels,
        ["far", "second (x=0.1, word=abc)", "second (x=2, word=abc)"]
    );
    assert!(
        report
            .notes()
            .iter()
            .any(|note| note.starts_with("Not optimised"))
    );
}

#[test]
fn a_failure_names_its_case() {
    let cpp = cpp(r#"
        if (bench.parameter("stop", false)) exit(3);
        bench.add("crash", [] { return *opaque<int*>(nullptr); })
            .add("throw", [] { throw 1; })
            .checked("one", [] { return 1.5; })
            .run();"#);
    let rust =
        rust(r#"bench.case("panic", || panic!("on purpose")).checked("other", || 2.5).run()"#);
    let files = [("a.cpp", &*cpp), ("a.rs", &*rust)];
    let only = |case| run(&files, |suite| suite.only(case));
    assert_fails(
        only("crash"),
        &["The case `a.cpp: crash (stop=false)` was killed by SIGSEGV"],
    );
    assert_fails(
        only("throw"),
        &["a.cpp: throw", "SIGABRT", "terminate called"],
    );
    assert_fails(
        only("panic"),
        &["The case `a.rs: panic` panicked", "on purpose"],
    );
    assert_fails(
        run(&files, |suite| suite.parameter("stop", [true])),
        &["The set-up of the block at `a.cpp:3`", "status 3"],
    );
}

#[test]
fn results_are_compared_across_languages() {
    let cpp = cpp(r#"bench.checked("one", [] { return -1; }).run();"#);
    let rust = rust(r#"bench.checked("other", || u64::MAX).run()"#);
    let outcome = run(&[("a.cpp", &cpp), ("a.rs", &rust)], |suite| suite);
    assert_fails(
        outcome,
        &["`a.cpp: one` returned -1 but `a.rs: other` returned 18446744073709551615"],
    );
}

#[test]
fn a_case_that_never_returns_is_named_and_can_be_interrupted() {
    let text = cpp(r#"bench.add("endless", [] { for (;;) keep(1); }).run();"#);
    let (files, mut last) = ([("a.cpp", &*text)], String::new());
    let workspace = workspace(&files);
    let outcome = brief(&files).run(&workspace, &mut |progress| {
        last = progress.doing;
        if last.contains("endless") {
            workspace.cancel().cancel();
        }
    });
    assert!(matches!(outcome, Err(Error::Interrupted)));
    assert_eq!(last, "Running the case `a.cpp: endless`");
}

#[test]
fn bad_requests_are_refused() {
    let with = |name, values: &[&str]| run(&STEPS, |suite| suite.parameter(name, values));
    assert_fails(with("n", &[]), &["has no values"]);
    assert_fails(
        with("m", &["1"]),
        &["`m` is not among the parameters", "`order`, `n`"],
    );
    assert_fails(with("n", &["many"]), &["`n` cannot be `many`"]);
    assert_fails(
        with("order", &["random"]),
        &["`order` cannot be `random`", "`round-robin`"],
    );
    assert_fails(
        run(&STEPS[1..], |suite| suite.parameter("n", [-1])),
        &["`n` cannot be `-1`"],
    );
    assert_fails(
        run(&STEPS, |suite| suite.parameter("n", 0..)),
        &["more than 2000"],
    );
    assert_fails(
        run(&STEPS, |suite| suite.only("vertual")),
        &["not among the cases"],
    );
    assert_fails(
        run(&STEPS, |suite| suite.only("dyn").baseline("switch")),
        &["which are `dyn`"],
    );
    assert_fails(
        run(&[("none.cpp", "int x;")], |suite| suite),
        &["declares no cases"],
    );
    let unfinished = cpp(r#"bench.add("a", [] {});"#);
    assert_fails(
        run(&[("a.cpp", &unfinished)], |suite| suite),
        &["End it with `.run()`"],
    );
}
