#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace air::codegen {

// What schedules know of the machine. A name stands for a preset.
struct TARGET {
  std::string_view name;
  bool is_cuda;
  int lanes;            // Floats in a vector; 1 where there are no vectors.
  int registers;        // Vector registers.
  int64_t cache_bytes;  // The largest cache that one core has to itself.
  std::string_view c_flags;
  std::string_view feature_macro;  // What a C compiler defines once it has those flags.
  bool uses_blas = false;
  bool has_mixed_dot = false;  // One instruction that sums the products of unsigned bytes with signed ones.
  uint64_t features = 0;       // A bit for each extension of the instruction set. Their values may change.
  int weight_streams = 4;      // How many panels of floats a core reads fastest side by side.
  int prefetch_bytes = 0;      // How far ahead to ask for weights that are read once. 0 where that gains nothing.
  int prefetch_streams = 1;    // If several, one stream of weights is asked for as that many, each of `prefetch_bytes`.

  // Of a GPU.
  std::string_view architecture = {};  // For nvcc.
  int multiprocessors = 0;
  int shared_bytes = 0;  // The most that a block may take.
  int stages = 0;        // The most tiles that a product has on their way to shared memory, or in use.
};

// A CPU by name, "native" for the one that airc runs on, or a GPU: "sm_80", "sm_90", or "cuda" for any. With "+cublas"
// after a GPU's name, large products go to that library.
const TARGET& Find_target(std::string_view name);
std::vector<std::string_view> Cpu_names();
// Those of the GPUs that stand for one architecture.
std::vector<std::string_view> Architecture_names();
// Whether the processor that airc runs on has the target's instructions.
bool Runs_here(const TARGET& target);

}  // namespace air::codegen
