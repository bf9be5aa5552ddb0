#pragma once

#include <functional>
#include <optional>
#include <string>

#include "air/dag/dag.h"
#include "air/grad/gradients.h"
#include "air/ir/rewrite.h"
#include "air/ir/verify.h"

namespace air::codegen {

struct LOWER_OPTIONS {
  // A name for Find_target. If empty: the target that the program already has, or that its `device` attributes call
  // for, or else "native".
  std::string target = {};
  // Lower stops once the program has been through the last pass of this level.
  LEVEL level = LEVEL::LOOP;
  // Runs every kernel with the naive schedule.
  bool is_naive = false;
  // The devices to spread a decoder over. Its program has the batch of one replica.
  MESH mesh = {};
  dag::SHARD_SET shards = dag::SHARD_SET::ALL;
  // MODULE keeps each launch within one module. OPERATION also leaves every layout as the model has it.
  FUSION_SCOPE fusion = FUSION_SCOPE::MODEL;
  // Has the generated code call its context's `on_launch`.
  bool is_profiled = false;
  // Has the generated code count writes, and return an error for a stale read.
  bool is_checked = false;
  // Puts the weights into the generated C. It does not go with CUDA, or with several shards.
  bool embeds_weights = false;
  // Refuses a program whose workspace, inputs, outputs and cache could take more bytes, on one thread.
  std::optional<int64_t> max_ram = {};
  // Refuses a stale read at compile time. Only a test of `is_checked` has reason to turn this off.
  bool checks_versions = true;
  // Unrolls the dag and validates it. A caller that wants the graph anyway may do that itself.
  bool validates = true;
  // Called after each pass.
  std::function<void(std::string_view pass, double seconds)> after_pass = {};
  // Told of each kernel that gets scalar code on a target with vectors, if that is much of the time.
  std::function<void(const std::string& message)> warn = {};
  // Told what it costs to meet `max_ram`.
  std::function<void(const std::string& message)> note = {};
};

// Adds a backward pass, Jacobians or a training step to a program at the tensor level, before it is lowered.
void Differentiate(GLOB_SCOPE& glob, const grad::GRADIENT_OPTIONS& options);

// Takes a program down from whatever level it is at. It is verified at the end of each stage.
void Lower(GLOB_SCOPE& glob, const LOWER_OPTIONS& options = {});

// Whether Lower has fused it, so that its nodes no longer stand for single source operations.
bool Is_optimised(GLOB_SCOPE& glob);

// Runs and verifies one pass by name.
void Run_pass(GLOB_SCOPE& glob, std::string_view name, const LOWER_OPTIONS& options = {});
// In the order in which Lower runs them.
std::vector<std::string_view> Pass_names();

}  // namespace air::codegen
