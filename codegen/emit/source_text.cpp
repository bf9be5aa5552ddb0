// The definitions that codegen/prelude/core/model.c builds the interface on: kernels, tables and checks.
#include <algorithm>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "air/dag/dag.h"
#include "air/ir/expr_tab.h"
#include "air/ir/loop_views.h"
#include "air/memory/updated_inputs.h"
#include "air/tensor/strided.h"
#include "codegen/emit/c_text.h"
#include "codegen/emit/decoder_text.h"
#include "codegen/emit/gradients_text.h"
#include "codegen/emit/header_text.h"
#include "codegen/emit/kernels_text.h"
#include "codegen/emit/launch_text.h"
#include "codegen/emit/source_printer.h"
#include "codegen/emit/tokenizer_text.h"
#include "codegen/emit/variants_text.h"
#include "codegen/legalise/legalise.h"

namespace air::codegen {
namespace {

// The functions through which the interface runs one unit's launches.
class LAUNCHES_PRINTER : SOURCE_PRINTER {
 public:
  explicit LAUNCHES_PRINTER(const UNIT& unit) : SOURCE_PRINTER(unit), _launches(unit) {}

  std::string Print() {
    _text += _launches.Offsets_function();
    Line("\nstatic int64_t {}workspace_bytes(const int64_t* dims, int64_t threads) {{\n  (void)dims;",
         _unit.variant_prefix);
    _text += _launches.Offsets();
    Line("  return {} + ({}) * threads;\n}}", Text(_unit.workspace.bytes), Text(_unit.workspace.scratch));
    if (Host_of(_unit.target) == HOST::THREADS) Print_spare_tasks();
    return _text + _launches.Function();
  }

 private:
  std::string Text(EXPR expr) const { return _launches.Text(expr); }

  void Print_spare_tasks() {
    EXPRS distinct;
    ID_MAP<EXPR_ID, int64_t> counts;
    for (const NODE_PTR node : _unit.launches) {
      const LAUNCH launch = node.As<LAUNCH>();
      if (!launch.is_single && counts[launch.schedule.tasks.Id()]++ == 0) distinct.push_back(launch.schedule.tasks);
    }
    STEPS steps;
    steps.reserve(distinct.size());
    for (const EXPR tasks : distinct)
      steps.push_back({fmt::format("*tasks += {};", Text((tasks.Upper_bound() - 1) * counts[tasks.Id()]))});
    Line("\n#ifdef AIRC_THREADS\n/* The work that other threads could take over. */{}#endif",
         Sequence_text(_unit.name, _unit.variant_prefix + "add_spare_tasks",
                       {{"const int64_t*", "dims"}, {"int64_t*", "tasks"}}, steps));
  }

  LAUNCH_TEXT _launches;
};

class DEFINITIONS_PRINTER : SOURCE_PRINTER {
 public:
  explicit DEFINITIONS_PRINTER(const UNITS& units) : SOURCE_PRINTER(Lead_of(units)), _units(units), _launches(_unit) {}

  std::string Print(const CHECKSUMS& checksums) {
    Line("#define AIRC_MOST_PARTS {}", Most_parts(_units));
    Include("parts.h");
    Line("\n#if AIRC_PART < AIRC_USED_PARTS");
    Print_kernels();
    Line("#endif\n\n#if AIRC_PART == 0");
    Print_host_prelude();
    Print_shards(checksums);
    Print_tables();
    if (_unit.decoder) _text += Decoder_tables(_unit);
    Print_check_sizes();
    Print_sizes();
    const auto launches = [](const UNIT& unit) { return LAUNCHES_PRINTER(unit).Print(); };
    _text += Has_variants() ? Dispatch_text(_units, launches) : launches(_unit);
    Print_run();
    return std::move(_text);
  }

 private:
  std::string Text(EXPR expr) const { return _launches.Text(expr); }
  bool Has_variants() const { return !_unit.variant_prefix.empty(); }

