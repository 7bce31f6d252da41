"""Cells on a system that lacks what is only a refinement. sparse_system.c takes it away."""

import subprocess
from pathlib import Path

import pytest

from driver import Kernel

NO_PROMPT = "there is no prompt"


@pytest.fixture(scope="module")
def sparse_kernel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sparse")
    library, source = folder / "sparse.so", Path(__file__).with_name("sparse_system.c")
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", library, source], check=True)
    with Kernel(folder, env={"LD_PRELOAD": str(library)}) as kernel:
        yield kernel


def test_both_languages_run_and_keep_all_their_output(sparse_kernel):
    lines = "".join(f"{n}\n" for n in range(9000))
    rust = 'let kept = 7;\nfor n in 0..9000 { println!("{n}"); }\neprint!("end");'
    cpp = r"""%%cpp
#include <cstdio>
int main() { for (int n = 0; n < 9000; ++n) std::printf("%d\n", n); std::fputs("end", stderr); }"""
    for code in (rust, cpp):
        result = sparse_kernel.execute(code)
        assert (result.status, result.stream(), result.stream("stderr")) == ("ok", lines, "end")
    assert sparse_kernel.execute("kept").text.strip() == "7"


def test_a_program_can_fail_or_be_interrupted(sparse_kernel):
    assert "status 3" in sparse_kernel.execute("%%cpp\nint main() { return 3; }").text
    endless = '%%cpp\n#include <cstdio>\nint main() { std::puts("on"); for (;;) asm(""); }'
    request = sparse_kernel.start_cell(endless, until_it_prints="on")
    assert sparse_kernel.collect(request, interrupt_after=0.1).reply["ename"] == "Interrupted"


def test_a_read_that_cannot_be_seen_ends_and_says_why(sparse_kernel):
    for code, shown in [
        ('print!("{}", std::io::stdin().read_line(&mut String::new())?);', "0"),
        ('%%cpp\n#include <cstdio>\nint main() { std::printf("%d", std::getchar()); }', "-1"),
    ]:
        result = sparse_kernel.execute(code, stdin=["never asked for"])
        assert (result.status, result.stream(), result.prompts) == ("ok", shown, [])
        assert NO_PROMPT in result.stream("stderr")


def test_a_cell_that_computes_hears_nothing_of_input(sparse_kernel):
    code = "{ let start = std::time::Instant::now(); while start.elapsed().as_millis() < 1500 {} }"
    result = sparse_kernel.execute(code, stdin=[])
    assert (result.status, result.text) == ("ok", "")


@pytest.mark.parametrize("clock", ["coarse", "missing"])
def test_a_timing_blames_nothing_on_a_poor_thread_clock(sparse_kernel, clock):
    if clock == "missing":
        sparse_kernel.execute('unsafe { std::env::set_var("NO_THREAD_CLOCK", "1") };')
    code = """{ let report = Bench::new().case("a", || black_box(3) * 2).run();
print!("{} {:?}", report.cases[0].noise.lost, report.cases[0].counters); }"""
    assert sparse_kernel.execute(code).stream() == "0 None"


def test_files_are_timed(sparse_kernel):
    steps = (Path(__file__).parents[1] / "timing/fixtures/steps.cpp").read_text()
    sparse_kernel.execute(f"%%cpp steps.cpp\n{steps}")
    assert sparse_kernel.execute("%bench steps.cpp -p n=10 --as timed").status == "ok"
    assert sparse_kernel.execute('timed.get("virtual").noise.lost').text.strip() == "0.0"
