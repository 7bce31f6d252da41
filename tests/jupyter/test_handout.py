"""Handouts in a real browser, and the files of a run in the programs that people open them with."""

import re
import socket
import subprocess

import nbformat
import pandas
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output


def shown(kind, content):
    return new_code_cell(outputs=[new_output("display_data", {kind: content})])


def test_the_keyboard_drives_the_slides(command, page):
    roles = {"one": "slide", "two": "fragment", "three": "-", "aside": "notes", "four": "subslide"}
    cells = [
        new_markdown_cell(text, metadata={"slideshow": {"slide_type": role}})
        for text, role in roles.items()
    ]
    page.goto((command(cells, "handout", "--format", "slides") / "a.slides.html").as_uri())
    for key, visible in [
        ("Home", "one"),
        ("ArrowRight", "one two three"),
        ("Space", "four"),
        ("ArrowRight", "four"),
        ("ArrowLeft", "one two three"),
        ("n", "one two three aside"),
        ("PageUp", "one"),
    ]:
        page.keyboard.press(key)
        assert page.locator(".slide p:visible").all_inner_texts() == visible.split(), key


def test_a_notebook_cannot_make_the_browser_run_or_load_anything(command, page):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/x"
        html = (
            "<script>document.title = 'ran'</script>"
            f"<img src='{address}' onerror=\"document.title = 'ran'\">"
            f"<link rel=preconnect href='{address}'><p style='background: url({address})'>kept</p>"
        )
        svg = f"<svg xmlns='http://www.w3.org/2000/svg'><image href='{address}'/></svg>"
        cells = [
            new_markdown_cell(f"![]({address})\n\n{html}"),
            shown("text/html", html),
            shown("image/svg+xml", svg),
        ]
        blocked = []
        page.on("console", lambda message: blocked.append(message.text))
        page.goto((command(cells, "handout") / "a.html").as_uri())
        assert (page.title(), page.get_by_text("kept").count()) == ("a", 2)
        assert blocked == [], "the security policy had to step in"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_pdf_numbers_its_pages_clips_no_listing_and_splits_no_figure(command):
    words = [f"w{number}" for number in range(120)]
    wide = " ".join(words)
    figure = (
        "<svg xmlns='http://www.w3.org/2000/svg' width='600' height='2000' font-size='40'>"
        "<text y='50'>summit</text><text y='1990'>valley</text></svg>"
    )
    table = f"<div style='overflow-x:auto'><table><tr><td style='white-space:pre'>{wide}"
    cells = [new_code_cell(f"// {wide}"), shown("text/html", table), shown("image/svg+xml", figure)]
    pdf = command(cells, "handout", "--format", "pdf") / "a.pdf"
    pages = subprocess.check_output(["pdftotext", pdf, "-"], text=True).split("\f")[:-1]
    assert [re.search(r"\d+ ?/ ?\d+", text)[0].replace(" ", "") for text in pages] == ["1/2", "2/2"]
    assert re.findall(r"w\d+", pages[0]) == words * 2
    assert re.findall("summit|valley", pages[1]) == ["summit", "valley"]


def test_the_files_of_a_run_open_in_nbformat_and_pandas(command):
    timed = """Bench::new().sweep("n", [8u64, 64], |bench, n| {
        let total = || (0..n).map(black_box).sum::<u64>();
        bench.case("=1+1", total).case("é, \\"quoted\\"", total).run()
    })"""
    failing = new_code_cell('panic!("on purpose")', metadata={"tags": ["raises-exception"]})
    out = command([new_code_cell(timed), failing], "run", "--quick")
    nbformat.validate(nbformat.read(out / "a.ipynb", as_version=nbformat.NO_CONVERT))
    table = pandas.read_csv(out / "results.csv")
    assert list(table.case) == ["'=1+1", 'é, "quoted"'] * 2
    assert list(table.parameter_n) == [8, 8, 64, 64]
    assert ((table.low_ns <= table.median_ns) & (table.median_ns <= table.high_ns)).all()
