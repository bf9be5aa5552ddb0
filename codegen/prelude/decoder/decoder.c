/* The decoder's interface. It checks all that it is given before it runs a phase. */
static model_status check_append(const model_decoder* decoder, int32_t sequence, const int32_t* tokens, int32_t count,
                                 const float* logits) {
  if (decoder == NULL || tokens == NULL || count < 1 || sequence < 0 || sequence >= MODEL_MAX_BATCH)
    return MODEL_ERROR_ARGUMENT;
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

static int is_batch(const int32_t* sequences, int32_t count, const float* logits) {
  unsigned char is_listed[MODEL_MAX_BATCH] = {0};
  if (sequences == NULL || logits == NULL || count < 1 || count > MODEL_MAX_BATCH) return 0;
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

/* This rank's part. The last `wanted` tokens get logits. A stage goes on to the next chunk as soon as it has sent one.
 */
static model_status run_chunks(model_decoder* decoder, int32_t sequence, const int32_t* tokens, int32_t count,
                               int32_t wanted, float* logits) {
  const int32_t chunk = (int32_t)airc_microbatch(count, MODEL_PP, AIRC_CHUNK);
  model_status status = MODEL_OK;
  if (sequence % MODEL_DP != own_replica(decoder)) return MODEL_OK;
  for (int32_t done = 0; status == MODEL_OK && done < count; done += chunk) {
    const int32_t size = count - done < chunk ? count - done : chunk, unwanted = count - wanted - done;
    const int32_t first_row = unwanted < 0 ? 0 : unwanted < size ? unwanted : size;
    int32_t place[airc_place_count];
    airc_phase phase = {{0}, {NULL}, {NULL}};
    place[airc_place_sequence] = sequence / MODEL_DP;
    place[airc_place_position] = decoder->lengths[sequence] + done;
    place[airc_place_length] = decoder->lengths[sequence] + count;
    phase.dims[airc_dim_prefill_tokens] = size;
    phase.dims[airc_dim_prefill_rows] = size - first_row;
    phase.inputs[airc_input_prefill_tokens] = tokens + done;
    phase.inputs[airc_input_prefill_place] = place;
    phase.inputs[airc_input_prefill_rows] = chunk_rows + first_row;
    phase.outputs[airc_output_prefill_logits] = logits;
    status = run_phase(decoder, &phase);
    if (size > first_row) logits += (int64_t)(size - first_row) * MODEL_VOCABULARY;
  }
  return status;
}

AIRC_GATE static model_status run_prefill(model_decoder* decoder, int32_t sequence, const int32_t* tokens,
                                          int32_t count, int32_t wanted, float* logits) {
  if (!airc_processor_fits()) return MODEL_ERROR_PROCESSOR;
  model_status status = check_append(decoder, sequence, tokens, count, logits);
  if (status != MODEL_OK) return status;
  status = run_chunks(decoder, sequence, tokens, count, wanted, logits);
  if (status == MODEL_OK) status = share_logits(decoder, sequence, logits, wanted);
  finish_append(decoder, sequence, count, status);
  return status;
}

model_status model_prefill(model_decoder* decoder, int32_t sequence, const int32_t* tokens, int32_t count,
                           float* logits) {
  return run_prefill(decoder, sequence, tokens, count, logits != NULL, logits);
}

model_status model_prefill_all(model_decoder* decoder, int32_t sequence, const int32_t* tokens, int32_t count,
                               float* logits) {
  return logits == NULL ? MODEL_ERROR_ARGUMENT : run_prefill(decoder, sequence, tokens, count, count, logits);
}

AIRC_GATE model_status model_prefill_batch(model_decoder* decoder, const int32_t* sequences,
                                           const int32_t* const* prompts, const int32_t* counts, int32_t count,
                                           float* logits) {
  if (!airc_processor_fits()) return MODEL_ERROR_PROCESSOR;
  const int64_t row = MODEL_VOCABULARY;
  model_status status = MODEL_OK;
  if (prompts == NULL || counts == NULL || !is_batch(sequences, count, logits)) return MODEL_ERROR_ARGUMENT;
  for (int32_t i = 0; status == MODEL_OK && i < count; ++i)
    status = check_append(decoder, sequences[i], prompts[i], counts[i], logits);
  if (status != MODEL_OK) return status;
  for (int32_t i = 0; status == MODEL_OK && i < count; ++i)
    status = run_chunks(decoder, sequences[i], prompts[i], counts[i], 1, logits + i * row);
  for (int32_t i = 0; status == MODEL_OK && i < count; ++i)
    status = share_logits(decoder, sequences[i], logits + i * row, 1);
  for (int32_t i = 0; i < count; ++i) finish_append(decoder, sequences[i], counts[i], status);
  return status;
}

AIRC_GATE model_status model_decode(model_decoder* decoder, const int32_t* sequences, const int32_t* tokens,
                                    int32_t count, float* logits) {
  if (!airc_processor_fits()) return MODEL_ERROR_PROCESSOR;
  const int64_t row = MODEL_VOCABULARY;
  const int32_t no_place[airc_place_count] = {0};
  int32_t own_rows[AIRC_SLOTS], own_tokens[AIRC_SLOTS], slots[AIRC_SLOTS], positions[AIRC_SLOTS], own = 0;
  model_status status = MODEL_OK;
  if (tokens == NULL || !is_batch(sequences, count, logits)) return MODEL_ERROR_ARGUMENT;
  for (int32_t i = 0; i < count; ++i) {
    status = check_append(decoder, sequences[i], tokens + i, 1, logits);
    if (status != MODEL_OK) return status;
    if (sequences[i] % MODEL_DP != own_replica(decoder)) continue;
    own_rows[own] = i;
    own_tokens[own] = tokens[i];
    slots[own] = sequences[i] / MODEL_DP;
    positions[own++] = decoder->lengths[sequences[i]];
  }
  const int32_t piece = (int32_t)airc_microbatch(own, MODEL_PP, AIRC_SLOTS);
  for (int32_t done = 0; status == MODEL_OK && done < own; done += piece) {
    airc_phase phase = {{0}, {NULL}, {NULL}};
    phase.dims[airc_dim_decode_tokens] = own - done < piece ? own - done : piece;
    phase.inputs[airc_input_prefill_place] = no_place; /* only an empty tensor may be null */
    phase.inputs[airc_input_decode_tokens] = own_tokens + done;
    phase.inputs[airc_input_decode_sequences] = slots + done;
    phase.inputs[airc_input_decode_positions] = positions + done;
    phase.outputs[airc_output_decode_logits] = logits + done * row;
    status = run_phase(decoder, &phase);
  }
  /* A replica's rows were written together, at the front. */
  while (status == MODEL_OK && own-- > 0 && own_rows[own] != own)
    memcpy(logits + own_rows[own] * row, logits + own * row, (size_t)row * sizeof *logits);
  for (int32_t i = 0; status == MODEL_OK && i < count; ++i)
    status = share_logits(decoder, sequences[i], logits + i * row, 1);
  for (int32_t i = 0; i < count; ++i) finish_append(decoder, sequences[i], 1, status);
  return status;
}

model_status model_reset(model_decoder* decoder, int32_t sequence) {
  if (decoder == NULL || sequence < 0 || sequence >= MODEL_MAX_BATCH) return MODEL_ERROR_ARGUMENT;
  decoder->lengths[sequence] = 0;
  return MODEL_OK;
}
