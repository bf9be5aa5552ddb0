#include "air/checkpoint/import.h"

#include <algorithm>
#include <filesystem>

#include "air/base/text.h"
#include "air/checkpoint/blocks.h"
#include "air/checkpoint/kv_cache.h"
#include "air/checkpoint/source.h"
#include "air/decoder/decoder_info.h"

namespace air::checkpoint {
namespace {

namespace fs = std::filesystem;

// A longer prompt goes in chunks of this many tokens, which bounds the workspace.
constexpr int64_t CHUNK = 256;
constexpr int64_t USUAL_CONTEXT = 4096;
constexpr size_t MAX_NAMED = 5;

int64_t Settled_context(const DESCRIPTION& model, const IMPORT_OPTIONS& options) {
  // RoPE has an answer for any position; a table of positions ends.
  const int64_t limit = model.positions ? model.max_positions : DECODER_INFO::MAX_CONTEXT;
  if (options.max_context < 0 || options.max_context > limit)
    Fail("--max-context {} is outside what this model can take, 1 to {}", options.max_context, limit);
  if (options.max_context != 0) return options.max_context;
  int64_t context = std::min(model.max_positions, USUAL_CONTEXT);
  while (context < std::min(options.needed_context, limit)) context *= 2;
  return std::min(context, limit);
}

// A file of a PEFT adapter, such as a LoRA, if the folder has one.
std::optional<std::string> Adapter_file(const fs::path& folder) {
  std::error_code ignored;
  for (const char* name : {"adapter_config.json", "adapter_model.safetensors", "adapter_model.bin"}) {
    if (fs::exists(fs::symlink_status(folder / name, ignored))) return name;
  }
  return std::nullopt;
}

void Refuse_lone_adapter(const fs::path& folder) {
  std::error_code ignored;
  const auto adapter = Adapter_file(folder);
  if (adapter && !fs::exists(fs::symlink_status(folder / "config.json", ignored)))
    Fail("this is only an adapter ({}), without a config.json; give its model, and this folder as --lora", *adapter);
}

// Says what transformers would act on, and the program does not.
void Report_ignored(const std::string& folder, const CONFIG& config, const DESCRIPTION& model,
                    const GENERATION_CONFIG& generation, const IMPORT_OPTIONS& options) {
  const auto warn = [&](const std::string& message) {
    if (options.warn) options.warn(folder + ": " + message);
  };
  if (const auto adapter = Adapter_file(folder); adapter && options.lora.empty())
    warn(
        fmt::format("the adapter beside the weights ({}) is not applied; --lora with this folder merges it", *adapter));
  if (config.Is_active("configuration_files"))
    warn("config.json: configuration_files is ignored; transformers may read one of those in place of config.json");
  for (const char* key : model.cache_limits) {
    if (!config.Is_below(key, options.max_context)) continue;
    warn(
        fmt::format("config.json: {} is ignored, as in this family's attention, but transformers' generate() keeps "
                    "only that many tokens in its cache",
                    config.Assignment(key)));
  }
  if (!generation.unsupported.empty()) {
    warn(fmt::format("{}: airc ignores {}, so its tokens can differ from transformers'", generation.file,
                     Join(generation.unsupported)));
  }
  if (!generation.left_to_caller.empty() && options.note) {
    options.note(fmt::format("{}: {} has {}, but airc takes sampling and length only from its own options", folder,
                             generation.file, Join(generation.left_to_caller)));
  }
}

STORED_TENSORS Tensors_of(const std::string& folder, const SOURCE& source, const DESCRIPTION& model,
                          const IMPORT_OPTIONS& options) {
  STORED_TENSORS tensors = source.read_tensors();
  if (!options.lora.empty()) {
    Merge_lora(options.lora, tensors, model.base.name,
               model.is_tied ? fmt::format("{}.{}.weight", model.base.name, model.tokens.name) : "");
  }
  const auto has_blocks = [](const auto& entry) { return entry.second.blocks != ENCODING::NONE; };
  if (Has_blocks(options.weights) && std::ranges::any_of(tensors, has_blocks) && options.warn) {
    options.warn(
        fmt::format("{}: its quantised matrices stay as they are; --weights {} applies only to those of floats", folder,
                    Name_of(options.weights)));
  }
  return tensors;
}

DECODER_INFO Settled_limits(const DESCRIPTION& model, const IMPORT_OPTIONS& options) {
  if (options.max_batch < 1 || options.max_batch > DECODER_INFO::MAX_BATCH)
    Fail("a batch of {} is outside the limits, 1 to {}", options.max_batch, DECODER_INFO::MAX_BATCH);
  if (options.max_step < 0 || options.max_step > DECODER_INFO::MAX_BATCH)
    Fail("a step of {} tokens is outside the limits, 1 to {}", options.max_step, DECODER_INFO::MAX_BATCH);
  DECODER_INFO info{.vocabulary = model.vocabulary,
                    .max_context = options.max_context,
                    .max_batch = options.max_batch,
                    .chunk = std::min({CHUNK, model.max_chunk, options.max_context}),
                    .end_tokens = {},
                    .is_recurrent = std::ranges::any_of(model.layers,
                                                        [&](const LAYER& layer) {
                                                          return layer.mixer == MIXER::GATED_DELTA ||
                                                                 (layer.mixer == MIXER::CONVOLUTION && model.taps > 1);
                                                        }),
                    .packs_prompts = true};
  if (!info.is_recurrent) info.max_step = options.max_step;
  Plan_cache(model, options, info);
  return info;
}

PROGRAM Build(const std::string& folder, IMPORT_OPTIONS options) {
  Refuse_lone_adapter(folder);
  const SOURCE source = SOURCE::Open(folder);
  const CONFIG& config = source.config;
  const auto in_config = [&] { return source.config_name; };
  DESCRIPTION model = Within(in_config, [&] { return Describe(config); });
  if (!options.only_layers.empty())
    model.layers = Mapped(options.only_layers, [&](size_t number) { return model.layers.at(number); });
  options.max_context = Settled_context(model, options);
  DECODER_INFO info = Settled_limits(model, options);
  const GENERATION_CONFIG generation = Read_generation_config(folder, config, source.config_name, model.vocabulary);
  info.end_tokens = generation.end_tokens;

  auto program = std::make_unique<GLOB_SCOPE>();
  FUNC_SCOPE func(*program);
  const std::string stored_type =
      Within(in_config, [&] { return config.Text("dtype", config.Text("torch_dtype", "")); });
  MODULE_BUILDER build(func, model, source.config_name,
                       options.has_weights ? std::optional(Tensors_of(folder, source, model, options)) : std::nullopt,
                       stored_type == "bfloat16"  ? DTYPE::BF16
                       : stored_type == "float16" ? DTYPE::F16
                                                  : DTYPE::F32);
  const PHASE_INPUTS inputs(build, info, options.has_prefill, options.has_decode);
  const auto add_phase = [&](const decoding::TENSOR& output) {
    build.Make(OPCODE::BEGIN_PHASE, program->None_type(), {},
               build.Fields().Str(output.phase).Expr(inputs.Count(output.phase)).Ints({}));
    const VALUE logits =
        BLOCKS(build, model, options, info, inputs.Rows(output.phase)).Logits(std::string(output.name));
    build.Result(logits.name, logits.node);
    build.Make(OPCODE::END_PHASE, program->None_type());
  };
  if (options.has_prefill) add_phase(decoding::PREFILL_LOGITS);
  if (options.has_decode) add_phase(decoding::DECODE_LOGITS);
  if (options.has_prefill && options.has_decode) info.Record(*program);
  if (const auto unused = build.Unused_weights(); !unused.empty() && options.warn) {
    options.warn(fmt::format("{}: {} has no use for {} tensor(s): {}", folder, source.config_name, unused.size(),
                             Quoted_list(unused, MAX_NAMED)));
  }
  Report_ignored(folder, config, model, generation, options);
  if (!source.note.empty() && options.note) options.note(folder + ": " + source.note);

  // A weight of one element has become a literal, and a reshape to the same shape nothing.
  const SOURCE_TAB& sources = program->Sources();
  std::vector<ORIGIN_ID> stored;
  std::vector<ORIGIN_ID> operations;
  for (size_t i = 0; i < sources.Size(); ++i)
    (sources[SOURCE_ID(i)].Is_operation() ? operations : stored).push_back(sources.Origin(SOURCE_ID(i)));
  Record_removals(func, stored, REMOVAL::FOLDED);
  Record_removals(func, operations, REMOVAL::IDENTITY);
  program->Set_entry(Compact(func));
  return program;
}

}  // namespace

PROGRAM Import(const std::string& folder, const IMPORT_OPTIONS& options) {
  return Within([&] { return folder; }, [&] { return Build(folder, options); });
}

bool Has_weights(const std::string& folder) {
  std::error_code ignored;
  const auto is_weights = [](const fs::directory_entry& entry) {
    return entry.path().filename().string().find(".safetensors") != std::string::npos;
  };
  if (Is_gguf(folder) || std::ranges::any_of(fs::directory_iterator(folder, ignored), is_weights)) return true;
  // transformers_weights may name a file in a subfolder.
  const fs::path path = fs::path(folder) / "config.json";
  if (!fs::exists(path, ignored)) return false;
  const std::string named =
      Within([&] { return path.string(); }, [&] { return CONFIG::Read(path).Text("transformers_weights", ""); });
  return !named.empty() && fs::exists(fs::path(folder) / named, ignored);
}

std::vector<size_t> Like_layers(const std::string& folder) {
  const SOURCE source = Within([&] { return folder; }, [&] { return SOURCE::Open(folder); });
  const std::vector<LAYER> layers =
      Within([&] { return folder + ": " + source.config_name; }, [&] { return Describe(source.config).layers; });
  return Mapped(layers, [&](const LAYER& layer) {
    const auto is_alike = [&](const LAYER& other) { return layer.Is_like(other); };
    return static_cast<size_t>(std::ranges::find_if(layers, is_alike) - layers.begin());
  });
}

}  // namespace air::checkpoint
