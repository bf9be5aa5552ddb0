/* The functions that differentiation adds. Each runs some sections of the launches, one after another. */
enum { section_run, section_backward, section_jacobian, section_loss, section_update, section_start };

#ifndef MODEL_TARGET_CUDA
AIRC_FN int fetch(const model_context* context, void* to, const void* from, int64_t bytes) {
  return (void)context, memcpy(to, from, (size_t)bytes), 1;
}
#endif

/* The launches find the section, and the sizes that the run has measured, in the context's tape. */
static model_status run_section(const model_context* context, model_tape* tape, int section, const void* const* inputs,
                                void* const* outputs) {
  model_context complete = *context;
  complete.dims = tape->sizes;
  complete.tape = tape;
  tape->section = section;
  model_status status = execute(&complete, inputs, outputs);
#ifdef MODEL_TARGET_CUDA
  if (status == MODEL_OK) status = model_wait(&complete);
#endif
  return status;
}

/* The training state opens with a magic word, a version and the hash of its layout. It then has the number of steps and
 * the last loss, by which a tape tells that the weights have changed. */
static model_status read_header(const model_context* context, int64_t* header) {
#ifdef MODEL_HAS_TRAIN_STEP
  if (!fetch(context, header, context->cache, 8 * sizeof *header)) return MODEL_ERROR_DEVICE;
  const int is_own = memcmp(header, training_header, sizeof training_header) == 0;
  return is_own || (header[0] | header[1] | header[2]) == 0 ? MODEL_OK : MODEL_ERROR_CACHE;
#else
  return (void)context, (void)header, MODEL_OK;
#endif
}

/* The workspace bears the stamp of the tape whose saved values it holds, or zeros. */
static model_status write_stamp(const model_context* context, const uint64_t* stamp) {
#ifdef MODEL_HAS_BACKWARD
  return fetch(context, (char*)context->workspace + AIRC_STAMP_OFFSET, stamp, 2 * sizeof *stamp) ? MODEL_OK
                                                                                                 : MODEL_ERROR_DEVICE;
#else
  return (void)context, (void)stamp, MODEL_OK;
#endif
}

static model_status run_forward(const model_context* context, model_tape* tape, const int64_t* dims,
                                const void* const* inputs, void* const* outputs) {
  const uint64_t none[2] = {0, 0};
  tape->stamp[0] = 0;
  memset(tape->sizes, 0, sizeof tape->sizes);
  memcpy(tape->sizes, dims, sizeof(all_dims));
  AIRC_PASS_ON(write_stamp(context, none));
  AIRC_PASS_ON(read_header(context, tape->header));
#ifdef MODEL_HAS_TRAIN_STEP
  if (tape->header[0] == 0) {
    AIRC_PASS_ON(run_section(context, tape, section_start, inputs, outputs));
    AIRC_PASS_ON(read_header(context, tape->header));
  }
#endif
  return run_section(context, tape, section_run, inputs, outputs);
}

static model_status run_and_record(const model_context* context, const int64_t* dims, const void* const* inputs,
                                   void* const* outputs) {
  model_tape spare;
  model_tape* const tape = context->tape != NULL ? (model_tape*)context->tape : &spare;
  AIRC_PASS_ON(run_forward(context, tape, dims, inputs, outputs));
  if (tape == &spare) return MODEL_OK;
  tape->stamp[0] = (uintptr_t)tape;
  ++tape->stamp[1];
  return write_stamp(context, tape->stamp);
}

static model_status check_added_tensors(model_function function, const int64_t* dims, void* const* tensors) {
  int count = 0;
  for (int i = MODEL_INPUT_COUNT + MODEL_OUTPUT_COUNT; i < MODEL_TENSOR_COUNT; ++i) {
    if (tensor_functions[i] != (int)function) continue;
    if (!is_usable(i, dims, tensors[i])) return MODEL_ERROR_ARGUMENT;
    ++count;
  }
  return count > 0 ? MODEL_OK : MODEL_ERROR_ARGUMENT;
}

#ifdef MODEL_HAS_BACKWARD
static model_status run_backward(const model_context* context, void* const* tensors) {
  uint64_t stamp[2];
  if (context->tape == NULL) return MODEL_ERROR_ARGUMENT;
  model_tape tape = *(const model_tape*)context->tape;
  const model_tape* const recorded = (const model_tape*)context->tape;
  AIRC_PASS_ON(check_context(context, 0));
  if (tape.stamp[0] == 0) return MODEL_ERROR_STALE;
  AIRC_PASS_ON(check_workspace(context, tape.sizes));
  AIRC_PASS_ON(check_added_tensors(MODEL_FUNCTION_BACKWARD, tape.sizes, tensors));
  AIRC_PASS_ON(read_header(context, tape.header));
  if (!fetch(context, stamp, (char*)context->workspace + AIRC_STAMP_OFFSET, sizeof stamp)) return MODEL_ERROR_DEVICE;
  if (memcmp(stamp, tape.stamp, sizeof stamp) != 0 || memcmp(tape.header, recorded->header, sizeof tape.header) != 0)
    return MODEL_ERROR_STALE;
  return run_section(context, &tape, section_backward, NULL, tensors + MODEL_INPUT_COUNT);
}
#endif

AIRC_GATE model_status model_call(const model_context* context, model_function function, void* const* tensors) {
  if (!airc_processor_fits()) return MODEL_ERROR_PROCESSOR;
  if (context == NULL || tensors == NULL) return MODEL_ERROR_ARGUMENT;
  const void* const* const inputs = (const void* const*)tensors;
  void* const* const outputs = tensors + MODEL_INPUT_COUNT;
  if (function == MODEL_FUNCTION_RUN) return model_run_tensors(context, inputs, outputs);
#ifdef MODEL_HAS_BACKWARD
  if (function == MODEL_FUNCTION_BACKWARD) return run_backward(context, tensors);
#endif
  all_dims dims = {0};
  model_tape tape;
  AIRC_PASS_ON(check_run(context, inputs, outputs, dims));
  AIRC_PASS_ON(check_added_tensors(function, dims, tensors));
  AIRC_PASS_ON(run_forward(context, &tape, dims, inputs, outputs));
  if (function == MODEL_FUNCTION_JACOBIAN) return run_section(context, &tape, section_jacobian, inputs, outputs);
  AIRC_PASS_ON(run_section(context, &tape, section_loss, inputs, outputs));
  return run_section(context, &tape, section_update, inputs, outputs);
}
