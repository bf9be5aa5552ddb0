#include <cuda_runtime_api.h>
#include <stdlib.h>

struct airc_device {
  cudaStream_t stream;
  model_queues queues;
#ifdef MODEL_LAUNCH_COUNT
  cudaEvent_t events[MODEL_LAUNCH_COUNT + 1];
  int started[MODEL_LAUNCH_COUNT + 1], count; /* the launch after each event of this run */
  double ms[MODEL_LAUNCH_COUNT];
  cudaError_t timing_error;
#endif
};

static const char* airc_reason(cudaError_t error) { return error == cudaSuccess ? NULL : cudaGetErrorString(error); }

const char* airc_open_device(airc_device** device, model_context* context, int place) {
  int count = 0;
  if (cudaGetDeviceCount(&count) != cudaSuccess || count == 0) return model_status_message(MODEL_ERROR_NO_GPU);
  place %= count;
#ifdef MODEL_CUDA_DEVICE
  place = MODEL_CUDA_DEVICE;
#endif
  airc_device* const own = *device = (airc_device*)calloc(1, sizeof *own);
  if (own == NULL) return "there is no memory";
  cudaError_t error = cudaSetDevice(place);
  if (error == cudaSuccess) error = cudaStreamCreateWithFlags(&own->stream, cudaStreamNonBlocking);
#ifdef MODEL_LAUNCH_COUNT
  for (int i = 0; error == cudaSuccess && i <= MODEL_LAUNCH_COUNT; ++i) error = cudaEventCreate(&own->events[i]);
#endif
  if (error != cudaSuccess) return airc_reason(error);
  context->stream = own->stream;
  context->queues = &own->queues;
  const model_status status = model_open_queues(&own->queues);
  return status == MODEL_OK ? NULL : model_status_message(status);
}

const char* airc_close_device(airc_device* device) {
  cudaError_t error = device->stream == NULL ? cudaSuccess : cudaStreamDestroy(device->stream);
#ifdef MODEL_LAUNCH_COUNT
  for (int i = 0; error == cudaSuccess && i <= MODEL_LAUNCH_COUNT && device->events[i] != NULL; ++i)
    error = cudaEventDestroy(device->events[i]);
#endif
  const model_status status = model_close_queues(&device->queues);
  free(device);
  return status == MODEL_OK ? airc_reason(error) : model_status_message(status);
}

const char* airc_allocate(void** memory, size_t bytes, model_memory kind) {
  if (bytes == 0) bytes = 1;
  return airc_reason(kind == MODEL_MEMORY_DEVICE ? cudaMalloc(memory, bytes) : cudaMallocHost(memory, bytes));
}

const char* airc_release(void* memory, model_memory kind) {
  return airc_reason(kind == MODEL_MEMORY_DEVICE ? cudaFree(memory) : cudaFreeHost(memory));
}

const char* airc_transfer(airc_device* device, void* to, const void* from, size_t bytes) {
  const cudaError_t error =
      bytes == 0 ? cudaSuccess : cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, device->stream);
  return airc_reason(error == cudaSuccess ? cudaStreamSynchronize(device->stream) : error);
}

#ifdef MODEL_LAUNCH_COUNT
static cudaError_t airc_read_events(airc_device* device) {
  cudaError_t error = cudaEventSynchronize(device->events[device->count - 1]);
  for (int i = 1; error == cudaSuccess && i < device->count; ++i) {
    float ms = 0;
    error = cudaEventElapsedTime(&ms, device->events[i - 1], device->events[i]);
    device->ms[device->started[i - 1]] += ms;
  }
  return error;
}

static cudaError_t airc_stamp(airc_device* device, int launch, cudaError_t error) {
  if (error == cudaSuccess) error = cudaEventRecord(device->events[device->count], device->stream);
  device->started[device->count++] = launch;
  return error;
}

/* It waits only at the end of a run, or when a repeat has used up the events, so the launches follow each other as
 * closely as they would without it. */
void airc_time_launch(void* user, int launch) {
  airc_device* const device = (airc_device*)user;
  cudaError_t error = airc_stamp(device, launch, device->timing_error);
  if (launch == MODEL_LAUNCH_COUNT || device->count > MODEL_LAUNCH_COUNT) {
    if (error == cudaSuccess) error = airc_read_events(device);
    device->count = 0;
    if (launch != MODEL_LAUNCH_COUNT) error = airc_stamp(device, launch, error);
  }
  device->timing_error = error;
}

const char* airc_add_times(airc_device* device, double* ms) {
  for (int i = 0; i < MODEL_LAUNCH_COUNT; ++i) {
    ms[i] += device->ms[i];
    device->ms[i] = 0;
  }
  return airc_reason(device->timing_error);
}
#endif
