#include "codegen/run/loaded_model.h"

#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>

#include "air/base/diagnostic.h"
#include "air/base/lists.h"
#include "air/dag/dag.h"
#include "air/tensor/strided.h"
#include "codegen/emit/unit.h"

namespace air::codegen {
namespace {

MEMORY Allocate_on_host(size_t size, [[maybe_unused]] bool is_used_whole = true) {
  // Streaming through small pages spends much of its time on translating addresses.
  constexpr size_t HUGE_PAGE = size_t{1} << 21U;
  const bool is_large = size >= HUGE_PAGE;
  void* memory = nullptr;
  if (posix_memalign(&memory, is_large ? HUGE_PAGE : dag::ALIGNMENT, std::max<size_t>(size, 1)) != 0)
    Fail("there is no memory for {} bytes", size);
#ifdef MADV_HUGEPAGE
  if (is_large && is_used_whole) madvise(memory, size, MADV_HUGEPAGE);
#endif
  return {static_cast<std::byte*>(memory), std::free};
}

}  // namespace

LOADED_MODEL::LOADED_MODEL(GLOB_SCOPE& glob, int threads)
    : _entry(glob.Entry()), _threads(threads), _cache_size(static_cast<size_t>(dag::State_bytes(_entry))) {
  // Under this name, codegen/prelude/core/model.h is the library's own header.
  const UNIT unit(glob, "model");
  if (unit.mesh.Ranks() > 1)
    Fail("it is spread over {} ranks, so only `generate` and `bench` can run it", unit.mesh.Ranks());
  _weights_size = static_cast<size_t>(unit.shards[0].weights_size);
  _weights = Allocate_on_host(_weights_size);
  const std::span weights(_weights.get(), _weights_size);
  const std::string device = unit.target.is_cuda ? "\nextern \"C\" {" + Device_text(unit) + "}\n" : "";
  const std::vector<SOURCE_FILE> files = Model_files(unit, {Fill_weights(unit, weights)}, weights, device);
  if (unit.embeds_weights) _weights.reset();
  _library.emplace(files, BUILD_COMMAND::For(unit, threads > 1, ARTEFACT::LIBRARY));
  _run = _library->Function<decltype(model_run_tensors)>("model_run_tensors");
  if (unit.target.is_cuda) {
    _gpu.emplace(*_library);
    const MEMORY on_host = std::exchange(_weights, Allocate(_weights_size));
    Copy(_weights.get(), {on_host.get(), _weights_size});
  }
  _cache = _gpu ? Allocate(_cache_size) : Allocate_on_host(_cache_size, false);
  _interface = Interface_tensors(_entry);
  _input_count = unit.inputs.size();
  _max_rank = unit.max_rank;
  _output_shapes.resize(unit.outputs.size() * _max_rank);
}

MEMORY LOADED_MODEL::Allocate(size_t size, model_memory kind) const {
  return _gpu && kind != MODEL_MEMORY_HOST ? _gpu->Allocate(size, kind) : Allocate_on_host(size);
}

model_memory LOADED_MODEL::Memory_of(size_t tensor) const {
  return _library->Function<decltype(model_tensor)>("model_tensor")(static_cast<int>(tensor))->memory;
}

void LOADED_MODEL::Copy(std::byte* to, std::span<const std::byte> from) const {
  if (_gpu) return _gpu->Copy(to, from);
  std::ranges::copy(from, to);
}

size_t LOADED_MODEL::Number_of(NODE_PTR tensor) const {
  return static_cast<size_t>(std::ranges::find(_interface, tensor) - _interface.begin());
}

void LOADED_MODEL::Set_inputs(std::span<const HOST_TENSOR> inputs, bool zeroes_state) {
  const std::vector<int64_t> dims = Bind_dims(_entry, inputs);
  if (_tensors.empty() || dims != _dims) Make_room(dims, inputs);
  const NODES params = _entry.Nodes(OPCODE::PARAM);
  for (size_t i = 0; i < params.size(); ++i) {
    const TYPE_PTR type = params[i].Type();
    Copy(_tensors[Number_of(params[i])].get(),
         (Largest_type(type) == type ? To_storage(inputs[i].bytes, type, _dims) : inputs[i].bytes).Bytes());
  }
  const std::vector<std::byte> zeros(std::min(zeroes_state ? _cache_size : 0, size_t{1} << 20U));
  for (size_t at = 0; zeroes_state && at < _cache_size; at += zeros.size())
    Copy(_cache.get() + at, std::span(zeros).first(std::min(zeros.size(), _cache_size - at)));
}

void LOADED_MODEL::Make_room(const std::vector<int64_t>& dims, std::span<const HOST_TENSOR> inputs) {
  _dims = dims;
  _input_shapes.assign((_input_count + 1) * _max_rank, 0);
  for (size_t i = 0; i < _input_count; ++i) std::ranges::copy(inputs[i].shape, &_input_shapes[i * _max_rank]);
  _tensors.clear();
  for (const NODE_PTR tensor : _interface)
    _tensors.push_back(Allocate(Storage_bytes(Largest_type(tensor.Type()), _dims), Memory_of(_tensors.size())));
  _pointers = Mapped(_tensors, [](const MEMORY& tensor) -> void* { return tensor.get(); });
  const size_t size = _library->Function<decltype(model_workspace_size_for)>("model_workspace_size_for")(
      _input_shapes.data(), _threads);
  if (size == SIZE_MAX) Check(MODEL_ERROR_DIMENSION);
  Make_workspace(size);
}

void LOADED_MODEL::Make_workspace(size_t size) {
  _workspace = Allocate(size);
  _workspace_size = size;
}

model_context LOADED_MODEL::Context() const {
  model_context context = _gpu ? _gpu->Context() : model_context{};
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
  if (status == MODEL_OK) return;
  Fail("{}{}", _library->Function<decltype(model_status_message)>("model_status_message")(status),
       status == MODEL_ERROR_DEVICE ? _gpu->Last_failure() : "");
}

void LOADED_MODEL::Call_each(model_context context) {
  constexpr size_t TAPE_WORDS = 12;  // Beside one for each dimension.
  std::vector<int64_t> tape(TAPE_WORDS + _entry.Glob().Dims().size());
  context.tape = tape.data();
  const auto call = _library->Function<model_status(const model_context*, int, void* const*)>("model_call");
  // The sections, in the order of model_function. Only a backward pass needs a call of the run before it.
  constexpr std::array NEEDED = {SECTION::BACKWARD, SECTION::BACKWARD, SECTION::JACOBIAN, SECTION::UPDATE};
  for (size_t function = 0; function < NEEDED.size(); ++function) {
    if (Has_section(_entry, NEEDED[function])) Check(call(&context, static_cast<int>(function), _pointers.data()));
  }
}

void LOADED_MODEL::Run(model_context context) {
  context.input_shapes = _input_shapes.data();
  context.output_shapes = _output_shapes.data();
  if (Has_sections(_entry)) return Call_each(context);
  Check(_run(&context, _pointers.data(), _pointers.data() + _input_count));
  if (_gpu) Check(_library->Function<model_status(const model_context*)>("model_wait")(&context));
}

std::vector<double> LOADED_MODEL::Time_launches() {
  using CLOCK = std::chrono::steady_clock;
  std::vector<double> ms(_entry.Nodes(OPCODE::LAUNCH).size());
  model_context context = Context();
  if (_gpu) {
    _gpu->Start_timing(context);
    Run(context);
    _gpu->Add_times(ms);
    return ms;
  }
  // In a repeat, a launch runs many times or never.
  struct TIMER {
    std::vector<double>& ms;
    size_t running;
    CLOCK::time_point start;
  } timer{ms, ms.size(), {}};
  context.user = &timer;
  context.on_launch = [](void* user, int launch) {
    auto& own = *static_cast<TIMER*>(user);
    const CLOCK::time_point now = CLOCK::now();
    if (own.running < own.ms.size())
      own.ms[own.running] += std::chrono::duration<double, std::milli>(now - own.start).count();
    own.running = static_cast<size_t>(launch);
    own.start = now;
  };
  Run(context);
  return ms;
}

std::vector<HOST_TENSOR> LOADED_MODEL::Outputs() const {
  return Mapped(_entry.Nodes(OPCODE::RESULT), [&](NODE_PTR result) { return Output(result); });
}

HOST_TENSOR LOADED_MODEL::Output(NODE_PTR result) const {
  const size_t number = Number_of(result);
  TYPE_PTR type = Largest_type(result.Type());
  // An added output whose size depends on the data has the shape of one of the run's.
  const auto has_shape = [&](NODE_PTR own) { return own.Is(OPCODE::RESULT) && own.Shape() == result.Shape(); };
  const size_t first =
      (static_cast<size_t>(std::ranges::find_if(_interface, has_shape) - _interface.begin()) - _input_count) *
      _max_rank;
  if (type != result.Type() && first < _output_shapes.size())
    type = _entry.Glob().Tensor_type(result.Dtype(),
                                     _entry.Glob().Ints(std::span(_output_shapes).subspan(first, result.Rank())));
  std::vector<std::byte> storage(Storage_bytes(type, _dims));
  Copy(storage.data(), {_tensors[number].get(), storage.size()});
  return From_storage(BLOB(std::move(storage)), type, _dims);
}

HOST_TENSOR LOADED_MODEL::State(NODE_PTR state) const {
  std::vector<std::byte> storage(Storage_bytes(state.Type(), {}));
  Copy(storage.data(), {_cache.get() + state.As<STATE>().offset, storage.size()});
  return From_storage(BLOB(std::move(storage)), File_type(state), {});
}

}  // namespace air::codegen
