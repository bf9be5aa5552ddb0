#pragma once

#include <map>

#include "air/ir/source.h"

// A module is named by a path such as "/encoder/layer.0". The root is "/".
namespace air::tag {

// By whole segments: "/layer.1" holds itself and "/layer.1/dense", and not "/layer.10".
bool Is_within(std::string_view path, std::string_view module);
// With a leading slash, no trailing one and none doubled.
std::string Normal_path(std::string_view path);
// The first `depth` segments of a path, or all that it has.
std::string Ancestor(std::string_view path, size_t depth);

// An operation's tags, without those that only hold another of them. It is never empty.
std::vector<std::string> Own_modules(const SOURCE_OP& op);

// The operations of the modules that any pattern names, and of their submodules, in ID order. Fails, suggesting the
// nearest names, if a pattern names nothing.
//
// A pattern is compared with tags and aliases segment by segment, where `/` and `.` both part segments. `*`, `?` and
// `[...]` match within a segment, and `**` any number of segments. One without a leading `/` that matches nothing
// from the root may start at any depth.
std::vector<SOURCE_ID> Select(const SOURCE_TAB& sources, std::span<const std::string> patterns);

struct MODULE {
  std::string path;
  size_t depth;
  size_t parent;                      // Its position in the tree. The root is its own parent.
  std::vector<SOURCE_ID> operations;  // With those of its submodules, in ID order.
};

// Every module that a tag names or lies within.
class MODULE_TREE {
 public:
  static constexpr size_t MAX_DEPTH = 64;

  explicit MODULE_TREE(const SOURCE_TAB& sources);

  // The root first, each module before its submodules, and siblings in the model's order.
  const std::vector<MODULE>& Modules() const { return _modules; }
  size_t Position(std::string_view path) const;

 private:
  std::vector<MODULE> _modules;
  std::map<std::string, size_t, std::less<>> _positions;
};

}  // namespace air::tag
