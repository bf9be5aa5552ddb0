#include "air/ir/source.h"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "air/base/text.h"

namespace air {

std::string SOURCE_OP::Describe() const {
  std::string text = Printable(type);
  if (!name.empty()) {
    text += " " + Quote(name);
  } else if (!outputs.empty()) {
    text += " that makes " + Quote(outputs[0]);
  }
  if (!tags.empty() && tags[0] != "/") text += " in " + Printable(tags[0]);
  return text;
}

std::string_view Name_of(REMOVAL removal) {
  constexpr std::array<std::string_view, 4> NAMES = {"none", "dead", "folded", "identity"};
  return NAMES[static_cast<size_t>(removal)];
}

SOURCE_ID SOURCE_TAB::Add(SOURCE_OP op) {
  const SOURCE_ID id(_entries.size());
  _entries.push_back({std::move(op), _origins.Add({id, {}, {}})});
  return id;
}

std::vector<SOURCE_ID> SOURCE_TAB::Operations() const {
  std::vector<SOURCE_ID> operations;
  for (size_t i = 0; i < Size(); ++i) {
    if (_entries[i].op.Is_operation()) operations.emplace_back(i);
  }
  return operations;
}

ORIGIN_ID SOURCE_TAB::Union(ORIGIN_ID a, ORIGIN_ID b) {
  if (!a) return b;
  if (!b || a == b || _origins[a]._right == b) return a;
  return _origins.Add({{}, a, b});
}

std::vector<SOURCE_ID> SOURCE_TAB::Flatten(std::span<const ORIGIN_ID> origins) const {
  std::vector<SOURCE_ID> sources;
  std::vector<ORIGIN_ID> pending(origins.begin(), origins.end());
  std::unordered_set<uint32_t> seen;
  while (!pending.empty()) {
    const ORIGIN_ID origin = pending.back();
    pending.pop_back();
    if (!origin || !seen.insert(origin.Value()).second) continue;
    const ORIGIN_DATA& data = _origins[origin];
    if (data._source) sources.push_back(data._source);
    pending.insert(pending.end(), {data._left, data._right});
  }
  std::sort(sources.begin(), sources.end());
  return sources;
}

std::vector<std::string> SOURCE_TAB::Tags(ORIGIN_ID origin) const {
  std::vector<std::string> tags;
  std::unordered_set<std::string_view> seen;
  for (const SOURCE_ID source : Flatten(origin)) {
    for (const std::string& tag : (*this)[source].tags) {
      if (seen.insert(tag).second) tags.push_back(tag);
    }
  }
  return tags;
}

}  // namespace air
