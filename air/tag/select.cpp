#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "air/tag/modules.h"

namespace air::tag {
namespace {

using SEGMENTS = std::vector<std::string>;

SEGMENTS Segments(std::string_view path) {
  SEGMENTS segments;
  while (!path.empty()) {
    const size_t end = std::min(path.find_first_of("/."), path.size());
    if (end > 0) segments.emplace_back(path.substr(0, end));
    path.remove_prefix(std::min(end + 1, path.size()));
  }
  return segments;
}

bool Is_number(const std::string& segment) { return segment.find_first_not_of("0123456789") == std::string::npos; }

// Whether the pattern matches the path or one of its ancestors.
bool Matches(const SEGMENTS& pattern, const SEGMENTS& path) {
  // The positions in the path at which the rest of the pattern may start.
  std::vector<bool> starts(path.size() + 1);
  starts[0] = true;
  for (const std::string& glob : pattern) {
    std::vector<bool> next(starts.size());
    next[0] = glob == "**" && starts[0];
    for (size_t i = 0; i < path.size(); ++i) {
      if (glob == "**") {
        next[i + 1] = next[i] || starts[i + 1];
      } else {
        // "layer.0" is one module, so a final star takes in its number too.
        next[i + 1] = (starts[i] && (glob == path[i] || fnmatch(glob.c_str(), path[i].c_str(), 0) == 0)) ||
                      (next[i] && glob.ends_with('*') && Is_number(path[i]));
      }
    }
    starts = std::move(next);
  }
  return std::find(starts.begin(), starts.end(), true) != starts.end();
}

using PATHS = std::map<std::string, std::vector<SOURCE_ID>>;

[[noreturn]] void Fail_to_find(const std::string& pattern, const PATHS& paths) {
  std::set<std::string> modules;
  for (const auto& entry : paths) {
    for (size_t depth = 1; depth <= MODULE_TREE::MAX_DEPTH; ++depth) {
      if (*modules.insert(Ancestor(entry.first, depth)).first == entry.first) break;
    }
  }
  modules.erase("/");
  if (modules.empty()) Fail("there is no module {}: the model has no module tags", Quote(pattern));
  Fail("there is no module {}{}", Quote(pattern), Suggestions(pattern, std::vector(modules.begin(), modules.end())));
}

}  // namespace

std::vector<SOURCE_ID> Select(const SOURCE_TAB& sources, std::span<const std::string> patterns) {
  PATHS paths;
  for (const SOURCE_ID id : sources.Operations()) {
    for (const std::string& path : Own_modules(sources[id])) paths[path].push_back(id);
    for (const std::string& path : sources[id].aliases) paths[path].push_back(id);
  }
  std::set<SOURCE_ID> selected;
  const auto take = [&](const SEGMENTS& pattern) {
    bool has_matched = false;
    for (const auto& [path, operations] : paths) {
      if (!Matches(pattern, Segments(path))) continue;
      selected.insert(operations.begin(), operations.end());
      has_matched = true;
    }
    return has_matched;
  };
  for (const std::string& pattern : patterns) {
    if (pattern.empty()) Fail("a module's name is empty; the whole model is '/'");
    if (!take(Segments(pattern)) && (pattern[0] == '/' || !take(Segments("**/" + pattern))))
      Fail_to_find(pattern, paths);
  }
  return {selected.begin(), selected.end()};
}

}  // namespace air::tag
