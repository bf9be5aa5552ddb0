/* What model_backward needs to know of one run. Zero it before its first use. Its members are private. */
typedef struct model_tape {
  uint64_t stamp[2];
  int64_t header[8];
  int64_t sizes[MODEL_TAPE_SIZES];
  int section;
} model_tape;

typedef enum model_function {
  MODEL_FUNCTION_RUN = 0,
  MODEL_FUNCTION_BACKWARD = 1,
  MODEL_FUNCTION_JACOBIAN = 2,
  MODEL_FUNCTION_TRAIN_STEP = 3
} model_function;

/* Calls any function that the model has. `tensors` has MODEL_TENSOR_COUNT pointers, numbered as for model_tensor. Those
 * that the function does not take may be null. */
model_status model_call(const model_context* context, model_function function, void* const* tensors);
