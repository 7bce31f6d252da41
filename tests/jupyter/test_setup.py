"""`install`, `uninstall`, `lab` and `doctor`."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from jupyter_client.kernelspec import KernelSpecManager

COURSE = Path(__file__).parents[2] / "notebooks"


def run(*command, umask=-1, **env):
    env = {**os.environ, **{name: str(value) for name, value in env.items()}}
    return subprocess.run(command, env=env, umask=umask, capture_output=True, text=True)


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.fixture
def path_without_rust(tmp_path):
    folder = tmp_path / "bin"
    folder.mkdir()
    for name in ("cc", "g++", "as", "ld"):
        (folder / name).symlink_to(shutil.which(name))
    return str(folder)


def test_a_prefix_serves_a_user_with_no_cache_no_cargo_and_no_checkout(
    binary, start_kernel, tmp_path, path_without_rust
):
    prefix, copy = tmp_path / "a $HOME prefix", tmp_path / "dispatch-lab"
    shutil.copy(binary, copy)
    installed = run(copy, "install", "--prefix", prefix, umask=0o077)
    assert installed.returncode == 0, installed.stderr
    copy.unlink()
    assert [path for path in prefix.rglob("*") if path.stat().st_mode & 0o006 != 0o004] == []

    home = tmp_path / "home"
    user = {"PATH": path_without_rust, "HOME": str(home), "DISPATCH_LAB_CACHE": str(home / "cache")}
    user |= {"CARGO_HOME": str(home / ".cargo"), "CARGO_NET_OFFLINE": "true"}
    kernelspecs = KernelSpecManager(kernel_dirs=[str(prefix / "share/jupyter/kernels")])
    with start_kernel(env=user, kernel_spec_manager=kernelspecs) as kernel:
        assert kernel.execute("black_box(6) * 7").text == "42\n"
        completion = kernel.request("complete_request", code="std::collections::BTreeM")
        assert completion.reply["matches"] == ["BTreeMap"]

    assert run(binary, "uninstall", "--prefix", prefix).returncode == 0
    assert [path for path in prefix.rglob("*") if path.is_file()] == []
    assert "No kernel is registered" in run(binary, "uninstall", "--prefix", prefix).stdout


def test_the_kernel_finds_cargo_when_jupyter_does_not(start_kernel, path_without_rust):
    kernel = start_kernel(env={"PATH": path_without_rust})
    assert kernel.execute("6 * 7").text == "42\n"


def test_uninstall_leaves_other_kernels(binary, tmp_path):
    (tmp_path / "kernels/other").mkdir(parents=True)
    assert run(binary, "install", JUPYTER_DATA_DIR=tmp_path).returncode == 0
    description = json.loads((tmp_path / "kernels/dispatch-lab/kernel.json").read_text())
    assert description["argv"][1:] == ["kernel", "-f", "{connection_file}"]
    assert run(binary, "uninstall", JUPYTER_DATA_DIR=tmp_path).returncode == 0
    assert os.listdir(tmp_path / "kernels") == ["other"]


def test_install_names_what_is_missing_and_registers_nothing(binary, tmp_path, path_without_rust):
    ended = run(binary, "install", "--prefix", tmp_path / "prefix", PATH=path_without_rust)
    assert (ended.returncode, "rustup" in ended.stderr) == (1, True)
    assert not (tmp_path / "prefix").exists()
    (tmp_path / "file").touch()
    ended = run(binary, "install", "--prefix", tmp_path / "file")
    assert (ended.returncode, "another --prefix" in ended.stderr) == (1, True)


def test_lab_copies_the_course_but_never_over_an_edit(binary, tmp_path):
    folder = tmp_path / "my course"
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    originals = {file.name: file.read_bytes() for file in COURSE.iterdir() if file.is_file()}
    edited, deleted = sorted(originals)[:2]

    def lab(folder, *flags):
        ended = run(binary, "lab", folder, *flags, "--", "--show-config", PATH=path)
        assert ended.returncode == 0, ended.stderr
        return ended.stdout, {file.name: file.read_bytes() for file in folder.iterdir()}

    assert lab(tmp_path / "lecturer", "--edition", "solution")[1] == originals
    said, copies = lab(folder)
    assert f"root_dir = '{folder}'" in said
    assert copies.keys() == originals.keys()
    for file in folder.glob("*.ipynb"):
        nbformat.validate(json.loads(file.read_bytes()))
    assert any(b'"solution"' in text for text in originals.values())
    assert not any(b'"solution"' in text or b"Correct" in text for text in copies.values())
    (folder / edited).write_text("mine")
    (folder / deleted).unlink()
    said, files = lab(folder)
    assert f"Kept your {edited}" in said
    assert files == {**copies, edited: b"mine"}


def test_doctor_passes_here_and_names_each_fix_elsewhere(binary, tmp_path):
    def verdicts(ended):
        lines = (line.split(maxsplit=2) for line in ended.stdout.split("\n\n")[0].splitlines())
        return {name: f"{verdict} {text}" for verdict, name, text in lines}

    healthy = run(binary, "doctor")
    assert healthy.returncode == 0, healthy.stdout
    for name in ("rustc", "cargo", "rust-src", "g++", "clang++", "kernel", "browser"):
        assert verdicts(healthy)[name].startswith("ok")
    assert {"timer", "noise"} <= set(verdicts(healthy))

    # It builds programs, but not those of a timing.
    picky = f'case "$*" in *--wrap=main*) exit 1;; esac; exec {shutil.which("g++")} "$@"'
    script(tmp_path / "picky/g++", picky)
    partial = run(binary, "doctor", PATH=f"{tmp_path / 'picky'}:{os.environ['PATH']}")
    assert re.match("FAIL .* builds programs, but %bench fails", verdicts(partial)["g++"])

    script(tmp_path / "bin/jupyter-lab", "exit 127")
    bare = run(binary, "doctor", PATH=tmp_path / "bin", XDG_DATA_HOME=tmp_path)
    assert bare.returncode == 1
    for name, fix in {
        "rustc": "rustup",
        "rust-src": "rustup component add rust-src",
        "g++": "apt install g++",
        "JupyterLab": "dispatch-lab lab",
        "browser": "apt install chromium",
    }.items():
        assert fix in verdicts(bare)[name]
