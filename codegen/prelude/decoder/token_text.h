/* From tokens to text. */
#ifndef AIRC_TOKEN_TEXT_H_
#define AIRC_TOKEN_TEXT_H_

static inline int airc_has_token(airc_tables tables, int32_t token) {
  return token >= 0 && (uint32_t)token < airc_entry(tables, airc_at_token_count);
}

static inline const unsigned char* airc_token_text(airc_tables tables, int32_t token, size_t* length) {
  *length = 0;
  if (!airc_has_token(tables, token)) return tables;
  const size_t entry = airc_entry(tables, airc_at_texts) + (size_t)token, start = airc_entry(tables, entry) / 2;
  *length = airc_entry(tables, entry + 1) / 2 - start;
  return tables + start;
}

static inline int airc_is_special(airc_tables tables, int32_t token) {
  return airc_has_token(tables, token) && airc_entry(tables, airc_entry(tables, airc_at_texts) + (size_t)token) & 1;
}

/* Writes the characters of a few bytes, and returns their length. Puts an unfinished one in `held`, if there is one. */
static inline size_t airc_write_characters(airc_tables tables, const unsigned char* bytes, size_t count,
                                           unsigned char* held, unsigned char* to) {
  size_t written = 0;
  for (size_t at = 0, size; at < count; at += size) {
    uint32_t code;
    size = airc_read_utf8(bytes + at, count - at, &code);
    if (code == AIRC_UNFINISHED && held) {
      held[0] = (unsigned char)size;
      for (size_t i = 0; i < size && i < 3; ++i) held[1 + i] = bytes[at + i];
      break;
    }
    if (code >= AIRC_INVALID && airc_entry(tables, airc_at_replaces_bytes)) size = 1;
    written += airc_write_utf8(code, to + written);
  }
  return written;
}

/* `held` is a count and up to three bytes. */
static inline size_t airc_stream_token(airc_tables tables, unsigned char* has_begun, unsigned char* held, int32_t token,
                                       char* text) {
  unsigned char* const to = (unsigned char*)text;
  const uint32_t blanks = *has_begun ? (uint32_t)airc_keep_blanks : airc_entry(tables, airc_at_leading_blank);
  size_t length, written = 0;
  const unsigned char* const bytes = airc_token_text(tables, token, &length);
  for (size_t i = 0; i < length; ++i) {
    *has_begun = 1;
    if (bytes[i] == ' ' && (blanks == airc_drop_blanks_of_first_token || (blanks == airc_drop_first_blank && i == 0)))
      continue;
    unsigned char pending[4] = {held[1], held[2], held[3], 0};
    const size_t count = held[0] % 4u;
    pending[count] = bytes[i];
    held[0] = 0;
    written += airc_write_characters(tables, pending, count + 1, held, to + written);
  }
  if (token == -1) {
    written = airc_write_characters(tables, held + 1, held[0] % 4u, NULL, to);
    held[0] = 0;
  }
  to[written] = 0;
  return written;
}

#endif
