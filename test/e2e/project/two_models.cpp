// Runs two compiled lookup models in one program, each in two threads at once, and prints their scores.
#include <cstdint>
#include <cstdio>
#include <fstream>
#include <future>
#include <vector>

#include "first.h"
#include "second.h"

namespace {

constexpr int ROWS = 3;
constexpr int CLASSES = 5;
constexpr int THREADS = 2;
constexpr int RUNS = 1000;

// Empty if any run fails, or differs from the others.
template <typename CONTEXT, typename RUN>
std::vector<float> Scores(CONTEXT context, RUN run, std::vector<int64_t> ids) {
  std::vector<char> workspace(context.workspace_size);
  context.workspace = workspace.data();
  std::vector<float> earlier;
  for (int i = 0; i < RUNS; ++i) {
    std::vector<float> scores(ROWS * CLASSES);
    if (run(&context, ids.data(), scores.data()) != 0 || (i > 0 && scores != earlier)) return {};
    earlier = scores;
  }
  return earlier;
}

template <typename CONTEXT, typename RUN>
bool Print_scores(CONTEXT context, const int64_t* dims, size_t workspace_size, RUN run) {
  context.workspace_size = workspace_size;
  context.dims = dims;
  context.threads = THREADS;
  auto other = std::async(std::launch::async, [&] { return Scores(context, run, {1, 2, 4}); });
  for (const float score : Scores(context, run, {3, 0, 9})) std::printf("%.9g\n", score);
  return !other.get().empty();
}

}  // namespace

int main() {
  std::vector<char> weights(FIRST_WEIGHTS_SIZE);
  std::ifstream(FIRST_WEIGHTS_FILE, std::ios::binary).read(weights.data(), weights.size());
  first_context loaded = {};
  loaded.weights = weights.data();
  loaded.weights_size = weights.size();

  const int64_t dims[] = {ROWS};
  const bool done = Print_scores(loaded, dims, first_workspace_size(dims, THREADS), first_run) &&
                    Print_scores(second_context(), dims, second_workspace_size(dims, THREADS), second_run);
  return done ? 0 : 1;
}
