#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace air {

class GLOB_SCOPE;

// From the axis along which neighbouring ranks lie to the outermost.
enum class STRATEGY : uint8_t { TP, SP, EP, PP, DP };
constexpr std::array STRATEGIES = {STRATEGY::TP, STRATEGY::SP, STRATEGY::EP, STRATEGY::PP, STRATEGY::DP};
// "tp"
std::string_view Name_of(STRATEGY strategy);

// The devices of a program, as a grid with an axis for each strategy. A replica has all axes but DP, and a shard is a
// rank's place in its replica.
struct MESH {
  static constexpr int64_t MAX_RANKS = 1024;

  // One device, unless the program records otherwise.
  static MESH Of(GLOB_SCOPE& glob);
  void Record(GLOB_SCOPE& glob) const;
  // Fails unless each degree is positive, and their product within the limit.
  void Check() const;
  bool operator==(const MESH&) const = default;

  int64_t& operator[](STRATEGY strategy) { return degrees[static_cast<size_t>(strategy)]; }
  int64_t operator[](STRATEGY strategy) const { return degrees[static_cast<size_t>(strategy)]; }
  int64_t Stride(STRATEGY strategy) const;
  int64_t Shards() const { return Stride(STRATEGY::DP); }
  int64_t Ranks() const { return Shards() * (*this)[STRATEGY::DP]; }
  int64_t Place(int64_t rank, STRATEGY strategy) const { return rank / Stride(strategy) % (*this)[strategy]; }
  // "tp 2, pp 4", or "one device"
  std::string Text() const;

  std::array<int64_t, STRATEGIES.size()> degrees = {1, 1, 1, 1, 1};
};

// Where part `place` of `parts` starts, when `total` is cut at multiples of `unit`. Earlier parts get what is left
// over. codegen/prelude/decoder/mesh.h cuts in the same way.
int64_t Cut(int64_t total, int64_t parts, int64_t unit, int64_t place);

}  // namespace air
