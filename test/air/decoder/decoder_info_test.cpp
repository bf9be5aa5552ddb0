#include "air/decoder/decoder_info.h"

#include <gtest/gtest.h>

#include "air/base/text.h"
#include "air/checkpoint/import.h"
#include "air/ir/views.h"
#include "test/support/failure.h"
#include "test/support/text_program.h"

namespace air::test {
namespace {

PROGRAM Tiny_decoder(const checkpoint::IMPORT_OPTIONS& options) {
  return checkpoint::Import(AIRC_TEST_DIR "/decoders/llama_tied", options);
}

// Stored programs have this order, so the declaration must keep it. `prefill_place` has room for a run of each
// sequence.
TEST(DecoderInfo, AnImportedDecoderHasTheReleasedInterface) {
  const PROGRAM program = Tiny_decoder({.max_context = 300, .max_batch = 3});
  const auto describe = [](NODE_PTR tensor) {
    return fmt::format("{} {}", tensor.Sym().Name(), tensor.Type().Bare().Text());
  };
  EXPECT_EQ(Join(program->Dims(), ", ", [](const DIM_DATA& dim) { return fmt::format("{} {}", dim.name, dim.max); }),
            "prefill_tokens 256, prefill_rows 256, decode_tokens 3");
  EXPECT_EQ(
      Join(program->Entry().Nodes(OPCODE::PARAM), ", ", describe),
      "prefill_tokens i32[prefill_tokens], prefill_place i32[9], prefill_rows i32[prefill_rows], "
      "decode_tokens i32[decode_tokens], decode_sequences i32[decode_tokens], decode_positions i32[decode_tokens]");
  EXPECT_EQ(Join(Outputs(program->Entry()), ", ", describe),
            "prefill_logits f32[prefill_rows, 67], decode_logits f32[decode_tokens, 67]");

  const DECODER_INFO info = DECODER_INFO::Of(*program).value();
  EXPECT_EQ(info.vocabulary, 67);
  EXPECT_EQ(info.max_context, 300);
  EXPECT_EQ(info.Limits().Dims(), (std::vector<int64_t>{256, 256, 3}));
}

TEST(DecoderInfo, OnePhaseAloneIsAnOrdinaryProgram) {
  const PROGRAM program = Tiny_decoder({.has_prefill = false});
  EXPECT_FALSE(DECODER_INFO::Of(*program));
  ASSERT_EQ(program->Dims().size(), 1);
  EXPECT_EQ(program->Dims()[0].name, decoding::DECODE_TOKEN_COUNT.name);
}

TEST(DecoderInfo, AProgramThatOnlyClaimsToBeADecoderIsRefused) {
  const PROGRAM program = From_text("%x = param sym=\"x\" : f32[n, 5]\nresult %x sym=\"y\"", "dim b\ndim c");
  DECODER_INFO{5, 16, 1, 16, {}}.Record(*program);
  EXPECT_FAILS_WITH(DECODER_INFO::Of(*program), "does not have a decoder's dimensions and tensors");
}

}  // namespace
}  // namespace air::test
