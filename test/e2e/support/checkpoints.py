"""The tiny decoders of test/decoders, and ways to run them and to change copies of them."""

import json
import shutil
import string
import struct
import tempfile
from pathlib import Path

import numpy as np

from driver import ROOT, json_of

DECODERS = ROOT / "test/decoders"
NAMES = sorted(path.parent.name for path in DECODERS.glob("*/config.json"))
# An awkward one of each family that has blocks of its own.
WITH_OWN_BLOCKS = ["lfm2_biases_odd", "qwen3_5_grouped_odd", "gpt_oss_clamped_odd", "deepseek_v3_plain_odd"]
WITH_OWN_BLOCKS += ["gemma4_shared_caches"]
# The C compiler takes a third of the time. Tests of the kernels' arithmetic leave this out.
QUICK = {"CFLAGS": "-O0"}
DTYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2", "I8": "i1", "U8": "u1", "BOOL": "?"}


def expected(name):
    return np.load(DECODERS / name / "expected.npz")


def listed(tokens):
    return ",".join(map(str, tokens))


def generate(folder, prompts, *options, count=17, env=QUICK):
    """Returns each prompt's new tokens, and the first one's logits."""
    with tempfile.TemporaryDirectory() as scratch:
        logits = Path(scratch, "logits.npy")
        words = [word for prompt in prompts for word in ("--tokens", listed(prompt))]
        words += ["--max-new-tokens", count, "--logits", logits, "--json"]
        report = json_of("generate", folder, *words, *options, env=env)
        assert (report["format"], report["version"]) == ("airc-generate", 1)
        return report["tokens"], np.load(logits)


def relative_error(actual, wanted):
    assert actual.shape == wanted.shape
    return np.abs(actual - wanted).max() / np.abs(wanted).max()


def copy(name, parent, **config):
    folder = Path(shutil.copytree(DECODERS / name, parent / "model"))
    edit_json(folder / "config.json", **config)
    return folder


def edit_json(file, **keys):
    file.write_text(json.dumps(json.loads(file.read_text()) | keys))


def pack(header, data):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def unpack(file):
    content = file.read_bytes()
    end = 8 + struct.unpack_from("<Q", content)[0]
    return json.loads(content[8:end]), content[end:]


def read_tensors(folder):
    """bfloat16 is kept as uint16."""
    header, data = unpack(folder / "model.safetensors")
    header.pop("__metadata__", None)
    return {
        name: np.frombuffer(data[slice(*entry["data_offsets"])], DTYPES[entry["dtype"]]).reshape(entry["shape"]).copy()
        for name, entry in header.items()
    }


def write_tensors(folder, tensors):
    names = {np.dtype(code): name for name, code in DTYPES.items()}
    header, data = {}, b""
    for name, tensor in tensors.items():
        ends = [len(data), len(data) + tensor.nbytes]
        header[name] = {"dtype": names[tensor.dtype], "shape": tensor.shape, "data_offsets": ends}
        data += tensor.tobytes()
    (folder / "model.safetensors").write_bytes(pack(header, data))


CHAT_TEMPLATE = """{{ bos_token }}
{%- for message in messages %}
  {% if message.role == "tool" %}{{ raise_exception("no tools") }}{% endif %}
{{ message.role[0] }} {% generation %}{{ message.content }}{% endgeneration %}{{ eos_token }}
{%- endfor %}
{% if add_generation_prompt %}a{% endif %}"""


def with_tokenizer(parent, chat_template=CHAT_TEMPLATE, name="llama_tied"):
    """A tiny decoder whose tokens are letters. A text starts with <s>."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

    folder = copy(name, parent)
    letters = ["<unk>", "<s>", "</s>", *"▁.", *string.ascii_letters, *"0123456éß日"]
    tokenizer = Tokenizer(models.BPE({letter: index for index, letter in enumerate(letters)}, [], unk_token="<unk>"))
    tokenizer.add_special_tokens(letters[:3])
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"bos_token": {"content": "<s>"}, "eos_token": "</s>", "chat_template": chat_template}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder
