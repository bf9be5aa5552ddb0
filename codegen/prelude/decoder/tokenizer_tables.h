/* The tables of a tokenizer, and the look-ups in them. They are 32-bit words, and refer to each other by position. */
#ifndef AIRC_TOKENIZER_TABLES_H_
#define AIRC_TOKENIZER_TABLES_H_

#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef const unsigned char* airc_tables;

#define AIRC_ABSENT 0xffffffffu
#define AIRC_TABLES_LAYOUT 1u /* .air files hold tables, so any change to their layout needs a new number */

/* The first words. A list is a count and its rows; a string is a length and its bytes. A map gives a value for each
 * code point: 128 values for ASCII, and a list of (first code point, value). A trie's nodes are (first child, byte,
 * value), with the root first and each node's children side by side. */
enum {
  airc_at_layout,
  airc_at_token_count,
  airc_at_texts,          /* for each token and one more: twice the offset of its bytes, plus 1 if it is special */
  airc_at_longest_text,   /* in bytes */
  airc_at_leading_blank,  /* what decoding drops: airc_keep_blanks or its like */
  airc_at_replaces_bytes, /* whether each byte of an invalid sequence gives a U+FFFD of its own */
  airc_at_growth,         /* no step makes more than growth * (length + extra) bytes of a text */
  airc_at_extra,          /* at least 1 */
  airc_at_mark_bytes,     /* for each byte of a text, what a pattern needs to note where it has been */
  airc_at_before,         /* a list of tokens */
  airc_at_after,          /* the same */
  airc_at_added,          /* a trie of token << airc_added_bits | flags, for the text as it is given */
  airc_at_added_normal,   /* the same for the normalised text */
  airc_at_normalizer,     /* a list of steps */
  airc_at_pre_tokenizer,  /* the same */
  airc_at_properties,     /* a map of combining class | airc_is_space | airc_is_word */
  airc_at_decompositions, /* a list of (code point, four code points or 0) */
  airc_at_compositions,   /* a list of (first, second, both) */
  airc_at_whole_words,    /* a trie of the words that are a token, whatever the merges would make of them */
  airc_at_characters,     /* a trie of tokens; 0 if the symbols are bytes */
  airc_at_bytes,          /* a token for each byte */
  airc_at_unknown,        /* a token */
  airc_at_fuses_unknown,  /* whether a run of unknown characters is one token */
  airc_at_merges,         /* for each left token and one more: the position of its rows (right, rank, result) */
  airc_header_words
};
enum { airc_keep_blanks, airc_drop_first_blank, airc_drop_blanks_of_first_token };
enum { airc_added_special = 1, airc_added_lstrip = 2, airc_added_rstrip = 4, airc_added_word = 8, airc_added_bits = 4 };
enum { airc_class_mask = 255, airc_is_space = 256, airc_is_word = 512 };

/* A step is a kind and two operands. */
enum {
  airc_step_compose,      /* NFC */
  airc_step_replace,      /* a string by another */
  airc_step_prepend,      /* a string, to each piece */
  airc_step_prefix,       /* the same, unless the piece starts with it */
  airc_step_prefix_first, /* the same, only at the start of the whole text */
  airc_step_split         /* by an automaton, with a rule */
};
/* A rule says of each span, which is a match (1) or lies between matches (0), whether it joins the span before it
 * (bit 2 * that one + this one) and whether it is dropped (bit airc_rule_drops + this one). */
enum { airc_rule_drops = 4 };

static inline uint32_t airc_entry(airc_tables tables, size_t at) {
  uint32_t word;
  memcpy(&word, tables + 4 * at, 4);
  return word;
}

static inline const unsigned char* airc_string(airc_tables tables, size_t at, size_t* length) {
  *length = airc_entry(tables, at);
  return tables + 4 * (at + 1);
}

/* Of sorted rows, the position of the first whose first word is at least `key`. It may be the end. */
static inline size_t airc_lower_bound(airc_tables tables, size_t at, size_t count, size_t stride, uint32_t key) {
  while (count > 0) {
    const size_t half = count / 2;
    const int is_after = airc_entry(tables, at + half * stride) < key;
    at += is_after ? (half + 1) * stride : 0;
    count = is_after ? count - half - 1 : half;
  }
  return at;
}

/* The position of the first such row that starts with `key`, or 0. */
static inline size_t airc_find_row(airc_tables tables, size_t at, size_t count, size_t stride, uint32_t key) {
  const size_t row = airc_lower_bound(tables, at, count, stride, key);
  return row < at + count * stride && airc_entry(tables, row) == key ? row : 0;
}

static inline uint32_t airc_map_value(airc_tables tables, size_t map, uint32_t code) {
  if (code < 128) return airc_entry(tables, map + code);
  return airc_entry(tables, airc_lower_bound(tables, map + 129, airc_entry(tables, map + 128), 2, code + 1) - 1);
}

static inline uint32_t airc_properties(airc_tables tables, uint32_t code) {
  return airc_map_value(tables, airc_entry(tables, airc_at_properties), code);
}

/* The value of the longest key that the text starts with, or AIRC_ABSENT. Sets *matched to that key's length. */
static inline uint32_t airc_longest_key(airc_tables tables, size_t node, const unsigned char* text, size_t length,
                                        size_t* matched) {
  uint32_t value = AIRC_ABSENT;
  *matched = 0;
  for (size_t i = 0; i < length; ++i) {
    const size_t first = airc_entry(tables, node), end = airc_entry(tables, node + 3);
    const size_t byte = airc_find_row(tables, first + 1, (end - first) / 3, 3, text[i]);
    if (byte == 0) break;
    node = byte - 1;
    if (airc_entry(tables, node + 2) == AIRC_ABSENT) continue;
    value = airc_entry(tables, node + 2);
    *matched = i + 1;
  }
  return value;
}

static inline uint32_t airc_exact_key(airc_tables tables, size_t trie, const unsigned char* text, size_t length) {
  size_t matched;
  const uint32_t value = airc_longest_key(tables, trie, text, length, &matched);
  return matched == length ? value : AIRC_ABSENT;
}

#endif
