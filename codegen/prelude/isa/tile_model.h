/* The instructions of tiles.h in plain C, as Intel's manual defines them. The registers are a variable of the kernel.
 * Where the processor would fault, this traps. */
#ifndef AIRC_TILE_MODEL_H_
#define AIRC_TILE_MODEL_H_

#ifndef AIRC_TILES_H_
#include "tiles.h"
#endif

#ifndef AIRC_USES_AMX
#include <string.h>

typedef struct airc_tile_state {
  airc_tile_config config;
  uint8_t tiles[8][16][64];
} airc_tile_state;

#define AIRC_MODEL_FN static __attribute__((noinline, unused))
#define AIRC_FAULT_UNLESS(holds) ((holds) ? (void)0 : __builtin_trap())

AIRC_MODEL_FN void airc_model_configure(airc_tile_state* state, const airc_tile_config* config) {
  memset(state, 0, sizeof *state);
  if (config == NULL || config->palette == 0) return;
  AIRC_FAULT_UNLESS(config->palette == 1 && config->start_row == 0);
  for (int i = 0; i < 14; ++i) AIRC_FAULT_UNLESS(config->reserved[i] == 0);
  for (int i = 0; i < 16; ++i) {
    AIRC_FAULT_UNLESS(config->rows[i] <= (i < 8 ? 16 : 0) && config->row_bytes[i] <= (i < 8 ? 64 : 0));
    AIRC_FAULT_UNLESS((config->rows[i] == 0) == (config->row_bytes[i] == 0));
  }
  state->config = *config;
}

static inline int airc_model_rows(const airc_tile_state* state, int tile) {
  AIRC_FAULT_UNLESS(tile >= 0 && tile < 8 && state->config.rows[tile] != 0 && state->config.row_bytes[tile] % 4 == 0);
  return state->config.rows[tile];
}

/* With no source, it clears the tile. */
AIRC_MODEL_FN void airc_model_load(airc_tile_state* state, int tile, const void* from, int64_t stride) {
  const int rows = airc_model_rows(state, tile);
  memset(state->tiles[tile], 0, sizeof state->tiles[tile]);
  for (int row = 0; from != NULL && row < rows; ++row)
    memcpy(state->tiles[tile][row], (const char*)from + 4 * stride * row, state->config.row_bytes[tile]);
}

AIRC_MODEL_FN void airc_model_store(const airc_tile_state* state, int tile, void* to, int64_t stride) {
  for (int row = 0; row < airc_model_rows(state, tile); ++row)
    memcpy((char*)to + 4 * stride * row, state->tiles[tile][row], state->config.row_bytes[tile]);
}

static inline void airc_model_check_dot(const airc_tile_state* state, int sums, int left, int right) {
  const uint16_t* const bytes = state->config.row_bytes;
  AIRC_FAULT_UNLESS(sums != left && sums != right && left != right);
  AIRC_FAULT_UNLESS(airc_model_rows(state, sums) == airc_model_rows(state, left));
  AIRC_FAULT_UNLESS(4 * airc_model_rows(state, right) == bytes[left] && bytes[sums] == bytes[right]);
}

/* A subnormal counts as zero. */
static inline float airc_model_flushed(uint32_t bits) {
  float x;
  if ((bits & 0x7f800000u) == 0) bits &= 0x80000000u;
  memcpy(&x, &bits, sizeof x);
  return x;
}

/* The even and the odd elements are summed apart. Whatever the configuration leaves out of a tile is zero. */
AIRC_MODEL_FN void airc_model_dpbf16ps(airc_tile_state* state, int sums, int left, int right) {
  uint32_t a[16][16], b[16][16], c[16][16];
  float even[16][16], odd[16][16];
  airc_model_check_dot(state, sums, left, right);
  memcpy(a, state->tiles[left], sizeof a);
  memcpy(b, state->tiles[right], sizeof b);
  memcpy(c, state->tiles[sums], sizeof c);
  for (int k = 0; k < 16; ++k) {
    for (int n = 0; n < 16; ++n)
      even[k][n] = airc_model_flushed(b[k][n] << 16), odd[k][n] = airc_model_flushed(b[k][n] & 0xffff0000u);
  }
  for (int m = 0; m < 16; ++m) {
    float evens[16] = {0}, odds[16] = {0};
    for (int k = 0; k < 16; ++k) {
      const float x = airc_model_flushed(a[m][k] << 16), y = airc_model_flushed(a[m][k] & 0xffff0000u);
      for (int n = 0; n < 16; ++n) evens[n] += x * even[k][n], odds[n] += y * odd[k][n];
    }
    for (int n = 0; n < 16; ++n) evens[n] = airc_model_flushed(c[m][n]) + (evens[n] + odds[n]);
    memcpy(state->tiles[sums][m], evens, sizeof evens);
  }
}

AIRC_MODEL_FN void airc_model_dpbusd(airc_tile_state* state, int sums, int left, int right) {
  int32_t b[64][16];
  airc_model_check_dot(state, sums, left, right);
  for (int k = 0; k < 64; ++k) {
    for (int n = 0; n < 16; ++n) b[k][n] = (state->tiles[right][k / 4][4 * n + k % 4] ^ 128) - 128;
  }
  for (int m = 0; m < 16; ++m) {
    uint32_t c[16];
    memcpy(c, state->tiles[sums][m], sizeof c);
    for (int k = 0; k < 64; ++k) {
      for (int n = 0; n < 16; ++n) c[n] += (uint32_t)(state->tiles[left][m][k] * b[k][n]);
    }
    memcpy(state->tiles[sums][m], c, sizeof c);
  }
}

#define airc_configure_tiles(config) \
  airc_tile_state airc_tiles;        \
  airc_model_configure(&airc_tiles, config)
#define airc_release_tiles() airc_model_configure(&airc_tiles, NULL)
#define airc_zero_tile(tile) airc_model_load(&airc_tiles, tile, NULL, 0)
#define airc_load_tile(tile, from, stride) airc_model_load(&airc_tiles, tile, from, stride)
#define airc_stream_tile airc_load_tile
#define airc_store_tile(tile, to, stride) airc_model_store(&airc_tiles, tile, to, stride)
#define airc_tdpbf16ps(sums, left, right) airc_model_dpbf16ps(&airc_tiles, sums, left, right)
#define airc_tdpbusd(sums, left, right) airc_model_dpbusd(&airc_tiles, sums, left, right)
#endif

#endif
