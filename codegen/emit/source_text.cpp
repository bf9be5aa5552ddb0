// The definitions that codegen/prelude/model.c builds the interface on: kernels, tables, checks and launches.
#include <algorithm>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "air/dag/dag.h"
#include "air/ir/expr_tab.h"
#include "codegen/emit/c_text.h"
#include "codegen/emit/exchange_text.h"
#include "codegen/emit/header_text.h"
#include "codegen/emit/kernel_text.h"
#include "codegen/emit/prelude.h"
#include "codegen/emit/version_text.h"

namespace air::codegen {
namespace {

class SOURCE_PRINTER {
 public:
  explicit SOURCE_PRINTER(const UNIT& unit)
      : _unit(unit), _workspace(unit.entry.Nodes(OPCODE::WORKSPACE)[0].As<WORKSPACE>()) {
    for (size_t i = 0; i < unit.inputs.size(); ++i) _slots[unit.inputs[i].Sym().Id()] = fmt::format("inputs[{}]", i);
    for (size_t i = 0; i < unit.outputs.size(); ++i) _slots[unit.outputs[i].Sym().Id()] = fmt::format("outputs[{}]", i);
    for (size_t i = 0; i < unit.dim_names.size(); ++i)
      _dims.push_back(fmt::format("dims[{}{}]", unit.macro_prefix, Upper_case(unit.dim_names[i])));
  }

  std::string Print(const CHECKSUMS& checksums) {
    Print_prelude();
    std::set<FUNC_ID> printed;
    for (const NODE_PTR launch : _unit.launches) {
      if (Is_empty(launch) || Is_device_copy(launch) || Is_exchange(launch) ||
          !printed.insert(launch.Func().Id()).second)
        continue;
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
    Print_launches();
    Print_run();
    return std::move(_text);
  }

 private:
  template <typename... ARGS>
  void Line(fmt::format_string<ARGS...> format, ARGS&&... args) {
    _text += fmt::format(format, std::forward<ARGS>(args)...) + "\n";
  }
  std::string Text(EXPR expr) const { return Expr_text(expr, _dims); }
  static bool Is_empty(NODE_PTR launch) { return launch.Type().Elements() == 0; }
  static std::string Modules_text(NODE_PTR launch) { return launch.Tags().empty() ? "/" : Join(launch.Tags()); }
  bool Is_device_copy(NODE_PTR launch) const {
    return _unit.target.is_cuda && launch.As<LAUNCH>().kind == LAUNCH::TRANSFER;
  }
  bool Is_threaded(NODE_PTR launch) const {
    return !Is_exchange(launch) && SIGNATURE(launch.Func(), _unit.target).takes_thread;
  }

  void Print_prelude() {
    const TARGET& target = _unit.target;
    if (!target.feature_macro.empty()) {
      Line("#if !defined({}) && !defined(AIRC_ANY_CPU)", target.feature_macro);
      Line("#error \"These kernels are for {}. Build with `{}`, or define AIRC_ANY_CPU to run them slowly.\"\n#endif",
           target.name, Kernel_flags(target));
    }

    if (target.is_cuda) {
      Line("#define AIRC_FLAG_BYTES {}", _unit.Flag_bytes());
    } else {
      Line("#define AIRC_IS_THREADED {:d}",
           std::ranges::any_of(_unit.launches, [&](NODE_PTR launch) { return Is_threaded(launch); }));
    }

    if (target.lanes > 1) Line("#define AIRC_LANES {}", target.lanes);
    for (const char* file : {"scalar.h", "weights.h", target.is_cuda ? "launch.cuh" : "threads.h"})
      _text.append("\n").append(Prelude(file));
    if (target.lanes > 1) _text.append("\n").append(Prelude("vector.h"));
    if (_unit.is_checked) _text.append("\n").append(Prelude("versions.h"));
    if (_unit.Has_opcode(OPCODE::MULTIPLY_BLOCK) || _unit.Has_opcode(OPCODE::ROUND_BLOCK))
      _text.append("\n").append(Prelude("blocks.h"));
    if (_unit.decoder) _text.append("\n").append(Prelude("sample.h")).append("\n").append(Prelude("mesh.h"));
    if (_unit.mesh.Ranks() > 1) _text.append("\n").append(Named_prelude("exchange.h", _unit.name));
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
      Line("  {{{}, \"{}\", {}, {}}},", String_literal(tensor.Sym().Name()), Name_of(tensor.Dtype()),
           Size_of(tensor.Dtype()), tensor.Rank());
    }
    Line("}};\n\nstatic const {}_dim_info dim_infos[] = {{", _unit.name);
    for (size_t i = 0; i < _dims.size(); ++i) {
      const DIM_DATA& dim = _unit.glob.Dims()[i];
      const auto place = First_place(DIM_ID(i));
      Line("  {{{}, {}, {}, {}, {}}},", String_literal(dim.name), dim.min, dim.max, place.first, place.second);
    }
    Line("  {{NULL, 0, 0, 0, 0}},\n}};");
    if (!_unit.is_profiled) return;
    Line("\nstatic const char* const launch_labels[] = {{");
    for (const NODE_PTR launch : _unit.launches)
      Line("  {},", String_literal(Printable(launch.As<LAUNCH>().kind + " " + Modules_text(launch))));
    Line("}};");
  }

