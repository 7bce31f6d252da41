"""Completion and inspection, with the cursor at the `|`."""

import pytest


@pytest.fixture(scope="module")
def kernel(shared_kernel):
    for code in [
        "/// A round shape.\nstruct Circle { radius: f64 }\n"
        "impl Circle {\n/// In square metres.\nfn area(&self) -> f64 { self.radius } }\n"
        "let circle = Circle { radius: 1.0 };\n"
        "let mut table = std::collections::HashMap::<u8, String>::new();",
        "%%cpp shapes.hpp\nstruct TShape {};",
    ]:
        assert shared_kernel.execute(code).status == "ok"
    return shared_kernel


def ask(kernel, kind, marked):
    code, cursor = marked.replace("|", ""), marked.index("|")
    return code, kernel.request(kind, code=code, cursor_pos=cursor, detail_level=0).reply


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("circle.ra|", "circle.radius"),
        ('let s = "😀é"; circle.ar| + 1.0', 'let s = "😀é"; circle.area() + 1.0'),
        ("table[&1].to_upp|", "table[&1].to_uppercase()"),
        ("Ben|", "Bench"),
        ("drop(&cir|)", "drop(&circle)"),
        ("drop(&mut tab|", "drop(&mut table"),
        ("fn f(c: &Circle) -> f64 {\n    c.ra|", "fn f(c: &Circle) -> f64 {\n    c.radius"),
        ('println!("{}", circle.ra|', 'println!("{}", circle.radius'),
        ("std::vec![1.0, circle.ra|]", "std::vec![1.0, circle.radius]"),
        ("%%rust\nfn main() { String::ne| }", "%%rust\nfn main() { String::new() }"),
        ("%timeit circle.ra|", "%timeit circle.radius"),
        (":de|", ":dep"),
        ("%vt|", "%vtable"),
        ("%c|", "%%cpp"),
        ("%layout sh|", "%layout shapes.hpp"),
        ("%layout shapes.hpp TS|", "%layout shapes.hpp TShape"),
        ("%layout Cir|", "%layout Circle"),
        ("%%cpp --ex|", "%%cpp --expect"),
        ("%%cpp --expect li|", "%%cpp --expect link-error"),
        ('%%cpp\n#include "sh|', '%%cpp\n#include "shapes.hpp'),
    ],
)
def test_completion(kernel, marked, expected):
    code, reply = ask(kernel, "complete_request", marked)
    before, after = code[: reply["cursor_start"]], code[reply["cursor_end"] :]
    assert expected in [before + match + after for match in reply["matches"]]


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("circle.ar|ea()", "In square metres"),
        ("if true { table.insert(|1, String::new()); }", "Inserts a key-value pair"),
        ("table.insert(1, |", "Inserts a key-value pair"),
        ("table.insert(1, Str|ing::new())", "Inserts a key-value pair"),
        ('println!("{}", circle.ar|ea())', "In square metres"),
        ("cir|cle", "Circle"),
        ("Cir|cle", "A round shape"),
        ("%as|m f", "--vs"),
        ("%layout sha|pes.hpp", "struct TShape"),
    ],
)
def test_inspection(kernel, marked, expected):
    assert expected in ask(kernel, "inspect_request", marked)[1]["data"]["text/plain"]


def test_a_cell_does_not_wait_for_the_analyser(start_kernel):
    kernel = start_kernel()
    question = kernel.send("complete_request", code="Stri", cursor_pos=4)
    cell = kernel.client.execute("!true")
    assert kernel.reply_to(question)["matches"] == []
    assert kernel.reply_to(cell)["status"] == "ok"


def test_a_missing_rust_src_names_its_fix_and_cells_still_run(start_kernel, tmp_path):
    kernel = start_kernel(env={"RUST_SRC_PATH": str(tmp_path)})
    assert "rustup component add rust-src" in str(ask(kernel, "complete_request", "St|")[1])
    assert kernel.execute("1 + 1").text.strip() == "2"
