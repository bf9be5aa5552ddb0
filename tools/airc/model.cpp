#include "tools/airc/model.h"

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "air/base/file.h"
#include "air/base/text.h"
#include "air/dag/cost.h"
#include "air/opt/passes.h"
#include "air/tensor/npy.h"
#include "air/tensor/read.h"
#include "air/tflite/import.h"
#include "codegen/target/cpu_list.h"

namespace air::driver {
namespace {

// A command may load a model more than once.
void Say_once(const std::string& line) {
  if (std::ranges::count(Remarks(), line) == 0) codegen::Print_remark(Remarks().emplace_back(line));
}

void Warn(const std::string& message) { Say_once("warning: " + message); }

// A name may hold `=` only where the value, a number, cannot.
std::map<std::string, std::string> Assignments(const std::vector<std::string>& words, std::string_view form,
                                               bool value_is_path) {
  std::map<std::string, std::string> values;
  for (const std::string& word : words) {
    const size_t equals = value_is_path ? word.find('=') : word.rfind('=');
    if (equals == std::string::npos) throw USAGE_ERROR(fmt::format("{} is not of the form {}", Quote(word), form));
    if (!values.emplace(word.substr(0, equals), word.substr(equals + 1)).second) {
      throw USAGE_ERROR(fmt::format("{} is given twice", Quote(word.substr(0, equals))));
    }
  }
  return values;
}

std::vector<int64_t> Sizes(std::string_view text, char separator, std::string_view form) {
  std::vector<int64_t> sizes;
  for (const char* at = text.begin(); !text.empty(); ++at) {
    const auto [end, error] = std::from_chars(at, text.end(), sizes.emplace_back());
    at = end;
    if (error != std::errc() || sizes.back() < 0 || sizes.back() > DIM_DATA::LIMIT ||
        (at != text.end() && *at != separator)) {
      throw USAGE_ERROR(
          fmt::format("{} does not fit the form {}, with sizes from 0 to {}", Quote(text), form, DIM_DATA::LIMIT));
    }
    if (at == text.end()) break;
  }
  return sizes;
}

constexpr std::string_view SHAPE_FORM = "INPUT=1x3x224x224";

// Axes stand apart by `x`, or by commas if there are any, since a name may hold an `x`.
void Add_shape(onnx::IMPORT_OPTIONS& options, const std::string& input, std::string_view text) {
  const char separator = text.find(',') == std::string_view::npos ? 'x' : ',';
  std::vector<int64_t>& shape = options.shapes[input];
  std::vector<std::string> names;
  for (size_t at = 0; at < text.size() + (text.ends_with('x') && separator == 'x' ? 1 : 0);) {
    const std::string_view word = text.substr(at, text.find(separator, at) - at);
    const bool is_name = Is_identifier(word);
    const std::vector<int64_t> size = is_name ? std::vector<int64_t>{-1} : Sizes(word, separator, SHAPE_FORM);
    if (size.empty()) throw USAGE_ERROR(fmt::format("{} does not fit the form {}", Quote(text), SHAPE_FORM));
    shape.push_back(size[0]);
    names.emplace_back(is_name ? word : "");
    at += word.size() + 1;
  }
  if (std::ranges::count(shape, -1) > 0) options.axis_names[input] = names;
}

// A tensor's name may hold `:`, as TensorFlow's do, and so may a value.
std::vector<opt::ATTR_DECLARATION> Declarations(const std::vector<std::string>& words) {
  std::vector<opt::ATTR_DECLARATION> declarations;
  for (const std::string& word : words) {
    const size_t equals = word.find('=');
    const size_t colon = word.rfind(':', equals);
    if (equals == std::string::npos || colon == std::string::npos || colon + 1 == equals) {
      throw USAGE_ERROR(fmt::format("{} is not of the form TENSOR:KEY=VALUE", Quote(word)));
    }
    declarations.push_back(
        {word.substr(0, colon), word.substr(colon + 1, equals - colon - 1), word.substr(equals + 1)});
  }
  return declarations;
}

PROGRAM Load_checkpoint(const MODEL_OPTIONS& options) {
  for (const auto& [flag, values] : {std::pair{"--dim", &options.dims},
                                     {"--shape", &options.shapes},
                                     {"--const", &options.constants},
                                     {"--attr", &options.attrs},
                                     {"--module", &options.modules}}) {
    if (!values->empty()) throw USAGE_ERROR(fmt::format("{} does not apply to a checkpoint here", flag));
  }
  if (!options.sidecar.empty()) throw USAGE_ERROR("--tags does not apply to a checkpoint, which has its own");
  checkpoint::IMPORT_OPTIONS decoder = options.decoder;
  decoder.warn = Warn;
  decoder.note = Note;
  decoder.max_batch = (decoder.max_batch + options.mesh[STRATEGY::DP] - 1) / options.mesh[STRATEGY::DP];
  // Room to check drafted tokens. A GPU's products would compute all the rows in every step.
  constexpr int64_t USUAL_STEP = 8;
  if (decoder.max_step == 0 && options.target != "cuda") decoder.max_step = USUAL_STEP;
  return checkpoint::Import(options.path, decoder);
}

PROGRAM With_offered_inputs(PROGRAM program, const std::string& path, const onnx::IMPORT_OPTIONS& options) {
  const NODES params = program->Entry().Nodes(OPCODE::PARAM);
  for (const auto& input : options.offered) {
    if (std::ranges::none_of(params, [&](NODE_PTR param) { return param.Sym().Name() == input.first; })) {
      Fail("{}: the model has no input {}", path, Quote(input.first));
    }
  }
  return program;
}

PROGRAM Load_air(const std::string& path, const onnx::IMPORT_OPTIONS& options) {
  if (!options.constants.empty()) throw USAGE_ERROR("--const applies to ONNX models; in a .air file, write a constant");
  if (!options.axis_names.empty())
    throw USAGE_ERROR("--shape renames the axes of ONNX models; in a .air file, edit the type");
  if (!options.modules.empty() || !options.tags.sidecar.empty())
    throw USAGE_ERROR("--module and --tags apply to ONNX models; give them when the .air file is made");
  if (!options.trained.empty())
    throw USAGE_ERROR("--train applies to ONNX and .tflite models; give it when the .air file is made");
  PROGRAM program = Read_air(path, options);
  if (Level_of(program->Entry()) != LEVEL::TENSOR && !(options.dims.empty() && options.shapes.empty())) {
    Fail("{}: --dim and --shape need a program at the tensor level, since schedules depend on sizes", path);
  }
  return With_offered_inputs(std::move(program), path, options);
}

PROGRAM Load_tflite(const std::string& path, const onnx::IMPORT_OPTIONS& options) {
  if (!options.constants.empty() || !options.dims.empty() || !options.axis_names.empty() ||
      !options.tags.sidecar.empty())
    throw USAGE_ERROR("a .tflite model takes no --const, --dim or --tags, and only numbers in --shape");
  return With_offered_inputs(
      tflite::Import(path, {options.shapes, options.modules, options.variables, options.trained}), path, options);
}

// A checkpoint's reader has already applied the format for the whole model.
PROGRAM With_chosen_weights(PROGRAM program, const MODEL_OPTIONS& options) {
  std::vector<codegen::WEIGHT_CHOICE> choices = options.module_weights;
  if (options.decoder.weights != ENCODING::NONE && !Is_checkpoint(options))
    choices.push_back({"", options.decoder.weights});
  if (choices.empty()) return program;
  const auto warn = [&](const codegen::WEIGHT_CHOICE& choice) {
    if (!options.warns_of_unused_choices) return;
    Warn(fmt::format("--weights {}{}{} applies to no float product and no embedding", Printable(choice.modules),
                     choice.modules.empty() ? "" : "=", Name_of(choice.encoding)));
  };
  Within([&] { return options.path; },
         [&] {
           if (codegen::Is_optimised(*program)) Fail("it is already fused, so it is too late for --weights");
           program->Set_entry(codegen::Choose_weights(program->Entry(), choices, warn));
         });
  return program;
}

PROGRAM With_choices(PROGRAM loaded, const MODEL_OPTIONS& options) {
  PROGRAM program = With_chosen_weights(std::move(loaded), options);
  if (options.precisions.empty()) return program;
  const auto warn = [&](const codegen::PRECISION_CHOICE& choice) {
    if (options.warns_of_unused_choices && !choice.modules.empty())
      Warn(fmt::format("--precision {}={} applies to no float product", Printable(choice.modules),
                       choice.precision->name));
  };
  Within([&] { return options.path; },
         [&] {
           if (codegen::Is_optimised(*program)) Fail("it is already fused, so it is too late for --precision");
           codegen::Choose_precision(program->Entry(), options.precisions, warn);
         });
  return program;
}

std::optional<codegen::TOKENIZER> Read_tokenizer(const std::string& path) {
  const codegen::PROGRESS_STEP step("reading the tokenizer");
  return codegen::TOKENIZER::Read(path, [&](const std::string& remark) { Note(path + ": " + remark); });
}

}  // namespace

HOST_TENSOR Read_tensor(const std::string& path) {
  return Within([&] { return path; },
                [&] {
                  const BLOB file = BLOB::Map_file(path);
                  return Is_npy(file) ? Parse_npy(file) : onnx::Parse_tensor_file(file, path);
                });
}

NAMED_TENSORS Read_tensors(const std::vector<std::string>& assignments) {
  NAMED_TENSORS tensors;
  for (const auto& [name, path] : Assignments(assignments, "NAME=FILE", true)) tensors.emplace(name, Read_tensor(path));
  return tensors;
}

std::vector<std::string>& Remarks() {
  static std::vector<std::string> said;
  return said;
}

void Note(const std::string& message) { Say_once("note: " + message); }

void Write_report(const MODEL_OPTIONS& model, const std::string& path, std::string_view text) {
  std::error_code ignored;
  if (std::filesystem::equivalent(model.path, path, ignored)) Fail("writing {} would replace the model", path);
  Write_file(path, text);
}

bool Is_checkpoint(const MODEL_OPTIONS& options) {
  std::error_code ignored;
  return std::filesystem::is_directory(options.path, ignored) || checkpoint::Is_gguf(options.path);
}

bool Is_tflite(const MODEL_OPTIONS& options) { return tflite::Is_tflite(options.path); }

bool Is_onnx(const MODEL_OPTIONS& options) {
  return !Is_checkpoint(options) && !options.path.ends_with(".air") && !Is_tflite(options);
}

onnx::IMPORT_OPTIONS Import_options(const MODEL_OPTIONS& options) {
  constexpr std::string_view DIM_FORM = "NAME=N or NAME=LO:HI";
  constexpr int64_t ASSUMED_BOUND = 256;
  onnx::IMPORT_OPTIONS parsed;
  for (const auto& [name, text] : Assignments(options.dims, DIM_FORM, false)) {
    const std::vector<int64_t> ends = Sizes(text, ':', DIM_FORM);
    if (ends.empty() || ends.size() > 2 || ends.front() > ends.back()) {
      throw USAGE_ERROR(fmt::format("{} does not fit the form {}, with LO at most HI", Quote(text), DIM_FORM));
    }
    parsed.dims[name] = {ends.front(), ends.back()};
  }
  for (const auto& [name, text] : Assignments(options.shapes, SHAPE_FORM, false)) Add_shape(parsed, name, text);
  if (options.assumes_bounds) parsed.assumed_bound = ASSUMED_BOUND;
  parsed.constants = Read_tensors(options.constants);
  parsed.tags = {options.sidecar, Warn};
  parsed.modules = options.modules;
  parsed.seed = options.random_seed;
  parsed.variables = Joined(options.gradients, options.jacobians);
  parsed.trained = options.trained;
  return parsed;
}

tag::DATA_FLOW Load_flow(const MODEL_OPTIONS& options) {
  const codegen::PROGRESS_STEP step("reading the model");
  MODEL_OPTIONS whole = options;
  whole.modules.clear();
  whole.decoder.has_decode = false;  // Both phases do the same operations.
  tag::DATA_FLOW flow = Is_onnx(options) ? onnx::Read_flow(options.path, Import_options(options).tags)
                        : Is_tflite(options) && options.sidecar.empty() ? tflite::Read_flow(options.path)
                                                                        : tag::DATA_FLOW(*Load_forward(whole));
  Note_if_untagged(flow.Sources(), options);
  return flow;
}

void Note_if_untagged(const SOURCE_TAB& sources, const MODEL_OPTIONS& options) {
  const auto is_root = [&](SOURCE_ID id) { return tag::Own_modules(sources[id])[0] == "/"; };
  if (std::ranges::all_of(sources.Operations(), is_root))
    Note(options.path + " has no module tags, so it is one root module" +
         (Is_tflite(options) ? "" : "; --tags names a sidecar"));
}

PROGRAM Load_model(const MODEL_OPTIONS& options, const NAMED_TENSORS& inputs) {
  PROGRAM program = Load_forward(options, inputs);
  Differentiate_model(*program, options);
  return program;
}

void Differentiate_model(GLOB_SCOPE& glob, const MODEL_OPTIONS& options) {
  const codegen::PROGRESS_STEP step("differentiating the model");
  const grad::TRAINING& training = options.training;
  if (training.loss != grad::LOSS::CROSS_ENTROPY && (training.class_axis || training.has_soft_labels))
    throw USAGE_ERROR("--class-axis and --soft-labels need --loss cross-entropy");
  const grad::GRADIENT_OPTIONS asked{options.gradients, options.jacobians,
                                     options.trained.empty() ? std::nullopt : std::optional(training)};
  if (!asked.Is_empty()) Within([&] { return options.path; }, [&] { codegen::Differentiate(glob, asked); });
}

PROGRAM Load_forward(const MODEL_OPTIONS& options, const NAMED_TENSORS& inputs) {
  const codegen::PROGRESS_STEP step("reading the model");
  options.mesh.Check();
  const std::vector<opt::ATTR_DECLARATION> attrs = Declarations(options.attrs);
  onnx::IMPORT_OPTIONS import = Import_options(options);
  import.offered = inputs;
  if (Is_checkpoint(options)) return With_choices(Load_checkpoint(options), options);
  if (options.path.ends_with(".safetensors") || options.path.ends_with("config.json"))
    Fail("{}: for a checkpoint, give the folder that holds config.json and the safetensors", options.path);
  if (!options.decoder_flag.empty())
    throw USAGE_ERROR(options.decoder_flag + " applies only to a checkpoint folder or a GGUF file");
  PROGRAM program = (Is_onnx(options)     ? onnx::Import
                     : Is_tflite(options) ? Load_tflite
                                          : Load_air)(options.path, import);
  if (attrs.empty()) return With_choices(std::move(program), options);
  Within([&] { return options.path; },
         [&] {
           if (Level_of(program->Entry()) != LEVEL::TENSOR) Fail("--attr needs a program at the tensor level");
           program->Set_entry(opt::Declare_attrs(program->Entry(), attrs, options.target == "cuda"));
           Verify(program->Entry());
         });
  for (const opt::ATTR_DECLARATION& attr : attrs) {
    if (!Is_tensor_key(attr.key))
      Note(fmt::format("{} is not a tensor attribute, so it only annotates {}", Quote(attr.key), Quote(attr.tensor)));
  }
  return With_choices(std::move(program), options);
}

codegen::TOKENIZER Load_tokenizer(const MODEL_OPTIONS& options) {
  const PROGRAM stored = Is_checkpoint(options) ? nullptr : Load_model(options);
  std::optional<codegen::TOKENIZER> tokenizer =
      Within([&] { return options.path + ": airc cannot use its tokenizer"; },
             [&] { return stored ? codegen::TOKENIZER::Of(*stored) : Read_tokenizer(options.path); });
  if (!tokenizer) Fail("{}: it has no tokenizer", options.path);
  return std::move(*tokenizer);
}

void Add_tokenizer(const MODEL_OPTIONS& options, GLOB_SCOPE& program) {
  if (!Is_checkpoint(options)) return;
  try {
    if (const auto tokenizer = Read_tokenizer(options.path)) tokenizer->Record(program);
  } catch (const DIAGNOSTIC& error) {
    Note(fmt::format("{}: the tokenizer is left out: {}", options.path, error.what()));
  }
}

std::string Cpu_to_run(const std::string& list) {
  return list.empty() ? list : std::string(codegen::Fastest_here(codegen::Find_cpus(list)).name);
}

void Lower_model(GLOB_SCOPE& glob, const MODEL_OPTIONS& options, LEVEL level) {
  const codegen::PROGRESS_STEP step("optimising the model");
  if (options.target == "cuda" && !options.cpu.empty()) throw USAGE_ERROR("--cpu does not go with --target cuda");
  if (options.target != "cuda" && !options.blas.empty()) throw USAGE_ERROR("--blas needs --target cuda");
  if (options.target != "cuda" && !options.arch.empty()) throw USAGE_ERROR("--arch needs --target cuda");
  codegen::LOWER_OPTIONS lower{.target = options.target == "cuda" ? options.target : Cpu_to_run(options.cpu),
                               .level = level,
                               .is_naive = options.is_naive,
                               .mesh = options.mesh,
                               .shards = options.shards,
                               .fusion = options.fusion,
                               .is_profiled = options.is_profiled,
                               .is_checked = options.is_checked,
                               .embeds_weights = options.embeds_weights,
                               .max_ram = options.max_ram,
                               .checks_versions = !options.skips_version_check,
                               .validates = options.validates};
  if (options.warns_of_scalar_code) lower.warn = Warn;
  lower.note = Note;
  if (options.target == "c" && options.cpu.empty()) lower.target = "native";
  if (!options.arch.empty()) lower.target = options.arch;
  if (!options.blas.empty()) lower.target += "+" + options.blas;
  Within([&] { return options.path; }, [&] { codegen::Lower(glob, lower); });
}

ID_MAP<SOURCE_ID, EXPR> Lower_with_flops(GLOB_SCOPE& glob, const MODEL_OPTIONS& options) {
  if (Level_of(glob.Entry()) == LEVEL::LOOP)
    Fail("{}: loops do not tell their FLOPs; give the model, or its tensor or dag level", options.path);
  Note_if_untagged(glob.Sources(), options);
  ID_MAP<SOURCE_ID, EXPR> flops = dag::Operation_flops(glob.Entry());
  Lower_model(glob, options, LEVEL::DAG);
  return flops;
}

}  // namespace air::driver
