/* A user of release 0.1's interface, for the lookup model with `--dim rows=1:8 --profile`. */
#include "check.h"
#include "net.h"

_Static_assert(NET_OK == 0 && NET_ERROR_ARGUMENT == 1 && NET_ERROR_WEIGHTS == 2 && NET_ERROR_CHECKSUM == 3, "");
_Static_assert(NET_ERROR_DIMENSION == 4 && NET_ERROR_WORKSPACE == 5 && NET_ERROR_INDEX == 6, "");
_Static_assert(NET_ERROR_DEVICE == 7 && NET_ERROR_STALE == 8 && NET_ERROR_CACHE == 9 && NET_ERROR_CONTEXT == 10, "");
_Static_assert(NET_ERROR_COMMUNICATION == 11 && NET_ERROR_NO_GPU == 12 && NET_ERROR_PROCESSOR == 13, "");
_Static_assert(NET_ERROR_BOUND == 14 && NET_MEMORY_HOST == 0 && NET_MEMORY_PINNED == 1 && NET_MEMORY_DEVICE == 2, "");
_Static_assert(NET_INPUT_COUNT == 1 && NET_OUTPUT_COUNT == 1 && NET_DIM_COUNT == 1 && NET_DIM_ROWS == 0, "");
_Static_assert(NET_MAX_RANK == 2 && NET_MAX_THREADS == 1024 && NET_CACHE_SIZE == 0, "");

/* Later releases may add members only at the end. */
struct released_context {
  const void* weights;
  size_t weights_size;
  void* workspace;
  size_t workspace_size;
  const int64_t* dims;
  int threads;
  void* stream;
  void (*on_launch)(void* user, int launch);
  void* user;
  void* cache;
  size_t cache_size;
  void* links;
  const void* queues;
  int64_t* output_shapes;
};
#define SAME(field)                                                                                              \
  _Static_assert(                                                                                                \
      offsetof(net_context, field) == offsetof(struct released_context, field) &&                                \
          _Generic(((net_context*)0)->field, __typeof__(((struct released_context*)0)->field) : 1, default : 0), \
      #field)
SAME(weights);
SAME(weights_size);
SAME(workspace);
SAME(workspace_size);
SAME(dims);
SAME(threads);
SAME(stream);
SAME(on_launch);
SAME(user);
SAME(cache);
SAME(cache_size);
SAME(links);
SAME(queues);
SAME(output_shapes);

static void count_launch(void* user, int launch) { CHECK(launch == (*(int*)user)++); }

int main(void) {
  SIGNATURE(net_run, net_status, const net_context*, const int64_t*, float*);
  SIGNATURE(net_run_tensors, net_status, const net_context*, const void* const*, void* const*);
  SIGNATURE(net_workspace_size, size_t, const int64_t*, int);
  SIGNATURE(net_check_weights, net_status, const void*, size_t);
  SIGNATURE(net_verify_weights, net_status, const void*, size_t);
  SIGNATURE(net_tensor, const net_tensor_info*, int);
  SIGNATURE(net_dim, const net_dim_info*, int);
  SIGNATURE(net_shape, net_status, int, const int64_t*, int64_t*);
  SIGNATURE(net_strides, net_status, int, const int64_t*, int64_t*, int64_t*);
  SIGNATURE(net_launch_label, const char*, int);
  SIGNATURE(net_status_message, const char*, net_status);

  int64_t dims[NET_DIM_COUNT] = {2}, ids[2] = {3, 0}, shapes[NET_OUTPUT_COUNT][NET_MAX_RANK];
  unsigned char* weights = read_file("net.weights", NET_WEIGHTS_SIZE);
  int launches = 0;
  net_context context = {0};
  context.weights = weights;
  context.weights_size = NET_WEIGHTS_SIZE;
  context.dims = dims;
  context.threads = 2;
  context.workspace_size = net_workspace_size(dims, 2);
  context.workspace = malloc(context.workspace_size + 1);
  context.on_launch = count_launch;
  context.user = &launches;
  context.output_shapes = shapes[0];

  float y[4];
  CHECK(net_run(&context, ids, y) == NET_OK && y[0] == 13 && y[1] == -1 && y[2] == 1 && y[3] == -1);
  CHECK(launches == NET_LAUNCH_COUNT + 1 && shapes[0][0] == 2 && shapes[0][1] == 2);
  CHECK(net_launch_label(0) && !net_launch_label(NET_LAUNCH_COUNT));
  context.on_launch = NULL;
  const void* inputs[] = {ids};
  void* outputs[] = {y};
  ids[0] = 1;
  CHECK(net_run_tensors(&context, inputs, outputs) == NET_OK && y[0] == 5);

  const net_tensor_info* tensor = net_tensor(1);
  const net_memory memory = tensor->memory;
  CHECK(!strcmp(tensor->name, "y") && !strcmp(tensor->dtype, "f32") && tensor->element_size == 4);
  CHECK(tensor->rank == 2 && memory == NET_MEMORY_HOST && !net_tensor(2));
  const net_dim_info* dim = net_dim(NET_DIM_ROWS);
  CHECK(!strcmp(dim->name, "rows") && dim->min == 1 && dim->max == 8 && !dim->input && !dim->axis && !net_dim(1));
  int64_t shape[2], strides[2], offset = -1;
  CHECK(net_shape(1, dims, shape) == NET_OK && shape[0] == 2 && shape[1] == 2);
  CHECK(net_strides(1, dims, strides, &offset) == NET_OK && strides[0] == 2 && strides[1] == 1 && offset == 0);
  for (int status = NET_OK; status <= NET_ERROR_BOUND; ++status) CHECK(*net_status_message((net_status)status));

  ids[0] = 4;
  CHECK(net_run(&context, ids, y) == NET_ERROR_INDEX && net_run(NULL, ids, y) == NET_ERROR_ARGUMENT);
  if (context.workspace_size > 0) {
    --context.workspace_size;
    CHECK(net_run(&context, ids, y) == NET_ERROR_WORKSPACE);
  }
  dims[0] = 9;
  CHECK(net_run(&context, ids, y) == NET_ERROR_DIMENSION && net_workspace_size(dims, 1) == SIZE_MAX);
  CHECK(net_verify_weights(weights, NET_WEIGHTS_SIZE) == NET_OK);
  weights[NET_WEIGHTS_SIZE - 1] ^= 1;
  CHECK(net_check_weights(weights, NET_WEIGHTS_SIZE) == NET_OK);
  CHECK(net_verify_weights(weights, NET_WEIGHTS_SIZE) == NET_ERROR_CHECKSUM);
  CHECK(net_check_weights(weights, NET_WEIGHTS_SIZE - 1) == NET_ERROR_WEIGHTS);
  puts("ok");
}
