/* AMX: eight tile registers, which airc always uses as 16 rows of 16 words. Tiles are named by literal numbers, and a
 * stride counts words.
 *
 * Without the compiler's flags for AMX, or with AIRC_TILE_MODEL, tile_model.h stands in for the instructions. */
#ifndef AIRC_TILES_H_
#define AIRC_TILES_H_

#include <stdint.h>

/* What ldtilecfg reads. */
typedef struct airc_tile_config {
  uint8_t palette, start_row, reserved[14];
  uint16_t row_bytes[16];
  uint8_t rows[16];
} airc_tile_config;

static const airc_tile_config airc_full_tiles __attribute__((aligned(64), unused)) = {
    1, 0, {0}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};

/* Each kernel loads the configuration, since other code in its thread may have changed it. */
#define airc_claim_tiles() airc_configure_tiles(&airc_full_tiles)

#if !defined(AIRC_TILE_MODEL) && (defined(__AMX_TILE__) || defined(__AMXTILE__))
#define AIRC_USES_AMX

/* gcc's intrinsics do not say which memory they touch, so it may drop or delay the stores that they need. */
#define airc_configure_tiles(config) __asm__ volatile("ldtilecfg %0" : : "m"(*(config)))
#define airc_release_tiles() __asm__ volatile("tilerelease" : :)
#define airc_zero_tile(tile) __asm__ volatile("tilezero %%tmm" #tile : :)
#define AIRC_TILE_MOVE(text, rows, stride) __asm__ volatile(text : : "r"(rows), "r"(4 * (int64_t)(stride)) : "memory")
#define airc_load_tile(tile, from, stride) AIRC_TILE_MOVE("tileloadd (%0,%1,1), %%tmm" #tile, from, stride)
#define airc_stream_tile(tile, from, stride) AIRC_TILE_MOVE("tileloaddt1 (%0,%1,1), %%tmm" #tile, from, stride)
#define airc_store_tile(tile, to, stride) AIRC_TILE_MOVE("tilestored %%tmm" #tile ", (%0,%1,1)", to, stride)
#define AIRC_TILE_DOT(name, sums, left, right) \
  __asm__ volatile(name " %%tmm" #right ", %%tmm" #left ", %%tmm" #sums : :)
#define airc_tdpbf16ps(sums, left, right) AIRC_TILE_DOT("tdpbf16ps", sums, left, right)
#define airc_tdpbusd(sums, left, right) AIRC_TILE_DOT("tdpbusd", sums, left, right)
#endif

#endif
