"""Plays the cell sequences in cases/, each in a fresh kernel.

For each cell: `status` is the reply's ("ok" by default); `has` and `lacks` are regular expressions
over all the text that it showed; `shows` is that text exactly; `stdin` answers its prompts;
`interrupt` is the text after which the user interrupts; `displays` counts its rich outputs; `id` is
the client's name for it. A case's `files` and `env` are there when its kernel starts, and a cell's
`files` are written before that cell.
"""

import re
import tomllib
from pathlib import Path

import pytest

CASES = [
    pytest.param(case, id=f"{path.stem}: {case['name']}")
    for path in sorted((Path(__file__).parent / "cases").glob("*.toml"))
    for case in tomllib.loads(path.read_text())["case"]
]


def write_files(folder, holder):
    for name, text in holder.get("files", {}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def play(kernel, cell):
    write_files(kernel.folder, cell)
    if "interrupt" not in cell:
        return kernel.execute(cell["code"], stdin=cell.get("stdin"), cell_id=cell.get("id"))
    request = kernel.start_cell(cell["code"], until_it_prints=cell["interrupt"])
    return kernel.collect(request, interrupt_after=0.1)


@pytest.mark.parametrize("case", CASES)
def test_sequence(start_kernel, tmp_path, case):
    write_files(tmp_path, case)
    kernel = start_kernel(env=case.get("env"))
    for cell in case["cells"]:
        result = play(kernel, cell)
        report = f"{cell['code']}\n--- showed ---\n{result.text[-3000:]}"
        assert result.status == cell.get("status", "ok"), report
        for pattern in cell.get("has", []):
            assert re.search(pattern, result.text, re.MULTILINE), f"no {pattern}: {report}"
        for pattern in cell.get("lacks", []):
            assert not re.search(pattern, result.text, re.MULTILINE), f"{pattern}: {report}"
        if "shows" in cell:
            assert result.text.strip() == cell["shows"], report
        if "displays" in cell:
            assert len(result.displays) == cell["displays"], report


def test_an_interrupt_while_compiling_costs_no_variable_and_no_setting(kernel):
    play(kernel, {"code": ":checks 1\nstruct P(u8);\nlet p = P(7);"})
    endless = "#[allow(long_running_const_eval)]\nconst N: u8 = loop {};\nstruct P(f32);\nN"
    assert kernel.execute(endless, interrupt_after=1).reply["ename"] == "Interrupted"
    assert kernel.execute("p.0").text.strip() == "7"
    assert kernel.execute("cfg!(debug_assertions)").text.strip() == "true"


def test_an_interrupt_at_a_prompt_costs_no_variable(kernel):
    kernel.execute("let mut line = String::from('a');")
    code = "std::io::stdin().read_line(&mut line)?;\nline.clear();"
    assert kernel.execute(code, stdin=[], interrupt_after=2).reply["ename"] == "Interrupted"
    assert kernel.execute("line").text.strip() == '"a"'
