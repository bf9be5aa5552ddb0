"""What the benchmark runs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmark import models

Tensors = dict[str, NDArray[Any]]


def tokens(batch: int, length: int, vocabulary: int = 30522) -> Tensors:
    """Inputs for a BERT. Each row has more padding than the one before it; the first has none."""
    random = np.random.default_rng(0)
    used = length - np.arange(batch) * length // batch
    mask = (np.arange(length) < used[:, None]).astype(np.int64)
    ids = random.integers(1, vocabulary, (batch, length)) * mask
    types = random.integers(0, 2, (batch, length)) * mask
    return dict(zip(models.TOKEN_INPUTS, (ids, mask, types), strict=True))


def images(batch: int) -> Tensors:
    return {"x": np.random.default_rng(0).standard_normal((batch, 3, 224, 224), dtype=np.float32)}


def digit() -> Tensors:
    return {"image": np.load(models.location(models.DIGITS).with_name("sample.npy"))}


@dataclass(frozen=True)
class Row:
    title: str
    model: str
    dims: dict[str, int]
    inputs: Callable[[], Tensors]  # In the model's order.


def minilm(length: int) -> Row:
    dims = {"batch_size": 1, "sequence_length": length}
    return Row(f"MiniLM-L6, {length} tokens", "minilm.onnx", dims, partial(tokens, 1, length))


ROWS = {
    "digits": Row("Digit CNN", models.DIGITS, {"batch": 1}, digit),
    "minilm16": minilm(16),
    "minilm128": minilm(128),
    "bert": Row("BERT-base, 128 tokens", "bert_dy.onnx", {"batch": 1, "seq": 128}, partial(tokens, 1, 128)),
    "resnet": Row("ResNet-50", "resnet_dy.onnx", {"batch": 1}, partial(images, 1)),
}
