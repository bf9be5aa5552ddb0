#include "air/onnx/module_path.h"

#include <algorithm>

namespace air::onnx {
namespace {

// The items of a Python list of strings, as repr writes it.
std::vector<std::string> Python_strings(std::string_view text) {
  std::vector<std::string> items;
  for (size_t at = text.find_first_of("'\""); at < text.size(); at = text.find_first_of("'\"", at + 1)) {
    const char quote = text[at];
    std::string& item = items.emplace_back();
    for (++at; at < text.size() && text[at] != quote; ++at) {
      if (text[at] == '\\' && at + 1 < text.size()) ++at;
      item += text[at];
    }
  }
  return items;
}

// A dot parts two segments unless a number follows, which is how the older exporter spells "layer.0".
std::string Path_of_scope(std::string_view scope) {
  std::string path;
  while (!scope.empty()) {
    const std::string_view segment = scope.substr(0, scope.find('.'));
    const bool is_number = std::ranges::all_of(segment, [](char c) { return c >= '0' && c <= '9'; });
    path += is_number && !path.empty() ? '.' : '/';
    path += segment;
    scope.remove_prefix(std::min(scope.size(), segment.size() + 1));
  }
  return path;
}

}  // namespace

std::string Module_path(const NODE_PROTO& node) {
  std::string path;
  if (const auto scopes = Find(node.metadata, "pkg.torch.onnx.name_scopes")) {
    // The last scope is the operator itself.
    const std::vector<std::string> names = Python_strings(*scopes);
    if (names.size() >= 2) path = Path_of_scope(names[names.size() - 2]);
  } else if (const size_t slash = node.name.rfind('/'); slash != std::string_view::npos) {
    path = node.name.substr(0, slash);
  }
  return path.starts_with('/') ? path : "/" + path;
}

}  // namespace air::onnx
