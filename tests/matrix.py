"""Runs the course, the inspectors' oracle tests and the cases under other compilers and flags.

    tests/python tests/matrix.py [--only PART]... [--notebook FILE]... [SETUP]...

A setup changes what `g++`, `clang++` or `rustc` means, as a user's PATH would. conda-forge's
compilers are installed with micromamba on first use; remove their folder to get newer ones.
A claim whose verdict is not that of tests/course is listed, and is no failure: the course asks what
the reader's compiler does. With no SETUP, all are run, and the package is checked for AArch64.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import zlib
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
TOOLCHAINS = CACHE / "dispatch-lab-toolchains"
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
BINARY = TARGET / "release/dispatch-lab"
PARTS = ("course", "oracles", "cases", "aarch64")
AARCH64 = "aarch64-unknown-linux-gnu"

PACKAGES = {"gcc": ["gxx"], "clang": ["clangxx", "lld"], "rust": ["rust", "rust-src"]}
# What Ubuntu 24.04 builds into its g++. It fortifies only when it optimises.
UBUNTU = (
    "-fstack-protector-strong -fstack-clash-protection -fcf-protection -Wformat -Wformat-security"
    " -Wl,--as-needed,-z,relro,-z,now"
    ' $(case "$*" in *-O0*) ;; *-O*) echo -D_FORTIFY_SOURCE=3; esac)'
)


@dataclass(frozen=True)
class Setup:
    compiler: str = "g++"
    flags: str = ""
    """Shell words that the compiler gets before all others, as if they were its defaults."""
    conda: tuple[str, ...] = ()
    rustup: str | None = None


SETUPS = {
    "gcc": Setup(),
    "clang": Setup("clang++"),
    "newest-gcc": Setup(conda=("gcc",)),
    "newest-clang": Setup("clang++", conda=("clang",)),
    "libc++": Setup("clang++", "-stdlib=libc++"),
    "ubuntu": Setup(flags=UBUNTU),
    "no-pie": Setup(flags="-fno-pie -no-pie"),
    "nightly": Setup(rustup="nightly"),
    "newest": Setup(conda=("gcc", "rust")),
}


def conda_programs(name: str) -> Path:
    prefix = TOOLCHAINS / name
    if not (prefix / "bin").exists():
        if not shutil.which("micromamba"):
            sys.exit(
                "conda-forge's compilers are installed with micromamba, which is not on the PATH."
            )
        command = ["micromamba", "create", "--quiet", "--yes", "--channel", "conda-forge"]
        subprocess.run([*command, "--prefix", prefix, *PACKAGES[name]], check=True)
    return prefix / "bin"


def wrapped_compiler(name: str, setup: Setup) -> Path:
    """Its folder is named for its text, since the cache knows a compiler by its path."""
    real = shutil.which(setup.compiler) or sys.exit(f"{setup.compiler} is not on the PATH.")
    text = f'#!/bin/sh\nexec {shlex.quote(real)} {setup.flags} "$@"\n'
    wrapper = TOOLCHAINS / f"{name}-{zlib.crc32(text.encode()):x}" / setup.compiler
    wrapper.parent.mkdir(parents=True, exist_ok=True)
    wrapper.write_text(text)
    wrapper.chmod(0o755)
    return wrapper.parent


def environment_of(name: str) -> dict[str, str]:
    setup = SETUPS[name]
    folders = [conda_programs(it) for it in setup.conda]
    if setup.flags:
        folders.append(wrapped_compiler(name, setup))
    environment = {"DISPATCH_LAB_CACHE": str(CACHE / "dispatch-lab-test-cache"), **os.environ}
    environment["PATH"] = os.pathsep.join([*map(str, folders), os.environ["PATH"]])
    environment["DISPATCH_LAB_BINARY"] = str(BINARY)
    if setup.rustup:
        environment["RUSTUP_TOOLCHAIN"] = setup.rustup
    return environment


def build_tests() -> list[str]:
    """The inspectors' test programs. They are built once, by the usual Rust."""
    command = ["cargo", "test", "--release", "--locked", "--test=code", "--test=structure"]
    command += ["--no-run", "--message-format=json-render-diagnostics"]
    printed = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    messages = [json.loads(line) for line in printed.splitlines()]
    return [it["executable"] for it in messages if it.get("profile", {}).get("test")]