  void Print_decoder_tables(const DECODER_INFO& decoder) {
    constexpr int64_t PER_LINE = 16;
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
      for (const EXPR size : node.Shape()) {
        (size.Constant() ? fixed : most) *= static_cast<double>(std::max<int64_t>(size.Range().max, 1));
        if (!size.Constant()) factors += fmt::format(" * (double)({})", Text(size));
      }
      if (fixed * most > static_cast<double>(TYPE_PTR::MAX_BYTES))
        sizes.insert(fmt::format("{:.1f}{}", fixed, factors));
    }
    for (const std::string& size : sizes) Line("  if ({} > 0x1p40) return 0;", size);
    for (const REQUIREMENT& fact : _unit.glob.Requirements()) {
      _text += Comment({"Otherwise: " + fact.reason}, "  ");
      Line("  if ({} < 0) return 0;", Text(fact.nonnegative));
    }
    Line("  return 1;\n}}");
  }

  void Print_offsets() {
    for (const NODE_PTR node : _unit.entry.Nodes(OPCODE::INDEX))
      Line("  const int64_t v{0} = {1};\n  (void)v{0};", node.Id().Value(), Text(node.Expr()));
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
      for (const EXPR number : numbers(tensor.Type())) stores += fmt::format("to[{}] = {}; ", position++, Text(number));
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
    Print_offsets();
    Line("  return {} + ({}) * threads;\n}}", Text(_workspace.bytes + _unit.Flag_bytes()), Text(_workspace.scratch));
  }

  std::string Pointer(NODE_PTR value, bool is_read) const {
    const NODE_PTR place = _unit.storages[value.Id()];
    std::string address;
    if (place.Is(OPCODE::WEIGHT)) {
      address = fmt::format("(weights + {})", place.Int());
    } else if (place.Is(OPCODE::STATE)) {
      address = fmt::format("((char*)context->cache + {})", place.As<STATE>().offset);
    } else if (place.Is(OPCODE::BUFFER)) {
      address = place.Expr() == 0 ? "workspace" : fmt::format("(workspace + ({}))", Text(place.Expr()));
    } else {
      address = _slots[place.Sym().Id()];
    }
    return fmt::format("({}{}*){}", is_read ? "const " : "", C_type(value.Type().Storage_dtype()), address);
  }

  std::string Call(NODE_PTR node) const {
    const LAUNCH launch = node.As<LAUNCH>();
    if (Is_exchange(node)) {
      return "if (thread == 0) " + Exchange_text(node, _unit.mesh, Pointer(launch.destination, false),
                                                 launch.inputs.empty() ? "NULL" : Pointer(launch.inputs[0], true),
                                                 _dims);
    }
    const SIGNATURE signature(*launch.kernel, _unit.target);
    std::vector<std::string> pointers = {Pointer(launch.destination, false)};
    for (size_t i = 0; i < launch.inputs.size(); ++i) {
      if (signature.takes_pointer[i + 1]) pointers.push_back(Pointer(launch.inputs[i], true));
    }
    std::vector<std::string> rest;
    if (signature.takes_scratch) rest.emplace_back("(float*)scratch");
    for (const DIM_ID dim : signature.dims) rest.push_back(_dims[dim.Value()]);
    if (signature.takes_failed) rest.emplace_back("failed");
    if (signature.takes_thread) rest.emplace_back("thread, threads");
    if (!rest.empty()) pointers.push_back(Join(rest));
    const std::string arguments = Join(pointers, ",\n      ");

    // An empty result needs no work, and its kernel may take its sizes to be positive.
    std::vector<std::string> conditions;
    if (node.Type().Elements().Range().min <= 0) conditions.push_back(Text(node.Type().Elements()) + " > 0");
    if (_unit.target.is_cuda) {
      conditions.push_back(
          Is_device_copy(node)
              ? fmt::format("cudaMemcpyAsync({}, (size_t)({}), cudaMemcpyDefault, stream) != cudaSuccess",
                            Pointer(node, false) + ", " + Pointer(node.Operand(1), true), Text(node.Type().Bytes()))
              : fmt::format("!airc_launch({}, {}, stream,\n      {})", _unit.Kernel_name(node),
                            Text(launch.schedule.tasks), arguments));
      return fmt::format("if ({}) return {}ERROR_DEVICE;", Join(conditions, " && "), _unit.macro_prefix);
    }
    if (!signature.takes_thread) conditions.emplace_back("thread == 0");
    const std::string call = fmt::format("{}(\n      {});", _unit.Kernel_name(node), arguments);
    return conditions.empty() ? call : fmt::format("if ({}) {}", Join(conditions, " && "), call);
  }

