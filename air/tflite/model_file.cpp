#include "air/tflite/model_file.h"

#include <set>

#include "air/base/lists.h"
#include "air/base/text.h"

namespace air::tflite {
namespace {

// By their codes. Those after them are StableHLO's.
constexpr std::string_view BUILTIN_NAMES =
    "ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE EMBEDDING_LOOKUP FLOOR "
    "FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION LOGISTIC "
    "LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH "
    "SVDF TANH CONCAT_EMBEDDINGS SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER "
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE "
    "BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM "
    "ARG_MAX MINIMUM LESS NEG PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE "
    "TILE EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT REDUCE_PROD REDUCE_MAX PACK "
    "LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV REDUCE_ANY SQUARE ZEROS_LIKE FILL "
    "FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL "
    "REVERSE_V2 ADD_N GATHER_ND COS WHERE RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND "
    "HARD_SWISH IF WHILE NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM "
    "BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D IMAG REAL COMPLEX_ABS "
    "HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE "
    "ASSIGN_VARIABLE BROADCAST_ARGS RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU "
    "DYNAMIC_UPDATE_SLICE RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 "
    "UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR RIGHT_SHIFT ";

constexpr std::string_view TYPE_NAMES =
    "float32 float16 int32 uint8 int64 string bool int16 complex64 int8 float64 complex128 uint64 resource variant "
    "uint32 uint16 int4 bfloat16 ";
constexpr int INT4_TYPE = 17;

// The numbers of the fields that are read.
namespace field {
enum MODEL : uint8_t { VERSION, CODES, GRAPHS, BUFFERS = 4 };
enum CODE : uint8_t { SHORT_CODE, CUSTOM_CODE, LONG_CODE = 3 };
enum BUFFER : uint8_t { DATA, OFFSET, SIZE };
enum GRAPH : uint8_t { TENSORS, GRAPH_INPUTS, GRAPH_OUTPUTS, OPERATIONS };
enum TENSOR : uint8_t {
  SHAPE,
  TYPE,
  BUFFER_INDEX,
  NAME,
  QUANTISATION,
  IS_VARIABLE,
  SPARSITY,
  SIGNATURE,
  EXTERNAL_BUFFER = 10
};
enum PARAMETERS : uint8_t { SCALES = 2, ZERO_POINTS, DETAILS_TYPE, AXIS = 6 };
enum OPERATION : uint8_t { CODE_INDEX, INPUTS, OUTPUTS, OPTIONS_TYPE, OPTIONS, INTERMEDIATES = 8 };
}  // namespace field

// One of a list of words, each of which a space ends.
std::string Word_at(std::string_view words, int64_t position, std::string_view kind) {
  for (int64_t i = 0; i < position && !words.empty(); ++i) words.remove_prefix(words.find(' ') + 1);
  if (position < 0 || words.empty()) return fmt::format("{} {}", kind, position);
  return std::string(words.substr(0, words.find(' ')));
}

template <typename T>
const T& Item_at(const std::vector<T>& items, int64_t index, std::string_view kind) {
  if (index < 0 || index >= std::ssize(items)) Fail("it refers to {} {}, but there are {}", kind, index, items.size());
  return items[static_cast<size_t>(index)];
}

std::string Operator_name(const FLAT_TABLE& code) {
  const int number = std::max<int>(code.Scalar<int8_t>(field::SHORT_CODE), code.Scalar<int32_t>(field::LONG_CODE));
  const std::string name = Word_at(BUILTIN_NAMES, number, "the builtin operator");
  return name == "CUSTOM" ? "the custom operator " + Quote(code.Text(field::CUSTOM_CODE)) : name;
}

BLOB Buffer_data(const BLOB& file, const FLAT_TABLE& buffer) {
  const auto offset = buffer.Scalar<uint64_t>(field::OFFSET);
  const auto size = buffer.Scalar<uint64_t>(field::SIZE);
  if (offset <= 1) return buffer.Bytes(field::DATA);
  if (offset > file.Size() || size > file.Size() - offset) Fail("the file is cut short: a buffer lies past its end");
  return file.Slice(offset, size);
}

TENSOR_RECORD Read_tensor(const FLAT_TABLE& table, const std::vector<BLOB>& buffers) {
  const FLAT_TABLE parameters = table.Table(field::QUANTISATION);
  const std::vector<int32_t> shape = table.List<int32_t>(field::SHAPE);
  const auto buffer = table.Scalar<uint32_t>(field::BUFFER_INDEX);
  return {.name = table.Text(field::NAME),
          .type = table.Scalar<int8_t>(field::TYPE),
          .shape = {shape.begin(), shape.end()},
          .signature = table.List<int32_t>(field::SIGNATURE),
          .data = buffer == 0 && buffers.empty() ? BLOB() : Item_at(buffers, buffer, "buffer"),
          .scales = parameters.List<float>(field::SCALES),
          .zero_points = parameters.List<int64_t>(field::ZERO_POINTS),
          .quantised_axis = parameters.Scalar<int32_t>(field::AXIS),
          .is_variable = table.Scalar<uint8_t>(field::IS_VARIABLE) != 0,
          .unsupported_form = table.Table(field::SPARSITY)                           ? "sparse"
                              : parameters.Scalar<uint8_t>(field::DETAILS_TYPE) != 0 ? "quantised in blocks"
                              : table.Scalar<uint32_t>(field::EXTERNAL_BUFFER) != 0  ? "stored in another file"
                                                                                     : ""};
}

GRAPH_RECORD Read_graph(const FLAT_TABLE& table, const std::vector<TENSOR_RECORD>& tensors,
                        const std::vector<std::string>& codes) {
  const auto listed = [&](const FLAT_TABLE& owner, int list, bool may_be_absent = false) {
    return Mapped(owner.List<int32_t>(list), [&](int32_t index) {
      return may_be_absent && index == -1 ? nullptr : &Item_at(tensors, index, "tensor");
    });
  };
  GRAPH_RECORD graph{listed(table, field::GRAPH_INPUTS), listed(table, field::GRAPH_OUTPUTS), {}};
  for (const FLAT_TABLE& operation : table.Tables(field::OPERATIONS)) {
    Within(
        [&] { return fmt::format("operation {}", graph.operations.size()); },
        [&] {
          graph.operations.push_back({Item_at(codes, operation.Scalar<uint32_t>(field::CODE_INDEX), "operator code"),
                                      listed(operation, field::INPUTS, true), listed(operation, field::OUTPUTS),
                                      listed(operation, field::INTERMEDIATES),
                                      operation.Scalar<uint8_t>(field::OPTIONS_TYPE), operation.Table(field::OPTIONS)});
        });
  }
  return graph;
}

// Compression keeps its tables in the metadata, and leaves buffers that hold only indices.
void Refuse_compression(const FLAT_TABLE& model) {
  constexpr int METADATA = 6;
  for (const FLAT_TABLE& entry : model.Tables(METADATA)) {
    if (entry.Text(0) == "COMPRESSION_METADATA") Fail("its weights are compressed; give the model from before that");
  }
}

// The converter joins the names of fused operations with `;`. Each is a scope, and then an operation of TensorFlow's.
std::vector<std::string> Modules_in(std::string_view names) {
  constexpr size_t MAX_NAMES = 16;
  std::vector<std::string> modules;
  for (size_t at = 0; at < names.size() && modules.size() < MAX_NAMES;) {
    std::string_view name = names.substr(at, names.find(';', at) - at);
    at += name.size() + 1;
    for (const std::string_view reader : {"/resource", "/ReadVariableOp", "/read"}) {
      if (const size_t found = name.rfind(reader);
          found != std::string_view::npos && name.find('/', found + 1) > name.size())
        name = name.substr(0, found);
    }
    const size_t end = name.rfind('/');
    const std::string path = tag::Normal_path(name.substr(0, end == std::string_view::npos ? 0 : end));
    if (path != "/" && std::ranges::count(modules, path) == 0) modules.push_back(path);
  }
  return modules;
}

}  // namespace

DTYPE TENSOR_RECORD::Dtype() const {
  using enum DTYPE;
  static const std::map<int, DTYPE> dtypes = {{0, F32}, {1, F16}, {2, I32},  {3, U8},   {4, I64},       {6, BOOL},
                                              {7, I16}, {9, I8},  {10, F64}, {15, U32}, {INT4_TYPE, I8}};
  if (!dtypes.contains(type) || (type == INT4_TYPE && !Is_constant()))
    Fail("the tensor {} is of {}, which is not supported", Quote(name), Word_at(TYPE_NAMES, type, "type"));
  if (!unsupported_form.empty()) Fail("the tensor {} is {}, which is not supported", Quote(name), unsupported_form);
  return dtypes.at(type);
}

bool TENSOR_RECORD::May_have(const INTS& sizes) const {
  for (size_t i = 0; i < std::min(sizes.size(), shape.size()); ++i) {
    if (sizes[i] != shape[i] && (i >= signature.size() || signature[i] != -1)) return false;
  }
  return sizes.size() == shape.size();
}

HOST_TENSOR TENSOR_RECORD::Contents() const {
  const size_t whole = Byte_size(Dtype(), shape);
  HOST_TENSOR tensor{Dtype(), shape, data};
  if (const size_t needed = type == INT4_TYPE ? (whole + 1) / 2 : whole; data.Size() != needed)
    Fail("the tensor {} has {} bytes, but {} needs {}", Quote(name), data.Size(), tensor.Type_text(), needed);
  if (type != INT4_TYPE) return tensor;
  std::vector<std::byte> levels(whole);
  for (size_t i = 0; i < whole; ++i)
    levels[i] = static_cast<std::byte>(((static_cast<int>(data.Bytes()[i / 2]) >> (i % 2 * 4) & 15) ^ 8) - 8);
  tensor.bytes = BLOB(std::move(levels));
  return tensor;
}

bool MODEL_FILE::Has_identifier(const BLOB& file) { return file.Size() >= 8 && file.Text().substr(4, 4) == "TFL3"; }

MODEL_FILE::MODEL_FILE(const BLOB& file) : size(file.Size()) {
  if (!Has_identifier(file)) Fail("it is not a TensorFlow Lite model: it lacks the identifier TFL3");
  const FLAT_TABLE model = FLAT_TABLE::Root(file);
  if (const auto version = model.Scalar<uint32_t>(field::VERSION); version != 3)
    Fail("its schema has version {}, and airc reads version 3", version);
  Refuse_compression(model);
  const std::vector<std::string> codes = Mapped(model.Tables(field::CODES), Operator_name);
  const auto buffers = Mapped(model.Tables(field::BUFFERS), std::bind_front(Buffer_data, file));
  std::set<std::string> names;
  for (const FLAT_TABLE& graph : model.Tables(field::GRAPHS)) {
    std::vector<TENSOR_RECORD>& own = tensors.emplace_back();
    for (const FLAT_TABLE& table : graph.Tables(field::TENSORS)) {
      const auto describe = [&] { return fmt::format("tensor {}", own.size()); };
      std::string& name = own.emplace_back(Within(describe, [&] { return Read_tensor(table, buffers); })).name;
      if (name.empty()) name = fmt::format("tensor{}", own.size() - 1);
      while (!names.insert(name).second) name += fmt::format("#{}", names.size());
    }
    graphs.push_back(Read_graph(graph, own, codes));
  }
  if (graphs.empty() || graphs[0].outputs.empty()) Fail("the model has no outputs");
}

SOURCE_OP Source_op(const OPERATION_RECORD& operation) {
  SOURCE_OP source{.type = operation.type, .name = operation.outputs.empty() ? "" : operation.outputs[0]->name};
  source.tags = Modules_in(source.name);
  for (const TENSOR_RECORD* input : operation.inputs) {
    if (input == nullptr) continue;
    source.inputs.push_back(input->name);
    // A model's output has lost its name, but its weights have theirs.
    if (source.tags.empty() && input->Is_constant() && input->shape.size() > 1) source.tags = Modules_in(input->name);
  }
  source.outputs = Mapped(operation.outputs, &TENSOR_RECORD::name);
  if (source.tags.empty()) source.tags = {"/"};
  return source;
}

tag::DATA_FLOW Data_flow(const GRAPH_RECORD& graph) {
  SOURCE_TAB sources;
  for (const OPERATION_RECORD& operation : graph.operations) sources.Add(Source_op(operation));
  for (const TENSOR_RECORD* input : graph.inputs) sources.Add({std::string(SOURCE_OP::INPUT), input->name});
  std::set<const TENSOR_RECORD*> stored;
  for (const OPERATION_RECORD& operation : graph.operations) {
    for (const TENSOR_RECORD* input : operation.inputs) {
      if (input != nullptr && input->Is_constant() && stored.insert(input).second)
        sources.Add({std::string(SOURCE_OP::INITIALIZER), input->name});
    }
  }
  return {std::move(sources), Mapped(graph.outputs, &TENSOR_RECORD::name)};
}

}  // namespace air::tflite
