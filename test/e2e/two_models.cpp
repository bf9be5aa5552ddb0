// Runs two compiled lookup models in one program, and prints their scores.
#include <cstdint>
#include <cstdio>
#include <fstream>
#include <string>
#include <vector>

#include "first.h"
#include "second.h"

namespace {

constexpr int ROWS = 3;
constexpr int CLASSES = 5;
constexpr int THREADS = 2;

template <typename CONTEXT, typename RUN>
bool Print_scores(const std::string& name, const int64_t* dims, size_t workspace_size, RUN run) {
  std::ifstream file(name + "/" + name + ".weights", std::ios::binary | std::ios::ate);
  std::vector<char> weights(file.tellg());
  file.seekg(0).read(weights.data(), weights.size());
  std::vector<char> workspace(workspace_size);

  CONTEXT context = {};
  context.weights = weights.data();
  context.weights_size = weights.size();
  context.workspace = workspace.data();
  context.workspace_size = workspace.size();
  context.dims = dims;
  context.threads = THREADS;

  const int64_t ids[ROWS] = {3, 0, 9};
  float scores[ROWS * CLASSES];
  if (run(&context, ids, scores) != 0) return false;
  for (const float score : scores) std::printf("%.9g\n", score);
  return true;
}

}  // namespace

int main() {
  int64_t first[FIRST_DIM_COUNT];
  int64_t second[SECOND_DIM_COUNT];
  first[FIRST_DIM_ROWS] = ROWS;
  second[SECOND_DIM_ROWS] = ROWS;
  const bool done = Print_scores<first_context>("first", first, first_workspace_size(first, THREADS), first_run) &&
                    Print_scores<second_context>("second", second, second_workspace_size(second, THREADS), second_run);
  return done ? 0 : 1;
}
