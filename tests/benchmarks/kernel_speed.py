"""Times this kernel against evcxr_jupyter, alternately, through jupyter_client.

    tests/python tests/benchmarks/kernel_speed.py [--repeats N] [--rows ROW...]

Every cell has constants that no earlier run has used, so that no cache answers for a compiler,
and every output is checked. The table gives medians, with the range in brackets.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "jupyter"))
from driver import Json, Kernel, Result

OURS, PEER, PEER_VERSION = "dispatch-lab", "evcxr_jupyter", "0.22.0"
CHECKOUT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
PAUSE = 10.0
"""Seconds that a user takes to type the first cell."""

HEADERS = ["algorithm", "functional", "iostream", "map", "memory", "string", "vector"]
OTHER_HEADERS = ["any", "array", "bitset", "deque", "list", "numeric", "optional", "queue", "set"]
OTHER_HEADERS += ["sstream", "stack", "tuple", "unordered_map", "unordered_set", "variant"]

Samples = Iterator[tuple[str, float]]
"""Measurements, each under the label of its line in the table."""


@dataclass
class Contender:
    name: str
    folder: Path
    binary: Path
    samples: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))

    @contextmanager
    def kernel(self, pause: float = 0.0) -> Iterator[Kernel]:
        with Kernel(self.folder, self.name) as kernel:
            time.sleep(pause)
            yield kernel

    @contextmanager
    def warm_kernel(self) -> Iterator[Kernel]:
        """A kernel that has paid its one-time costs, and has stopped working."""
        with self.kernel() as kernel:
            number = fresh()
            run(kernel, f"let warm = {number}u64; warm + 1", number + 1)
            settle(kernel)
            yield kernel


def start(contender: Contender) -> Samples:
    number, began = fresh(), time.perf_counter()
    with contender.kernel() as kernel:
        yield "Start until ready", time.perf_counter() - began
        run(kernel, f"{number} + 1", number + 1)
        yield "Start until the first result", time.perf_counter() - began


def dozen(contender: Contender) -> Samples:
    n = fresh()
    cells: list[tuple[str, str, object]] = [
        ("expression", f"{n} + 1", n + 1),
        ("`let`", f"let base = {n}u64;", ""),
        ("read a variable", f"base + {n}", 2 * n),
        ("`println!`", f'println!("{{}}", base + {n + 1});', 2 * n + 1),
        ("function", f"fn shift(x: u64) -> u64 {{ x + {n} }}", ""),
        ("trait", f"trait Shape {{ fn area(&self) -> u64 {{ {n} }} }}", ""),
        (
            "struct and `impl`",
            "struct Square(u64);\nstruct Dot;\nimpl Shape for Dot {}\n"
            f"impl Shape for Square {{ fn area(&self) -> u64 {{ self.0 * self.0 + {n} }} }}",
            "",
        ),
        (
            "boxed objects",
            f"let shapes: Vec<Box<dyn Shape>> = vec![Box::new(Square({n})), Box::new(Dot)];",
            "",
        ),
        ("`dyn` calls", f"shapes.iter().map(|s| s.area()).sum::<u64>() + {n}", n * n + 3 * n),
        (
            "new map",
            "use std::collections::HashMap;\nlet mut map = HashMap::new();\n"
            f'map.insert("first".to_string(), {n}u64);',
            "",
        ),
        ("loop over the map", f"for i in 0..9 {{ map.insert(i.to_string(), i + {n}); }};", ""),
        ("read the map", f'shift(map["7"]) + {n}', 3 * n + 7),
    ]
    with contender.warm_kernel() as kernel:
        times = {kind: run(kernel, code, expected) for kind, code, expected in cells}
        yield "A dozen ordinary cells", sum(times.values())
        yield from ((f"... {kind}", seconds) for kind, seconds in times.items())
        settle(kernel, at_least=3.0)
        memory = [process.memory_full_info() for process in family(kernel)]
        yield "Resident memory of all processes after them (MB)", sum(m.rss for m in memory) / 1e6
        yield "... with shared pages counted once (MB)", sum(m.pss for m in memory) / 1e6


def first_let(contender: Contender) -> Samples:
    number = fresh()
    with contender.kernel(PAUSE) as kernel:
        seconds = run(kernel, f"let first = vec![{number}u64];", "")
        run(kernel, "first[0]", number)
        yield "The first `let`, ten seconds after start", seconds


def hundred(contender: Contender) -> Samples:
    with contender.warm_kernel() as kernel:
        numbers = [fresh() for _ in range(100)]
        times = [run(kernel, definition(index, n), "") for index, n in enumerate(numbers)]
        for label in ["`1+1` after 100 definitions", *["... another, straight after"] * 2]:
            number = fresh()
            yield label, run(kernel, f"{number} + 1", number + 1)
        run(kernel, "v0.x + v99.x", numbers[0] + numbers[99])
        yield "... the first ten of those cells, each", statistics.median(times[:10])
        yield "... the last ten, each", statistics.median(times[-10:])


def plot(contender: Contender) -> Samples:
    number = fresh()
    if contender.name == OURS:
        imports = "use dispatch_lab::plotters::prelude::*;"
    else:
        features = 'default-features = false, features = ["evcxr", "all_series"]'
        imports = f':dep plotters = {{ version = "0.3.7", {features} }}\nuse plotters::prelude::*;'
    code = f"""{imports}
