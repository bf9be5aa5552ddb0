// NCCL over MPI. A transfer holds up its own stream but no other. As in NCCL, the transfers of one communicator run in
// the order of the calls whatever their streams, and a send ends only once its receive has begun.
#include <fcntl.h>
#include <mpi.h>
#include <nccl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstring>
#include <utility>

#include "../runtime/memory.h"
#include "../runtime/stream.h"

struct ncclComm {
  MPI_Comm mpi;
  int ranks;
  int rank;
  stand_in::POINT last_call;
  ncclResult_t fault = ncclSuccess;
  bool is_aborted = false;
};

namespace stand_in {
namespace {

constexpr int CREATION_TAG = 32000;  // Open MPI does not keep this apart from the tags of the program's messages.

enum class KIND { ALL_REDUCE, REDUCE, BROADCAST, ALL_GATHER, SEND, RECEIVE };

bool Is_time_for_fault() {
  static long transfers = 0;
  const char* setting = std::getenv("CUDA_STAND_IN_FAULT");
  return setting && ++transfers == std::atol(setting);
}

// MPI works on copies, since device memory may be closed again before a transfer ends.
struct TRANSFER {
  KIND kind;
  const void* from;
  void* to;
  size_t count;
  ncclDataType_t type;
  int peer;  // Or the root.
  ncclComm_t comm;
  std::vector<char> sent = {};
  std::vector<char> received = {};
  MPI_Request request = MPI_REQUEST_NULL;
  bool is_done = false;

  size_t Bytes() const { return count * (type == ncclFloat ? 4 : 1); }

  size_t Bytes_read() const {
    return kind == KIND::RECEIVE || (kind == KIND::BROADCAST && comm->rank != peer) ? 0 : Bytes();
  }

  size_t Bytes_written() const {
    if (kind == KIND::SEND || (kind == KIND::REDUCE && comm->rank != peer)) return 0;
    return kind == KIND::ALL_GATHER ? Bytes() * comm->ranks : Bytes();
  }

  void Begin() {
    sent.assign(static_cast<const char*>(from), static_cast<const char*>(from) + Bytes_read());
    received.resize(Bytes_written());
    const MPI_Datatype element = type == ncclFloat ? MPI_FLOAT : MPI_UNSIGNED_CHAR;
    const int n = static_cast<int>(count);
    char* in = sent.data();
    char* out = received.data();
    switch (kind) {
      case KIND::ALL_REDUCE: MPI_Iallreduce(in, out, n, element, MPI_SUM, comm->mpi, &request); break;
      case KIND::REDUCE: MPI_Ireduce(in, out, n, element, MPI_SUM, peer, comm->mpi, &request); break;
      case KIND::BROADCAST:
        std::copy(sent.begin(), sent.end(), out);
        MPI_Ibcast(out, n, element, peer, comm->mpi, &request);
        break;
      case KIND::ALL_GATHER: MPI_Iallgather(in, n, element, out, n, element, comm->mpi, &request); break;
      case KIND::SEND: MPI_Issend(in, n, element, peer, 0, comm->mpi, &request); break;
      case KIND::RECEIVE: MPI_Irecv(out, n, element, peer, 0, comm->mpi, &request); break;
    }
  }

