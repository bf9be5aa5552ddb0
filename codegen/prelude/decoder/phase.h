/* On a CPU, a phase uses the caller's arrays where they lie. */
#define AIRC_STAGING_BYTES 0

static model_status run_phase(model_decoder* decoder, const airc_phase* phase) {
  model_context context = decoder->context;
  context.dims = phase->dims;
  context.links = links_of(decoder);
  return model_run_tensors(&context, phase->inputs, phase->outputs);
}
