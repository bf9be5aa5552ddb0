"""A user of release 0.1's Python package. Its argument is the folder of the unpacked files."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx

import airc
import airc.backend
import airc.chat

files = Path(sys.argv[1])
path = files / "lookup/model.onnx"
ids, y = np.array([3, 0]), [[13, -1], [1, -1]]

assert isinstance(airc.__version__, str)
assert issubclass(airc.Error, RuntimeError)
assert issubclass(airc.UsageError, airc.Error)
assert issubclass(airc.UsageError, ValueError)

Path("tags.json").write_text(json.dumps(airc.tags(model=path)))
options = {"attrs": {"ids": {"owner": "user"}}, "cpu": "generic", "checked": True, "random_seed": 1, "max_ram": "1M"}
model = airc.compile(model=path, threads=2, dims={"rows": (1, 8)}, tags="tags.json", **options)
assert isinstance(model, airc.Model)
assert model.inputs[0] == airc.Tensor(name="ids", dtype=np.dtype(np.int64), shape=("rows",))
assert (model.outputs[0].name, model.outputs[0].dtype, model.outputs[0].shape) == ("y", np.float32, ("rows", 2))
assert model.manifest["format"] == "airc-manifest"
assert model(ids).tolist() == model(ids=ids).tolist() == y
out = np.zeros((2, 2), np.float32)
assert model.run(inputs={"ids": ids}, out={"y": out})["y"].tolist() == out.tolist() == y
assert airc.compile(path.read_bytes(), constants={"ids": ids})().tolist() == y

settings = airc.SessionOptions(intra_op_num_threads=1)
providers = airc.get_available_providers()
session = airc.InferenceSession(path_or_bytes=path, sess_options=settings, providers=providers, provider_options=None)
assert session.run(output_names=["y"], input_feed={"ids": ids}, run_options=None)[0].tolist() == y
assert session.get_inputs() == [airc.NodeArg(name="ids", type="tensor(int64)", shape=["rows"])]
assert [value.name for value in session.get_outputs()] == ["y"]
assert session.get_overridable_initializers() == []
assert session.get_modelmeta().custom_metadata_map == {}
assert session.get_providers() == providers

proto = onnx.load(path)
assert airc.backend.supports_device(device="CPU")
assert airc.backend.is_compatible(model=proto, device="CPU")
assert issubclass(airc.backend.Backend, onnx.backend.base.Backend)
prepared = airc.backend.prepare(model=proto, device="CPU", threads=1)
assert isinstance(prepared, airc.backend.BackendRep)
assert prepared.run(inputs=[ids])["y"].tolist() == y
negate = onnx.helper.make_node("Neg", ["a"], ["b"])
assert airc.backend.run_node(node=negate, inputs=[ids], device="CPU", outputs_info=None)[0].tolist() == [-3, 0]

assert airc.info(model=path, shapes={"ids": (2,)})["ram_bytes"] > 0
assert airc.info(files / "llama", weights="q8", kv="f16", max_context=64)["format"] == "airc-info"
assert airc.lineage(model=path, tensor="y", direction="up", depth=1)["format"] == "airc-lineage"
assert [(edge["from"], edge["to"]) for edge in airc.deps(model=path, depth=1)["edges"]] == [("/table", "/head")]
part = airc.extract(model=path, output="head.onnx", module=["head"], dims={"rows": 2})
assert part == Path("head.onnx").read_bytes()
report = airc.profile(path, inputs={"ids": ids}, threads=1, iterations=1, phase=None, prompt=None, html="page.html")
assert all(module["path"].startswith("/") and module["ms"] >= 0 for module in report["modules"])
assert Path("page.html").exists()

options = {"weights": "f32", "kv": "f32", "max_context": 64, "cpu": "generic", "revision": None}
decoder = airc.load_decoder(model=files / "llama", threads=1, **options)
assert isinstance(decoder, airc.Decoder)
assert (decoder.max_context, decoder.has_chat_template) == (64, False)
prompt = [(7 * i + 3) % 67 for i in range(37)]
expected = np.load(files / "llama/generic-f32.loop.npz")["arr_1"][0].tolist()
assert list(decoder.generate_tokens(prompt=prompt, max_new_tokens=3)) == expected
text = " ".join(f"t{token}" for token in prompt)
pieces = decoder.generate(prompt=text, chat=False, max_new_tokens=3, temperature=0.5, top_k=1, top_p=0.9, seed=1)
assert "".join(pieces).split() == [f"t{token}" for token in expected]
print("ok")
