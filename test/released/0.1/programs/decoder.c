/* A user of release 0.1's interface, for the tiny Llama with `--max-batch 2 --max-context 64`: on a CPU, on a GPU, or
 * with `--tp 2`. expected.bin has the release's logits after the prompt, and after each of two greedy tokens. */
#include <math.h>

#include "check.h"
#include "net.h"

#ifdef NET_TARGET_CUDA
#include <cuda_runtime.h>
#endif

enum { PROMPT = 37, WORDS = NET_VOCABULARY };

_Static_assert(NET_VOCABULARY == 67 && NET_MAX_CONTEXT == 64 && NET_MAX_BATCH == 2, "");
_Static_assert(NET_RANKS == NET_TP && NET_SHARDS == NET_TP && NET_SP * NET_EP * NET_PP * NET_DP == 1, "");
_Static_assert(NET_INPUT_COUNT == 6 && NET_OUTPUT_COUNT == 2 && NET_DIM_COUNT == 3 && NET_MAX_RANK == 2, "");
_Static_assert(NET_DIM_PREFILL_TOKENS == 0 && NET_DIM_PREFILL_ROWS == 1 && NET_DIM_DECODE_TOKENS == 2, "");
_Static_assert(NET_CACHE_SIZE == 2 * 2 * 2 * 64 * 16 * 4 / NET_TP && offsetof(net_decoder, context) == 0, "");

static int is_close(const float* actual, const float* expected) {
  float largest = 0;
  for (int i = 0; i < WORDS; ++i) largest = fmaxf(largest, fabsf(expected[i]));
  for (int i = 0; i < WORDS; ++i)
    if (!(fabsf(actual[i] - expected[i]) <= 1e-4f * largest)) return 0;
  return 1;
}

/* Moves bytes to where the model reads them. */
static void* placed(void* bytes, size_t size) {
#ifdef NET_TARGET_CUDA
  void* copy = NULL;
  CHECK(cudaMalloc(&copy, size) == cudaSuccess && cudaMemcpy(copy, bytes, size, cudaMemcpyHostToDevice) == cudaSuccess);
  return copy;
#else
  (void)size;
  return bytes;
#endif
}

/* A run is the prefill's tokens, place and rows; then the decode step's tokens, sequences and positions. */
#if NET_RANKS == 1 && !defined(NET_TARGET_CUDA)
static void run_without_the_decoder(net_context context, const int32_t* prompt, const float* expected) {
  const int64_t dims[NET_DIM_COUNT] = {PROMPT, 1, 0};
  const int32_t place[3] = {0, 0, PROMPT}, row = PROMPT - 1, none = 0;
  float logits[WORDS], unused[WORDS];
  context.dims = dims;
  CHECK(net_run(&context, prompt, place, &row, &none, &none, &none, logits, unused) == NET_OK);
  CHECK(is_close(logits, expected));
}
#endif

