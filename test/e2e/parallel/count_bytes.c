/* Through MPI's profiling interface, counts what a whole job sends from point to point, and what it broadcasts or
 * reduces. The first rank prints both as it ends. */
#include <mpi.h>
#include <stdio.h>

static long sent, shared;

static long bytes(int count, MPI_Datatype type) {
  int size;
  MPI_Type_size(type, &size);
  return (long)count * size;
}

static int is_root(int root, MPI_Comm group) {
  int rank;
  MPI_Comm_rank(group, &rank);
  return rank == root;
}

int MPI_Ssend(const void* from, int count, MPI_Datatype type, int peer, int tag, MPI_Comm group) {
  sent += bytes(count, type);
  return PMPI_Ssend(from, count, type, peer, tag, group);
}

int MPI_Bcast(void* data, int count, MPI_Datatype type, int root, MPI_Comm group) {
  shared += is_root(root, group) * bytes(count, type);
  return PMPI_Bcast(data, count, type, root, group);
}

int MPI_Reduce(const void* from, void* to, int count, MPI_Datatype type, MPI_Op op, int root, MPI_Comm group) {
  shared += is_root(root, group) * bytes(count, type);
  return PMPI_Reduce(from, to, count, type, op, root, group);
}

int MPI_Finalize(void) {
  long own[] = {sent, shared}, all[2];
  PMPI_Reduce(own, all, 2, MPI_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
  if (is_root(0, MPI_COMM_WORLD)) fprintf(stderr, "sent %ld shared %ld\n", all[0], all[1]);
  return PMPI_Finalize();
}
