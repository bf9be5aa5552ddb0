#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "air/base/blob.h"

// The parts of onnx.proto that airc reads. Strings and nested messages are views into the mapped file.
namespace air::onnx {

using PAIRS = std::vector<std::pair<std::string_view, std::string_view>>;

struct GRAPH_PROTO;

struct TENSOR_PROTO {
  std::string_view bytes;  // The whole message, here and below.
  std::string_view name;
  int data_type = 0;
  std::vector<int64_t> dims;
  std::optional<std::string_view> raw_data;
  std::vector<int64_t> integers;  // int32_data, int64_data or uint64_data
  std::vector<double> reals;      // float_data or double_data
  PAIRS external_data;
  PAIRS metadata;
  bool is_external = false;
};

struct SPARSE_PROTO {
  std::string_view bytes;
  TENSOR_PROTO values;
  TENSOR_PROTO indices;
  std::vector<int64_t> dims;
};

struct ATTRIBUTE_PROTO {
  // onnx.proto's numbers, for the types that must be told apart.
  enum class TYPE : int32_t { UNDEFINED = 0, FLOAT = 1, INT = 2, STRING = 3, FLOATS = 6, INTS = 7, STRINGS = 8 };

  std::string_view name;
  TYPE type = TYPE::UNDEFINED;
  double f = 0;
  int64_t i = 0;
  std::string_view s;
  std::string_view reference;  // In a function: the attribute of the call whose value this one takes.
  std::vector<std::string_view> strings;
  std::vector<double> floats;
  std::vector<int64_t> ints;
  std::optional<TENSOR_PROTO> tensor;
  std::optional<SPARSE_PROTO> sparse_tensor;
  std::vector<GRAPH_PROTO> graphs;
};

struct NODE_PROTO {
  std::string_view bytes;
  std::string_view name;
  std::string_view op_type;
  std::string_view domain;
  std::string_view overload;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<ATTRIBUTE_PROTO> attributes;
  std::string_view doc_string;
  PAIRS metadata;
  std::vector<std::string_view> captures;  // What its graphs read from outside them.
  std::vector<std::string> tags;           // These two come from Attach_tags.
  std::vector<std::string> aliases;
};

struct DIM_PROTO {
  int64_t value = -1;
  std::string_view param;
};

struct VALUE_PROTO {
  std::string_view name;
  bool is_tensor = false;
  int elem_type = 0;
  std::optional<std::vector<DIM_PROTO>> shape;
  PAIRS metadata;
  // If either is set, the element type and the shape are those of the content.
  bool is_sequence = false;
  bool is_optional = false;
  int key_type = 0;  // Of a map.
};

struct GRAPH_PROTO {
  std::vector<NODE_PROTO> nodes;
  std::vector<TENSOR_PROTO> initializers;
  std::vector<SPARSE_PROTO> sparse_initializers;
  std::vector<VALUE_PROTO> inputs;
  std::vector<VALUE_PROTO> outputs;
  std::vector<VALUE_PROTO> value_infos;
  PAIRS metadata;  // In a model, its own too.
};

struct FUNCTION_PROTO : GRAPH_PROTO {
  std::string_view domain;
  std::string_view name;
  std::string_view overload;
  std::vector<ATTRIBUTE_PROTO> defaults;
  int64_t opset = 0;
};

struct MODEL_PROTO : GRAPH_PROTO {
  // Gives text that is not in the file a place for as long as the model or a copy of it lives.
  std::string_view Keep(std::string text) const { return kept->emplace_back(std::move(text)); }

  std::string path;
  BLOB file;
  int64_t opset = 0;  // Of the default domain.
  std::vector<FUNCTION_PROTO> functions;
  std::shared_ptr<std::deque<std::string>> kept = std::make_shared<std::deque<std::string>>();
};

// If the file is not a model, the error says what it seems to be.
MODEL_PROTO Read_model(const std::string& path);
TENSOR_PROTO Parse_tensor_message(std::string_view bytes);
// The tensors in a SequenceProto or an OptionalProto. Nothing for an optional without a value.
std::optional<std::vector<TENSOR_PROTO>> Parse_container_message(std::string_view bytes, const VALUE_PROTO& type);

NODE_PROTO Parse_node_message(std::string_view bytes);

// Its inputs, then its captures.
std::vector<std::string_view> Reads(const NODE_PROTO& node);
bool Is_default_domain(std::string_view domain);
std::optional<std::string_view> Find(const PAIRS& pairs, std::string_view key);

// The nodes that the outputs need, each after its inputs and otherwise in the file's order.
// Fails on a cycle, and on a tensor that is made twice.
std::vector<size_t> Needed_nodes(const GRAPH_PROTO& graph);

}  // namespace air::onnx
