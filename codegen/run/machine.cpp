#include <algorithm>
#include <array>

#include "codegen/emit/prelude.h"
#include "codegen/run/library_cache.h"
#include "codegen/run/timing.h"

namespace air::codegen {

MACHINE_LIMITS Measure_limits(int threads) {
  constexpr int TRIALS = 8;
  constexpr size_t BYTES = size_t{1} << 29U;  // Far more than any cache holds.
  struct alignas(64) LINE {
    std::array<char, 64> bytes;
  };
  const LIBRARY library({{"limits.c", std::string(Prelude("limits.c"))}},
                        BUILD_COMMAND::For_c(Find_target("native"), threads > 1, ARTEFACT::LIBRARY));
  auto* multiply_add = library.Function<double(int)>("airc_multiply_add");
  auto* read = library.Function<void(const void*, size_t, int)>("airc_read");
  const std::vector<LINE> data(BYTES / sizeof(LINE));
  MACHINE_LIMITS best{};
  for (int trial = 0; trial < TRIALS; ++trial) {
    double flops = 0;
    const double seconds = Seconds([&] { flops = multiply_add(threads); });
    best.flops_per_s = std::max(best.flops_per_s, flops / seconds);
    best.bytes_per_s = std::max(best.bytes_per_s, BYTES / Seconds([&] { read(data.data(), BYTES, threads); }));
  }
  return best;
}

}  // namespace air::codegen
