"""Times the decode steps of an ONNX decoder from Python, as a worker. A request is a number of generations."""

import argparse
import importlib
import json
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmark.rows import Tensors
from benchmark.worker import resident_bytes

PROMPT, STEPS = 24, 32
TOKENS = np.random.default_rng(0).integers(1, 30_000, (1, PROMPT + STEPS))  # Fixed, so that all sides get the same.
Run = Callable[[Tensors], Tensors]


def session_of(engine: str, model: Path, threads: int) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    library = importlib.import_module(engine)
    options = library.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return library.InferenceSession(model, options)


def plain_run(session: Any) -> Run:
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(None, inputs), strict=True))


def present_of(past: str) -> str:
    return past.replace("past_key_values", "present")


def run_in_place(engine: str, model: Path, threads: int) -> Run:
    """Each present is written into its past."""
    if engine == "airc":
        import airc

        compiled = airc.compile(model, threads=threads)
        return lambda inputs: compiled.run(
            inputs, {present_of(name): inputs[name] for name in inputs if "past" in name}
        )
    session = session_of(engine, model, threads)
    binding, bound = session.io_binding(), dict[str, Any]()

    def run(inputs: Tensors) -> Tensors:
        binding.bind_output("logits")
        for name, value in inputs.items():
            if bound.get(name) is not value:
                binding.bind_cpu_input(name, bound.setdefault(name, value) if "past" in name else value)
                if "past" in name:
                    binding.bind_output(present_of(name), "cpu", 0, value.dtype, value.shape, value.ctypes.data)
        session.run_with_iobinding(binding)
        return {"logits": binding.get_outputs()[0].numpy()}

    return run


def grouped_steps(run: Run, past: Tensors) -> Iterator[Any]:
    for start, end in [(0, PROMPT), *((at, at + 1) for at in range(PROMPT, PROMPT + STEPS))]:
        outputs = run({"input_ids": TOKENS[:, start:end], "attention_mask": np.ones((1, end), np.int64)} | past)
        past = {name: outputs.get(present_of(name), past[name]) for name in past}
        yield outputs["logits"][0, -1]


def merged_steps(run: Run, past: Tensors, source: Tensors) -> Iterator[Any]:
    for step in range(STEPS + 1):
        outputs = run(
            {"input_ids": TOKENS[:, step : step + 1], "use_cache_branch": np.array([step > 0])} | source | past
        )
        past = past | {name: outputs[present_of(name)] for name in past if step == 0 or "decoder" in name}
        yield outputs["logits"][0, -1]


def grouped_past(model: Path, rows: int) -> Tensors:
    config = json.loads(model.with_name("genai_config.json").read_bytes())["model"]["decoder"]
    shape = (1, config["num_key_value_heads"], rows, config["head_size"])
    layers = range(config["num_hidden_layers"])
    return {f"past_key_values.{layer}.{kind}": np.zeros(shape, "f4") for layer in layers for kind in ("key", "value")}


def merged_past(decoder: Any) -> Tensors:
    return {
        value.name: np.zeros((1, value.shape[1], PROMPT * ("encoder" in value.name), value.shape[3]), "f4")
        for value in decoder.get_inputs()
        if value.name.startswith("past")
    }


def grouped(engine: str, model: Path, threads: int, in_place: bool) -> Callable[[], Iterator[Any]]:
    past = grouped_past(model, (PROMPT + STEPS) * in_place)
    run = run_in_place(engine, model, threads) if in_place else plain_run(session_of(engine, model, threads))
    return lambda: grouped_steps(run, past)


def merged(engine: str, model: Path, threads: int) -> Callable[[], Iterator[Any]]:
    encode = plain_run(session_of(engine, model.with_name("encoder_model.onnx"), threads))
    decoder, mask = session_of(engine, model, threads), np.ones((1, PROMPT), np.int64)
    [states] = encode({"input_ids": TOKENS[:, :PROMPT], "attention_mask": mask}).values()
    past = merged_past(decoder)
    source = {"encoder_attention_mask": mask, "encoder_hidden_states": states}
    return lambda: merged_steps(plain_run(decoder), past, source)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=["airc", "onnxruntime"])
    parser.add_argument("form", choices=["growing", "in_place", "merged"])
    parser.add_argument("model", type=Path)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--output-dir", type=Path, required=True)
    args = parser.parse_args()
    python_bytes, common = resident_bytes(os.getpid()), (args.engine, args.model, args.threads)
    generate = merged(*common) if args.form == "merged" else grouped(*common, args.form == "in_place")
    for line in sys.stdin:
        times = []
        for _ in range(int(line)):
            steps = generate()
            next(steps)  # The prompt.
            start = time.perf_counter()
            logits = list(steps)
            times.append(1e3 * (time.perf_counter() - start))
        np.save(args.output_dir / "output_0.npy", logits)
        memory = resident_bytes(os.getpid()) - python_bytes
        print(json.dumps({"ms": statistics.median(times), "resident_bytes": memory}), flush=True)


if __name__ == "__main__":
    main()
