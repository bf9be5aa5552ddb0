/* The decoder's interface. It checks all that it is given before it runs a phase. */
static model_status check_append(const model_decoder* decoder, int32_t sequence, const int32_t* tokens, int32_t count,
                                 const float* logits) {
  if (decoder == NULL || tokens == NULL || count < 1) return MODEL_ERROR_ARGUMENT;
  if (decoder->lengths[sequence] < 0 || !is_aligned(logits, sizeof *logits)) return MODEL_ERROR_ARGUMENT;
#ifdef MODEL_RECURRENT
  if (decoder->lengths[sequence] != 0 && decoder->lengths[sequence] != decoder->reached[sequence])
    return MODEL_ERROR_REWIND;
#endif
  if (!is_connected(decoder)) return MODEL_ERROR_COMMUNICATION;
  if (count > MODEL_MAX_CONTEXT - decoder->lengths[sequence]) return MODEL_ERROR_CONTEXT;
  for (int32_t i = 0; i < count; ++i) {
    if (tokens[i] < 0 || tokens[i] >= MODEL_VOCABULARY) return MODEL_ERROR_INDEX;
  }
  /* Whatever the call, so that a prompt cannot fail after some of its chunks. */
  return decoder->context.workspace_size < model_decoder_workspace_size(decoder->context.threads) &&
                 decoder->context.threads >= 1 && decoder->context.threads <= MODEL_MAX_THREADS
             ? MODEL_ERROR_WORKSPACE
             : MODEL_OK;
}

/* Records the outcome of a call that passed its checks and was to append `count` tokens. */
static void finish_append(model_decoder* decoder, int32_t sequence, int32_t count, model_status status) {
  if (status == MODEL_OK) decoder->lengths[sequence] += count;
#ifdef MODEL_RECURRENT
  if (status == MODEL_OK) decoder->reached[sequence] = decoder->lengths[sequence];
  /* These can strike when some states have moved on, and others have not. */
  if (status == MODEL_ERROR_DEVICE || status == MODEL_ERROR_COMMUNICATION || status == MODEL_ERROR_STALE)
    decoder->reached[sequence] = 0;
#endif
}

static int is_batch(const int32_t* sequences, int32_t count) {
  unsigned char is_listed[MODEL_MAX_BATCH] = {0};
  if (sequences == NULL || count < 1 || count > MODEL_MAX_BATCH) return 0;
  for (int32_t i = 0; i < count; ++i) {
    if (sequences[i] < 0 || sequences[i] >= MODEL_MAX_BATCH || is_listed[sequences[i]]++) return 0;
  }
  return 1;
}

size_t model_decoder_size(void) { return sizeof(model_decoder); }

size_t model_decoder_workspace_size(int threads) {
  const size_t size = phase_workspace_size(threads);
  return size == SIZE_MAX ? size : size + AIRC_STAGING_BYTES;
}

/* The tokens of one run of a phase: some of each of several sequences. */
enum { airc_most_tokens = AIRC_CHUNK > AIRC_STEP_TOKENS ? AIRC_CHUNK : AIRC_STEP_TOKENS };
typedef struct airc_pass {
  int32_t size, row_count, run_count;
  int32_t tokens[airc_most_tokens], slots[airc_most_tokens], positions[airc_most_tokens], rows[airc_most_tokens];
  int32_t places[AIRC_RUNS][airc_place_count];
  struct {
    int32_t sequence, count;
  } runs[AIRC_SLOTS];
} airc_pass;

/* Adds `size` tokens of the call's sequence `i`, after the first `done`. */
static void add_run(airc_pass* pass, const model_decoder* decoder, const airc_append* append, int32_t i, int32_t done,
                    int32_t size) {
  const int32_t sequence = append->sequences[i], length = decoder->lengths[sequence];
  if (!append->is_decode) {
    int32_t* const place = pass->places[pass->run_count];
    place[airc_place_sequence] = sequence / MODEL_DP;
    place[airc_place_position] = length + done;
    place[airc_place_length] = length + append->counts[i];
  }
  pass->runs[pass->run_count].sequence = sequence;
  pass->runs[pass->run_count++].count = size;
  for (int32_t token = done; token < done + size; ++token) {
    if (append->counts[i] - token <= append->wanted) pass->rows[pass->row_count++] = pass->size;
    pass->tokens[pass->size] = append->tokens[i][token];
    pass->slots[pass->size] = sequence / MODEL_DP;
    pass->positions[pass->size++] = length + token;
  }
}

