"""Runs a case in PyTorch, on the same weights: python -m gpu_check.peer CASE eager|compile DEVICE ITERATIONS."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

from gpu_check.case import CHECKED_TOKENS, TOP_COUNT, Case, Measure, error_of
from gpu_check.seeded import Seeded

Call = Callable[..., Any]
# PyTorch has no q8 or q4 of its own, so it runs those weights in f16.
TYPES = {"f32": torch.float32, "bf16": torch.bfloat16} | dict.fromkeys(["f16", "q8", "q4"], torch.float16)
# In f16 it rounds every activation, where airc keeps f32. This only shows that it computes the same model.
TOLERANCE = 3e-2


def attend(*inputs: Any, heads: int, size: int) -> Any:
    split = (x.unflatten(-1, (heads, size)).transpose(1, 2) for x in inputs)
    return functional.scaled_dot_product_attention(*split).transpose(1, 2).flatten(2)


OPERATORS: dict[str, Call] = {
    "Add": torch.add,
    "Attention": attend,
    "ByteProduct": lambda *inputs: torch._int_mm(*((x * 64).round().to(torch.int8) for x in inputs)).float(),
    "Conv": lambda x, weight, bias, strides, pads, group=1: functional.conv2d(
        x, weight, bias, strides, pads[:2], 1, group
    ),
    "CumSum": lambda x: x.cumsum(1),
    "Flatten": lambda x: x.flatten(1),
    "Gather": lambda table, ids: functional.embedding(ids, table),
    "Gelu": functional.gelu,
    "GlobalAveragePool": lambda x: functional.adaptive_avg_pool2d(x, 1),
    "LayerNormalization": lambda x, scale, bias: functional.layer_norm(x, scale.shape, scale, bias),
    "Linear": functional.linear,
    "MatMul": torch.matmul,
    "MaxPool": lambda x, kernel_shape, strides, pads: functional.max_pool2d(x, kernel_shape, strides, pads[:2]),
    "ReduceMax": lambda x: x.amax((0, 1), keepdim=True),
    "Relu": functional.relu,
    "ScatterElements": lambda x, at, updates, axis, reduction: x.scatter_add(axis, at, updates),
    "Softmax": lambda x: x.softmax(-1),
    "TopK": lambda x: x.topk(TOP_COUNT).values,
    "Transpose": lambda x: x.T.contiguous(),
}


class Peer:
    def __init__(self, case: Case, device: str, iterations: int) -> None:
        self.case, self.device, self.iterations = case, device, iterations
        self.like = {"device": device, "dtype": TYPES[case.dtype]}
        self.tensors = {name: self.load(tensor) for name, tensor in (case.weights | case.inputs).items()}

    def load(self, tensor: Seeded) -> Any:
        values = torch.from_numpy(tensor.values())
        return values.to(self.device) if tensor.dtype == "i64" else values.to(**self.like)

    def time(self, call: Call, waits: bool) -> float:
        """As airc is timed: a whole model waits for each run, and a kernel does not."""
        wait = torch.cuda.synchronize if self.device.startswith("cuda") else lambda: None
        for runs in (3, self.iterations):
            wait()
            start = time.perf_counter()
            for _ in range(runs):
                call()
                if waits:
                    wait()
            wait()
        return 1e3 * (time.perf_counter() - start) / self.iterations

    def network(self) -> Any:
        tensors = dict(self.tensors)
        for index, (operator, inputs, attributes) in enumerate(self.case.steps):
            tensors[str(index)] = result = OPERATORS[operator](*[tensors[name] for name in inputs], **attributes)
        return result

    def llama(self, tokens: Any, positions: Any, cache: list[Any]) -> Any:
        """The last token's logits. The cache has a fixed size, so that one compiled step serves every position."""
        config, size = self.case.config, self.case.config["head_dim"]
        angles = positions[:, None] * config["rope_theta"] ** -(torch.arange(0, size, 2, device=self.device) / size)
        cos, sin = angles.cos().to(cache[0].dtype), angles.sin().to(cache[0].dtype)
        mask = torch.arange(cache[0].shape[2], device=self.device) <= positions[:, None]

        def linear(x: Any, name: str) -> Any:
            return functional.linear(x, self.tensors[f"model.{name}.weight"])

        def norm(x: Any, name: str) -> Any:
            return functional.rms_norm(x, x.shape[-1:], self.tensors[f"model.{name}.weight"], config["rms_norm_eps"])

        def rotate(x: Any) -> Any:
            low, high = x.chunk(2, -1)
            return torch.cat([low * cos - high * sin, high * cos + low * sin], -1)

        x = functional.embedding(tokens[None], self.tensors["model.embed_tokens.weight"])
        for index in range(config["num_hidden_layers"]):
            at, keys, values = f"layers.{index}", cache[2 * index], cache[2 * index + 1]
            y = norm(x, f"{at}.input_layernorm")
            q, k, v = (linear(y, f"{at}.self_attn.{n}_proj").unflatten(-1, (-1, size)).transpose(1, 2) for n in "qkv")
            keys.index_copy_(2, positions, rotate(k))
            values.index_copy_(2, positions, v)
            y = functional.scaled_dot_product_attention(rotate(q), keys, values, mask, enable_gqa=True)
            x = x + linear(y.transpose(1, 2).flatten(2), f"{at}.self_attn.o_proj")
            y = norm(x, f"{at}.post_attention_layernorm")
            y = functional.silu(linear(y, f"{at}.mlp.gate_proj")) * linear(y, f"{at}.mlp.up_proj")
            x = x + linear(y, f"{at}.mlp.down_proj")
        return linear(norm(x[0, -1], "norm"), "embed_tokens")

    def heads(self, key: str, tokens: int) -> Any:
        return torch.randn(1, self.case.config[key], tokens, self.case.config["head_dim"], **self.like)

    def decoder_kernel(self, measure: Measure) -> Call:
        """The same shapes as the family's launches have."""
        if measure.family == "gemv":
            pairs = [(torch.randn(1, m.shape[1], **self.like), m) for m in self.tensors.values() if m.ndim == 2]
            return lambda: [functional.linear(*pair) for pair in pairs]
        is_prefill = measure.phase == "prefill"
        q = self.heads("num_attention_heads", self.case.prompt if is_prefill else 1)
        k, v = (self.heads("num_key_value_heads", self.case.prompt) for _ in "kv")
        return lambda: functional.scaled_dot_product_attention(q, k, v, is_causal=is_prefill, enable_gqa=True)

    def decoder(self, prepare: Call) -> tuple[Any, list[Call]]:
        """The logits to check, and what to time for each measure."""
        count, llama = self.case.prompt, prepare(self.llama)
        room = count + max(CHECKED_TOKENS, self.iterations)
        cache = [self.heads("num_key_value_heads", room) for _ in range(2 * self.case.config["num_hidden_layers"])]
        prompt = torch.tensor(self.case.prompt_tokens(), device=self.device), torch.arange(count, device=self.device)
        rows = [llama(*prompt, cache)]
        for position in range(count, count + CHECKED_TOKENS - 1):
            step = rows[-1].argmax(0, keepdim=True), torch.tensor([position], device=self.device)
            rows.append(llama(*step, cache))
        whole = {"prefill": lambda: llama(*prompt, cache), "decode": lambda: llama(*step, cache).argmax().item()}
        calls = [self.decoder_kernel(each) if each.family else whole[each.phase] for each in self.case.measures]
        return torch.stack(rows), calls


def main(folder: Path, mode: str, device: str, iterations: int) -> None:
    # airc's f32 is not TF32, unless a precision allows that.
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    peer = Peer(Case.load(folder), device, iterations)
    torch.backends.cuda.matmul.allow_tf32 = bool({"tf32", "bf16"} & {*peer.case.options})
    prepare: Call = (lambda call: torch.compile(call, dynamic=False)) if mode == "compile" else (lambda call: call)
    if peer.case.config:
        result, calls = peer.decoder(prepare)
    else:
        calls = [prepare(peer.network)]
        result = calls[0]()
    error = error_of(folder, result.float().cpu().numpy())
    if not error <= TOLERANCE:
        sys.exit(f"PyTorch's result is off by {error:.1e}")
    print(json.dumps({"error": error, "ms": [peer.time(call, peer.case.is_whole_model) for call in calls]}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3], int(sys.argv[4]))