  bool Poll() {
    if (is_done || comm->is_aborted) return true;
    if (request == MPI_REQUEST_NULL && comm->fault == ncclSuccess && Is_time_for_fault()) comm->fault = ncclRemoteError;
    if (comm->fault != ncclSuccess && Host_is_blocked()) Fatal("the host waits for a transfer that will never end");
    if (comm->fault != ncclSuccess) return false;
    if (request == MPI_REQUEST_NULL) Begin();
    int ended = 0;
    MPI_Status status;
    MPI_Test(&request, &ended, &status);
    if (!ended) return false;
    if (kind == KIND::RECEIVE) {
      int bytes = 0;
      MPI_Get_count(&status, MPI_BYTE, &bytes);
      if (size_t(bytes) != Bytes()) Fatal("ncclRecv expects %zu bytes, but rank %d sent %d", Bytes(), peer, bytes);
    }
    std::copy(received.begin(), received.end(), static_cast<char*>(to));
    is_done = true;
    return true;
  }
};

auto& live_comms = Immortal<HANDLES<ncclComm>>();

// The calls since the outermost ncclGroupStart, which all go on at once.
struct GROUP {
  int depth = 0;
  STREAM* stream = nullptr;
  std::vector<TRANSFER> transfers;
};
thread_local GROUP group;

void Queue_group() {
  std::vector<TRANSFER> transfers = std::exchange(group.transfers, {});
  if (transfers.empty()) return;
  std::vector<POINT> after;
  for (const TRANSFER& transfer : transfers) {
    if (transfer.comm->last_call.capture == group.stream->capture) after.push_back(transfer.comm->last_call);
  }
  const auto poll_all = [transfers]() mutable {
    bool all_done = true;
    for (TRANSFER& transfer : transfers) all_done &= transfer.Poll();
    return all_done;
  };
  const POINT point = group.stream->Append(poll_all, after);
  for (const TRANSFER& transfer : transfers) transfer.comm->last_call = point;
}

template <class BODY>
ncclResult_t Nccl_call(const char* name, BODY body) {
  CALL call(name);
  return call.Finish(call.Forced_error() ? ncclUnhandledCudaError : body(call));
}

ncclResult_t Transfer_call(const char* name, cudaStream_t handle, const TRANSFER& transfer) {
  return Nccl_call(name, [&](CALL& call) {
    STREAM* stream = Find_stream(call, handle);
    call.Note("bytes", transfer.Bytes());
    if (!stream || (stream->capture && stream->capture->is_invalid)) return ncclUnhandledCudaError;
    if (!live_comms.Has(transfer.comm) || transfer.peer < 0 || transfer.peer >= transfer.comm->ranks) {
      return ncclInvalidArgument;
    }
    if (transfer.Bytes() > INT_MAX) Fatal("transfers of more than 2 GB are not supported");
    if (transfer.Bytes_read() && !Is_device(transfer.from, transfer.Bytes_read())) return ncclInvalidArgument;
    if (transfer.Bytes_written() && !Is_device(transfer.to, transfer.Bytes_written())) return ncclInvalidArgument;
    if (!group.transfers.empty() && group.stream != stream) Fatal("an NCCL group on several streams is not supported");
    group.stream = stream;
    if (transfer.count != 0) group.transfers.push_back(transfer);
    if (group.depth == 0) Queue_group();
    return ncclSuccess;
  });
}

// The members know only the id, whose maker need not be one of them, so they sign in to shared memory of that name.
std::vector<int> World_ranks_of_members(const ncclUniqueId& id, int ranks, int rank) {
  const int file = shm_open(id.internal, O_RDWR | O_CREAT, 0600);
  int world_rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
  const int signature = world_rank + 1;  // Slots that nobody has written read as 0.
  if (file < 0 || pwrite(file, &signature, sizeof(int), rank * sizeof(int)) < 0) Fatal("cannot write %s", id.internal);
  std::vector<int> members(ranks);
  while (pread(file, members.data(), ranks * sizeof(int), 0) < 0 || std::count(members.begin(), members.end(), 0)) {
    // A member may still be waiting for a message that only this process's MPI can push along.
    int found = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, CREATION_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    usleep(200);
  }
  close(file);
  if (rank == 0) shm_unlink(id.internal);
  for (int& member : members) member--;
  return members;
}

MPI_Comm Communicator_of(const std::vector<int>& members) {
  MPI_Group world, chosen;
  MPI_Comm comm;
  MPI_Comm_group(MPI_COMM_WORLD, &world);
  MPI_Group_incl(world, static_cast<int>(members.size()), members.data(), &chosen);
  MPI_Comm_create_group(MPI_COMM_WORLD, chosen, CREATION_TAG, &comm);
  MPI_Group_free(&chosen);
  MPI_Group_free(&world);
  return comm;
}

constexpr char ID_PREFIX[] = "/cuda-stand-in-";

}  // namespace
}  // namespace stand_in

using namespace stand_in;

