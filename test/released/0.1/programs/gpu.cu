// A user of release 0.1's interface, for the lookup model with `--dim rows=2 --target cuda`.
#include <cuda_runtime.h>

#include "check.h"
#include "net.h"

static_assert(NET_TARGET_CUDA == 1 && NET_STREAM_COUNT >= 1 && NET_EVENT_COUNT >= 1, "");

static void* on_device(const void* bytes, size_t size) {
  void* copy = nullptr;
  CHECK(cudaMalloc(&copy, size) == cudaSuccess);
  if (bytes) CHECK(cudaMemcpy(copy, bytes, size, cudaMemcpyHostToDevice) == cudaSuccess);
  return copy;
}

int main() {
  SIGNATURE(net_open_queues, net_status, net_queues*);
  SIGNATURE(net_close_queues, net_status, net_queues*);
  SIGNATURE(net_wait, net_status, const net_context*);

  net_queues queues;
  cudaStream_t stream;
  CHECK(net_open_queues(&queues) == NET_OK &&
        cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess && !queues.blas);
  CHECK(sizeof queues.streams == NET_STREAM_COUNT * sizeof(void*));
  CHECK(sizeof queues.events == NET_EVENT_COUNT * sizeof(void*));
  net_context context = {};
  context.weights = on_device(read_file("net.weights", NET_WEIGHTS_SIZE), NET_WEIGHTS_SIZE);
  context.weights_size = NET_WEIGHTS_SIZE;
  context.workspace_size = NET_WORKSPACE_SIZE(1);
  context.workspace = on_device(nullptr, context.workspace_size);
  context.threads = 1;
  context.stream = stream;
  context.queues = &queues;

  const int64_t ids[] = {3, 0};
  float y[4];
  float* result = static_cast<float*>(on_device(nullptr, sizeof y));
  CHECK(net_tensor(0)->memory == NET_MEMORY_DEVICE);
  CHECK(net_run(&context, static_cast<int64_t*>(on_device(ids, sizeof ids)), result) == NET_OK);
  CHECK(net_wait(&context) == NET_OK && cudaMemcpy(y, result, sizeof y, cudaMemcpyDeviceToHost) == cudaSuccess);
  CHECK(y[0] == 13 && y[1] == -1 && y[2] == 1 && y[3] == -1 && net_close_queues(&queues) == NET_OK);
  puts("ok");
}
