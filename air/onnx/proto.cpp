#include "air/onnx/proto.h"

#include <algorithm>
#include <queue>
#include <set>
#include <unordered_map>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "air/onnx/wire.h"

namespace air::onnx {
namespace {

constexpr int MAX_NESTING = 32;

void Parse_graph(READER in, GRAPH_PROTO& graph, int depth);

// A repeated number may arrive packed or unpacked, and in several pieces.
template <typename T, typename PACKED, typename ONE>
void Append(READER& in, std::vector<T>& out, PACKED packed, ONE one) {
  if (in.wire_type() != protozero::pbf_wire_type::length_delimited) return out.push_back((in.*one)());
  for (const auto value : (in.*packed)()) out.push_back(value);
}
void Append_ints(READER& in, std::vector<int64_t>& out) {
  Append(in, out, &READER::get_packed_int64, &READER::get_int64);
}
void Append_floats(READER& in, std::vector<double>& out) {
  Append(in, out, &READER::get_packed_float, &READER::get_float);
}

void Append_pair(READER in, PAIRS& out) {
  auto& [key, value] = out.emplace_back();
  while (in.next()) {
    switch (in.tag()) {
      case 1: key = Bytes(in); break;
      case 2: value = Bytes(in); break;
      default: in.skip();
    }
  }
}

TENSOR_PROTO Parse_tensor(READER in) {
  TENSOR_PROTO tensor;
  tensor.bytes = {in.data().data(), in.data().size()};
  while (in.next()) {
    switch (in.tag()) {
      case 1: Append_ints(in, tensor.dims); break;
      case 2: tensor.data_type = in.get_int32(); break;
      case 4: Append_floats(in, tensor.reals); break;
      case 5:
      case 7:
      case 11: Append_ints(in, tensor.integers); break;
      case 8: tensor.name = Bytes(in); break;
      case 9: tensor.raw_data = Bytes(in); break;
      case 10: Append(in, tensor.reals, &READER::get_packed_double, &READER::get_double); break;
      case 13: Append_pair(in.get_message(), tensor.external_data); break;
      case 16: Append_pair(in.get_message(), tensor.metadata); break;
      case 14: tensor.is_external = in.get_int32() == 1; break;
      default: in.skip();
    }
  }
  return tensor;
}

SPARSE_PROTO Parse_sparse(READER in) {
  SPARSE_PROTO sparse;
  sparse.bytes = {in.data().data(), in.data().size()};
  while (in.next()) {
    switch (in.tag()) {
      case 1: sparse.values = Parse_tensor(in.get_message()); break;
      case 2: sparse.indices = Parse_tensor(in.get_message()); break;
      case 3: Append_ints(in, sparse.dims); break;
      default: in.skip();
    }
  }
  return sparse;
}

ATTRIBUTE_PROTO Parse_attribute(READER in, int depth) {
  ATTRIBUTE_PROTO attribute;
  while (in.next()) {
    switch (in.tag()) {
      case 1: attribute.name = Bytes(in); break;
      case 2: attribute.f = in.get_float(); break;
      case 3: attribute.i = in.get_int64(); break;
      case 4: attribute.s = Bytes(in); break;
      case 5: attribute.tensor = Parse_tensor(in.get_message()); break;
      case 6:
      case 11: Parse_graph(in.get_message(), attribute.graphs.emplace_back(), depth + 1); break;
      case 7: Append_floats(in, attribute.floats); break;
      case 8: Append_ints(in, attribute.ints); break;
      case 9: attribute.strings.push_back(Bytes(in)); break;
      case 20: attribute.type = static_cast<ATTRIBUTE_PROTO::TYPE>(in.get_int32()); break;
      case 21: attribute.reference = Bytes(in); break;
      case 22: attribute.sparse_tensor = Parse_sparse(in.get_message()); break;
      default: in.skip();
    }
  }
  return attribute;
}

void Add_captures(const GRAPH_PROTO& graph, std::vector<std::string_view>& captures) {
  std::set<std::string_view> known(captures.begin(), captures.end());
  known.emplace();
  for (const VALUE_PROTO& input : graph.inputs) known.insert(input.name);
  for (const TENSOR_PROTO& tensor : graph.initializers) known.insert(tensor.name);
  for (const SPARSE_PROTO& tensor : graph.sparse_initializers) known.insert(tensor.values.name);
  for (const NODE_PROTO& node : graph.nodes) known.insert(node.outputs.begin(), node.outputs.end());
  const auto read = [&](std::string_view name) {
    if (known.insert(name).second) captures.push_back(name);
  };
  for (const NODE_PROTO& node : graph.nodes) {
    for (const std::string_view name : Reads(node)) read(name);
  }
  for (const VALUE_PROTO& output : graph.outputs) read(output.name);
}

NODE_PROTO Parse_node(std::string_view bytes, int depth) {
  NODE_PROTO node;
  node.bytes = bytes;
  for (READER in(bytes.data(), bytes.size()); in.next();) {
    switch (in.tag()) {
      case 1: node.inputs.push_back(Bytes(in)); break;
      case 2: node.outputs.push_back(Bytes(in)); break;
      case 3: node.name = Bytes(in); break;
      case 4: node.op_type = Bytes(in); break;
      case 5: node.attributes.push_back(Parse_attribute(in.get_message(), depth)); break;
      case 6: node.doc_string = Bytes(in); break;
      case 7: node.domain = Bytes(in); break;
      case 8: node.overload = Bytes(in); break;
      case 9: Append_pair(in.get_message(), node.metadata); break;
      default: in.skip();
    }
  }
  for (const ATTRIBUTE_PROTO& attribute : node.attributes) {
    for (const GRAPH_PROTO& graph : attribute.graphs) Add_captures(graph, node.captures);
  }
  return node;
}

std::vector<DIM_PROTO> Parse_shape(READER shape) {
  std::vector<DIM_PROTO> dims;
  while (shape.next(1)) {
    DIM_PROTO& dim = dims.emplace_back();
    for (READER in = shape.get_message(); in.next();) {
      switch (in.tag()) {
        case 1: dim.value = in.get_int64(); break;
        case 2: dim.param = Bytes(in); break;
        default: in.skip();
      }
    }
  }
  return dims;
}

void Parse_type(READER type, VALUE_PROTO& value) {
  enum KIND : uint8_t { TENSOR = 1, SEQUENCE = 4, MAP = 5, OPTIONAL = 9 };
  while (type.next()) {
    const auto kind = type.tag();
    // An optional may hold a sequence, and either a map. Deeper types stay without an element type.
    const bool is_container =
        value.key_type == 0 &&
        (kind == MAP || (!value.is_sequence && (kind == SEQUENCE || (kind == OPTIONAL && !value.is_optional))));
    if (kind != TENSOR && !is_container) {
      type.skip();
      continue;
    }
    value.is_sequence |= kind == SEQUENCE;
    value.is_optional |= kind == OPTIONAL;
    value.is_tensor = kind == TENSOR && !value.is_sequence && !value.is_optional && value.key_type == 0;
    if (kind == MAP) value.key_type = -1;
    for (READER in = type.get_message(); in.next();) {
      if (in.tag() == 1 && (kind == TENSOR || kind == MAP)) {
        (kind == MAP ? value.key_type : value.elem_type) = std::max(in.get_int32(), kind == MAP ? 1 : INT32_MIN);
      } else if (in.tag() == 2 && kind == TENSOR) {
        value.shape = Parse_shape(in.get_message());
      } else if (in.tag() == (kind == MAP ? 2 : 1)) {
        Parse_type(in.get_message(), value);
      } else {
        in.skip();
      }
    }
  }
}

VALUE_PROTO Parse_value(READER in) {
  VALUE_PROTO value;
  while (in.next()) {
    switch (in.tag()) {
      case 1: value.name = Bytes(in); break;
      case 2: Parse_type(in.get_message(), value); break;
      case 4: Append_pair(in.get_message(), value.metadata); break;
      default: in.skip();
    }
  }
  return value;
}

void Parse_graph(READER in, GRAPH_PROTO& graph, int depth) {
  if (depth > MAX_NESTING) Fail("graphs are nested more than {} deep", MAX_NESTING);
  while (in.next()) {
    switch (in.tag()) {
      case 1: graph.nodes.push_back(Parse_node(Bytes(in), depth)); break;
      case 5: graph.initializers.push_back(Parse_tensor(in.get_message())); break;
      case 11: graph.inputs.push_back(Parse_value(in.get_message())); break;
      case 12: graph.outputs.push_back(Parse_value(in.get_message())); break;
      case 13: graph.value_infos.push_back(Parse_value(in.get_message())); break;
      case 16: Append_pair(in.get_message(), graph.metadata); break;
      case 15: graph.sparse_initializers.push_back(Parse_sparse(in.get_message())); break;
      default: in.skip();
    }
  }
}

void Parse_opset(READER in, int64_t& opset) {
  std::string_view domain;
  int64_t version = 0;
  while (in.next()) {
    switch (in.tag()) {
      case 1: domain = Bytes(in); break;
      case 2: version = in.get_int64(); break;
      default: in.skip();
    }
  }
  if (Is_default_domain(domain)) opset = version;
}

FUNCTION_PROTO Parse_function(READER in) {
  FUNCTION_PROTO function;
  while (in.next()) {
    switch (in.tag()) {
      case 1: function.name = Bytes(in); break;
      case 4: function.inputs.emplace_back().name = Bytes(in); break;
      case 5: function.outputs.emplace_back().name = Bytes(in); break;
      case 7: function.nodes.push_back(Parse_node(Bytes(in), 0)); break;
      case 9: Parse_opset(in.get_message(), function.opset); break;
      case 10: function.domain = Bytes(in); break;
      case 11: function.defaults.push_back(Parse_attribute(in.get_message(), 0)); break;
      case 13: function.overload = Bytes(in); break;
      default: in.skip();
    }
  }
  return function;
}

void Refuse_other_formats(std::string_view bytes) {
  if (bytes.empty()) Fail("the file is empty");
  if (bytes.starts_with("version https://git-lfs"))
    Fail("this is a Git LFS pointer, not the model; fetch it with `git lfs pull`");
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\x80\x02")) {
    Fail("this is a zip archive or a pickle, such as a PyTorch checkpoint, not an ONNX model; use torch.onnx.export");
  }
  if (bytes.starts_with("\x93NUMPY")) Fail("this is a NumPy array, not an ONNX model");
  if (bytes.starts_with("GGUF")) Fail("this is a GGUF file, not an ONNX model");
  if (bytes.size() > 10 && bytes.substr(8, 2) == "{\"" && bytes[7] == '\0')
    Fail("this is a safetensors file, not an ONNX model");
}

// Turns protozero's exceptions into a message about `what`.
template <typename PARSE>
auto Parse_message(std::string_view what, bool starts_well, const PARSE& parse) {
  try {
    return parse();
  } catch (const protozero::end_of_buffer_exception&) {
    if (starts_well) Fail("the file is truncated: it ends in the middle of a field");
  } catch (const protozero::exception&) {
  } catch (const WIRE_MISMATCH&) {
  }
  Fail("this is not {}{}", what, starts_well ? ", or it is damaged" : "");
}

}  // namespace

