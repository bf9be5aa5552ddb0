"""Runs the airc program, which does all the compiling."""

import contextlib
import fcntl
import functools
import importlib.util
import os
import re
import shutil
import signal
import subprocess
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol, TypeAlias, TypedDict, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from airc._fork import Descriptor, no_fork
from airc._progress import Progress, step_in


class Error(RuntimeError):
    """Bad input or a failed check, with the message that the command gives."""


class UsageError(Error, ValueError):
    """A wrong option."""


class ContextError(Error):
    """A sequence is too long for a decoder's context or for its pool."""


@runtime_checkable
class Proto(Protocol):
    def SerializeToString(self) -> bytes: ...


PathLike: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = PathLike | bytes | Proto
Inputs: TypeAlias = Mapping[str, ArrayLike]


class Selection(TypedDict, total=False):
    module: str | Sequence[str]
    tags: PathLike


class Sizes(Selection, total=False):
    dims: Mapping[str, int | tuple[int, int]]
    shapes: Mapping[str, Sequence[int | str]]


class Options(Sizes, total=False):
    """The options of `airc compile`."""

    constants: Inputs
    attrs: Mapping[str, Mapping[str, object]]
    cpu: str
    weights: str | Mapping[str, str]
    precision: str | Mapping[str, str]
    checked: bool
    random_seed: int
    max_ram: int | str
    grad: str | Sequence[str]
    jacobian: str | Sequence[str]
    train: str | Sequence[str]
    loss: str
    optimizer: str
    momentum: float
    weight_decay: float
    class_axis: int
    soft_labels: bool


UNNAMED = "model.onnx"


@functools.cache
def program() -> str:
    """$AIRC, or else the one that was installed with this package, or else one on the path."""
    if named := os.environ.get("AIRC"):
        return named
    import importlib.metadata  # It takes as long as the rest of this package.

    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        for file in importlib.metadata.files("airc") or []:
            if file.name == "airc" and Path(file.locate()).is_file():
                return str(file.locate())
    # `pip install --target` puts it beside the package.
    if found := shutil.which("airc", path=Path(__file__).parents[1] / "bin") or shutil.which("airc"):
        return found
    raise Error("cannot find the airc program; install the package with pip, or set AIRC")


def program_environment(folder: Path) -> dict[str, str]:
    """Where there is no C compiler, the program looks on the path for zig, which the extra `cc` installs."""
    environment = os.environ | {"AIRC_PYTHON_FOLDER": str(folder)}
    if (zig := importlib.util.find_spec("ziglang")) and zig.origin:
        environment["PATH"] = os.pathsep.join([*os.get_exec_path(), str(Path(zig.origin).parent)])
    return environment


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def name_of(model: Source) -> str:
    return os.fspath(model) if isinstance(model, str | os.PathLike) else UNNAMED


def short_name(path: str) -> str:
    """The Hub's cache has a checkpoint in models--OWNER--NAME/snapshots/COMMIT."""
    found = re.search(r"--([^/]*?)/snapshots/\w+/?$", path)
    name = found[1].rpartition("--")[2] if found else Path(os.path.normpath(path)).name or path
    return "".join(character if character.isprintable() else "?" for character in name)


