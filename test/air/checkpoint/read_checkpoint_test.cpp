#include <gtest/gtest.h>

#include "air/checkpoint/config.h"
#include "air/checkpoint/import.h"
#include "air/checkpoint/safetensors.h"
#include "air/dag/dag.h"
#include "test/support/failure.h"

namespace air::test {
namespace {

using namespace checkpoint;

// The header's length is eight bytes, the lowest first.
STORED_TENSORS Parsed_safetensors(const std::string& header, const std::string& data) {
  const std::string file = static_cast<char>(header.size()) + std::string(7, '\0') + header + data;
  const auto bytes = std::as_bytes(std::span(file));
  return Parse_safetensors(BLOB({bytes.begin(), bytes.end()}));
}

TEST(Safetensors, OffsetsCountFromTheEndOfTheHeader) {
  const STORED_TENSORS tensors = Parsed_safetensors(
      R"({"__metadata__": {}, "w": {"dtype": "BF16", "shape": [1, 2], "data_offsets": [2, 6]},
          "first": {"dtype": "F16", "shape": [], "data_offsets": [0, 2]}})",
      "abcdef");
  ASSERT_EQ(tensors.size(), 2);
  EXPECT_EQ(tensors.at("w").dtype, "BF16");
  EXPECT_EQ(tensors.at("w").shape, (std::vector<int64_t>{1, 2}));
  EXPECT_EQ(tensors.at("w").bytes.Text(), "cdef");
}

TEST(Safetensors, ABadEntryIsRefusedByName) {
  EXPECT_FAILS_WITH(Parsed_safetensors(R"({"w": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}})", "abcd"),
                    "'w'");
  EXPECT_FAILS_WITH(Parsed_safetensors(R"({"w": {"dtype": "F32", "shape": [-1], "data_offsets": [0, 4]}})", "abcd"),
                    "its shape is not a list of sizes");
}

TEST(CheckpointConfig, NullCountsAsAbsentAndAWrongTypeNamesItsKey) {
  const INPUT_FOLDER folder;
  const CONFIG config =
      CONFIG::Read(folder.Write("config.json", R"({"heads": null, "eos": 2, "rope": {"factor": "x"}})"));
  EXPECT_EQ(config.Size("heads", 4), 4);
  EXPECT_EQ(config.Integers("eos"), std::vector<int64_t>{2});
  EXPECT_FAILS_WITH(config.Size("heads"), "heads");
  EXPECT_FAILS_WITH(config.Child("rope").Real("factor"), "rope.factor");
}

TEST(CheckpointImport, AConfigAloneGivesTheSizeOfTheCache) {
  const INPUT_FOLDER folder;
  folder.Write("config.json", R"({"model_type": "llama", "vocab_size": 50, "hidden_size": 64, "intermediate_size": 32,
      "num_hidden_layers": 3, "num_attention_heads": 4, "num_key_value_heads": 2})");
  const PROGRAM program =
      Import(folder.Path(), {.cache = DTYPE::F16, .max_context = 64, .max_batch = 5, .has_weights = false});
  // Keys and values, layers, sequences, KV heads, positions, a head's elements, and bytes.
  EXPECT_EQ(dag::State_bytes(program->Entry()), 2 * 3 * 5 * 2 * 64 * 16 * 2);
  EXPECT_FAILS_WITH(Import(folder.Path()), "there is no model.safetensors");
}

}  // namespace
}  // namespace air::test
