#pragma once

#include <functional>
#include <memory>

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

}  // namespace air::codegen
