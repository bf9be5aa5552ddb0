"""SmolLM2's perplexity in airc and in llama.cpp, on the same tokens, windows and scored positions."""

import ctypes
import hashlib
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from airc._library import Context, DecoderState
from benchmark import llama_cpp, measure, models, report
from benchmark.measure import BenchmarkError, Command

FORMATS = ["f32", "q8", "q4"]
WINDOW = 512
FIRST = WINDOW // 2  # llama-perplexity scores the predictions made from this position on.
AGREEMENT = 1e-4  # Of the two float32 perplexities.

# Chapters I to III of The Adventures of Tom Sawyer (1876).
TEXT = "tom_sawyer.txt"
TEXT_PACKAGE = "golang-github-klauspost-compress-dev"
TEXT_FILE = "usr/share/gocode/src/github.com/klauspost/compress/testdata/Mark.Twain-Tom.Sawyer.txt"
TEXT_BYTES = slice(1306, 1306 + 35631)
TEXT_SHA256 = "e2aa3394d65a4091cdd3ac4734e2085f03924ed7a4018b70668913328fba7864"

Windows = NDArray[np.int32]
Predictions = NDArray[np.float32]  # Of a window: a row of log-probabilities for each scored position.


def download_text(path: Path) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        try:
            measure.run(["env", "-C", scratch, "apt-get", "download", TEXT_PACKAGE])
            measure.run(["dpkg-deb", "--extract", *Path(scratch).glob("*.deb"), scratch])
            text = Path(scratch, TEXT_FILE).read_bytes()[TEXT_BYTES]
        except (BenchmarkError, FileNotFoundError) as error:
            raise BenchmarkError(f"cannot get the text from {TEXT_PACKAGE}; give one with --text\n{error}") from None
    if hashlib.sha256(text).hexdigest() != TEXT_SHA256:
        raise BenchmarkError(f"this version of {TEXT_PACKAGE} has another text; give one with --text")
    path.write_bytes(text)


def llama_command(weights: str, text: Path, threads: int) -> Command:
    # All but the weights is float32, as in airc. Flash attention would round to f16.
    options = f"--no-escape -c {WINDOW} -b {WINDOW} -ctk f32 -ctv f32 -fa off -t {threads}"
    return [llama_cpp.program("llama-perplexity"), "-m", llama_cpp.gguf(weights), "-f", text, *options.split()]


def llama_windows(text: Path) -> Windows:
    """The tokens that llama-perplexity scores, from the start of the file of logits that it can save."""
    command = [*llama_command("f32", text, 1), "--log-disable", "--save-all-logits", "/dev/stdout"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        header = process.stdout.read(20)  # "_logits_", then the window, the vocabulary and the number of windows.
        count = int.from_bytes(header[16:], sys.byteorder)
        tokens = process.stdout.read(4 * count * WINDOW)
        process.kill()
    if not header.startswith(b"_logits_"):
        raise BenchmarkError(f"{command[0]} cannot read {command[2]} or {text}")
    if not count:
        raise BenchmarkError(f"{text} has fewer than {2 * WINDOW} tokens")
    return np.frombuffer(tokens, np.int32).reshape(count, WINDOW)


def llama_perplexity(weights: str, text: Path, threads: int) -> float:
    print(f"Scoring llama.cpp in {llama_cpp.FORMATS[weights]}", file=sys.stderr)
    printed = measure.run(llama_command(weights, text, threads))
    return float(re.findall(r"\[\d+\]([^,]+),", printed)[-1])  # It prints the figure so far after each window.


def airc_predictions(build: measure.Build, windows: Windows, threads: int) -> Iterator[Predictions]:
    measure.run(["make", "-C", build.folder, "libnet.so"])
    manifest = build.manifest()
    net = ctypes.CDLL(str(build.folder / "libnet.so"))
    net.net_decoder_workspace_size.restype = ctypes.c_size_t
    net.net_status_message.restype = ctypes.c_char_p
    memory: dict[str, NDArray[Any]] = {
        "weights": np.memmap(build.folder / "net.weights", mode="r"),
        "workspace": np.empty(net.net_decoder_workspace_size(threads), np.uint8),
        "cache": np.empty(manifest["cache"]["bytes"], np.uint8),
    }
    decoder = DecoderState(Context(threads=threads))
    for name, array in memory.items():
        setattr(decoder.context, name, array.ctypes.data)
        setattr(decoder.context, f"{name}_size", array.nbytes)

    def call(function: Any, *arguments: object) -> None:
        if status := function(ctypes.byref(decoder), 0, *arguments):
            raise BenchmarkError(f"{function.__name__}: {net.net_status_message(status).decode()}")

    logits = np.empty((WINDOW - 1 - FIRST, manifest["decoder"]["vocabulary"]), np.float32)
    for tokens in windows:
        call(net.net_reset)
        call(net.net_prefill, tokens.ctypes, FIRST, None)
        call(net.net_prefill_all, tokens[FIRST:].ctypes, len(logits), logits.ctypes)
        logits -= logits.max(axis=1, keepdims=True)
        yield logits - np.log(np.exp(logits).sum(axis=1, dtype=np.float64, keepdims=True)).astype(np.float32)


def perplexity_of(predictions: Iterable[Predictions], windows: Windows) -> float:
    pairs = zip(predictions, windows, strict=True)
    wanted = [rows[np.arange(len(rows)), tokens[FIRST + 1 :]] for rows, tokens in pairs]
    return float(np.exp(-np.mean(wanted, dtype=np.float64)))


def benchmark(given: Path | None, threads: int, scratch: Path) -> None:
    text = given or models.ensure(models.location(TEXT), download_text)
    checkpoint = models.fetch(models.SMOLLM2)
    windows = llama_windows(text)
    ours: dict[str, float] = {}
    theirs: dict[str, float] = {}
    rows = []
    for name in FORMATS:
        print(f"Scoring airc in {name}", file=sys.stderr)
        build = measure.build(checkpoint, scratch / name, "--weights", name, "--max-context", str(WINDOW))
        ours[name] = perplexity_of(airc_predictions(build, windows, threads), windows)
        theirs[name] = llama_perplexity(name, text, threads)
        if not abs(ours["f32"] / theirs["f32"] - 1) <= AGREEMENT:
            raise BenchmarkError(f"in float32, airc gives {ours['f32']:.4f} and llama.cpp {theirs['f32']:.4f}")
        cells = [f"{name} / {llama_cpp.FORMATS[name]}"]
        for side, file in ((ours, build.folder / "net.weights"), (theirs, llama_cpp.gguf(name))):
            loss = side[name] / side["f32"] - 1
            cells += [f"{side[name]:.4f}", f"{loss:+.2%}" if loss else "", f"{file.stat().st_size / report.MB:.1f}"]
        rows.append(cells)
    print(
        f"{report.machine()}; {llama_cpp.description(build.manifest()['target'])}.\n"
        f"SmolLM2-135M on {text.name}: {len(windows)} windows of {WINDOW} tokens, "
        f"with {len(windows) * (WINDOW - 1 - FIRST):,} predictions scored.",
        report.table(["Weights", "airc", "Over f32", "File, MB", "llama.cpp", "Over F32", "File, MB"], rows),
        sep="\n\n",
    )
