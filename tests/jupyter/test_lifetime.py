"""However a kernel ends, it leaves no process and no work folder behind."""

import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from driver import eventually, processes_with

CELLS = {
    "C++": """%%cpp
#include <cstdio>
#include <unistd.h>
int main() {
    if (fork() != 0) puts("started");
    for (;;) pause();
}""",
    "Rust": """
let child = std::process::Command::new("sleep").arg("600").spawn()?;
println!("started");
loop { std::thread::park(); }""",
}


class Scratch:
    """A folder for temporary files, which also marks every process that a kernel starts."""

    def __init__(self, path):
        self.path = path
        self.env = {"TMPDIR": str(path), "STARTED_BY_TEST": str(path)}

    def files(self):
        return set(self.path.iterdir())

    def processes(self):
        return set(processes_with("STARTED_BY_TEST", str(self.path)))

    def assert_no_process_is_left(self):
        assert eventually(lambda: not self.processes()), [it.cmdline() for it in self.processes()]


@pytest.fixture
def scratch(tmp_path):
    scratch = Scratch(tmp_path / "temporary files é")
    scratch.path.mkdir()
    yield scratch
    for process in scratch.processes():
        process.kill()


@pytest.fixture(params=CELLS)
def busy_kernel(request, start_kernel, scratch):
    kernel = start_kernel(env=scratch.env)
    kernel.start_cell(CELLS[request.param], "started")
    assert len(scratch.processes()) >= 3
    return kernel


def test_shutdown_in_mid_cell_cleans_up_before_it_replies(busy_kernel, scratch):
    reply = busy_kernel.request("shutdown_request", "control", restart=True).reply
    assert reply == {"status": "ok", "restart": True}
    assert scratch.files() == set()
    assert busy_kernel.manager.provisioner.process.wait(30) == 0
    scratch.assert_no_process_is_left()


def test_sigterm_in_mid_cell(busy_kernel, scratch):
    busy_kernel.process.terminate()
    scratch.assert_no_process_is_left()
    assert scratch.files() == set()


def test_a_killed_kernel_is_swept_by_the_next(busy_kernel, start_kernel, scratch):
    busy_kernel.process.kill()
    scratch.assert_no_process_is_left()
    abandoned = scratch.files()
    assert abandoned
    start_kernel(env=scratch.env).close()
    assert scratch.files() == set()


def test_an_interrupt_stops_the_children_of_a_cell(busy_kernel, scratch):
    children = [it for it in scratch.processes() if it.name() == "sleep"]
    before = scratch.processes()
    busy_kernel.manager.interrupt_kernel()
    assert eventually(lambda: len(before - scratch.processes()) >= 2)
    assert eventually(lambda: not scratch.processes().intersection(children))


def test_restart_forgets_everything(start_kernel, scratch):
    kernel = start_kernel(env=scratch.env)
    assert kernel.execute("let before = 1;").status == "ok"
    processes, files = scratch.processes(), scratch.files()
    kernel.restart()
    result = kernel.execute("before")
    assert (result.status, result.reply["execution_count"]) == ("error", 1)
    assert eventually(lambda: not processes & scratch.processes())
    assert not files & scratch.files()


def test_shutdown_on_the_shell_channel_while_warming_up(start_kernel, scratch):
    kernel = start_kernel(env=scratch.env)
    assert kernel.request("shutdown_request", restart=False).status == "ok"
    scratch.assert_no_process_is_left()
    assert scratch.files() == set()


def test_death_of_the_parent(scratch, tmp_path):
    script = f"""
import os, signal
from driver import Kernel
kernel = Kernel({str(tmp_path)!r}, env={scratch.env!r}, connection_file={str(tmp_path / "c")!r})
kernel.start_cell({CELLS["Rust"]!r}, "started")
os.kill(os.getpid(), signal.SIGKILL)
"""
    parent = subprocess.run([sys.executable, "-B", "-c", script], cwd=Path(__file__).parent)
    assert parent.returncode == -signal.SIGKILL
    scratch.assert_no_process_is_left()
    assert scratch.files() == set()


def test_the_work_folder_is_private_and_holds_every_file(start_kernel, scratch, tmp_path):
    folder = tmp_path / "my notebooks"
    folder.mkdir()
    kernel = start_kernel(folder, env=scratch.env)
    assert kernel.execute("std::env::current_dir()?").text == f'"{folder}"\n'
    for name in ("../escaped.cpp", "../../escaped.cpp", f"{tmp_path}/escaped.cpp"):
        assert kernel.execute(f"%%cpp {name}\nint main() {{}}").status == "error"
    assert not list(tmp_path.rglob("escaped.*"))
    assert os.listdir(folder) == []
    assert [stat.S_IMODE(path.stat().st_mode) for path in scratch.files()] == [0o700]


def test_a_kernel_that_cannot_start_its_interpreter_says_why(start_kernel, tmp_path):
    (tmp_path / "file").touch()
    kernel = start_kernel(env={"DISPATCH_LAB_CACHE": str(tmp_path / "file" / "cache")})
    assert "Set DISPATCH_LAB_CACHE" in kernel.execute("%help").text
    (tmp_path / "file").unlink()
    assert kernel.execute("%help").status == "ok"


def test_eight_kernels_at_once(start_kernel, scratch):
    def work(number, kernel):
        cells = [
            f"struct Mine(u32);\nlet mine = Mine({number});",
            f"%%cpp mine.hpp\ninline int mine() {{ return {number}; }}",
            '%%cpp\n#include <cstdio>\n#include "mine.hpp"\nint main() { printf("%d ", mine()); }',
            "mine.0",
        ]
        return "".join(kernel.execute(cell).text for cell in cells)

    kernels = [start_kernel(env=scratch.env) for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8), kernels)) == [f"{n} {n}\n" for n in range(8)]
    for kernel in kernels:
        kernel.close()
    scratch.assert_no_process_is_left()
    assert scratch.files() == set()