int main(void) {
  SIGNATURE(net_run, net_status, const net_context*, const int32_t*, const int32_t*, const int32_t*, const int32_t*,
            const int32_t*, const int32_t*, float*, float*);
  SIGNATURE(net_decoder_workspace_size, size_t, int);
  SIGNATURE(net_prefill, net_status, net_decoder*, int32_t, const int32_t*, int32_t, float*);
  SIGNATURE(net_prefill_all, net_status, net_decoder*, int32_t, const int32_t*, int32_t, float*);
  SIGNATURE(net_prefill_batch, net_status, net_decoder*, const int32_t*, const int32_t* const*, const int32_t*, int32_t,
            float*);
  SIGNATURE(net_decode, net_status, net_decoder*, const int32_t*, const int32_t*, int32_t, float*);
  SIGNATURE(net_reset, net_status, net_decoder*, int32_t);
  SIGNATURE(net_sample, int32_t, net_sampler*, float*);
  SIGNATURE(net_is_end_token, int, int32_t);

  net_decoder decoder = {0};
  char path[32] = "net.weights";
  decoder.context.weights_size = NET_WEIGHTS_SIZE;
  decoder.context.cache_size = NET_CACHE_SIZE;
#if NET_RANKS > 1
  SIGNATURE(net_shard_weights_size, size_t, int);
  SIGNATURE(net_shard_cache_size, size_t, int);
  SIGNATURE(net_connect, net_status, net_decoder*, MPI_Comm);
  SIGNATURE(net_disconnect, net_status, net_decoder*);
  int rank;
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  snprintf(path, sizeof path, "net.%d.weights", rank % NET_SHARDS);
  decoder.context.weights_size = net_shard_weights_size(rank);
  decoder.context.cache_size = net_shard_cache_size(rank);
#endif
  net_context* context = &decoder.context;
  context->weights = placed(read_file(path, context->weights_size), context->weights_size);
  context->threads = 1;
  context->workspace_size = net_decoder_workspace_size(1);
  context->workspace = placed(calloc(1, context->workspace_size), context->workspace_size);
  context->cache = placed(calloc(1, context->cache_size), context->cache_size);
  CHECK(!decoder.graph && decoder.graph_rows == 0);
#if NET_RANKS > 1
  const net_links* links = &decoder.links;
  CHECK(net_connect(&decoder, MPI_COMM_WORLD) == NET_OK && links->is_connected && links->rank == rank);
  CHECK(!links->has_failed && links->all != MPI_COMM_NULL && sizeof links->axes == 4 * sizeof(MPI_Comm));
  CHECK(!links->devices[0] && !links->stream);
#endif
#ifdef NET_TARGET_CUDA
  SIGNATURE(net_capture_decode, net_status, net_decoder*, int32_t);
  SIGNATURE(net_release_decode, net_status, net_decoder*);
  cudaStream_t stream;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
  context->stream = stream;
  CHECK(net_capture_decode(&decoder, 2) == NET_OK && decoder.graph && decoder.graph_rows == 2);
#endif

  const float* expected = read_file("expected.bin", 3 * WORDS * sizeof(float));
  static float logits[PROMPT * WORDS];
  int32_t prompt[PROMPT];
  for (int i = 0; i < PROMPT; ++i) prompt[i] = (7 * i + 3) % WORDS;
  CHECK(net_prefill(&decoder, 0, prompt, PROMPT, logits) == NET_OK && is_close(logits, expected));
  CHECK(net_prefill_all(&decoder, 1, prompt, PROMPT, logits) == NET_OK);
  CHECK(is_close(logits + (PROMPT - 1) * WORDS, expected) && decoder.lengths[1] == PROMPT);

  const int32_t sequences[] = {0, 1}, counts[] = {PROMPT, 1}, bad = WORDS;
  const int32_t* const prompts[] = {prompt, prompt + PROMPT - 1};
  CHECK(net_reset(&decoder, 0) == NET_OK && decoder.lengths[0] == 0);
  --decoder.lengths[1];
  CHECK(net_prefill_batch(&decoder, sequences, prompts, counts, 2, logits) == NET_OK);
  net_sampler greedy = {0};
  for (int step = 0; step < 3; ++step) {
    CHECK(is_close(logits, expected + step * WORDS) && is_close(logits + WORDS, expected + step * WORDS));
    const int32_t token = net_sample(&greedy, logits), tokens[] = {token, token};
    CHECK(net_decode(&decoder, sequences, tokens, 2, logits) == NET_OK);
  }

  net_sampler sampler = {0.8f, 40, 0.9f, 1};
  CHECK(sampler.temperature == 0.8f && sampler.top_k == 40 && sampler.top_p == 0.9f && sampler.seed == 1);
  CHECK(net_sample(&sampler, logits) >= 0 && sampler.seed != 1 && !net_is_end_token(5));
  CHECK(net_prefill(&decoder, 0, prompt, PROMPT, NULL) == NET_ERROR_CONTEXT);
  CHECK(net_prefill(&decoder, 0, &bad, 1, NULL) == NET_ERROR_INDEX && net_reset(&decoder, 2) == NET_ERROR_ARGUMENT);
#if NET_RANKS > 1
  CHECK(net_disconnect(&decoder) == NET_OK);
  MPI_Finalize();
#elif defined(NET_TARGET_CUDA)
  CHECK(net_release_decode(&decoder) == NET_OK);
#else
  run_without_the_decoder(*context, prompt, expected);
  context->cache_size = 0;
  CHECK(net_prefill(&decoder, 0, prompt, 1, NULL) == NET_ERROR_CACHE);
#endif
  puts("ok");
}
