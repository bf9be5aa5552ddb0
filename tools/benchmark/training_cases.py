"""Networks with a batch to train them on, for PyTorch and as ONNX. Batch norms keep their statistics on both sides."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import nn

from benchmark import architectures


@dataclass(frozen=True)
class Case:
    module: Any
    inputs: dict[str, Any]
    labels: Any

    @property
    def loss(self) -> str:
        return "mse" if self.labels.is_floating_point() else "cross-entropy"

    def loss_of(self, output: Any) -> Any:
        if self.loss == "mse":
            return nn.functional.mse_loss(output, self.labels)
        return nn.functional.cross_entropy(output.flatten(0, -2), self.labels.flatten())

    def export(self, path: Path) -> Path:
        """Without constant folding, each weight keeps its name and its layout."""
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                self.module.eval(),
                (*self.inputs.values(),),
                str(path),
                dynamo=False,
                do_constant_folding=False,
                input_names=[*self.inputs],
                output_names=["y"],
                dynamic_axes={name: {0: "batch"} for name in self.inputs},
            )
        return path

    def stepper(self, optimizer: Any) -> Callable[[], float]:
        def step() -> float:
            optimizer.zero_grad()
            loss = self.loss_of(self.module(*self.inputs.values()))
            loss.backward()
            optimizer.step()
            return float(loss.detach())

        return step


class MiniLM(nn.Module):  # type: ignore[misc]
    """The sizes of all-MiniLM-L6-v2, with a classifier."""

    def __init__(self) -> None:
        super().__init__()
        sizes = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536}
        self.model = transformers.BertForSequenceClassification(transformers.BertConfig(num_labels=4, **sizes))

    def forward(self, input_ids: Any, attention_mask: Any) -> Any:
        return self.model(input_ids=input_ids, attention_mask=attention_mask).logits


def mlp(batch: int = 32) -> Case:
    return Case(architectures.mlp().eval(), {"x": torch.randn(batch, 64)}, torch.randint(10, (batch,)))


def resnet18(batch: int = 8, side: int = 224) -> Case:
    return Case(
        architectures.resnet18().eval(), {"x": torch.randn(batch, 3, side, side)}, torch.randint(1000, (batch,))
    )


def minilm(batch: int = 8, length: int = 128) -> Case:
    torch.manual_seed(0)
    inputs = {"input_ids": torch.randint(30522, (batch, length)), "attention_mask": torch.ones(batch, length).long()}
    inputs["attention_mask"][-1, length // 2 :] = 0
    return Case(MiniLM().eval(), inputs, torch.randint(4, (batch,)))


def unet(batch: int = 4, side: int = 64) -> Case:
    torch.manual_seed(0)
    return Case(
        architectures.UNet().eval(), {"x": torch.randn(batch, 3, side, side)}, torch.randn(batch, 1, side, side)
    )


def lstm(batch: int = 8, steps: int = 50) -> Case:
    torch.manual_seed(0)
    module = architectures.Recurrent("LSTM").eval()
    return Case(module, {"x": torch.randn(batch, steps, 80)}, torch.randint(40, (batch, steps)))


def mobilenetv2(batch: int = 8) -> Case:
    return Case(
        architectures.mobilenetv2().eval(), {"x": torch.randn(batch, 3, 224, 224)}, torch.randint(1000, (batch,))
    )