MODEL_PROTO Read_model(const std::string& path) {
  MODEL_PROTO model;
  model.path = path;
  model.file = BLOB::Map_file(path);
  const std::string_view bytes = model.file.Text();
  Refuse_other_formats(bytes);
  const bool starts_well = bytes[0] == '\x08';  // Writers put ir_version first.
  const bool has_graph = Parse_message("an ONNX model", starts_well, [&] {
    bool found = false;
    for (READER in(bytes.data(), bytes.size()); in.next();) {
      found = found || in.tag() == 7;
      switch (in.tag()) {
        case 7: Parse_graph(in.get_message(), model, 0); break;
        case 14: Append_pair(in.get_message(), model.metadata); break;
        case 8: Parse_opset(in.get_message(), model.opset); break;
        case 25: model.functions.push_back(Parse_function(in.get_message())); break;
        default: in.skip();
      }
    }
    return found;
  });
  if (!has_graph) Fail("this is not an ONNX model{}: it has no graph", starts_well ? ", or it is truncated" : "");
  return model;
}

TENSOR_PROTO Parse_tensor_message(std::string_view bytes) {
  constexpr std::string_view WHAT = "a .npy file or an ONNX tensor";
  if (bytes.empty()) Fail("the file is empty");
  const bool starts_well = bytes[0] == '\x08' || bytes[0] == '\x10';
  TENSOR_PROTO tensor = Parse_message(WHAT, starts_well, [&] { return Parse_tensor({bytes.data(), bytes.size()}); });
  if (tensor.data_type == 0) Fail("this is not {}", WHAT);
  return tensor;
}

