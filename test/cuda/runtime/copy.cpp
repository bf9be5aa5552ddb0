// Copies and fills. Each returns as early as CUDA's rules allow: even cudaMemset, and a cudaMemcpy to the device that
// is not from pinned memory, may still be queued on the null stream, which other streams do not wait for. An
// asynchronous copy touches even pageable memory only when its stream gets to it.
#include <cstring>

#include "memory.h"
#include "stream.h"

namespace stand_in {
namespace {

struct COPY {
  void* to;
  size_t to_pitch;
  const void* from;
  size_t from_pitch;
  size_t width;
  size_t height;

  size_t Span(size_t pitch) const { return (height - 1) * pitch + width; }

  void Run() const {
    for (size_t row = 0; row < height; row++) {
      std::memcpy(static_cast<char*>(to) + row * to_pitch, static_cast<const char*>(from) + row * from_pitch, width);
    }
  }
};

// Reads the source now.
ACTION Staged(COPY copy) {
  const auto stage = std::make_shared<std::vector<char>>(copy.width * copy.height);
  COPY{stage->data(), copy.width, copy.from, copy.from_pitch, copy.width, copy.height}.Run();
  copy.from = stage->data();
  copy.from_pitch = copy.width;
  return At_once([copy, stage] { copy.Run(); });
}

cudaError_t Queue_copy(CALL& call, STREAM& stream, const COPY& copy, cudaMemcpyKind kind, bool is_async) {
  if (kind > cudaMemcpyDefault) return cudaErrorInvalidMemcpyDirection;
  if (copy.width > copy.to_pitch || copy.width > copy.from_pitch) return cudaErrorInvalidPitchValue;
  call.Note("bytes", copy.width * copy.height);
  if (copy.width == 0 || copy.height == 0) return cudaSuccess;
  const PLACE to = Place_of(copy.to, copy.Span(copy.to_pitch));
  const PLACE from = Place_of(copy.from, copy.Span(copy.from_pitch));
  if (!copy.to || !copy.from || to == PLACE::STRAY || from == PLACE::STRAY) return cudaErrorInvalidValue;

  const int direction = (from == PLACE::DEVICE) * 2 + (to == PLACE::DEVICE);  // Numbered as the kinds are.
  const bool is_pageable = to == PLACE::PAGEABLE || from == PLACE::PAGEABLE;
  constexpr const char* KINDS[] = {"kind=h2h", "kind=h2d", "kind=d2h", "kind=d2d"};
  call.Note(KINDS[direction]);
  if (direction != cudaMemcpyDeviceToDevice) call.Note(is_pageable ? "host=pageable" : "host=pinned");
  if (kind != cudaMemcpyDefault && kind != direction) return cudaErrorInvalidValue;
  if (is_pageable && stream.capture) return stream.Invalidate(cudaErrorStreamCaptureUnsupported);
  if (const cudaError_t error = is_async ? cudaSuccess : Refuse_during_capture()) return error;

  if (!is_async && from == PLACE::PAGEABLE && to == PLACE::DEVICE) {
    Run_until(stream.last_work);
    stream.Append(Staged(copy));
    return cudaSuccess;
  }
  const POINT done = stream.Append(At_once([copy] { copy.Run(); }));
  const bool blocks = direction == cudaMemcpyHostToHost || (!is_async && direction != cudaMemcpyDeviceToDevice);
  if (blocks) Run_until(done.work);
  return cudaSuccess;
}

cudaError_t Queue_fill(CALL& call, STREAM& stream, void* to, int value, size_t bytes) {
  call.Note("bytes", bytes);
  if (bytes == 0) return cudaSuccess;
  if (!Is_device(to, bytes)) return cudaErrorInvalidValue;
  stream.Append(At_once([=] { std::memset(to, value, bytes); }));
  return cudaSuccess;
}

}  // namespace
}  // namespace stand_in

using namespace stand_in;

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return Stream_call(__func__, nullptr, [&](CALL& call, STREAM& queue) {
    return Queue_copy(call, queue, {to, bytes, from, bytes, bytes, 1}, kind, false);
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  return Stream_call(__func__, stream, [&](CALL& call, STREAM& queue) {
    return Queue_copy(call, queue, {to, bytes, from, bytes, bytes, 1}, kind, true);
  });
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                              size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
  return Stream_call(__func__, stream, [&](CALL& call, STREAM& queue) {
    return Queue_copy(call, queue, {to, to_pitch, from, from_pitch, width, height}, kind, true);
  });
}

cudaError_t cudaMemset(void* to, int value, size_t bytes) {
  return Stream_call(__func__, nullptr, [&](CALL& call, STREAM& queue) {
    const cudaError_t error = Refuse_during_capture();
    return error ? error : Queue_fill(call, queue, to, value, bytes);
  });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return Stream_call(__func__, stream,
                     [&](CALL& call, STREAM& queue) { return Queue_fill(call, queue, to, value, bytes); });
}
