#include "work.h"

#include <sched.h>

#include <algorithm>

#include "call.h"
#include "memory.h"

namespace stand_in {
namespace {

constexpr int DEADLOCK_SECONDS = 300;

// Work whose inputs are done, by stream.
auto& ready_work = Immortal<std::vector<WORK_PTR>>();

bool is_blocked = false;

void Make_ready(const WORK_PTR& work) {
  const auto later = [&](const WORK_PTR& other) { return other->stream > work->stream; };
  ready_work.insert(std::find_if(ready_work.begin(), ready_work.end(), later), work);
}

bool Finish_one(bool reversed) {
  for (size_t turn = 0; turn < ready_work.size(); turn++) {
    const size_t index = reversed ? ready_work.size() - 1 - turn : turn;
    const WORK_PTR work = ready_work[index];
    if (work->action) {
      Set_device_memory_open(true);
      if (!work->action()) continue;
    }
    ready_work.erase(ready_work.begin() + index);
    work->action = nullptr;
    work->is_done = true;
    work->end_time = std::chrono::steady_clock::now();
    for (const WORK_PTR& follower : work->followers) {
      if (--follower->unfinished_inputs == 0) Make_ready(follower);
    }
    work->followers.clear();
    return true;
  }
  return false;
}

template <class CONDITION>
void Run_while(CONDITION condition) {
  const bool reversed = Order_is_reversed();
  is_blocked = true;
  while (condition()) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(DEADLOCK_SECONDS);
    while (!Finish_one(reversed)) {
      if (std::chrono::steady_clock::now() > deadline) Fatal("no other rank answered in %d s", DEADLOCK_SECONDS);
      sched_yield();
    }
  }
  is_blocked = false;
  Set_device_memory_open(false);
}

}  // namespace

WORK_PTR Submit(int stream, ACTION action, const std::vector<WORK_PTR>& inputs) {
  const auto work = std::make_shared<WORK>();
  work->action = std::move(action);
  work->stream = stream;
  for (const WORK_PTR& input : inputs) {
    if (!input || input->is_done) continue;
    input->followers.push_back(work);
    work->unfinished_inputs++;
  }
  if (work->unfinished_inputs == 0) Make_ready(work);
  return work;
}

void Run_until(const WORK_PTR& work) {
  Run_while([&] { return work && !work->is_done; });
}

void Run_a_little() {
  if (!Finish_one(Order_is_reversed())) sched_yield();
  Set_device_memory_open(false);
}

bool Host_is_blocked() { return is_blocked; }

void Run_everything() {
  Run_while([] { return !ready_work.empty(); });
}

}  // namespace stand_in
