static model_status device_failure(void) {
  int count = 0;
  return cudaGetDeviceCount(&count) != cudaSuccess || count == 0 ? MODEL_ERROR_NO_GPU : MODEL_ERROR_DEVICE;
}

static bool choose_device(void) {
#ifdef MODEL_CUDA_DEVICE
  return cudaSetDevice(MODEL_CUDA_DEVICE) == cudaSuccess;
#else
  return true;
#endif
}

static bool fetch(const model_context* context, void* to, const void* from, int64_t bytes) {
  return airc_fetch(to, from, bytes, (cudaStream_t)context->stream);
}

/* It has to wait for the device, so a run does not call it. */
AIRC_HOST_FN model_status check_loaded_weights(const model_context* context, int shard) {
  unsigned char header[AIRC_WEIGHTS_HEADER_SIZE];
  if (!fetch(context, header, context->weights, sizeof header)) return device_failure();
  return has_weights_of(header, context->weights_size, shard) ? MODEL_OK : MODEL_ERROR_WEIGHTS;
}

/* The first bytes of the workspace hold the flag for a bad index, and the blocks' counters. */
static model_status execute(const model_context* context, const void* const* inputs, void* const* outputs) {
  const airc_queues queues(context);
  int* const flag = AIRC_FLAG_BYTES == 0 ? NULL : (int*)context->workspace;
#ifdef MODEL_USES_CUBLAS
  if (queues.given == NULL || queues.given->blas == NULL) return MODEL_ERROR_ARGUMENT;
#endif
#if defined(MODEL_SHARDS) && MODEL_SHARDS > 1
  ((model_links*)context->links)->stream = queues.streams[0];
#endif
  if (!choose_device() || (flag != NULL && cudaMemsetAsync(flag, 0, AIRC_FLAG_BYTES, queues.streams[0]) != cudaSuccess))
    return device_failure();
  const model_status status = run_launches(context, inputs, outputs, flag, queues);
  if (queues.failure != NULL) airc_library_failure() = queues.failure;
  return status == MODEL_ERROR_DEVICE ? device_failure() : status;
}

/* A shared library has a CUDA runtime of its own, so its caller's cudaGetLastError would know nothing. */
const char* model_device_error(void) {
  const cudaError_t error = cudaGetLastError();
  const char* const failure = airc_library_failure();
  airc_library_failure() = NULL;
  return failure != NULL || error == cudaSuccess ? failure : cudaGetErrorString(error);
}

model_status model_wait(const model_context* context) {
  int failed = 0;
  if (context == NULL || (AIRC_FLAG_BYTES != 0 && context->workspace == NULL)) return MODEL_ERROR_ARGUMENT;
  if (!fetch(context, &failed, context->workspace, AIRC_FLAG_BYTES == 0 ? 0 : sizeof failed)) return device_failure();
  return failed ? MODEL_ERROR_INDEX : MODEL_OK;
}

model_status model_open_queues(model_queues* queues) {
  if (queues == NULL) return MODEL_ERROR_ARGUMENT;
  memset(queues, 0, sizeof *queues);
  bool is_open = choose_device();
  for (int i = 1; is_open && i < MODEL_STREAM_COUNT; ++i) {
    cudaStream_t stream = NULL;
    is_open = cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess;
    if (is_open) queues->streams[i] = stream;
  }
  for (int i = 0; is_open && i < MODEL_EVENT_COUNT; ++i) {
    cudaEvent_t event = NULL;
    is_open = cudaEventCreateWithFlags(&event, cudaEventDisableTiming) == cudaSuccess;
    if (is_open) queues->events[i] = event;
  }
#ifdef MODEL_USES_CUBLAS
  if (is_open) {
    cublasHandle_t handle = NULL;
    cublasStatus_t status = cublasCreate(&handle);
    if (status == CUBLAS_STATUS_SUCCESS) queues->blas = handle;
    /* Otherwise it may add the parts of a long sum in the result's 16 bits. */
    if (status == CUBLAS_STATUS_SUCCESS)
      status = cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
    if (status != CUBLAS_STATUS_SUCCESS) airc_library_failure() = cublasGetStatusString(status);
    is_open = status == CUBLAS_STATUS_SUCCESS &&
              cudaMalloc(&queues->blas_workspace, AIRC_BLAS_WORKSPACE_BYTES) == cudaSuccess;
  }
#endif
  if (is_open) return MODEL_OK;
  model_close_queues(queues);
  return device_failure();
}

model_status model_close_queues(model_queues* queues) {
  bool is_closed = true;
  if (queues == NULL) return MODEL_ERROR_ARGUMENT;
  for (int i = 1; i < MODEL_STREAM_COUNT; ++i)
    is_closed &= queues->streams[i] == NULL || cudaStreamDestroy((cudaStream_t)queues->streams[i]) == cudaSuccess;
  for (int i = 0; i < MODEL_EVENT_COUNT; ++i)
    is_closed &= queues->events[i] == NULL || cudaEventDestroy((cudaEvent_t)queues->events[i]) == cudaSuccess;
#ifdef MODEL_USES_CUBLAS
  is_closed &= queues->blas == NULL || cublasDestroy((cublasHandle_t)queues->blas) == CUBLAS_STATUS_SUCCESS;
  is_closed &= queues->blas_workspace == NULL || cudaFree(queues->blas_workspace) == cudaSuccess;
#endif
  memset(queues, 0, sizeof *queues);
  return is_closed ? MODEL_OK : MODEL_ERROR_DEVICE;
}
