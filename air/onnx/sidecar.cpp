#include <algorithm>
#include <filesystem>
#include <set>

#include "air/base/text.h"
#include "air/onnx/node_tags.h"
#include "air/tag/report.h"

namespace air::onnx {
namespace {

// The instance path of each tag in the tree of `modules`. Siblings of one class share a tag, which then has none.
std::map<std::string, std::string> Instance_paths(const PARSED_JSON& modules) {
  std::map<std::string, std::string> paths;
  for (std::vector pending = {&modules}; !pending.empty();) {
    const PARSED_JSON& entry = *pending.back();
    pending.pop_back();
    if (entry.contains("traced_tag") && entry["traced_tag"].is_string() && entry.contains("scope") &&
        entry["scope"].is_string()) {
      const std::string path = Path_of_scope(entry["scope"].get<std::string>());
      const auto known = paths.emplace(tag::Normal_path(entry["traced_tag"].get<std::string>()), path).first;
      if (known->second != path) known->second = Path_of_scope("");
    }
    for (const PARSED_JSON& child : entry) {
      if (entry.is_structured() && child.is_structured()) pending.push_back(&child);
    }
  }
  return paths;
}

const PARSED_JSON& Node_table(const PARSED_JSON& json) {
  if (json.contains("format") && json["format"] == tag::TAGS_FORMAT && json.contains("version")) {
    if (!json["version"].is_number()) Fail("its version is not a number");
    if (json["version"] > tag::TAGS_VERSION)
      Fail("it is of a version newer than {}, the last that this airc knows", tag::TAGS_VERSION);
  }
  for (const char* key : {"node_tags", "nodes"}) {
    if (json.contains(key) && json[key].is_object()) return json[key];
  }
  Fail("it has no `node_tags` or `nodes` that maps the names of nodes to their tags");
}

// Returns the names that no node has.
std::vector<std::string> Apply(const PARSED_JSON& json, MODEL_PROTO& model) {
  const PARSED_JSON& table = Node_table(json);
  const auto instances = json.contains("modules") ? Instance_paths(json["modules"]) : Instance_paths({});
  const auto labels = tag::Labels(Source_table(model));
  std::set<std::string> used;
  for (size_t i = 0; i < model.nodes.size(); ++i) {
    NODE_PROTO& node = model.nodes[i];
    auto entry = table.find(labels[SOURCE_ID(i)]);
    if (entry == table.end()) entry = table.find(std::string(node.name));
    if (entry == table.end()) continue;
    used.insert(entry.key());
    const PARSED_JSON& tags = entry->contains("tags") ? (*entry)["tags"] : *entry;
    const auto is_string = [](const PARSED_JSON& item) { return item.is_string(); };
    if (tags.is_object() || !std::all_of(tags.begin(), tags.end(), is_string))
      Fail("the tags of {} are not a string or a list of strings", Quote(entry.key()));
    node.tags = Paths_in(tags);
    if (entry->contains("aliases")) node.aliases = Paths_in((*entry)["aliases"]);
    for (const std::string& tag : node.tags) {
      if (const auto instance = instances.find(tag); instance != instances.end())
        node.aliases.push_back(instance->second);
    }
  }
  std::vector<std::string> unknown;
  for (const auto& entry : table.items()) {
    if (!used.contains(entry.key())) unknown.push_back(entry.key());
  }
  return unknown;
}

}  // namespace

std::vector<std::string> Paths_in(const PARSED_JSON& json) {
  std::vector<std::string> paths;
  for (const PARSED_JSON& item : json) {
    if (!item.is_string() || item.get_ref<const std::string&>().empty()) continue;
    const std::string path = tag::Normal_path(item.get_ref<const std::string&>());
    if (std::ranges::count(paths, path) == 0) paths.push_back(path);
  }
  return paths;
}

std::string Sidecar_of(const std::string& model, const TAG_OPTIONS& options) {
  if (!options.sidecar.empty()) return options.sidecar;
  const std::string stem = std::filesystem::path(model).replace_extension();
  for (const char* suffix : {"_hierarchy.json", "_htp_metadata.json"}) {
    std::error_code ignored;
    if (std::filesystem::exists(stem + suffix, ignored)) return stem + suffix;
  }
  return "";
}

void Apply_sidecar(MODEL_PROTO& model, const TAG_OPTIONS& options) {
  constexpr size_t MAX_NAMED = 5;
  const std::string path = Sidecar_of(model.path, options);
  if (path.empty()) return;
  const auto unknown = Within([&] { return "sidecar " + path; }, [&] { return Apply(Read_json(path), model); });
  if (unknown.empty() || !options.warn) return;
  options.warn(fmt::format("{} names {} node(s) that the model lacks: {}", path, unknown.size(),
                           Quoted_list(unknown, MAX_NAMED)));
}

}  // namespace air::onnx
