"""Downloads or exports the models of test_whole_models.py, into the benchmark's folder of models."""

from functools import partial

from benchmark import models

GPT2_LAYERS = 12
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

# PyTorch and the hub client are imported late, so that the quick tests need neither.


def export(model, forward, inputs, axes, path):
    """`forward` takes the model and the inputs."""
    import torch

    class Wrapper(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, *tensors):
            return forward(self.model, *tensors)

    torch.onnx.export(
        Wrapper().eval(), (*inputs.values(),), path, dynamo=False, input_names=[*inputs], dynamic_axes=axes
    )


def whisper_encoder(path):
    import torch
    from transformers import WhisperModel

    model = WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    export(model, lambda net, x: net(x).last_hidden_state, {"x": torch.zeros(2, 80, 3000)}, {"x": {0: "batch"}}, path)


def whisper_decoder(path):
    import torch
    from transformers import WhisperForConditionalGeneration

    def forward(net, ids, audio):
        mask = torch.ones_like(ids)  # Without one, it looks for packed sequences, which cannot be exported.
        return net(decoder_input_ids=ids, decoder_attention_mask=mask, encoder_outputs=(audio,), use_cache=False).logits

    inputs = {"ids": torch.ones(2, 5, dtype=torch.long), "audio": torch.zeros(2, 1500, 384)}
    axes = {"ids": {0: "batch", 1: "seq"}, "audio": {0: "batch", 1: "frames"}}
    export(WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny"), forward, inputs, axes, path)


def t5(path):
    import torch
    from transformers import T5ForConditionalGeneration

    def forward(net, ids, mask, target):
        return net(input_ids=ids, attention_mask=mask, decoder_input_ids=target, use_cache=False).logits

    inputs = {name: torch.ones(2, n, dtype=torch.long) for name, n in [("ids", 7), ("mask", 7), ("target", 5)]}
    inputs["mask"][1, 4:] = 0
    axes = {name: {0: "batch", 1: "target_length" if name == "target" else "seq"} for name in inputs}
    export(T5ForConditionalGeneration.from_pretrained("google-t5/t5-small"), forward, inputs, axes, path)


def detr(path):
    import torch
    from transformers import DetrForObjectDetection

    def forward(net, x):
        found = net(x)
        return found.logits, found.pred_boxes

    model = DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    export(model, forward, {"x": torch.zeros(2, 3, 128, 160)}, {"x": {0: "batch", 2: "height", 3: "width"}}, path)


def gpt2_with_past(path):
    import torch
    from transformers import DynamicCache, GPT2LMHeadModel

    def forward(net, ids, mask, *past):
        cache = DynamicCache()
        for layer in range(GPT2_LAYERS):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = net(input_ids=ids, attention_mask=mask, past_key_values=cache).logits
        return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))

    past = {f"past_{i}": torch.zeros(2, 12, 4, 64) for i in range(2 * GPT2_LAYERS)}
    inputs = {"ids": torch.ones(2, 3, dtype=torch.long), "mask": torch.ones(2, 7, dtype=torch.long)} | past
    inputs["mask"][1, :2] = 0
    axes = {name: {0: "batch", 2: "past"} for name in past}
    axes |= {"ids": {0: "batch", 1: "seq"}, "mask": {0: "batch", 1: "total"}}
    export(GPT2LMHeadModel.from_pretrained(models.fetch("gpt2")), forward, inputs, axes, path)


MAKERS = {
    "whisper_encoder.onnx": whisper_encoder,
    "whisper_decoder.onnx": whisper_decoder,
    "t5.onnx": t5,
    "detr.onnx": detr,
    "gpt2_past.onnx": gpt2_with_past,
    "piper.onnx": partial(models.download, "rhasspy/piper-voices", VOICE),
    "kokoro.onnx": partial(models.download, "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
    "piper.json": partial(models.download, "rhasspy/piper-voices", f"{VOICE}.json"),
}


def fetch(name):
    return models.ensure(models.location(name), MAKERS[name]) if name in MAKERS else models.fetch(name)
