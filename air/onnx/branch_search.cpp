#include "air/onnx/branch_search.h"

#include <algorithm>
#include <utility>

namespace air::onnx {

// A function's graph is copied for each call, but its names stay where they are in the file.
bool BRANCH_SEARCH::Takes_then(const NODE_PROTO* operation, const GRAPH_PROTO& then_branch) {
  const char* branch = then_branch.outputs.at(0).name.data();
  const auto is_own = [&](const CHOICE& choice) { return choice.operation == operation && choice.branch == branch; };
  if (std::ranges::none_of(_choices, is_own)) _choices.push_back({operation, branch, true});
  return std::ranges::find_if(_choices, is_own)->takes_then;
}

bool BRANCH_SEARCH::Try_another() {
  constexpr size_t SPARE_TRIES = 16;
  if (_choices.empty()) return false;
  const bool is_spent = ++_tries > SPARE_TRIES + 2 * _choices.size();
  while (!_choices.empty() && (is_spent || !_choices.back().takes_then)) _choices.pop_back();
  if (!_choices.empty()) {
    _choices.back().takes_then = false;
    return true;
  }
  _tries = 0;
  return std::exchange(_heeds_ranks, false);
}

}  // namespace air::onnx