evcxr_figure((640, 400), |root| {{
    let mut chart = ChartBuilder::on(&root)
        .caption("Figure {number}", ("sans-serif", 20))
        .x_label_area_size(30)
        .y_label_area_size(40)
        .build_cartesian_2d(0.0..10.0, 0.0..100.0)?;
    chart.configure_mesh().draw()?;
    chart.draw_series(LineSeries::new((0..=10).map(|x| (x as f64, (x * x) as f64)), &BLUE))?;
    Ok(())
}})"""
    with contender.warm_kernel() as kernel:
        seconds, result = timed(lambda: kernel.execute(code))
        check(f"Figure {number}" in json.dumps(result.displays), code, result)
        yield "The first plot", seconds


def cpp(contender: Contender) -> Samples:
    """The other side here is plain g++, with the kernel's default flags, and a run."""
    with contender.kernel() if contender.name == OURS else nullcontext() as kernel:

        def compile_and_run(headers: list[str], number: int) -> float:
            source = "".join(f"#include <{name}>\n" for name in headers) + cpp_main(number)
            if kernel:
                settle(kernel)
                return run(kernel, f"%%cpp\n{source}", number)
            (contender.folder / "cell.cpp").write_text(source)
            command = "g++ -std=c++20 -O2 cell.cpp -o cell && ./cell"
            began = time.perf_counter()
            printed = subprocess.check_output(command, shell=True, cwd=contender.folder)
            assert int(printed) == number
            return time.perf_counter() - began

        compile_and_run(HEADERS, fresh())
        for number in (fresh() for _ in range(3)):
            yield "A new C++ cell, with headers used before", compile_and_run(HEADERS, number)
            yield "The same C++ cell again", compile_and_run(HEADERS, number)
        label = "A C++ cell with new headers"
        for _ in range(3):
            # Both sides get the same lists, and no earlier run has had them.
            chance = random.Random(f"{os.getpid()} {len(contender.samples[label])}")
            headers = [*chance.sample(OTHER_HEADERS, 4), "iostream", "memory", "vector"]
            yield label, compile_and_run(headers, fresh())


def assistance(contender: Contender) -> Samples:
    with contender.warm_kernel() as kernel:
        run(kernel, f"let words = vec![{fresh()}.to_string()];", "")
        settle(kernel, at_least=3.0)
        yield "The first completion, after a pause", complete(kernel, "words.le", "len")
        for code, expected in [("words.fir", "first"), ("words[0].to_upp", "to_uppercase")]:
            yield "A later completion", complete(kernel, code, expected)
        if contender.name == OURS:
            yield "An inspection", inspect(kernel, "words.len()", "number of elements")


