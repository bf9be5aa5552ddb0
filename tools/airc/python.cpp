// What only the Python package uses.
#include "tools/airc/python.h"

#include <cstdlib>
#include <filesystem>

#include "air/base/scratch_folder.h"
#include "air/onnx/declaration.h"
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

int Declare(const MODEL_OPTIONS& options) {
  fmt::print("{}", Json_text(onnx::Declaration_json(options.path)));
  return 0;
}

}  // namespace air::driver
