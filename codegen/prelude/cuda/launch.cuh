/* How the host queues work on a GPU. A function here returns whether CUDA took it. */
#define AIRC_HOST_FN static inline __attribute__((unused))

#define AIRC_CHECK(call)                    \
  do {                                      \
    if (!(call)) return MODEL_ERROR_DEVICE; \
  } while (0)

/* The words of cuBLAS or NCCL for this thread's latest failure. Only part 0 uses it. */
AIRC_HOST_FN const char*& airc_library_failure(void) {
  static thread_local const char* failure = NULL;
  return failure;
}

#ifdef AIRC_NVTX
#include <nvtx3/nvToolsExt.h>
struct airc_range {
  explicit airc_range(const char* label) { nvtxRangePushA(label); }
  ~airc_range() { nvtxRangePop(); }
};
#define AIRC_STEP(launch, call) AIRC_CHECK((airc_range(launch_labels[launch]), call))
#else
#define AIRC_STEP(launch, call) AIRC_CHECK(call)
#endif

/* Without the caller's queues every stream is the context's own, and needs no events. */
struct airc_queues {
  explicit airc_queues(const model_context* context) : given((const model_queues*)context->queues) {
    for (int i = 0; i < MODEL_STREAM_COUNT; ++i)
      streams[i] = (cudaStream_t)(given != NULL && i > 0 ? given->streams[i] : context->stream);
  }

  const model_queues* given;
  cudaStream_t streams[MODEL_STREAM_COUNT];
  mutable const char* failure = NULL; /* cuBLAS's words, if it has refused a product */
};

AIRC_HOST_FN bool airc_record(const airc_queues& queues, int stream, int event) {
  return queues.given == NULL ||
         cudaEventRecord((cudaEvent_t)queues.given->events[event], queues.streams[stream]) == cudaSuccess;
}

AIRC_HOST_FN bool airc_wait(const airc_queues& queues, int stream, int event) {
  return queues.given == NULL ||
         cudaStreamWaitEvent(queues.streams[stream], (cudaEvent_t)queues.given->events[event], 0) == cudaSuccess;
}

AIRC_HOST_FN bool airc_copy(void* to, const void* from, int64_t bytes, cudaStream_t stream) {
  return cudaMemcpyAsync(to, from, (size_t)bytes, cudaMemcpyDefault, stream) == cudaSuccess;
}

/* It waits for the stream. */
AIRC_HOST_FN bool airc_fetch(void* to, const void* from, int64_t bytes, cudaStream_t stream) {
  return (bytes == 0 || airc_copy(to, from, bytes, stream)) && cudaStreamSynchronize(stream) == cudaSuccess;
}

/* They follow the flag for a bad index. */
AIRC_HOST_FN unsigned* airc_counters(int* flag) { return (unsigned*)((char*)flag + 64); }

template <typename T>
struct airc_exactly {
  typedef T type;
};

template <typename... parameters>
AIRC_HOST_FN bool airc_launch(void (*kernel)(parameters...), int64_t blocks, unsigned threads, size_t shared_bytes,
                              cudaStream_t stream, typename airc_exactly<parameters>::type... arguments) {
  /* A kernel must be allowed any more than this. */
  const size_t usual_shared_bytes = 48 << 10;
  typedef void function(parameters...); /* CUDA 12.0 cannot deduce it. */
  void* addresses[] = {(void*)&arguments...};
  return blocks <= INT32_MAX &&
         (shared_bytes <= usual_shared_bytes ||
          cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, (int)shared_bytes) ==
              cudaSuccess) &&
         cudaLaunchKernel<function>(kernel, dim3((unsigned)blocks), dim3(threads), addresses, shared_bytes, stream) ==
             cudaSuccess;
}
