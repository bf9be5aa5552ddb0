"""Runs clang-tidy on the C++ files of a build, skipping those that were clean and have not changed."""

import argparse
import functools
import hashlib
import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Named, since a layer's file lies in the build folder, which may be anywhere.
CONFIG = f"--config-file={ROOT / '.clang-tidy'}"
OPTIONS = [
    "--quiet",
    CONFIG,
    "--warnings-as-errors=*",
    # The compile commands may be gcc's, with warnings that clang does not know.
    "--extra-arg=-Wno-unknown-warning-option",
    # A new clang reports this inside an old libstdc++'s std::stable_sort. The compilers report it in our code.
    "--extra-arg=-Wno-deprecated-declarations",
]


@dataclass(frozen=True)
class Unit:
    file: Path
    directory: Path
    compiler: str
    flags: list[str]


def plain_flags(arguments: list[str]) -> list[str]:
    """Drops the input, the output and the precompiled header.

    clang-tidy cannot read another compiler's, and without it a missing #include is an error here.
    """
    flags: list[str] = []
    for argument in arguments:
        flags.append(argument)
        if flags[-2:-1] in (["-o"], ["-c"]):
            del flags[-2:]
        elif Path(argument).name.startswith("cmake_pch."):
            # gcc: -include FILE. clang: -Xclang -include[-pch] -Xclang FILE.
            del flags[-4 if flags[-2] == "-Xclang" else -2 :]
    return flags


def is_layer(file: Path) -> bool:
    return file.parent.name == "Unity"


def read_units(build: Path) -> list[Unit]:
    """A layer that is built as one file is checked as one. Those come first, so that none is left running alone."""
    units = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file = Path(entry["directory"], entry["file"]).resolve()
        if is_layer(file) or (file.suffix == ".cpp" and not file.is_relative_to(build)):
            compiler, *arguments = shlex.split(entry["command"])
            units[file] = Unit(file, Path(entry["directory"]), compiler, plain_flags(arguments))
    return sorted(units.values(), key=lambda unit: (not is_layer(unit.file), -unit.file.stat().st_size))


@functools.cache
def content_hash(file: Path) -> bytes:
    return hashlib.sha256(file.read_bytes()).digest()


def fingerprint(unit: Unit, command: list[str]) -> str | None:
    """A hash of all that decides the result, or None if the file's headers cannot be found."""
    # Listing the headers takes a tenth of the time that preprocessing them does.
    list_inputs = [unit.compiler, *unit.flags, "-M", "-MT", "unit", str(unit.file)]
    rule = subprocess.run(list_inputs, cwd=unit.directory, capture_output=True, text=True)
    if rule.returncode != 0:
        return None
    names = re.findall(r"(?:\\.|[^\s\\])+", rule.stdout.removeprefix("unit:"))
    # Without the checkout's place, so that checkouts share results.
    digest = hashlib.sha256(shlex.join(command + names).replace(str(ROOT), "").encode())
    for name in names:
        digest.update(content_hash(unit.directory / re.sub(r"[\\$](.)", r"\1", name)))
    for query in (["--dump-config", CONFIG], ["--version"]):
        answer = subprocess.run([command[0], *query], stdout=subprocess.PIPE, check=True).stdout
        digest.update(answer.partition(b"Host CPU")[0])
    return digest.hexdigest()


def precompile_gmock(units: list[Unit], clang_tidy: str, folder: str) -> dict[Path, list[str]]:
    """Parsing it is half of a unit test's time. Only the clang of clang-tidy's own version can precompile it."""
    tests = [unit for unit in units if unit.file.name.endswith("_test.cpp")]
    clang = Path(shutil.which(clang_tidy) or clang_tidy).resolve().with_name("clang++")
    if not tests or not clang.exists():
        return {}
    header, flags = Path(folder, "gmock.h"), tests[-1].flags
    header.write_text("#include <gmock/gmock.h>\n")
    options = ["-w", "-Wno-unknown-warning-option", "-fpch-instantiate-templates", "-x", "c++-header"]
    subprocess.run([clang, *flags, *options, header, "-o", f"{header}.pch"], check=True)
    return {unit.file: ["-include-pch", f"{header}.pch"] for unit in tests if unit.flags == flags}


def check(unit: Unit, clang_tidy: str, cache: Path, precompiled: list[str]) -> str:
    command = [clang_tidy, *OPTIONS, str(unit.file), "--", *unit.flags]
    key = fingerprint(unit, command)
    if key and (cache / key).exists():
        return "cached"
    result = subprocess.run(command + precompiled, cwd=unit.directory, capture_output=True, text=True)
    # clang-tidy reports a broken configuration, then goes on with its defaults and exits with 0.
    if result.returncode != 0 or "Error parsing" in result.stderr:
        print(result.stdout + result.stderr, flush=True)
        return "failed"
    if key:
        (cache / key).touch()
    return "clean"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder that holds compile_commands.json")
    parser.add_argument("--cache", type=Path, required=True, help="the folder that remembers clean results")
    parser.add_argument("--clang-tidy", default="clang-tidy", help="the program to run")
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    build = args.build.resolve()
    args.cache.mkdir(parents=True, exist_ok=True)
    units = read_units(build)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(args.jobs) as pool:
        headers = precompile_gmock(units, args.clang_tidy, scratch)
        results = list(
            pool.map(lambda unit: check(unit, args.clang_tidy, args.cache, headers.get(unit.file, [])), units)
        )
    print(", ".join(f"{results.count(result)} {result}" for result in ("clean", "cached", "failed")))
    return 1 if "failed" in results else 0


if __name__ == "__main__":
    sys.exit(main())
