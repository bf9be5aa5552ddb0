/* Byte-pair encoding of one word, in n log n time. */
#ifndef AIRC_BPE_H_
#define AIRC_BPE_H_

enum { airc_words_per_symbol = 5 };

/* The symbols are a doubly linked list. Each has the rank of its merge with the next, and a tournament tree finds the
 * lowest, and of those the leftmost. Its node i has the children 2 * i and 2 * i + 1; node count + s is symbol s. */
typedef struct airc_symbols {
  uint32_t *tokens, *next, *previous, *ranks, *winners, count;
} airc_symbols;

/* The position of the row (right, rank, result), or 0. */
static inline size_t airc_find_merge(airc_tables tables, uint32_t left, uint32_t right) {
  const size_t starts = airc_entry(tables, airc_at_merges), first = airc_entry(tables, starts + left);
  return airc_find_row(tables, first, (airc_entry(tables, starts + left + 1) - first) / 3, 3, right);
}

static inline uint32_t airc_rank(airc_tables tables, const airc_symbols* symbols, uint32_t symbol) {
  const uint32_t next = symbols->next[symbol];
  const size_t row = next == AIRC_ABSENT ? 0 : airc_find_merge(tables, symbols->tokens[symbol], symbols->tokens[next]);
  return row ? airc_entry(tables, row + 1) : AIRC_ABSENT;
}

static inline void airc_play(const airc_symbols* symbols, uint32_t node) {
  const uint32_t count = symbols->count, *const ranks = symbols->ranks;
  const uint32_t a = 2 * node >= count ? 2 * node - count : symbols->winners[2 * node];
  const uint32_t b = 2 * node + 1 >= count ? 2 * node + 1 - count : symbols->winners[2 * node + 1];
  symbols->winners[node] = ranks[a] < ranks[b] || (ranks[a] == ranks[b] && a < b) ? a : b;
}

static inline void airc_set_rank(const airc_symbols* symbols, uint32_t symbol, uint32_t rank) {
  if (symbols->ranks[symbol] == rank) return;
  symbols->ranks[symbol] = rank;
  for (uint32_t node = (symbols->count + symbol) / 2; node > 0; node /= 2) airc_play(symbols, node);
}

/* Merges the tokens at the start of `work` in place, and returns how many are left. */
static inline size_t airc_merge(airc_tables tables, uint32_t* work, size_t count) {
  if (count < 2) return count;
  const airc_symbols all = {work, work + count, work + 2 * count, work + 3 * count, work + 4 * count, (uint32_t)count};
  for (uint32_t i = 0; i < count; ++i) {
    all.previous[i] = i == 0 ? AIRC_ABSENT : i - 1;
    all.next[i] = i + 1 == count ? AIRC_ABSENT : i + 1;
    all.ranks[i] = airc_rank(tables, &all, i);
  }
  for (uint32_t node = all.count - 1; node > 0; --node) airc_play(&all, node);
  for (uint32_t left = all.winners[1]; all.ranks[left] != AIRC_ABSENT; left = all.winners[1]) {
    const uint32_t right = all.next[left], before = all.previous[left], after = all.next[right];
    all.tokens[left] = airc_entry(tables, airc_find_merge(tables, all.tokens[left], all.tokens[right]) + 2);
    all.next[left] = after;
    if (after != AIRC_ABSENT) all.previous[after] = left;
    airc_set_rank(&all, right, AIRC_ABSENT);
    airc_set_rank(&all, left, airc_rank(tables, &all, left));
    if (before != AIRC_ABSENT) airc_set_rank(&all, before, airc_rank(tables, &all, before));
  }
  size_t kept = 0;
  for (uint32_t i = 0; i != AIRC_ABSENT; i = all.next[i]) work[kept++] = all.tokens[i];
  return kept;
}

/* Writes a token for each byte, and returns whether all have one. */
static inline int airc_byte_tokens(airc_tables tables, const unsigned char* bytes, size_t size, uint32_t* to) {
  for (size_t i = 0; i < size; ++i) {
    to[i] = airc_entry(tables, (size_t)airc_entry(tables, airc_at_bytes) + bytes[i]);
    if (to[i] == AIRC_ABSENT) return 0;
  }
  return 1;
}

/* Writes the word's tokens to `work`, which has airc_words_per_symbol words for each byte, and returns their count. */
static inline size_t airc_encode_word(airc_tables tables, const unsigned char* word, size_t length, uint32_t* work) {
  const uint32_t characters = airc_entry(tables, airc_at_characters), unknown = airc_entry(tables, airc_at_unknown);
  work[0] = airc_exact_key(tables, airc_entry(tables, airc_at_whole_words), word, length);
  if (work[0] != AIRC_ABSENT) return 1;
  size_t count = 0;
  int holds_unknown = 0; /* As in `tokenizers`, it is written late: after any bytes that a fallback gives. */
  for (size_t at = 0, size; at < length; at += size) {
    uint32_t code;
    size = characters ? airc_read_utf8(word + at, length - at, &code) : 1;
    const uint32_t token = characters ? airc_exact_key(tables, characters, word + at, size)
                                      : airc_entry(tables, (size_t)airc_entry(tables, airc_at_bytes) + word[at]);
    if (token != AIRC_ABSENT) {
      if (holds_unknown) work[count++] = unknown;
      holds_unknown = 0;
      work[count++] = token;
    } else if (airc_byte_tokens(tables, word + at, size, work + count)) {
      count += size;
    } else if (unknown != AIRC_ABSENT) {
      if (holds_unknown && !airc_entry(tables, airc_at_fuses_unknown)) work[count++] = unknown;
      holds_unknown = 1;
    }
  }
  if (holds_unknown) work[count++] = unknown;
  return airc_merge(tables, work, count);
}

#endif