def list_other_verdicts(results: Path) -> None:
    for notebook in json.loads(results.read_text())["notebooks"]:
        known = (ROOT / "tests/course" / f"{notebook['name']}.txt").read_text().splitlines()
        verdicts = {line.split()[0]: line.split()[1:4] for line in known if line.strip()}
        for claim in notebook["claims"]:
            verdict = claim["verdict"].split("_")
            if verdicts.get(claim["id"], verdict) != verdict:
                print(f"{claim['id']}: {' '.join(verdict)} here: {claim['observed']}")


def check(name: str, parts: list[str], notebooks: list[str], tests: list[str]) -> list[str]:
    """Runs these parts under one setup, and gives those that failed."""
    setup, environment = SETUPS[name], environment_of(name)

    def passes(*command: str | Path) -> bool:
        return subprocess.run(command, cwd=ROOT, env=environment, check=False).returncode == 0

    def output(*command: str) -> str:
        return subprocess.check_output(command, env=environment, text=True).splitlines()[0]

    print(f"== {name}: {output(setup.compiler, '--version')}; {output('rustc', '--version')}")
    outcomes = {}
    if "course" in parts:
        out = TARGET / "matrix" / name
        shutil.rmtree(out, ignore_errors=True)
        options = ["--quick", "--keep-going", "--cxx", setup.compiler, "--out", str(out)]
        outcomes["course"] = passes(BINARY, "run", *options, *notebooks)
        list_other_verdicts(out / "results.json")
    if "oracles" in parts:
        results = [passes(program, "--quiet", "oracles::", "marks::") for program in tests]
        outcomes["oracles"] = all(results)
    if "cases" in parts:
        arm = output("rustc", "--print=target-libdir", f"--target={AARCH64}")
        chosen = "compilers"
        if not Path(arm).exists():
            print("This Rust has no library for AArch64, so that case is left out.")
            chosen += " and not (Rust and AArch64)"
        linkers = ("-fuse-ld=bfd", "-fuse-ld=lld")
        trial = ["clang++", "-flto", "-shared", "-xc++", os.devnull, "-o", str(TARGET / "lto.so")]
        if not any(passes(*trial, linker) for linker in linkers):
            print("No linker here reads this clang's link-time objects, so LTO is left out.")
            chosen += " and not LTO"
        pytest = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider"]
        outcomes["cases"] = passes(*pytest, "tests/jupyter/test_cells.py", "-k", chosen)
    return [f"{name}: {part}" for part, passed in outcomes.items() if not passed]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("setups", nargs="*", metavar="SETUP", help=", ".join(SETUPS))
    parser.add_argument("--only", action="append", choices=PARTS, help="run only this part")
    parser.add_argument("--notebook", action="append", default=[], help="in place of the course")
    arguments = parser.parse_args()
    if unknown := set(arguments.setups) - set(SETUPS):
        parser.error(f"there is no setup called {', '.join(unknown)}")
    tests = build_tests()
    parts = arguments.only or [it for it in PARTS if it != "aarch64" or not arguments.setups]
    notebooks = [str(Path(it).absolute()) for it in arguments.notebook]
    names = arguments.setups or SETUPS
    failed = [it for name in names for it in check(name, parts, notebooks, tests)]
    if "aarch64" in parts:
        command = ["cargo", "check", "--release", "--locked", f"--target={AARCH64}"]
        if subprocess.run(command, cwd=ROOT, check=False).returncode:
            failed.append(f"cargo check for {AARCH64}")
    if failed:
        sys.exit("\n".join(["Failed:", *failed]))


if __name__ == "__main__":
    main()
