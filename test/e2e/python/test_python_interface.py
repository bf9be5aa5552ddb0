"""The Python package's view of the generated interface, against the header that declares it."""

import ctypes
import os
import re

import checkpoints
from airc import _library
from driver import DIGITS, compile_model, execute

STRUCTS = {
    "context": _library.Context,
    "controls": _library.Controls,
    "decoder": _library.DecoderState,
    "sampler": _library.Sampler,
}


def test_every_field_and_function_is_as_the_header_has_it(tmp_path):
    folder = compile_model(checkpoints.DECODERS / "llama_tied", tmp_path / "out", "--kv-pool", 64)
    facts = [f"NET_{name} == {getattr(_library, name)}" for name in ("ERROR_PROCESSOR", "ERROR_REWIND", "ERROR_POOL")]
    for name, struct in STRUCTS.items():
        facts.append(f"sizeof(net_{name}) {'>=' if name == 'decoder' else '=='} {ctypes.sizeof(struct)}")
        for field, *_ in struct._fields_:
            ours = getattr(struct, field)
            facts.append(f"offsetof(net_{name}, {field}) == {ours.offset}")
            facts.append(f"sizeof(((net_{name}*)0)->{field}) == {ours.size}")
    source = folder / "facts.c"
    source.write_text('#include "net.h"\n' + "".join(f'_Static_assert({fact}, "{fact}");\n' for fact in facts))
    execute(os.environ.get("CC", "cc"), "-std=c11", "-fsyntax-only", source)

    differentiated = compile_model(DIGITS, tmp_path / "gradients", "--grad", "image")
    header = (folder / "net.h").read_text() + (differentiated / "net.h").read_text()
    for name, (_, *arguments) in _library.SIGNATURES.items():
        (parameters,) = set(re.findall(rf"^\w[\w *]* net_{name}\((.*?)\);", header, re.M | re.S))
        assert (0 if parameters == "void" else len(parameters.split(","))) == len(arguments), name
