/* On a GPU, a phase's inputs and logits pass through the end of the workspace. Their addresses never change, and
 * positions are data, so one graph serves every step. */
#if CUDART_VERSION < 12000
#error "A decoder needs CUDA 12.0 or later."
#endif

#define AIRC_MOST_ROWS (AIRC_CHUNK > AIRC_STEP_TOKENS ? AIRC_CHUNK : AIRC_STEP_TOKENS)
#define AIRC_PLACES (airc_place_count * AIRC_RUNS)
#define AIRC_STAGING_BYTES sizeof(airc_staging)

/* The two phases share these slots. */
typedef int32_t airc_phase_inputs[airc_slot_count]
                                 [((AIRC_MOST_ROWS > AIRC_PLACES ? AIRC_MOST_ROWS : AIRC_PLACES) + 3) / 4 * 4];
enum { airc_staged_count = sizeof staged_inputs / sizeof *staged_inputs };

struct airc_staging {
  airc_phase_inputs inputs;
#ifdef MODEL_KV_POOL
  int32_t pages[(sizeof(model_pool::pages_of) / sizeof(int32_t) + 3) / 4 * 4];
#endif
  float logits[(size_t)AIRC_MOST_ROWS * MODEL_VOCABULARY];
};

static model_status find_staging(const model_decoder* decoder, airc_staging** staging) {
  const model_context* const context = &decoder->context;
  const size_t start = phase_workspace_size(context->threads);
  if (start == SIZE_MAX || context->workspace == NULL) return MODEL_ERROR_ARGUMENT;
  if (context->workspace_size < start + sizeof **staging) return MODEL_ERROR_WORKSPACE;
  *staging = (airc_staging*)((char*)context->workspace + start);
  return MODEL_OK;
}

static model_status queue_phase(model_decoder* decoder, const int64_t* dims, airc_staging* staging) {
  const void* inputs[airc_input_count];
  void* outputs[airc_output_count];
  for (int i = 0; i < airc_staged_count; ++i) inputs[i] = staging->inputs[staged_inputs[i].slot];
#ifdef MODEL_KV_POOL
  inputs[airc_input_pages] = staging->pages;
#endif
  for (int i = 0; i < airc_output_count; ++i) outputs[i] = staging->logits;
  model_context context = decoder->context;
  context.dims = dims;
  context.links = links_of(decoder);
  return model_run_tensors(&context, inputs, outputs);
}

/* A copy to or from pageable memory may wait for the stream, and would not see a fault in the network. */
static model_status before_copy(model_decoder* decoder) {
#if MODEL_SHARDS > 1
  return airc_finish_exchanges(&decoder->links) ? MODEL_OK : MODEL_ERROR_COMMUNICATION;
#else
  return (void)decoder, MODEL_OK;
#endif
}

static model_status run_phase(model_decoder* decoder, const airc_phase* phase) {
  const cudaStream_t stream = (cudaStream_t)decoder->context.stream;
  const int64_t* const dims = phase->dims;
  const int is_decode = dims[airc_dim_decode_tokens] > 0;
  void* const logits = phase->outputs[is_decode ? airc_output_decode_logits : airc_output_prefill_logits];
  const int64_t logit_bytes =
      dims[is_decode ? airc_dim_decode_tokens : airc_dim_prefill_rows] * MODEL_VOCABULARY * (int64_t)sizeof(float);
#if MODEL_PP > 1
  const bool is_last_stage = decoder->links.rank % MODEL_SHARDS >= MODEL_SHARDS - MODEL_SHARDS / MODEL_PP;
#else
  const bool is_last_stage = true;
#endif
  airc_phase_inputs gathered = {{0}};
  airc_staging* staging = NULL;
  model_status status = find_staging(decoder, &staging);
  if (status != MODEL_OK) return status;
  for (int i = 0; i < airc_staged_count; ++i) {
    if (staged_inputs[i].is_decode != is_decode) continue;
    const size_t count = staged_inputs[i].dim < 0 ? (size_t)AIRC_PLACES : (size_t)dims[staged_inputs[i].dim];
    memcpy(gathered[staged_inputs[i].slot], phase->inputs[i], count * sizeof(int32_t));
  }
  if (!choose_device()) return device_failure();
  status = before_copy(decoder);
  if (status != MODEL_OK) return status;
#ifdef MODEL_KV_POOL
  if (!airc_copy(staging->pages, phase->inputs[airc_input_pages], sizeof(model_pool::pages_of), stream))
    return device_failure();
#endif
  /* CUDA may read host memory at any time until the stream has got past the copy, so this waits. */
  if (!airc_fetch(staging->inputs, gathered, sizeof gathered, stream)) return device_failure();
  if (decoder->graph != NULL && dims[airc_dim_decode_tokens] == decoder->graph_rows) {
    AIRC_CHECK(cudaGraphLaunch((cudaGraphExec_t)decoder->graph, stream) == cudaSuccess);
  } else {
    status = queue_phase(decoder, dims, staging);
  }
  if (status != MODEL_OK || logit_bytes == 0 || !is_last_stage) return status;
  status = before_copy(decoder);
  if (status == MODEL_OK) AIRC_CHECK(fetch(&decoder->context, logits, staging->logits, logit_bytes));
  return status;
}

AIRC_HOST_FN int copy_in_cache(const model_decoder* decoder, int64_t to, int64_t from, int64_t bytes) {
  char* const cache = (char*)decoder->context.cache;
  return choose_device() && airc_copy(cache + to, cache + from, bytes, (cudaStream_t)decoder->context.stream);
}

model_status model_release_decode(model_decoder* decoder) {
  if (decoder == NULL) return MODEL_ERROR_ARGUMENT;
  const cudaGraphExec_t graph = (cudaGraphExec_t)decoder->graph;
  decoder->graph = NULL;
  AIRC_CHECK(graph == NULL || cudaGraphExecDestroy(graph) == cudaSuccess);
  return MODEL_OK;
}

model_status model_capture_decode(model_decoder* decoder, int32_t count) {
  if (decoder == NULL || decoder->context.stream == NULL || count < 1 || count > AIRC_STEP_TOKENS * MODEL_DP)
    return MODEL_ERROR_ARGUMENT;
  if (!is_connected(decoder)) return MODEL_ERROR_COMMUNICATION;
  const cudaStream_t stream = (cudaStream_t)decoder->context.stream;
  const int64_t own = (count + MODEL_DP - 1) / MODEL_DP, piece = airc_microbatch(own, MODEL_PP, AIRC_STEP_TOKENS);
  int64_t dims[airc_dim_count] = {0};
  dims[airc_dim_decode_tokens] = own < piece ? own : piece;
  airc_staging* staging = NULL;
  cudaGraph_t graph = NULL;
  cudaGraphExec_t ready = NULL;
  model_status status = find_staging(decoder, &staging);
  if (status == MODEL_OK) status = model_release_decode(decoder);
  if (status != MODEL_OK) return status;
  if (!choose_device() || cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal) != cudaSuccess)
    return device_failure();
  status = queue_phase(decoder, dims, staging);
  const bool is_captured = cudaStreamEndCapture(stream, &graph) == cudaSuccess;
  if (status == MODEL_OK && (!is_captured || cudaGraphInstantiate(&ready, graph, 0) != cudaSuccess))
    status = MODEL_ERROR_DEVICE;
  if (is_captured && cudaGraphDestroy(graph) != cudaSuccess) status = MODEL_ERROR_DEVICE;
  decoder->graph = ready;
  decoder->graph_rows = dims[airc_dim_decode_tokens];
  return status;
}
