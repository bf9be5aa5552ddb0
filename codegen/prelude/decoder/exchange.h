/* Exchanges over MPI, which reports a failure only if the communicator's error handler lets it. */
#ifdef AIRC_SYNCHRONOUS_SENDS
#define AIRC_SEND MPI_Ssend
#else
#define AIRC_SEND MPI_Send
#endif

/* MPI's communicators are all that these need. */
AIRC_FN int airc_open_axis(model_links* links, int axis, int degree) {
  return (void)links, (void)axis, (void)degree, 1;
}
AIRC_FN void airc_close_axes(model_links* links) { (void)links; }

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
