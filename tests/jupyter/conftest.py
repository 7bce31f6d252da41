"""Fixtures: the built program, registered with a Jupyter of the tests' own, and its kernels."""

import os
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_notebook
from playwright.sync_api import expect, sync_playwright

from driver import PATIENCE, Kernel

BROWSERS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
OFFLINE_BROWSER = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="session")
def binary():
    if "DISPATCH_LAB_BINARY" not in os.environ:
        pytest.exit("Set DISPATCH_LAB_BINARY to the built program, or use tests/run.")
    return Path(os.environ["DISPATCH_LAB_BINARY"]).absolute()


@pytest.fixture(scope="session", autouse=True)
def installed(binary, tmp_path_factory):
    """Keeps the tests away from the user's own kernels and settings."""
    home = tmp_path_factory.mktemp("jupyter")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("DATA", "CONFIG", "RUNTIME"):
            patch.setenv(f"JUPYTER_{name}_DIR", str(home / name.lower()))
        patch.setenv("JUPYTER_PATH", str(home / "data"))
        subprocess.run([binary, "install"], check=True)
        yield


@pytest.fixture
def start_kernel(tmp_path):
    """Starts kernels that last until the test ends. It takes the arguments of `Kernel`."""
    with ExitStack() as kernels:
        yield lambda folder=tmp_path, **options: kernels.enter_context(Kernel(folder, **options))


@pytest.fixture
def kernel(start_kernel):
    """A fresh kernel, in an empty folder."""
    return start_kernel()


@pytest.fixture(scope="module")
def shared_kernel(tmp_path_factory):
    """One kernel for the tests of a file that do not mind each other's state."""
    with Kernel(tmp_path_factory.mktemp("shared")) as kernel:
        yield kernel


@pytest.fixture
def page():
    """A page of a headless browser that reaches nothing but loopback."""
    program = next(filter(None, map(shutil.which, BROWSERS)))
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=OFFLINE_BROWSER)
        page = browser.new_page(viewport={"width": 1200, "height": 1100})
        page.set_default_timeout(PATIENCE * 1000)
        yield page
        browser.close()


@pytest.fixture
def reader(page):
    """That page, with the functions of `looks.js` in every document."""
    page.add_init_script(path=Path(__file__).with_name("looks.js"))
    return page


@pytest.fixture
def command(binary, tmp_path):
    """Saves cells as a notebook, gives it to a command, and returns the output folder."""

    def call(cells, name, *options):
        nbformat.write(new_notebook(cells=cells), tmp_path / "a.ipynb")
        subprocess.run(
            [binary, name, "a.ipynb", "--out", "out", *options], cwd=tmp_path, check=True
        )
        return tmp_path / "out"

    return call