  void Print_kernels() {
    const TARGET& target = _unit.target;
    if (!target.feature_macro.empty() && !Has_variants()) {
      const std::string flags =
          target.c_flags.empty() ? "" : fmt::format("Build with `{}`, or define", Kernel_flags(target));
      Line("#if !defined({}) && !defined(AIRC_ANY_CPU)", target.feature_macro);
      Line("#error \"These kernels are for {}. {} AIRC_ANY_CPU to run them slowly.\"\n#endif", target.name,
           flags.empty() ? "Define" : flags);
    }
    _text += Base_prelude(_unit);
    // The host's code has had the first turn.
    const auto first_turn = Most_parts(_units) > 1 ? std::optional<size_t>(1) : std::nullopt;
    _text += Has_variants() ? Variant_kernels_text(_units) : Kernels_text(_unit, first_turn);
  }

  void Print_host_prelude() {
    if (_unit.dialect.Has_device())
      Line("#define AIRC_FLAG_BYTES {}", _unit.workspace.reserved - Stamp_bytes(_unit.entry));
    // A GPU's host code is not compiled for any processor.
    if (_unit.target.is_cuda) Line("#define AIRC_GATE\n#define airc_processor_fits() 1");
    Include("tile_permission.h", !_unit.target.is_cuda);
    Include("cpu_features.h", !_unit.target.is_cuda);
    Include("processor.h", !_unit.target.is_cuda && !Has_variants());
    Include("weights.h");
    Include("versions.h", _unit.is_checked);
    Include("sample.h", _unit.decoder.has_value());
    Include("mesh.h", _unit.decoder.has_value());
    Include("links.h", _unit.mesh.Ranks() > 1);
    Include(_unit.dialect.exchange, _unit.mesh.Ranks() > 1);
  }

  void Print_shards(const CHECKSUMS& checksums) {
    Line("\nstatic const void* weights_of(const {}_context* context) {{", _unit.name);
    if (_unit.embeds_weights) Line("  if (context->weights == NULL) return {}_weights();", _unit.name);
    Line("  return context->weights;\n}}");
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
    for (const NODE_PTR tensor : _unit.tensors) {
      const TENSOR_ATTRS& attrs = tensor.Type().Tensor_attrs();
      const char* memory = _unit.dialect.Has_device() && attrs.device != "cpu" ? "DEVICE"
                           : attrs.pin_memory                                  ? "PINNED"
                                                                               : "HOST";
      const auto updated = std::ranges::find(_unit.inputs, dag::Updated_input(_unit.entry, tensor));
      Line("  {{{}, \"{}\", {}, {}, {}MEMORY_{}, {}}},", String_literal(tensor.Sym().Name()), Name_of(tensor.Dtype()),
           Size_of(tensor.Dtype()), tensor.Rank(), _unit.macro_prefix, memory,
           updated == _unit.inputs.end() ? -1 : updated - _unit.inputs.begin());
    }
    Line("}};\n\nstatic const {}_dim_info dim_infos[] = {{", _unit.name);
    for (size_t i = 0; i < _unit.glob.Given_dims().size(); ++i) {
      const DIM_DATA& dim = _unit.glob.Dims()[i];
      const auto place = First_place(DIM_ID(i));
      Line("  {{{}, {}, {}, {}, {}}},", String_literal(dim.name), dim.min, dim.max, place.first, place.second);
    }
    Line("  {{NULL, 0, 0, 0, 0}},\n}};");
    Print_usual_sizes();
    if (!_unit.is_profiled && !_unit.dialect.Has_device()) return;
    Line("\n#if defined({}LAUNCH_COUNT) || defined(AIRC_NVTX)", _unit.macro_prefix);
    Line("static const char* const launch_labels[] = {{");
    for (const NODE_PTR launch : _unit.launches) Line("  {},", Label_literal(launch));
    Line("}};\n#endif");
  }

  void Print_usual_sizes() {
    std::string cases;
    for (size_t i = _unit.glob.Listed_dims().size(); i < _unit.glob.Given_dims().size(); ++i) {
      Line("#define {}{} {}", _unit.macro_prefix, Upper_case(_unit.dim_names[i]), i);
      cases += fmt::format("  if (dim == {}) return {};\n", i, Text({_unit.glob.Exprs(), _unit.glob.Dims()[i].usual}));
    }
    Line("\nstatic int64_t usual_size(int dim, const int64_t* dims) {{\n{}  return (void)dim, (void)dims, 0;\n}}",
         cases);
  }

