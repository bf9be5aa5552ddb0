/* Under mpirun, with limits.c: measures one rank alone, all ranks together and the link between them, and prints JSON.
 */
#define _DEFAULT_SOURCE /* for madvise */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

double airc_multiply_add(int threads);
void airc_read(const void* data, size_t bytes, int threads);

enum { TRIALS = 9, HUGE_PAGE = 1 << 21, SMALL = 8, LARGE = 1 << 18, REPEATS = 20, STAGGER = 1093 * 256 };

static int rank, ranks;
static char* data;
static size_t size;

static int compare(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

/* Each of these returns how much it has done. */
static double compute(void) { return airc_multiply_add(1); }
/* In huge pages, streams that are a power of two apart fight over the same cache sets. */
static double stream(void) { return airc_read(data, size - STAGGER, 1), (double)(size - STAGGER); }
static double swap(int bytes) {
  for (int i = 0; i < REPEATS && rank < 2; ++i) {
    MPI_Sendrecv(data, bytes, MPI_BYTE, 1 - rank, 0, data + LARGE, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
  }
  return REPEATS;
}
static double swap_small(void) { return swap(SMALL); }
static double swap_large(void) { return swap(LARGE) * LARGE; }

/* The median rate of the slowest rank, with `active` ranks at work. A plan is for a usual run, not the best. */
static double rate(double (*work)(void), int active) {
  double rates[TRIALS];
  for (int trial = 0; trial < TRIALS; ++trial) {
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime(), done = rank < active ? work() : 0;
    rates[trial] = rank < active ? done / (MPI_Wtime() - start) : 1e30;
  }
  MPI_Allreduce(MPI_IN_PLACE, rates, TRIALS, MPI_DOUBLE, MPI_MIN, MPI_COMM_WORLD);
  qsort(rates, TRIALS, sizeof *rates, compare);
  return rates[TRIALS / 2];
}

int main(int argc, char** argv) {
  void* memory = NULL;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  /* Far more than any cache holds, from the pages that a decoder's program asks for. */
  size = (size_t)HUGE_PAGE * (size_t)(rank == 0 || ranks <= 8 ? 256 : 64);
  if (ranks < 2 || posix_memalign(&memory, HUGE_PAGE, size)) return 1;
#ifdef MADV_HUGEPAGE
  madvise(memory, size, MADV_HUGEPAGE);
#endif
  data = (char*)memset(memory, 0, size);

  const double flops = rate(compute, 1), bytes = rate(stream, 1);
  const double all_flops = ranks * rate(compute, ranks), all_bytes = ranks * rate(stream, ranks);
  const double latency = 1 / rate(swap_small, 2), link = rate(swap_large, 2);
  if (rank == 0) {
    printf(
        "{\"device\": {\"flops_per_s\": %g, \"bytes_per_s\": %g}, \"node\": {\"flops_per_s\": %g, \"bytes_per_s\": "
        "%g}, "
        "\"link\": {\"latency_s\": %g, \"bytes_per_s\": %g}}\n",
        flops, bytes, all_flops, all_bytes, latency, link);
  }
  free(memory);
  return MPI_Finalize();
}
