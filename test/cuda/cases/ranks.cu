// Known answers for the stand-in's NCCL, on three ranks.
#include <mpi.h>
#include <nccl.h>

#include "expect.h"

// Rank 0 makes every id, even for a communicator that it is not in.
static ncclComm_t Join(int first, int ranks, int world_rank) {
  ncclUniqueId id;
  if (world_rank == 0) EXPECT_OK(ncclGetUniqueId(&id));
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  ncclComm_t comm = nullptr;
  const int rank = world_rank - first;
  if (rank >= 0 && rank < ranks) EXPECT_OK(ncclCommInitRank(&comm, ranks, id, rank));
  return comm;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  EXPECT_OK(cudaSetDevice(rank));
  const ncclComm_t all = Join(0, 3, rank);
  const ncclComm_t alone = Join(0, 1, rank);
  const ncclComm_t pair = Join(1, 2, rank);
  int number = 0;
  EXPECT(ncclCommUserRank(all, &number) == ncclSuccess && number == rank);
  EXPECT(ncclCommCount(all, &number) == ncclSuccess && number == 3);

  float host[9] = {rank + 1.0f};
  float* device = nullptr;
  cudaStream_t stream;
  EXPECT_OK(cudaMalloc(&device, sizeof host));
  EXPECT_OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  EXPECT_OK(cudaMemcpyAsync(device, host, sizeof host, cudaMemcpyHostToDevice, stream));
  EXPECT(ncclAllReduce(host, host, 1, ncclFloat, ncclSum, all, stream) == ncclInvalidArgument);

  cudaGraph_t graph;
  cudaGraphExec_t exec;
  EXPECT_OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  EXPECT_OK(ncclAllReduce(device, device + 1, 1, ncclFloat, ncclSum, all, stream));
  EXPECT_OK(ncclAllGather(device, device + 2, 4, ncclChar, all, stream));
  EXPECT_OK(ncclBroadcast(device, device + 5, 4, ncclUint8, 2, all, stream));
  EXPECT_OK(ncclReduce(device, device + 6, 1, ncclFloat, ncclSum, 1, all, stream));
  EXPECT_OK(ncclAllReduce(device, device + 7, 1, ncclFloat, ncclSum, pair ? pair : alone, stream));
  // Outside a group, a ring of sends would never end.
  EXPECT_OK(ncclGroupStart());
  EXPECT_OK(ncclSend(device, 1, ncclFloat, (rank + 1) % 3, all, stream));
  EXPECT_OK(ncclRecv(device + 8, 1, ncclFloat, (rank + 2) % 3, all, stream));
  EXPECT_OK(ncclGroupEnd());
  EXPECT_OK(cudaStreamEndCapture(stream, &graph));
  EXPECT_OK(cudaGraphInstantiate(&exec, graph, 0));
  for (int run = 0; run < 2; run++) EXPECT_OK(cudaGraphLaunch(exec, stream));
  EXPECT_OK(cudaMemcpyAsync(host, device, sizeof host, cudaMemcpyDeviceToHost, stream));
  EXPECT_OK(cudaStreamSynchronize(stream));

  const float expected[3][9] = {{1, 6, 1, 2, 3, 3, 0, 1, 3}, {2, 6, 1, 2, 3, 3, 6, 5, 1}, {3, 6, 1, 2, 3, 3, 0, 5, 2}};
  for (int i = 0; i < 9; i++) EXPECT(host[i] == expected[rank][i]);
  EXPECT_OK(cudaGraphExecDestroy(exec));
  EXPECT_OK(ncclCommDestroy(pair ? pair : alone));
  EXPECT_OK(ncclCommDestroy(all));
  MPI_Finalize();
}
