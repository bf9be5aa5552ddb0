#pragma once

#include "air/ir/scope.h"

namespace air::codegen {

// Says which of several options holds for a node. Each names modules by a pattern of tag::Select, or the whole model if
// that is empty. The longest path wins, and of equally long ones the last.
class MODULE_CHOICES {
 public:
  // Each choice has its pattern in `modules`.
  template <typename CHOICE>
  MODULE_CHOICES(const SOURCE_TAB& sources, const std::vector<CHOICE>& choices) {
    for (const CHOICE& choice : choices) Add(sources, choice.modules);
  }

  // A position among the choices.
  std::optional<size_t> Of(NODE_PTR node) const;

 private:
  void Add(const SOURCE_TAB& sources, const std::string& modules);
  bool Beats(size_t choice, std::optional<size_t> other) const {
    return !other || std::pair(_lengths[choice], choice) > std::pair(_lengths[*other], *other);
  }

  std::vector<int64_t> _lengths;
  ID_MAP<SOURCE_ID, std::optional<size_t>> _winners;
};

}  // namespace air::codegen