static model_status run_pass(model_decoder* decoder, const airc_pass* pass, int is_decode, float* logits) {
  const int replica = pass->runs[0].sequence % MODEL_DP;
  airc_phase phase = {{0}, {NULL}, {NULL}};
  model_status status = MODEL_OK;
  phase.dims[is_decode ? airc_dim_decode_tokens : airc_dim_prefill_tokens] = pass->size;
  phase.dims[airc_dim_prefill_rows] = is_decode ? 0 : pass->row_count;
  phase.inputs[airc_input_prefill_tokens] = phase.inputs[airc_input_decode_tokens] = pass->tokens;
  phase.inputs[airc_input_prefill_place] = pass->places;
  phase.inputs[airc_input_prefill_rows] = pass->rows;
  phase.inputs[airc_input_decode_sequences] = pass->slots;
  phase.inputs[airc_input_decode_positions] = pass->positions;
  phase.outputs[is_decode ? airc_output_decode_logits : airc_output_prefill_logits] = logits;
#ifdef MODEL_KV_POOL
  phase.inputs[airc_input_pages] = decoder->pools[replica].pages_of;
  for (int32_t run = 0, first = 0; status == MODEL_OK && run < pass->run_count; first += pass->runs[run++].count)
    status = claim_pages(decoder, pass->runs[run].sequence, pass->tokens + first, pass->runs[run].count, is_decode);
#endif
  if (status == MODEL_OK && replica == own_replica(decoder)) status = run_phase(decoder, &phase);
#ifdef MODEL_KV_POOL
  for (int32_t run = 0; status == MODEL_OK && run < pass->run_count; ++run)
    publish_pages(decoder, pass->runs[run].sequence, pass->runs[run].count);
#endif
  return status;
}

/* Packs a replica's tokens into passes, but for the first `reused` of each sequence. Its rows of logits go together, at
 * the front. A stage goes on to the next pass as soon as it has sent one. */
static model_status run_passes(model_decoder* decoder, const airc_append* append, const int32_t* reused, int replica,
                               float* logits) {
  int64_t left = 0;
  for (int32_t i = 0; i < append->count; ++i)
    left += append->sequences[i] % MODEL_DP == replica ? append->counts[i] - reused[i] : 0;
  const int32_t room = (int32_t)airc_microbatch(left, MODEL_PP, append->is_decode ? AIRC_STEP_TOKENS : AIRC_CHUNK);
  airc_pass pass;
  memset(&pass, 0, sizeof pass);
  for (int32_t i = 0; i < append->count; ++i) {
    for (int32_t done = reused[i]; append->sequences[i] % MODEL_DP == replica && done < append->counts[i];) {
      const int32_t size = (int32_t)airc_min_i64(append->counts[i] - done, room - pass.size);
      add_run(&pass, decoder, append, i, done, size);
      done += size;
      left -= size;
      if (left > 0 && pass.size < room && (append->is_decode || pass.run_count < AIRC_RUNS)) continue;
      const model_status status = run_pass(decoder, &pass, append->is_decode, logits);
      if (status != MODEL_OK) return status;
      if (pass.row_count > 0) logits += (int64_t)pass.row_count * MODEL_VOCABULARY;
      memset(&pass, 0, sizeof pass);
    }
  }
  return MODEL_OK;
}

static int64_t rows_of(const airc_append* append, int32_t i) { return airc_min_i64(append->counts[i], append->wanted); }

/* Moves this replica's rows to their places, and gets the others'. */
static model_status spread_logits(model_decoder* decoder, const airc_append* append, float* logits) {
  const int64_t row = MODEL_VOCABULARY;
  int64_t all = 0, own = 0;
  model_status status = MODEL_OK;
  for (int32_t i = 0; i < append->count; ++i) {
    all += rows_of(append, i);
    if (append->sequences[i] % MODEL_DP == own_replica(decoder)) own += rows_of(append, i);
  }
  for (int32_t i = append->count; status == MODEL_OK && i-- > 0;) {
    const int64_t rows = rows_of(append, i);
    all -= rows;
    if (append->sequences[i] % MODEL_DP == own_replica(decoder) && (own -= rows) != all)
      memmove(logits + all * row, logits + own * row, (size_t)(rows * row) * sizeof *logits);
    status = share_logits(decoder, append->sequences[i], rows > 0 ? logits + all * row : NULL, rows);
  }
  return status;
}

