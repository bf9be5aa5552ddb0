// Work that the device has been given. None runs until the host waits for some, and then in the order least kind to a
// missing wait: always from the lowest stream that can go on, or in reverse order from the highest.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <vector>

namespace stand_in {

// Returns false, to be called again, while it waits for another process. May be empty.
using ACTION = std::function<bool()>;

template <class BODY>
ACTION At_once(BODY body) {
  return [body] {
    body();
    return true;
  };
}

struct WORK;
using WORK_PTR = std::shared_ptr<WORK>;

struct WORK {
  ACTION action;
  int stream = 0;
  int unfinished_inputs = 0;
  std::vector<WORK_PTR> followers;
  bool is_done = false;
  std::chrono::steady_clock::time_point end_time;
};

// Null work counts as done, here and below.
WORK_PTR Submit(int stream, ACTION action, const std::vector<WORK_PTR>& inputs);
void Run_until(const WORK_PTR& work);
void Run_everything();
// Runs one piece of work, if any can finish now.
void Run_a_little();
// Whether the host is in a call that cannot return until work has finished.
bool Host_is_blocked();

}  // namespace stand_in
