#include "codegen/emit/header_text.h"

#include <algorithm>

#include "air/ir/loop_views.h"
#include "codegen/emit/c_text.h"
#include "codegen/emit/decoder_text.h"
#include "codegen/emit/gradients_text.h"
#include "codegen/emit/prelude.h"
#include "codegen/emit/tokenizer_text.h"

namespace air::codegen {

std::string Run_prototype(const UNIT& unit) {
  std::string text = fmt::format("{0}_status {0}_run(\n    const {0}_context* context", unit.name);
  for (size_t i = 0; i < unit.inputs.size() + unit.outputs.size(); ++i) text += ",\n    " + unit.Parameter(i);
  return text + ")";
}

std::string Header_text(const UNITS& units) {
  const UNIT& unit = Lead_of(units);
  std::string text;
  const auto define = [&](std::string_view macro, const auto& value) {
    text += fmt::format("#define {}{} {}\n", unit.macro_prefix, macro, value);
  };
  const size_t listed_dims = unit.glob.Listed_dims().size();
  if (unit.dialect.Has_device()) {
    STREAM_EVENT last = {0, 0};
    for (const NODE_PTR node : unit.entry.Nodes()) {
      if (!node.Is(OPCODE::RECORD_EVENT) && !node.Is(OPCODE::WAIT_EVENT)) continue;
      const STREAM_EVENT used = node.As<STREAM_EVENT>();
      last = {std::max(last.stream, used.stream), std::max(last.event, used.event)};
    }
    define("TARGET_CUDA", 1);
    define("STREAM_COUNT", last.stream + 1);
    define("EVENT_COUNT", last.event + 1);
    if (unit.Has_opcode(OPCODE::BLAS_PRODUCT)) define("USES_CUBLAS", 1);
    const std::string gpu = Gpu_of(unit.entry);
    if (!gpu.empty()) define("CUDA_DEVICE", gpu.substr(gpu.find(':') + 1));
  }
  define("INPUT_COUNT", unit.inputs.size());
  define("OUTPUT_COUNT", unit.outputs.size());
  define("DIM_COUNT", listed_dims);
  define("MAX_RANK", unit.max_rank);
  if (unit.is_profiled) define("LAUNCH_COUNT", unit.launches.size());
  if (unit.shards.size() > 1) text += "/* Of the largest shard. */\n";
  for (const auto& [macro, size] :
       {std::pair{"WEIGHTS_SIZE", &UNIT::SHARD::weights_size}, {"CACHE_SIZE", &UNIT::SHARD::cache_size}})
    define(macro, fmt::format("((size_t){}u)", std::ranges::max(unit.shards, {}, size).*size));
  if (unit.embeds_weights) define("EMBEDS_WEIGHTS", 1);
  if (unit.decoder) text += Decoder_macros(unit);

  bool is_fixed = true;
  int64_t bytes = 0;
  int64_t scratch = 0;
  for (const UNIT* each : units) {
    is_fixed = is_fixed && each->workspace.bytes.Constant() && each->workspace.scratch.Constant();
    bytes = std::max(bytes, each->workspace.bytes.Range().max);
    scratch = std::max(scratch, each->workspace.scratch.Range().max);
  }
  if (is_fixed) {
    define("WORKSPACE_SIZE(threads)", fmt::format("((size_t){}u + (size_t){}u * (size_t)(threads))", bytes, scratch));
  }
  if (listed_dims > 0) text += "\n/* Positions in the context's dims. */\n";
  for (size_t i = 0; i < listed_dims; ++i) {
    const DIM_DATA& dim = unit.glob.Dims()[i];
    define(Upper_case(unit.dim_names[i]), fmt::format("{} /* {} to {} */", i, dim.min, dim.max));
  }
  text +=
      "\n/* Runs the model. A tensor is passed as the start of its storage, and is row-major unless its type says "
      "otherwise.\n * An output must not overlap any other tensor, but for the input that it updates. */\n" +
      Run_prototype(unit) + ";";
  std::string more = unit.dialect.queues.empty() ? "" : "\n" + Named_prelude(unit.dialect.queues, unit.name);
  if (!unit.variant_prefix.empty()) {
    more += fmt::format(
        "\n/* The name of the kernels that this processor gets, or null if none suit it. */\n"
        "const char* {}_cpu(void);\n",
        unit.name);
  }
  if (unit.decoder) more += "\n" + Named_prelude("decoder.h", unit.name);
  more += Tokenizer_declarations(unit) + Gradient_declarations(unit);
  const std::string header = Replace_all(Named_prelude("model.h", unit.name), "/* @includes */\n",
                                         unit.mesh.Ranks() > 1 ? "\n#include <mpi.h>\n" : "");
  return Replace_all(Replace_all(header, "/* @more */\n", more), "/* @declarations */", text);
}

}  // namespace air::codegen
