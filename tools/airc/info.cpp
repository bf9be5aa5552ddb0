#include <algorithm>

#include "air/base/text.h"
#include "air/dag/cost.h"
#include "air/dag/dag.h"
#include "air/ir/field_views.h"
#include "air/ir/section.h"
#include "codegen/emit/attr_json.h"
#include "codegen/prelude/core/weights.h"
#include "tools/airc/model.h"

namespace air::driver {
namespace {

// Of the file, or in flash.
int64_t Weights_size(const dag::SUMMARY& summary) { return AIRC_WEIGHTS_HEADER_SIZE + summary.weight_bytes; }

JSON Tensors_json(const NODES& tensors) {
  JSON list = JSON::array();
  for (const NODE_PTR tensor : tensors)
    codegen::Add_type(list.emplace_back(JSON{{"name", tensor.Sym().Name()}}), tensor.Type());
  return list;
}

void Print_summary_json(GLOB_SCOPE& glob, const dag::SUMMARY& summary) {
  JSON modules = JSON::array();
  for (const dag::MODULE_SUMMARY& module : summary.modules) {
    modules.push_back(
        {{"path", module.path}, {"operations", module.operations}, {"flops", codegen::Size_json(glob, module.flops)}});
    if (Has_sections(glob.Entry())) modules.back()["backward_flops"] = codegen::Size_json(glob, module.backward_flops);
  }
  const JSON info = {{"format", "airc-info"},
                     {"version", 1},
                     {"inputs", Tensors_json(glob.Entry().Nodes(OPCODE::PARAM))},
                     {"outputs", Tensors_json(Outputs(glob.Entry()))},
                     {"dims", codegen::Dims_json(glob.Listed_dims())},
                     {"unlisted_dims", codegen::Unlisted_dims_json(glob)},
                     {"modules", modules},
                     {"parameters", summary.parameters},
                     {"flops", codegen::Size_json(glob, summary.modules[0].flops)},
                     {"launches", summary.launches},
                     {"kernels", summary.kernels},
                     {"weights_bytes", Weights_size(summary)},
                     {"cache_bytes", summary.memory.cache},
                     {"tensor_bytes", summary.memory.tensors},
                     {"ram_bytes", summary.memory.Ram()},
                     {"workspace",
                      {{"dims", summary.memory.dims},
                       {"bytes", summary.memory.buffers},
                       {"lower_bound", summary.live_bytes},
                       {"bytes_per_thread", summary.memory.scratch}}}};
  fmt::print("{}", Json_text(info));
}

std::string Count_text(EXPR count) {
  return count.Constant() ? Scaled(static_cast<double>(count.Range().min)) : count.Text();
}

std::string Measured_lines(GLOB_SCOPE& glob) {
  std::string lines;
  for (const NODE_PTR node : glob.Entry().Nodes()) {
    if (!Is_control(node)) continue;
    const EXPR dim = node.As<CONTROL>().dim;
    lines += fmt::format("measured    {} up to {}\n", Printable(glob.Dims()[dim.As_dim().Value()].name),
                         dim.Upper_bound().Text());
  }
  return lines;
}

void Print_summary(GLOB_SCOPE& glob, const dag::SUMMARY& summary, const std::string& measured, size_t depth) {
  for (const auto& [label, tensors] :
       {std::pair{"input", glob.Entry().Nodes(OPCODE::PARAM)}, {"output", Outputs(glob.Entry())}}) {
    for (const NODE_PTR tensor : tensors)
      fmt::print("{:<11} {} {}\n", label, Printable(tensor.Sym().Name()), tensor.Type().Text());
  }
  for (const DIM_DATA& dim : glob.Given_dims())
    fmt::print("dimension   {} from {} to {}\n", Printable(dim.name), dim.min, dim.max);
  fmt::print("{}", measured);
  fmt::print("parameters  {}\n", Count_text(glob.Int(summary.parameters)));
  fmt::print("FLOPs       {}\n", Count_text(summary.modules[0].flops));
  fmt::print("launches    {}, of {} kernels\n", summary.launches, summary.kernels);
  fmt::print("weights     {} bytes\n", Weights_size(summary));
  if (summary.memory.cache > 0) fmt::print("cache       {} bytes\n", summary.memory.cache);
  std::string sizes;
  for (size_t i = 0; i < glob.Given_dims().size(); ++i)
    sizes +=
        fmt::format("{} {} = {}", i == 0 ? ", at" : " and", Printable(glob.Dims()[i].name), summary.memory.dims[i]);
  fmt::print("workspace   {} bytes (lower bound {}), and {} for each thread{}\n", summary.memory.buffers,
             summary.live_bytes, summary.memory.scratch, sizes);
  fmt::print("RAM         {} bytes on one thread, with {} for the inputs and outputs\n", summary.memory.Ram(),
             summary.memory.tensors);

  const auto print_row = [&](const std::string& module, const auto& operations, const std::string& all,
                             const std::string& backward) {
    fmt::print("{:<48} {:>10}  {}\n", module, operations,
               Has_sections(glob.Entry()) ? fmt::format("{:<24}  {}", all, backward) : all);
  };
  const auto flops_text = [](EXPR flops) { return flops == 0 ? "-" : Count_text(flops); };
  fmt::print("\n");
  print_row("module", "operations", Has_sections(glob.Entry()) ? "forward FLOPs" : "FLOPs", "backward FLOPs");
  for (const dag::MODULE_SUMMARY& module : summary.modules) {
    if (module.depth > depth) continue;
    const std::string leaf = module.depth == 0 ? "/" : module.path.substr(module.path.rfind('/') + 1);
    print_row(std::string(2 * module.depth, ' ') + Printable(leaf), module.operations,
              flops_text(module.flops - module.backward_flops), flops_text(module.backward_flops));
  }
}

}  // namespace

int Info(const INFO_OPTIONS& options) {
  MODEL_OPTIONS model = options.model;
  model.assumes_bounds = true;
  const PROGRAM program = Load_model(model);
  const std::string measured = Measured_lines(*program);  // Lowering adds loops of its own.
  const auto backward = dag::Backward_flops(program->Entry());
  const auto flops = Lower_with_flops(*program, options.model);
  const dag::SUMMARY summary = dag::Summarise(program->Entry(), flops, backward);
  if (options.is_json) {
    Print_summary_json(*program, summary);
  } else {
    Print_summary(*program, summary, measured, options.depth);
  }
  return 0;
}

}  // namespace air::driver