  std::string Origin_comment(NODE_PTR launch, size_t index) const {
    const SOURCE_TAB& sources = _unit.glob.Sources();

    const auto operation = [&](SOURCE_ID id) {
      return sources[id].type +
             (sources[id].name.empty() ? fmt::format(" #{}", id.Value()) : " " + Quote(sources[id].name));
    };
    return Comment(
        {fmt::format("Launch {}: {} to {}", index, launch.As<LAUNCH>().kind, launch.Type().Text()),
         "modules: " + Modules_text(launch), "operations: " + Join(sources.Flatten(launch.Origin()), ", ", operation)},
        "  ");
  }

  std::string Hook(size_t launch) const {
    if (!_unit.is_profiled) return "";
    return fmt::format("  if ({}context->on_launch) context->on_launch(context->user, {});\n",
                       _unit.target.is_cuda ? "" : "thread == 0 && ", launch);
  }

  std::string Launches_text(const VERSION_TEXT& versions) const {
    const std::string barrier = "  AIRC_BARRIER(threads)\n";
    std::string text;
    size_t phase_start = 0;
    size_t index = 0;
    NODE_PTR previous;
    for (const NODE_PTR node : _unit.entry.Nodes()) {
      if (node.Is(OPCODE::BEGIN_PHASE)) {
        const std::string shard =
            node.Ints(2).empty() ? "" : fmt::format("shard_of(context) == {} && ", node.Ints(2)[0]);
        text += "\n" + Comment({"Phase: " + std::string(node.Str(0))}, "  ") +
                fmt::format("  if ({}{} > 0) {{", shard, Text(node.Expr(1)));
        phase_start = text.size();
        text += index > 0 && !_unit.target.is_cuda ? "\n" + barrier : "";
        previous = {};
      } else if (node.Is(OPCODE::END_PHASE)) {
        const std::string inside = Replace_all(Replace_all(text.substr(phase_start), "\n", "\n  "), "\n  \n", "\n\n");
        text.replace(phase_start, std::string::npos, inside).append("}\n");
      } else if (node.Is(OPCODE::LAUNCH)) {
        const bool is_step = !Is_empty(node) || _unit.is_profiled;
        if (is_step && previous && (Is_threaded(previous) || Is_threaded(node))) text += barrier;
        text += "\n" + Origin_comment(node, index) + versions.Before(node) + Hook(index);
        if (!Is_empty(node)) text += "  " + Call(node) + "\n";
        if (is_step) previous = node;
        ++index;
      }
    }
    return text;
  }

  void Print_launches() {
    const bool is_cuda = _unit.target.is_cuda;
    const VERSION_TEXT versions(_unit);
    Line(
        "\nstatic {0}_status launch_all(const {0}_context* context, const void* const* inputs, void* const* outputs,\n "
        "   int* failed, {1}) {{",
        _unit.name, is_cuda ? "cudaStream_t stream" : "int64_t thread, int64_t threads");
    Line("  const int64_t* const dims = context->dims;");
    Line("  const char* const weights = (const char*)context->weights + AIRC_WEIGHTS_HEADER_SIZE;");
    Line("  char* const workspace = (char*)context->workspace;");
    Line("  (void)inputs, (void)outputs, (void)failed, (void)dims, (void)weights, (void)workspace, {};",
         is_cuda ? "(void)stream" : "(void)thread, (void)threads");
    if (_unit.mesh.Shards() > 1) Line("  {0}_links* const links = ({0}_links*)context->links;", _unit.name);
    Print_offsets();
    if (_workspace.scratch != 0) {
      Line("  char* const scratch = workspace + ({}) + ({}) * thread;\n  (void)scratch;", Text(_workspace.bytes),
           Text(_workspace.scratch));
    }
    _text += versions.Declarations([&](EXPR expr) { return Text(expr); });
    _text += Launches_text(versions);
    if (_unit.is_profiled && !is_cuda) Line("  AIRC_BARRIER(threads)");
    _text += Hook(_unit.launches.size());
    if (_unit.mesh.Shards() > 1)
      Line("  if (thread == 0 && links->has_failed) return {}ERROR_COMMUNICATION;", _unit.macro_prefix);
    Line("{}  return {}OK;\n}}", versions.At_end(), _unit.macro_prefix);
  }

  void Print_run() {
    const std::span names(_unit.argument_names);
    Line("\n{} {{", Run_prototype(_unit));
    Line("  const void* const inputs[] = {{{}}};",
         _unit.inputs.empty() ? "NULL" : Join(names.first(_unit.inputs.size())));
    Line("  void* const outputs[] = {{{}}};", Join(names.subspan(_unit.inputs.size())));
    _text += fmt::format("  return {}_run_tensors(context, inputs, outputs);\n}}", _unit.name);
  }

  const UNIT& _unit;
  WORKSPACE _workspace;
  ID_MAP<SYM_ID, std::string> _slots;
  std::vector<std::string> _dims;
  std::string _text;
};

}  // namespace

std::string Source_text(const UNIT& unit, const CHECKSUMS& checksums) {
  return Replace_all(Named_prelude("model.c", unit.name), "/* @definitions */", SOURCE_PRINTER(unit).Print(checksums)) +
         (unit.decoder ? "\n" + Named_prelude("ranks.c", unit.name) + "\n" + Named_prelude("decoder.c", unit.name)
                       : "");
}

}  // namespace air::codegen
