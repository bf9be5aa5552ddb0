#include "air/decoder/stored_tokenizer.h"

#include "air/base/intern.h"

namespace air {
namespace {

constexpr std::string_view TOKENIZER_KEY = "airc_tokenizer";
constexpr std::string_view TOKENIZER_HASH_KEY = "airc_tokenizer_hash";

int64_t Hash_of_tables(std::span<const uint32_t> tables) {
  return static_cast<int64_t>(Hash_bytes(std::as_bytes(tables)) >> 1U);
}

}  // namespace

void Store_tokenizer(GLOB_SCOPE& glob, std::span<const uint32_t> tables) {
  glob.Entry_sym().Set_attr_array(TOKENIZER_KEY, tables);
  glob.Entry_sym().Set_attr(TOKENIZER_HASH_KEY, Hash_of_tables(tables));
}

std::span<const uint32_t> Stored_tokenizer(GLOB_SCOPE& glob, uint32_t layout) {
  const SYM_PTR program = glob.Entry_sym();
  if (!program.Has_attr(TOKENIZER_KEY)) return {};
  const auto tables = program.Attr_array<uint32_t>(TOKENIZER_KEY);
  if (tables.empty() || tables[0] != layout || Hash_of_tables(tables) != program.Attr<int64_t>(TOKENIZER_HASH_KEY))
    Fail("its tokenizer's tables are damaged, or another release of airc made them; compile the model again");
  return tables;
}

}  // namespace air
