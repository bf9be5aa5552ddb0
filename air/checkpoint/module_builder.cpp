#include "air/checkpoint/module_builder.h"

#include <algorithm>
#include <cstring>

#include "air/base/text.h"

namespace air::checkpoint {
namespace {

std::string Class_name(const PART& part, const std::string& stem) {
  return part.type.starts_with('*') ? stem + part.type.substr(1) : part.type;
}

// Buffers that older versions of transformers saved, and that it now computes.
bool Is_buffer(const std::string& name) {
  return name.ends_with("rotary_emb.inv_freq") || name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias");
}

}  // namespace

MODULE_BUILDER::MODULE_BUILDER(FUNC_SCOPE& func, const DESCRIPTION& model, std::string config_name,
                               std::optional<STORED_TENSORS> tensors, DTYPE absent_type)
    : TENSOR_BUILDER(func),
      _model(model),
      _config_name(std::move(config_name)),
      _has_tensors(tensors),
      _tensors(std::move(tensors).value_or(STORED_TENSORS())),
      _absent_type(absent_type) {}

bool MODULE_BUILDER::Has_weight(const std::string& name) const {
  // Of the weights that a checkpoint may have or lack, an absent one has only the embedding.
  return _has_tensors ? Find(name) != nullptr : name.ends_with(_model.tokens.name + ".weight");
}

MODULE MODULE_BUILDER::Root() const { return {"", "", "/" + Class_name(_model.root, _model.stem)}; }

MODULE MODULE_BUILDER::Child(const MODULE& parent, const PART& part, std::optional<size_t> number) const {
  const std::string suffix = number ? fmt::format(".{}", *number) : "";
  return {parent.name + (parent.name.empty() ? "" : ".") + part.name + suffix, parent.path + "/" + part.name + suffix,
          parent.class_path + "/" + Class_name(part, _model.stem) + suffix};
}

void MODULE_BUILDER::Bind_source(SOURCE_OP op) {
  SOURCE_ID& id = _sources[op.name];
  if (!id) id = Glob().Sources().Add(std::move(op));
  Bind(Glob().Sources().Origin(id));
}

VALUE MODULE_BUILDER::Input(const std::string& name, const EXPRS& shape) {
  Bind_source({std::string(SOURCE_OP::INPUT), name});
  return {Param(name, Glob().Tensor_type(DTYPE::I32, shape)), name};
}

VALUE MODULE_BUILDER::Operation(const MODULE& module, const std::string& name, const std::vector<VALUE>& inputs,
                                const std::function<NODE_PTR()>& make, std::string_view role,
                                const std::string& output) {
  SOURCE_OP op{name.substr(0, name.find('_')),
               module.path + "/" + name,
               {module.path.empty() ? "/" : module.path},
               {module.class_path}};
  for (const VALUE& input : inputs) op.inputs.push_back(input.name);
  const std::string result = op.outputs.emplace_back(output.empty() ? op.name + "_output" : output);
  Bind_source(std::move(op));
  if (!role.empty()) Bind_attr(KIND_KEY, role);
  return {make(), result};
}

VALUE MODULE_BUILDER::Floats(const std::string& name, std::span<const double> values) {
  const auto numbers = Mapped(values, [](double value) { return NUMBER{.real = value}; });
  Bind_source({std::string(SOURCE_OP::INITIALIZER), name});
  return {Constant(HOST_TENSOR::Of(DTYPE::F32, {std::ssize(numbers)}, numbers)), name};
}

// A checkpoint of the base model alone lacks that module's prefix.
const STORED_TENSORS::value_type* MODULE_BUILDER::Find(const std::string& name) const {
  auto found = _tensors.find(name);
  const std::string prefix = _model.base.name + ".";
  if (found == _tensors.end() && name.starts_with(prefix)) found = _tensors.find(name.substr(prefix.size()));
  return found == _tensors.end() ? nullptr : &*found;
}

const STORED_TENSOR& MODULE_BUILDER::Stored(const std::string& name, const std::vector<int64_t>& shape) {
  if (!_has_tensors) {
    const size_t size = Byte_size(_absent_type, shape);
    _used.insert(name);
    // Small constants that are equal would become one, and so would what is computed from them.
    if (size <= GLOB_SCOPE::SMALL_CONSTANT_BYTES) {
      std::vector<std::byte> bytes(size);
      const uint64_t mark = Hash_bytes(std::as_bytes(std::span(name))) & 0x3f3f3f3f3f3f3f3fU;  // Finite in any type.
      std::memcpy(bytes.data(), &mark, std::min(size, sizeof mark));
      return _tensors[name] = STORED_TENSOR::Of({_absent_type, shape, BLOB(std::move(bytes))});
    }
    if (_zeros.Size() < size) _zeros = BLOB::Zeros(size);
    return _tensors[name] = STORED_TENSOR::Of({_absent_type, shape, _zeros.Slice(0, size)});
  }
  const auto* entry = Find(name);
  if (entry == nullptr)
    Fail("the tensor {} is missing; {} calls for it, with the shape [{}]", Quote(name), _config_name, Join(shape));
  const STORED_TENSOR& stored = entry->second;
  Within([&] { return "the tensor " + Quote(entry->first); }, [&] { stored.As_stored(); });
  if (stored.shape != shape) {
    Fail("the tensor {} has the shape [{}], but {} calls for [{}]", Quote(entry->first), Join(stored.shape),
         _config_name, Join(shape));
  }
  _used.insert(entry->first);
  return stored;
}

HOST_TENSOR MODULE_BUILDER::Take(const std::string& name, const std::vector<int64_t>& shape) {
  return Stored(name, shape).Floats();
}

VALUE MODULE_BUILDER::Vector(const std::string& name, int64_t length, double offset) {
  NODE_PTR& node = _vectors[name];
  if (node) return {node, name};
  const HOST_TENSOR stored = Take(name, {length});
  std::vector<double> values(stored.Elements());
  for (size_t i = 0; i < values.size(); ++i) values[i] = stored.Real_at(i) + offset;
  return {node = Floats(name, values).node, name};
}

VALUE MODULE_BUILDER::Flat(const std::string& name, const std::vector<int64_t>& shape, bool is_transposed) {
  NODE_PTR& node = _vectors[name];
  if (node) return {node, name};
  const HOST_TENSOR stored = Take(name, shape);
  std::vector<double> values(stored.Elements());
  const size_t rows = is_transposed ? static_cast<size_t>(shape[0]) : 1;
  for (size_t i = 0; i < values.size(); ++i) values[i] = stored.Real_at(i % rows * (values.size() / rows) + i / rows);
  return {node = Floats(name, values).node, name};
}

VALUE MODULE_BUILDER::Encoded(const std::string& name, const std::vector<HOST_TENSOR>& matrices, ENCODING encoding,
                              bool is_transposed, bool is_stack, int64_t part) {
  return Encoded_as_stored(name, Mapped(matrices, STORED_TENSOR::Of), encoding, is_transposed, is_stack, part);
}

// Blocks stay as they are, unless floats are asked for.
VALUE MODULE_BUILDER::Encoded_as_stored(const std::string& name, const std::vector<STORED_TENSOR>& matrices,
                                        ENCODING encoding, bool is_transposed, bool is_stack, int64_t part) {
  const ENCODING blocks = matrices[0].blocks;
  is_transposed = is_transposed != matrices[0].is_transposed;
  const auto has_other_blocks = [&](const STORED_TENSOR& matrix) { return matrix.blocks != blocks; };
  const bool keeps_blocks = blocks != ENCODING::NONE && !is_transposed &&
                            std::ranges::none_of(matrices, has_other_blocks) &&
                            (encoding == ENCODING::NONE || Has_blocks(encoding));
  if (keeps_blocks) encoding = blocks;
  if (encoding == ENCODING::NONE)
    encoding = Find_encoding(Name_of(matrices[0].As_stored().dtype)).value_or(ENCODING::F32);
  NODE_PTR& node = _encoded[{name, part, encoding}];
  if (node) return {node, name};
  Bind_source({std::string(SOURCE_OP::INITIALIZER), name});
  NODES constants;
  for (const STORED_TENSOR& matrix : matrices) {
    const NODE_PTR own = _has_tensors || constants.empty() ? Constant(matrix.As_stored()) : constants[0];
    constants.push_back(keeps_blocks || matrix.blocks == ENCODING::NONE ? own : Encode({own}, matrix.blocks));
  }
  return {node = Encode(constants, encoding, is_transposed, is_stack), name};
}

VALUE MODULE_BUILDER::Matrix(const std::string& name, int64_t columns, int64_t depth, ENCODING encoding,
                             bool is_transposed) {
  return Encoded_as_stored(name,
                           {Stored(name, is_transposed ? std::vector{depth, columns} : std::vector{columns, depth})},
                           encoding, is_transposed, false);
}

VALUE MODULE_BUILDER::Part(const VALUE& whole, int64_t first, int64_t count) {
  const NODE_PTR node = whole.node;
  if (node.Shape()[0] == count) return whole;
  NODE_PTR& part = _vectors[fmt::format("{}[{}]", whole.name, first)];
  if (part) return {part, whole.name};
  Bind_source({std::string(SOURCE_OP::INITIALIZER), whole.name});
  if (node.Is(OPCODE::ENCODE)) {
    const TYPE_PTR type = Glob().Tensor_type(DTYPE::F32, EXPRS{Glob().Int(count), node.Shape()[1]});
    return {part = Encode_part(node, node.Operands(), {first, 0}, type.With(node.Type().Tensor_attrs())), whole.name};
  }
  const auto bytes = [](int64_t floats) { return static_cast<size_t>(floats * Size_of(DTYPE::F32)); };
  return {part = Constant({DTYPE::F32, {count}, node.Constant().Slice(bytes(first), bytes(count))}), whole.name};
}

VALUE MODULE_BUILDER::Stack(const std::vector<std::string>& names, int64_t columns, int64_t depth, ENCODING encoding) {
  const auto matrices = Mapped(names, [&](const std::string& own) { return Stored(own, {columns, depth}); });
  // The stack goes by the first name, with a star for its number.
  std::string name = names[0];
  return Encoded_as_stored(name.replace(name.rfind(".0."), 3, ".*."), matrices, encoding, false, true);
}

VALUE MODULE_BUILDER::Stack_part(const std::string& name, int64_t count, int64_t columns, int64_t depth,
                                 ENCODING encoding, int64_t part, int64_t parts, bool is_transposed) {
  if (is_transposed) std::swap(columns, depth);
  STORED_TENSOR whole = Stored(name, {count, parts * columns, depth});
  whole.shape = {count * parts, columns, depth};
  std::vector<STORED_TENSOR> matrices;
  for (int64_t at = part; at < count * parts; at += parts) {
    matrices.push_back(whole.Rows(at, 1));
    matrices.back().shape = {columns, depth};
  }
  return Encoded_as_stored(name, matrices, encoding, is_transposed, true, part);
}

std::vector<std::string> MODULE_BUILDER::Unused_weights() const {
  std::vector<std::string> unused;
  for (const auto& entry : _tensors) {
    if (!_used.contains(entry.first) && !Is_buffer(entry.first)) unused.push_back(entry.first);
  }
  return unused;
}

}  // namespace air::checkpoint
