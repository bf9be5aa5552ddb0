#include "codegen/run/loaded_model.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "air/base/diagnostic.h"
#include "air/dag/dag.h"
#include "air/tensor/strided.h"
#include "codegen/emit/unit.h"

namespace air::codegen {
namespace {

LOADED_MODEL::MEMORY Allocate(size_t size, [[maybe_unused]] bool wants_huge_pages = false) {
  // Streaming weights through small pages spends much of its time on translating addresses.
  constexpr size_t HUGE_PAGE = size_t{1} << 21U;
  const bool is_large = size >= 8 * HUGE_PAGE;
  void* memory = nullptr;
  if (posix_memalign(&memory, is_large ? HUGE_PAGE : dag::ALIGNMENT, std::max<size_t>(size, 1)) != 0)
    Fail("there is no memory for {} bytes", size);
#ifdef MADV_HUGEPAGE
  if (is_large && wants_huge_pages) madvise(memory, size, MADV_HUGEPAGE);
#endif
  return {static_cast<std::byte*>(memory), std::free};
}

}  // namespace

LOADED_MODEL::LOADED_MODEL(GLOB_SCOPE& glob, int threads)
    : _entry(glob.Entry()),
      _threads(threads),
      _weights(nullptr, std::free),
      _cache_size(static_cast<size_t>(dag::State_bytes(_entry))),
      _cache(Allocate(_cache_size)),
      _workspace(nullptr, std::free) {
  // Under this name, codegen/prelude/model.h is the library's own header.
  const UNIT unit(glob, "model");
  if (unit.mesh.Ranks() > 1)
    Fail("it is spread over {} ranks, so only `generate` and `bench` can run it", unit.mesh.Ranks());
  _weights_size = static_cast<size_t>(unit.shards[0].weights_size);
  _weights = Allocate(_weights_size, true);
  std::byte* next = _weights.get() + unit.weights_header_size;
  const uint64_t checksum = Stream_weights(
      unit, 0, [&](std::span<const std::byte> bytes) { next = std::copy(bytes.begin(), bytes.end(), next); });
  std::ranges::copy(Weights_header(unit, 0, checksum), _weights.get());

  _library.emplace(std::vector<SOURCE_FILE>{{"model.h", Header_text(unit)}, {"model.c", Source_text(unit, {checksum})}},
                   unit.target, threads > 1);
  _run = _library->Function<void>("model_run_tensors");
}

void LOADED_MODEL::Set_inputs(std::span<const HOST_TENSOR> inputs) {
  _dims = Bind_dims(_entry, inputs);
  _input_count = inputs.size();
  _tensors.clear();
  for (const NODE_PTR param : _entry.Nodes(OPCODE::PARAM)) {
    const BLOB storage = To_storage(inputs[_tensors.size()].bytes, param.Type(), _dims);
    std::ranges::copy(storage.Bytes(), _tensors.emplace_back(Allocate(storage.Size())).get());
  }
  for (const NODE_PTR result : _entry.Nodes(OPCODE::RESULT))
    _tensors.push_back(Allocate(Storage_bytes(result.Type(), _dims)));
  _pointers.clear();
  for (const MEMORY& tensor : _tensors) _pointers.push_back(tensor.get());
  Make_workspace(static_cast<size_t>(dag::Workspace_bytes(_entry, _dims, _threads)));
  std::fill_n(_cache.get(), _cache_size, std::byte{});
}

void LOADED_MODEL::Make_workspace(size_t size) {
  _workspace = Allocate(size);
  _workspace_size = size;
}

model_context LOADED_MODEL::Context() const {
  model_context context{};
  context.weights = _weights.get();
  context.weights_size = _weights_size;
  context.workspace = _workspace.get();
  context.workspace_size = _workspace_size;
  context.threads = _threads;
  context.cache = _cache.get();
  context.cache_size = _cache_size;
  return context;
}

void LOADED_MODEL::Check(model_status status) const {
  if (status != MODEL_OK)
    Fail("{}", _library->Function<decltype(model_status_message)>("model_status_message")(status));
}

void LOADED_MODEL::Run(const std::function<void(int)>& on_launch) {
  using HOOK = std::function<void(int)>;
  model_context context = Context();
  context.dims = _dims.data();
  context.user = const_cast<HOOK*>(&on_launch);
  if (on_launch) context.on_launch = [](void* hook, int launch) { (*static_cast<const HOOK*>(hook))(launch); };
  Check(reinterpret_cast<decltype(&model_run_tensors)>(_run)(&context, _pointers.data(),
                                                             _pointers.data() + _input_count));
}

std::vector<HOST_TENSOR> LOADED_MODEL::Outputs() const {
  std::vector<HOST_TENSOR> outputs;
  for (const NODE_PTR result : _entry.Nodes(OPCODE::RESULT)) {
    const std::byte* data = _tensors[_input_count + outputs.size()].get();
    outputs.push_back(From_storage(BLOB({data, data + Storage_bytes(result.Type(), _dims)}), result.Type(), _dims));
  }
  return outputs;
}

}  // namespace air::codegen
