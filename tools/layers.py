"""Checks that each folder of air and codegen includes only the layers that its airc_layer() in CMake names."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

# Released headers keep their paths. These belong to another layer than their folder's.
OWNERS = {
    "air/dag/dag.h": "air/memory",
    "air/dag/version_tracker.h": "air/memory",
    "air/ir/dtype.h": "air/base",
    "codegen/emit.h": "codegen/emit",
    "codegen/target.h": "codegen/target",
}
# C for the output. It includes nothing of the compiler, and any layer of codegen may include it.
PRELUDE = "codegen/prelude/"


def usable_folders(root: Path) -> dict[str, set[str]]:
    """For each layer's folder, itself and all below it."""
    by_name: dict[str, set[str]] = {}
    by_folder = {}
    for top in ("air", "codegen"):
        text = (root / top / "CMakeLists.txt").read_text(encoding="utf-8")
        for name, folder, *used in map(str.split, re.findall(r"^airc_layer\((.*?)\)", text, re.M | re.S)):
            by_name[name] = by_folder[folder] = {folder}.union(*(by_name.get(other, ()) for other in used))
    return by_folder


def layer_of(path: str) -> str:
    return OWNERS.get(path) or str(PurePosixPath(path).parent)


def complaints(root: Path) -> Iterator[str]:
    usable = usable_folders(root)
    for file in sorted(file for top in ("air", "codegen", "include") for file in (root / top).rglob("*")):
        path = file.relative_to(root).as_posix()
        if file.suffix not in (".cpp", ".h") or path.startswith(PRELUDE):
            continue
        layer = layer_of(path.removeprefix("include/"))
        if layer not in usable:
            yield f"{path}: {layer} is not a layer"
            continue
        for header in re.findall(r'^#\s*include ["<]((?:air|codegen|tools|test|\.\.)/.*?)[">]', file.read_text(), re.M):
            if header.startswith(PRELUDE) and layer.startswith("codegen"):
                continue
            if layer_of(header) not in usable[layer]:
                yield f"{path}: {header} is in no layer below {layer}"
            elif path.startswith("include/") and not (root / "include" / header).exists():
                yield f"{path}: {header} is not public"


if __name__ == "__main__":
    found = list(complaints(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parents[1]))
    sys.exit("\n".join(found) or None)
