#pragma once

#include <algorithm>
#include <numeric>

#include "codegen/cpu/register_tile.h"
#include "codegen/cpu/softmax_row.h"
#include "codegen/loop/access.h"

// What the two forms of the family `attention` share: attention.cpp packs keys and values, and cache_attention.cpp
// reads them where they lie.
namespace air::codegen::cpu {

struct ATTENTION_PLAN {
  // Between the rows of scores. It takes a softmax's last vector, and moves the rows to different sets of the cache.
  static constexpr int64_t GAP_FLOATS = 16;
  // Enough queries that packing the keys and values again for each block costs little.
  static constexpr int64_t PACKED_TILES = 32;
  // Where nothing is packed, a tile must not straddle the end, or a block of keys that are stored in blocks.
  static constexpr int64_t MAX_UNPACKED_KEYS = 32;
  static constexpr int64_t MAX_UNPACKED_COLUMNS = 64;

  ATTENTION_PLAN(const BODY& body, ATTENTION matched, const TARGET& target)
      : parts(std::move(matched)),
        rows(Volume(body, parts.rows)),
        depth(Volume(body, parts.depth)),
        keys(Volume(body, parts.keys)),
        columns(Volume(body, parts.column)),
        key_tile(Tile_for(target, keys, MAX_UNPACKED_KEYS)),
        value_tile(Tile_for(target, columns, MAX_UNPACKED_COLUMNS)),
        tiles_per_block(parts.Has_range() ? 1 : PACKED_TILES),
        padded_keys(Round_up(keys, key_tile.columns)),
        blocks(rows, std::min(key_tile.rows, value_tile.rows), tiles_per_block),
        head_count(Volume(body, parts.heads)),
        block_count(blocks.Count()) {
    key_tile.rows = value_tile.rows = std::min(key_tile.rows, value_tile.rows);
  }

  TILE Tile_for(const TARGET& target, EXPR width, int64_t max_unpacked) const {
    return parts.Has_range() ? Widest_tile(target, rows, std::gcd(width.Constant().value_or(1), max_unpacked))
                             : Choose_tile(target, rows, width);
  }

  // Floats of scratch memory, in the order in which they lie.
  struct SCRATCH {
    EXPR Total() const { return keys + values + scores + sums + queries + scales; }

    EXPR keys, values;                   // Of a head, if they are packed.
    EXPR scores, sums, queries, scales;  // Of a tile.
  };
  SCRATCH Scratch() const {
    const int64_t copies = parts.Has_range() ? 0 : 1;
    return {padded_keys * depth * copies,
            Round_up(columns, value_tile.columns) * keys * copies,
            (padded_keys + GAP_FLOATS) * key_tile.rows,
            keys.Lift(value_tile.rows * value_tile.columns),
            depth * key_tile.rows,
            keys.Lift(key_tile.rows)};
  }

  ATTENTION parts;
  EXPR rows, depth, keys, columns;
  TILE key_tile, value_tile;
  int64_t tiles_per_block;
  EXPR padded_keys;
  ROW_BLOCKS blocks;
  EXPR head_count, block_count;
};

// The rows [first, first + count) of a head, and the scratch memory that holds their values.
class QUERY_TILE {
 public:
  // The scores and their scales are in `shared`, and the rest in `own`.
  QUERY_TILE(LOOP_BUILDER& loop, const ATTENTION_PLAN& plan, LOWERING head, EXPR first_row, EXPR row_count,
             NODE_PTR own, NODE_PTR shared);

  // A short tile computes its last row again, and stores only its own.
  LOWERING Row(EXPR offset) const;
  void Stage_queries() const;
  SCALAR Query(int64_t row, EXPR k) const { return _loop.Read(_queries, _plan.depth * row + k); }
  void Softmax(EXPR offset, KEY_SPAN span) const;
  // Stores a panel of a row's columns, given each one's weighted sum.
  void Store(EXPR offset, EXPR panel, const std::function<SCALAR(EXPR in_panel)>& sum) const;

  EXPR first, count, stride;
  NODE_PTR scores, sums;

 private:
  LOOP_BUILDER& _loop;
  const ATTENTION_PLAN& _plan;
  LOWERING _head;
  NODE_PTR _queries, _scales;
};

void Build_cache_attention(LOOP_BUILDER& loop, const BODY& body);

}  // namespace air::codegen::cpu
