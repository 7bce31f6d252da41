//! `Bench`, `%timeit` and `%bench` in a notebook.

use crate::*;

/// Runs cells that may fail, and returns each one's outputs as JSON text.
fn outputs_of<const N: usize>(sources: [&str; N]) -> [String; N] {
    let desk = Desk::with(sources.map(|source| tagged("raises-exception", code(source))));
    finish(&mut desk.command("run a.ipynb --quick"));
    let executed = desk.json("out/a.ipynb");
    std::array::from_fn(|index| executed["cells"][index]["outputs"].to_string())
}

#[test]
fn timeit_uses_variables_and_binds_its_report() {
    let [_, timed, read, mistaken, unknown] = outputs_of([
        "let steps: Vec<fn(u64) -> u64> = vec![|x| x + 1, |x| x * 3];",
        "%timeit --items steps.len() --as report chained(&steps, |step, x| step(x)) // two calls",
        "let case = &report.cases[0];\n\
         println!(\"{:?}\", (case.items, case.evidence.as_ref().unwrap().indirect_calls));",
        "%timeit steps.nothing()",
        "%timeit --itmes 3 1 + 1",
    ]);
    assert_has(
        &timed,
        &["per item", "text/html", "image/svg+xml", "image/png"],
    );
    assert_has(&read, &["(Some(2), 2)"]);
    assert_has(&mistaken, &["CompileError", "nothing"]);
    assert_has(&unknown, &["UsageError", "--items"]);
}

#[test]
fn bench_sweeps_files_and_binds_its_report() {
    let [_, _, timed, read, twice, missing] = outputs_of([
        concat!(
            "%%cpp steps.cpp\n",
            include_str!("../timing/fixtures/steps.cpp")
        ),
        concat!(
            "%%rust steps.rs\n",
            include_str!("../timing/fixtures/steps.rs")
        ),
        "%bench steps.cpp steps.rs -p n=3,5 --only virtual --only dyn --baseline dyn --as report",
        "println!(\"calls: {}\", report.at(\"n\", 5).evidence(\"virtual\").indirect_calls);",
        "%bench steps.cpp -p n=1 -p n=2",
        "%bench step.cpp",
    ]);
    assert_has(
        &timed,
        &["C++: virtual", "Rust: dyn", "relinked", "image/png"],
    );
    assert_lacks(&timed, &["switch"]);
    assert_has(&read, &["calls: 5"]);
    assert_has(&twice, &["comes twice"]);
    assert_has(&missing, &["Did you mean `steps.cpp`"]);
}

#[test]
fn a_case_that_panics_or_crashes_in_a_cell_is_named() {
    let [panicked, crashed, after] = outputs_of([
        "Bench::new().case(\"fragile\", || assert!(black_box(false), \"on purpose\")).run()",
        "Bench::new().case(\"wild\", || unsafe { *black_box(8 as *const u64) }).run()",
        "Bench::new().case(\"constant\", || 6 * 7).run().table()",
    ]);
    assert_has(&panicked, &["`fragile`", "on purpose"]);
    assert_has(&crashed, &["`wild`", "SIGSEGV"]);
    assert_has(&after, &["Optimised away: `constant`"]);
}

#[test]
fn own_figures_show_inline_in_both_styles() {
    let draw = "((90, 60), |root| Ok(root.draw(&Circle::new((30, 30), 9, BLUE))?))";
    let [_, ours, evcxrs] = outputs_of([
        "use dispatch_lab::plotters::prelude::*;",
        &format!("figure{draw}"),
        &format!("evcxr_figure{draw}"),
    ]);
    assert_has(
        &ours,
        &["<circle", "image/png", "A figure of 90 by 60 pixels"],
    );
    assert_has(&evcxrs, &["<circle", "text/html"]);
}
