#pragma once

#include <map>

#include "air/tag/modules.h"
#include "codegen/run/loaded_model.h"
#include "codegen/run/timing.h"

// Where a model's time goes, by launch and by module. doc/profile.md states the rules.
namespace air::codegen {

struct COST {
  double Gflops_per_s() const { return ms > 0 ? flops / ms / 1e6 : 0; }

  double ms = 0;
  double flops = 0;
  double bytes = 0;
};

struct LAUNCH_PROFILE : COST {
  std::string kernel;
  std::string kind;
  std::string schedule;
  std::string type;
  std::vector<SOURCE_OP> operations;
  // Positions among the modules, with the part of the cost that each bears. The largest is first.
  std::vector<std::pair<size_t, double>> shares;
  bool is_backward = false;       // Differentiation has added it.
  bool is_low_precision = false;  // It may compute in fewer bits than f32, and so pass the f32 peak.
};

// The cost includes the submodules.
struct MODULE_PROFILE : COST {
  std::string path;
  size_t depth;
  size_t parent;
  double self_ms = 0;
  double backward_ms = 0;  // Part of `ms`.
};

struct BUFFER_PROFILE {
  std::string name;
  int64_t offset;
  int64_t bytes;
  size_t first;  // Launches.
  size_t last;
};

struct PROFILE {
  std::string model;
  std::string target;
  int threads = 1;
  size_t iterations = 0;
  std::vector<std::pair<std::string, int64_t>> dims;
  std::optional<MACHINE_LIMITS> machine;
  std::vector<MODULE_PROFILE> modules;  // As in MODULE_TREE.
  std::vector<LAUNCH_PROFILE> launches;
  int64_t workspace_bytes = 0;
  std::vector<BUFFER_PROFILE> buffers;
  std::map<std::string, std::string> kernels;  // The source of each.
};

// All that a planned dag tells, while its kernels are still bodies. `flops` is from Operation_flops.
PROFILE Describe_dag(const FUNC_SCOPE& dag, const ID_MAP<SOURCE_ID, EXPR>& flops, std::span<const int64_t> dims);
// Adds the target and the kernels, once the same program is at the loop level.
void Describe_kernels(PROFILE& profile, GLOB_SCOPE& glob);

// Gives each launch its median time over some runs, and each module its shares. `run` does the work once, and gives
// each launch's milliseconds. With 0 iterations, there are as many as fit in about a second.
void Time_launches(PROFILE& profile, const std::function<std::vector<double>()>& run, int iterations);
void Charge_modules(PROFILE& profile);

// The tree down to `depth`, and the modules whose own time is the greatest.
std::string Profile_text(const PROFILE& profile, size_t depth);
std::string Profile_json(const PROFILE& profile);
// In Chrome's trace event format.
std::string Profile_trace(const PROFILE& profile);
std::string Profile_page(const PROFILE& profile);

}  // namespace air::codegen
