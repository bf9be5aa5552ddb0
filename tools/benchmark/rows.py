"""What the benchmark runs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmark import downloads, models

Tensors = dict[str, NDArray[Any]]

TOLERANCE = 1e-4  # Of the largest output.
FLOOR = 0.95  # The target for models and sizes that airc was not tuned on.
QUANTISED_TARGET, QUANTISED_AMX_TARGET = 1.0, 1.2
THREADED_TARGET = 1.0  # The most that is asked of a matrix unit's rows on several threads.


def tokens(batch: int, length: int, vocabulary: int = 30522) -> Tensors:
    """Inputs for a BERT. Each row has more padding than the one before it; the first has none."""
    random = np.random.default_rng(0)
    used = length - np.arange(batch) * length // batch
    mask = (np.arange(length) < used[:, None]).astype(np.int64)
    ids = random.integers(1, vocabulary, (batch, length)) * mask
    types = random.integers(0, 2, (batch, length)) * mask
    return dict(zip(models.TOKEN_INPUTS, (ids, mask, types), strict=True))


def untyped_tokens(batch: int, length: int) -> Tensors:
    return {name: value for name, value in tokens(batch, length).items() if name != "token_type_ids"}


def images(batch: int, shape: tuple[int, ...] = models.IMAGE) -> Tensors:
    return {"x": np.random.default_rng(0).standard_normal((batch, *shape), dtype=np.float32)}


def picture(height: int, width: int) -> Tensors:
    return {"x": np.random.default_rng(0).random((3, height, width), dtype=np.float32)}


def digit() -> Tensors:
    return {"image": np.load(models.location(models.DIGITS).with_name("sample.npy"))}


@dataclass(frozen=True)
class Row:
    title: str
    model: str
    dims: dict[str, int]
    inputs: Callable[[], Tensors]  # In the model's order.
    target: float
    original: str = ""  # The float model, if this one is quantised.
    precision: str = "f32"  # A coarser one has its target only with AMX.
    has_openvino: bool = True  # It cannot read every model.
    tolerance: float = TOLERANCE

    @property
    def tries_symbolic_peer(self) -> bool:
        """Some of ONNX Runtime's fusions for transformers match only while the length is symbolic."""
        return len(self.dims) > 1

    def target_on(self, cpu: str, threads: int) -> float | None:
        if self.precision != "f32" and cpu != "amx":
            return None
        if self.precision == "f32" and not self.original:
            return self.target
        return (
            THREADED_TARGET if threads > 1 else QUANTISED_AMX_TARGET if self.original and cpu == "amx" else self.target
        )


def minilm(batch: int, length: int, target: float) -> Row:
    title = f"MiniLM-L6, {length} tokens" + f", batch {batch}" * (batch > 1)
    dims = {"batch_size": batch, "sequence_length": length}
    return Row(title, "minilm.onnx", dims, partial(tokens, batch, length), target)


def classifier(title: str, model: str, target: float, batch: int = 1, shape: tuple[int, ...] = models.IMAGE) -> Row:
    return Row(title, model, {"batch": batch}, partial(images, batch, shape), target)


def boosted_trees(batch: int) -> Row:
    row = classifier(
        f"{downloads.TREES} boosted trees, batch {batch}", "boosted_trees.onnx", 3.0, batch, (downloads.FEATURES,)
    )
    return replace(row, has_openvino=False)


def optimised(row: Row) -> Row:
    return replace(row, title=f"{row.title}, optimised", model="minilm_optimised.onnx", target=1.0, has_openvino=False)


def quantised(row: Row, form: str, model: str) -> Row:
    return replace(row, title=f"{row.title}, {form}", model=model, target=QUANTISED_TARGET, original=row.model)


ROWS = {
    "mlp": classifier("MLP 64-128-128-10", "mlp.onnx", 2.5, shape=(64,)),
    "digits": Row("Digit CNN", models.DIGITS, {"batch": 1}, digit, 2.0),
    "minilm16": minilm(1, 16, 1.3),
    "minilm128": minilm(1, 128, 1.15),
    "bert": Row("BERT-base, 128 tokens", "bert_ts.onnx", {"batch": 1, "seq": 128}, partial(tokens, 1, 128), 1.1),
    "vit": classifier("ViT-B/16", "vit.onnx", 1.05),
    "mobilenetv2": classifier("MobileNetV2", "mobilenetv2.onnx", 1.3),
    "resnet18": classifier("ResNet-18", "resnet18.onnx", 1.4),
    "resnet50": classifier("ResNet-50", "resnet_ts.onnx", 1.15),
    "distilbert": Row(
        "DistilBERT, 64 tokens", "distilbert.onnx", {"batch": 1, "seq": 64}, partial(untyped_tokens, 1, 64), FLOOR
    ),
    "convnext": classifier("ConvNeXt-T", "convnext.onnx", FLOOR),
    "mobilenetv1": classifier("MobileNetV1", "mobilenetv1.onnx", FLOOR),
    "regnet": classifier("RegNetY-400MF", "regnet.onnx", FLOOR),
    "squeezenet": classifier("SqueezeNet 1.1", "squeezenet.onnx", FLOOR),
    "minilm_batch8": minilm(8, 32, FLOOR),
    "mobilenetv2_batch8": classifier("MobileNetV2, batch 8", "mobilenetv2.onnx", FLOOR, batch=8),
    "minilm_odd": minilm(3, 37, FLOOR),
    "resnet18_odd": classifier("ResNet-18, 157x211", "resnet18_odd.onnx", FLOOR, shape=models.ODD_IMAGE),
}
ROWS |= {
    "minilm16_int8": quantised(ROWS["minilm16"], "dynamic int8", "minilm_int8.onnx"),
    "minilm128_int8": quantised(ROWS["minilm128"], "dynamic int8", "minilm_int8.onnx"),
    "resnet50_qdq": quantised(ROWS["resnet50"], "QDQ", "resnet_qdq.onnx"),
    "resnet50_qoperator": replace(
        quantised(ROWS["resnet50"], "QOperator", "resnet_qoperator.onnx"), has_openvino=False
    ),
}
ROWS |= {
    "minilm16_optimised": optimised(ROWS["minilm16"]),
    "minilm128_optimised": optimised(ROWS["minilm128"]),
    "swin": Row(
        "Swin-T, 224x300",
        "swin.onnx",
        {"batch": 1, "height": 224, "width": 300},
        partial(images, 1, (3, 224, 300)),
        1.0,
        has_openvino=False,
    ),
    # Its masks are pasted at steep edges. With and without its optimisations, ONNX Runtime differs by 6e-4 on them.
    "mask_rcnn": Row(
        "Mask R-CNN, 300x400",
        "mask_rcnn.onnx",
        {"height": 300, "width": 400},
        partial(picture, 300, 400),
        1.0,
        has_openvino=False,
        tolerance=1e-3,
    ),
    "trees1": boosted_trees(1),
    "trees10000": boosted_trees(10_000),
}
ROUNDED_TARGETS = {
    "bf16": dict.fromkeys(["minilm16", "minilm128", "bert", "vit"], 1.1)
    | dict.fromkeys(["resnet18", "resnet50", "mobilenetv2", "distilbert", "mobilenetv1", "squeezenet"], 1.0),
    "bf16x3": dict.fromkeys(["minilm128", "bert", "vit"], 2.0) | {"resnet50": 1.8},
}
ROWS |= {
    f"{name}_{precision}": replace(
        ROWS[name], title=f"{ROWS[name].title}, {precision}", target=target, precision=precision
    )
    for precision, targets in ROUNDED_TARGETS.items()
    for name, target in targets.items()
}
