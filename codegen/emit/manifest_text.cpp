#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "codegen/emit/unit.h"

namespace air::codegen {
namespace {

using JSON = nlohmann::ordered_json;

constexpr int MANIFEST_VERSION = 1;

// A number, a dimension's name, or an expression as `.air` writes it.
JSON Size_json(GLOB_SCOPE& glob, EXPR size) {
  if (const auto value = size.Constant()) return *value;
  return size.As_dim() ? glob.Dims()[size.As_dim().Value()].name : size.Text();
}

JSON Shape_json(NODE_PTR tensor) {
  JSON shape = JSON::array();
  for (const EXPR size : tensor.Shape()) shape.push_back(Size_json(tensor.Glob(), size));
  return shape;
}

JSON Tensors_json(const NODES& tensors) {
  JSON list = JSON::array();
  for (const NODE_PTR tensor : tensors) {
    list.push_back({{"name", tensor.Sym().Name()}, {"dtype", Name_of(tensor.Dtype())}, {"shape", Shape_json(tensor)}});
  }
  return list;
}

JSON Operation_json(const SOURCE_TAB& sources, SOURCE_ID id) {
  return {{"id", id.Value()}, {"type", sources[id].type}, {"name", sources[id].name}};
}

JSON Launch_json(const UNIT& unit, NODE_PTR node) {
  const SOURCE_TAB& sources = unit.glob.Sources();
  JSON operations = JSON::array();
  for (const SOURCE_ID id : sources.Flatten(node.Origin())) {
    if (sources[id].Is_operation()) operations.push_back(Operation_json(sources, id));
  }
  const LAUNCH launch = node.As<LAUNCH>();
  return {{"kernel", unit.Kernel_name(node)}, {"kind", launch.kind},       {"schedule", launch.schedule.family},
          {"dtype", Name_of(node.Dtype())},   {"shape", Shape_json(node)}, {"modules", node.Tags()},
          {"operations", operations}};
}

}  // namespace

std::string Manifest_text(const UNIT& unit, uint64_t checksum) {
  JSON dims = JSON::array();
  for (const DIM_DATA& dim : unit.glob.Dims()) dims.push_back({{"name", dim.name}, {"min", dim.min}, {"max", dim.max}});
  JSON launches = JSON::array();
  for (const NODE_PTR launch : unit.launches) launches.push_back(Launch_json(unit, launch));
  JSON removed = JSON::array();
  const SOURCE_TAB& sources = unit.glob.Sources();
  for (size_t i = 0; i < sources.Size(); ++i) {
    const SOURCE_ID id(i);
    if (sources.Removal(id) == REMOVAL::NONE || !sources[id].Is_operation()) continue;
    removed.push_back(Operation_json(sources, id));
    removed.back()["reason"] = Name_of(sources.Removal(id));
  }
  const JSON manifest = {{"format", "airc-manifest"},
                         {"version", MANIFEST_VERSION},
                         {"name", unit.name},
                         {"target", unit.target.name},
                         {"inputs", Tensors_json(unit.inputs)},
                         {"outputs", Tensors_json(unit.outputs)},
                         {"dims", dims},
                         {"weights", {{"bytes", unit.weights_size}, {"checksum", fmt::format("{:016x}", checksum)}}},
                         {"launches", launches},
                         {"removed", removed}};
  return manifest.dump(1, ' ', false, JSON::error_handler_t::replace) + "\n";
}

}  // namespace air::codegen
