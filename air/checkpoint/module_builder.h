#pragma once

#include <set>

#include "air/checkpoint/description.h"
#include "air/checkpoint/stored_tensor.h"
#include "air/tensor/builder.h"

namespace air::checkpoint {

// An instance of one of transformers' modules.
struct MODULE {
  std::string name;        // "model.layers.0.mlp", which starts the names of its tensors.
  std::string path;        // "/model/layers.0/mlp"
  std::string class_path;  // "/LlamaForCausalLM/LlamaModel/LlamaDecoderLayer.0/LlamaMLP"
};

// A tensor, and what the source table calls it.
struct VALUE {
  NODE_PTR node;
  std::string name;
};

// Builds tensors as the operations of modules, and finds those modules' weights. An operation or a weight that both
// phases use is one entry of the source table.
class MODULE_BUILDER : public TENSOR_BUILDER {
 public:
  // Without tensors, each weight is zeros of `absent_type`.
  MODULE_BUILDER(FUNC_SCOPE& func, const DESCRIPTION& model, std::string config_name,
                 std::optional<STORED_TENSORS> tensors, DTYPE absent_type);

  MODULE Root() const;
  MODULE Child(const MODULE& parent, const PART& part, std::optional<size_t> number = {}) const;

  VALUE Input(const std::string& name, const EXPRS& shape);
  // `name` tells apart the operations of one module. `make` builds the result; `role` is its KIND_KEY, if any.
  VALUE Operation(const MODULE& module, const std::string& name, const std::vector<VALUE>& inputs,
                  const std::function<NODE_PTR()>& make, std::string_view role = {}, const std::string& output = {});
  VALUE Floats(const std::string& name, std::span<const double> values);

  bool Has_weight(const std::string& name) const;
  // As f32, with `offset` added.
  VALUE Vector(const std::string& name, int64_t length, double offset = 0);
  // A small tensor as one vector of f32. With `is_transposed`, its first axis becomes its last.
  VALUE Flat(const std::string& name, const std::vector<int64_t>& shape, bool is_transposed = false);
  VALUE Matrix(const std::string& name, int64_t columns, int64_t depth, ENCODING encoding, bool is_transposed = false);
  // Some of a vector's elements, or of a matrix's columns.
  VALUE Part(const VALUE& whole, int64_t first, int64_t count);
  // One matrix for each name.
  VALUE Stack(const std::vector<std::string>& names, int64_t columns, int64_t depth, ENCODING encoding);
  // Of a tensor [count, parts * columns, depth], that part of each matrix. Transposed ones have one part.
  VALUE Stack_part(const std::string& name, int64_t count, int64_t columns, int64_t depth, ENCODING encoding,
                   int64_t part = 0, int64_t parts = 1, bool is_transposed = false);

  // For a weight that must be rearranged first: its floats, and the matrix or the stack that is made from them.
  HOST_TENSOR Take(const std::string& name, const std::vector<int64_t>& shape);
  VALUE Encoded(const std::string& name, const std::vector<HOST_TENSOR>& matrices, ENCODING encoding,
                bool is_transposed, bool is_stack, int64_t part = 0);

  std::vector<std::string> Unused_weights() const;

 private:
  const STORED_TENSORS::value_type* Find(const std::string& name) const;
  const STORED_TENSOR& Stored(const std::string& name, const std::vector<int64_t>& shape);
  void Bind_source(SOURCE_OP op);
  VALUE Encoded_as_stored(const std::string& name, const std::vector<STORED_TENSOR>& matrices, ENCODING encoding,
                          bool is_transposed, bool is_stack, int64_t part = 0);

  const DESCRIPTION& _model;
  std::string _config_name;
  bool _has_tensors;
  STORED_TENSORS _tensors;
  DTYPE _absent_type;
  BLOB _zeros;
  std::set<std::string> _used;
  std::map<std::string, SOURCE_ID> _sources;
  std::map<std::tuple<std::string, int64_t, ENCODING>, NODE_PTR> _encoded;
  std::map<std::string, NODE_PTR> _vectors;
};

}  // namespace air::checkpoint
