"""Decks in a real browser, at the size of a projector."""

import json
import random
import re
import subprocess
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output

COURSE = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))


@pytest.fixture
def present(reader):
    """Opens a deck, and gives each state that the forward key leads through."""

    def walk(deck):
        reader.set_viewport_size({"width": 1280, "height": 720})
        reader.goto(deck.as_uri())
        steps = reader.evaluate("walk()")
        assert [(step["address"], step["faults"]) for step in steps if step["faults"]] == []
        return list({step["address"]: step for step in steps}.values())

    return walk


@pytest.fixture
def deck(command):
    return lambda *cells: command(list(cells), "handout", "--format", "slides") / "a.slides.html"


def shown(kind, content, source=""):
    return new_code_cell(source, outputs=[new_output("display_data", {kind: content})])


def printed(source, text, **metadata):
    output = new_output("stream", name="stdout", text=text)
    return new_code_cell(source, outputs=[output], metadata=metadata)


def figure(width, height, size, labels):
    texts = "".join(f"<text x='{x}' y='{y}'>{text}</text>" for x, y, text in labels)
    return (
        f"<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' "
        f"font-size='{size}'><path d='M0 0L{width} {height}' stroke='red'/>{texts}</svg>"
    )


def test_every_deck_of_the_course_fits_can_be_read_and_loses_nothing(binary, present, tmp_path):
    options = ["--format", "slides", "--edition", "solution", "--out", tmp_path]
    subprocess.run([binary, "handout", *COURSE, *options], check=True)
    for notebook in COURSE:
        screens = present(tmp_path / f"{notebook.stem}.solution.slides.html")
        text = "".join("".join(screen["text"] for screen in screens).split())
        labels = Counter(label for screen in screens for label in screen["labels"])
        for cell in json.loads(notebook.read_text())["cells"]:
            metadata = cell["metadata"]
            is_left_out = metadata.get("slideshow", {}).get("slide_type") in ("skip", "notes")
            is_folded = metadata.get("jupyter") or re.search("hide|remove", str(metadata))
            if cell["cell_type"] != "code" or is_left_out or is_folded:
                continue
            for line in cell["source"]:
                assert "".join(line.split()) in text, notebook.name
            for output in cell["outputs"]:
                if svg := output.get("data", {}).get("image/svg+xml"):
                    drawn = ElementTree.fromstring("".join(svg)).findall(".//{*}text")
                    missing = Counter((label.text or "").strip() for label in drawn) - labels
                    assert set(missing) <= {""}, notebook.name


