#pragma once

#include <functional>
#include <memory>

#include "air/ir/scope.h"
#include "air/tensor/host_tensor.h"
#include "codegen/prelude/core/model.h"
#include "codegen/run/library_cache.h"
extern "C" {
#include "codegen/prelude/cuda/device.h"
}

namespace air::codegen {

using MEMORY = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

// A GPU, through the functions of codegen/prelude/cuda/device.h in a loaded library; airc itself does not link CUDA.
class LOADED_GPU {
 public:
  explicit LOADED_GPU(const LIBRARY& library);

  // One that holds only the stream and the queues.
  const model_context& Context() const { return _context; }
  MEMORY Allocate(size_t size, model_memory kind) const;
  void Copy(std::byte* to, std::span<const std::byte> from) const;
  // CUDA's reason for the latest failure, after a colon, or nothing.
  std::string Last_failure() const;

  // Has the context's hook time the launches, and adds up what it found.
  void Start_timing(model_context& context) const;
  void Add_times(std::span<double> ms) const;

 private:
  LIBRARY _library;
  model_context _context{};
  std::shared_ptr<airc_device> _device;
};

// A loop-level program, compiled and loaded into this process. The program must outlive it.
class LOADED_MODEL {
 public:
  LOADED_MODEL(GLOB_SCOPE& glob, int threads);

  // Checks and copies the inputs, and makes room for the outputs and the workspace.
  void Set_inputs(std::span<const HOST_TENSOR> inputs, bool zeroes_state = true);
  // Runs each function that the program has.
  void Run() { Run(Context()); }
  HOST_TENSOR State(NODE_PTR state) const;
  // Runs a program that was lowered with `is_profiled`, and gives each launch's milliseconds.
  std::vector<double> Time_launches();
  // Inputs and outputs are in the order of the program's nodes.
  std::vector<HOST_TENSOR> Outputs() const;
  HOST_TENSOR Output(NODE_PTR result) const;

 protected:
  // Replaces the workspace.
  void Make_workspace(size_t size);
  const LIBRARY& Library() const { return *_library; }
  // All but the dimensions and the hook.
  model_context Context() const;
  void Check(model_status status) const;
  bool Has_gpu() const { return _gpu.has_value(); }

 private:
  MEMORY Allocate(size_t size, model_memory kind = MODEL_MEMORY_DEVICE) const;
  model_memory Memory_of(size_t tensor) const;
  void Copy(std::byte* to, std::span<const std::byte> from) const;
  void Make_room(const std::vector<int64_t>& dims, std::span<const HOST_TENSOR> inputs);
  size_t Number_of(NODE_PTR tensor) const;
  void Call_each(model_context context);
  void Run(model_context context);

  const FUNC_SCOPE& _entry;
  int _threads;
  std::optional<LIBRARY> _library;
  std::optional<LOADED_GPU> _gpu;
  decltype(&model_run_tensors) _run = nullptr;
  size_t _weights_size = 0;
  MEMORY _weights;
  size_t _cache_size;
  MEMORY _cache;
  std::vector<int64_t> _dims;
  size_t _max_rank = 1;
  std::vector<int64_t> _input_shapes;
  std::vector<int64_t> _output_shapes;
  size_t _workspace_size = 0;
  MEMORY _workspace;
  std::vector<MEMORY> _tensors;
  NODES _interface;
  std::vector<void*> _pointers;  // In the interface's order.
  size_t _input_count = 0;
};

}  // namespace air::codegen
