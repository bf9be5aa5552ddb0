"""The commands that describe a model. Each returns the command's JSON."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, TypeAlias, Unpack

from airc._command import Error, Inputs, Options, PathLike, Selection, Sizes, Source, call

Report: TypeAlias = dict[str, Any]


class ReportOptions(Options, total=False):
    """These two are for a checkpoint."""

    kv: str
    max_context: int


def report(command: str, model: Source, options: Mapping[str, object], *positionals: str) -> Report:
    with call(model) as airc:
        result: Report = json.loads(airc.run(command, options, *positionals))
    return result


def info(model: Source, **options: Unpack[ReportOptions]) -> Report:
    """Inputs, outputs, modules, parameters, FLOPs and memory."""
    return report("info", model, {**options, "json": True})


def tags(model: Source, **options: Unpack[Selection]) -> Report:
    """The module tags of every operation and tensor."""
    return report("tags", model, options)


def lineage(
    model: Source,
    tensor: str | None = None,
    *,
    direction: Literal["up", "down", "both"] = "both",
    depth: int | None = None,
    **options: Unpack[Selection],
) -> Report:
    """What a tensor, or a `module`, comes from and goes into."""
    words = {**options, "direction": direction, "depth": depth, "json": True}
    return report("lineage", model, words, *([] if tensor is None else [tensor]))


def deps(model: Source, *, depth: int | None = None, **options: Unpack[Selection]) -> Report:
    """Which modules read the results of which."""
    return report("deps", model, {**options, "depth": depth, "json": True})


def profile(
    model: Source,
    inputs: Inputs | None = None,
    *,
    threads: int = 1,
    iterations: int | None = None,
    phase: Literal["prefill", "decode"] | None = None,
    prompt: int | None = None,
    html: PathLike | None = None,
    **options: Unpack[ReportOptions],
) -> Report:
    """Runs the model, and gives each module's and each launch's time. Inputs that are not given are made up."""
    own = {"inputs": inputs, "threads": threads, "iterations": iterations, "phase": phase, "prompt": prompt}
    return report("profile", model, {**options, **own, "html": html, "json": True})


def extract(model: Source, output: PathLike | None = None, **options: Unpack[Sizes]) -> bytes:
    """Returns `module` as a serialised ONNX model, and writes it to `output` if that is given.

    Weights of over 1 GiB go into a file beside `output`, so then there must be one.
    """
    with call(model) as airc:
        file = airc.folder / "part.onnx" if output is None else Path(output)
        airc.run("extract", {**options, "output": file})
        if output is None and any(airc.folder.glob("part.onnx?*")):
            raise Error("the weights of this part need a file of their own; give `output`")
        return file.read_bytes()
