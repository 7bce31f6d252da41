//! Comparisons, text, HTML and the magics.

use super::{assembly, check_mentions, fixture, source};
use dispatch_lab::display::Show;
use dispatch_lab::inspect::code::{Assembly, Comparison, Row};
use dispatch_lab::render::{Rendered, render};
use serde_json::json;

const PAIRS: &str = r#"
int left(int), right(int);
int calls_left(int x) { return x > 3 ? left(x) + 1 : 0; }
int calls_left_again(int x) { return x > 3 ? left(x) + 1 : 0; }
int calls_right(int x) { return x > 3 ? right(x) + 1 : 0; }
int checks_first(int x) { if (x == 9) return 1; return x > 3 ? left(x) + 1 : 0; }
double half(double x) { return x * 0.5; }
double third(double x) { return x * 0.3; }
const char* markup() { return "<script>&"; }"#;

fn compare(left: &str, right: &str) -> Comparison {
    let source = source("pairs.cpp", PAIRS, "-O0");
    Comparison::new(assembly(&source, left), assembly(&source, right))
}

fn rendered(value: impl Show) -> Rendered {
    render(value).unwrap().remove(0)
}

#[test]
fn addresses_and_labels_make_no_difference_but_callees_and_constants_do() {
    assert!(compare("calls_left", "calls_left_again").is_identical());
    let callees = compare("calls_left", "calls_right");
    assert!(callees.differences() == 1 && callees.differs_only_in_callees());
    let constants = compare("half", "third");
    assert!(constants.differences() == 1 && !constants.differs_only_in_callees());
    let longer = compare("calls_left", "checks_first");
    let added = longer.right.instruction_count() - longer.left.instruction_count();
    let unmatched = longer.rows.iter().filter(|row| row.left.is_none());
    assert_eq!(unmatched.count(), added);
    let is_branch =
        |row: &&Row| longer.instructions(**row)[0].is_some_and(|it| it.mnemonic == "jle");
    assert!(longer.is_same(*longer.rows.iter().find(is_branch).unwrap()));
}

#[test]
fn a_listing_shows_lines_and_marks() {
    let function = assembly(&fixture("calls.cpp", ""), "tail");
    insta::assert_snapshot!(rendered(&function).text, @r"
    tail(Shape*)  (calls.cpp, g++ -O2)

    14  int tail(Shape* shape) { return shape->draw(); }

    14  mov     rax, [rdi]         loads the table pointer
    14  jmp     qword ptr [rax+8]  loads the slot at +8; indirect tail call

    2 instructions, 6 bytes, 1 indirect call.
    ");
    let stored = serde_json::to_string(&function).unwrap();
    assert_eq!(serde_json::from_str::<Assembly>(&stored).unwrap(), function);
}

#[test]
fn the_users_text_stays_text() {
    let html = rendered(assembly(&source("pairs.cpp", PAIRS, ""), "markup"))
        .html
        .unwrap();
    assert_eq!(html.matches("&lt;script&gt;&amp;").count(), 2, "{html}");
    assert!(!html.contains("<script"));
}

#[test]
fn the_magics_take_files_flags_and_a_second_function() {
    let program = format!(
        "%%cpp program.cpp --expect signal\n{}",
        fixture("program.cpp", "").text
    );
    let cases = [
        (
            "%asm program.cpp through_second_base --att",
            "jmpq    *(%rax)",
        ),
        (
            "%asm program.cpp C::bm1 --vs -O0",
            "Right: C::bm1()  (program.cpp, g++ -O0)",
        ),
        (
            "%asm program.cpp C::bm1 --vs D::bm1 --cxx clang++",
            "Right: D::bm1()  (program.cpp, clang++ -O2)",
        ),
        (
            "%trace program.cpp spins --steps 7",
            "Stopped at the limit of 7 steps",
        ),
        ("%asm progam.cpp spins", "Did you mean `program.cpp`?"),
        ("%asm program.cpp", "Name a function"),
    ];
    let codes = [program.as_str()]
        .into_iter()
        .chain(cases.map(|(code, _)| code));
    let cell = |code| json!({"cell_type": "code", "metadata": {}, "source": code, "outputs": [], "execution_count": null});
    let cells: Vec<_> = codes.map(cell).collect();
    let notebook = json!({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4});
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.ipynb"), notebook.to_string()).unwrap();
    let mut run = std::process::Command::new(env!("CARGO_BIN_EXE_dispatch-lab"));
    run.args(["run", "a.ipynb", "--keep-going", "--out", "out"])
        .current_dir(&folder)
        .output()
        .unwrap();
    let executed = std::fs::read(folder.path().join("out/a.ipynb")).unwrap();
    let executed: serde_json::Value = serde_json::from_slice(&executed).unwrap();
    for (position, (_, expected)) in cases.iter().enumerate() {
        check_mentions(
            &executed["cells"][position + 1]["outputs"].to_string(),
            expected,
        );
    }
}
