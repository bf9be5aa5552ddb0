// The definitions that codegen/prelude/core/model.c builds the interface on: kernels, tables and checks.
#include <algorithm>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "air/dag/dag.h"
#include "air/ir/expr_tab.h"
#include "air/tensor/strided.h"
#include "codegen/emit/c_text.h"
#include "codegen/emit/decoder_text.h"
#include "codegen/emit/header_text.h"
#include "codegen/emit/kernel_text.h"
#include "codegen/emit/launch_text.h"
#include "codegen/emit/operation_text.h"
#include "codegen/emit/prelude.h"

namespace air::codegen {
namespace {

class SOURCE_PRINTER {
 public:
  explicit SOURCE_PRINTER(const UNIT& unit)
      : _unit(unit), _workspace(unit.entry.Nodes(OPCODE::WORKSPACE)[0].As<WORKSPACE>()), _launches(unit) {}

  std::string Print(const CHECKSUMS& checksums) {
    Print_prelude();
    std::set<FUNC_ID> printed;
    for (const NODE_PTR launch : _unit.launches) {
      if (!_launches.Calls_kernel(launch) || !printed.insert(launch.Func().Id()).second) continue;
      const SCHEDULE schedule = launch.As<LAUNCH>().schedule;
      _text += "\n" + Comment({fmt::format("Schedule: {}{}{}", schedule.family, schedule.tile.empty() ? "" : " ",
                                           Join(schedule.tile, "x"))},
                              "");
      _text += Kernel_text(launch.Func(), _unit.Kernel_name(launch), _unit.target, _unit.dim_names);
    }
    Print_shards(checksums);
    Print_tables();
    if (_unit.decoder) Print_decoder_tables(*_unit.decoder);
    Print_dims_fit();
    Print_sizes();
    if (!_unit.target.is_cuda) Print_spare_tasks();
    _text += _launches.Function();
    Print_run();
    return std::move(_text);
  }

 private:
  template <typename... ARGS>
  void Line(fmt::format_string<ARGS...> format, ARGS&&... args) {
    _text += fmt::format(format, std::forward<ARGS>(args)...) + "\n";
  }
  std::string Text(EXPR expr) const { return _launches.Text(expr); }

  void Print_prelude() {
    const TARGET& target = _unit.target;
    if (!target.feature_macro.empty()) {
      Line("#if !defined({}) && !defined(AIRC_ANY_CPU)", target.feature_macro);
      Line("#error \"These kernels are for {}. Build with `{}`, or define AIRC_ANY_CPU to run them slowly.\"\n#endif",
           target.name, Kernel_flags(target));
    }

    if (target.is_cuda) Line("#define AIRC_FLAG_BYTES {}", _workspace.reserved);
    if (target.lanes > 1) Line("#define AIRC_LANES {}", target.lanes);
    const auto include = [&](std::string_view file, bool is_needed = true) {
      if (is_needed) _text.append("\n").append(Named_prelude(file, _unit.name));
    };
    include("arithmetic.h");
    include("scalar.h");
    include("processor.h");
    include("weights.h");
    include(target.is_cuda ? "block.cuh" : "threads.h");
    include("launch.cuh", target.is_cuda);
    include("fragment.cuh", _unit.Has_opcode(OPCODE::FRAGMENT));
    include("blas.cuh", _unit.Has_opcode(OPCODE::BLAS_PRODUCT));
    include("vector.h", target.lanes > 1);
    include("integers.h",
            target.lanes > 1 && _unit.Has_node([](NODE_PTR node) { return Is_integer_vector(node.Type()); }));
    include("mma.h", _unit.Has_opcode(OPCODE::MULTIPLY_ADD) || _unit.Has_opcode(OPCODE::ADD_QUADS));
    include("sort.h", _unit.Has_opcode(OPCODE::SORT_ROW));
    include("versions.h", _unit.is_checked);
    for (const char* file : {"blocks.h", "blocks_avx2.h", "blocks_avx512.h", "blocks_neon.h"})
      include(file, _unit.Has_opcode(OPCODE::MULTIPLY_BLOCK) || _unit.Has_opcode(OPCODE::ROUND_BLOCK));
    include("sample.h", _unit.decoder.has_value());
    include("mesh.h", _unit.decoder.has_value());
    include("links.h", _unit.mesh.Ranks() > 1);
    include(target.is_cuda ? "exchange.cuh" : "exchange.h", _unit.mesh.Ranks() > 1);
  }

