/* The steps that normalise a text and cut it into pieces. Each reads valid UTF-8 and writes pieces that are not empty,
 * with a byte that UTF-8 lacks after each. */
#ifndef AIRC_PIECES_H_
#define AIRC_PIECES_H_

enum { airc_piece_end = 0xff };

/* An automaton is the position of a map from code points to columns, the bytes of its marks, and its states, of which
 * the first is the start. A state's row has its mark or AIRC_ABSENT, a column for the end of the text, and the others.
 * An entry is twice the position of the next state or of 0, plus 1 if a match ends before this character.
 *
 * Returns the end of the match that starts at `start`, or `start`. Searches start at or after the end of the last
 * match, so a state that an earlier one reached at the same place leads to no match. Marking those that lie on loops
 * keeps the time linear (Reps, "Maximal-munch" tokenization in linear time). */
static inline size_t airc_match(airc_tables tables, size_t automaton, const unsigned char* text, size_t length,
                                size_t start, unsigned char* marks) {
  const size_t map = airc_entry(tables, automaton), mark_bytes = airc_entry(tables, automaton + 1);
  size_t end = start;
  for (size_t state = automaton + 2, at = start; state != 0;) {
    if (at == length) return airc_entry(tables, state + 1) & 1 ? at : end;
    const uint32_t mark = at == start ? AIRC_ABSENT : airc_entry(tables, state);
    if (mark != AIRC_ABSENT) {
      unsigned char* const byte = marks + at * mark_bytes + mark / 8;
      if (*byte >> mark % 8 & 1) break;
      *byte = (unsigned char)(*byte | 1u << mark % 8);
    }
    uint32_t code;
    const size_t size = airc_read_utf8(text + at, length - at, &code);
    const uint32_t entry = airc_entry(tables, state + 2 + airc_map_value(tables, map, code));
    if (entry & 1) end = at;
    state = entry / 2;
    at += size;
  }
  return end;
}

typedef struct airc_splitter {
  unsigned char* to;
  size_t written;
  uint32_t rule, was_match;
} airc_splitter;

static inline void airc_add_span(airc_splitter* splitter, const unsigned char* span, size_t length, uint32_t is_match) {
  if (length == 0) return;
  const uint32_t joins = splitter->rule >> (2 * splitter->was_match + is_match) & 1;
  splitter->was_match = is_match;
  if (splitter->rule >> (airc_rule_drops + is_match) & 1) return;
  if (splitter->written > 0 && !joins) splitter->to[splitter->written++] = airc_piece_end;
  memcpy(splitter->to + splitter->written, span, length);
  splitter->written += length;
}

static inline size_t airc_split(airc_tables tables, size_t automaton, uint32_t rule, const unsigned char* text,
                                size_t length, unsigned char* to, unsigned char* marks) {
  airc_splitter splitter = {to, 0, rule, 0};
  size_t gap = 0;
  memset(marks, 0, length * airc_entry(tables, automaton + 1));
  for (size_t at = 0; at < length;) {
    const size_t end = airc_match(tables, automaton, text, length, at, marks);
    if (end == at) {
      uint32_t code;
      at += airc_read_utf8(text + at, length - at, &code);
      continue;
    }
    airc_add_span(&splitter, text + gap, at - gap, 0);
    airc_add_span(&splitter, text + at, end - at, 1);
    gap = at = end;
  }
  airc_add_span(&splitter, text + gap, length - gap, 0);
  return splitter.written;
}

static inline int airc_starts_with(const unsigned char* text, size_t length, const unsigned char* start, size_t size) {
  return size <= length && text[0] == start[0] && memcmp(text, start, size) == 0;
}

static inline size_t airc_replace(airc_tables tables, size_t step, const unsigned char* text, size_t length,
                                  unsigned char* to) {
  size_t old_size, new_size, written = 0;
  const unsigned char* const old_text = airc_string(tables, airc_entry(tables, step + 1), &old_size);
  const unsigned char* const new_text = airc_string(tables, airc_entry(tables, step + 2), &new_size);
  for (size_t at = 0; at < length;) {
    if (!airc_starts_with(text + at, length - at, old_text, old_size)) {
      to[written++] = text[at++];
      continue;
    }
    memcpy(to + written, new_text, new_size);
    written += new_size;
    at += old_size;
  }
  return written;
}

static inline size_t airc_prefix(airc_tables tables, size_t step, int is_first, const unsigned char* text,
                                 size_t length, unsigned char* to) {
  const uint32_t kind = airc_entry(tables, step);
  size_t size;
  const unsigned char* const prefix = airc_string(tables, airc_entry(tables, step + 1), &size);
  if ((kind == airc_step_prefix_first && !is_first) ||
      (kind != airc_step_prepend && airc_starts_with(text, length, prefix, size)))
    size = 0;
  memcpy(to, prefix, size);
  memcpy(to + size, text, length);
  return size + length;
}

/* The memory that steps work in. */
typedef struct airc_step_scratch {
  unsigned char *pieces[2], *marks;
  uint32_t* words;
} airc_step_scratch;

static inline size_t airc_piece_length(const unsigned char* piece) {
  size_t length = 0;
  while (piece[length] != airc_piece_end) ++length;
  return length;
}

/* Takes a text that is not empty through a list of steps. Gives the pieces, and sets *length to all their bytes. */
static inline const unsigned char* airc_run_steps(airc_tables tables, size_t list, const airc_step_scratch* scratch,
                                                  int is_first, const unsigned char* text, size_t* length) {
  const size_t count = airc_entry(tables, list);
  memcpy(scratch->pieces[0], text, *length);
  scratch->pieces[0][(*length)++] = airc_piece_end;
  for (size_t i = 0; i < count; ++i) {
    const size_t step = list + 1 + 3 * i;
    const unsigned char *piece = scratch->pieces[i % 2], *const end = piece + *length;
    *length = 0;
    for (size_t size; piece < end; piece += size + 1) {
      unsigned char* const to = scratch->pieces[1 - i % 2] + *length;
      size_t written;
      size = airc_piece_length(piece);
      switch (airc_entry(tables, step)) {
        case airc_step_compose: written = airc_compose(tables, piece, size, to, scratch->words); break;
        case airc_step_replace: written = airc_replace(tables, step, piece, size, to); break;
        case airc_step_split:
          written = airc_split(tables, airc_entry(tables, step + 1), airc_entry(tables, step + 2), piece, size, to,
                               scratch->marks);
          break;
        default: written = airc_prefix(tables, step, is_first, piece, size, to);
      }
      if (written == 0) continue;
      to[written] = airc_piece_end;
      *length += written + 1;
    }
  }
  return scratch->pieces[count % 2];
}

#endif
