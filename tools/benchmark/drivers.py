"""Workers that run a decoder, through airc's C interface or through llama.cpp's.

Both have the same timing loop and are fed the same tokens, so their logits can be compared. They keep their cache
between requests, so a long context is filled only once.
"""

from pathlib import Path

from benchmark import llama_cpp, measure

# Usage: DRIVER WEIGHTS LOGITS_FILE MAX_THREADS CONTEXT MAX_SEQUENCES [FLASH_ATTENTION]
# A request is "THREADS SEQUENCES KEEP PROMPT STEPS". Each sequence keeps that many tokens and prefills some more, and
# then all decode together. A recurrent model can keep only none.
LOOP = r"""
static double now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

int main(int argc, char** argv) {
  const int context = atoi(argv[4]), max_sequences = atoi(argv[5]);
  const int vocabulary = load(argv[1], atoi(argv[3]), context, max_sequences, argc > 6 && atoi(argv[6]));
  /* Sequence s starts at tokens[s]. */
  int32_t* const tokens = malloc((context + max_sequences) * sizeof *tokens);
  for (int i = 0; i < context + max_sequences; ++i) tokens[i] = (i * INT64_C(7919) + 1) % vocabulary;
  int threads, sequences, keep, prompt, steps;
  while (scanf("%d %d %d %d %d", &threads, &sequences, &keep, &prompt, &steps) == 5) {
    const float* logits = NULL;
    for (int s = 0; s < sequences; ++s) prepare(threads, s, keep);
    const double start = now_ms();
    for (int s = 0; s < sequences && prompt; ++s) logits = prefill(s, tokens + s + keep, keep, prompt);
    const double prefilled = now_ms();
    for (int at = keep + prompt; at < keep + prompt + steps; ++at) logits = decode(sequences, tokens + at, at);
    const double end = now_ms();
    FILE* const file = fopen(argv[2], "wb");
    require(file && fwrite(logits, vocabulary * sizeof *logits, 1, file) && !fclose(file), "cannot save the logits");
    printf("{\"prefill\": %f, \"decode\": %f}\n", prefilled - start, end - prefilled);
    fflush(stdout);
  }
  return 0;
}
"""

HEAD = r"""
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

static void require(int condition, const char* message) {
  if (!condition) fprintf(stderr, "%s\n", message), exit(1);
}
"""

AIRC = r"""
#include "net.h"

static net_decoder decoder;
static float rows[NET_MAX_BATCH][NET_VOCABULARY];

/* As the generated program does. */
static void* allocate(size_t bytes) {
  void* memory;
  require(!posix_memalign(&memory, 1 << 21, bytes), "out of memory");
  madvise(memory, bytes, MADV_HUGEPAGE);
  return memory;
}

static int load(const char* path, int threads, int context, int sequences, int flash_attention) {
  void* const weights = allocate(NET_WEIGHTS_SIZE);
  FILE* const file = fopen(path, "rb");
  require(file && fread(weights, NET_WEIGHTS_SIZE, 1, file), "cannot read the weights");
  decoder.context.weights = weights;
  decoder.context.weights_size = NET_WEIGHTS_SIZE;
  decoder.context.workspace_size = net_decoder_workspace_size(threads);
  decoder.context.cache_size = NET_CACHE_SIZE;
  decoder.context.workspace = allocate(decoder.context.workspace_size);
  decoder.context.cache = allocate(NET_CACHE_SIZE);
  madvise(decoder.context.cache, NET_CACHE_SIZE, MADV_NOHUGEPAGE);
  return NET_VOCABULARY;
}

static void check(net_status status) {
  if (status != NET_OK) require(0, net_status_message(status));
}

static void prepare(int threads, int sequence, int keep) {
  decoder.context.threads = threads;
  decoder.lengths[sequence] = keep;
}

static const float* prefill(int sequence, const int32_t* tokens, int position, int count) {
  check(net_prefill(&decoder, sequence, tokens, count, rows[0]));
  return rows[0];
}

static const float* decode(int count, const int32_t* tokens, int position) {
  int32_t sequences[NET_MAX_BATCH];
  for (int s = 0; s < count; ++s) sequences[s] = s;
  check(net_decode(&decoder, sequences, tokens, count, rows[0]));
  return rows[count - 1];
}
"""

# The settings are those of llama.cpp's benchmarks, with the weights read into memory, where they get huge pages.
LLAMA = r"""
#include "ggml-cpu.h"
#include "llama.h"

static struct llama_context* llama;
static struct llama_batch batch;

static int load(const char* path, int threads, int context, int sequences, int flash_attention) {
  llama_backend_init();
  struct llama_model_params model_options = llama_model_default_params();
  model_options.load_mode = LLAMA_LOAD_MODE_NONE;
  struct llama_model* const model = llama_model_load_from_file(path, model_options);
  require(model != NULL, "cannot load the model");
  struct llama_context_params options = llama_context_default_params();
  batch = llama_batch_init(context + sequences, 0, 1);
  options.n_ctx = context * sequences;
  options.n_batch = context;
  options.n_seq_max = sequences;
  options.n_threads = options.n_threads_batch = threads;
  options.type_k = options.type_v = GGML_TYPE_F16;
  options.flash_attn_type = flash_attention ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
  llama = llama_init_from_model(model, options);
  require(llama != NULL, "cannot make a context");
  struct ggml_threadpool_params pool = ggml_threadpool_params_default(threads);
  llama_attach_threadpool(llama, ggml_threadpool_new(&pool), NULL);
  return llama_vocab_n_tokens(llama_model_get_vocab(model));
}

static void prepare(int threads, int sequence, int keep) {
  llama_set_n_threads(llama, threads, threads);
  require(llama_memory_seq_rm(llama_get_memory(llama), sequence, keep, -1), "cannot shorten the sequence");
}

static void add(int sequence, int32_t token, int position, int wants_logits) {
  const int i = batch.n_tokens++;
  batch.token[i] = token, batch.pos[i] = position, batch.logits[i] = wants_logits;
  batch.n_seq_id[i] = 1, batch.seq_id[i][0] = sequence;
}

static const float* run_batch(void) {
  require(!llama_decode(llama, batch), "cannot decode");
  batch.n_tokens = 0;
  return llama_get_logits_ith(llama, -1);
}

static const float* prefill(int sequence, const int32_t* tokens, int position, int count) {
  for (int i = 0; i < count; ++i) add(sequence, tokens[i], position + i, i == count - 1);
  return run_batch();
}

static const float* decode(int count, const int32_t* tokens, int position) {
  for (int s = 0; s < count; ++s) add(s, tokens[s], position, 1);
  return run_batch();
}
"""


def build(program: Path, side: str, options: measure.Command) -> Path:
    if not program.exists():
        source = program.with_suffix(".c")
        source.write_text(HEAD + side + LOOP, encoding="utf-8")
        measure.run([*measure.c_compiler(), "-O2", source, "-o", program, *options])
    return program


def airc(compiled: measure.Build) -> Path:
    return build(compiled.folder / "driver", AIRC, [compiled.folder / "net.o", "-fopenmp", "-pthread", "-lm"])


def llama(folder: Path) -> Path:
    return build(folder / "llama_driver", LLAMA, llama_cpp.c_options())
