"""Perplexity on the same GGUF files as llama.cpp, and with each side's own K-quants."""

import sys
from pathlib import Path

import numpy as np

from benchmark import llama_cpp, measure, models, perplexity, report
from benchmark.perplexity import FIRST, WINDOW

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


def row(model: str, file_type: str, text: Path, threads: int, scratch: Path) -> list[str]:
    """airc runs both sides' own K-quants, since llama.cpp's coarser activations would hide the difference."""
    from airc._text import Text

    file = llama_cpp.gguf(file_type, model)
    tokens = np.array(Text(file).encode(text.read_bytes().decode(), adds_special_tokens=False), np.int32)

    def score(source: Path, *options: str) -> float:
        build = measure.build(source, scratch / f"{file.stem}-{len(options)}", *options, "--max-context", str(WINDOW))
        return perplexity.airc_perplexity(build, tokens[: len(tokens) // WINDOW * WINDOW].reshape(-1, WINDOW), threads)

    if file_type in llama_cpp.PURE_TYPES:
        title = f"Each side's own {file_type}"
        ours, theirs = score(models.fetch(model), "--weights", file_type.lower()), score(file)
    else:
        title = f"One {file_type} file"
        ours, theirs = (
            score(file),
            float(measure.run([scratch / "score", file, text, scratch / "tokens", str(threads)])),
        )
        if not np.array_equal(tokens, np.fromfile(scratch / "tokens", np.int32)):
            raise measure.BenchmarkError(f"airc and llama.cpp cut {text} into different tokens for {file}")
    cells = [model, title, f"{ours:.3f}", f"{theirs:.3f}", f"{ours / theirs - 1:+.2%}"]
    print(", ".join(cells), file=sys.stderr)
    return cells


def benchmark(given: Path | None, threads: int, scratch: Path) -> None:
    text = given or models.ensure(models.location(perplexity.TEXT), perplexity.download_text)
    (scratch / "score.c").write_text(SCORER, encoding="utf-8")
    command: measure.Command = [f"-DWINDOW={WINDOW}", f"-DFIRST={FIRST}", scratch / "score.c", "-o", scratch / "score"]
    measure.run([*measure.c_compiler(), "-O2", *command, *llama_cpp.c_options(), "-lm"])
    rows = [row(model, file_type, text, threads, scratch) for model, types in MODELS.items() for file_type in types]
    print(
        f"{report.machine()}.", report.table(["Model", "Weights", "airc", "llama.cpp", "Difference"], rows), sep="\n\n"
    )
