"""The PyTorch modules that the benchmark exports. Those without a checkpoint have seeded random weights."""

from typing import Any

import torch
import transformers
from torch import nn


class Logits(nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Any) -> Any:
        return self.model(x).logits


class HiddenStates(nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Any, attention_mask: Any) -> Any:
        return self.model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


class Fire(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, squeezed: int) -> None:
        super().__init__()
        self.squeeze = nn.Conv2d(inputs, squeezed, 1)
        self.expand1 = nn.Conv2d(squeezed, 4 * squeezed, 1)
        self.expand3 = nn.Conv2d(squeezed, 4 * squeezed, 3, padding=1)

    def forward(self, x: Any) -> Any:
        x = self.squeeze(x).relu()
        return torch.cat([self.expand1(x).relu(), self.expand3(x).relu()], 1)


def randomised(module: Any) -> Any:
    """Keeps activations near 1 at any depth, so that a wrong result shows and no value is denormal."""
    torch.manual_seed(0)
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight)
        if isinstance(layer, nn.Conv2d | nn.Linear | nn.BatchNorm2d) and layer.bias is not None:
            nn.init.normal_(layer.bias, std=0.1)
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0  # One batch sets the statistics.
            nn.init.normal_(layer.bias, mean=0.5, std=0.1)
    if any(isinstance(layer, nn.BatchNorm2d) for layer in module.modules()):
        with torch.no_grad():
            module.train()(torch.randn(2, 3, 224, 224))
    return module


def mlp() -> Any:
    return randomised(nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10)))


def resnet18() -> Any:
    sizes = {"depths": [2, 2, 2, 2], "hidden_sizes": [64, 128, 256, 512]}
    config = transformers.ResNetConfig(layer_type="basic", num_labels=1000, **sizes)
    return randomised(Logits(transformers.ResNetForImageClassification(config)))


def mobilenetv2() -> Any:
    config = transformers.MobileNetV2Config(tf_padding=False, num_labels=1000)
    return randomised(Logits(transformers.MobileNetV2ForImageClassification(config)))


def regnet() -> Any:
    """RegNetY-400MF: grouped convolutions, with squeeze and excitation."""
    sizes = {"depths": [1, 3, 6, 6], "hidden_sizes": [48, 104, 208, 440], "groups_width": 8}
    config = transformers.RegNetConfig(layer_type="y", num_labels=1000, **sizes)
    return randomised(Logits(transformers.RegNetForImageClassification(config)))


def convnext() -> Any:
    """ConvNeXt-T: 7 x 7 depthwise convolutions, with layer norms over the channels."""
    config = transformers.ConvNextConfig(layer_scale_init_value=0.1, num_labels=1000)
    return randomised(Logits(transformers.ConvNextForImageClassification(config)))


def mobilenetv1() -> Any:
    config = transformers.MobileNetV1Config(tf_padding=False, num_labels=1000)
    return randomised(Logits(transformers.MobileNetV1ForImageClassification(config)))


def squeezenet() -> Any:
    """SqueezeNet 1.1."""
    pool = nn.MaxPool2d(3, 2, ceil_mode=True)
    layers = [nn.Conv2d(3, 64, 3, 2), nn.ReLU(), pool, Fire(64, 16), Fire(128, 16), pool, Fire(128, 32), Fire(256, 32)]
    layers += [pool, Fire(256, 48), Fire(384, 48), Fire(384, 64), Fire(512, 64)]
    layers += [nn.Conv2d(512, 1000, 1), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return randomised(nn.Sequential(*layers))


def vit() -> Any:
    return Logits(transformers.AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224"))


def distilbert() -> Any:
    return HiddenStates(transformers.AutoModel.from_pretrained("distilbert/distilbert-base-uncased"))


class FirstOutput(nn.Module):  # type: ignore[misc]
    """Of a model that gives a tensor, or a tuple or dictionary of them. The token 0 is padding."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Any) -> Any:
        result = self.model(x) if x.is_floating_point() else self.model(x, attention_mask=(x != 0).long())
        return result if isinstance(result, torch.Tensor) else next(iter(getattr(result, "values", lambda: result)()))


class DetectorNetwork(nn.Module):  # type: ignore[misc]
    def __init__(self, detector: Any) -> None:
        super().__init__()
        self.backbone, self.head = detector.backbone, detector.head

    def forward(self, x: Any) -> Any:
        return torch.cat(list(self.head(list(self.backbone(x).values())).values()), 2)


class UNet(nn.Module):  # type: ignore[misc]
    """With GroupNorm and SiLU, as in diffusion models."""

    def __init__(self, widths: tuple[int, ...] = (32, 64, 128)) -> None:
        super().__init__()

        def block(before: int, after: int) -> Any:
            layers = [
                (nn.Conv2d(inputs, after, 3, padding=1), nn.GroupNorm(8, after), nn.SiLU())
                for inputs in (before, after)
            ]
            return nn.Sequential(*layers[0], *layers[1])

        self.down = nn.ModuleList(map(block, (3, *widths[:-1]), widths))
        self.widen = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in widths[-2::-1])
        self.up = nn.ModuleList(block(2 * width, width) for width in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], 1, 3, padding=1)

    def forward(self, x: Any) -> Any:
        skips: list[Any] = []
        for block in self.down:
            skips.append(block(nn.functional.max_pool2d(skips[-1], 2) if skips else x))
        x = skips.pop()
        for widen, block in zip(self.widen, self.up, strict=True):
            x = block(torch.cat([skips.pop(), widen(x)], 1))
        return self.head(x)


class Recurrent(nn.Module):  # type: ignore[misc]
    """Two bidirectional layers, and a class for each step."""

    def __init__(self, kind: str) -> None:
        super().__init__()
        self.layers = getattr(nn, kind)(80, 256, num_layers=2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(512, 40)

    def forward(self, x: Any) -> Any:
        return self.head(self.layers(x)[0]).log_softmax(2)


def s3d() -> Any:
    """Its own pool is too large for a short clip."""
    import torchvision

    model = torchvision.models.video.s3d()
    model.avgpool = nn.AdaptiveAvgPool3d(1)
    return model


def calibrated(module: Any, sample: Any) -> Any:
    """Gives batch norms the sample's statistics, and makes vectors differ that the exporter would merge or drop."""
    with torch.no_grad():
        for parameter in module.parameters():
            if parameter.dim() == 1:
                parameter += 0.1 * torch.randn_like(parameter)
        norms = [layer for layer in module.eval().modules() if isinstance(layer, nn.modules.batchnorm._BatchNorm)]
        for norm in norms:
            norm.train().momentum = 1.0
            norm.bias += 0.5
        if norms:
            module(sample)
    return module.eval()
