"""Perplexity on the same GGUF files as llama.cpp, and with each side's own K-quants."""

import functools
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmark import llama_cpp, measure, models, perplexity, report
from benchmark.perplexity import FIRST, WINDOW, Predictions

# llama.cpp has K-quants only for rows that 256 divides, which SmolLM2's are not.
MODELS = {models.GPT2: ["Q8_0", "Q4_K_M", *llama_cpp.PURE_TYPES], models.SMOLLM2_360M: ["Q8_0", "Q4_K_M"]}

# As llama-perplexity scores, with all but the weights in f32. It also writes the text's tokens.
SCORER = r"""
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "llama.h"

int main(int argc, char** argv) {
  static char text[1 << 22];
  static llama_token tokens[1 << 22];
  llama_backend_init();
  struct llama_model* const model = llama_model_load_from_file(argv[1], llama_model_default_params());
  struct llama_context_params options = llama_context_default_params();
  options.n_ctx = options.n_batch = options.n_ubatch = WINDOW;
  options.n_threads = options.n_threads_batch = atoi(argv[4]);
  options.type_k = options.type_v = GGML_TYPE_F32;
  options.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
  struct llama_context* const llama = llama_init_from_model(model, options);
  const struct llama_vocab* const vocabulary = llama_model_get_vocab(model);
  const int size = (int)fread(text, 1, sizeof text, fopen(argv[2], "rb"));
  const int count = llama_tokenize(vocabulary, text, size, tokens, sizeof text, false, false);
  fwrite(tokens, sizeof *tokens, count, fopen(argv[3], "wb"));

  struct llama_batch batch = llama_batch_init(WINDOW, 0, 1);
  double loss = 0, scored = 0;
  for (const llama_token* window = tokens; window + WINDOW <= tokens + count; window += WINDOW) {
    llama_memory_clear(llama_get_memory(llama), true);
    batch.n_tokens = WINDOW - 1;
    for (int i = 0; i < batch.n_tokens; ++i) {
      batch.token[i] = window[i], batch.pos[i] = i, batch.logits[i] = i >= FIRST;
      batch.n_seq_id[i] = 1, batch.seq_id[i][0] = 0;
    }
    if (llama_decode(llama, batch) != 0) return 1;
    for (int i = FIRST; i < batch.n_tokens; ++i, ++scored) {
      const float* const logits = llama_get_logits_ith(llama, i);
      double sum = 0;
      for (int k = 0, n = llama_vocab_n_tokens(vocabulary); k < n; ++k) sum += expf(logits[k] - logits[window[i + 1]]);
      loss += log(sum);
    }
  }
  printf("%.6f\n", exp(loss / scored));
  return 0;
}
"""


def divergence(exact: list[Predictions], rounded: list[Predictions]) -> float:
    """Kullback and Leibler's, for a mean position. Unlike perplexity on one text, no error can lower it by luck."""
    return float(np.mean([(np.exp(p) * (p - q)).sum(axis=1) for p, q in zip(exact, rounded, strict=True)]))


def rows_of(model: str, file_types: list[str], text: Path, threads: int, scratch: Path) -> Iterator[list[str]]:
    """airc runs both sides' own K-quants, since llama.cpp's coarser activations would hide the difference."""
    from airc._text import Text

    tokenizer = Text(llama_cpp.gguf(file_types[0], model))
    tokens = np.array(tokenizer.encode(text.read_bytes().decode(), adds_special_tokens=False), np.int32)
    windows = tokens[: len(tokens) // WINDOW * WINDOW].reshape(-1, WINDOW)

    @functools.cache
    def exact() -> list[Predictions]:
        return predict(models.fetch(model), "--weights", "f32")

    def predict(source: Path, *options: str) -> list[Predictions]:
        folder = scratch / "".join([source.stem, *options])
        build = measure.build(source, folder, *options, "--max-context", str(WINDOW))
        return list(perplexity.airc_predictions(build, windows, threads))

    for file_type in file_types:
        file = llama_cpp.gguf(file_type, model)
        if file_type in llama_cpp.PURE_TYPES:
            title = f"Each side's own {file_type}"
            sides = predict(models.fetch(model), "--weights", file_type.lower()), predict(file)
            ours, theirs = (perplexity.perplexity_of(side, windows) for side in sides)
            distances = " / ".join(f"{divergence(exact(), side):.4f}" for side in sides)
        else:
            title, distances = f"One {file_type} file", ""
            ours = perplexity.perplexity_of(predict(file), windows)
            theirs = float(measure.run([scratch / "score", file, text, scratch / "tokens", str(threads)]))
            if not np.array_equal(tokens, np.fromfile(scratch / "tokens", np.int32)):
                raise measure.BenchmarkError(f"airc and llama.cpp cut {text} into different tokens for {file}")
        cells = [model, title, f"{ours:.3f}", f"{theirs:.3f}", f"{ours / theirs - 1:+.2%}", distances]
        print(", ".join(cells), file=sys.stderr)
        yield cells


def benchmark(given: Path | None, threads: int, scratch: Path) -> None:
    text = given or models.ensure(models.location(perplexity.TEXT), perplexity.download_text)
    (scratch / "score.c").write_text(SCORER, encoding="utf-8")
    command: measure.Command = [f"-DWINDOW={WINDOW}", f"-DFIRST={FIRST}", scratch / "score.c", "-o", scratch / "score"]
    measure.run([*measure.c_compiler(), "-O2", *command, *llama_cpp.c_options(), "-lm"])
    rows = [row for model, types in MODELS.items() for row in rows_of(model, types, text, threads, scratch)]
    header = ["Model", "Weights", "airc", "llama.cpp", "Difference", "KL divergence from f32, airc / llama.cpp"]
    print(f"{report.machine()}.", report.table(header, rows), sep="\n\n")
