#include "codegen/run/loaded_model.h"

#include "air/base/diagnostic.h"

// The library's function of this name, with the type that its header declares.
#define AIRC_LOADED(function) _library.Function<decltype(function)>(#function)

namespace air::codegen {
namespace {

void Check(const char* reason, std::string_view subject) {
  if (reason != nullptr) Fail("{}: {}", subject, reason);
}

}  // namespace

LOADED_GPU::LOADED_GPU(const LIBRARY& library) : _library(library) {
  airc_device* device = nullptr;
  const char* reason = AIRC_LOADED(airc_open_device)(&device, &_context, 0);
  if (device != nullptr) _device.reset(device, AIRC_LOADED(airc_close_device));
  Check(reason, "cannot start");
}

MEMORY LOADED_GPU::Allocate(size_t size, model_memory kind) const {
  void* memory = nullptr;
  Check(AIRC_LOADED(airc_allocate)(&memory, size, kind), fmt::format("cannot allocate {} bytes for the GPU", size));
  return {static_cast<std::byte*>(memory),
          [release = AIRC_LOADED(airc_release), kind](std::byte* own) { release(own, kind); }};
}

void LOADED_GPU::Copy(std::byte* to, std::span<const std::byte> from) const {
  Check(AIRC_LOADED(airc_transfer)(_device.get(), to, from.data(), from.size()), "cannot copy to or from the GPU");
}

std::string LOADED_GPU::Last_failure() const {
  const char* reason = _library.Function<const char*()>("model_device_error")();
  return reason == nullptr ? "" : fmt::format(": {}", reason);
}

void LOADED_GPU::Start_timing(model_context& context) const {
  context.on_launch = AIRC_LOADED(airc_time_launch);
  context.user = _device.get();
}

void LOADED_GPU::Add_times(std::span<double> ms) const {
  Check(AIRC_LOADED(airc_add_times)(_device.get(), ms.data()), "cannot time the launches");
}

}  // namespace air::codegen
