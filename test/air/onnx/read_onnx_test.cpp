#include <gtest/gtest.h>

#include "air/onnx/import.h"
#include "air/tensor/evaluate.h"
#include "test/support/failure.h"
#include "test/support/text_program.h"

namespace air::test {
namespace {

// Protocol Buffers, with the field numbers of onnx.proto.
std::string Varint(size_t value) {
  return value < 128 ? std::string(1, static_cast<char>(value))
                     : static_cast<char>(value % 128 + 128) + Varint(value / 128);
}
std::string Number(size_t field, size_t value) { return Varint(field * 8) + Varint(value); }
std::string Message(size_t field, const std::string& bytes) {
  return Varint(field * 8 + 2) + Varint(bytes.size()) + bytes;
}

std::string Node(const std::string& type, std::initializer_list<const char*> inputs, const std::string& output) {
  std::string node;
  for (const char* input : inputs) node += Message(1, input);
  return Message(1, node + Message(2, output) + Message(3, "the_" + output) + Message(4, type));
}

// From x, an f32[rows, 2], to y.
std::string Model(const std::string& nodes) {
  const std::string shape = Message(1, Message(2, "rows")) + Message(1, Number(1, 2));
  const std::string type = Message(2, Message(1, Number(1, 1) + Message(2, shape)));
  const std::string graph = nodes + Message(11, Message(1, "x") + type) + Message(12, Message(1, "y") + type);
  return Number(1, 8) + Message(7, graph) + Message(8, Number(2, 17));
}

PROGRAM Imported(const std::string& bytes) {
  const INPUT_FOLDER folder;
  return onnx::Import(folder.Write("model.onnx", bytes));
}

TEST(OnnxImport, NodesMayComeInAnyOrderAndSizesKeepTheirNames) {
  const PROGRAM program = Imported(Model(Node("Sub", {"r", "x"}, "y") + Node("Relu", {"x"}, "r")));
  EXPECT_EQ(Result_types(program), "f32[rows, 2]");
  const std::vector<NUMBER> values = {{.real = -3}, {.real = 5}};
  const HOST_TENSOR y = Evaluate(program->Entry(), std::vector{HOST_TENSOR::Of(DTYPE::F32, {1, 2}, values)}).at(0);
  EXPECT_EQ(y.Real_at(0), 3);
  EXPECT_EQ(y.Real_at(1), 0);
}

TEST(OnnxImport, AnUnknownOperatorMattersOnlyIfAnOutputNeedsIt) {
  EXPECT_FAILS_WITH(Imported(Model(Node("Frobnicate", {"x"}, "y"))), "Frobnicate");
  EXPECT_EQ(Result_types(Imported(Model(Node("Frobnicate", {"x"}, "z") + Node("Neg", {"x"}, "y")))), "f32[rows, 2]");
}

TEST(OnnxImport, ABrokenGraphIsRefusedWithItsCause) {
  EXPECT_FAILS_WITH(Imported(Model(Node("Neg", {"z"}, "y") + Node("Neg", {"y"}, "z"))), "cycle");
  EXPECT_FAILS_WITH(Imported(Model(Node("Add", {"x", "lost"}, "y"))), "'lost'");
}

TEST(OnnxImport, NoPrefixOfAModelIsAModel) {
  const std::string whole = Model(Node("Neg", {"x"}, "y"));
  for (size_t size = 0; size < whole.size(); ++size)
    EXPECT_FAILS_WITH(Imported(whole.substr(0, size)), "model.onnx") << size;
}

}  // namespace
}  // namespace air::test
