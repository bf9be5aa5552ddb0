#include "test/fuzz/parsers.h"

#include <filesystem>
#include <map>

#include "air/base/diagnostic.h"
#include "air/base/file.h"
#include "air/checkpoint/import.h"
#include "air/checkpoint/safetensors.h"
#include "air/dag/graph.h"
#include "air/ir/verify.h"
#include "air/onnx/import.h"
#include "air/tensor/npy.h"
#include "air/tensor/read.h"
#include "air/tflite/import.h"
#include "codegen/tokenizer/tokenizer.h"

namespace air::test {
namespace {

// In a folder that has nothing else, so that no path in the bytes names a file.
std::string File_with(const std::string& name, std::string_view bytes) {
  static STAGING folder(std::filesystem::temp_directory_path());
  const std::string path = folder.Folder() + "/" + name;
  OUTPUT_FILE file(path);
  file.Write(bytes);
  file.Close();
  return path;
}

// Of their exact size, where a mapped file would hide a read past the end.
BLOB Blob_of(std::string_view text) {
  const auto bytes = std::as_bytes(std::span(text));
  return BLOB({bytes.begin(), bytes.end()});
}

void Parse_onnx(std::string_view bytes) { Verify(onnx::Import(File_with("model.onnx", bytes))->Entry()); }

void Parse_sidecar(std::string_view bytes) {
  onnx::Read_flow(AIRC_TEST_DIR "/../tools/digits/digits.onnx", {.sidecar = File_with("tags.json", bytes)});
}

void Parse_dag(std::string_view bytes) {
  const dag::GRAPH graph = dag::Parse_graph_json(bytes);
  dag::Validate(graph);
  dag::Graph_dot(graph);
}

// The file is also a text that has its own tokens in it.
void Parse_tokenizer(std::string_view bytes) {
  const std::filesystem::path file = File_with("tokenizer.json", bytes);
  const auto tokenizer = codegen::TOKENIZER::Read(file.parent_path(), [](const std::string& /*note*/) {}).value();
  tokenizer.Decode(tokenizer.Encode(bytes, {}), false);
}

}  // namespace

bool Parses(std::string_view parser, std::string_view bytes) {
  static const std::map<std::string_view, void (*)(std::string_view)> PARSERS = {
      {"onnx", Parse_onnx},
      {"tflite", [](std::string_view file) { tflite::Import(File_with("model.tflite", file)); }},
      {"air", [](std::string_view text) { Parse_air(text, File_with("model.air", "")); }},
      {"safetensors", [](std::string_view file) { checkpoint::Parse_safetensors(Blob_of(file)); }},
      {"gguf", [](std::string_view file) { checkpoint::Import(File_with("model.gguf", file)); }},
      {"npy", [](std::string_view file) { Parse_npy(Blob_of(file)); }},
      {"dag", Parse_dag},
      {"sidecar", Parse_sidecar},
      {"tokenizer", Parse_tokenizer},
  };
  const auto parse = PARSERS.at(parser);
  try {
    parse(bytes);
    return true;
  } catch (const DIAGNOSTIC&) {
    return false;
  }
}

}  // namespace air::test
