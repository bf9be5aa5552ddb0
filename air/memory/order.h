#pragma once

#include <array>

#include "air/ir/views.h"

namespace air::dag {

// Which launches are sure to have finished before which others start, by their streams and waits. Launches are known by
// their numbers. A phase starts once all before it have finished.
class ORDER {
 public:
  // For each stream, the number below which all its launches have finished.
  using CLOCK = std::array<int64_t, LAUNCH::MAX_STREAMS>;

  ORDER() = default;
  explicit ORDER(const FUNC_SCOPE& dag);

  void Begin_phase() { _first_of_phase = Count(); }
  // Takes the node as the next launch, with this stream and these waits.
  void Add(NODE_PTR launch, int64_t stream, std::span<const int64_t> waits);

  int64_t Count() const { return std::ssize(_launches); }
  int64_t Number(NODE_PTR launch) const { return _numbers[launch.Id()]; }
  NODE_PTR Node(int64_t launch) const { return At(launch).node; }
  int64_t Stream(int64_t launch) const { return At(launch).stream; }
  // The stream's latest launch in this phase whose number is below `end`.
  std::optional<int64_t> Latest(int64_t stream, int64_t end) const;

  // What is known once all of these have finished.
  CLOCK After(std::span<const int64_t> launches) const;
  bool Has_finished(int64_t launch, const CLOCK& clock) const {
    return launch < clock[static_cast<size_t>(Stream(launch))];
  }
  // The earlier launches that may still be running when this one starts.
  NODES Beside(NODE_PTR launch) const;
  // The last launch that may start before this one has finished, or itself.
  NODE_PTR Last_beside(NODE_PTR launch) const;

 private:
  struct ENTRY {
    NODE_PTR node;
    int64_t stream;
    CLOCK start;
  };
  const ENTRY& At(int64_t launch) const { return _launches[static_cast<size_t>(launch)]; }

  std::vector<ENTRY> _launches;
  std::array<std::vector<int64_t>, LAUNCH::MAX_STREAMS> _streams;
  ID_MAP<NODE_ID, int64_t> _numbers;
  int64_t _first_of_phase = 0;
};

// There is one communicator, one scratch memory and one library handle, so their users take turns on stream 0.
bool Needs_first_stream(NODE_PTR launch);

}  // namespace air::dag