def dependencies(contender: Contender) -> Samples:
    """A variable of the build's keeps what earlier runs compiled from answering the first time."""
    number = fresh()
    for label in ("`:dep serde_json` and `rand`", "... in a second kernel"):
        with contender.warm_kernel() as kernel:
            kernel.execute(f":build_env RUN={number}")
            code = ':dep serde_json = "1"\n:dep rand = "0.9"\n'
            code += f"serde_json::json!({fresh()}).is_u64() | rand::random::<bool>()"
            seconds, result = timed(lambda: kernel.execute(code))  # noqa: B023
            check(result.displays[-1]["text/plain"] == "true", code, result)
            yield label, seconds


def long_notebook(contender: Contender) -> Samples:
    """This kernel alone: the peer has no `run`, and would take most of an hour."""
    if contender.name != OURS:
        return
    for length in (50, 500):
        sources = [definition(index, fresh()) for index in range(length)]
        empty: Json = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
        cells = [{**empty, "source": source} for source in sources]
        notebook = {"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": cells}
        (contender.folder / "long.ipynb").write_text(json.dumps(notebook))
        command = [str(contender.binary), "run", "long.ipynb", "--out", "out"]
        began = time.perf_counter()
        subprocess.run(command, cwd=contender.folder, check=True, capture_output=True)
        yield f"`run` on {length} cells, for each", (time.perf_counter() - began) / length


def long_session(contender: Contender) -> Samples:
    """This kernel alone."""
    if contender.name != OURS:
        return
    with contender.warm_kernel() as kernel:
        for index in range(500):
            run(kernel, definition(index, fresh()), "")
            if (length := index + 1) in (50, 500):
                complete(kernel, "v0.", "x")
                for name in ("v1", "v25", f"v{index}"):
                    yield f"Completion after {length} cells", complete(kernel, f"{name}.", "x")
                    yield f"Inspection after {length} cells", inspect(kernel, name, f"S{name[1:]}")


ROWS: dict[str, Callable[[Contender], Samples]] = {
    row.__name__.replace("_", "-"): row
    for row in (
        start,
        dozen,
        first_let,
        hundred,
        plot,
        cpp,
        assistance,
        dependencies,
        long_notebook,
        long_session,
    )
}


