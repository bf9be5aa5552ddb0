"""What the folder records of a case, and how a result is held against the expected one."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gpu_check.seeded import Array, Seeded, widen

CHECKED_TOKENS = 4
TOP_COUNT = 50
SAMPLES = 1 << 17


@dataclass
class Measure:
    """A figure to report: the time of a family's launches, or with no family, of a whole run or phase."""

    family: str = ""
    phase: str = ""
    bytes: int = 0
    flops: int = 0

    @property
    def label(self) -> str:
        return f"{self.phase} {self.family}".strip() or "run"


@dataclass
class Case:
    """A network has `steps`, each an operator, its inputs and its attributes. A decoder has a `config`."""

    weights: dict[str, Seeded] = field(default_factory=dict)
    inputs: dict[str, Seeded] = field(default_factory=dict)
    steps: list[tuple[str, list[str], dict[str, Any]]] = field(default_factory=list)
    config: dict[str, Any] = field(default_factory=dict)
    prompt: int = 0
    dtype: str = "f32"
    options: list[str] = field(default_factory=list)
    ranks: int = 1
    measures: list[Measure] = field(default_factory=list)
    has_cublas_build: bool = False
    is_timed: bool = False

    @property
    def is_whole_model(self) -> bool:
        return not any(measure.family for measure in self.measures)

    @property
    def tolerance(self) -> float:
        """A few roundings of the result's type, or of a decoder's f16 cache, whose errors add up over the layers."""
        if self.config:
            return 2e-3 if self.config["num_hidden_layers"] <= 2 else 6e-3
        rounded_to = self.options[-1] if "--precision" in self.options else self.dtype
        return {"f32": 1e-4, "bf16x3": 1e-4, "tf32": 2e-3, "f16": 2e-3, "bf16": 1e-2}[rounded_to]

    def prompt_tokens(self) -> list[int]:
        """What the program's --prompt makes up."""
        return [(index * 7919 + 1) % self.config["vocab_size"] for index in range(self.prompt)]

    def save(self, folder: Path) -> None:
        (folder / "case.json").write_text(json.dumps(asdict(self)))

    @staticmethod
    def load(folder: Path) -> "Case":
        fields = json.loads((folder / "case.json").read_text())
        for key in ("weights", "inputs"):
            fields[key] = {name: Seeded(**tensor) for name, tensor in fields[key].items()}
        return Case(**fields | {"measures": [Measure(**measure) for measure in fields["measures"]]})


def sample(result: Array) -> Array:
    """All of a small result. Of a large one, a stride that shares no factor with its size, so it visits each column."""
    stride = math.ceil(result.size / SAMPLES)
    while math.gcd(stride, result.size) > 1:
        stride += 1
    return result.ravel()[::stride]


def save_expected(folder: Path, result: Array) -> None:
    np.savez(folder / "expected.npz", shape=result.shape, values=sample(result))


def error_of(folder: Path, stored: Array) -> float:
    """The largest difference, as a share of the largest expected value. A decoder's last rows may not count."""
    with np.load(folder / "expected.npz") as expected:
        result = widen(stored)[: expected["shape"][0]]
        if result.shape != tuple(expected["shape"]) or not np.isfinite(result).all():
            return math.inf
        return float(np.abs(sample(result) - expected["values"]).max() / np.abs(expected["values"]).max())
