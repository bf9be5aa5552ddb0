/* The products of blocks.h for SSE2 and WebAssembly, which multiply nothing narrower than 16 bits. They need halves.h.
 */
#ifdef AIRC_PAIR_BLOCKS

/* The even and the odd levels of quad `quad` of a vector of columns. */
AIRC_BLOCK_FN void airc_widen_quad(airc_shorts* levels, const uint8_t* columns, int quad, int is_q4) {
  airc_ints bytes;
  memcpy(&bytes, columns + airc_scale_bytes + 128 * (is_q4 ? quad % 4 : quad), sizeof bytes);
  if (is_q4) {
    const airc_words nibbles = quad < 4 ? (airc_words)bytes : (airc_words)bytes >> 4;
    levels[0] = (airc_shorts)(nibbles & 15) - 8;
    levels[1] = (airc_shorts)(nibbles >> 8 & 15) - 8;
  } else {
    levels[0] = airc_even_bytes(bytes);
    levels[1] = airc_odd_bytes(bytes);
  }
}

/* The first row widens the block, and the others read that from the stack. */
AIRC_BLOCK_FN void airc_multiply_row(float* sums, const uint8_t* block, const float* own, airc_shorts (*levels)[16],
                                     int is_first, int is_q4) {
  airc_shorts steps[16];
  AIRC_EACH_OF(8, quad) {
    int32_t word;
    memcpy(&word, own + quad, sizeof word);
    steps[2 * quad] = airc_even_bytes(airc_ints_splat(word));
    steps[2 * quad + 1] = airc_odd_bytes(airc_ints_splat(word));
  }
  for (int column = 0; column < 32; column += AIRC_LANES, ++levels) {
    airc_ints dots = {0};
    AIRC_EACH_OF(8, quad) {
      airc_shorts* const pair = *levels + 2 * quad;
      if (is_first) airc_widen_quad(pair, block + 4 * column, quad, is_q4);
      dots += airc_dot_pairs(pair[0], steps[2 * quad]) + airc_dot_pairs(pair[1], steps[2 * quad + 1]);
    }
    airc_u16s scales;
    memcpy(&scales, block + 2 * column, sizeof scales);
    airc_vec_store(sums + column,
                   airc_vec_load(sums + column) + airc_ints_to_f32(dots) * (airc_vec_of_f16(scales) * own[8]));
  }
}

AIRC_BLOCK_FN void airc_multiply_bytes(float* sums, const uint8_t* block, const float* rounded, int64_t rows,
                                       int is_q4) {
  airc_shorts levels[32 / AIRC_LANES][16];
  if (rows > 0) airc_multiply_row(sums, block, rounded, levels, 1, is_q4);
  for (int64_t row = 1; row < rows; ++row)
    airc_multiply_row(sums + 32 * row, block, rounded + airc_rounded_floats * row, levels, 0, is_q4);
}

AIRC_BLOCK_FN void airc_multiply_q8(float* sums, const uint8_t* block, const float* rounded, int64_t rows) {
  airc_multiply_bytes(sums, block, rounded, rows, 0);
}

AIRC_BLOCK_FN void airc_multiply_q4(float* sums, const uint8_t* block, const float* rounded, int64_t rows) {
  airc_multiply_bytes(sums, block, rounded, rows, 1);
}

#endif
