"""Pages on a phone, on a laptop, in the dark and on paper."""

import re
import subprocess
from pathlib import Path
from urllib.parse import unquote, urlparse

import nbformat
import pytest
from nbconvert import LatexExporter
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from traitlets.config import Config

COURSE = Path(__file__).parents[2] / "notebooks"


@pytest.fixture(scope="module")
def course(binary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    subprocess.run([binary, "handout", COURSE, "--out", folder], check=True)
    return sorted(folder.glob("[0-9]*.html"))


def text_of(pdf):
    return subprocess.check_output(["pdftotext", "-layout", pdf, "-"], text=True)


def test_on_a_phone_nothing_is_off_the_page_and_figures_can_be_read(course, reader):
    reader.set_viewport_size({"width": 390, "height": 800})
    for page in course:
        reader.goto(page.as_uri())
        assert reader.evaluate("document.documentElement.scrollWidth") == 390, page.name
        sizes = reader.evaluate("visibleImages().flatMap(labelsOf).map(label => label.size)")
        assert min(sizes) > 10.9, page.name


@pytest.mark.parametrize("width", [1024, 1280])
def test_on_a_laptop_nothing_hides_its_right_side(course, reader, width):
    reader.set_viewport_size({"width": width, "height": 720})
    for page in course:
        reader.goto(page.as_uri())
        assert reader.evaluate("scrollers().map(it => it.textContent)") == [], page.name
        assert reader.evaluate("document.documentElement.scrollWidth") == width, page.name


def test_next_leads_through_the_course_and_every_link_leads_somewhere(course, page):
    page.goto(course[0].with_name("index.html").as_uri())
    page.get_by_role("link").first.click()
    for number, file in enumerate(course):
        page.wait_for_url(file.as_uri())
        for link in map(urlparse, page.evaluate("[...document.links].map(link => link.href)")):
            assert link.scheme != "file" or Path(unquote(link.path)).exists(), link
        ending = page.locator("body > :last-child a").evaluate_all("it => it.map(a => a.rel)")
        assert ending == ["prev"] * (number > 0) + ["index"] + ["next"] * (file != course[-1])
        if file != course[-1]:
            page.locator("[rel=next]").click()


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_an_authors_colours_can_be_read_in_either_theme(command, reader, theme):
    inside = "words, <a href='#x'>a link</a> and <code>code</code>"
    styles = ["background:#ffe", "background-color:LightBlue", "background:rgb(20, 30, 60)"]
    styles += ["color:black", "color:navy !important", "background:#fff;color:#222"]
    boxes = [f"<div style='{style}'>{inside}</div>" for style in styles]
    boxes += [f"<div class='alert alert-{kind}'>{inside}</div>" for kind in ("warning", "info")]
    boxes += ["<font color='darkred'>red</font> $\\color{blue}{x}$"]
    codes = [*range(30, 38), *range(40, 48), *range(90, 98), "7", "31;42", "48;5;230"]
    coloured = "".join(f"\x1b[{code}m{code}\x1b[0m " for code in codes)
    clear = "<svg xmlns='http://www.w3.org/2000/svg' width='9' height='9'></svg>"
    cells = [
        new_markdown_cell("\n\n".join([*boxes, f"<div>{clear}</div>"])),
        new_code_cell(outputs=[new_output("stream", name="stdout", text=coloured)]),
    ]
    reader.emulate_media(color_scheme=theme)
    reader.goto((command(cells, "handout") / "a.html").as_uri())
    assert [it for it in reader.evaluate("contrasts()") if it[1] < 4.4] == []
    ground = reader.locator("img").evaluate("it => getComputedStyle(it).backgroundColor")
    assert ground == "rgb(255, 255, 255)"


def test_a_pdf_has_every_column_whole_and_links_to_its_neighbours(binary, tmp_path):
    names = [f"heading_{number:02}" for number in range(40)]
    values = [str(1_000_003 * (number + 1)) for number in range(40)]
    table = "\n".join(f"|{'|'.join(row)}|" for row in (names, ["-"] * 40, values))
    formula = "$$" + " + ".join(str(9000 + number) for number in range(60)) + "$$"
    texts = {"a": f"{table}\n\n{formula}\n\n[on](b%20(2).ipynb#Part)", "b (2)": "## Part"}
    for name, text in texts.items():
        nbformat.write(new_notebook(cells=[new_markdown_cell(text)]), tmp_path / f"{name}.ipynb")
    subprocess.run([binary, "handout", ".", "--format", "pdf"], cwd=tmp_path, check=True)
    first, second = (tmp_path / "handouts" / f"{name}.pdf" for name in texts)
    assert set(re.findall(r"\w+", text_of(first))) >= {*names, *values, "9059"}
    for pdf, links in (first, {"b%20%282%29.pdf#Part", "b%20%282%29.pdf"}), (second, {"a.pdf"}):
        listed = subprocess.run(["pdfinfo", "-url", pdf], text=True, capture_output=True)
        assert ({it.split()[-1] for it in listed.stdout.splitlines()[1:]}, listed.stderr) == (
            links,
            "",
        )
        assert not re.search(rb"file:|\.invalid", pdf.read_bytes())


def test_nbconvert_makes_latex_of_a_figure_with_no_other_program(command, monkeypatch):
    source = "%%cpp a.cpp\nstruct Pair { int first; long second; };"
    out = command([new_code_cell(source), new_code_cell("%layout a.cpp Pair")], "run")
    with monkeypatch.context() as bare:
        bare.setenv("PATH", "")
        config = Config({"SVG2PDFPreprocessor": {"enabled": False}})
        latex, resources = LatexExporter(config).from_filename(out / "a.ipynb")
    [name] = re.findall(r"\\adjustimage.*\{(.*\.png)\}", latex)
    assert resources["outputs"][name].startswith(b"\x89PNG")
