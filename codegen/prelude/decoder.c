/* The decoder's interface. It checks all that it is given before it runs a phase. */
static model_status check_append(const model_decoder* decoder, int32_t sequence, const int32_t* tokens, int32_t count) {
  if (decoder == NULL || tokens == NULL || count < 1 || sequence < 0 || sequence >= MODEL_MAX_BATCH)
    return MODEL_ERROR_ARGUMENT;
  if (decoder->lengths[sequence] < 0) return MODEL_ERROR_ARGUMENT;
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

size_t model_decoder_workspace_size(int threads) {
  const int64_t prefill[] = {AIRC_CHUNK, AIRC_CHUNK, 0}, decode[] = {0, 0, MODEL_MAX_BATCH};
  const size_t a = model_workspace_size(prefill, threads), b = model_workspace_size(decode, threads);
  return a > b ? a : b;
}

/* The last `wanted` tokens get logits. */
static model_status run_prefill(model_decoder* decoder, int32_t sequence, const int32_t* tokens, int32_t count,
                                int32_t wanted, float* logits) {
  model_status status =
      (uintptr_t)logits % sizeof *logits ? MODEL_ERROR_ARGUMENT : check_append(decoder, sequence, tokens, count);
  for (int32_t done = 0; status == MODEL_OK && done < count; done += AIRC_CHUNK) {
    const int32_t size = count - done < AIRC_CHUNK ? count - done : AIRC_CHUNK, unwanted = count - wanted - done;
    const int32_t first_row = unwanted < 0 ? 0 : unwanted < size ? unwanted : size;
    const int32_t place[] = {sequence, decoder->lengths[sequence] + done, decoder->lengths[sequence] + count};
    const int64_t dims[] = {size, size - first_row, 0};
    const void* const inputs[] = {tokens + done, place, chunk_rows + first_row, NULL, NULL, NULL};
    void* const outputs[] = {logits, NULL};
    model_context context = decoder->context;
    context.dims = dims;
    status = model_run_tensors(&context, inputs, outputs);
    if (dims[1] > 0) logits += dims[1] * MODEL_VOCABULARY;
  }
  if (status == MODEL_OK) decoder->lengths[sequence] += count;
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

model_status model_decode(model_decoder* decoder, const int32_t* sequences, const int32_t* tokens, int32_t count,
                          float* logits) {
  const int32_t no_place[] = {0, 0, 0};
  int32_t positions[MODEL_MAX_BATCH];
  unsigned char is_listed[MODEL_MAX_BATCH] = {0};
  if (sequences == NULL || tokens == NULL || count < 1 || count > MODEL_MAX_BATCH) return MODEL_ERROR_ARGUMENT;
  for (int32_t i = 0; i < count; ++i) {
    const model_status status = check_append(decoder, sequences[i], tokens + i, 1);
    if (status != MODEL_OK) return status;
    if (is_listed[sequences[i]]++) return MODEL_ERROR_ARGUMENT;
    positions[i] = decoder->lengths[sequences[i]];
  }
  const int64_t dims[] = {0, 0, count};
  const void* const inputs[] = {NULL, no_place, NULL, tokens, sequences, positions};
  void* const outputs[] = {NULL, logits};
  model_context context = decoder->context;
  context.dims = dims;
  const model_status status = model_run_tensors(&context, inputs, outputs);
  for (int32_t i = 0; status == MODEL_OK && i < count; ++i) ++decoder->lengths[sequences[i]];
  return status;
}

model_status model_reset(model_decoder* decoder, int32_t sequence) {
  if (decoder == NULL || sequence < 0 || sequence >= MODEL_MAX_BATCH) return MODEL_ERROR_ARGUMENT;
  decoder->lengths[sequence] = 0;
  return MODEL_OK;
}

int32_t model_sample(model_sampler* sampler, float* logits) {
  if (sampler == NULL || logits == NULL) return -1;
  return airc_sample(logits, MODEL_VOCABULARY, sampler->temperature, sampler->top_k, sampler->top_p, &sampler->seed);
}

int model_is_end_token(int32_t token) {
  for (const int32_t* end = end_tokens; *end >= 0; ++end) {
    if (*end == token) return 1;
  }
  return 0;
}