std::optional<std::vector<TENSOR_PROTO>> Parse_container_message(std::string_view bytes, const VALUE_PROTO& type) {
  constexpr int TENSORS = 3;
  constexpr int OPTIONAL_SEQUENCE = 5;
  return Parse_message("an ONNX sequence or optional", false, [&]() -> std::optional<std::vector<TENSOR_PROTO>> {
    READER in(bytes.data(), bytes.size());
    if (type.is_optional && type.is_sequence) {
      if (!in.next(OPTIONAL_SEQUENCE)) return std::nullopt;
      in = in.get_message();
    }
    std::vector<TENSOR_PROTO> tensors;
    while (in.next(TENSORS)) tensors.push_back(Parse_tensor(in.get_message()));
    return tensors.empty() && !type.is_sequence ? std::nullopt : std::optional(tensors);
  });
}

NODE_PROTO Parse_node_message(std::string_view bytes) { return Parse_node(bytes, 0); }

std::vector<std::string_view> Reads(const NODE_PROTO& node) {
  std::vector<std::string_view> names = node.inputs;
  names.insert(names.end(), node.captures.begin(), node.captures.end());
  return names;
}

bool Is_default_domain(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

std::optional<std::string_view> Find(const PAIRS& pairs, std::string_view key) {
  const auto found = std::ranges::find(pairs, key, &PAIRS::value_type::first);
  return found == pairs.end() ? std::nullopt : std::optional(found->second);
}

std::vector<size_t> Needed_nodes(const GRAPH_PROTO& graph) {
  std::unordered_map<std::string_view, size_t> producers;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string_view name : graph.nodes[i].outputs) {
      if (!name.empty() && !producers.emplace(name, i).second) Fail("two nodes make the tensor {}", Quote(name));
    }
  }

  struct STATE {
    bool is_needed = false;
    size_t waits_for = 0;
    std::vector<size_t> users;
  };
  std::vector<STATE> states(graph.nodes.size());
  std::vector<size_t> needed;
  const auto need = [&](std::string_view name) -> STATE* {
    const auto found = producers.find(name);
    if (found == producers.end()) return nullptr;
    STATE& state = states[found->second];
    if (!state.is_needed) needed.push_back(found->second);
    state.is_needed = true;
    return &state;
  };
  for (const VALUE_PROTO& output : graph.outputs) need(output.name);

  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t next = 0; next < needed.size();) {
    const size_t node = needed[next++];
    for (const std::string_view name : Reads(graph.nodes[node])) {
      STATE* producer = need(name);
      if (producer == nullptr) continue;
      producer->users.push_back(node);
      ++states[node].waits_for;
    }
    if (states[node].waits_for == 0) ready.push(node);
  }

  std::vector<size_t> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const size_t user : states[order.back()].users) {
      if (--states[user].waits_for == 0) ready.push(user);
    }
  }
  for (size_t i = needed.size(); i-- > 0;) {
    const NODE_PROTO& node = graph.nodes[needed[i]];
    if (states[needed[i]].waits_for > 0)
      Fail("the graph has a cycle, at {} {}", Printable(node.op_type), Quote(node.name));
  }
  return order;
}

}  // namespace air::onnx
