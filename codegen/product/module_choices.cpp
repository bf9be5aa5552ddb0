#include "codegen/product/module_choices.h"

#include "air/tag/modules.h"

namespace air::codegen {
namespace {

int64_t Segment_count(std::string_view path) {
  int64_t count = 0;
  for (size_t at = path.find_first_not_of("/."); at < path.size(); at = path.find_first_not_of("/.", at)) {
    ++count;
    at = path.find_first_of("/.", at);
  }
  return path.empty() ? -1 : count;
}

}  // namespace

void MODULE_CHOICES::Add(const SOURCE_TAB& sources, const std::string& modules) {
  const size_t choice = _lengths.size();
  _lengths.push_back(Segment_count(modules));
  const std::string pattern = modules.empty() ? "/" : modules;
  for (const SOURCE_ID op : tag::Select(sources, {&pattern, 1})) {
    if (Beats(choice, _winners[op])) _winners[op] = choice;
  }
}

std::optional<size_t> MODULE_CHOICES::Of(NODE_PTR node) const {
  std::optional<size_t> best;
  for (const SOURCE_ID op : node.Origin() ? node.Glob().Sources().Flatten(node.Origin()) : std::vector<SOURCE_ID>()) {
    if (const auto own = _winners[op]; own && Beats(*own, best)) best = own;
  }
  return best;
}

}  // namespace air::codegen
