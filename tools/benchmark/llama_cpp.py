"""Builds llama.cpp for this processor in $AIRC_LLAMA_CPP (default .cache/llama.cpp), and converts a model for it."""

import ctypes
import hashlib
import os
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Mapping
from pathlib import Path

from benchmark import large_decoder, models
from benchmark.measure import BenchmarkError, c_compiler, run

# This package's source holds all of llama.cpp. Prebuilt ones may lack the vector instructions.
VERSION = "0.3.38"
SOURCE_SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
FOLDER = Path(os.environ.get("AIRC_LLAMA_CPP") or models.ROOT / ".cache/llama.cpp").absolute()
FORMATS = {"f32": "F32", "f16": "F16", "bf16": "BF16", "q8": "Q8_0", "q4": "Q4_0"}  # By airc's names.
# Files whose matrices all have one type, as airc's K-quants do, but for the embedding in Q6_K.
PURE_TYPES = {"Q4_K": "Q4_K_S", "Q5_K": "Q5_K_S", "Q6_K": "Q6_K"}

# What llama.cpp calls the newest extension of each of airc's targets.
FEATURES = {
    "avx2": "AVX2",
    "avxvnni": "AVX_VNNI",
    "avx512bw": "AVX512",
    "avx512": "AVX512_VNNI",
    "avx512bf16": "AVX512_BF16",
    "amx": "AMX_INT8",
    "armv8": "NEON",
    "neon": "DOTPROD",
    "i8mm": "MATMUL_INT8",
}

# What llama-quantize does. Building any of llama.cpp's own programs takes longer than building the library.
QUANTISER = """
#include "llama.h"

int main(int argc, char** argv) {
  llama_backend_init();
  llama_model_quantize_params options = llama_model_quantize_default_params();
  options.ftype = FILE_TYPE;
  options.allow_requantize = true;
  options.pure = IS_PURE;
  if (IS_PURE) options.token_embedding_type = GGML_TYPE_Q6_K;
  return llama_model_quantize(argv[1], argv[2], &options) != 0;
}
"""

# Runs the converter on checkpoints that have no tokenizer.
CONVERTER = """
import runpy, sys
sys.path[:0] = [sys.argv[1], sys.argv[1] + "/gguf-py"]
import conversion.base
original = conversion.base.TextModel.prepare_metadata
def prepare_metadata(self, vocab_only):
    self.set_vocab = self._set_vocab_none
    original(self, vocab_only)
    self.gguf_writer.add_vocab_size(self.hparams["vocab_size"])
conversion.base.TextModel.prepare_metadata = prepare_metadata
source = sys.argv[1]
for folder, path in zip(sys.argv[2::2], sys.argv[3::2]):
    sys.argv = ["convert", folder, "--outfile", path, "--outtype", "f32"]
    try:
        runpy.run_path(source + "/convert_hf_to_gguf.py", run_name="__main__")
    except (Exception, SystemExit) as error:
        open(path + ".refused", "w").write(repr(error))
"""


def download_source(path: Path) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        options = ["--no-deps", "--no-binary", "llama-cpp-python", "--dest", scratch]
        run([sys.executable, "-m", "pip", "download", *options, f"llama-cpp-python=={VERSION}"])
        (archive,) = Path(scratch).iterdir()
        if hashlib.sha256(archive.read_bytes()).hexdigest() != SOURCE_SHA256:
            raise BenchmarkError(f"{archive.name} does not have the SHA-256 {SOURCE_SHA256}")
        with tarfile.open(archive) as files:
            files.extraction_filter = getattr(tarfile, "data_filter", None)  # From Python 3.11.4 on.
            files.extractall(scratch)
        shutil.move(Path(scratch, f"llama_cpp_python-{VERSION}/vendor/llama.cpp"), path)


def source() -> Path:
    return models.ensure(FOLDER, download_source)


def mend_tile_configuration(folder: Path) -> None:
    """gcc 12 does not know that _tile_loadconfig reads all of its argument, and drops the stores that fill it in."""
    file = folder / "ggml/src/ggml-cpu/amx/mmq.cpp"
    text = file.read_text(encoding="utf-8")
    barrier = '__asm__ volatile("" : : "r"(&tc) : "memory"); '
    if barrier not in text:
        file.write_text(text.replace("_tile_loadconfig(&tc);", barrier + "_tile_loadconfig(&tc);"), encoding="utf-8")
        shutil.rmtree(folder / "build/bin", ignore_errors=True)


