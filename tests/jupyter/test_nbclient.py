"""A notebook gives the same outputs through Jupyter as through `run`."""

import subprocess

import nbformat
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

CELLS = [
    """%%cpp shape.hpp
struct Shape { virtual int sides() const = 0; virtual ~Shape() = default; };
struct Square : Shape { int sides() const override { return 4; } };""",
    """%%cpp main.cpp
#include <cstdio>
#include "shape.hpp"
int main() { printf("%d sides\\n", Square().sides()); }""",
    "%vtable main.cpp Square",
    "%%cpp --expect compile-error\nint main() { return missing; }",
    """trait Shape { fn sides(&self) -> u32; }
struct Triangle;
impl Shape for Triangle { fn sides(&self) -> u32 { 3 } }
let shape: Box<dyn Shape> = Box::new(Triangle);""",
    'for line in 0..3 { println!("line {line}"); }\nshape.sides()',
    'panic!("on purpose");',
    "shape.sides() + 1",
]


def outputs(notebook):
    return [(cell.execution_count, cell.outputs) for cell in notebook.cells]


def test_nbclient_and_run_agree(binary, tmp_path):
    notebook = new_notebook(cells=[new_code_cell(source) for source in CELLS])
    notebook.cells[-2].metadata.tags = ["raises-exception"]
    nbformat.write(notebook, tmp_path / "both.ipynb")

    subprocess.run([binary, "run", "both.ipynb", "--out", "out"], cwd=tmp_path, check=True)
    recorded = nbformat.read(tmp_path / "out/both.ipynb", as_version=4)
    nbformat.validate(recorded)
    client = NotebookClient(notebook, kernel_name="dispatch-lab", coalesce_streams=True)
    client.execute(cwd=str(tmp_path))

    assert outputs(recorded) == outputs(notebook)
    assert notebook.cells[-1].outputs[0].data["text/plain"] == "4"
    assert recorded.metadata.language_info == notebook.metadata.language_info
