/* Unicode's normalisation form C. */
#ifndef AIRC_NFC_H_
#define AIRC_NFC_H_

/* Hangul syllables are computed from a leading consonant, a vowel and an optional trailing consonant. */
enum {
  airc_syllable = 0xac00,
  airc_leading = 0x1100,
  airc_vowel = 0x1161,
  airc_trailing = 0x11a7,
  airc_leading_count = 19,
  airc_vowel_count = 21,
  airc_trailing_count = 28,
  airc_syllable_count = 11172
};

/* A character on its way is its combining class << airc_code_bits | its code point. */
enum { airc_code_bits = 24, airc_code_mask = 0xffffff };

/* Leaves syllables whole, since composing would only put them together again. */
static inline size_t airc_decompose(airc_tables tables, uint32_t code, uint32_t* to) {
  const size_t list = airc_entry(tables, airc_at_decompositions);
  const size_t row = code < 0xc0 ? 0 : airc_find_row(tables, list + 1, airc_entry(tables, list), 5, code);
  size_t count = 0;
  do {
    const uint32_t part = row ? airc_entry(tables, row + 1 + count) : code;
    to[count++] = (airc_properties(tables, part) & airc_class_mask) << airc_code_bits | part;
  } while (row && count < 4 && airc_entry(tables, row + 1 + count) != 0);
  return count;
}

/* A stable counting sort by class, so that a long run of marks takes linear time. */
static inline void airc_sort_marks(uint32_t* marks, size_t count, uint32_t* spare) {
  uint32_t starts[airc_class_mask + 2] = {0};
  for (size_t i = 0; i < count; ++i) ++starts[(marks[i] >> airc_code_bits) + 1];
  for (size_t i = 1; i <= airc_class_mask; ++i) starts[i] += starts[i - 1];
  for (size_t i = 0; i < count; ++i) spare[starts[marks[i] >> airc_code_bits]++] = marks[i];
  memcpy(marks, spare, count * sizeof *marks);
}

static inline void airc_order_marks(uint32_t* codes, size_t count, uint32_t* spare) {
  for (size_t start = 0; start < count; ++start) {
    size_t end = start;
    int is_sorted = 1;
    for (; end < count && codes[end] >> airc_code_bits != 0; ++end)
      is_sorted &= end == start || codes[end - 1] >> airc_code_bits <= codes[end] >> airc_code_bits;
    if (!is_sorted) airc_sort_marks(codes + start, end - start, spare);
    start = end;
  }
}

/* Or 0. */
static inline uint32_t airc_composite(airc_tables tables, uint32_t first, uint32_t second) {
  if (second < 0x300) return 0;
  if (first - airc_leading < airc_leading_count && second - airc_vowel < airc_vowel_count)
    return airc_syllable + ((first - airc_leading) * airc_vowel_count + second - airc_vowel) * airc_trailing_count;
  if (first - airc_syllable < airc_syllable_count && (first - airc_syllable) % airc_trailing_count == 0 &&
      second - airc_trailing - 1 < airc_trailing_count - 1)
    return first + second - airc_trailing;
  const size_t list = airc_entry(tables, airc_at_compositions), count = airc_entry(tables, list);
  size_t row = airc_lower_bound(tables, list + 1, count, 3, first);
  for (; row < list + 1 + 3 * count && airc_entry(tables, row) == first; row += 3) {
    if (airc_entry(tables, row + 1) == second) return airc_entry(tables, row + 2);
  }
  return 0;
}

/* Returns the new length, which is at most 3 times the old. `work` has 3 words for each byte. */
static inline size_t airc_compose(airc_tables tables, const unsigned char* text, size_t length, unsigned char* to,
                                  uint32_t* work) {
  size_t count = 0, kept = 0, starter = SIZE_MAX, written = 0;
  for (size_t at = 0; at < length;) {
    uint32_t code;
    at += airc_read_utf8(text + at, length - at, &code);
    count += airc_decompose(tables, code, work + count);
  }
  airc_order_marks(work, count, work + count);
  for (size_t i = 0; i < count; ++i) {
    const uint32_t combining_class = work[i] >> airc_code_bits;
    const int reaches =
        starter != SIZE_MAX && (starter + 1 == kept || work[kept - 1] >> airc_code_bits < combining_class);
    const uint32_t both = reaches ? airc_composite(tables, work[starter], work[i] & airc_code_mask) : 0;
    if (both) {
      work[starter] = both;
      continue;
    }
    if (combining_class == 0) starter = kept;
    work[kept++] = work[i];
  }
  for (size_t i = 0; i < kept; ++i) written += airc_write_utf8(work[i] & airc_code_mask, to + written);
  return written;
}

#endif
