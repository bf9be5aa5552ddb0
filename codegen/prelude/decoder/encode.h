/* From text to tokens, as Hugging Face's `tokenizers` does it: cut out the added tokens, normalise what is between
 * them, cut out the added tokens that are normalised, split the rest into words, and merge each word's symbols. */
#ifndef AIRC_ENCODE_H_
#define AIRC_ENCODE_H_

typedef struct airc_encoder {
  airc_tables tables;
  airc_step_scratch scratch;
  unsigned char *valid, *normal;
  int32_t* tokens;
  size_t capacity, count;
  int parses_special;
} airc_encoder;

/* For each byte of the text at its longest: a symbol, the valid and the normalised text, pieces and their ends twice,
 * and marks. The byte that is left over pays for the alignment. */
static inline size_t airc_scratch_per_byte(airc_tables tables) {
  const size_t each = sizeof(uint32_t) * airc_words_per_symbol + 2 + 4 + airc_entry(tables, airc_at_mark_bytes) + 1;
  return each * airc_entry(tables, airc_at_growth);
}

static inline size_t airc_scratch_size(airc_tables tables, size_t length) {
  const size_t per_byte = airc_scratch_per_byte(tables), extra = airc_entry(tables, airc_at_extra);
  const size_t most_symbols = (size_t)INT32_MAX / airc_entry(tables, airc_at_growth);
  const size_t most = most_symbols < SIZE_MAX / per_byte ? most_symbols : SIZE_MAX / per_byte;
  return length < most - extra ? per_byte * (length + extra) : SIZE_MAX;
}

static inline airc_encoder airc_new_encoder(airc_tables tables, size_t length, void* scratch, int32_t* tokens,
                                            size_t capacity) {
  const size_t most = airc_entry(tables, airc_at_growth) * (length + airc_entry(tables, airc_at_extra));
  uint32_t* const words = (uint32_t*)(void*)((unsigned char*)scratch + (4 - (uintptr_t)scratch % 4) % 4);
  unsigned char* const bytes = (unsigned char*)(words + airc_words_per_symbol * most);
  const airc_encoder encoder = {
      tables, {{bytes + 2 * most, bytes + 4 * most}, bytes + 6 * most, words}, bytes, bytes + most, tokens, capacity, 0,
      0};
  return encoder;
}

static inline void airc_put_token(airc_encoder* encoder, uint32_t token) {
  if (encoder->count < encoder->capacity) encoder->tokens[encoder->count] = (int32_t)token;
  ++encoder->count;
}

static inline void airc_put_list(airc_encoder* encoder, size_t field) {
  const size_t list = airc_entry(encoder->tables, field);
  for (size_t i = 1; i <= airc_entry(encoder->tables, list); ++i)
    airc_put_token(encoder, airc_entry(encoder->tables, list + i));
}

/* A search for added tokens. Each call of airc_next_added gives the text from `gap` to `gap_end`, which may be empty,
 * and the token after it, or AIRC_ABSENT at the end. */
typedef struct airc_added_search {
  size_t trie;
  const unsigned char* text;
  size_t length, at, taken, spaces_end, gap, gap_end;
} airc_added_search;

static inline int airc_touches_word(airc_tables tables, const airc_added_search* search, size_t start, size_t end) {
  uint32_t before = ' ', after = ' ';
  if (start > 0) airc_read_utf8_before(search->text + start, &before);
  if (end < search->length) airc_read_utf8(search->text + end, search->length - end, &after);
  return ((airc_properties(tables, before) | airc_properties(tables, after)) & airc_is_word) != 0;
}

static inline size_t airc_strip_left(airc_tables tables, const airc_added_search* search, size_t start) {
  for (uint32_t code; start > search->taken;) {
    const size_t size = airc_read_utf8_before(search->text + start, &code);
    if (!(airc_properties(tables, code) & airc_is_space)) break;
    start -= size;
  }
  return start > search->taken ? start : search->taken;
}

