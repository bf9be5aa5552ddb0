#include "air/onnx/node_tags.h"

#include <algorithm>
#include <set>

#include "air/base/lists.h"

namespace air::onnx {
namespace {

using PATHS = std::vector<std::string>;

constexpr std::string_view OLD_HTP_KEY = "hierarchy_tag";

bool Is_number(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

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

// The strings of a JSON list, which is the whole text or stands under `key`. Any other text has none.
PATHS Listed_paths(std::string_view text, const char* key = nullptr) {
  const PARSED_JSON json = PARSED_JSON::parse(text, nullptr, false);
  if (key == nullptr) return Paths_in(json);
  return json.contains(key) ? Paths_in(json[key]) : PATHS();
}

// What HTP, or airc's own extraction, has written into the node.
PATHS Embedded_tags(const NODE_PROTO& node) {
  if (const auto list = Find(node.metadata, TAGS_KEY)) return Listed_paths(*list);
  for (const std::string_view key : {HTP_KEY, OLD_HTP_KEY}) {
    if (const auto tag = Find(node.metadata, key); tag && !tag->empty()) return {tag::Normal_path(*tag)};
    for (const ATTRIBUTE_PROTO& attribute : node.attributes) {
      if (attribute.name == key && !attribute.s.empty()) return {tag::Normal_path(attribute.s)};
    }
  }
  const bool may_have_tags = node.doc_string.find("hierarchy_tags") != std::string_view::npos;
  return may_have_tags ? Listed_paths(node.doc_string, "hierarchy_tags") : PATHS();
}

// The instance path and the class path. The last entry of each list is the operator.
PATHS Dynamo_paths(const NODE_PROTO& node) {
  const PATHS scopes = Python_strings(Find(node.metadata, "pkg.torch.onnx.name_scopes").value_or(""));
  const PATHS classes = Python_strings(Find(node.metadata, "pkg.torch.onnx.class_hierarchy").value_or(""));
  // The exporter's name for no module, on nodes that it has added itself.
  if (!scopes.empty() && scopes[0] == "_empty_nn_module_stack_from_metadata_hook") return {"/"};
  std::string class_path;
  for (size_t i = 0; i + 1 < classes.size(); ++i) {
    class_path += "/" + classes[i].substr(classes[i].rfind('.') + 1);
    const std::string last = i < scopes.size() ? scopes[i].substr(scopes[i].rfind('.') + 1) : "";
    if (Is_number(last)) class_path += "." + last;
  }
  PATHS paths;
  if (!scopes.empty()) paths.push_back(Path_of_scope(scopes.size() < 2 ? "" : scopes[scopes.size() - 2]));
  if (!class_path.empty()) paths.push_back(tag::Normal_path(class_path));
  return paths;
}

// PyTorch's older exporter spells the module layer1.0 as "/layer1/layer1.0", so the path without such repeats comes
// second.
PATHS Spellings(const std::string& path) {
  std::string plain;
  size_t last = 0;
  for (size_t at = 0; at < path.size();) {
    const std::string segment = path.substr(at, path.find('/', at + 1) - at);
    if (!plain.empty() && segment.starts_with(plain.substr(last) + ".")) plain.resize(last);
    last = plain.size();
    plain += segment;
    at += segment.size();
  }
  return {path, plain};
}

PATHS Named_paths(const NODE_PROTO& node) {
  const size_t slash = node.name.rfind('/');
  return Spellings(tag::Normal_path(node.name.substr(0, slash == std::string_view::npos ? 0 : slash)));
}

void Add_aliases(NODE_PROTO& node, const PATHS& paths) {
  for (const std::string& path : paths) {
    if (path != "/" && std::ranges::count(node.tags, path) + std::ranges::count(node.aliases, path) == 0)
      node.aliases.push_back(path);
  }
}

// The stored tensors that each module's own nodes read, for names as that exporter gives them, with a leading slash. It
// stores equal tensors once, and names the copies by Identity. Vectors are often equal by chance, and matrices are not.
std::map<std::string, std::set<std::string_view>> Own_weights(const MODEL_PROTO& model) {
  std::map<std::string_view, std::string_view> originals;
  std::set<std::string_view> matrices;
  for (const TENSOR_PROTO& tensor : model.initializers) {
    originals.emplace(tensor.name, tensor.name);
    if (tensor.dims.size() > 1) matrices.insert(tensor.name);
  }
  std::map<std::string, std::set<std::string_view>> weights;
  for (const NODE_PROTO& node : model.nodes) {
    std::set<std::string_view> read;
    for (const std::string_view input : node.inputs) {
      const auto found = originals.find(input);
      if (found == originals.end()) continue;
      read.insert(found->second);
      if (node.op_type == "Identity" && !node.outputs.empty())
        originals.emplace(node.outputs[0], matrices.contains(input) ? input : node.outputs[0]);
    }
    if (node.name.starts_with('/')) weights[node.tags[0]].merge(read);
  }
  return weights;
}

// That exporter also calls the second use of "/block/fc" "/block/fc_1", and numbers only the last segment. A module may
// really have such a name, and shows it by having submodules, or weights of which the first has none.
void Alias_repeated_calls(MODEL_PROTO& model) {
  const auto weights = Own_weights(model);
  std::map<std::string, PATHS> first_calls;
  for (const auto& [path, own] : weights) {
    const size_t mark = path.rfind('_');
    if (mark == std::string::npos || !Is_number(path.substr(mark + 1))) continue;
    const auto first = weights.find(path.substr(0, mark));
    const auto below = weights.lower_bound(path + "/");
    if (first == weights.end() || (below != weights.end() && tag::Is_within(below->first, path))) continue;
    if (own.empty() || std::ranges::any_of(own, [&](std::string_view name) { return first->second.contains(name); }))
      first_calls.emplace(path, Spellings(first->first));
  }
  for (NODE_PROTO& node : model.nodes) {
    if (const auto first = first_calls.find(node.tags[0]); first != first_calls.end()) Add_aliases(node, first->second);
  }
}

}  // namespace

bool Is_tag_key(std::string_view key) {
  return key.starts_with("winml.hierarchy.") || key == OLD_HTP_KEY || key == "hierarchy_path" || key == TAGS_KEY ||
         key == ALIASES_KEY;
}

std::string Path_of_scope(std::string_view scope) {
  std::string path;
  while (!scope.empty()) {
    const std::string_view segment = scope.substr(0, scope.find('.'));
    path += Is_number(segment) && !path.empty() ? '.' : '/';
    path += segment;
    scope.remove_prefix(std::min(scope.size(), segment.size() + 1));
  }
  return tag::Normal_path(path);
}

void Attach_tags(MODEL_PROTO& model, const TAG_OPTIONS& options) {
  Apply_sidecar(model, options);
  bool has_stated_tags = false;
  for (NODE_PROTO& node : model.nodes) {
    if (node.tags.empty()) node.tags = Embedded_tags(node);
    has_stated_tags = has_stated_tags || !node.tags.empty();
  }
  for (NODE_PROTO& node : model.nodes) {
    PATHS others = Dynamo_paths(node);
    if (others.empty()) others = Named_paths(node);
    // Stated tags are class paths, and a tree that mixed them with instance paths would show each module twice.
    if (node.tags.empty()) node.tags = {has_stated_tags ? "/" : others[0]};
    // An extracted node that was borrowed from another module must not answer to that one's name.
    if (const auto stated = Find(node.metadata, ALIASES_KEY)) others = Listed_paths(*stated);
    for (std::string& path : std::exchange(node.aliases, {})) others.push_back(std::move(path));
    Add_aliases(node, others);
  }
  if (!has_stated_tags) Alias_repeated_calls(model);
}

SOURCE_OP Source_op(const MODEL_PROTO& model, const NODE_PROTO& node) {
  const std::string_view file = model.file.Text();
  const bool is_in_file = !std::less()(node.bytes.data(), file.data()) && std::less()(node.bytes.data(), file.end());
  const std::vector<std::string_view> reads = Reads(node);
  return {.type = std::string(node.op_type),
          .name = std::string(node.name),
          .tags = node.tags,
          .aliases = node.aliases,
          .inputs = {reads.begin(), reads.end()},
          .outputs = {node.outputs.begin(), node.outputs.end()},
          .file_offset = is_in_file ? static_cast<uint64_t>(node.bytes.data() - file.data()) : 0,
          .file_size = is_in_file ? node.bytes.size() : 0};
}

SOURCE_TAB Source_table(const MODEL_PROTO& model) {
  SOURCE_TAB sources;
  for (const NODE_PROTO& node : model.nodes) sources.Add(Source_op(model, node));
  const auto add = [&](std::string_view type, std::string_view name) {
    sources.Add({.type = std::string(type), .name = std::string(name)});
  };
  std::set<std::string_view> stored;
  for (const TENSOR_PROTO& tensor : model.initializers) stored.insert(tensor.name);
  for (const SPARSE_PROTO& tensor : model.sparse_initializers) stored.insert(tensor.values.name);
  for (const VALUE_PROTO& input : model.inputs) {
    if (!stored.contains(input.name)) add(SOURCE_OP::INPUT, input.name);
  }
  for (const std::string_view name : stored) add(SOURCE_OP::INITIALIZER, name);
  return sources;
}

tag::DATA_FLOW Data_flow(const MODEL_PROTO& model) {
  return {Source_table(model), Mapped(model.outputs, [](const VALUE_PROTO& value) { return std::string(value.name); })};
}

}  // namespace air::onnx
