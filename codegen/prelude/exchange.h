/* Communication, over MPI. Each call is among the ranks along one axis of the mesh. After a failure, which MPI reports
 * only if the communicator's error handler lets it, the rest do nothing. */
enum { AIRC_TP, AIRC_SP, AIRC_EP, AIRC_PP };

#ifdef AIRC_SYNCHRONOUS_SENDS
#define AIRC_SEND MPI_Ssend
#else
#define AIRC_SEND MPI_Send
#endif

#define AIRC_TRY(links, call) ((void)((links)->has_failed || ((links)->has_failed = (call) != MPI_SUCCESS)))

AIRC_FN int airc_place(model_links* links, int axis) {
  int place = 0;
  AIRC_TRY(links, MPI_Comm_rank(links->axes[axis], &place));
  return place;
}

AIRC_FN void airc_all_reduce(model_links* links, int axis, float* sum, const float* part, int64_t count) {
  AIRC_TRY(links,
           MPI_Allreduce(part == sum ? MPI_IN_PLACE : part, sum, (int)count, MPI_FLOAT, MPI_SUM, links->axes[axis]));
}

/* Each of the `rows` has `total` items of `bytes`, of which this rank brings its cut. */
AIRC_FN void airc_all_gather(model_links* links, int axis, void* whole, const void* part, int parts, int64_t rows,
                             int64_t total, int64_t unit, int64_t bytes) {
  int starts[MODEL_RANKS + 1] = {0}, sizes[MODEL_RANKS] = {0};
  for (int i = 0; i < parts; ++i) {
    starts[i + 1] = (int)(airc_cut(total, parts, unit, i + 1) * bytes);
    sizes[i] = starts[i + 1] - starts[i];
  }
  const int own = sizes[airc_place(links, axis)];
  for (int64_t row = 0; row < rows; ++row) {
    AIRC_TRY(links, MPI_Allgatherv((const char*)part + row * own, own, MPI_BYTE, (char*)whole + row * total * bytes,
                                   sizes, starts, MPI_BYTE, links->axes[axis]));
  }
}

/* Only the first rank has a `from`. */
AIRC_FN void airc_scatter(model_links* links, int axis, float* to, const float* from, int64_t count) {
  if (from != NULL && from != to) memcpy(to, from, (size_t)count * sizeof *to);
  AIRC_TRY(links, MPI_Bcast(to, (int)count, MPI_FLOAT, 0, links->axes[axis]));
}

/* Only the first rank gets the sum. */
AIRC_FN void airc_gather(model_links* links, int axis, float* sum, const float* part, int64_t count) {
  const int is_first = airc_place(links, axis) == 0;
  AIRC_TRY(links, MPI_Reduce(is_first && part == sum ? MPI_IN_PLACE : part, is_first ? sum : NULL, (int)count,
                             MPI_FLOAT, MPI_SUM, 0, links->axes[axis]));
}

AIRC_FN void airc_send(model_links* links, int axis, const float* from, int64_t count) {
  const int next = airc_place(links, axis) + 1;
  AIRC_TRY(links, AIRC_SEND(from, (int)count, MPI_FLOAT, next, 0, links->axes[axis]));
}

AIRC_FN void airc_recv(model_links* links, int axis, float* to, int64_t count) {
  const int previous = airc_place(links, axis) - 1;
  AIRC_TRY(links, MPI_Recv(to, (int)count, MPI_FLOAT, previous, 0, links->axes[axis], MPI_STATUS_IGNORE));
}