/* Tokens may lie within the spaces that one has stripped, and must not each walk to their end. */
static inline size_t airc_strip_right(airc_tables tables, airc_added_search* search, size_t end) {
  if (search->spaces_end < end) search->spaces_end = end;
  for (uint32_t code; search->spaces_end < search->length;) {
    const size_t size = airc_read_utf8(search->text + search->spaces_end, search->length - search->spaces_end, &code);
    if (!(airc_properties(tables, code) & airc_is_space)) break;
    search->spaces_end += size;
  }
  return search->spaces_end;
}

static inline uint32_t airc_next_added(const airc_encoder* encoder, airc_added_search* search) {
  const airc_tables tables = encoder->tables;
  search->gap = search->taken;
  while (search->at < search->length) {
    size_t start = search->at, size;
    const uint32_t found = airc_longest_key(tables, search->trie, search->text + start, search->length - start, &size);
    search->at += size > 0 ? size : 1;
    if (found == AIRC_ABSENT || (found & airc_added_special && !encoder->parses_special) ||
        (found & airc_added_word && airc_touches_word(tables, search, start, search->at)))
      continue;
    if (found & airc_added_lstrip) start = airc_strip_left(tables, search, start);
    const size_t end = found & airc_added_rstrip ? airc_strip_right(tables, search, search->at) : search->at;
    if (start >= end) continue;
    search->gap_end = start > search->gap ? start : search->gap;
    search->taken = end;
    return found >> airc_added_bits;
  }
  search->gap_end = search->length;
  return AIRC_ABSENT;
}

static inline void airc_encode_words(airc_encoder* encoder, int is_first, const unsigned char* text, size_t length) {
  const airc_tables tables = encoder->tables;
  const unsigned char* word =
      airc_run_steps(tables, airc_entry(tables, airc_at_pre_tokenizer), &encoder->scratch, is_first, text, &length);
  for (const unsigned char* const end = word + length; word < end; word += length + 1) {
    length = airc_piece_length(word);
    const size_t count = airc_encode_word(tables, word, length, encoder->scratch.words);
    for (size_t i = 0; i < count; ++i) airc_put_token(encoder, encoder->scratch.words[i]);
  }
}

/* Writes to encoder->normal, and returns the length. */
static inline size_t airc_normalise(const airc_encoder* encoder, const unsigned char* text, size_t length) {
  const size_t list = airc_entry(encoder->tables, airc_at_normalizer);
  const unsigned char* const piece = airc_run_steps(encoder->tables, list, &encoder->scratch, 0, text, &length);
  memcpy(encoder->normal, piece, length - 1);
  return length - 1;
}

static inline void airc_encode_gap(airc_encoder* encoder, int is_first, const unsigned char* text, size_t length) {
  const size_t trie = airc_entry(encoder->tables, airc_at_added_normal);
  airc_added_search search = {trie, encoder->normal, airc_normalise(encoder, text, length), 0, 0, 0, 0, 0};
  for (;;) {
    const uint32_t token = airc_next_added(encoder, &search);
    if (search.gap < search.gap_end)
      airc_encode_words(encoder, is_first && search.gap == 0, search.text + search.gap, search.gap_end - search.gap);
    if (token == AIRC_ABSENT) return;
    airc_put_token(encoder, token);
  }
}

static inline void airc_encode(airc_encoder* encoder, const char* text, size_t length, int adds_special,
                               int parses_special) {
  airc_added_search search = {airc_entry(encoder->tables, airc_at_added), encoder->valid, 0, 0, 0, 0, 0, 0};
  for (size_t at = 0; at < length;) {
    uint32_t code;
    at += airc_read_utf8((const unsigned char*)text + at, length - at, &code);
    search.length += airc_write_utf8(code, encoder->valid + search.length);
  }
  encoder->parses_special = parses_special;
  if (adds_special) airc_put_list(encoder, airc_at_before);
  for (;;) {
    const uint32_t token = airc_next_added(encoder, &search);
    if (search.gap < search.gap_end)
      airc_encode_gap(encoder, search.gap == 0, search.text + search.gap, search.gap_end - search.gap);
    if (token == AIRC_ABSENT) break;
    airc_put_token(encoder, token);
  }
  if (adds_special) airc_put_list(encoder, airc_at_after);
}

#endif