const char* ncclGetErrorString(ncclResult_t result) {
  switch (result) {
    case ncclSuccess: return "no error";
    case ncclUnhandledCudaError: return "unhandled cuda error";
    case ncclSystemError: return "unhandled system error";
    case ncclInvalidArgument: return "invalid argument";
    case ncclInvalidUsage: return "invalid usage";
    case ncclRemoteError: return "remote process exited or there was a network error";
  }
  return "unknown result code";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return Nccl_call(__func__, [&](CALL&) {
    static int made = 0;
    const long long now = std::chrono::steady_clock::now().time_since_epoch().count();
    *id = {};
    std::snprintf(id->internal, sizeof id->internal, "%s%d-%d-%lld", ID_PREFIX, getpid(), made++, now);
    return ncclSuccess;
  });
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank) {
  return Nccl_call(__func__, [&](CALL& call) {
    if (rank < 0 || rank >= ranks || std::strncmp(id.internal, ID_PREFIX, std::strlen(ID_PREFIX)) != 0) {
      return ncclInvalidArgument;
    }
    if (Refuse_during_capture()) return ncclUnhandledCudaError;
    call.Note("ranks", ranks);
    *comm = live_comms.Create();
    **comm = {Communicator_of(World_ranks_of_members(id, ranks, rank)), ranks, rank, {}};
    return ncclSuccess;
  });
}

// It waits for nobody, so queued work may still name the communicator, which therefore stays.
ncclResult_t ncclCommAbort(ncclComm_t comm) {
  return Nccl_call(__func__, [&](CALL&) {
    if (!live_comms.Has(comm)) return comm ? ncclInvalidArgument : ncclSuccess;
    comm->is_aborted = true;
    return ncclSuccess;
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* error) {
  return Nccl_call(__func__, [&](CALL&) {
    if (!live_comms.Has(comm)) return ncclInvalidArgument;
    *error = comm->fault;
    return ncclSuccess;
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  return Nccl_call(__func__, [&](CALL&) {
    if (!comm) return ncclSuccess;
    if (!live_comms.Has(comm)) return ncclInvalidArgument;
    if (Refuse_during_capture()) return ncclUnhandledCudaError;
    Run_everything();
    int finalized = 0;
    MPI_Finalized(&finalized);
    if (!finalized) MPI_Comm_free(&comm->mpi);
    live_comms.Destroy(comm);
    return ncclSuccess;
  });
}

ncclResult_t ncclCommCount(ncclComm_t comm, int* ranks) {
  return Nccl_call(__func__, [&](CALL&) {
    if (!live_comms.Has(comm)) return ncclInvalidArgument;
    *ranks = comm->ranks;
    return ncclSuccess;
  });
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
  return Nccl_call(__func__, [&](CALL&) {
    if (!live_comms.Has(comm)) return ncclInvalidArgument;
    *rank = comm->rank;
    return ncclSuccess;
  });
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t, ncclComm_t comm,
                           cudaStream_t stream) {
  return Transfer_call(__func__, stream, {KIND::ALL_REDUCE, from, to, count, type, 0, comm});
}

ncclResult_t ncclReduce(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t, int root,
                        ncclComm_t comm, cudaStream_t stream) {
  return Transfer_call(__func__, stream, {KIND::REDUCE, from, to, count, type, root, comm});
}

ncclResult_t ncclBroadcast(const void* from, void* to, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                           cudaStream_t stream) {
  return Transfer_call(__func__, stream, {KIND::BROADCAST, from, to, count, type, root, comm});
}

ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
  return Transfer_call(__func__, stream, {KIND::ALL_GATHER, from, to, count, type, 0, comm});
}

ncclResult_t ncclSend(const void* from, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return Transfer_call(__func__, stream, {KIND::SEND, from, nullptr, count, type, peer, comm});
}

ncclResult_t ncclRecv(void* to, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream) {
  return Transfer_call(__func__, stream, {KIND::RECEIVE, nullptr, to, count, type, peer, comm});
}

ncclResult_t ncclGroupStart() {
  return Nccl_call(__func__, [](CALL&) {
    group.depth++;
    return ncclSuccess;
  });
}

// Ends the group even when it is made to fail, as it does when it fails in NCCL.
ncclResult_t ncclGroupEnd() {
  CALL call(__func__);
  const bool fails = call.Forced_error() != cudaSuccess;
  if (group.depth == 0) return call.Finish(ncclInvalidUsage);
  if (fails) group.transfers.clear();
  if (--group.depth == 0) Queue_group();
  return call.Finish(fails ? ncclUnhandledCudaError : ncclSuccess);
}
