"""Real JupyterLab, started by `lab`, in a headless browser."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from playwright.sync_api import expect

from driver import PATIENCE, eventually

OFFLINE_LAB = [
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]
CELLS = {
    "bind": "let numbers: Vec<u64> = (0..1000).collect();\nnumbers.len()",
    "plot": """Bench::new()
    .case("sum", || black_box(&numbers).iter().sum::<u64>())
    .case("max", || black_box(&numbers).iter().max().copied())
    .run()""",
    "prompt": """let mut name = String::new();
std::io::stdin().read_line(&mut name)?;
println!("hello, {}!", name.trim());""",
    "flood": 'for line in 0.. { println!("line {line}"); }',
    "read": "numbers[7] * 6",
}
PROSE = Path(__file__).with_name("prose.md").read_text().split("\n<!-- cell -->\n")


@pytest.fixture
def cells():
    return [new_code_cell(source) for source in CELLS.values()]


@pytest.fixture
def notebook_address(binary, tmp_path, cells):
    folder, runtime = tmp_path / "course", tmp_path / "runtime"
    folder.mkdir()
    kernelspec = {"name": "dispatch-lab", "display_name": "Dispatch Lab"}
    nbformat.write(
        new_notebook(cells=cells, metadata={"kernelspec": kernelspec}), folder / "t.ipynb"
    )
    settings = Path(os.environ["JUPYTER_CONFIG_DIR"], "lab/user-settings/@jupyterlab")
    for name, values in {
        "notebook-extension/tracker": {"windowingMode": "none"},
        "apputils-extension/notification": {"fetchNews": "false"},
    }.items():
        (settings / name).parent.mkdir(parents=True, exist_ok=True)
        (settings / f"{name}.jupyterlab-settings").write_text(json.dumps(values))

    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = {**os.environ, "PATH": path, "JUPYTER_RUNTIME_DIR": str(runtime)}
    command = [binary, "lab", folder, "--", "--no-browser", "--ip=127.0.0.1", "--port=0"]
    with subprocess.Popen([*command, *OFFLINE_LAB], env=env) as server:
        try:
            details = runtime / f"jpserver-{server.pid}.json"
            assert eventually(lambda: details.exists() and details.read_text(), PATIENCE)
            found = json.loads(details.read_text())
            yield f"{found['url']}lab/tree/t.ipynb?token={found['token']}"
        finally:
            server.terminate()


def test_run_plot_prompt_interrupt_and_restart(notebook_address, page, tmp_path):
    def press(command):
        page.locator(f".jp-NotebookPanel-toolbar [data-command='notebook:{command}']").click()

    def run(name):
        cell = page.locator(".jp-Notebook .jp-CodeCell").nth(list(CELLS).index(name))
        cell.locator(".cm-content").click()
        page.keyboard.press("Control+Enter")
        return cell.locator(".jp-OutputArea")

    def wait_until_idle():
        expect(page.get_by_text(re.compile(r"Dispatch Lab.*\| Idle"))).to_be_visible()

    page.goto(notebook_address)
    wait_until_idle()
    expect(run("bind")).to_contain_text("1000")

    plot = run("plot").locator("img").first
    expect(plot).to_be_visible()
    page.wait_for_function("image => image.naturalWidth > 300", arg=plot.element_handle())

    greeting = run("prompt")
    greeting.locator(".jp-Stdin-input").fill("Ada")
    page.keyboard.press("Enter")
    expect(greeting).to_contain_text("hello, Ada!")
    page.screenshot(path=tmp_path / "jupyterlab.png")

    flood = run("flood")
    expect(flood).to_contain_text("only the end is kept")
    press("interrupt-kernel")
    expect(flood).to_contain_text(re.compile("interrupted", re.IGNORECASE))
    expect(flood).not_to_contain_text("rate exceeded")
    expect(run("read")).to_contain_text("42")

    press("restart-kernel")
    with page.expect_response("**/restart*"):
        page.locator(".jp-Dialog .jp-mod-accept").click()
    wait_until_idle()
    expect(run("read")).to_contain_text("cannot find value `numbers`")


@pytest.mark.parametrize("cells", [[new_markdown_cell(source) for source in PROSE]])
def test_a_page_reads_as_jupyterlab_shows_it(notebook_address, cells, command, reader):
    def read(selector):
        anchors = (
            reader.locator(selector)
            .locator("h1, h2")
            .evaluate_all("all => all.map(it => it.dataset.jupyterId ?? it.id)")
        )
        return [*reader.locator(selector).evaluate_all("all => all.map(reading)"), anchors]

    reader.goto(notebook_address)
    rendered = ".jp-Notebook .jp-RenderedMarkdown"
    for number, source in enumerate(PROSE):
        if re.search(r"\$.*\$", source, re.DOTALL) and "```" not in source:
            cell = reader.locator(rendered).nth(number)
            expect(cell.locator("mjx-container math").first).to_be_attached()
    in_jupyterlab = read(rendered)
    reader.goto((command(cells, "handout") / "a.html").as_uri())
    for ours, theirs in zip(read(".cell"), in_jupyterlab, strict=True):
        assert ours == theirs
