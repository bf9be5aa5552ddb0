#include "codegen/tokenizer/tokenizer.h"

#include "air/checkpoint/import.h"
#include "test/support/failure.h"

namespace air::codegen {
namespace {

using testing::ElementsAre;

constexpr std::string_view TINY_TOKENIZER = R"({
  "added_tokens": [{"id": 0, "content": "<s>", "special": true}],
  "normalizer": {"type": "Sequence", "normalizers": [
    {"type": "Prepend", "prepend": "_"}, {"type": "Replace", "pattern": {"String": " "}, "content": "_"}]},
  "post_processor": {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}],
    "special_tokens": {"<s>": {"ids": [0]}}},
  "decoder": {"type": "Sequence", "decoders": [{"type": "Replace", "pattern": {"String": "_"}, "content": " "},
    {"type": "ByteFallback"}, {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]},
  "model": {"type": "BPE", "byte_fallback": true, "merges": ["_ s"],
    "vocab": {"<s>": 0, "_": 1, "s": 2, "_s": 3, "<0xC3>": 4, "<0xA9>": 5, "<": 6, ">": 7}}})";

std::optional<TOKENIZER> Tokenizer_in(const test::INPUT_FOLDER& folder) {
  return TOKENIZER::Read(folder.Path(), [](const std::string& note) { ADD_FAILURE() << note; });
}

TOKENIZER Tiny_tokenizer() {
  const test::INPUT_FOLDER folder;
  folder.Write("tokenizer.json", TINY_TOKENIZER);
  return Tokenizer_in(folder).value();
}

TEST(Tokenizer, TheCallerChoosesWhatIsSpecial) {
  const TOKENIZER tokenizer = Tiny_tokenizer();
  EXPECT_THAT(tokenizer.Encode("", {}), ElementsAre(0));
  EXPECT_THAT(tokenizer.Encode("\u00e9", {}), ElementsAre(0, 1, 4, 5));
  EXPECT_THAT(tokenizer.Encode("<s>s", {.adds_special = false}), ElementsAre(0, 3));
  EXPECT_THAT(tokenizer.Encode("<s>s", {.parses_special = false}), ElementsAre(0, 1, 6, 2, 7, 2));
}

TEST(Tokenizer, OnlyATextThatBeginsLosesItsBlank) {
  const std::vector<int32_t> tokens = {0, 3, 4, 5, 3, 4};
  EXPECT_EQ(Tiny_tokenizer().Decode(tokens, false), "s\u00e9 s\ufffd");
  EXPECT_EQ(Tiny_tokenizer().Decode(tokens, true), " s\u00e9 s\ufffd");
}

TEST(Tokenizer, AProgramKeepsIt) {
  const PROGRAM program = checkpoint::Import(AIRC_TEST_DIR "/decoders/llama_tied");
  EXPECT_FALSE(TOKENIZER::Of(*program));
  Tiny_tokenizer().Record(*program);
  EXPECT_THAT(TOKENIZER::Of(*program).value().Encode("s s", {}), ElementsAre(0, 3, 3));
}

TEST(Tokenizer, NoneIsNotAFailureButADamagedOneIs) {
  const test::INPUT_FOLDER folder;
  EXPECT_FALSE(Tokenizer_in(folder));
  folder.Write("tokenizer.json", "{}");
  EXPECT_FAILS_WITH(Tokenizer_in(folder), "tokenizer.json: vocab is missing");
}

}  // namespace
}  // namespace air::codegen