  void Print_check_sizes() {
    const auto refuse_if = [&](const std::string& is_wrong) {
      return fmt::format("if ({}) return {}ERROR_DIMENSION;", is_wrong, _unit.macro_prefix);
    };
    // A product of doubles cannot overflow. Once these hold, no size or offset below can either.
    std::set<std::string> sizes;
    ID_MAP<TYPE_ID, bool> is_seen;
    for (const NODE_PTR node : _unit.entry.Nodes()) {
      if (!node.Type().Is(TYPE_KIND::TENSOR) || std::exchange(is_seen[node.Type().Id()], true)) continue;
      int64_t fixed = Size_of(node.Dtype());
      double most = 1;
      std::string factors;
      for (const EXPR size : Largest_shape(node.Type())) {
        const int64_t largest = std::max<int64_t>(size.Range().max, 1);
        // A type's constant sizes come to at most MAX_BYTES, unless they are the bounds of measured ones.
        if (size.Constant() && fixed <= TYPE_PTR::MAX_BYTES / largest) {
          fixed *= largest;
        } else {
          most *= static_cast<double>(largest);
          factors += fmt::format(" * (double)({})", Text(size));
        }
      }
      if (static_cast<double>(fixed) * most > static_cast<double>(TYPE_PTR::MAX_BYTES))
        sizes.insert(fmt::format("(double){}{}", fixed, factors));
    }
    STEPS steps;
    steps.reserve(sizes.size());
    for (const std::string& size : sizes) steps.push_back({refuse_if(size + " > 0x1p40")});
    for (const REQUIREMENT& fact : _unit.glob.Requirements()) {
      if (!fact.nonnegative.Is_measured())
        steps.push_back({refuse_if(Text(fact.nonnegative) + " < 0"), Comment({"Otherwise: " + fact.reason}, "")});
    }
    _text += Sequence_text(_unit.name, "check_sizes", {{"const int64_t*", "dims"}}, steps);
  }

  // A function that writes a list of numbers for each tensor.
  void Print_per_tensor(std::string_view name, const std::function<EXPRS(TYPE_PTR)>& numbers) {
    Line(
        "\nstatic void {}(int tensor, const int64_t* dims, int64_t* to) {{\n  (void)dims, (void)to;\n  switch (tensor) "
        "{{",
        name);
    int index = 0;
    for (const NODE_PTR tensor : _unit.tensors) {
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
  }

  void Print_run() {
    const std::span names(_unit.argument_names);
    Line("\nAIRC_GATE {} {{", Run_prototype(_unit));
    Line("  if (!airc_processor_fits()) return {}ERROR_PROCESSOR;", _unit.macro_prefix);
    Line("  const void* const inputs[] = {{{}}};",
         _unit.inputs.empty() ? "NULL" : Join(names.first(_unit.inputs.size())));
    Line("  void* const outputs[] = {{{}}};", Join(names.subspan(_unit.inputs.size(), _unit.outputs.size())));
    _text += fmt::format("  return {}_run_tensors(context, inputs, outputs);\n}}", _unit.name);
  }

  const UNITS& _units;
  LAUNCH_TEXT _launches;
};

}  // namespace

std::string Source_text(const UNITS& units, const CHECKSUMS& checksums, std::string_view more) {
  const UNIT& unit = Lead_of(units);
  const auto part = [&](std::string_view file) { return Named_prelude(file, unit.name); };
  std::string text = Replace_all(part("model.c"), "/* @execute */\n", part(unit.dialect.execute));
  if (unit.decoder) text += Decoder_definitions(unit);
  text = Replace_all(text, "/* @definitions */", DEFINITIONS_PRINTER(units).Print(checksums));
  text += Tokenizer_definitions(unit);
  return text.append(Gradient_definitions(unit)).append(more).append("#endif /* AIRC_PART == 0 */\n");
}

}  // namespace air::codegen
