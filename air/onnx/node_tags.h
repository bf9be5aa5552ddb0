#pragma once

#include "air/base/json.h"
#include "air/onnx/import.h"
#include "air/onnx/proto.h"

namespace air::onnx {

// The metadata_props under which tags are read and written. The first holds one tag, the others a JSON list.
constexpr std::string_view HTP_KEY = "winml.hierarchy.tag";
constexpr std::string_view TAGS_KEY = "airc.tags";
constexpr std::string_view ALIASES_KEY = "airc.aliases";

// Whether a key of metadata_props, or the name of a custom attribute, is one that holds tags.
bool Is_tag_key(std::string_view key);

// Gives each node its tags and aliases, from the best source that the model has.
void Attach_tags(MODEL_PROTO& model, const TAG_OPTIONS& options);

// "encoder.layer.0" as "/encoder/layer.0".
std::string Path_of_scope(std::string_view scope);

SOURCE_OP Source_op(const MODEL_PROTO& model, const NODE_PROTO& node);
// The nodes, each at its position in the graph, and then the inputs and the stored tensors.
SOURCE_TAB Source_table(const MODEL_PROTO& model);
tag::DATA_FLOW Data_flow(const MODEL_PROTO& model);

// The sidecar that the options name, or else one beside the model, or else "".
std::string Sidecar_of(const std::string& model, const TAG_OPTIONS& options);

// Sets the tags and aliases that it gives.
void Apply_sidecar(MODEL_PROTO& model, const TAG_OPTIONS& options);

// A string, or the strings of a list, as module paths.
std::vector<std::string> Paths_in(const PARSED_JSON& json);

}  // namespace air::onnx
