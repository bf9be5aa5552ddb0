#include <algorithm>
#include <filesystem>

#include "air/base/file.h"
#include "air/base/json.h"
#include "air/base/text.h"
#include "air/onnx/cut.h"
#include "air/onnx/node_tags.h"
#include "air/onnx/tensor_reader.h"
#include "air/onnx/variables.h"
#include "air/onnx/wire.h"

namespace air::onnx {
namespace {

namespace fs = std::filesystem;

using FIELD = protozero::pbf_tag_type;

// The message without the fields that `takes` has dealt with. It gets the number and the bytes of each field that has a
// length, and the number alone of any other.
template <typename TAKES>
std::string Rewritten(std::string_view message, const TAKES& takes) {
  std::string out;
  for (READER in = Reader(message); in;) {
    const char* start = in.data().data();
    in.next();
    const FIELD field = in.tag();
    std::string_view bytes;
    if (in.wire_type() == protozero::pbf_wire_type::length_delimited) {
      bytes = Bytes(in);
    } else {
      in.skip();
    }
    WRITER writer(out);
    if (!takes(writer, field, bytes)) out.append(start, in.data().data());
  }
  return out;
}

// An attribute's name, or an entry's key.
std::string_view First_field(std::string_view message) {
  READER in = Reader(message);
  return in.next(1) ? Bytes(in) : std::string_view();
}

void Add_pair(WRITER& out, FIELD field, std::string_view key, std::string_view value) {
  WRITER entry(out, field);
  Add(entry, 1, key);
  Add(entry, 2, value);
}

void Add_value(WRITER& graph, FIELD field, const VALUE_PROTO& value) {
  std::string shape;
  WRITER dims(shape);
  for (const DIM_PROTO& dim : *value.shape) {
    WRITER entry(dims, 1);
    dim.value >= 0 ? entry.add_int64(1, dim.value) : Add(entry, 2, dim.param);
  }
  WRITER info(graph, field);
  Add(info, 1, value.name);
  WRITER type(info, 2);
  WRITER tensor(type, 1);
  tensor.add_int32(1, value.elem_type);
  Add(tensor, 2, shape);  // Even an empty one: it says that the rank is 0.
}

std::string List_text(const std::vector<std::string>& items) {
  return JSON(items).dump(-1, ' ', false, JSON::error_handler_t::replace);
}

class MODEL_WRITER {
 public:
  MODEL_WRITER(const MODEL_PROTO& model, const fs::path& path, uint64_t max_inline_bytes)
      : _model(model), _path(path), _tensors(model.file, model.path), _staging(path.parent_path()) {
    uint64_t bytes = 0;
    for (const TENSOR_PROTO& tensor : model.initializers)
      bytes += tensor.is_external ? _tensors.External_bytes(tensor).Size() : tensor.bytes.size();
    _is_inline = bytes <= max_inline_bytes;
    Check_spares(model.path);
  }

  void Write() {
    constexpr int64_t HAS_NODE_METADATA = 10;
    int64_t ir_version = HAS_NODE_METADATA;
    for (READER in = Reader(_model.file.Text()); in.next(1);) ir_version = std::max(ir_version, in.get_int64());
    std::string file;
    WRITER out(file);
    out.add_int64(1, ir_version);
    // Training information speaks of the whole graph.
    file += Rewritten(_model.file.Text(),
                      [](WRITER&, FIELD field, std::string_view) { return field == 1 || field == 7 || field == 20; });
    Write_graph(WRITER(out, 7));
    Finish(file);
  }

  void Write_with(const std::map<std::string, HOST_TENSOR>& weights) {
    _weights = &weights;
    Finish(Copy(_model.file.Text(), {{7, &MODEL_WRITER::Tuned_graph}}));
  }

 private:
  void Finish(const std::string& file) {
    if (_data) _data->Close();
    _staging.Write(_path.filename(), file);
    _staging.Commit();
  }

