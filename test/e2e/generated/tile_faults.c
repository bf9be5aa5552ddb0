/* Multiplies two tiles under the configuration that argv[1] spoils, and prints the first and the last sum. */
#include <stdio.h>
#include <string.h>

#include "tile_model.h"
#include "tile_permission.h"

int main(int argc, char** argv) {
  const char* const fault = argc > 1 ? argv[1] : "";
  static uint8_t left[16][64];
  static int8_t right[16][64];
  static int32_t sums[16][16];
  airc_tile_config config = airc_full_tiles;
  if (strcmp(fault, "unwritten") == 0) memset(&config, 0, sizeof config);
  if (strcmp(fault, "palette") == 0) config.palette = 2;
  if (strcmp(fault, "reserved") == 0) config.reserved[3] = 1;
  if (strcmp(fault, "tall") == 0) config.rows[0] = 17;
  if (strcmp(fault, "ninth") == 0) config.rows[8] = 16, config.row_bytes[8] = 64;
  if (strcmp(fault, "absent") == 0) config.rows[6] = 0, config.row_bytes[6] = 0;
  if (strcmp(fault, "rows") == 0) config.rows[4] = 8;
  if (strcmp(fault, "depth") == 0) config.row_bytes[4] = 32;
  if (strcmp(fault, "columns") == 0) config.row_bytes[6] = 32;
  for (int i = 0; i < 16; ++i) {
    memset(left[i], 255 - i, sizeof left[i]);
    for (int j = 0; j < 64; ++j) right[i][j] = (int8_t)(j / 4 - 128);
  }

#ifdef AIRC_USES_AMX
  if (!airc_request_tiles()) return 2;
#endif
  airc_configure_tiles(&config);
  if (strcmp(fault, "released") == 0) airc_release_tiles();
  airc_zero_tile(0);
  airc_load_tile(4, left, 16);
  airc_stream_tile(6, right, 16);
  airc_tdpbusd(0, 4, 6);
  airc_store_tile(0, sums, 16);
  printf("%d %d\n", sums[0][0], sums[15][15]);
  return 0;
}
