// A program against the generated interface of a small BERT, `net`. It links a second model, `other`, as well.
#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "net.h"
#include "other.h"

#define EXPECT(condition)                                   \
  if (!(condition)) {                                       \
    fprintf(stderr, "line %d: %s\n", __LINE__, #condition); \
    exit(1);                                                \
  }

namespace {

constexpr int TENSORS = NET_INPUT_COUNT + NET_OUTPUT_COUNT;
constexpr size_t ROOM = 1 << 16;  // For any of the tensors.
constexpr int LENGTH = 9;

cudaStream_t stream;

void* On_device(const void* from, size_t bytes) {
  void* memory = nullptr;
  EXPECT(cudaMalloc(&memory, bytes) == cudaSuccess);
  if (from != nullptr) EXPECT(cudaMemcpyAsync(memory, from, bytes, cudaMemcpyDefault, stream) == cudaSuccess);
  return memory;
}

// Takes the start of the first output, and wipes it.
void Take_result(const net_context& context, void* output, float* result) {
  EXPECT(net_wait(&context) == NET_OK);
  EXPECT(cudaMemcpyAsync(result, output, LENGTH * sizeof(float), cudaMemcpyDefault, stream) == cudaSuccess);
  EXPECT(cudaMemsetAsync(output, 0, ROOM, stream) == cudaSuccess && cudaStreamSynchronize(stream) == cudaSuccess);
}

}  // namespace

int main(int, char** argv) {
  static char weights[NET_WEIGHTS_SIZE];
  static int64_t ones[ROOM / sizeof(int64_t)];
  const int64_t dims[] = {1, LENGTH};
  EXPECT(fread(weights, sizeof weights, 1, fopen(argv[1], "rb")) == 1);
  EXPECT(other_check_weights(weights, sizeof weights) == OTHER_ERROR_WEIGHTS);
  EXPECT(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
  for (int64_t& one : ones) one = 1;
  void* tensors[TENSORS];
  for (void*& tensor : tensors) tensor = On_device(ones, ROOM);
  void** const outputs = tensors + NET_INPUT_COUNT;

  net_context context = {};
  context.weights = On_device(weights, context.weights_size = sizeof weights);
  context.workspace = On_device(nullptr, context.workspace_size = net_workspace_size(dims, 1));
  context.dims = dims;
  context.threads = 1;
  context.stream = stream;
  float alone[LENGTH], replayed[LENGTH];
  EXPECT(net_run_tensors(&context, tensors, outputs) == NET_OK);
  Take_result(context, outputs[0], alone);
  EXPECT(alone[0] != 0 && alone[0] == alone[0]);

  net_queues queues;
  cudaGraph_t graph;
  cudaGraphExec_t ready;
  EXPECT(NET_STREAM_COUNT > 1 && net_open_queues(&queues) == NET_OK);
  context.queues = &queues;
  EXPECT(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal) == cudaSuccess);
  EXPECT(net_run_tensors(&context, tensors, outputs) == NET_OK);
  EXPECT(cudaStreamEndCapture(stream, &graph) == cudaSuccess && cudaGraphInstantiate(&ready, graph, 0) == cudaSuccess);
  for (int replay = 0; replay < 2; ++replay) {
    EXPECT(cudaGraphLaunch(ready, stream) == cudaSuccess);
    Take_result(context, outputs[0], replayed);
    EXPECT(memcmp(alone, replayed, sizeof alone) == 0);
  }

  outputs[0] = static_cast<char*>(outputs[0]) + sizeof(float);
  EXPECT(net_run_tensors(&context, tensors, outputs) == NET_ERROR_ARGUMENT);
  EXPECT(net_close_queues(&queues) == NET_OK && net_device_error() == nullptr);

  context.queues = nullptr;
  EXPECT(cudaStreamDestroy(stream) == cudaSuccess && net_wait(&context) == NET_ERROR_DEVICE);
  EXPECT(strcmp(net_device_error(), "invalid resource handle") == 0 && net_device_error() == nullptr);
  puts("done");
}
