#include "codegen/tokenizer/tokenizer.h"

#include "air/decoder/stored_tokenizer.h"
#include "codegen/emit/tokenizer_code.h"
#include "codegen/tokenizer/tables.h"

namespace air::codegen {

std::optional<TOKENIZER> TOKENIZER::Read(const std::string& path, const std::function<void(const std::string&)>& note) {
  const std::optional<tokenizer::DESCRIPTION> description = tokenizer::Read_description(path);
  if (!description) return std::nullopt;
  TOKENIZER compiled(Tokenizer_tables(*description));
  for (const std::string& remark : description->remarks) note(remark);
  return compiled;
}

std::optional<TOKENIZER> TOKENIZER::Of(GLOB_SCOPE& glob) {
  const std::span<const uint32_t> tables = Stored_tokenizer(glob, AIRC_TABLES_LAYOUT);
  return tables.empty() ? std::nullopt : std::optional(TOKENIZER({tables.begin(), tables.end()}));
}

void TOKENIZER::Record(GLOB_SCOPE& glob) const { Store_tokenizer(glob, _tables); }

std::vector<int32_t> TOKENIZER::Encode(std::string_view text, ENCODE_OPTIONS options) const {
  const size_t size = airc_scratch_size(As_tables(_tables), text.size());
  if (size == SIZE_MAX) Fail("a text of {} bytes is too long for the tokenizer", text.size());
  std::vector<unsigned char> scratch(size);
  std::vector<int32_t> tokens(text.size());
  while (true) {
    const size_t capacity = tokens.size();
    airc_encoder encoder = airc_new_encoder(As_tables(_tables), text.size(), scratch.data(), tokens.data(), capacity);
    airc_encode(&encoder, text.data(), text.size(), options.adds_special ? 1 : 0, options.parses_special ? 1 : 0);
    tokens.resize(encoder.count);
    if (encoder.count <= capacity) return tokens;
  }
}

bool TOKENIZER::Is_special(int32_t token) const { return airc_is_special(As_tables(_tables), token) != 0; }

std::string TOKENIZER::Stream(STREAM& stream, int32_t token) const {
  std::string text(Stream_text_size(_tables), '\0');
  text.resize(airc_stream_token(As_tables(_tables), &stream.has_begun, stream.held.data(), token, text.data()));
  return text;
}

std::string TOKENIZER::Decode(std::span<const int32_t> tokens, bool continues_text) const {
  STREAM stream{.has_begun = static_cast<unsigned char>(continues_text)};
  std::string text;
  for (const int32_t token : tokens) {
    if (!Is_special(token)) text += Stream(stream, token);
  }
  return text + Stream(stream, -1);
}

}  // namespace air::codegen
