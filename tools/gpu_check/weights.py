"""Takes the seeded tensors out of a weights file, and puts them back. The program's --verify proves the result."""

import itertools
import json
from pathlib import Path
from typing import Any

import numpy as np

from gpu_check.seeded import BLOCK, Array, Seeded, narrow

PANEL, QUAD = 32, 4


def panels(array: Array) -> Array:
    """[columns, ...] becomes [panels, PANEL, ...], filled up with zeros."""
    padded = np.pad(array, [(0, -len(array) % PANEL)] + [(0, 0)] * (array.ndim - 1))
    return padded.reshape(-1, PANEL, *array.shape[1:])


def pack(tensor: Seeded, layout: dict[str, Any]) -> bytes:
    """An order of the axes, or one of the encodings of include/air/ir/encoding.h."""
    if "axes" in layout:
        return narrow(tensor.values(), layout["dtype"]).transpose(layout["axes"]).tobytes()
    if layout["encoding"] not in ("q8", "q4"):
        return panels(narrow(tensor.values(), layout["encoding"])).swapaxes(1, 2).tobytes()
    integers, scales = map(panels, tensor.blocks())
    units = integers.view("u1")
    if layout["encoding"] == "q4":
        units = (units[..., : BLOCK // 2] + 8) | (units[..., BLOCK // 2 :] + 8) << 4
    quads = np.ascontiguousarray(units).view(f"u{QUAD}").transpose(0, 2, 3, 1).reshape(len(units), units.shape[2], -1)
    parts = [scales.astype("f2").swapaxes(1, 2), quads]
    return np.concatenate([np.ascontiguousarray(part).view("u1") for part in parts], axis=2).tobytes()


def layouts(tensor: Seeded, entry: dict[str, Any]) -> list[dict[str, Any]]:
    """The manifest gives a tensor's shape, but not which of its source's axes went where."""
    if "encoding" in entry:
        fits = entry["encoding"] == tensor.dtype or entry["encoding"] not in ("q8", "q4")
        return [{"encoding": entry["encoding"]}] if fits else []
    if entry["dtype"] == "i8":
        return []  # The model has quantised it.
    wanted = [size for size in entry["shape"] if size != 1]
    return [
        {"dtype": entry["dtype"], "axes": axes}
        for axes in itertools.permutations(range(len(tensor.shape)))
        if [tensor.shape[axis] for axis in axes if tensor.shape[axis] != 1] == wanted
    ]


def take_apart(file: Path, entries: list[dict[str, Any]], tensors: dict[str, Seeded]) -> None:
    """Replaces the file by a list of the tensors that `pack` makes byte for byte, and the bytes between them."""
    content, recipes, end = file.read_bytes(), [], 0
    with file.with_suffix(".rest").open("wb") as rest:
        for entry in sorted(entries, key=lambda entry: entry["offset"]):
            tensor = tensors.get(entry["from"][0]) if entry["from"] else None
            for layout in layouts(tensor, entry) if tensor else []:
                if tensor and content.startswith(packed := pack(tensor, layout), entry["offset"]):
                    gap = rest.write(content[end : entry["offset"]])
                    recipes.append({"gap": gap, "name": tensor.name, "layout": layout})
                    end = entry["offset"] + len(packed)
                    break
        rest.write(content[end:])
    file.with_suffix(".recipes").write_text(json.dumps(recipes))
    file.unlink()


def put_together(folder: Path, tensors: dict[str, Seeded]) -> None:
    for recipes in folder.glob("*.recipes"):
        with recipes.with_suffix(".rest").open("rb") as rest, recipes.with_suffix(".weights").open("wb") as file:
            for recipe in json.loads(recipes.read_text()):
                file.write(rest.read(recipe["gap"]))
                file.write(pack(tensors[recipe["name"]], recipe["layout"]))
            file.write(rest.read())
