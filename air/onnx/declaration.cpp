#include "air/onnx/declaration.h"

#include <filesystem>
#include <set>

#include "air/onnx/interface.h"
#include "air/onnx/node_tags.h"
#include "air/onnx/operators.h"
#include "air/onnx/proto.h"
#include "air/onnx/small_types.h"
#include "air/onnx/tensor_reader.h"

namespace air::onnx {
namespace {

MODEL_PROTO Read_named(const std::string& path) {
  return Within([&] { return path; }, [&] { return Read_model(path); });
}

// What the file leaves open is null.
JSON Value_json(const VALUE_PROTO& value) {
  JSON entry = {{"name", value.name}, {"dtype", nullptr}, {"shape", value.shape ? JSON::array() : JSON()}};
  if (value.elem_type != 0) entry["dtype"] = Name_of(Stored_dtype_of(value.elem_type));
  if (const SMALL_TYPE* small = SMALL_TYPE::Of(value.elem_type)) entry["small_type"] = small->name;
  if (value.is_sequence) entry["is_sequence"] = true;
  if (value.is_optional) entry["is_optional"] = true;
  if (value.key_type != 0) entry["is_map"] = true;
  for (const DIM_PROTO& dim : value.shape.value_or(std::vector<DIM_PROTO>()))
    entry["shape"].push_back(dim.value >= 0 ? JSON(dim.value) : dim.param.empty() ? JSON() : JSON(dim.param));
  return entry;
}

void Gather_locations(const GRAPH_PROTO& graph, std::set<std::string_view>& locations) {
  const auto add = [&](const TENSOR_PROTO& tensor) {
    if (const auto location = Find(tensor.external_data, "location")) locations.insert(*location);
  };
  const auto add_sparse = [&](const SPARSE_PROTO& tensor) {
    add(tensor.values);
    add(tensor.indices);
  };
  for (const TENSOR_PROTO& tensor : graph.initializers) add(tensor);
  for (const SPARSE_PROTO& tensor : graph.sparse_initializers) add_sparse(tensor);
  for (const NODE_PROTO& node : graph.nodes) {
    for (const ATTRIBUTE_PROTO& attribute : node.attributes) {
      if (attribute.tensor) add(*attribute.tensor);
      if (attribute.sparse_tensor) add_sparse(*attribute.sparse_tensor);
      for (const GRAPH_PROTO& inner : attribute.graphs) Gather_locations(inner, locations);
    }
  }
}

}  // namespace

JSON Declaration_json(const std::string& path) {
  const MODEL_PROTO model = Read_named(path);
  const INTERFACE interface(model, {});
  JSON json = {
      {"inputs", JSON::array()}, {"defaults", JSON::array()}, {"outputs", JSON::array()}, {"metadata", JSON::object()}};
  Within([&] { return path; },
         [&] {
           CALLEES(model).Check(Needed_nodes(model));
           for (const VALUE_PROTO& input : model.inputs)
             json[interface.Has_default(input.name) ? "defaults" : "inputs"].push_back(Value_json(input));
           for (const VALUE_PROTO& output : model.outputs) json["outputs"].push_back(Value_json(output));
         });
  for (const auto& [key, value] : model.metadata) Append(json["metadata"], std::string(key), value);
  return json;
}

std::vector<std::string> Files_of(const std::string& path, const TAG_OPTIONS& options) {
  const MODEL_PROTO model = Read_named(path);
  std::set<std::string_view> locations;
  Gather_locations(model, locations);
  for (const FUNCTION_PROTO& function : model.functions) Gather_locations(function, locations);
  std::vector<std::string> files = {path};
  if (const std::string sidecar = Sidecar_of(path, options); !sidecar.empty()) files.push_back(sidecar);
  for (const std::string_view location : locations)
    files.push_back(std::filesystem::path(path).parent_path() / location);
  return files;
}

}  // namespace air::onnx
