#pragma once

namespace air::codegen {

struct MACHINE_LIMITS {
  double flops_per_s;  // Of f32 multiply-adds, each counted as two.
  double bytes_per_s;  // Read from main memory.
};

// The best of several trials on this machine. It takes about half a second, and 512 MiB.
MACHINE_LIMITS Measure_limits(int threads);

}  // namespace air::codegen
