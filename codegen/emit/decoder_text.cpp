#include "codegen/emit/decoder_text.h"

#include <map>

#include "air/base/text.h"
#include "air/decoder/interface.h"

namespace air::codegen {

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

}  // namespace air::codegen
