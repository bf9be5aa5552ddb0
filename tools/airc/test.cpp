#include <algorithm>
#include <cmath>
#include <filesystem>

#include "air/base/text.h"
#include "air/onnx/test_data.h"
#include "codegen/run/loaded_model.h"
#include "tools/airc/model.h"

namespace air::driver {
namespace {

namespace fs = std::filesystem;

// With the tolerances of ONNX's own test runner.
bool Matches(const HOST_TENSOR& actual, const HOST_TENSOR& expected, size_t at) {
  if (!Is_float(actual.dtype)) return actual.At(at).integer == expected.At(at).integer;
  const double got = actual.At(at).real;
  const double wanted = expected.At(at).real;
  if (!std::isfinite(wanted)) return got == wanted || (std::isnan(got) && std::isnan(wanted));
  return std::abs(got - wanted) <= 1e-7 + (actual.dtype == DTYPE::BF16 ? 0x1p-6 : 1e-3) * std::abs(wanted);
}

void Compare(const HOST_TENSOR& actual, const HOST_TENSOR& expected) {
  if (actual.dtype != expected.dtype || actual.shape != expected.shape)
    Fail("it is {}, not {}", actual.Type_text(), expected.Type_text());
  for (size_t at = 0; at < actual.Elements(); ++at) {
    if (!Matches(actual, expected, at)) Fail("element {} is {}, not {}", at, actual.Real_at(at), expected.Real_at(at));
  }
}

void Compare_items(const onnx::TEST_VALUE& actual, const onnx::TEST_VALUE& expected) {
  const auto text = [](const onnx::TEST_VALUE& value) {
    return value ? fmt::format("{} tensor(s)", value->size()) : "no value";
  };
  if (text(actual) != text(expected)) Fail("it has {}, not {}", text(actual), text(expected));
  for (size_t i = 0; actual && expected && i < actual->size(); ++i) Compare(actual->at(i), expected->at(i));
}

void Check_data_set(const TEST_OPTIONS& options, const MODEL_OPTIONS& model_options, const fs::path& folder) {
  const onnx::TEST_DATA data(model_options.path, folder);
  const NAMED_TENSORS& inputs = data.inputs;
  const PROGRAM program = Load_model(model_options, inputs);
  Lower_model(*program, model_options);
  auto model = Built<codegen::LOADED_MODEL>(*program, options.threads);
  model.Set_inputs(Arrange_inputs(*program, inputs));
  model.Run();
  const std::vector<HOST_TENSOR> results = model.Outputs();
  for (size_t index = 0; index < data.outputs.size(); ++index) {
    const auto& [name, expected] = data.outputs[index];
    const onnx::TEST_VALUE actual = onnx::Gathered_output(program->Entry(), results, name);
    Within([&] { return (folder.filename() / fmt::format("output_{}.pb", index)).string(); },
           std::bind_front(Compare_items, actual, expected));
  }
}

void Check_case(const TEST_OPTIONS& options, const fs::path& folder) {
  MODEL_OPTIONS model = options.model;
  model.path = folder / "model.onnx";
  std::vector<fs::path> sets;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    if (entry.path().filename().string().starts_with("test_data_set")) sets.push_back(entry.path());
  }
  if (error) Fail("cannot read the folder: {}", error.message());
  if (sets.empty()) Fail("it has no test_data_set folder");
  std::sort(sets.begin(), sets.end());
  for (const fs::path& set : sets) Check_data_set(options, model, set);
}

}  // namespace

int Test(const TEST_OPTIONS& options) {
  size_t failed = 0;
  for (const std::string& folder : options.folders) {
    try {
      Check_case(options, folder);
      fmt::print("PASS {}\n", Printable(folder));
    } catch (const DIAGNOSTIC& error) {
      std::string why = error.what();
      std::replace(why.begin(), why.end(), '\n', ' ');
      fmt::print("FAIL {}: {}\n", Printable(folder), why);
      ++failed;
    }
    std::fflush(stdout);
  }
  fmt::print("{} passed, {} failed\n", options.folders.size() - failed, failed);
  return failed == 0 ? 0 : 1;
}

}  // namespace air::driver