AIRC_GATE static model_status run_append(model_decoder* decoder, const airc_append* append, float* logits) {
  if (!airc_processor_fits()) return MODEL_ERROR_PROCESSOR;
  int32_t reused[MODEL_MAX_BATCH] = {0};
  model_status status = MODEL_OK;
  if (append->tokens == NULL || append->counts == NULL || (logits == NULL && append->wanted > 0) ||
      !is_batch(append->sequences, append->count))
    return MODEL_ERROR_ARGUMENT;
  for (int32_t i = 0; status == MODEL_OK && i < append->count; ++i) {
    if (append->is_decode && append->counts[i] > MODEL_MAX_STEP) return MODEL_ERROR_ARGUMENT;
    status = check_append(decoder, append->sequences[i], append->tokens[i], append->counts[i], logits);
  }
#ifdef MODEL_KV_POOL
  if (status == MODEL_OK) status = check_context(&decoder->context, own_shard(decoder));
  if (status == MODEL_OK) status = reserve_pages(decoder, append, reused);
#endif
  if (status != MODEL_OK) return status;
  for (int replica = 0; status == MODEL_OK && replica < MODEL_DP; ++replica)
    status = run_passes(decoder, append, reused, replica, logits);
  if (status == MODEL_OK) status = spread_logits(decoder, append, logits);
  for (int32_t i = 0; i < append->count; ++i) finish_append(decoder, append->sequences[i], append->counts[i], status);
  return status;
}

model_status model_prefill(model_decoder* decoder, int32_t sequence, const int32_t* tokens, int32_t count,
                           float* logits) {
  const airc_append append = {&sequence, &tokens, &count, 1, 0, logits != NULL};
  return run_append(decoder, &append, logits);
}

model_status model_prefill_all(model_decoder* decoder, int32_t sequence, const int32_t* tokens, int32_t count,
                               float* logits) {
  const airc_append append = {&sequence, &tokens, &count, 1, 0, INT32_MAX};
  return run_append(decoder, &append, logits);
}

model_status model_prefill_batch(model_decoder* decoder, const int32_t* sequences, const int32_t* const* prompts,
                                 const int32_t* counts, int32_t count, float* logits) {
  const airc_append append = {sequences, prompts, counts, count, 0, 1};
  return run_append(decoder, &append, logits);
}

model_status model_decode_many(model_decoder* decoder, const int32_t* sequences, const int32_t* const* tokens,
                               const int32_t* counts, int32_t count, float* logits) {
  const airc_append append = {sequences, tokens, counts, count, 1, INT32_MAX};
  return run_append(decoder, &append, logits);
}

AIRC_GATE model_status model_decode(model_decoder* decoder, const int32_t* sequences, const int32_t* tokens,
                                    int32_t count, float* logits) {
  if (!airc_processor_fits()) return MODEL_ERROR_PROCESSOR;
  const int32_t* each[MODEL_MAX_BATCH];
  int32_t ones[MODEL_MAX_BATCH];
  if (tokens == NULL || count < 1 || count > MODEL_MAX_BATCH) return MODEL_ERROR_ARGUMENT;
  for (int32_t i = 0; i < count; ++i) each[i] = tokens + i, ones[i] = 1;
  return model_decode_many(decoder, sequences, each, ones, count, logits);
}

model_status model_reset(model_decoder* decoder, int32_t sequence) {
  if (decoder == NULL || sequence < 0 || sequence >= MODEL_MAX_BATCH) return MODEL_ERROR_ARGUMENT;
  decoder->lengths[sequence] = 0;
#ifdef MODEL_KV_POOL
  trim_pages(pool_of(decoder, sequence), sequence / MODEL_DP, 0);
#endif
  return MODEL_OK;
}
