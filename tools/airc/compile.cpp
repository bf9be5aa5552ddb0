#include <algorithm>
#include <filesystem>

#include "air/base/text.h"
#include "air/ir/text.h"
#include "air/onnx/declaration.h"
#include "codegen/cpu/families.h"
#include "codegen/emit.h"
#include "codegen/emit/unit.h"
#include "codegen/run/progress.h"
#include "codegen/target/cpu_list.h"
#include "tools/airc/model.h"

namespace air::driver {
namespace {

namespace fs = std::filesystem;

// Every file whose change would change the output. The program is as it was loaded.
std::vector<std::string> Files_read(const MODEL_OPTIONS& options, GLOB_SCOPE& program) {
  std::vector<std::string> files = {options.path};
  if (Is_onnx(options)) {
    files = onnx::Files_of(options.path, {options.sidecar});
  } else if (Is_checkpoint(options)) {
    files = checkpoint::Files_of(options.path);
    if (!options.decoder.lora.empty()) files = Joined(files, checkpoint::Files_of(options.decoder.lora));
  } else {
    for (const NODE_PTR constant : program.Entry().Nodes(OPCODE::CONSTANT)) {
      const std::string& file = program.Constant(CONST_ID(static_cast<size_t>(constant.Int())))._stored.file;
      if (!file.empty()) files.push_back(fs::path(options.path).parent_path() / file);
    }
  }
  for (const std::string& assignment : options.constants) files.push_back(assignment.substr(assignment.find('=') + 1));
  std::ranges::sort(files);
  files.erase(std::unique(files.begin(), files.end()), files.end());
  return files;
}

// As Make, Ninja and CMake read it in a rule.
std::string Rule_word(const std::string& path) {
  std::string word;
  for (const char c : fs::absolute(path).string()) {
    if (c == '\n') Fail("--depfile cannot name {}, which holds a line feed", Quote(path));
    if (c == ' ' || c == '#') word += '\\';
    word.append(c == '$' ? 2 : 1, c);
  }
  return word;
}

// Empty unless a coarser precision would make most of the model's arithmetic much faster.
std::string Precision_hint(GLOB_SCOPE& program, const MODEL_OPTIONS& options) {
  constexpr double MIN_SHARE = 0.5;
  constexpr int64_t MIN_WEIGHTS = 8192;  // A smaller product gains, but not much.
  if (!options.precisions.empty() || options.target == "cuda" || options.is_naive || codegen::Is_optimised(program) ||
      !codegen::Gpu_of(program.Entry()).empty())
    return "";
  const codegen::TARGET& target = codegen::Find_target(options.cpu.empty() ? "native" : Cpu_to_run(options.cpu));
  const auto gains = [&](const char* name) {
    return codegen::cpu::Share_that_gains(program.Entry(), target, PRECISION::Named(name), MIN_WEIGHTS) >= MIN_SHARE;
  };
  if (!gains("bf16")) return "";
  return fmt::format("on {}, the products would be much faster with --precision bf16{}; `airc tune` measures the error",
                     target.name,
                     gains("bf16x3") ? ", or with --precision bf16x3, which is nearly as exact as f32" : "");
}

constexpr const char* WRITING = "writing the code and the weights";

void Compile_one(GLOB_SCOPE& program, const MODEL_OPTIONS& model, const COMPILE_OPTIONS& options) {
  const bool is_left_open = model.cpu.empty() && codegen::Recorded_target(program) == nullptr;
  Lower_model(program, model,
              options.emit == "tensor" ? LEVEL::TENSOR
              : options.emit == "dag"  ? LEVEL::DAG
                                       : LEVEL::LOOP);
  if (const codegen::PROGRESS_STEP step(WRITING); options.emit.empty()) {
    codegen::Emit(program, options.name, options.folder);
  } else {
    Write_air(program, (fs::path(options.folder) / options.name).string() + ".air");
  }
  const codegen::TARGET* target = codegen::Recorded_target(program);
  if (is_left_open && target != nullptr && !target->is_cuda)
    Note(fmt::format("compiled for this processor, which is --cpu {}; --cpu x86 or arm suits any of a kind",
                     target->name));
}

// Lowering changes a program, so each processor after the first gets the model afresh.
void Compile_variants(GLOB_SCOPE& first, MODEL_OPTIONS model, const COMPILE_OPTIONS& options) {
  std::vector<PROGRAM> loaded;
  std::vector<GLOB_SCOPE*> programs;
  for (const codegen::TARGET* cpu : codegen::Find_cpus(options.model.cpu)) {
    model.cpu = cpu->name;
    if (!programs.empty()) Add_tokenizer(model, *loaded.emplace_back(Load_model(model)));
    Lower_model(*programs.emplace_back(programs.empty() ? &first : loaded.back().get()), model, LEVEL::LOOP);
  }
  const codegen::PROGRESS_STEP step(WRITING);
  codegen::Emit_variants(programs, options.name, options.folder);
}

}  // namespace

int Compile(const COMPILE_OPTIONS& options) {
  const PROGRAM program = Load_model(options.model);
  Add_tokenizer(options.model, *program);
  const std::string stem = fs::path(options.folder) / options.name;
  std::string rule;
  if (!options.depfile.empty()) {
    rule = fmt::format("{}: {}\n", Rule_word(stem + (options.emit.empty() ? ".h" : ".air")),
                       Join(Files_read(options.model, *program), " \\\n  ", Rule_word));
  }
  const std::string hint = options.emit == "tensor" ? "" : Precision_hint(*program, options.model);
  MODEL_OPTIONS model = options.model;
  model.warns_of_scalar_code = true;
  if (!model.cpu.empty() && codegen::Find_cpus(model.cpu).size() > 1) {
    if (!options.emit.empty()) throw USAGE_ERROR("--emit needs a single --cpu");
    Compile_variants(*program, model, options);
  } else {
    Compile_one(*program, model, options);
  }
  if (!hint.empty()) Note(hint);
  if (!rule.empty()) Write_report(options.model, options.depfile, rule);
  return 0;
}

int Flags(const MODEL_OPTIONS& options) {
  fmt::print("{}\n", codegen::Kernel_flags(codegen::Find_cpus(options.cpu.empty() ? "native" : options.cpu)));
  return 0;
}

}  // namespace air::driver
