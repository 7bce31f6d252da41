"""Completion and inspection, with the cursor at the `|`."""

import pytest


@pytest.fixture(scope="module")
def kernel(shared_kernel):
    for code in [
        "struct Circle { radius: f64 }\n"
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
        ("cir|cle", "Circle"),
        ("%as|m f", "--vs"),
        ("%layout sha|pes.hpp", "struct TShape"),
    ],
)
def test_inspection(kernel, marked, expected):
    assert expected in ask(kernel, "inspect_request", marked)[1]["data"]["text/plain"]


def test_a_missing_rust_src_names_its_fix_and_cells_still_run(start_kernel, tmp_path):
    kernel = start_kernel(env={"RUST_SRC_PATH": str(tmp_path)})
    assert "rustup component add rust-src" in str(ask(kernel, "complete_request", "St|")[1])
    assert kernel.execute("1 + 1").text.strip() == "2"
