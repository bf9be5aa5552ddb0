// What only the Python package uses.
#include "tools/airc/python.h"

#include <cstdlib>
#include <filesystem>
#include <protozero/pbf_reader.hpp>

#include "air/base/file.h"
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
  codegen::Show_progress_in_file(folder + "/progress");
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

// The declaration, and the fields that only describe the model, under ONNX Runtime's names for them.
static JSON Onnx_declaration(const std::string& path) {
  using protozero::tag_and_type;
  constexpr auto TEXT = protozero::pbf_wire_type::length_delimited;
  JSON declaration = onnx::Declaration_json(path);  // This has found the file to be well formed.
  JSON& about = declaration["about"] = JSON::object();
  const BLOB file = BLOB::Map_file(path);
  const std::string_view bytes = file.Text();
  for (protozero::pbf_reader model(bytes.data(), bytes.size()); model.next();) {
    switch (model.tag_and_type()) {
      case tag_and_type(2, TEXT): about["producer_name"] = model.get_string(); break;
      case tag_and_type(4, TEXT): about["domain"] = model.get_string(); break;
      case tag_and_type(5, protozero::pbf_wire_type::varint): about["version"] = model.get_int64(); break;
      case tag_and_type(6, TEXT): about["description"] = model.get_string(); break;
      case tag_and_type(7, TEXT):
        for (protozero::pbf_reader graph = model.get_message(); graph.next();) {
          switch (graph.tag_and_type()) {
            case tag_and_type(2, TEXT): about["graph_name"] = graph.get_string(); break;
            case tag_and_type(10, TEXT): about["graph_description"] = graph.get_string(); break;
            default: graph.skip();
          }
        }
        break;
      default: model.skip();
    }
  }
  return declaration;
}

// Of a GGUF file, Python wants the tokenizer.
int Declare(const MODEL_OPTIONS& options) {
  if (checkpoint::Is_gguf(options.path)) {
    const PARSED_JSON metadata =
        Within([&] { return options.path; }, [&] { return checkpoint::Read_gguf(options.path); }).metadata;
    fmt::print("{}", metadata.dump(-1, ' ', true, PARSED_JSON::error_handler_t::replace));
    return 0;
  }
  fmt::print("{}", Json_text(Is_tflite(options) ? Tflite_declaration(options) : Onnx_declaration(options.path)));
  return 0;
}

}  // namespace air::driver
