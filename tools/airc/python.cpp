// What only the Python package uses.
#include "tools/airc/python.h"

#include <cstdlib>
#include <filesystem>

#include "air/base/lists.h"
#include "air/base/scratch_folder.h"
#include "air/onnx/declaration.h"
#include "air/tensor/evaluate.h"
#include "codegen/run/library_cache.h"
#include "codegen/run/process.h"
#include "tools/airc/model.h"

namespace air::driver {

void Follow_python_caller() {
  constexpr const char* VARIABLE = "AIRC_PYTHON_FOLDER";
  static const std::string folder = codegen::Environment(VARIABLE);
  if (!SCRATCH_FOLDER::Is_one(folder)) return;
  unsetenv(VARIABLE);
  static const ON_INTERRUPT remove_folder([] { SCRATCH_FOLDER::Remove(folder.c_str()); });
  Interrupt_at_end_of_input();
  SCRATCH_FOLDER::Sweep(std::filesystem::path(folder).parent_path());
}

// Writes the manifest and the weights into the folder, and prints where the cache has the library.
int Load(const RUN_OPTIONS& options) {
  const NAMED_TENSORS given = Read_tensors(options.inputs);
  const PROGRAM program = given.empty() ? Load_model(options.model) : Load_fitting(options.model, given);
  Lower_model(*program, options.model);
  const codegen::UNIT unit(*program, "model");
  if (unit.target.is_cuda || unit.mesh.Ranks() > 1 || unit.embeds_weights)
    Fail("{}: Python loads only a model for one processor, whose weights are not embedded", options.model.path);
  STAGING staging(options.folder);
  const codegen::CHECKSUMS checksums = codegen::Write_weights(unit, staging);
  staging.Write("model.json", codegen::Manifest_text(unit, checksums));
  staging.Commit();
  constexpr auto LIBRARY = codegen::ARTEFACT::LIBRARY;
  fmt::print("{}", codegen::Cached_build(codegen::Model_files(unit, checksums),
                                         codegen::BUILD_COMMAND::For(unit, options.threads > 1, LIBRARY), LIBRARY));
  return 0;
}

// In the form of an ONNX model's.
static JSON Tflite_declaration(const MODEL_OPTIONS& options) {
  const PROGRAM program = Load_model(options);
  const auto values = [&](OPCODE opcode) {
    return Mapped(program->Entry().Nodes(opcode), [](NODE_PTR value) {
      return JSON{
          {"name", value.Sym().Name()}, {"dtype", Name_of(value.Dtype())}, {"shape", Concrete_shape(value.Type(), {})}};
    });
  };
  return {{"inputs", values(OPCODE::PARAM)},
          {"defaults", JSON::array()},
          {"outputs", values(OPCODE::RESULT)},
          {"metadata", JSON::object()}};
}

int Declare(const MODEL_OPTIONS& options) {
  fmt::print("{}", Json_text(Is_tflite(options) ? Tflite_declaration(options) : onnx::Declaration_json(options.path)));
  return 0;
}

}  // namespace air::driver
