"""Times ONNX Runtime in a process of its own. Takes and prints what the generated program does, with its settings."""

import argparse
import json
import resource
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from benchmark.rows import Tensors


def open_session(model: Path, threads: int, fixed_dims: dict[str, int]) -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = onnxruntime.ExecutionMode.ORT_SEQUENTIAL
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "1")
    for name, size in fixed_dims.items():
        options.add_free_dimension_override_by_name(name, size)
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def bind(session: Any, inputs: Tensors, outputs: list[Any]) -> Callable[[], object]:
    """Returns a call that neither converts nor allocates tensors."""
    binding = session.io_binding()
    for name, value in inputs.items():
        binding.bind_cpu_input(name, value)
    for output, value in zip(session.get_outputs(), outputs, strict=True):
        binding.bind_output(output.name, "cpu", 0, value.dtype, value.shape, value.ctypes.data)
    return partial(session.run_with_iobinding, binding)


def median_ms(run: Callable[[], object], iterations: int) -> float:
    for _ in range((iterations + 9) // 10):  # The generated program warms up as long.
        run()
    times = []
    for _ in range(iterations):
        start = time.perf_counter_ns()
        run()
        times.append(time.perf_counter_ns() - start)
    return statistics.median(times) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("inputs", type=Path, nargs="+")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--iterations", type=int, required=True)
    parser.add_argument("--output-dir", type=Path, required=True)
    parser.add_argument("--fixed-dims", type=json.loads, default={}, help="a JSON object of names and sizes")
    parser.add_argument("--binding", action="store_true", help="use IO binding")
    args = parser.parse_args()

    session = open_session(args.model, args.threads, args.fixed_dims)
    inputs = {value.name: np.load(file) for value, file in zip(session.get_inputs(), args.inputs, strict=True)}
    run = partial(session.run, [output.name for output in session.get_outputs()], inputs)
    outputs = run()
    milliseconds = median_ms(bind(session, inputs, outputs) if args.binding else run, args.iterations)
    for index, output in enumerate(outputs):
        np.save(args.output_dir / f"output_{index}.npy", output)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps({"median_ms": milliseconds, "peak_rss_bytes": peak}))


if __name__ == "__main__":
    main()
