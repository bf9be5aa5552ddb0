#include "codegen/prelude/core/weights.h"

#include <algorithm>
#include <map>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "air/dag/dag.h"
#include "codegen/emit/c_text.h"
#include "codegen/emit/prelude.h"
#include "codegen/emit/unit.h"

namespace air::codegen {
namespace {

// What an error names: the stored tensor that cannot be encoded, or else the operation that computes the weight.
std::string Culprit(const SOURCE_TAB& sources, NODE_PTR weight) {
  if (weight.Type().Is_encoded()) return "the tensor " + Quote(weight.Operand(0).Operand(0).Tensor_name());
  return sources[sources.Flatten(weight.Origin())[0]].Describe();
}

// Streams the weights that follow the file's header, and returns their checksum.
uint64_t Stream_weights(const UNIT& unit, int64_t shard, const BYTE_SINK& sink) {
  // Gathering pieces gives the checksum whole words, and the sink few calls.
  constexpr size_t CHUNK = size_t{1} << 18U;
  std::vector<std::byte> chunk;
  uint64_t checksum = AIRC_CHECKSUM_SEED;
  int64_t position = 0;
  const auto flush = [&] {
    checksum = airc_checksum(checksum, chunk.data(), chunk.size());
    sink(chunk);
    chunk.clear();
  };
  const BYTE_SINK append = [&](std::span<const std::byte> bytes) {
    position += std::ssize(bytes);
    while (!bytes.empty()) {
      const auto piece = bytes.first(std::min(bytes.size(), CHUNK - chunk.size()));
      chunk.insert(chunk.end(), piece.begin(), piece.end());
      bytes = bytes.subspan(piece.size());
      if (chunk.size() == CHUNK) flush();
    }
  };
  for (const NODE_PTR weight : dag::Weights_of_shard(unit.entry, shard)) {
    if (weight.Int() != position)
      Fail("a weight is at offset {}, but the one before it ends at {}", weight.Int(), position);
    Within([&] { return Culprit(unit.glob.Sources(), weight); }, [&] { Evaluate_constant(weight, append); });
    append(std::vector<std::byte>(static_cast<size_t>((dag::ALIGNMENT - position % dag::ALIGNMENT) % dag::ALIGNMENT)));
  }
  flush();
  return checksum;
}

}  // namespace

std::vector<std::byte> Weights_header(const UNIT& unit, int64_t shard, uint64_t checksum) {
  std::vector<std::byte> header(AIRC_WEIGHTS_HEADER_SIZE);
  airc_write_weights_header(reinterpret_cast<unsigned char*>(header.data()),
                            static_cast<uint64_t>(unit.shards[static_cast<size_t>(shard)].weights_size), checksum);
  return header;
}

uint64_t Merge_weights(std::span<UNIT> variants, const BYTE_SINK& sink) {
  std::map<std::tuple<size_t, uint64_t, uint64_t>, int64_t> offsets;  // By the size and 128 bits of hash.
  uint64_t checksum = AIRC_CHECKSUM_SEED;
  int64_t position = 0;
  for (UNIT& unit : variants) {
    for (const NODE_PTR weight : dag::Weights_of_shard(unit.entry, 0)) {
      std::vector<std::byte> bytes;
      const BYTE_SINK append = [&](std::span<const std::byte> more) {
        bytes.insert(bytes.end(), more.begin(), more.end());
      };
      Within([&] { return Culprit(unit.glob.Sources(), weight); }, [&] { Evaluate_constant(weight, append); });
      bytes.resize(static_cast<size_t>((std::ssize(bytes) + dag::ALIGNMENT - 1) / dag::ALIGNMENT * dag::ALIGNMENT));
      const auto [found, is_new] =
          offsets.try_emplace({bytes.size(), Hash_bytes(bytes, 1), Hash_bytes(bytes, 2)}, position);
      unit.weight_offsets[weight.Id()] = found->second;
      if (!is_new) continue;
      checksum = airc_checksum(checksum, bytes.data(), bytes.size());
      sink(bytes);
      position += std::ssize(bytes);
    }
  }
  for (UNIT& unit : variants) unit.shards[0].weights_size = unit.weights_header_size + position;
  return checksum;
}

uint64_t Fill_weights(const UNIT& unit, std::span<std::byte> to) {
  auto next = to.begin() + unit.weights_header_size;
  const uint64_t checksum =
      Stream_weights(unit, 0, [&](std::span<const std::byte> bytes) { next = std::ranges::copy(bytes, next).out; });
  std::ranges::copy(Weights_header(unit, 0, checksum), to.begin());
  return checksum;
}

CHECKSUMS Write_weights(const UNIT& unit, STAGING& staging) {
  CHECKSUMS checksums;
  for (int64_t shard = 0; shard < std::ssize(unit.shards); ++shard) {
    OUTPUT_FILE file(staging.Add(unit.Weights_file(shard)));
    file.Write(Weights_header(unit, shard, 0));
    checksums.push_back(Stream_weights(unit, shard, [&](std::span<const std::byte> bytes) { file.Write(bytes); }));
    file.Rewind();
    file.Write(Weights_header(unit, shard, checksums.back()));
    file.Close();
  }
  return checksums;
}

std::string Embedded_text(const UNIT& unit, std::span<const std::byte> weights) {
  constexpr size_t ROW_BYTES = 64;
  if (!unit.embeds_weights) return "";
  if (!unit.Spells_weights()) return "\n" + Named_prelude("weights_included.c", unit.name);
  const std::string_view bytes(reinterpret_cast<const char*>(weights.data()), weights.size());
  std::string rows;
  for (size_t at = 0; at < bytes.size(); at += ROW_BYTES) rows += String_literal(bytes.substr(at, ROW_BYTES)) + ",\n";
  return "\n" + Replace_all(Named_prelude("weights_spelt.c", unit.name), "    /* @rows */\n", rows);
}

}  // namespace air::codegen
