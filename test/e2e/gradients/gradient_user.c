/* Uses a model with --grad x --jacobian x --train, and makes each mistake that the interface must catch. */
#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "net.h"

enum { batch = 3, width = 4, classes = 5 };

int main(void) {
  const int64_t dims[] = {batch};
  net_tape tape = {0}, other_tape = {0};
  net_context context = {0};
  context.dims = dims;
  context.threads = 2;
  context.workspace_size = net_workspace_size(dims, context.threads);
  context.workspace = malloc(context.workspace_size);
  context.cache_size = NET_CACHE_SIZE;
  context.cache = calloc(1, NET_CACHE_SIZE);
  context.tape = &tape;
  net_context other = context;
  other.tape = &other_tape;
  char* const before = malloc(NET_CACHE_SIZE);

  float x[batch * width], y[batch * classes], seed[batch * classes] = {0}, first[batch * width], again[batch * width];
  float jacobian[batch * classes][batch * width], loss = 0, next_loss = 0;
  const float rate = 0.01F;
  int64_t labels[batch] = {4, 0, 2};
  for (int i = 0; i < batch * width; ++i) x[i] = sinf((float)i);
  seed[7] = 1;

  /* A backward pass needs a run, and can be repeated, even once the caller's tensors are gone. */
  assert(net_backward(&context, seed, first) == NET_ERROR_STALE);
  assert(net_jacobian(&context, x, y, jacobian[0]) == NET_OK);
  assert(net_run(&context, x, y) == NET_OK);
  memset(y, 0xff, sizeof y);
  x[4] += 1;
  assert(net_backward(&context, seed, first) == NET_OK);
  assert(net_backward(&context, seed, again) == NET_OK);
  assert(memcmp(first, again, sizeof first) == 0 && first[4] != 0);
  for (int i = 0; i < batch * width; ++i) assert(fabsf(first[i] - jacobian[7][i]) < 1e-6F);
  assert(net_backward(&context, NULL, first) == NET_ERROR_ARGUMENT);

  /* Another run in the same workspace overwrites what was saved, whether or not it has a tape. */
  assert(net_run(&other, x, y) == NET_OK);
  assert(net_backward(&context, seed, first) == NET_ERROR_STALE);
  assert(net_backward(&other, seed, first) == NET_OK);
  context.tape = NULL;
  assert(net_run(&context, x, y) == NET_OK);
  assert(net_backward(&context, seed, first) == NET_ERROR_ARGUMENT);
  assert(net_backward(&other, seed, first) == NET_ERROR_STALE);

  /* A step in another workspace leaves the saved values alone, but changes the weights. */
  context.tape = &tape;
  other.workspace = malloc(other.workspace_size);
  assert(net_run(&context, x, y) == NET_OK && net_run(&other, x, y) == NET_OK);
  assert(net_backward(&context, seed, first) == NET_OK);
  assert(net_train_step(&other, x, labels, &rate, y, &loss) == NET_OK);
  assert(net_backward(&context, seed, first) == NET_ERROR_STALE);

  /* A bad label changes nothing, and a copy of the state goes on as the state does. */
  memcpy(before, context.cache, NET_CACHE_SIZE);
  labels[1] = classes;
  assert(net_train_step(&context, x, labels, &rate, y, &next_loss) == NET_ERROR_INDEX);
  assert(memcmp(before, context.cache, NET_CACHE_SIZE) == 0);
  labels[1] = 0;
  other.cache = before;
  assert(net_train_step(&context, x, labels, &rate, y, &next_loss) == NET_OK && next_loss < loss);
  assert(net_train_step(&other, x, labels, &rate, y, &loss) == NET_OK && next_loss == loss);
  assert(memcmp(before, context.cache, NET_CACHE_SIZE) == 0);

  /* The state of another version or model. */
  for (int byte = 0; byte < 24; byte += 8) {
    before[byte] ^= 2;
    assert(net_train_step(&other, x, labels, &rate, y, &loss) == NET_ERROR_CACHE);
    assert(net_run(&other, x, y) == NET_ERROR_CACHE);
    before[byte] ^= 2;
  }

  free(before);
  free(other.workspace);
  free(context.workspace);
  free(context.cache);
  return 0;
}
