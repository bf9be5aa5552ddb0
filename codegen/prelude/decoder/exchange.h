/* Exchanges over MPI, which reports a failure only if the communicator's error handler lets it. */
#ifdef AIRC_SYNCHRONOUS_SENDS
#define AIRC_SEND MPI_Ssend
#else
#define AIRC_SEND MPI_Send
#endif

/* The floats that are staged on the stack at a time. */
#ifndef AIRC_PIECE
#define AIRC_PIECE 16384
#endif

/* MPI's communicators are all that these need. */
AIRC_FN int airc_open_axis(model_links* links, int axis, int degree) {
  return (void)links, (void)axis, (void)degree, 1;
}
AIRC_FN void airc_close_axes(model_links* links) { (void)links; }

/* MPI's order of summation depends on the count and on an element's position, and so a row's sum would on its batch.
 * Here each rank sums a slice, in the order of the ranks. Two terms have only one sum. */
AIRC_FN void airc_all_reduce(model_links* links, int axis, float* sum, const float* part, int64_t count) {
  const MPI_Comm group = links->axes[axis];
  const int place = airc_place(links, axis);
  int ranks = 1;
  AIRC_TRY(links, MPI_Comm_size(group, &ranks));
  if (ranks <= 2) {
    AIRC_TRY(links, MPI_Allreduce(part == sum ? MPI_IN_PLACE : part, sum, (int)count, MPI_FLOAT, MPI_SUM, group));
    return;
  }
  float terms[AIRC_PIECE];
  int starts[MODEL_RANKS], sizes[MODEL_RANKS], term_starts[MODEL_RANKS], term_sizes[MODEL_RANKS];
  for (int64_t at = 0, most = AIRC_PIECE / ranks * ranks; at < count; at += most) {
    const int64_t size = count - at < most ? count - at : most;
    const int own = (int)(airc_cut(size, ranks, 1, place + 1) - airc_cut(size, ranks, 1, place));
    for (int rank = 0; rank < ranks; ++rank) {
      starts[rank] = (int)airc_cut(size, ranks, 1, rank);
      sizes[rank] = (int)airc_cut(size, ranks, 1, rank + 1) - starts[rank];
      term_starts[rank] = rank * own, term_sizes[rank] = own;
    }
    AIRC_TRY(links,
             MPI_Alltoallv(part + at, sizes, starts, MPI_FLOAT, terms, term_sizes, term_starts, MPI_FLOAT, group));
    if (links->has_failed) return;
    for (int rank = 1; rank < ranks; ++rank) {
      for (int i = 0; i < own; ++i) terms[i] += terms[rank * own + i];
    }
    AIRC_TRY(links, MPI_Allgatherv(terms, own, MPI_FLOAT, sum + at, sizes, starts, MPI_FLOAT, group));
  }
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

/* Of floats or routes. Only the first rank has a `from`. */
AIRC_FN void airc_scatter(model_links* links, int axis, void* to, const void* from, int64_t count) {
  if (from != NULL && from != to) memcpy(to, from, (size_t)count * sizeof(int32_t));
  AIRC_TRY(links, MPI_Bcast(to, (int)count, MPI_INT32_T, 0, links->axes[axis]));
}

/* Only the first rank gets the sum. */
AIRC_FN void airc_gather(model_links* links, int axis, float* sum, const float* part, int64_t count) {
  const int is_first = airc_place(links, axis) == 0;
  AIRC_TRY(links, MPI_Reduce(is_first && part == sum ? MPI_IN_PLACE : part, is_first ? sum : NULL, (int)count,
                             MPI_FLOAT, MPI_SUM, 0, links->axes[axis]));
}

/* The rows that have an expert on one rank. They travel as one stream of floats, in messages of AIRC_PIECE. */
typedef struct airc_routed_rows {
  const int32_t* routes;
  int64_t rows, width, routes_per_row, experts, ranks;
} airc_routed_rows;

AIRC_FN int airc_has_expert(const airc_routed_rows* all, int64_t row, int place) {
  const int64_t first = airc_cut(all->experts, all->ranks, 1, place);
  const int64_t end = airc_cut(all->experts, all->ranks, 1, place + 1);
  for (int64_t i = row * all->routes_per_row; i < (row + 1) * all->routes_per_row; ++i) {
    if (all->routes[i] >= first && all->routes[i] < end) return 1;
  }
  return 0;
}

AIRC_FN void airc_send_rows(model_links* links, int axis, int peer, const airc_routed_rows* all, int place,
                            const float* from) {
  float piece[AIRC_PIECE];
  int64_t filled = 0;
  for (int64_t row = 0; row < all->rows; ++row) {
    for (int64_t left = airc_has_expert(all, row, place) ? all->width : 0, size; left > 0; left -= size) {
      size = left < AIRC_PIECE - filled ? left : AIRC_PIECE - filled;
      memcpy(piece + filled, from + (row + 1) * all->width - left, (size_t)size * sizeof *piece);
      filled = (filled + size) % AIRC_PIECE;
      if (filled == 0) AIRC_TRY(links, AIRC_SEND(piece, AIRC_PIECE, MPI_FLOAT, peer, 0, links->axes[axis]));
    }
  }
  if (filled > 0) AIRC_TRY(links, AIRC_SEND(piece, (int)filled, MPI_FLOAT, peer, 0, links->axes[axis]));
}

AIRC_FN void airc_add_received_rows(model_links* links, int axis, int peer, const airc_routed_rows* all, int place,
                                    float* to) {
  float piece[AIRC_PIECE];
  int64_t taken = 0;
  for (int64_t row = 0; row < all->rows; ++row) {
    for (int64_t left = airc_has_expert(all, row, place) ? all->width : 0, size; left > 0; left -= size) {
      if (taken == 0)
        AIRC_TRY(links, MPI_Recv(piece, AIRC_PIECE, MPI_FLOAT, peer, 0, links->axes[axis], MPI_STATUS_IGNORE));
      if (links->has_failed) return;
      size = left < AIRC_PIECE - taken ? left : AIRC_PIECE - taken;
      float* const sum = to + (row + 1) * all->width - left;
      for (int64_t i = 0; i < size; ++i) sum[i] += piece[taken + i];
      taken = (taken + size) % AIRC_PIECE;
    }
  }
}

/* The first rank keeps all the rows. Another has zeros for those that are not its own. */
AIRC_FN void airc_scatter_routed(model_links* links, int axis, float* to, const float* from, const int32_t* routes,
                                 int64_t rows, int64_t width, int64_t routes_per_row, int64_t experts, int ranks) {
  const airc_routed_rows all = {routes, rows, width, routes_per_row, experts, ranks};
  const size_t bytes = (size_t)(rows * width) * sizeof *to;
  if (from == NULL) {
    memset(to, 0, bytes);
    airc_add_received_rows(links, axis, 0, &all, airc_place(links, axis), to);
    return;
  }
  for (int place = 1; place < ranks; ++place) airc_send_rows(links, axis, place, &all, place, from);
  if (from != to) memcpy(to, from, bytes);
}

/* Only the first rank gets the sum, in the order of the ranks. */
AIRC_FN void airc_gather_routed(model_links* links, int axis, float* sum, const float* part, const int32_t* routes,
                                int64_t rows, int64_t width, int64_t routes_per_row, int64_t experts, int ranks) {
  const airc_routed_rows all = {routes, rows, width, routes_per_row, experts, ranks};
  const int own = airc_place(links, axis);
  if (own != 0) {
    airc_send_rows(links, axis, 0, &all, own, part);
    return;
  }
  if (part != sum) memcpy(sum, part, (size_t)(rows * width) * sizeof *sum);
  for (int place = 1; place < ranks; ++place) airc_add_received_rows(links, axis, place, &all, place, sum);
}

AIRC_FN void airc_send(model_links* links, int axis, const float* from, int64_t count) {
  const int next = airc_place(links, axis) + 1;
  AIRC_TRY(links, AIRC_SEND(from, (int)count, MPI_FLOAT, next, 0, links->axes[axis]));
}

AIRC_FN void airc_recv(model_links* links, int axis, float* to, int64_t count) {
  const int previous = airc_place(links, axis) - 1;
  AIRC_TRY(links, MPI_Recv(to, (int)count, MPI_FLOAT, previous, 0, links->axes[axis], MPI_STATUS_IGNORE));
}