def as_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple):
        return ",".join(map(as_text, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


class Call:
    """One run of the program, with a folder for what passes through files."""

    def __init__(self, model: Source, folder: Path, warns: bool) -> None:
        self.folder = folder
        self._warns = warns
        self._arrays = 0
        if isinstance(model, str | os.PathLike):
            path = os.fspath(model)
            self._model = f"./{path}" if path.startswith("-") else path
        elif isinstance(model, bytes | Proto):
            self._model = str(folder / UNNAMED)
            Path(self._model).write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        else:
            raise TypeError(f"a model is a path, bytes or an onnx.ModelProto, not {type(model).__name__}")
        self.progress = Progress(short_name(self._model))

    def run(self, command: str, options: Mapping[str, object], *positionals: str) -> str:
        words = [word for key, value in options.items() for word in self._words(key, value)]
        ending = ["--", *positionals] if positionals else []
        steps = self.folder / "progress"
        if self.progress.is_shown:
            steps.touch()
        with self.progress.showing(lambda: step_in(steps)):
            output, remarks = execute([command, self._model, *words, *ending], self.folder)
        for remark in remarks if self._warns else []:
            warnings.warn(remark, stacklevel=4)
        return output

    def _words(self, key: str, value: object) -> list[str]:
        flag = "--" + key.replace("_", "-")
        if value is None or isinstance(value, bool):
            return [flag] if value else []
        if key in ("module", "grad", "jacobian", "train") and isinstance(value, list | tuple):
            return [f"{flag}={path}" for path in value]
        if isinstance(value, Mapping):
            return [word for name, item in value.items() for word in self._assignments(key, name, item)]
        return [f"{flag}={as_text(value)}"]

    def _assignments(self, key: str, name: str, item: object) -> list[str]:
        if key == "dims":
            return [f"--dim={name}={as_text(item).replace(',', ':')}"]
        if key == "shapes":
            sizes = as_text(item)
            return [f"--shape={name}={sizes}{',' if sizes and isinstance(item, list | tuple) else ''}"]
        if key in ("weights", "precision"):
            return [f"--{key}={name}={item}"]
        if key == "attrs" and isinstance(item, Mapping):
            return [f"--attr={name}:{attribute}={as_text(value)}" for attribute, value in item.items()]
        if key not in ("constants", "inputs"):
            raise UsageError(f"{key} does not take such a value")
        self._arrays += 1
        file = self.folder / f"{self._arrays}.npy"
        np.save(file, np.asarray(item), allow_pickle=False)
        return [f"--{'const' if key == 'constants' else 'input'}={name}={file}"]


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """As air/base/scratch_folder.h has it, so that the program removes the folder if this process is killed."""
    owner, folder = os.getpid(), Path(tempfile.mkdtemp(prefix=".airc-")).absolute()
    try:
        with no_fork:
            lock = Descriptor(os.open(folder / ".airc-lock", os.O_RDWR | os.O_CREAT, 0o600))
        with contextlib.closing(lock):
            with contextlib.suppress(OSError):  # Some file systems have no locks.
                fcntl.flock(lock.number, fcntl.LOCK_EX)
                os.write(lock.number, os.fsencode(os.uname().nodename))
            yield folder
    finally:
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def call(model: Source, warns: bool = True) -> Iterator[Call]:
    with scratch_folder() as folder:
        yield Call(model, folder, warns)


def run_program(words: list[str], folder: Path) -> subprocess.CompletedProcess[bytes]:
    """The program ends, with its compiler, when its standard input closes, as it does if this process dies."""
    environment = program_environment(folder)
    with contextlib.ExitStack() as cleanup:
        # A child that kept the pipes' other ends would make this wait for its own end.
        with no_fork:
            reader, writer = map(Descriptor, os.pipe())
            cleanup.callback(writer.close)
            try:
                process = subprocess.Popen(
                    [program(), *words],
                    stdin=reader.number,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    env=environment,
                )
            except OSError as error:
                raise Error(f"cannot run {program()}: {error.strerror}") from error
            finally:
                reader.close()
        try:
            output, errors = process.communicate()
        except BaseException:
            writer.close()
            process.terminate()
            process.communicate()
            raise
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def execute(words: list[str], folder: Path) -> tuple[str, list[str]]:
    """Returns the output, and the notes and warnings. Messages leave out the scratch folder."""
    result = run_program(words, folder)
    said = os.fsdecode(result.stderr).replace(f"{folder}/", "")
    if (number := -result.returncode) > 0:
        raise Error(f"airc was killed by signal {number} ({signal.strsignal(number)})\n{said}".strip())
    if result.returncode == 0:
        return os.fsdecode(result.stdout), re.findall(r"^(?:note|warning): (.*)", said, re.MULTILINE)
    found = re.search(r"^error: (.*)", said, re.MULTILINE | re.DOTALL)
    if not found:
        raise Error(f"airc ended with status {result.returncode}\n{said}".strip())
    message = found[1].replace("\n       ", "\n").removesuffix("\n").removesuffix("\nsee --help")
    raise UsageError(message) if result.returncode == 2 else Error(message)


def version() -> str:
    with scratch_folder() as folder:
        return execute(["--version"], folder)[0].split()[-1]