def fresh() -> int:
    return random.randrange(10**8, 10**9 // 2)


def definition(index: int, number: int) -> str:
    return f"struct S{index} {{ x: u64 }}\nlet v{index} = S{index} {{ x: {number} }};"


def cpp_main(number: int) -> str:
    return f"""
struct Shape {{ virtual long area() const = 0; virtual ~Shape() = default; }};
struct Square : Shape {{ long area() const override {{ return {number}; }} }};
int main() {{
    std::vector<std::unique_ptr<Shape>> shapes;
    shapes.push_back(std::make_unique<Square>());
    for (auto& shape : shapes) std::cout << shape->area() << "\\n";
}}
"""


def timed(request: Callable[[], Result]) -> tuple[float, Result]:
    began = time.perf_counter()
    result = request()
    return time.perf_counter() - began, result


def check(is_right: bool, code: str, result: Result) -> None:
    if not is_right or result.status != "ok":
        sys.exit(f"Wrong answer to:\n{code}\n\n{result.text}\n{str(result.reply)[:500]}")


def run(kernel: Kernel, code: str, expected: object) -> float:
    seconds, result = timed(lambda: kernel.execute(code))
    values = "".join(bundle["text/plain"] for bundle in result.displays)
    check((result.stream() + values).strip() == str(expected), code, result)
    return seconds


def complete(kernel: Kernel, code: str, expected: str) -> float:
    question = {"code": code, "cursor_pos": len(code)}
    seconds, result = timed(lambda: kernel.request("complete_request", "shell", **question))
    check(expected in (match.split("(")[0] for match in result.reply["matches"]), code, result)
    return seconds


def inspect(kernel: Kernel, code: str, expected: str) -> float:
    question = {"code": code, "cursor_pos": len(code) - 1, "detail_level": 0}
    seconds, result = timed(lambda: kernel.request("inspect_request", "shell", **question))
    check(expected in json.dumps(result.reply.get("data")), code, result)
    return seconds


def family(kernel: Kernel) -> list[psutil.Process]:
    everyone = [kernel.process, *kernel.process.children(recursive=True)]
    return [process for process in everyone if process.status() != psutil.STATUS_ZOMBIE]


def settle(kernel: Kernel, at_least: float = 0.5) -> None:
    """Waits until the kernel's processes have all but stopped using the processor."""
    used = -1.0
    while True:
        with suppress(psutil.NoSuchProcess):
            before, used = used, sum(sum(it.cpu_times()[:4]) for it in family(kernel))
            if abs(used - before) < 0.05 * at_least:
                return
        time.sleep(at_least)


def build() -> Path:
    if "DISPATCH_LAB_BINARY" in os.environ:
        return Path(os.environ["DISPATCH_LAB_BINARY"]).absolute()
    subprocess.run(["cargo", "build", "--release", "--locked"], cwd=CHECKOUT, check=True)
    return CHECKOUT / os.environ.get("CARGO_TARGET_DIR", "target") / "release" / OURS


def register(binary: Path, jupyter: Path) -> None:
    """Registers both kernels with a Jupyter of our own; the peer gets its default settings."""
    for variable in ("JUPYTER_DATA_DIR", "JUPYTER_PATH", "EVCXR_CONFIG_DIR"):
        os.environ[variable] = str(jupyter)
    subprocess.run([binary, "install"], check=True, stdout=sys.stderr)
    root = CACHE / "dispatch-lab-peer"
    if not (root / "bin" / PEER).exists():
        install = ["cargo", "install", "--locked", f"{PEER}@{PEER_VERSION}", "--root", str(root)]
        subprocess.run(install, check=True)
    argv = [str(root / "bin" / PEER), "--control_file", "{connection_file}"]
    description = {"argv": argv, "display_name": PEER, "language": "rust"}
    (jupyter / "kernels" / PEER).mkdir()
    (jupyter / "kernels" / PEER / "kernel.json").write_text(
        json.dumps({**description, "interrupt_mode": "message"})
    )


def summary(label: str, samples: list[float]) -> str:
    if not samples:
        return ""
    scale, unit = (1, "MB") if label.endswith("(MB)") else (1000, "ms")
    middle, low, high = (scale * pick(samples) for pick in (statistics.median, min, max))
    digits = 1 if middle < 10 else 0
    spread = f" ({low:,.{digits}f} to {high:,.{digits}f})" if len(samples) > 1 else ""
    return f"{middle:,.{digits}f} {unit}{spread}"


def print_table(ours: Contender, peer: Contender) -> None:
    print(f"| Work | {OURS} | {PEER} {PEER_VERSION}, or g++ for C++ | Ratio |")
    print("|---|---:|---:|---:|")
    for label, mine in ours.samples.items():
        theirs = peer.samples[label]
        ratio = f"{statistics.median(theirs) / statistics.median(mine):.1f}x" if theirs else ""
        cells = [label.removesuffix(" (MB)"), summary(label, mine), summary(label, theirs), ratio]
        print(f"| {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--without-peer", action="store_true", help="time this kernel alone")
    arguments = parser.parse_args()

    binary = build()
    with tempfile.TemporaryDirectory() as folder:
        register(binary, Path(folder, "jupyter"))
        ours, peer = (Contender(name, Path(folder), binary) for name in (OURS, PEER))
        order = [ours] if arguments.without_peer else [ours, peer]
        for row in arguments.rows:
            for repeat in range(arguments.repeats):
                for contender in order:
                    print(f"{row}, repeat {repeat + 1}: {contender.name}", file=sys.stderr)
                    for label, value in ROWS[row](contender):
                        contender.samples[label].append(value)
                order.reverse()
    print_table(ours, peer)


if __name__ == "__main__":
    main()