  void Print_shards(const CHECKSUMS& checksums) {
    Line("\nstatic const struct {{\n  uint64_t weights_size, cache_size, checksum;\n}} shards[] = {{");
    for (size_t i = 0; i < checksums.size(); ++i)
      Line("  {{{}u, {}u, UINT64_C({:#018x})}},", _unit.shards[i].weights_size, _unit.shards[i].cache_size,
           checksums[i]);
    Line("}};\n\nstatic int shard_of(const {}_context* context) {{", _unit.name);
    if (_unit.mesh.Ranks() == 1) return Line("  return (void)context, 0;\n}}");
    Line("  return context->links ? ((const {}_links*)context->links)->rank % {} : -1;\n}}", _unit.name,
         _unit.mesh.Shards());
  }

  std::pair<size_t, size_t> First_place(DIM_ID dim) const {
    for (size_t input = 0; input < _unit.inputs.size(); ++input) {
      const EXPRS shape = _unit.inputs[input].Shape();
      const auto axis = std::find(shape.begin(), shape.end(), _unit.glob.Dim(dim));
      if (axis != shape.end()) return {input, axis - shape.begin()};
    }
    Fail("dimension {} is not the size of any input's axis", _unit.glob.Dim(dim).Text());
  }

  void Print_tables() {
    Line("\nstatic const {}_tensor_info tensor_infos[] = {{", _unit.name);
    for (const NODE_PTR tensor : _unit.Tensors()) {
      const TENSOR_ATTRS& attrs = tensor.Type().Tensor_attrs();
      const char* memory = _unit.target.is_cuda && attrs.device != "cpu" ? "DEVICE"
                           : attrs.pin_memory                            ? "PINNED"
                                                                         : "HOST";
      Line("  {{{}, \"{}\", {}, {}, {}MEMORY_{}}},", String_literal(tensor.Sym().Name()), Name_of(tensor.Dtype()),
           Size_of(tensor.Dtype()), tensor.Rank(), _unit.macro_prefix, memory);
    }
    Line("}};\n\nstatic const {}_dim_info dim_infos[] = {{", _unit.name);
    for (size_t i = 0; i < _unit.glob.Given_dims().size(); ++i) {
      const DIM_DATA& dim = _unit.glob.Dims()[i];
      const auto place = First_place(DIM_ID(i));
      Line("  {{{}, {}, {}, {}, {}}},", String_literal(dim.name), dim.min, dim.max, place.first, place.second);
    }
    Line("  {{NULL, 0, 0, 0, 0}},\n}};");
    if (!_unit.is_profiled) return;
    Line("\nstatic const char* const launch_labels[] = {{");
    for (const NODE_PTR launch : _unit.launches) Line("  {},", Label_literal(launch));
    Line("}};");
  }

  void Print_decoder_tables(const DECODER_INFO& decoder) {
    constexpr int64_t PER_LINE = 16;
    _text += Decoder_interface_text(_unit.target.is_cuda);
    Line("\n#define AIRC_CHUNK {}\nstatic const int32_t chunk_rows[] = {{", decoder.chunk);
    for (int64_t row = 0; row < decoder.chunk; ++row)
      _text += fmt::format("{}{},{}", row % PER_LINE == 0 ? "  " : " ", row, (row + 1) % PER_LINE == 0 ? "\n" : "");
    Line("}};\nstatic const int32_t end_tokens[] = {{{}-1}};",
         Join(decoder.end_tokens, "", [](int64_t token) { return fmt::format("{}, ", token); }));
  }

