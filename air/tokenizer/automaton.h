#pragma once

#include "air/tokenizer/pattern.h"

namespace air::tokenizer {

// A deterministic automaton that finds the match which a backtracking search would find. It decides whether a match
// ends at a place once it has seen the next character, which is all that look-aheads need.
struct AUTOMATON {
  // Fails if the pattern may match nothing, or is too large.
  explicit AUTOMATON(const PATTERN& pattern);

  struct MOVE {
    std::optional<uint32_t> next;
    bool accepts;  // Before this character.
  };
  struct STATE {
    std::vector<MOVE> moves;  // For the end of the text, and then for each class.
    // A number for each state in which a search may stay for long without finding a longer match.
    std::optional<uint32_t> mark = {};
  };

  std::vector<std::array<uint32_t, 2>> classes;  // From each of these code points on, the class.
  std::vector<STATE> states;                     // The first is the start.
  uint32_t mark_count = 0;
};

}  // namespace air::tokenizer
