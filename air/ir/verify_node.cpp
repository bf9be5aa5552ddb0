#include "air/ir/verify_node.h"

#include <algorithm>
#include <set>

#include "air/format/ggml.h"
#include "air/ir/field_views.h"
#include "air/ir/launch_kind.h"
#include "air/ir/loop_views.h"
#include "air/ir/tensor_attrs_form.h"
#include "air/ir/views.h"

namespace air {
namespace {

bool Is_value(NODE_PTR node) {
  return (node.Type().Is(TYPE_KIND::SCALAR) || node.Type().Is(TYPE_KIND::VECTOR)) && !node.Is(OPCODE::VAR);
}

// A warp's matrix has the type of a pointer to its elements, but only the opcodes on fragments take it.
bool Is_fragment(NODE_PTR node) { return node.Is(OPCODE::FRAGMENT) || node.Is(OPCODE::READ_FRAGMENT); }

bool Is_scalar(NODE_PTR node, DTYPE dtype) { return node.Type() == node.Glob().Scalar_type(dtype); }
bool Is_tensor(NODE_PTR node) { return node.Type().Is(TYPE_KIND::TENSOR); }
bool Is_pointer(NODE_PTR node) { return node.Type().Is(TYPE_KIND::POINTER) && !Is_fragment(node); }

void Verify_arithmetic(NODE_PTR node) {
  const TYPE_PTR type = node.Operand(0).Type();
  for (const NODE_PTR operand : node.Operands())
    Expect(Is_value(operand) && operand.Type() == type, "the operands' types differ");
  const OPR_PROP family = Is_float(type.Dtype()) ? PROP_FLOAT : type.Dtype() == DTYPE::BOOL ? PROP_BOOL : PROP_INT;
  if (!node.Meta().Has(family) || Is_half(type.Dtype()) || (node.Is(OPCODE::MUL_HIGH) && type.Dtype() != DTYPE::I32))
    Fail("it is not defined on {}", type.Text());
  const bool is_test = node.Meta().Has(PROP_TEST);
  Expect(node.Type() == (is_test ? node.Glob().Vector_type(DTYPE::BOOL, type.Lanes()) : type), "wrong result type");
}

void Verify_fold(NODE_PTR node) {
  const FOLD fold = node.As<FOLD>();
  for (const NODE_PTR value : fold.values) Expect(Is_value(value) && value.Type() == node.Type(), "wrong value type");
  for (const NODE_PTR axis : fold.axes) Expect(axis.Is(OPCODE::AXIS), "it can range only over axes");
  Expect(!Is_half(node.Dtype()) && (Is_float(node.Dtype()) || !node.Is(OPCODE::ATTEND)),
         "it is not defined on this type");
  Expect(!node.Is(OPCODE::DOT) || node.As<DOT_PRODUCT>().bits >= 0, "its bits are negative");
  const size_t range = node.Is(OPCODE::ATTEND) ? node.As<ATTEND>().range.size() : 0;
  Expect(range == 0 || range == 2 || range == 3, "a range is [from, to], or [from, to, run]");
  Expect(!node.Is(OPCODE::RANKED) ||
             (node.Dtype() == DTYPE::I64 && fold.values[0].Is(OPCODE::LOAD) && fold.values[0].As<LOAD>().guard.empty()),
         "its keys are i64, loaded without a guard");
}

void Verify_composite(NODE_PTR node) {
  Expect(node.Type().Bare() == node.Operand(0).Type().Bare() && Is_float(node.Dtype()),
         "it takes and gives one type of float tensor");
  Expect(!node.Ints().empty() || node.Rank() == 0, "it needs `axes`");
  std::set<int64_t> seen;
  for (const int64_t axis : node.Ints()) {
    Expect(axis >= 0 && static_cast<size_t>(axis) < node.Rank() && seen.insert(axis).second,
           "an axis is repeated or out of range");
  }
}

// Its operands are packed levels, scales and perhaps zero points.
bool Repacked_shape_fits(NODE_PTR node) {
  const FORMAT& format = Format_of(node.Type().Encoding());
  if (!format.Has_blocks() ||
      Lossless_encoding(
          {{}, format.real, format.block, format.bits, format.is_signed, format.zero, format.rounds_activations}) !=
          node.Type().Encoding() ||
      node.Rank() != 2 || node.Operand_count() != (format.zero ? 3 : 2) || node.As<ENCODE>().is_transposed ||
      !node.As<ENCODE>().first.empty() || node.Shape()[0] == 0)
    return false;
  const EXPRS grid = {node.Shape()[0], Ceil_div(node.Shape()[1], format.block)};
  const EXPR bytes = node.Operand(0).Type().Elements();
  return bytes % grid[0] == 0 && (bytes / grid[0] * 8 - grid[1] * format.block * format.bits).Is_nonnegative() &&
         std::ranges::all_of(node.Operands(1), [&](NODE_PTR operand) {
           return Is_float(operand.Dtype()) && !operand.Type().Is_encoded() && operand.Shape() == grid;
         });
}

bool Encoded_shape_fits(NODE_PTR node) {
  const auto [source, is_transposed, first] = node.As<ENCODE>();
  if (source == ENCODE::SOURCE::LEVELS) return Repacked_shape_fits(node);
  const FORMAT& format = Format_of(node.Type().Encoding());
  const GGML_BLOCK* blocks = source == ENCODE::SOURCE::GGML ? Ggml_block_of(format) : nullptr;
  if (source == ENCODE::SOURCE::GGML ? blocks == nullptr || is_transposed
                                     : format.Has_blocks() && format.quantise == nullptr)
    return false;
  EXPRS end(node.Shape());
  if (!node.Type().Is_encoded() || (!first.empty() && first.size() != 2) ||
      (node.Rank() == 3 ? end[0] != std::ssize(node.Operands()) : node.Operand_count() != 1))
    return false;
  end.erase(end.begin(), end.end() - 2);
  for (size_t axis = 0; axis < first.size(); ++axis) {
    if (first[axis] < 0) return false;
    end[axis] = end[axis] + first[axis];
  }
  if (is_transposed) std::swap(end[0], end[1]);
  if (blocks != nullptr) {
    if (!first.empty() && first[1] % format.block != 0) return false;
    end[1] = Ceil_div(end[1], format.block) * blocks->bytes;
  }
  // A stack's hundreds of matrices seldom differ in type.
  NODES unlike = node.Operands();
  unlike.erase(std::unique(unlike.begin(), unlike.end(), [](NODE_PTR a, NODE_PTR b) { return a.Type() == b.Type(); }),
               unlike.end());
  return std::ranges::all_of(unlike, [&](NODE_PTR operand) {
    return operand.Rank() == 2 && (blocks != nullptr ? operand.Dtype() == DTYPE::U8 : Is_float(operand.Dtype())) &&
           (operand.Shape()[0] - end[0]).Is_nonnegative() && (operand.Shape()[1] - end[1]).Is_nonnegative();
  });
}

void Verify_exchange(NODE_PTR node, const EXCHANGE& exchange) {
  NODES sent = node.Operands(node.Is(OPCODE::LAUNCH) ? 1 : 0);
  const LAUNCH_KIND kind = Kind_of(node);
  const bool sends_routes = kind == LAUNCH_KIND::SCATTER && !exchange.Is_routed() && node.Dtype() == DTYPE::I32;
  Expect((node.Dtype() == DTYPE::F32 || sends_routes) && node.Type().Is_plain(),
         "only plain f32 tensors are exchanged, and i32 routes scattered");
  if (exchange.Is_routed()) {
    Expect((kind == LAUNCH_KIND::SCATTER || kind == LAUNCH_KIND::GATHER) && node.Rank() == 2,
           "only a Scatter or a Gather of rows is routed");
    Expect(!sent.empty() && sent.back().Dtype() == DTYPE::I32 && sent.back().Type().Is_plain() &&
               sent.back().Rank() == 2 && sent.back().Shape()[0] == node.Shape()[0] &&
               sent.back().Shape()[1].Constant() > 0,
           "its last operand must be plain i32 routes, a fixed number for each row");
    sent.pop_back();
  }
  Expect(kind == LAUNCH_KIND::SCATTER ? sent.size() <= 1 : sent.size() == (kind == LAUNCH_KIND::RECV ? 0U : 1U),
         "an exchange sends one tensor, unless it only receives");
  if (sent.empty()) return;
  EXPRS shape = sent[0].Shape();
  const auto axis = static_cast<size_t>(exchange.axis);
  if (kind == LAUNCH_KIND::ALL_GATHER && axis < shape.size()) shape[axis] = node.Shape()[axis];
  Expect(shape == node.Shape() && sent[0].Dtype() == node.Dtype() && sent[0].Type().Is_plain(),
         "what it sends does not fit its result");
}

void Verify_control(NODE_PTR node) {
  const EXPR dim = node.As<CONTROL>().dim;
  Expect(dim.As_dim() && dim.Is_measured(), "its first field must be a measured dimension");
  Expect(node.Operand_count() <= 1, "it takes at most one operand");
  for (const NODE_PTR operand : node.Operands()) {
    Expect(operand.Type().Elements() == 1 && operand.Dtype() == (node.Is(OPCODE::MEASURE) ? DTYPE::I64 : DTYPE::BOOL),
           "a measure takes one i64, and a repeat one bool");
  }
}

bool Tensor_types_fit(NODE_PTR node) {
  const TYPE_PTR type = node.Type();
  if (node.Is(OPCODE::PARAM) || node.Is(OPCODE::OUTPUT) || node.Is(OPCODE::RESULT)) {
    return node.Sym().Type() == type && (Is_tensor(node) || type.Is(TYPE_KIND::UNRANKED));
  }
  for (const NODE_PTR operand : node.Operands()) {
    Expect(!operand.Type().Is(TYPE_KIND::UNRANKED), "an operand has no rank; give the input's shape with --shape");
    if (!Is_tensor(operand)) return false;
  }
  if (node.Is(OPCODE::WORKSPACE) || node.Meta().category == OPR_CAT::STMT) return type.Is(TYPE_KIND::NONE);
  if (!Is_tensor(node)) return false;
  switch (node.Opcode()) {
    case OPCODE::CONSTANT:
      return node.Glob().Constant(CONST_ID(static_cast<size_t>(node.Int())))._type == type.Bare().Id();
    case OPCODE::ENCODE: return Encoded_shape_fits(node);
    case OPCODE::STATE: {
      const int64_t offset = node.As<STATE>().offset;
      return type.Elements().Constant() && offset >= 0 && offset <= TYPE_PTR::MAX_BYTES &&
             offset % Size_of(type.Dtype()) == 0;
    }
    case OPCODE::MUTABLE:
      return node.Operand_count() == 0 || (node.Operand_count() == 1 && node.Operand(0).Type().Bare() == type.Bare());
    case OPCODE::WEIGHT:
    case OPCODE::TRANSFER: return node.Operand(0).Type().Bare() == type.Bare();
    case OPCODE::LAUNCH: return node.Operand(0).Type() == type;
    case OPCODE::VIEW: return node.Operand(0).Dtype() == type.Dtype();
    default: return true;
  }
}

// Whether it is provable that no two indices are one element.
bool Has_distinct_elements(TYPE_PTR type) {
  if (type.Is_contiguous() || type.Elements() == 0 || Is_dense(type.Shape(), type.Strides())) return true;
  std::vector<std::pair<EXPR, EXPR>> axes;
  for (size_t axis = 0; axis < type.Rank(); ++axis) {
    const EXPR stride = type.Strides()[axis];
    if (type.Shape()[axis] != 1) axes.emplace_back(Max(stride, -stride), type.Shape()[axis]);
  }
  const std::vector<int64_t> sizes(type.Glob().Dims().size(), 64);
  std::stable_sort(axes.begin(), axes.end(),
                   [&](const auto& a, const auto& b) { return a.first.Evaluate(sizes) < b.first.Evaluate(sizes); });
  EXPR reach = type.Glob().Int(1);
  for (const auto& [stride, size] : axes) {
    if (!(stride - reach).Is_nonnegative()) return false;
    reach = reach + stride * (size - 1);
  }
  return true;
}

void Verify_tensor_attrs(NODE_PTR node) {
  const TENSOR_ATTRS& attrs = node.Type().Tensor_attrs();
  const bool is_boundary = node.Is(OPCODE::PARAM) || node.Is(OPCODE::RESULT) || node.Is(OPCODE::OUTPUT);
  const bool is_in_storage = node.Is(OPCODE::VIEW) || node.Is(OPCODE::LAUNCH);
  Expect(node.Type().Is_plain() || is_boundary || is_in_storage,
         "only inputs, outputs and dag views have strides or a storage_offset");
  Expect(!attrs.is_lazy || node.Is(OPCODE::MAP) || is_in_storage, "it needs a buffer, so it cannot have is_lazy");
  const bool has_encoded_operand = node.Operand_count() > 0 && node.Operand(0).Type().Is_encoded();
  if (node.Is(OPCODE::WEIGHT)) {
    Expect(attrs.encoding == node.Operand(0).Type().Encoding(), "its encoding is not its operand's");
  } else {
    Expect(node.Is(OPCODE::ENCODE) == node.Type().Is_encoded(), "only `encode` gives a tensor an encoding");
    Expect(!has_encoded_operand || node.Meta().Has(PROP_BODY) || node.Is(OPCODE::ENCODE),
           "only a body can read an encoded tensor");
  }
  if (node.Is(OPCODE::RESULT) || node.Is(OPCODE::LAUNCH))
    Expect(Has_distinct_elements(node.Type()), "it is written, but its strides may make two elements one");
  if (node.Is(OPCODE::TRANSFER)) Expect(!attrs.device.empty(), "its type names no device to transfer to");
  if (node.Is(OPCODE::TRANSFER) || Kind_of(node) == LAUNCH_KIND::TRANSFER) return;
  std::string device = attrs.device;
  for (const NODE_PTR operand : node.Operands()) device = Common_device(device, operand.Type().Tensor_attrs().device);
}

bool Scalar_types_fit(NODE_PTR node) {
  const TYPE_PTR type = node.Type();
  const NODES in = node.Operands();
  switch (node.Opcode()) {
    case OPCODE::AXIS: return type.Is(TYPE_KIND::INDEX) && type.Bound();
    case OPCODE::LOAD: return Is_tensor(in[0]) && Is_scalar(node, in[0].Dtype()) && node.Exprs().size() == in[0].Rank();
    case OPCODE::YIELD:
      return Is_value(in[0]) &&
             std::ranges::all_of(node.Operands(1), [](NODE_PTR axis) { return axis.Is(OPCODE::AXIS); });
    case OPCODE::PLACE:
      return in[0].Is(OPCODE::LOAD) && in[0].As<LOAD>().guard.empty() && in[0].Type() == type && in[1].Type() == type &&
             node.Int() >= 0;
    case OPCODE::CAPTURE: return Is_tensor(node) || Is_pointer(node);
    case OPCODE::INTEGER:
      return type.Is(TYPE_KIND::SCALAR) && !Is_float(type.Dtype()) &&
             Narrow(type.Dtype(), {.integer = node.Int()}).integer == node.Int();
    case OPCODE::REAL: return Is_scalar(node, DTYPE::F32) || Is_scalar(node, DTYPE::F64);
    case OPCODE::INDEX: return type.Is(TYPE_KIND::INDEX) || Is_scalar(node, DTYPE::I64);
    case OPCODE::WITHIN: return Is_scalar(node, DTYPE::BOOL);
    case OPCODE::CHECK: return type.Is(TYPE_KIND::INDEX) && type.Bound() && Is_scalar(in[0], DTYPE::I64);
    case OPCODE::CAST: return Is_value(node) && Is_value(in[0]) && in[0].Type().Lanes() == type.Lanes();
    case OPCODE::BITCAST:
      return type.Is(TYPE_KIND::SCALAR) && in[0].Type().Is(TYPE_KIND::SCALAR) &&
             Size_of(type.Dtype()) == Size_of(in[0].Dtype()) && Is_float(type.Dtype()) != Is_float(in[0].Dtype()) &&
             Is_unsigned(type.Dtype()) != Is_unsigned(in[0].Dtype());
    default:  // SELECT
      return Is_value(node) && Is_value(in[0]) && in[0].Dtype() == DTYPE::BOOL && in[1].Type() == type &&
             in[2].Type() == type && (in[0].Type().Lanes() == 1 || in[0].Type().Lanes() == type.Lanes());
  }
}

bool Sort_types_fit(NODE_PTR node) {
  const auto has_words = [](NODE_PTR row) { return Is_pointer(row) && row.Dtype() == DTYPE::I64; };
  return std::ranges::all_of(node.Operands(), has_words) && node.As<ROW_SORT>().sizes.size() == node.Operand_count() &&
         node.As<ROW_SORT>().strides.size() == 2;
}

bool Gpu_types_fit(NODE_PTR node) {
  const TYPE_PTR type = node.Type();
  const NODES in = node.Operands();
  const auto has_16_bytes = [](NODE_PTR value) {
    return Is_value(value) && value.Type().Lanes() * Size_of(value.Dtype()) == 16;
  };
  switch (node.Opcode()) {
    case OPCODE::BLOCK: return type.Is(TYPE_KIND::INDEX);
    case OPCODE::SHARED:
      return Is_pointer(node) && node.As<SHARED_ARRAY>().offset >= 0 && node.As<SHARED_ARRAY>().bytes >= 0;
    case OPCODE::SHUFFLE: return type.Is(TYPE_KIND::SCALAR) && Is_value(in[0]) && in[0].Type() == type;
    case OPCODE::ARRIVE: return Is_scalar(node, DTYPE::BOOL);
    case OPCODE::FRAGMENT: return type == node.Glob().Pointer_type(DTYPE::F32);
    case OPCODE::READ_FRAGMENT: return Is_pointer(in[0]) && in[0].Type() == type && Is_half(type.Dtype());
    case OPCODE::MULTIPLY_FRAGMENTS:
      return in[0].Is(OPCODE::FRAGMENT) && in[1].Is(OPCODE::READ_FRAGMENT) && in[2].Is(OPCODE::READ_FRAGMENT) &&
             in[1].Type() == in[2].Type() && !in[1].As<FRAGMENT_ACCESS>().is_right &&
             in[2].As<FRAGMENT_ACCESS>().is_right;
    case OPCODE::WRITE_FRAGMENT: return Is_pointer(in[0]) && in[1].Is(OPCODE::FRAGMENT) && in[0].Type() == in[1].Type();
    case OPCODE::BLAS_PRODUCT:
      return std::ranges::all_of(in, Is_pointer) && node.As<BLAS_CALL>().sizes.size() == 4 &&
             node.As<BLAS_CALL>().left_strides.size() == 3 && node.As<BLAS_CALL>().right_strides.size() == 3;
    case OPCODE::COPY_ASYNC: {
      const int64_t count = node.As<ASYNC_COPY>().count;
      const auto has_bytes = [&](int64_t bytes) { return count == bytes / Size_of(in[0].Dtype()) && count > 0; };
      return in[0].Is(OPCODE::SHARED) && Is_pointer(in[1]) && in[0].Type() == in[1].Type() &&
             (has_bytes(4) || has_bytes(8) || has_bytes(16));
    }
    case OPCODE::WAIT_COPIES: return node.Int() >= 0;
    case OPCODE::LOAD_MATRICES:
      return in[0].Is(OPCODE::SHARED) && in[0].Dtype() == type.Dtype() && has_16_bytes(node) &&
             (!node.As<MATRIX_LOAD>().is_transposed || Is_half(type.Dtype()));
    case OPCODE::MULTIPLY_IN_WARP:
      return Is_value(in[0]) && in[0].Type() == type && type.Lanes() == 8 && Size_of(type.Dtype()) == 4 &&
             has_16_bytes(in[1]) && has_16_bytes(in[2]);
    case OPCODE::SORT_IN_BLOCK: return Sort_types_fit(node);
    default: return node.Is(OPCODE::BARRIER) || node.Is(OPCODE::COMMIT_COPIES);
  }
}

bool Tile_types_fit(NODE_PTR node) {
  const auto is_register = [](int64_t tile) { return tile >= 0 && tile < TILE_ACCESS::REGISTERS; };
  switch (node.Opcode()) {
    case OPCODE::CLAIM_TILES:
    case OPCODE::RELEASE_TILES: return true;
    case OPCODE::ZERO_TILE: return is_register(node.Int());
    case OPCODE::LOAD_TILE:
    case OPCODE::STORE_TILE:
      return Is_pointer(node.Operand(0)) && Size_of(node.Operand(0).Dtype()) == Size_of(DTYPE::I32) &&
             is_register(node.As<TILE_ACCESS>().tile);
    case OPCODE::MULTIPLY_TILES: {
      const TILE_STEP step = node.As<TILE_STEP>();
      const std::set tiles = {step.sums, step.left, step.right};
      return tiles.size() == 3 && std::ranges::all_of(tiles, is_register);
    }
    default: return Gpu_types_fit(node);
  }
}

bool Loop_types_fit(NODE_PTR node) {
  const TYPE_PTR type = node.Type();
  const NODES in = node.Operands();
  const auto is_element = [&](NODE_PTR operand) { return Is_scalar(operand, type.Dtype()); };
  const auto is_vector = [&](NODE_PTR value, DTYPE dtype) {
    return type.Is(TYPE_KIND::VECTOR) && value.Type() == node.Glob().Vector_type(dtype, type.Lanes());
  };
  const bool has_words = is_vector(node, DTYPE::I32) || is_vector(node, DTYPE::F32);
  const auto mask_fits = [&](TYPE_PTR moved) { return Active_lanes(node).size() <= (moved.Lanes() > 1 ? 1U : 0U); };
  switch (node.Opcode()) {
    case OPCODE::THREAD:
    case OPCODE::THREADS:
    case OPCODE::FOR: return type.Is(TYPE_KIND::INDEX);
    case OPCODE::SCRATCH: return Is_pointer(node);
    case OPCODE::IF: return Is_scalar(in[0], DTYPE::BOOL);
    case OPCODE::END:
    case OPCODE::VACATE: return true;
    case OPCODE::VAR: return Is_value(in[0]) && in[0].Type() == type;
    case OPCODE::GET: return in[0].Is(OPCODE::VAR) && in[0].Type() == type;
    case OPCODE::SET: return in[0].Is(OPCODE::VAR) && in[0].Type() == in[1].Type();
    case OPCODE::ADVANCE: return Is_pointer(node) && Is_pointer(in[0]);
    case OPCODE::READ:
      return Is_pointer(in[0]) && Is_value(node) && mask_fits(type) &&
             (type.Dtype() == in[0].Dtype() ||
              (type.Lanes() > 1 && Is_half(in[0].Dtype()) && type.Dtype() == DTYPE::F32));
    case OPCODE::ADD_QUADS:
    case OPCODE::MULTIPLY_ADD:
      return has_words && in[0].Type() == type && Is_pointer(in[1]) && is_vector(in[2], DTYPE::I32);
    case OPCODE::LOOK_UP:
      return Is_value(node) && type.Dtype() == DTYPE::I32 && in[0].Type() == type && node.Ints().size() == 16;
    case OPCODE::PAIR:
      return is_vector(node, DTYPE::I32) && is_vector(in[0], DTYPE::F32) && is_vector(in[1], DTYPE::F32);
    case OPCODE::PERMUTE:
      return has_words && in[0].Type() == type && in[1].Type() == type && std::ssize(node.Ints()) == type.Lanes() &&
             std::ranges::all_of(node.Ints(), [&](int64_t lane) { return lane >= 0 && lane / 2 < type.Lanes(); });
    case OPCODE::MULTIPLY_ROWS:
    case OPCODE::ROUND_BLOCK: return std::ranges::all_of(in, Is_pointer);
    case OPCODE::SORT_ROW: return Sort_types_fit(node);
    case OPCODE::MULTIPLY_BLOCK:
      return std::ranges::all_of(in, Is_pointer) && (node.Str() == "q8" || node.Str() == "q4");
    case OPCODE::WRITE:
      return Is_pointer(in[0]) && Is_value(in[1]) && in[0].Dtype() == in[1].Dtype() && mask_fits(in[1].Type());
    case OPCODE::PREFETCH: {
      const auto [streams, bytes] = node.As<PREFETCH_STREAMS>();
      return Is_pointer(in[0]) && (streams == 0 || (streams > 0 && bytes >= 64 && std::max(streams, bytes) <= 1 << 20));
    }
    case OPCODE::SPLAT: return type.Is(TYPE_KIND::VECTOR) && is_element(in[0]);
    case OPCODE::PACK:
      return type.Is(TYPE_KIND::VECTOR) && std::ssize(in) == type.Lanes() && std::ranges::all_of(in, is_element);
    case OPCODE::LANE: return Is_scalar(node, in[0].Dtype()) && node.Int() >= 0 && node.Int() < in[0].Type().Lanes();
    case OPCODE::LANE_SUM:
    case OPCODE::LANE_MAX:
    case OPCODE::LANE_MIN: return in[0].Type().Is(TYPE_KIND::VECTOR) && Is_scalar(node, in[0].Dtype());
    default: return Tile_types_fit(node);
  }
}

}  // namespace

void Verify_node(NODE_PTR node) {
  const META_INFO& meta = node.Meta();
  if (meta.is_variadic ? node.Operand_count() < meta.operands : node.Operand_count() != meta.operands) {
    Fail("it takes {}{} operands, not {}", meta.is_variadic ? "at least " : "", meta.operands, node.Operand_count());
  }
  for (const NODE_PTR input : node.Inputs()) Expect(input.Id() < node.Id(), "it uses a later node");
  for (const EXPR expr : node.All_exprs()) {
    for (const NODE_ID var : expr.Vars())
      Expect(node.Sibling(var).Type().Is(TYPE_KIND::INDEX), "an expression names a value that is no index");
  }
  if (meta.Is_arithmetic()) return Verify_arithmetic(node);
  if (meta.Has(PROP_FOLD)) return Verify_fold(node);
  const bool is_graph = meta.domain == OPR_DOMAIN::TENSOR || meta.domain == OPR_DOMAIN::DAG;
  const auto types_fit = is_graph                          ? Tensor_types_fit
                         : meta.domain == OPR_DOMAIN::LOOP ? Loop_types_fit
                                                           : Scalar_types_fit;
  Expect(types_fit(node), "the types of its operands and its result do not fit");
  if (is_graph) Verify_tensor_attrs(node);
  if (Is_control(node)) Verify_control(node);
  if (const auto exchange = EXCHANGE::Of(node)) Verify_exchange(node, *exchange);
  if (node.Is(OPCODE::SOFTMAX) || node.Is(OPCODE::LAYER_NORM)) Verify_composite(node);
}

}  // namespace air
