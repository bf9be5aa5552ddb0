#pragma once

#include <memory>

#include "air/ir/scope.h"
#include "air/tensor/host_tensor.h"
#include "codegen/prelude/model.h"
#include "codegen/run/library_cache.h"

namespace air::codegen {

// A loop-level program, compiled with the C compiler and loaded into this process. The program must outlive it.
class LOADED_MODEL {
 public:
  // Memory that is aligned for kernels.
  using MEMORY = std::unique_ptr<std::byte, void (*)(void*)>;

  LOADED_MODEL(GLOB_SCOPE& glob, int threads);

  // Checks and copies the inputs, makes room for the outputs and the workspace, and zeroes any state.
  void Set_inputs(std::span<const HOST_TENSOR> inputs);
  // A program that was lowered with `is_profiled` calls `on_launch` as its header says.
  void Run(const std::function<void(int launch)>& on_launch = {});
  std::vector<HOST_TENSOR> Outputs() const;

 protected:
  // Replaces the workspace.
  void Make_workspace(size_t size);
  const LIBRARY& Library() const { return *_library; }
  // All but the dimensions and the hook.
  model_context Context() const;
  void Check(model_status status) const;

 private:
  const FUNC_SCOPE& _entry;
  int _threads;
  size_t _weights_size = 0;
  MEMORY _weights;
  size_t _cache_size;
  MEMORY _cache;
  std::optional<LIBRARY> _library;
  void* _run = nullptr;
  std::vector<int64_t> _dims;
  size_t _workspace_size = 0;
  MEMORY _workspace;
  std::vector<MEMORY> _tensors;
  std::vector<void*> _pointers;  // The inputs and then the outputs.
  size_t _input_count = 0;
};

}  // namespace air::codegen
