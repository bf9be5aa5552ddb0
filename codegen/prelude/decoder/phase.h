/* On a CPU, a phase uses the caller's arrays where they lie. */
#define AIRC_STAGING_BYTES 0

static model_status run_phase(model_decoder* decoder, const airc_phase* phase) {
  model_context context = decoder->context;
  context.dims = phase->dims;
  context.links = links_of(decoder);
  return model_run_tensors(&context, phase->inputs, phase->outputs);
}

AIRC_FN int copy_in_cache(const model_decoder* decoder, int64_t to, int64_t from, int64_t bytes) {
  char* const cache = (char*)decoder->context.cache;
  return memcpy(cache + to, cache + from, (size_t)bytes), 1;
}