  // A copy that no longer equals its original becomes an initializer.
  std::string Tuned_graph(std::string_view message) {
    std::map<const char*, const NODE_PROTO*> untied;
    for (const NODE_PROTO* copy : Weight_copies(_model)) {
      if (_weights->contains(std::string(copy->inputs[0])) || _weights->contains(std::string(copy->outputs[0])))
        untied[copy->bytes.data()] = copy;
    }
    return Rewritten(message, [&](WRITER& out, FIELD field, std::string_view bytes) {
      if (field == 1 && untied.contains(bytes.data())) {
        const NODE_PROTO& copy = *untied.at(bytes.data());
        Add(out, 5,
            Tuned_tensor(*std::ranges::find(_model.initializers, copy.inputs[0], &TENSOR_PROTO::name),
                         copy.outputs[0]));
      } else if (field == 5) {
        const TENSOR_PROTO tensor = Parse_tensor_message(bytes);
        Add(out, field, Tuned_tensor(tensor, tensor.name));
      } else if (field == 1 || field == 15) {
        Add(out, field, field == 1 ? Node(bytes) : Sparse(bytes));
      }
      return field == 1 || field == 5 || field == 15;
    });
  }

  std::string Tuned_tensor(const TENSOR_PROTO& old, std::string_view name) {
    const auto tuned = _weights->find(std::string(name));
    if (tuned == _weights->end() && name == old.name) return Tensor(old.bytes);
    const HOST_TENSOR values = tuned == _weights->end() ? _tensors.Read(old) : tuned->second;
    if (Data_type_of(values.dtype) != old.data_type || values.shape != old.dims)
      Fail("the new value of {} is {}, which is not its type", Quote(name), values.Type_text());
    // Its name, and each field that holds or locates elements.
    constexpr std::array<FIELD, 9> REPLACED = {4, 5, 7, 8, 9, 10, 11, 13, 14};
    std::string copy = Rewritten(
        old.bytes, [&](WRITER&, FIELD field, std::string_view) { return std::ranges::count(REPLACED, field) != 0; });
    WRITER out(copy);
    Add(out, 8, name);
    return With_elements(copy, values.bytes);
  }

  std::string Data_name() const { return _path.filename().string() + ".data"; }

  void Check_spares(const fs::path& source) const {
    std::error_code ignored;
    if (fs::equivalent(source, _path, ignored) ||
        (!_is_inline && fs::equivalent(source, _path.parent_path() / Data_name(), ignored)))
      Fail("writing {} would replace the model's own file {}", _path.string(), source.string());
  }

  void Write_graph(WRITER&& graph) {
    for (const NODE_PROTO& node : _model.nodes) Add(graph, 1, Tagged_node(node));
    Add(graph, 2, "module");
    for (const TENSOR_PROTO& tensor : _model.initializers) Add(graph, 5, Tensor(tensor.bytes));
    for (const VALUE_PROTO& input : _model.inputs) Add_value(graph, 11, input);
    for (const VALUE_PROTO& output : _model.outputs) Add_value(graph, 12, output);
    for (const VALUE_PROTO& value : _model.value_infos) Add_value(graph, 13, value);
    for (const SPARSE_PROTO& tensor : _model.sparse_initializers) Add(graph, 15, Sparse(tensor.bytes));
  }

  std::string Tagged_node(const NODE_PROTO& node) {
    std::string message = Node(node.bytes);
    WRITER out(message);
    Add_pair(out, 9, HTP_KEY, node.tags[0]);
    if (node.tags.size() > 1) Add_pair(out, 9, TAGS_KEY, List_text(node.tags));
    Add_pair(out, 9, ALIASES_KEY, List_text(node.aliases));
    return message;
  }

  // Each of these copies one kind of message, and passes the parts that may hold a tensor to their own kind.
  using COPY = std::string (MODEL_WRITER::*)(std::string_view);
  std::string Copy(std::string_view message, std::initializer_list<std::pair<FIELD, COPY>> parts) {
    return Rewritten(message, [&](WRITER& out, FIELD field, std::string_view bytes) {
      const auto* part = std::ranges::find(parts, field, &std::pair<FIELD, COPY>::first);
      if (part != parts.end()) Add(out, field, (this->*part->second)(bytes));
      return part != parts.end();
    });
  }
  std::string Node(std::string_view message) {
    const auto is_tag = [&](WRITER&, FIELD field, std::string_view bytes) {
      return _weights == nullptr && (field == 5 || field == 9) && Is_tag_key(First_field(bytes));
    };
    return Copy(Rewritten(message, is_tag), {{5, &MODEL_WRITER::Attribute}});
  }
  std::string Attribute(std::string_view message) {
    using W = MODEL_WRITER;
    return Copy(message, {{5, &W::Tensor}, {6, &W::Graph}, {11, &W::Graph}, {22, &W::Sparse}});
  }
  std::string Graph(std::string_view message) {
    return Copy(message, {{1, &MODEL_WRITER::Node}, {5, &MODEL_WRITER::Tensor}, {15, &MODEL_WRITER::Sparse}});
  }
  std::string Sparse(std::string_view message) {
    return Copy(message, {{1, &MODEL_WRITER::Tensor}, {2, &MODEL_WRITER::Tensor}});
  }

