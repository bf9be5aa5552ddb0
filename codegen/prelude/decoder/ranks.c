/* What a decoder does about its ranks. Sequence s is slot s / MODEL_DP of replica s % MODEL_DP. */
#define AIRC_SLOTS (MODEL_MAX_BATCH / MODEL_DP)

/* The arguments of one run of a phase. Those of the other phase stay zero. */
typedef struct airc_phase {
  int64_t dims[airc_dim_count];
  const void* inputs[airc_input_count];
  void* outputs[airc_output_count];
} airc_phase;

/* What a call appends: counts[i] tokens from tokens[i] to sequences[i]. */
typedef struct airc_append {
  const int32_t *sequences, *const *tokens, *counts;
  int32_t count;
  int is_decode;
  int32_t wanted; /* the most tokens at the end of each that get logits */
} airc_append;

#ifdef MODEL_KV_POOL
static int own_shard(const model_decoder* decoder) {
#if MODEL_RANKS > 1
  return decoder->links.rank % MODEL_SHARDS;
#else
  return (void)decoder, 0;
#endif
}
#endif

/* What the larger phase needs. */
AIRC_GATE static size_t phase_workspace_size(int threads) {
  if (!airc_processor_fits()) return SIZE_MAX;
  int64_t prefill[airc_dim_count] = {0}, decode[airc_dim_count] = {0};
  prefill[airc_dim_prefill_tokens] = prefill[airc_dim_prefill_rows] = AIRC_CHUNK;
  decode[airc_dim_decode_tokens] = AIRC_STEP_TOKENS;
  const size_t a = model_workspace_size(prefill, threads), b = model_workspace_size(decode, threads);
  return a > b ? a : b;
}

#if MODEL_RANKS == 1
static int own_replica(const model_decoder* decoder) { return (void)decoder, 0; }
static int is_connected(const model_decoder* decoder) { return (void)decoder, 1; }
static void* links_of(model_decoder* decoder) { return (void)decoder, (void*)NULL; }
static model_status share_logits(model_decoder* decoder, int32_t sequence, float* logits, int64_t rows) {
  return (void)decoder, (void)sequence, (void)logits, (void)rows, MODEL_OK;
}
#else
static int own_replica(const model_decoder* decoder) { return decoder->links.rank / MODEL_SHARDS; }
static int is_connected(const model_decoder* decoder) { return decoder->links.is_connected; }
static void* links_of(model_decoder* decoder) { return &decoder->links; }

/* Under TP and SP alone every rank has them already. Otherwise the last stage of the sequence's replica does. */
static model_status share_logits(model_decoder* decoder, int32_t sequence, float* logits, int64_t rows) {
  model_links* const links = &decoder->links;
  const int owner = (sequence % MODEL_DP + 1) * MODEL_SHARDS - MODEL_SHARDS / MODEL_PP;
#ifdef MODEL_TARGET_CUDA
  /* An earlier stage has only queued its work. It learns here whether that failed. */
  if (rows > 0) airc_finish_exchanges(links);
#endif
  for (int64_t row = 0; MODEL_RANKS > MODEL_TP * MODEL_SP && row < rows; ++row)
    AIRC_TRY(links, MPI_Bcast(logits + row * MODEL_VOCABULARY, MODEL_VOCABULARY, MPI_FLOAT, owner, links->all));
  return links->has_failed ? MODEL_ERROR_COMMUNICATION : MODEL_OK;
}

size_t model_shard_weights_size(int rank) {
  return rank < 0 || rank >= MODEL_RANKS ? SIZE_MAX : (size_t)shards[rank % MODEL_SHARDS].weights_size;
}

size_t model_shard_cache_size(int rank) {
  return rank < 0 || rank >= MODEL_RANKS ? SIZE_MAX : (size_t)shards[rank % MODEL_SHARDS].cache_size;
}

static model_status check_own_part(const model_decoder* decoder, int rank) {
  const model_context* const context = &decoder->context;
  model_status status = check_context(context, rank % MODEL_SHARDS);
  if (status == MODEL_OK) status = check_loaded_weights(context, rank % MODEL_SHARDS);
  if (status != MODEL_OK) return status;
  if (context->workspace_size < model_decoder_workspace_size(context->threads)) return MODEL_ERROR_WORKSPACE;
  return context->workspace == NULL ? MODEL_ERROR_ARGUMENT : MODEL_OK;
}

AIRC_GATE model_status model_connect(model_decoder* decoder, MPI_Comm communicator) {
  if (!airc_processor_fits()) return MODEL_ERROR_PROCESSOR;
  static const int degrees[] = {MODEL_TP, MODEL_SP, MODEL_EP, MODEL_PP};
  model_links links;
  int size = 0;
  if (decoder == NULL || decoder->links.is_connected || communicator == MPI_COMM_NULL) return MODEL_ERROR_ARGUMENT;
  memset(&links, 0, sizeof links);
  AIRC_TRY(&links, MPI_Comm_size(communicator, &size));
  AIRC_TRY(&links, MPI_Comm_rank(communicator, &links.rank));
  if (size != MODEL_RANKS) return MODEL_ERROR_COMMUNICATION;
  /* All return the same, so that none is left waiting for one that has given up. */
  int worst = (int)check_own_part(decoder, links.rank);
  AIRC_TRY(&links, MPI_Allreduce(MPI_IN_PLACE, &worst, 1, MPI_INT, MPI_MAX, communicator));
  if (worst != MODEL_OK) return (model_status)worst;
  AIRC_TRY(&links, MPI_Comm_dup(communicator, &links.all));
  for (int axis = 0, stride = 1; axis < 4; stride *= degrees[axis++]) {
    const int place = links.rank / stride % degrees[axis];
    AIRC_TRY(&links, MPI_Comm_split(links.all, links.rank - place * stride, place, &links.axes[axis]));
  }
  for (int axis = 0; axis < 4 && !links.has_failed; ++axis) {
    worst = !airc_open_axis(&links, axis, degrees[axis]);
    AIRC_TRY(&links, MPI_Allreduce(MPI_IN_PLACE, &worst, 1, MPI_INT, MPI_MAX, links.all));
    links.has_failed |= worst;
  }
  if (links.has_failed) return airc_close_axes(&links), MODEL_ERROR_COMMUNICATION;
  links.is_connected = 1;
  decoder->links = links;
  return MODEL_OK;
}

model_status model_disconnect(model_decoder* decoder) {
  if (decoder == NULL || !decoder->links.is_connected) return MODEL_ERROR_ARGUMENT;
  model_links* const links = &decoder->links;
#ifdef MODEL_TARGET_CUDA
  /* NCCL would wait for ever for a graph that holds its communicators. */
  links->has_failed |= model_release_decode(decoder) != MODEL_OK;
#endif
  airc_close_axes(links);
  for (int axis = 0; axis < 4; ++axis) AIRC_TRY(links, MPI_Comm_free(&links->axes[axis]));
  AIRC_TRY(links, MPI_Comm_free(&links->all));
  links->is_connected = 0;
  return links->has_failed ? MODEL_ERROR_COMMUNICATION : MODEL_OK;
}
#endif
