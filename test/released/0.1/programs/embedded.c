/* A user of release 0.1's interface, for the lookup model with `--dim rows=2 --embed-weights`. */
#include "check.h"
#include "net.h"

#ifndef NET_EMBEDS_WEIGHTS
#error "the weights are embedded"
#endif

static _Alignas(64) char workspace[NET_WORKSPACE_SIZE(1) + 1];

int main(void) {
  SIGNATURE(net_weights, const void*, void);
  const net_context context = {.workspace = workspace, .workspace_size = NET_WORKSPACE_SIZE(1), .threads = 1};
  const int64_t ids[] = {3, 0};
  float y[4];
  CHECK(net_workspace_size(NULL, 1) == NET_WORKSPACE_SIZE(1));
  CHECK(net_verify_weights(net_weights(), NET_WEIGHTS_SIZE) == NET_OK);
  CHECK(net_run(&context, ids, y) == NET_OK && y[0] == 13 && y[1] == -1 && y[2] == 1 && y[3] == -1);
  puts("ok");
}
