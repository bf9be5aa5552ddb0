#include "tools/airc/model.h"

#include <algorithm>
#include <charconv>

#include "air/base/text.h"
#include "air/ir/text.h"
#include "air/onnx/import.h"
#include "air/tensor/npy.h"

namespace air::driver {
namespace {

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

onnx::IMPORT_OPTIONS Import_options(const MODEL_OPTIONS& options) {
  constexpr std::string_view DIM_FORM = "NAME=N or NAME=LO:HI";
  constexpr std::string_view SHAPE_FORM = "INPUT=1x3x224x224";
  onnx::IMPORT_OPTIONS import;
  for (const auto& [name, text] : Assignments(options.dims, DIM_FORM, false)) {
    const std::vector<int64_t> ends = Sizes(text, ':', DIM_FORM);
    if (ends.empty() || ends.size() > 2 || ends.front() > ends.back()) {
      throw USAGE_ERROR(fmt::format("{} does not fit the form {}, with LO at most HI", Quote(text), DIM_FORM));
    }
    import.dims[name] = {ends.front(), ends.back()};
  }
  for (const auto& [name, text] : Assignments(options.shapes, SHAPE_FORM, false))
    import.shapes[name] = Sizes(text, 'x', SHAPE_FORM);
  import.constants = Read_tensors(options.constants);
  return import;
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

PROGRAM Load_model(const MODEL_OPTIONS& options, const NAMED_TENSORS& inputs) {
  onnx::IMPORT_OPTIONS import = Import_options(options);
  if (!options.path.ends_with(".air")) {
    import.offered = inputs;
    return onnx::Import(options.path, import);
  }
  if (!import.dims.empty() || !import.shapes.empty() || !import.constants.empty()) {
    throw USAGE_ERROR("--dim, --shape and --const apply to ONNX models; a .air file states its own types");
  }
  PROGRAM program = Read_air(options.path);
  const NODES params = program->Entry().Nodes(OPCODE::PARAM);
  for (const auto& input : inputs) {
    if (std::ranges::none_of(params, [&](NODE_PTR param) { return param.Sym().Name() == input.first; })) {
      Fail("{}: the model has no input {}", options.path, Quote(input.first));
    }
  }
  return program;
}

void Lower_model(GLOB_SCOPE& glob, const MODEL_OPTIONS& options, LEVEL level) {
  if (options.target == "cuda" && !options.cpu.empty()) throw USAGE_ERROR("--cpu does not go with --target cuda");
  std::string target = options.target == "cuda" ? options.target : options.cpu;
  Within([&] { return options.path; },
         [&] { codegen::Lower(glob, {.target = target, .level = level, .is_naive = options.is_naive}); });
}

std::vector<HOST_TENSOR> Arrange_inputs(GLOB_SCOPE& glob, const NAMED_TENSORS& inputs) {
  std::vector<HOST_TENSOR> arranged;
  std::vector<std::string> missing;
  for (const NODE_PTR param : glob.Entry().Nodes(OPCODE::PARAM)) {
    const auto given = inputs.find(std::string(param.Sym().Name()));
    if (given != inputs.end()) {
      arranged.push_back(given->second);
    } else {
      missing.push_back(Quote(param.Sym().Name()) + " " + param.Type().Text());
    }
  }
  if (!missing.empty()) Fail("missing input {}; give it with --input NAME=FILE", Join(missing, " and "));
  return arranged;
}

}  // namespace air::driver
