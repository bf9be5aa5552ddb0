/* On a GPU, the weights, the workspace and the cache are in device memory, and so is each tensor unless model_tensor
 * says otherwise. All start at multiples of 16 bytes, as cudaMalloc's do. The context's threads should be 1.
 *
 * A run only queues its work behind what the context's stream holds, so it can be captured into a graph. */

/* What lets a run's independent branches overlap, and the handle for cuBLAS. One run at a time may use it. */
typedef struct model_queues {
  void* streams[MODEL_STREAM_COUNT]; /* cudaStream_t; the context's own takes the place of the first */
  void* events[MODEL_EVENT_COUNT];   /* cudaEvent_t */
  void* blas;                        /* cublasHandle_t, if MODEL_USES_CUBLAS */
  void* blas_workspace;              /* 32 MiB of device memory for it */
} model_queues;

/* Creates them on the current device. After a failure there is nothing to close. */
model_status model_open_queues(model_queues* queues);
model_status model_close_queues(model_queues* queues);

/* Waits for the context's stream, and tells how the latest run with this context went. Only this reports
 * MODEL_ERROR_INDEX. */
model_status model_wait(const model_context* context);

/* After MODEL_ERROR_DEVICE or MODEL_ERROR_COMMUNICATION: the cause in the words of CUDA, cuBLAS or NCCL, or null if
 * they give none. It is the calling thread's latest, and is given once. */
const char* model_device_error(void);
