"""The options of `load_decoder`, for the package's commands."""

import argparse
import sys
import warnings

from airc._decoder import Decoder, load_decoder


def add_load_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a checkpoint folder, a GGUF file, a compiled folder, or a name on the Hub")
    add("--revision", metavar="NAME", help="on the Hugging Face Hub (default: main)")
    add("--tokenizer", metavar="PATH", help="a checkpoint folder or a GGUF file (default: the model)")
    add("--lora", metavar="DIR", help="a PEFT adapter to merge")
    add("--weights", choices=["f32", "f16", "bf16", "q8", "q4", "q4_k", "q5_k", "q6_k"], help="default: as stored")
    add("--kv", choices=["f32", "f16", "q8"], help="the type of the cache (default: f32)")
    add("--precision", help="as for `airc compile` (default: f32)")
    add("--cpu", help="as for `airc compile` (default: native)")
    add("--threads", metavar="N", type=int, help="default: one for each core")
    add("--max-context", metavar="N", type=int, help="default: the model's limit, up to 4096")


def load_from(given: argparse.Namespace) -> Decoder:
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    if sys.stderr.isatty():
        print(f"Loading {given.model}", file=sys.stderr)
    keywords = load_decoder.__kwdefaults__ or {}
    return load_decoder(given.model, **{name: value for name, value in vars(given).items() if name in keywords})
