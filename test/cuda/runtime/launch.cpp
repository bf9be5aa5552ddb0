// Checks a launch and queues it.
#include <climits>
#include <cstdio>
#include <cstring>
#include <map>

#include "grid.h"
#include "memory.h"
#include "stream.h"

namespace stand_in {
namespace {

constexpr size_t MAX_ARGUMENT_BYTES = 4096;

auto& allowed_shared_bytes = Immortal<std::map<void (*)(), size_t>>();

// The caller may change its arguments as soon as the launch returns.
struct COPIED_ARGUMENTS {
  COPIED_ARGUMENTS(const KERNEL& kernel, void** arguments) {
    for (size_t i = 0; i < kernel.parameter_count; i++) {
      const char* value = static_cast<const char*>(arguments[i]);
      addresses.push_back(values.emplace_back(value, value + kernel.parameters[i].bytes).data());
    }
  }

  std::vector<std::vector<char>> values;
  std::vector<void*> addresses;
};

cudaError_t Check_arguments(const KERNEL& kernel, void** arguments) {
  size_t bytes = 0;
  for (size_t i = 0; i < kernel.parameter_count; i++) {
    bytes += kernel.parameters[i].bytes;
    if (!kernel.parameters[i].is_pointer) continue;
    const void* pointer = nullptr;
    std::memcpy(&pointer, arguments[i], sizeof pointer);
    if (pointer && !Is_device(pointer, 0)) {
      std::fprintf(stderr, "CUDA stand-in: argument %zu of a kernel does not point to device memory\n", i);
      return cudaErrorIllegalAddress;
    }
  }
  return bytes <= MAX_ARGUMENT_BYTES ? cudaSuccess : cudaErrorInvalidValue;
}

}  // namespace

cudaError_t Allow_shared(void (*function)(), int bytes) {
  return Runtime_call("cudaFuncSetAttribute", [&](CALL&) {
    if (bytes < 0 || size_t(bytes) > MAX_SHARED_BYTES) return cudaErrorInvalidValue;
    allowed_shared_bytes[function] = bytes;
    return cudaSuccess;
  });
}

cudaError_t Launch(const KERNEL& kernel, dim3 grid, dim3 block, void** arguments, size_t shared_bytes,
                   cudaStream_t stream) {
  return Stream_call("cudaLaunchKernel", stream, [&](CALL& call, STREAM& queue) {
    call.Note("blocks", grid.x);
    call.Note("threads", block.x);
    call.Note("shared", shared_bytes);
    if (grid.y != 1 || grid.z != 1 || block.y != 1 || block.z != 1) Fatal("only 1-D launches are supported");
    if (grid.x == 0 || grid.x > INT_MAX || block.x == 0 || block.x > MAX_THREADS) return cudaErrorInvalidConfiguration;
    if (shared_bytes > std::max(USUAL_SHARED_BYTES, allowed_shared_bytes[kernel.function]))
      return cudaErrorInvalidValue;
    if (const cudaError_t error = Check_arguments(kernel, arguments)) return error;
    const auto copied = std::make_shared<COPIED_ARGUMENTS>(kernel, arguments);
    const GRID launch = {kernel, copied->addresses.data(), grid.x, block.x, shared_bytes};
    queue.Append(At_once([launch, copied] { Run_grid(launch); }));
    if (queue.capture) queue.capture->graph.kernels++;
    return cudaSuccess;
  });
}

}  // namespace stand_in