def built(target: str, file: str) -> Path:
    mend_tile_configuration(source())
    build = source() / "build"
    path = build / "bin" / file
    if not path.exists():
        print(f"Building {file} in {build}, which takes some minutes", file=sys.stderr)
        unused = [f"-DLLAMA_{part}=OFF" for part in ("OPENSSL", "BUILD_TESTS", "BUILD_EXAMPLES", "BUILD_SERVER")]
        options = ["-G", "Ninja", "-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON", *unused]
        run(["cmake", "-S", FOLDER, "-B", build, *options])
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or run(["nproc"]).strip()
        run(["cmake", "--build", build, "--parallel", jobs, "--target", target])
    return path


def program(name: str) -> Path:
    return built(name, name)


def library() -> Path:
    return built("llama", "libllama.so")


def c_options() -> list[str]:
    """What the C compiler needs for a program that calls llama.cpp."""
    folder = library().parent
    includes = [f"-I{source() / part}" for part in ("include", "ggml/include")]
    return [*includes, f"-L{folder}", f"-Wl,-rpath,{folder}", "-lllama", "-lggml-cpu", "-lggml-base"]


def quantise(original: Path, path: Path, file_type: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        text, quantiser = Path(scratch, "quantise.c"), Path(scratch, "quantise")
        text.write_text(QUANTISER, encoding="utf-8")
        choice = [f"-DFILE_TYPE=LLAMA_FTYPE_MOSTLY_{PURE_TYPES.get(file_type, file_type)}"]
        choice += [f"-DIS_PURE={int(file_type in PURE_TYPES)}"]
        run([*c_compiler(), *choice, text, "-o", quantiser, *c_options()])
        run([quantiser, original, path])


def convert_without_tokenizers(paths: Mapping[Path, Path]) -> None:
    """Writes each checkpoint to its path in F32, or the reason why not to that path with `.refused` added."""
    run([sys.executable, "-c", CONVERTER, source(), *(path for pair in paths.items() for path in pair)])


def convert_checkpoint(checkpoint: Path, path: Path) -> None:
    """From a copy without GPT-2's stored masks, which the converter refuses."""
    import safetensors.torch

    tensors = safetensors.torch.load_file(checkpoint / "model.safetensors")
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        shutil.copytree(checkpoint, scratch, ignore=shutil.ignore_patterns("*.safetensors"), dirs_exist_ok=True)
        kept = {name: tensor for name, tensor in tensors.items() if not name.endswith(".attn.bias")}
        safetensors.torch.save_file(kept, Path(scratch, "model.safetensors"))
        run([sys.executable, source() / "convert_hf_to_gguf.py", scratch, "--outtype", "f32", "--outfile", path])


def gguf_name(weights: str, model: str = models.SMOLLM2) -> str:
    """`weights` is airc's name for a format, or llama.cpp's for a type of file."""
    return f"{model}-gguf/{model}-{FORMATS.get(weights, weights)}.gguf"


def gguf(weights: str, model: str = models.SMOLLM2) -> Path:
    """Returns the file's path, making it first if it is not there."""

    def convert(path: Path) -> None:
        if model == models.LLAMA_1B and weights in FORMATS:
            large_decoder.write_gguf(source(), weights, path)
        elif model == models.QWEN_08B and weights == "f32":
            convert_without_tokenizers({models.fetch(model): path})
            if (refusal := Path(f"{path}.refused")).exists():
                raise BenchmarkError(f"llama.cpp cannot convert {model}: {refusal.read_text(encoding='utf-8')}")
        elif weights == "f32":
            convert_checkpoint(models.fetch(model), path)
        else:
            quantise(gguf("q8" if model == models.LLAMA_1B else "f32", model), path, FORMATS.get(weights, weights))

    return models.ensure(models.location(gguf_name(weights, model)), convert)


def description(target: str) -> str:
    """Refuses a build that lacks the vector instructions of airc's target."""
    llama = ctypes.CDLL(str(library()))
    llama.llama_print_system_info.restype = ctypes.c_char_p
    info = llama.llama_print_system_info().decode().removeprefix("CPU :")
    features = [entry.removesuffix("= 1").strip() for entry in map(str.strip, info.split("|")) if entry]
    if target in FEATURES and FEATURES[target] not in features:
        raise BenchmarkError(f"llama.cpp was built without {FEATURES[target]}; remove {FOLDER / 'build'} to rebuild it")
    return f"llama.cpp of llama-cpp-python {VERSION}, with {', '.join(features)}"
