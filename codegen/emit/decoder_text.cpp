#include "codegen/emit/decoder_text.h"

#include <map>

#include "air/base/text.h"
#include "air/decoder/interface.h"
#include "codegen/emit/c_text.h"
#include "codegen/emit/prelude.h"

namespace air::codegen {
namespace {

std::string Decoder_interface_text(bool is_staged) {
  std::string text = "\n";
  const auto enumerate = [&](std::string_view group, const auto& entries, const auto& name) {
    text += "enum {\n";
    for (const auto& entry : entries) text += fmt::format("  airc_{}_{},\n", group, name(entry));
    text += fmt::format("  airc_{}_count\n}};\n", group);
  };
  const auto name = [](const auto* entry) { return entry->name; };
  enumerate("dim", decoding::DIMS, name);
  enumerate("input", decoding::INPUTS, name);
  enumerate("output", decoding::OUTPUTS, name);
  enumerate("place", decoding::PLACE_FIELDS, std::identity());
  if (!is_staged) return text;

  text += "static const struct {\n  int is_decode, slot, dim;\n} staged_inputs[] = {\n";
  std::map<std::string_view, int> slots;
  for (const decoding::TENSOR* input : decoding::INPUTS) {
    text += fmt::format("  {{{:d}, {}, {}}},\n", input->phase == decoding::DECODE, slots[input->phase]++,
                        input->rows == nullptr ? "-1" : fmt::format("airc_dim_{}", input->rows->name));
  }
  return text + fmt::format("}};\nenum {{ airc_slot_count = {} }};\n",
                            std::max(slots[decoding::PREFILL], slots[decoding::DECODE]));
}

}  // namespace

std::string Decoder_macros(const UNIT& unit) {
  const DECODER_INFO& decoder = unit.decoder.value();
  std::string text;
  const auto define = [&](std::string_view macro, int64_t value) {
    text += fmt::format("#define {}{} {}\n", unit.macro_prefix, macro, value);
  };
  define("VOCABULARY", decoder.vocabulary);
  define("MAX_CONTEXT", decoder.max_context);
  if (decoder.is_recurrent) define("RECURRENT", 1);
  define("MAX_BATCH", decoder.max_batch * unit.mesh[STRATEGY::DP]);
  define("RANKS", unit.mesh.Ranks());
  define("SHARDS", unit.mesh.Shards());
  for (const STRATEGY strategy : STRATEGIES) define(Upper_case(Name_of(strategy)), unit.mesh[strategy]);
  return text;
}

std::string Decoder_tables(const UNIT& unit) {
  constexpr int64_t PER_LINE = 16;
  const DECODER_INFO& decoder = unit.decoder.value();
  std::string text = Decoder_interface_text(unit.dialect.Has_device());
  text += fmt::format("\n#define AIRC_CHUNK {}\nstatic const int32_t chunk_rows[] = {{\n", decoder.chunk);
  for (int64_t row = 0; row < decoder.chunk; ++row)
    text += fmt::format("{}{},{}", row % PER_LINE == 0 ? "  " : " ", row, (row + 1) % PER_LINE == 0 ? "\n" : "");
  return text + fmt::format("}};\nstatic const int32_t end_tokens[] = {{{}-1}};\n",
                            Join(decoder.end_tokens, "", [](int64_t token) { return fmt::format("{}, ", token); }));
}

std::string Decoder_definitions(const UNIT& unit) {
  const std::vector<std::string_view> files = {"ranks.c", unit.dialect.phase, "decoder.c", "sampler.c"};
  return Join(files, "", [&](std::string_view file) { return "\n" + Named_prelude(file, unit.name); });
}

JSON Decoder_json(const UNIT& unit) {
  const DECODER_INFO& decoder = unit.decoder.value();
  JSON json = {{"vocabulary", decoder.vocabulary},
               {"max_context", decoder.max_context},
               {"max_batch", decoder.max_batch * unit.mesh[STRATEGY::DP]},
               {"end_tokens", decoder.end_tokens}};
  if (decoder.is_recurrent) json["recurrent"] = true;
  return json;
}

}  // namespace air::codegen
