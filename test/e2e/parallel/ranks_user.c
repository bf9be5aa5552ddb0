/* A user of the library for --pp 2 --dp 2, on all ranks of the world but the first. The last prints two new tokens for
 * each of three prompts. */
#include <stdio.h>
#include <stdlib.h>

#include "net.h"

#define EXPECT(condition) \
  if (!(condition)) fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)

static void load(net_context* context, const char* folder, int rank) {
  char path[4096];
  snprintf(path, sizeof path, "%s/net.%d.weights", folder, rank % NET_SHARDS);
  FILE* file = fopen(path, "rb");
  void* weights = malloc(net_shard_weights_size(rank));
  EXPECT(file && weights);
  free((void*)context->weights);
  context->weights_size = fread(weights, 1, net_shard_weights_size(rank), file);
  context->weights = weights;
  fclose(file);
}

static void run(MPI_Comm team, const char* folder) {
  static net_decoder decoder;
  static float logits[3][NET_VOCABULARY];
  const int32_t first[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19}, second[] = {4},
                third[] = {3, 9, 8};
  const int32_t* const prompts[] = {second, third};
  const int32_t sequences[] = {3, 0, 1}, counts[] = {1, 3}, outside = NET_VOCABULARY;
  int32_t tokens[3];
  net_sampler greedy = {0};
  int rank;
  MPI_Comm_rank(team, &rank);
  decoder.context.threads = 1;
  decoder.context.workspace_size = net_decoder_workspace_size(1);
  decoder.context.workspace = malloc(decoder.context.workspace_size);
  decoder.context.cache_size = net_shard_cache_size(rank);
  decoder.context.cache = malloc(decoder.context.cache_size);

  /* One rank has its neighbour's shard, and all are told. */
  load(&decoder.context, folder, rank == 2 ? 3 : rank);
  EXPECT(net_connect(&decoder, team) == NET_ERROR_WEIGHTS);
  load(&decoder.context, folder, rank);
  EXPECT(net_connect(&decoder, MPI_COMM_SELF) == NET_ERROR_COMMUNICATION);
  EXPECT(net_prefill(&decoder, 0, first, 1, NULL) == NET_ERROR_COMMUNICATION);
  EXPECT(net_connect(&decoder, team) == NET_OK);

  EXPECT(net_prefill(&decoder, 3, first, 10, NULL) == NET_OK);
  EXPECT(net_prefill(&decoder, 3, &outside, 1, logits[0]) == NET_ERROR_INDEX);
  EXPECT(net_prefill(&decoder, 3, first + 10, 9, logits[0]) == NET_OK);
  EXPECT(net_prefill_batch(&decoder, sequences + 1, prompts, counts, 2, logits[1]) == NET_OK);
  for (int i = 0; i < 3; ++i) tokens[i] = net_sample(&greedy, logits[i]);
  EXPECT(net_decode(&decoder, sequences, tokens, 3, logits[0]) == NET_OK);
  for (int i = 0; i < 3 && rank == NET_RANKS - 1; ++i) printf("%d,%d\n", tokens[i], net_sample(&greedy, logits[i]));
  EXPECT(net_disconnect(&decoder) == NET_OK);
}

int main(int argc, char** argv) {
  int rank;
  MPI_Comm team;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_split(MPI_COMM_WORLD, rank == 0 ? MPI_UNDEFINED : 0, -rank, &team);
  if (rank != 0) run(team, argv[1]);
  return MPI_Finalize();
}
