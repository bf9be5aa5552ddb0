"""Downloads or exports the real models into $AIRC_MODELS (default .cache/models), each at most once.

In a name, `ts` is PyTorch's TorchScript exporter and `dy` its dynamo exporter.
"""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmark import downloads, hybrid_decoder, large_decoder

ROOT = Path(__file__).resolve().parents[2]
DIGITS = "digits.onnx"
MINILM = "Xenova/all-MiniLM-L6-v2"
SMOLLM2 = "smollm2"
SMOLLM2_360M = "smollm2_360m"
GPT2 = "gpt2"
LLAMA_1B = "llama1b"
QWEN_08B = "qwen3_5_08b"
IMAGE = (3, 224, 224)
ODD_IMAGE = (3, 157, 211)
TOKEN_INPUTS = ["input_ids", "attention_mask", "token_type_ids"]

Maker = Callable[[Path], None]

# PyTorch and the hub client are imported late: they need not be installed once the models exist.


def download(repository: str, file: str, path: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(repository, file), path)


def export(module: Any, inputs: dict[str, Any], axes: dict[int, str], path: Path, dynamo: bool) -> None:
    import torch

    symbolic = {"dynamic_shapes": (axes,) * len(inputs)} if dynamo else {"dynamic_axes": dict.fromkeys(inputs, axes)}
    torch.onnx.export(module.eval(), (*inputs.values(),), str(path), dynamo=dynamo, input_names=[*inputs], **symbolic)


def export_resnet(path: Path, dynamo: bool) -> None:
    import torch
    from transformers import AutoModelForImageClassification

    from benchmark.architectures import Logits

    model = Logits(AutoModelForImageClassification.from_pretrained("microsoft/resnet-50"))
    # A batch of 1 would be exported as a constant.
    export(model, {"x": torch.zeros(2, 3, 224, 224)}, {0: "batch"}, path, dynamo)


