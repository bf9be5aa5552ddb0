/* Exchanges over NCCL, queued on the run's stream. MPI only introduces the ranks to each other. */
#include <nccl.h>

#define AIRC_TRY_NCCL(links, call) AIRC_TRY_FOR(links, airc_noted(call), ncclSuccess)
#define AIRC_ALONG(links, axis) (ncclComm_t)(links)->devices[axis], (cudaStream_t)(links)->stream

AIRC_HOST_FN ncclResult_t airc_noted(ncclResult_t result) {
  if (result != ncclSuccess) airc_library_failure() = ncclGetErrorString(result);
  return result;
}

/* Waits for the stream. After a fault in the network NCCL's kernels never end, and only polling tells of it. */
AIRC_HOST_FN bool airc_finish_exchanges(model_links* links) {
  for (cudaError_t state = cudaErrorNotReady; state == cudaErrorNotReady && !links->has_failed;) {
    state = cudaStreamQuery((cudaStream_t)links->stream);
    links->has_failed |= state != cudaSuccess && state != cudaErrorNotReady;
    for (int axis = 0; axis < 4; ++axis) {
      ncclResult_t fault = ncclSuccess;
      if (links->devices[axis] == NULL) continue;
      AIRC_TRY_NCCL(links, ncclCommGetAsyncError((ncclComm_t)links->devices[axis], &fault));
      AIRC_TRY_NCCL(links, fault);
    }
  }
  return !links->has_failed;
}

AIRC_HOST_FN bool airc_open_axis(model_links* links, int axis, int degree) {
  struct {
    ncclUniqueId id;
    int has_failed;
  } offer;
  ncclComm_t communicator = NULL;
  if (degree == 1) return true;
  const int place = airc_place(links, axis);
  memset(&offer, 0, sizeof offer);
  offer.has_failed = place == 0 && airc_noted(ncclGetUniqueId(&offer.id)) != ncclSuccess;
  AIRC_TRY(links, MPI_Bcast(&offer, (int)sizeof offer, MPI_BYTE, 0, links->axes[axis]));
  if (links->has_failed || offer.has_failed ||
      airc_noted(ncclCommInitRank(&communicator, degree, offer.id, place)) != ncclSuccess)
    return false;
  links->devices[axis] = communicator;
  return true;
}

/* After a failure the other ranks may never come, so it does not wait for them. */
AIRC_HOST_FN void airc_close_axes(model_links* links) {
  airc_finish_exchanges(links);
  for (int axis = 0; axis < 4; ++axis) {
    const ncclComm_t communicator = (ncclComm_t)links->devices[axis];
    if (communicator != NULL)
      links->has_failed |= (links->has_failed ? ncclCommAbort : ncclCommDestroy)(communicator) != ncclSuccess;
  }
}

AIRC_HOST_FN void airc_all_reduce(model_links* links, int axis, float* sum, const float* part, int64_t count) {
  AIRC_TRY_NCCL(links, ncclAllReduce(part, sum, (size_t)count, ncclFloat, ncclSum, AIRC_ALONG(links, axis)));
}

/* Each of the `rows` has `total` items of `bytes`, of which this rank brings its cut. NCCL gathers only equal cuts, so
 * unequal ones are broadcast. All go as one group, which NCCL launches together. */
AIRC_HOST_FN void airc_all_gather(model_links* links, int axis, void* whole, const void* part, int parts, int64_t rows,
                                  int64_t total, int64_t unit, int64_t bytes) {
  const int place = airc_place(links, axis);
  const int64_t own = (airc_cut(total, parts, unit, place + 1) - airc_cut(total, parts, unit, place)) * bytes;
  AIRC_TRY_NCCL(links, ncclGroupStart());
  if (links->has_failed) return;
  for (int64_t row = 0; row < rows; ++row) {
    const char* const from = (const char*)part + row * own;
    char* const to = (char*)whole + row * total * bytes;
    if (total % (parts * unit) == 0) {
      AIRC_TRY_NCCL(links, ncclAllGather(from, to, (size_t)own, ncclChar, AIRC_ALONG(links, axis)));
      continue;
    }
    for (int root = 0; root < parts; ++root) {
      const int64_t start = airc_cut(total, parts, unit, root) * bytes;
      const size_t size = (size_t)(airc_cut(total, parts, unit, root + 1) * bytes - start);
      if (size == 0) continue;
      AIRC_TRY_NCCL(links, ncclBroadcast(root == place ? from : to + start, to + start, size, ncclChar, root,
                                         AIRC_ALONG(links, axis)));
    }
  }
  links->has_failed |= airc_noted(ncclGroupEnd()) != ncclSuccess;
}

/* Of floats or routes, which have one size. Only the first rank has a `from`. */
AIRC_HOST_FN void airc_scatter(model_links* links, int axis, void* to, const void* from, int64_t count) {
  AIRC_TRY_NCCL(links,
                ncclBroadcast(from != NULL ? from : to, to, (size_t)count, ncclFloat, 0, AIRC_ALONG(links, axis)));
}

/* Only the first rank gets the sum. */
AIRC_HOST_FN void airc_gather(model_links* links, int axis, float* sum, const float* part, int64_t count) {
  AIRC_TRY_NCCL(links, ncclReduce(part, sum, (size_t)count, ncclFloat, ncclSum, 0, AIRC_ALONG(links, axis)));
}

/* NCCL needs its sizes on the host, and the routes are on the device. So all the rows travel. */
AIRC_HOST_FN void airc_scatter_routed(model_links* links, int axis, float* to, const float* from, const int32_t*,
                                      int64_t rows, int64_t width, int64_t, int64_t, int) {
  airc_scatter(links, axis, to, from, rows * width);
}

AIRC_HOST_FN void airc_gather_routed(model_links* links, int axis, float* sum, const float* part, const int32_t*,
                                     int64_t rows, int64_t width, int64_t, int64_t, int) {
  airc_gather(links, axis, sum, part, rows * width);
}

AIRC_HOST_FN void airc_send(model_links* links, int axis, const float* from, int64_t count) {
  const int next = airc_place(links, axis) + 1;
  AIRC_TRY_NCCL(links, ncclSend(from, (size_t)count, ncclFloat, next, AIRC_ALONG(links, axis)));
}

AIRC_HOST_FN void airc_recv(model_links* links, int axis, float* to, int64_t count) {
  const int previous = airc_place(links, axis) - 1;
  AIRC_TRY_NCCL(links, ncclRecv(to, (size_t)count, ncclFloat, previous, AIRC_ALONG(links, axis)));
}
