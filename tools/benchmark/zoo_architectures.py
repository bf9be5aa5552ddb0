"""The zoo's architectures, with seeded weights. Long stacks of identical layers are cut short.

The libraries are imported late: they need not be installed once the models exist.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

VOCABULARY = 8000


@dataclass(frozen=True)
class Architecture:
    task: str
    make: Callable[[], Any]
    shape: tuple[int, ...]  # Of its one input.
    symbols: str  # For each axis, the letter of its symbolic size, or "-".
    has_tokens: bool = False
    is_held_out: bool = False  # Nothing was tuned on it.

    @property
    def dims(self) -> dict[str, int]:
        return {letter: size for letter, size in zip(self.symbols, self.shape, strict=True) if letter != "-"}

    @property
    def is_convolutional(self) -> bool:
        """ONNX Runtime advises static quantisation for these, and dynamic for transformers and recurrent layers."""
        return "h" in self.symbols or self.task in ("video", "audio generation")


def from_torchvision(name: str, **options: object) -> Any:
    import torchvision

    return torchvision.models.get_model(name, **options)


def from_timm(name: str, **options: object) -> Any:
    import timm

    return timm.create_model(name, **options)


def from_transformers(name: str, part: str = "", /, **sizes: object) -> Any:
    import transformers

    kind = getattr(transformers, name)
    model = kind(kind.config_class(**sizes))
    return getattr(model, part) if part else model


def detector(name: str) -> Any:
    """The network of one of torchvision's detectors, without the resizing before it and the selection after it."""
    from benchmark.architectures import DetectorNetwork

    return DetectorNetwork(from_torchvision(name, weights_backbone=None, num_classes=21))


def own(name: str, *arguments: object) -> Any:
    from benchmark import architectures

    return getattr(architectures, name)(*arguments)


def image(task: str, make: Callable[[], Any], side: int = 224, symbols: str = "n-hw") -> Architecture:
    return Architecture(task, make, (1, 3, side, side), symbols)


def classifier(source: Callable[..., Any], name: str, symbols: str = "n-hw", **options: object) -> Architecture:
    return image("classification", partial(source, name, **options), symbols=symbols)


def segmenter(name: str, side: int) -> Architecture:
    return image("segmentation", partial(from_torchvision, name, weights_backbone=None), side)


def text(name: str, **sizes: object) -> Architecture:
    make = partial(from_transformers, name, vocab_size=VOCABULARY, **sizes)
    return Architecture("text", make, (1, 96), "nt", has_tokens=True)


def speech(name: str, **sizes: object) -> Architecture:
    make = partial(from_transformers, name, conv_dim=[256] * 7, **SMALL, **sizes)
    return Architecture("speech", make, (1, 32000), "nt")


def vocoder(name: str, part: str, shape: tuple[int, ...], symbols: str, **sizes: object) -> Architecture:
    return Architecture("audio generation", partial(from_transformers, name, part, **sizes), shape, symbols)


def held_out(architectures: dict[str, Architecture]) -> dict[str, Architecture]:
    return {name: replace(each, is_held_out=True) for name, each in architectures.items()}


SMALL = {"hidden_size": 384, "num_hidden_layers": 3, "num_attention_heads": 6, "intermediate_size": 1536}
SWIN = {"embed_dim": 48, "depths": (2, 2, 2, 2), "num_heads": (3, 6, 12, 24)}

ARCHITECTURES = {
    "resnet18": classifier(from_torchvision, "resnet18"),
    "resnext26": classifier(from_timm, "resnext26ts"),
    "mobilenet_v2": classifier(from_torchvision, "mobilenet_v2"),
    "mobilenet_v3": classifier(from_torchvision, "mobilenet_v3_small"),
    "efficientnet_b0": classifier(from_torchvision, "efficientnet_b0"),
    "shufflenet_v2": classifier(from_torchvision, "shufflenet_v2_x1_0"),
    "densenet": classifier(from_timm, "densenet121", block_config=(4, 6, 6, 4)),
    "googlenet": classifier(from_torchvision, "googlenet", aux_logits=False, init_weights=False),
    "regnet_y": classifier(from_torchvision, "regnet_y_400mf"),
    "ghostnet": classifier(from_timm, "ghostnet_100"),
    "convnext": classifier(from_timm, "convnext_atto"),
    "deit": classifier(from_timm, "deit_tiny_patch16_224", "n---", depth=6),
    "swin": classifier(from_timm, "swin_tiny_patch4_window7_224", "n---", **SWIN),
    "r2plus1d": Architecture("video", partial(from_torchvision, "r2plus1d_18"), (1, 3, 4, 56, 56), "n-t--"),
    "ssdlite": image("detection", partial(detector, "ssdlite320_mobilenet_v3_large"), 320),
    "yolos": image("detection", partial(from_transformers, "YolosForObjectDetection", **SMALL), symbols="n---"),
    "lraspp": segmenter("lraspp_mobilenet_v3_large", 256),
    "deeplab_v3": segmenter("deeplabv3_mobilenet_v3_large", 256),
    "segformer": image("segmentation", partial(from_transformers, "SegformerForSemanticSegmentation"), 256),
    "unet": image("segmentation", partial(own, "UNet"), 128),
    "wav2vec2": speech("Wav2Vec2Model"),
    "whisper": Architecture(
        "speech",
        partial(
            from_transformers, "WhisperModel", "encoder", encoder_layers=2, decoder_layers=0, max_source_positions=250
        ),
        (1, 80, 500),
        "n--",
    ),
    "hifigan": vocoder("SpeechT5HifiGan", "", (1, 32, 80), "nt-", upsample_initial_channel=128),
    "dac": vocoder("DacModel", "decoder", (1, 256, 16), "n-t", decoder_hidden_size=256, encoder_hidden_size=16),
    "distilbert": text("DistilBertModel", n_layers=2),
    "gpt2": text("GPT2Model", n_embd=384, n_layer=3, n_head=6, use_cache=False),
    "t5": text("T5EncoderModel", num_layers=3),
    "deberta": text(
        "DebertaV2Model", relative_attention=True, pos_att_type=["p2c", "c2p"], position_buckets=64, **SMALL
    ),
    "lstm": Architecture("recurrent", partial(own, "Recurrent", "LSTM"), (1, 100, 80), "nt-"),
    "gru": Architecture("recurrent", partial(own, "Recurrent", "GRU"), (1, 100, 80), "nt-"),
} | held_out(
    {
        "mnasnet": classifier(from_torchvision, "mnasnet1_0"),
        "res2net": classifier(from_timm, "res2net50_48w_2s"),
        "poolformer": classifier(from_timm, "poolformer_s12"),
        "mobilevit": image("classification", partial(from_timm, "mobilevit_xxs"), 256, "n---"),
        "s3d": Architecture("video", partial(own, "s3d"), (1, 3, 8, 64, 64), "n-t--"),
        "retinanet": image("detection", partial(detector, "retinanet_resnet50_fpn"), 128),
        "glpn": image("segmentation", partial(from_transformers, "GLPNForDepthEstimation"), 160),
        "conformer": speech("Wav2Vec2ConformerModel", position_embeddings_type="rotary"),
        "encodec": vocoder("EncodecModel", "decoder", (1, 128, 40), "n--"),
        "llama": text("LlamaModel", num_key_value_heads=2, use_cache=False, **SMALL),
    }
)
