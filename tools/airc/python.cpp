// What only the Python package uses.
#include "tools/airc/python.h"

#include <cstdlib>
#include <filesystem>

#include "air/base/lists.h"
#include "air/base/scratch_folder.h"
#include "air/checkpoint/gguf_file.h"
#include "air/onnx/declaration.h"
#include "air/tensor/evaluate.h"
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

// Of a GGUF file, Python wants the tokenizer.
int Declare(const MODEL_OPTIONS& options) {
  if (checkpoint::Is_gguf(options.path)) {
    const PARSED_JSON metadata =
        Within([&] { return options.path; }, [&] { return checkpoint::Read_gguf(options.path); }).metadata;
    fmt::print("{}", metadata.dump(-1, ' ', true, PARSED_JSON::error_handler_t::replace));
    return 0;
  }
  fmt::print("{}", Json_text(Is_tflite(options) ? Tflite_declaration(options) : onnx::Declaration_json(options.path)));
  return 0;
}

}  // namespace air::driver