  void Print_dims_fit() {
    Line("\nstatic int dims_fit(const int64_t* dims) {{\n  (void)dims;");
    // A product of doubles cannot overflow. Once these hold, no size or offset below can either.
    std::set<std::string> sizes;
    for (const NODE_PTR node : _unit.entry.Nodes()) {
      if (!node.Type().Is(TYPE_KIND::TENSOR)) continue;
      double fixed = static_cast<double>(Size_of(node.Dtype()));
      double most = 1;
      std::string factors;
      for (const EXPR size : Largest_shape(node.Type())) {
        (size.Constant() ? fixed : most) *= static_cast<double>(std::max<int64_t>(size.Range().max, 1));
        if (!size.Constant()) factors += fmt::format(" * (double)({})", Text(size));
      }
      if (fixed * most > static_cast<double>(TYPE_PTR::MAX_BYTES))
        sizes.insert(fmt::format("{:.1f}{}", fixed, factors));
    }
    for (const std::string& size : sizes) Line("  if ({} > 0x1p40) return 0;", size);
    for (const REQUIREMENT& fact : _unit.glob.Requirements()) {
      if (fact.nonnegative.Is_measured()) continue;
      _text += Comment({"Otherwise: " + fact.reason}, "  ");
      Line("  if ({} < 0) return 0;", Text(fact.nonnegative));
    }
    Line("  return 1;\n}}");
  }

  void Print_spare_tasks() {
    EXPR spare = _unit.glob.Int(0);
    for (const NODE_PTR launch : _unit.launches) {
      if (_launches.Is_threaded(launch)) spare = spare + launch.As<LAUNCH>().schedule.tasks.Upper_bound() - 1;
    }
    Line("\n#ifdef _OPENMP\n/* The work that other threads could take over. */");
    Line("static int64_t spare_tasks(const int64_t* dims) {{\n  (void)dims;\n  return {};\n}}\n#endif", Text(spare));
  }

  // A function that writes a list of numbers for each tensor.
  void Print_per_tensor(std::string_view name, const std::function<EXPRS(TYPE_PTR)>& numbers) {
    Line(
        "\nstatic void {}(int tensor, const int64_t* dims, int64_t* to) {{\n  (void)dims, (void)to;\n  switch (tensor) "
        "{{",
        name);
    int index = 0;
    for (const NODE_PTR tensor : _unit.Tensors()) {
      std::string stores;
      int position = 0;
      for (const EXPR number : numbers(Largest_type(tensor.Type())))
        stores += fmt::format("to[{}] = {}; ", position++, Text(number));
      Line("    case {}: {}break;", index++, stores);
    }
    Line("    default: break;\n  }}\n}}");
  }

  void Print_sizes() {
    Print_per_tensor("write_shape", [](TYPE_PTR type) { return type.Shape(); });
    Print_per_tensor("write_strides", [](TYPE_PTR type) { return type.Strides(); });
    Print_per_tensor("write_offset",
                     [](TYPE_PTR type) { return EXPRS{type.Offset(EXPRS(type.Rank(), type.Elements().Lift(0)))}; });
    Line("\nstatic int64_t workspace_bytes(const int64_t* dims, int64_t threads) {{\n  (void)dims;");
    _text += _launches.Offsets();
    Line("  return {} + ({}) * threads;\n}}", Text(_workspace.bytes), Text(_workspace.scratch));
  }

  void Print_run() {
    const std::span names(_unit.argument_names);
    Line("\nAIRC_GATE {} {{", Run_prototype(_unit));
    Line("  if (!airc_processor_fits()) return {}ERROR_PROCESSOR;", _unit.macro_prefix);
    Line("  const void* const inputs[] = {{{}}};",
         _unit.inputs.empty() ? "NULL" : Join(names.first(_unit.inputs.size())));
    Line("  void* const outputs[] = {{{}}};", Join(names.subspan(_unit.inputs.size())));
    _text += fmt::format("  return {}_run_tensors(context, inputs, outputs);\n}}", _unit.name);
  }

  const UNIT& _unit;
  WORKSPACE _workspace;
  LAUNCH_TEXT _launches;
  std::string _text;
};

}  // namespace

std::string Source_text(const UNIT& unit, const CHECKSUMS& checksums) {
  const auto part = [&](std::string_view file) { return Named_prelude(file, unit.name); };
  const bool is_cuda = unit.target.is_cuda;
  std::string text = Replace_all(part("model.c"), "/* @execute */\n", part(is_cuda ? "execute.cuh" : "execute.h"));
  if (unit.decoder)
    text += "\n" + part("ranks.c") + "\n" + part(is_cuda ? "phase.cuh" : "phase.h") + "\n" + part("decoder.c");
  return Replace_all(text, "/* @definitions */", SOURCE_PRINTER(unit).Print(checksums));
}

}  // namespace air::codegen
