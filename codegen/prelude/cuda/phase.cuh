/* On a GPU, a phase's inputs and logits pass through the end of the workspace. Their addresses never change, and
 * positions are data, so one graph serves every step. */
#define AIRC_MOST_ROWS (AIRC_CHUNK > AIRC_SLOTS ? AIRC_CHUNK : AIRC_SLOTS)
#define AIRC_STAGING_BYTES sizeof(airc_staging)

/* A phase has three inputs: the first three of the program's, or the last. */
typedef int32_t airc_phase_inputs[3][(AIRC_MOST_ROWS + 3) / 4 * 4];

struct airc_staging {
  airc_phase_inputs inputs;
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
  const void* inputs[6];
  void* const outputs[] = {staging->logits, staging->logits};
  for (int i = 0; i < 6; ++i) inputs[i] = staging->inputs[i % 3];
  model_context context = decoder->context;
  context.dims = dims;
  context.links = links_of(decoder);
  return model_run_tensors(&context, inputs, outputs);
}

static model_status run_phase(model_decoder* decoder, const int64_t* dims, const void* const* inputs,
                              void* const* outputs) {
  const cudaStream_t stream = (cudaStream_t)decoder->context.stream;
  const int is_decode = dims[2] > 0;
  const int64_t counts[] = {dims[0], 3, dims[1], dims[2], dims[2], dims[2]};
  const int64_t logit_bytes = dims[1 + is_decode] * MODEL_VOCABULARY * (int64_t)sizeof(float);
#if MODEL_PP > 1
  const bool is_last_stage = decoder->links.rank % MODEL_SHARDS >= MODEL_SHARDS - MODEL_SHARDS / MODEL_PP;
#else
  const bool is_last_stage = true;
#endif
  airc_phase_inputs gathered = {{0}};
  airc_staging* staging = NULL;
  model_status status = find_staging(decoder, &staging);
  if (status != MODEL_OK) return status;
  for (int i = 3 * is_decode; i < 3 * is_decode + 3; ++i)
    memcpy(gathered[i % 3], inputs[i], (size_t)counts[i] * sizeof(int32_t));
  /* CUDA has read pageable memory by the time that this returns. */
  if (!choose_device() || !airc_copy(staging->inputs, gathered, sizeof gathered, stream)) return device_failure();
  if (decoder->graph != NULL && dims[2] == decoder->graph_rows) {
    AIRC_CHECK(cudaGraphLaunch((cudaGraphExec_t)decoder->graph, stream) == cudaSuccess);
  } else {
    status = queue_phase(decoder, dims, staging);
  }
  if (status == MODEL_OK && logit_bytes > 0 && is_last_stage)
    AIRC_CHECK(fetch(&decoder->context, outputs[is_decode], staging->logits, logit_bytes));
  return status;
}

model_status model_release_decode(model_decoder* decoder) {
  if (decoder == NULL) return MODEL_ERROR_ARGUMENT;
  const cudaGraphExec_t graph = (cudaGraphExec_t)decoder->graph;
  decoder->graph = NULL;
  AIRC_CHECK(graph == NULL || cudaGraphExecDestroy(graph) == cudaSuccess);
  return MODEL_OK;
}

model_status model_capture_decode(model_decoder* decoder, int32_t count) {
  if (decoder == NULL || decoder->context.stream == NULL || count < 1 || count > MODEL_MAX_BATCH)
    return MODEL_ERROR_ARGUMENT;
  if (!is_connected(decoder)) return MODEL_ERROR_COMMUNICATION;
  const cudaStream_t stream = (cudaStream_t)decoder->context.stream;
  const int64_t own = (count + MODEL_DP - 1) / MODEL_DP, piece = airc_microbatch(own, MODEL_PP, AIRC_SLOTS);
  const int64_t dims[] = {0, 0, own < piece ? own : piece};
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
  decoder->graph_rows = dims[2];
  return status;
}
