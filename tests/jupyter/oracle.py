"""Checks random sessions against rustc, which compiles the same text as one program.

    tests/python tests/jupyter/oracle.py [--first SEED] [--count N] [--valgrind]

It needs an installed kernel, or DISPATCH_LAB_BINARY. With no redefinition, the cells must print
what the program does, and fail as it does. After one, each read must give what the final text
gives, or data that was computed before, unless the kernel has said that it dropped the
variable.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from driver import Kernel
from random_sessions import Cell, Item, Session, Statement

RUSTC = ["rustc", "--edition=2024", "-Awarnings", "-Cdebug-assertions=off", "-Cprefer-dynamic"]
COMPILERS = "*/rustc,*/cargo,*/rustup,*/exe"


class Mismatch(Exception):
    pass


def declaration(item: Item, text: str, folder: Path) -> str:
    if item.file is None:
        return text
    path = folder / item.file
    if not path.exists() or path.read_text() != text:
        path.write_text(text)
    return f"mod {path.stem};"


def source(cell: Cell, folder: Path) -> str:
    items = [
        declaration(item, text, folder) for item, text in zip(cell.items, cell.texts, strict=True)
    ]
    return "\n".join(items + [statement.text for statement in cell.statements])


def compile_program(
    cells: list[Cell], more: str, folder: Path, *flags: str
) -> subprocess.CompletedProcess[str]:
    """The latest text of each item stands where its first did, and the statements are `main`."""
    latest = {
        id(it): (it, text)
        for cell in cells
        for it, text in zip(cell.items, cell.texts, strict=True)
    }
    items = "\n".join(declaration(item, text, folder) for item, text in latest.values())
    body = "\n".join(statement.text for cell in cells for statement in cell.statements)
    (folder / "main.rs").write_text(f"{items}\nfn main() {{\n{body}\n{more}\n}}\n")
    command = [*RUSTC, "-Crpath", *flags, "main.rs"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def program_output(cells: list[Cell], folder: Path) -> dict[str, str]:
    compiled = compile_program(cells, "", folder)
    if compiled.returncode != 0:
        raise Mismatch(f"The generator wrote a program that does not compile:\n{compiled.stderr}")
    return values(subprocess.check_output(folder / "main", text=True))


def values(output: str) -> dict[str, str]:
    return dict(re.findall(r"^(r\d+)=(.*)$", output, re.MULTILINE))


def error_codes(text: str) -> set[str]:
    return set(re.findall(r"error\[(E\d+)\]", text))


class Trial:
    """One session in one kernel. `tally` counts what was checked."""

    def __init__(self, kernel: Kernel, seed: int, folder: Path, tally: Counter[str]) -> None:
        self.kernel, self.session, self.folder, self.tally = kernel, Session(seed), folder, tally
        self.history: list[str] = []

    def require(self, condition: bool, complaint: str) -> None:
        if not condition:
            raise Mismatch("\n\n".join([*self.history, complaint]))

    def run(self, code: str, status: str = "ok") -> str:
        result = self.kernel.execute(code)
        self.history.append(f"{code}\n=> {result.text}")
        self.require(result.status == status, f"The last cell should have ended {status}.")
        return result.text

    def check(self) -> None:
        session = self.session
        cells = [source(cell, self.kernel.folder) for cell in session.cells]
        cells[0] = f":clear\n#![allow(unused, non_snake_case)]\n{cells[0]}"
        shown = "".join(map(self.run, cells))
        if not session.edits:
            expected = program_output(session.cells, self.folder)
        else:
            expected = program_output([*session.cells, Cell(statements=session.later)], self.folder)
        labels = [it.label for cell in session.cells for it in cell.statements if it.label]
        self.require(values(shown) == {it: expected[it] for it in labels}, f"rustc: {expected}")
        self.tally["reads with no redefinition"] += len(labels)
        if session.mistake:
            self.check_mistake(session.mistake)
        if session.edits:
            self.check_edits(expected)

    def check_mistake(self, mistake: str) -> None:
        compiled = compile_program(self.session.cells, mistake, self.folder, "--emit=metadata")
        shown = self.run(mistake, "error" if compiled.returncode else "ok")
        # One program refuses the change to the owner; a notebook can only refuse the later use.
        is_ended_borrow = "is gone, because it borrows" in shown
        is_same = error_codes(shown) == error_codes(compiled.stderr)
        self.require(is_same or is_ended_borrow, f"rustc: {compiled.stderr}")
        self.tally["errors"] += 1

    def check_edits(self, before: dict[str, str]) -> None:
        session, notes = self.session, ""
        for edit in session.edits:
            code = source(edit, self.kernel.folder)
            notes += self.run("1" if edit.items[0].file else code)
        lists = re.findall(r"^(?:Dropped|Reset the static) (.*?), because", notes, re.MULTILINE)
        gone = set(re.findall(r"`(\w+)`", " ".join(lists)))
        only_functions = all(edit.items[0].is_function for edit in session.edits)
        staying: list[Statement] = []
        for read in session.later:
            if read.uses not in gone:
                staying.append(read)
            elif read.variable:
                self.require(not (read.variable.is_plain and only_functions), "Plain data went.")
                self.tally["reads of a dropped variable"] += 1
        shown = values(self.run("\n".join(read.text for read in staying)))
        cells = [*session.cells, *session.edits, Cell(statements=session.later)]
        after = program_output(cells, self.folder)
        for read in staying:
            label = read.label or ""
            allowed = {after[label]}
            if read.variable and read.variable.is_data:
                allowed.add(before[label])
            self.require(shown[label] in allowed, f"{label} should be in {allowed}.")
            self.tally["reads after a redefinition"] += 1
            self.tally["... of which it changed"] += shown[label] != before[label]
        if dropped := [read for read in session.later if read.uses in gone and read.variable]:
            text = self.run(dropped[0].text, "error")
            self.require(f"`{dropped[0].uses}` is gone" in text, "The error must name it.")


def check_sessions(kernel: Kernel, seeds: range) -> Counter[str]:
    """Raises `Mismatch` at the first."""
    tally: Counter[str] = Counter()
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder:
            try:
                Trial(kernel, seed, Path(folder), tally).check()
            except Mismatch as mismatch:
                raise Mismatch(f"{mismatch}\n\nThat was the session of seed {seed}.") from None
        tally["sessions"] += 1
    return tally


def register(home: Path, prefix: list[str]) -> None:
    """Registers the kernel with a Jupyter of our own, to be started under `prefix`."""
    binary = os.environ.get("DISPATCH_LAB_BINARY", "dispatch-lab")
    argv = [*prefix, binary, "kernel", "-f", "{connection_file}"]
    (folder := home / "kernels" / "dispatch-lab").mkdir(parents=True)
    description = {"argv": argv, "display_name": "oracle", "language": "rust"}
    (folder / "kernel.json").write_text(json.dumps(description))
    os.environ["JUPYTER_PATH"] = str(home)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--valgrind", action="store_true", help="check every access to memory")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        valgrind = ["valgrind", "-q", "--trace-children=yes", f"--trace-children-skip={COMPILERS}"]
        valgrind += ["--undef-value-errors=no", f"--log-file={home}/valgrind.%p"]
        register(home, valgrind if arguments.valgrind else [])
        (notebook := home / "notebook").mkdir()
        with Kernel(notebook) as kernel:
            try:
                tally = check_sessions(
                    kernel, range(arguments.first, arguments.first + arguments.count)
                )
            except Mismatch as mismatch:
                sys.exit(str(mismatch))
        logs = [log.read_text() for log in home.glob("valgrind.*")]
        if faults := [log for log in logs if re.search("Invalid|Mismatched", log)]:
            sys.exit("\n".join(faults))
        tally["processes under valgrind"] += len(logs)
    for what, count in (+tally).items():
        print(f"{count:>7} {what}")


if __name__ == "__main__":
    main()