def test_any_notebook_is_cut_into_screens_in_order_under_its_heading(deck, present):
    chance, count = random.Random(1), iter(range(10**6))

    def words(most, joint=" "):
        return joint.join(f"w{next(count)}w" for _ in range(chance.randint(most // 2 + 1, most)))

    def lines(most, line):
        return "\n".join(line() for _ in range(chance.randint(most // 2 + 1, most)))

    makers = [
        lambda n: new_markdown_cell(words(10 * n)),
        lambda n: new_markdown_cell(words(4 * n, "_")),
        lambda n: new_markdown_cell(
            lines(n, lambda: f"1. {words(30)}\n    - <sub>{words(3)}</sub>")
        ),
        lambda n: new_markdown_cell(f"> ```\n{lines(n, lambda: '> ' + words(25))}\n> ```"),
        lambda n: new_markdown_cell(
            "|a|b|\n|-|-|\n" + lines(n, lambda: f"|{words(2)}|{words(40)}|")
        ),
        lambda n: new_markdown_cell(f"|a|b|\n|-|-|\n|{words(2)}|{words(9 * n)}|"),
        lambda n: new_markdown_cell("$$" + words(n, "}^{a^b} + \\text{").join(["\\text{", "}$$"])),
        lambda n: new_markdown_cell(
            "\\begin{align}" + lines(n, lambda: f"x &= \\text{{{words(3)}}} \\\\") + "\\end{align}"
        ),
        lambda n: printed(lines(n, lambda: f"// {words(30)}"), lines(n, lambda: words(4))),
        lambda n: printed(words(2), lines(9 * n, lambda: words(3)), tags=["exercise"]),
        lambda n: shown(
            "text/html",
            "<div style='height:90px;width:3000px;overflow:auto;font-size:7px;white-space:pre'>"
            + lines(n, lambda: words(60)),
        ),
    ]
    cells = [new_markdown_cell("## The heading")]
    cells += [make(size) for size in (2, 9, 25, 70) for make in makers]
    chance.shuffle(body := cells[1:])
    screens = present(deck(cells[0], *body))
    assert {screen["heading"] for screen in screens} == {"The heading"}
    text = "".join(screen["text"].removeprefix("The heading") for screen in screens)
    written = [str([cell.source, cell.get("outputs")]) for cell in body]
    assert re.findall(r"w\d+w", text.replace("ab", "")) == re.findall(r"w\d+w", "".join(written))


def test_a_large_table_keeps_each_value_with_its_row_and_column(deck, present, reader):
    columns, rows = range(30), range(40)
    head = "".join(f"<th>column{column}</th>" for column in columns)
    body = "".join(
        f"<tr>{f'<th rowspan=20>half{row // 20}</th>' if row % 20 == 0 else ''}"
        + "".join(f"<td>half{row // 20}:{row}:column{column}</td>" for column in columns)
        for row in rows
    )
    present(deck(shown("text/html", f"<table><thead><tr><th></th>{head}<tbody>{body}</table>")))
    values = reader.locator("td").evaluate_all(
        """cells => cells.map(cell => [
            cell.parentElement.cells[0].textContent,
            cell.closest("table").rows[0].cells[cell.cellIndex].textContent,
            cell.textContent])"""
    )
    assert len({value for *_, value in values}) == len(values) == len(columns) * len(rows)
    assert all(re.fullmatch(rf"{row}:\d+:{column}", value) for row, column, value in values)


def test_a_large_figure_is_shown_in_parts_that_hold_every_label(deck, present):
    chance = random.Random(2)
    crowd = [(chance.randrange(1500), chance.randrange(20, 900), f"a{n}") for n in range(900)]
    column = [(5, 20 * n, f"b{n}") for n in range(1, 99)]
    cells = [
        shown("image/svg+xml", figure(1600, 920, 9, crowd)),
        shown("text/html", f"<div>{figure(300, 2000, 12, column)}</div>"),
    ]
    screens = present(deck(new_markdown_cell("## " + "A very long heading. " * 12), *cells))
    seen = {label for screen in screens for label in screen["labels"]}
    assert seen == {text for *_, text in crowd + column}


def test_a_figure_that_fills_a_screen_is_not_shrunk_for_what_stands_above_it(deck, present, reader):
    full = figure(940, 458, 12, [(9, 20, "label")])
    folded = shown("image/svg+xml", full)
    folded.metadata.tags = ["hide-output"]
    cells = [new_markdown_cell(f"# Title\n\n- one\n  - <div>{full}</div>"), folded]
    assert [screen["labels"] for screen in present(deck(*cells))] == [[], ["label"], []]
    reader.get_by_text("Output").click()
    assert [(it["labels"], it["faults"]) for it in reader.evaluate("walk()")][-1] == (["label"], [])


def test_code_stands_beside_its_result_and_a_figure_uses_the_width(deck, present, reader):
    cells = [
        new_markdown_cell("## Beside"),
        printed("let sum = 1 + 2;\nsum", "3"),
        new_markdown_cell("## Wide"),
        shown("image/svg+xml", figure(700, 200, 12, [(9, 20, "label")]), "%vtable Circle"),
    ]
    present(deck(*cells))
    assert reader.locator("img").bounding_box()["width"] > 1150
    reader.keyboard.press("Home")
    code, result = (part.bounding_box() for part in reader.locator("pre:visible").all())
    assert (code["y"], code["x"] + code["width"] < result["x"]) == (result["y"], True)


def test_folded_code_is_absent_and_folded_output_opens_at_a_click(deck, present, reader):
    cells = [
        printed("check()", "verdict", jupyter={"source_hidden": True}),
        printed("ask()", "answer\n" * 90, tags=["hide-output"]),
        new_markdown_cell("End"),
    ]
    text = "".join(screen["text"] for screen in present(deck(*cells)))
    assert text == "verdictask()OutputEnd"
    reader.keyboard.press("Home")
    reader.get_by_text("Output").click()
    screens = reader.evaluate("walk()")
    assert sum(screen["text"].count("answer") for screen in screens) == 90
    assert not any(screen["faults"] for screen in screens)


def test_a_window_of_another_size_shows_the_same_screens(deck, present, reader):
    address = deck(new_markdown_cell("## Long\n" + "- item\n" * 50))
    texts = [screen["text"] for screen in present(address)]
    reader.set_viewport_size({"width": 1920, "height": 1080})
    reader.goto("about:blank")
    reader.goto(address.as_uri())
    assert [(it["text"], it["faults"]) for it in reader.evaluate("walk()")] == [
        (text, []) for text in texts
    ]
    reader.set_viewport_size({"width": 390, "height": 800})
    reader.reload()
    assert reader.locator("li:visible").count() == 50
