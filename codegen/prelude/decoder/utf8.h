/* Reading and writing UTF-8. */
#ifndef AIRC_UTF8_H_
#define AIRC_UTF8_H_

#include <stddef.h>
#include <stdint.h>

#define AIRC_REPLACEMENT 0xfffdu
/* Past the last code point. */
#define AIRC_INVALID 0x110000u
#define AIRC_UNFINISHED 0x110001u

/* Reads a character from at least one byte, and returns its length. An invalid or unfinished one is as long as the
 * bytes that could start a character, or else one byte: Unicode's "maximal subpart". */
static inline size_t airc_read_utf8(const unsigned char* text, size_t length, uint32_t* code) {
  const uint32_t lead = text[0];
  *code = lead < 0x80 ? lead : AIRC_INVALID;
  if (lead < 0xc2 || lead > 0xf4) return 1;
  const size_t size = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  uint32_t low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  uint32_t high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  uint32_t value = lead & 0x7fu >> size;
  for (size_t i = 1; i < size; ++i, low = 0x80, high = 0xbf) {
    if (i == length) *code = AIRC_UNFINISHED;
    if (i == length || text[i] < low || text[i] > high) return i;
    value = value << 6 | (text[i] & 0x3fu);
  }
  *code = value;
  return size;
}

/* The same for the character that ends at `end` in valid text. */
static inline size_t airc_read_utf8_before(const unsigned char* end, uint32_t* code) {
  size_t size = 1;
  while ((*(end - size) & 0xc0) == 0x80) ++size;
  return airc_read_utf8(end - size, size, code);
}

/* Writes U+FFFD for what is past the last code point. */
static inline size_t airc_write_utf8(uint32_t code, unsigned char* to) {
  if (code >= AIRC_INVALID) code = AIRC_REPLACEMENT;
  const size_t size = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
  for (size_t i = size - 1; i > 0; --i, code >>= 6) to[i] = (unsigned char)(0x80 | (code & 0x3f));
  to[0] = (unsigned char)(size == 1 ? code : 0xf00u >> size | code);
  return size;
}

#endif
