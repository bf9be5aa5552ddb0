#include "air/tag/modules.h"

#include <algorithm>

#include "air/base/diagnostic.h"
#include "air/base/text.h"

namespace air::tag {

bool Is_within(std::string_view path, std::string_view module) {
  return module == "/" || (path.starts_with(module) && (path.size() == module.size() || path[module.size()] == '/'));
}

std::string Normal_path(std::string_view path) {
  std::string normal = "/";
  for (const char c : path) {
    if (c != '/' || normal.back() != '/') normal += c;
  }
  if (normal.size() > 1 && normal.back() == '/') normal.pop_back();
  return normal;
}

std::string Ancestor(std::string_view path, size_t depth) {
  size_t end = 0;
  for (; depth > 0 && end != std::string_view::npos; --depth) end = path.find('/', end + 1);
  return std::string(end == 0 || path.empty() ? "/" : path.substr(0, end));
}

std::vector<std::string> Own_modules(const SOURCE_OP& op) {
  std::vector<std::string> own;
  for (const std::string& tag : op.tags) {
    if (tag.empty() || std::ranges::any_of(own, [&](const std::string& known) { return Is_within(known, tag); }))
      continue;
    std::erase_if(own, [&](const std::string& known) { return Is_within(tag, known); });
    own.push_back(tag);
  }
  if (own.empty()) own.emplace_back("/");
  return own;
}

MODULE_TREE::MODULE_TREE(const SOURCE_TAB& sources) {
  // In order of appearance at first.
  std::vector<MODULE> found = {{"/", 0, 0, {}}};
  std::vector<std::vector<size_t>> children(1);
  _positions.emplace("/", 0);
  for (const SOURCE_ID id : sources.Operations()) {
    for (const std::string& path : Own_modules(sources[id])) {
      for (size_t at = 0;;) {
        if (found[at].operations.empty() || found[at].operations.back() != id) found[at].operations.push_back(id);
        if (found[at].path == path) break;
        const size_t depth = found[at].depth + 1;
        if (depth > MAX_DEPTH) Fail("the module {}... is more than {} deep", Quote(found[at].path), MAX_DEPTH);
        const auto [child, is_new] = _positions.emplace(Ancestor(path, depth), found.size());
        if (is_new) {
          children[at].push_back(found.size());
          children.emplace_back();
          found.push_back({child->first, depth, at, {}});
        }
        at = child->second;
      }
    }
  }
  std::vector<size_t> moved_to(found.size());
  for (std::vector<size_t> pending = {0}; !pending.empty();) {
    const size_t at = pending.back();
    pending.pop_back();
    _positions[found[at].path] = moved_to[at] = _modules.size();
    found[at].parent = moved_to[found[at].parent];
    _modules.push_back(std::move(found[at]));
    pending.insert(pending.end(), children[at].rbegin(), children[at].rend());
  }
}

size_t MODULE_TREE::Position(std::string_view path) const {
  const auto found = _positions.find(path);
  if (found == _positions.end()) Fail("there is no module {}", Quote(path));
  return found->second;
}

}  // namespace air::tag
