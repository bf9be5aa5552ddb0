#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

namespace air::codegen {

template <typename WORK>
double Seconds(const WORK& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// Warms the work up. Returns `asked`, or if that is 0, how many runs fit in about a second.
template <typename WORK>
size_t Iterations(const WORK& work, int asked) {
  work();
  const double warm = Seconds(work);
  return static_cast<size_t>(asked != 0 ? asked : std::clamp(1 / warm, 10.0, 100000.0));
}

inline double Median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

struct MACHINE_LIMITS {
  double flops_per_s;  // Of f32 multiply-adds, each counted as two.
  double bytes_per_s;  // Read from main memory.
};

// The best of several trials on this machine. It takes about half a second, and 512 MiB.
MACHINE_LIMITS Measure_limits(int threads);

}  // namespace air::codegen