def export_bert(path: Path, dynamo: bool) -> None:
    import torch
    from transformers import AutoModel

    class Encoder(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = AutoModel.from_pretrained("google-bert/bert-base-uncased")

        def forward(self, input_ids: Any, attention_mask: Any, token_type_ids: Any) -> Any:
            result = self.model(input_ids=input_ids, attention_mask=attention_mask, token_type_ids=token_type_ids)
            return result.last_hidden_state, result.pooler_output

    inputs = {name: torch.ones(2, 16, dtype=torch.long) for name in TOKEN_INPUTS}
    inputs["attention_mask"][1, 10:] = 0  # A mask of all ones would be traced as no mask.
    export(Encoder(), inputs, {0: "batch", 1: "seq"}, path, dynamo)


def export_architecture(name: str, shape: tuple[int, ...], path: Path) -> None:
    import torch

    from benchmark import architectures

    export(getattr(architectures, name)(), {"x": torch.zeros(2, *shape)}, {0: "batch"}, path, dynamo=False)


def export_distilbert(path: Path) -> None:
    import torch

    from benchmark import architectures

    inputs = {name: torch.ones(2, 16, dtype=torch.long) for name in TOKEN_INPUTS[:2]}
    inputs["attention_mask"][1, 10:] = 0
    export(architectures.distilbert(), inputs, {0: "batch", 1: "seq"}, path, dynamo=False)


def quantise_resnet(form: str, path: Path) -> None:
    import numpy as np
    from onnxruntime import quantization

    class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
        left = iter([{"x": np.random.default_rng(0).standard_normal((4, *IMAGE), dtype=np.float32)}])

        def get_next(self) -> Any:
            return next(self.left, None)

    # Seven bits keep ONNX Runtime's own sums from saturating on processors without VNNI.
    options = {"activation_type": quantization.QuantType.QUInt8, "per_channel": True, "reduce_range": True}
    quantization.quantize_static(fetch("resnet_ts.onnx"), path, Samples(), quantization.QuantFormat[form], **options)


def download_checkpoint(repository: str, revision: str, path: Path) -> None:
    from huggingface_hub import snapshot_download

    files = ["*config.json", "model.safetensors", "tokenizer.json", "special_tokens_map.json", "vocab.json"]
    snapshot_download(
        repository, revision=revision, local_dir=path, allow_patterns=[*files, "merges.txt"], ignore_patterns="*/*"
    )


ONNX_MAKERS: dict[str, Maker] = {
    "minilm.onnx": partial(download, MINILM, "onnx/model.onnx"),
    "resnet_ts.onnx": partial(export_resnet, dynamo=False),
    "resnet_dy.onnx": partial(export_resnet, dynamo=True),
    "bert_ts.onnx": partial(export_bert, dynamo=False),
    "bert_dy.onnx": partial(export_bert, dynamo=True),
}
MAKERS: dict[str, Maker] = ONNX_MAKERS | {
    "mlp.onnx": partial(export_architecture, "mlp", (64,)),
    "resnet18.onnx": partial(export_architecture, "resnet18", IMAGE),
    "resnet18_odd.onnx": partial(export_architecture, "resnet18", ODD_IMAGE),
    "mobilenetv2.onnx": partial(export_architecture, "mobilenetv2", IMAGE),
    "regnet.onnx": partial(export_architecture, "regnet", IMAGE),
    "convnext.onnx": partial(export_architecture, "convnext", IMAGE),
    "mobilenetv1.onnx": partial(export_architecture, "mobilenetv1", IMAGE),
    "squeezenet.onnx": partial(export_architecture, "squeezenet", IMAGE),
    "vit.onnx": partial(export_architecture, "vit", IMAGE),
    "distilbert.onnx": export_distilbert,
    "minilm_int8.onnx": partial(download, MINILM, "onnx/model_quantized.onnx"),
    "resnet_qdq.onnx": partial(quantise_resnet, "QDQ"),
    "resnet_qoperator.onnx": partial(quantise_resnet, "QOperator"),
    "minilm_optimised.onnx": lambda path: downloads.optimise_bert(fetch("minilm.onnx"), path),
    "swin.onnx": downloads.export_swin,
    "mask_rcnn.onnx": downloads.export_mask_rcnn,
    "boosted_trees.onnx": downloads.train_boosted_trees,
    "smollm2_genai": lambda path: downloads.build_grouped_decoder(fetch(SMOLLM2), path),
    "t5_merged": downloads.export_merged_t5,
    LLAMA_1B: large_decoder.write_checkpoint,
    QWEN_08B: hybrid_decoder.write_checkpoint,
    GPT2: partial(download_checkpoint, "openai-community/gpt2", "607a30d783dfa663caf39e06633721c8d4cfcd7e"),
    SMOLLM2_360M: partial(
        download_checkpoint, "HuggingFaceTB/SmolLM2-360M-Instruct", "a10cc1512eabd3dde888204e902eca88bddb4951"
    ),
    SMOLLM2: partial(
        download_checkpoint, "HuggingFaceTB/SmolLM2-135M-Instruct", "12fd25f77366fa6b3b4b768ec3050bf629380bac"
    ),
}


def location(name: str) -> Path:
    if name == DIGITS:
        return ROOT / "tools/digits" / name
    return Path(os.environ.get("AIRC_MODELS") or ROOT / ".cache/models").absolute() / name


def ensure(path: Path, make: Maker) -> Path:
    """Makes a file or a folder, if it is not there."""
    if not path.exists():
        print(f"Making {path}", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch, contextlib.redirect_stdout(sys.stderr):
            make(Path(scratch, path.name))
            # The model moves after its external data, so an interrupted export never looks finished.
            for file in sorted(Path(scratch).iterdir(), key=lambda file: file.name == path.name):
                file.replace(path.parent / file.name)
    return path


def fetch(name: str) -> Path:
    """Returns the model's path, making it first if it is not there."""
    return ensure(location(name), lambda path: MAKERS[name](path))