  std::string Tensor(std::string_view message) {
    const TENSOR_PROTO tensor = Parse_tensor_message(message);
    if (!tensor.is_external) return std::string(message);
    const BLOB bytes =
        Within([&] { return "tensor " + Quote(tensor.name); }, [&] { return _tensors.External_bytes(tensor); });
    Check_spares(fs::path(_model.path).parent_path() / Find(tensor.external_data, "location").value_or(""));
    return With_elements(
        Rewritten(message, [](WRITER&, FIELD field, std::string_view) { return field == 13 || field == 14; }), bytes);
  }

  std::string With_elements(std::string copy, const BLOB& bytes) {
    WRITER out(copy);
    if (_is_inline) {
      Add(out, 9, bytes.Text());
      return copy;
    }
    if (!_data) _data.emplace(_staging.Add(Data_name()));
    Add_pair(out, 13, "location", Data_name());
    Add_pair(out, 13, "offset", std::to_string(_data_size));
    Add_pair(out, 13, "length", std::to_string(bytes.Size()));
    out.add_int32(14, 1);
    _data->Write(bytes.Bytes());
    _data_size += bytes.Size();
    return copy;
  }

  const MODEL_PROTO& _model;
  fs::path _path;
  TENSOR_READER _tensors;
  STAGING _staging;
  bool _is_inline;
  const std::map<std::string, HOST_TENSOR>* _weights = nullptr;  // If it writes the whole model, with these.
  std::optional<OUTPUT_FILE> _data;
  uint64_t _data_size = 0;
};

}  // namespace

std::string Node_message(const NEW_NODE& node) {
  constexpr int INT_ATTRIBUTE = 2;
  std::string message;
  WRITER out(message);
  for (const std::string& input : node.inputs) Add(out, 1, input);
  Add(out, 2, node.output);
  Add(out, 3, node.output);
  Add(out, 4, node.op_type);
  if (node.op_type != "Shape") {
    WRITER attribute(out, 5);
    Add(attribute, 1, "axis");
    attribute.add_int32(20, INT_ATTRIBUTE);
    attribute.add_int64(3, 0);
  }
  return message;
}

std::string Tensor_message(std::string_view name, const std::vector<int64_t>& shape,
                           const std::vector<int64_t>& values) {
  std::string message;
  WRITER out(message);
  for (const int64_t size : shape) out.add_int64(1, size);
  out.add_int32(2, Data_type_of(DTYPE::I64));
  out.add_packed_int64(7, values.begin(), values.end());
  Add(out, 8, name);
  return message;
}

void Replace_weights(const std::string& path, const std::map<std::string, HOST_TENSOR>& weights,
                     const std::string& destination, uint64_t max_inline_bytes) {
  Within([&] { return path; },
         [&] {
           const MODEL_PROTO model = Read_model(path);
           const auto copies = Weight_copies(model);
           for (const auto& entry : weights) {
             const auto makes_it = [&](const NODE_PROTO* copy) { return copy->outputs[0] == entry.first; };
             if (std::ranges::count(model.initializers, entry.first, &TENSOR_PROTO::name) == 0 &&
                 std::ranges::none_of(copies, makes_it))
               Fail("the model has no weight {}", Quote(entry.first));
           }
           MODEL_WRITER(model, destination, max_inline_bytes).Write_with(weights);
         });
}

void Write_model(const MODEL_PROTO& model, const std::string& path, uint64_t max_inline_bytes) {
  MODEL_WRITER(model, path, max_inline_bytes).Write();
}

}  // namespace air::onnx
