"""Runs clang-tidy on the C++ files of a build, skipping those that were clean and have not changed."""

import argparse
import hashlib
import json
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

# The compile commands may be gcc's, with warnings that clang does not know.
CLANG_TIDY = ["clang-tidy", "--quiet", "--warnings-as-errors=*", "--extra-arg=-Wno-unknown-warning-option"]


@dataclass(frozen=True)
class Unit:
    file: Path
    directory: Path
    command: list[str]


def read_units(build: Path) -> list[Unit]:
    """Leaves out generated files. The largest come first, so that no job is left running alone at the end."""
    units = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file = Path(entry["directory"], entry["file"]).resolve()
        if file.suffix == ".cpp" and not file.is_relative_to(build):
            units[file] = Unit(file, Path(entry["directory"]), shlex.split(entry["command"]))
    return sorted(units.values(), key=lambda unit: -unit.file.stat().st_size)


def fingerprint(unit: Unit, build: Path) -> str:
    """A hash of all that decides the result."""
    output = unit.command.index("-o")
    # Comments and macro definitions stay in: NOLINT and the naming checks depend on them.
    preprocess = [*unit.command[:output], *unit.command[output + 2 :], "-E", "-C", "-dD"]
    digest = hashlib.sha256(shlex.join(CLANG_TIDY + unit.command).encode() + unit.file.read_bytes())
    for command in (preprocess, [*CLANG_TIDY, "--dump-config", "-p", str(build), str(unit.file)]):
        digest.update(subprocess.run(command, cwd=unit.directory, stdout=subprocess.PIPE, check=True).stdout)
    version = subprocess.run(["clang-tidy", "--version"], stdout=subprocess.PIPE, check=True).stdout
    digest.update(version.partition(b"Host CPU")[0])
    return digest.hexdigest()


def check(unit: Unit, build: Path, cache: Path) -> str:
    stamp = cache / fingerprint(unit, build)
    if stamp.exists():
        return "cached"
    result = subprocess.run([*CLANG_TIDY, "-p", str(build), str(unit.file)], capture_output=True, text=True)
    # clang-tidy reports a broken configuration, then goes on with its defaults and exits with 0.
    if result.returncode != 0 or "Error parsing" in result.stderr:
        print(result.stdout + result.stderr, flush=True)
        return "failed"
    stamp.touch()
    return "clean"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder that holds compile_commands.json")
    parser.add_argument("--cache", type=Path, required=True, help="the folder that remembers clean results")
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    build = args.build.resolve()
    args.cache.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(args.jobs) as pool:
        results = list(pool.map(lambda unit: check(unit, build, args.cache), read_units(build)))
    print(", ".join(f"{results.count(result)} {result}" for result in ("clean", "cached", "failed")))
    return 1 if "failed" in results else 0


if __name__ == "__main__":
    sys.exit(main())
