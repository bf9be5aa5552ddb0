#include <algorithm>
#include <map>

#include "air/base/diagnostic.h"
#include "air/base/lists.h"
#include "air/base/text.h"
#include "air/dag/dag.h"
#include "air/ir/field_views.h"
#include "air/ir/launch_kind.h"
#include "air/ir/rewrite.h"
#include "air/ir/verify.h"
#include "air/memory/updated_inputs.h"
#include "air/tensor/body.h"
#include "air/tensor/builder.h"
#include "air/tensor/infer.h"

namespace air::dag {
namespace {

LAUNCH_KIND Choose_kind(NODE_PTR node) {
  using enum LAUNCH_KIND;
  const std::vector<std::string> roles = Roles(node);
  const auto first_of = [&](std::initializer_list<LAUNCH_KIND> kinds, LAUNCH_KIND otherwise) {
    const auto found = std::ranges::find_first_of(roles, kinds, {}, Kind_named);
    return found == roles.end() ? otherwise : Kind_named(*found);
  };
  switch (node.Opcode()) {
    case OPCODE::TRANSFER: return TRANSFER;
    case OPCODE::EXCHANGE: return Kind_of(node);
    case OPCODE::ATTENTION: return ATTENTION;
    case OPCODE::SORT: return REDUCE;
    case OPCODE::CONTRACT: return first_of({CONV, LM_HEAD, EXPERT_FFN}, LINEAR);
    case OPCODE::REDUCE: return first_of({SOFTMAX, NORM}, REDUCE);
    case OPCODE::MAP:
      if (!node.Func().Nodes(OPCODE::CHECK).empty() && Is_float(node.Dtype())) return EMBEDDING;
      return first_of({ACTIVATION}, ELEMENTWISE);
    default: return ELEMENTWISE;
  }
}

bool Is_lazy(NODE_PTR node) { return node.Type().Tensor_attrs().is_lazy; }

bool Is_launched(NODE_PTR node) { return node.Meta().Has(PROP_BODY) || node.Is(OPCODE::TRANSFER) || Is_exchange(node); }

bool Is_in_state(NODE_PTR value) { return value.Is(OPCODE::STATE) || Kind_of(value) == LAUNCH_KIND::KV_WRITE; }

class DAG_BUILDER {
 public:
  explicit DAG_BUILDER(const FUNC_SCOPE& func) : _is_constant(Constant_nodes(func)), _repeats(func) {
    for (const NODE_PTR node : func.Nodes()) {
      for (const NODE_PTR operand : node.Operands()) ++_uses[operand.Id()];
      if (node.Is(OPCODE::SCATTER)) _is_overwritten[Scatter_base(node.Func(), node.Operands()).Id()] = true;
    }
    for (const NODE_PTR result : func.Nodes(OPCODE::RESULT)) {
      NODE_PTR writer = Viewed_in_place(result);
      if (!writer || !Can_write_output(writer)) writer = result.Operand(0);
      const NODE_PTR base = Scattered_into(result);
      if (!base && !Can_write_output(writer)) continue;
      const NODE_PTR first = !base ? writer : Has_spare_operand(base) ? base.Operand(0) : base;
      _result[first.Id()] = result;
      if (base) _result[base.Id()] = result;
      _writer[result.Id()] = writer;
    }
  }

  std::optional<NODE_PTR> Replace(const MATCH& match, BUILDER& build) {
    const NODE_PTR node = match.Node();
    // Each shard has a weights file of its own.
    if (node.Is(OPCODE::BEGIN_PHASE)) _file = &_files[node.As<PHASE_START>().First_shard()];
    if (Is_control(node) && node.Operand_count() == 1)
      return build.Copy(node, {Input(match, build, node.Operand(0))}, {});
    if (node.Is(OPCODE::MUTABLE)) return Mutable(match, build);
    const bool is_marker = node.Meta().category == OPR_CAT::STMT && !node.Is(OPCODE::RESULT);
    if (node.Meta().category == OPR_CAT::DECL || is_marker || _is_constant[node.Id()]) return std::nullopt;
    if (Is_lazy(node)) return View(match, build);
    if (Is_launched(node)) return Launch(match, build, _result[node.Id()]);
    if (!node.Is(OPCODE::RESULT)) Fail("a `{}` node cannot be launched; decompose first", node.Meta().name);
    // A result that is an input, a constant or another result needs a copy of its own.
    const NODE_PTR writer = _writer[node.Id()];
    return build.Copy(node, {writer ? match.Image(writer) : Launch(match, build, node)}, {});
  }

 private:
  bool Can_write_output(NODE_PTR node) const {
    return Is_launched(node) && !_is_constant[node.Id()] && !Is_lazy(node) && !_result[node.Id()] &&
           !node.Is(OPCODE::SCATTER);
  }

  // The mutable that scatters make the result, if it can lie in the output.
  NODE_PTR Scattered_into(NODE_PTR result) const {
    NODE_PTR base = result.Operand(0);
    if (!base.Is(OPCODE::SCATTER) || _is_overwritten[base.Id()]) return {};
    while (base.Is(OPCODE::SCATTER)) base = Scatter_base(base.Func(), base.Operands());
    const bool fits =
        base.Is(OPCODE::MUTABLE) && !_result[base.Id()] && (base.Operand_count() == 0 || !_repeats.Around(base));
    return fits && base.Type().Storage_type() == result.Type().Storage_type() ? base : NODE_PTR();
  }

  // A buffer that nothing else needs is as good as a copy of it.
  bool Has_spare_operand(NODE_PTR node) const {
    if (node.Operand_count() == 0) return false;
    const NODE_PTR initial = node.Operand(0);
    return Is_launched(initial) && !_is_constant[initial.Id()] && !Is_lazy(initial) && !initial.Is(OPCODE::SCATTER) &&
           _uses[initial.Id()] == 1 && initial.Type() == node.Type() &&
           _repeats.Around(initial) == _repeats.Around(node);
  }

  NODE_PTR Mutable(const MATCH& match, BUILDER& build) {
    const NODE_PTR node = match.Node();
    if (node.Operand_count() == 0) return Storage(build, node, _result[node.Id()]);
    const NODE_PTR initial = node.Operand(0);
    if (_is_constant[initial.Id()] && !_is_overwritten[node.Id()]) return Input(match, build, initial);
    return Has_spare_operand(node) ? match.Image(initial) : Launch(match, build, _result[node.Id()]);
  }

  // The input that a node only copies, and perhaps pads at its end, if nothing else reads that.
  NODE_PTR Sole_copy_of(NODE_PTR node) const {
    const NODE_PTR input = node.Operand_count() == 1 ? node.Operand(0) : NODE_PTR();
    if (!input || !input.Is(OPCODE::PARAM) || _uses[input.Id()] != 1 || !input.Type().Is_plain() ||
        !node.Type().Is_plain() || input.Rank() != node.Rank() || !input.Type().Tensor_attrs().device.empty())
      return {};
    if (node.Is(OPCODE::MUTABLE)) return input;
    if (!node.Is(OPCODE::MAP) || !node.Func().Last().Operand(0).Is(OPCODE::LOAD)) return {};
    const BODY body(node.Func());
    const LOAD load = body.Value().As<LOAD>();
    const bool is_in_place = load.index == Mapped(body.Axes(), &NODE_PTR::Var);
    return is_in_place && load.guard == Inside(load.index, input.Shape()) ? input : NODE_PTR();
  }

  // The tensor that a result is a view of, if that tensor's row-major bytes are just what the output should hold.
  static NODE_PTR Viewed_in_place(NODE_PTR result) {
    const NODE_PTR value = result.Operand(0);
    if (!value.Is(OPCODE::MAP) || value.Operand_count() != 1 ||
        value.Operand(0).Type().Elements() != value.Type().Elements())
      return {};
    const auto type = Strided_type(BODY(value.Func()));
    return type == result.Type().Storage_type() && result.Type().Storage_elements() == value.Type().Elements()
               ? value.Operand(0)
               : NODE_PTR();
  }

  // The node's body over the dag's values, whose strides it must know. Without a body, a copy of its operand.
  BODY_BUILDER::CLOSURE Kernel(const MATCH& match, BUILDER& build) {
    const NODE_PTR node = match.Node();
    // What is computed from nothing, such as zeros, takes no room among the weights for a copy to read.
    const NODE_PTR copied = node.Is(OPCODE::MUTABLE) || node.Is(OPCODE::RESULT) ? node.Operand(0) : NODE_PTR();
    if (copied && copied.Is(OPCODE::MAP) && copied.Operand_count() == 0 && _is_constant[copied.Id()] &&
        BODY(copied.Func()).Free(copied.Func().Last().Operand(0)) == 0)
      return {&copied.Func(), {}};
    NODES inputs;
    bool is_unchanged = node.Meta().Has(PROP_BODY);
    for (const NODE_PTR operand : node.Operands()) {
      inputs.push_back(Input(match, build, operand));
      is_unchanged = is_unchanged && inputs.back().Type().Storage_type() == operand.Type().Storage_type();
    }
    if (is_unchanged) return {&node.Func(), inputs};

    FUNC_SCOPE kernel(build.Glob());
    BODY_BUILDER body(kernel);
    const AXES axes = body.New_axes(node.Shape());
    // An exchange's kernel is never run. It only tells the planner what is read, and what may be overwritten.
    if (const auto exchange = EXCHANGE::Of(node); exchange && exchange->Is_routed()) {
      const SCALAR zero = Literal(body, node.Dtype(), 0);
      const SCALAR sent = inputs.size() == 1 ? zero : body.Load(inputs[0], axes.index);
      const SCALAR route = body.Load(inputs.back(), {axes.index[0], build.Glob().Int(0)});
      return body.Finish(sent + Cast(route, node.Dtype()), axes);
    }
    if (inputs.empty() && !node.Meta().Has(PROP_BODY)) return body.Finish(Literal(body, node.Dtype(), 0), axes);
    if (!node.Meta().Has(PROP_BODY))
      return body.Finish(body.Load(inputs[0], axes.index, Inside(axes.index, inputs[0].Shape())), axes);
    const auto load = [&](NODE_PTR operand, const EXPRS& index, const EXPRS& guard) {
      return body.Load(Input(match, build, operand), index, guard);
    };
    return body.Finish(SPLICE(body, node, load).Element(axes.index), axes);
  }

  NODE_PTR View(const MATCH& match, BUILDER& build) {
    const NODE_PTR node = match.Node();
    const auto closure = Kernel(match, build);
    const auto strided = Strided_type(BODY(*closure.body));
    if (!strided)
      Fail("{} has is_lazy, but it is not a strided view, and fusion could not inline it", Quote(node.Tensor_name()));
    TENSOR_ATTRS attrs = node.Type().Tensor_attrs();
    attrs.strides = strided->Tensor_attrs().strides;
    attrs.storage_offset = strided->Tensor_attrs().storage_offset;
    return build.Make(OPCODE::VIEW, node.Type().With(attrs), closure.operands);
  }

  static NODE_PTR Storage(BUILDER& build, NODE_PTR node, NODE_PTR result) {
    return result ? build.Make(OPCODE::OUTPUT, result.Type(), {}, build.Fields().Sym(result.Sym()))
                  : build.Make(OPCODE::ALLOC, node.Type());
  }

  // `result` is the old result whose output it writes, if any.
  NODE_PTR Launch(const MATCH& match, BUILDER& build, NODE_PTR result) {
    const NODE_PTR node = match.Node();
    const auto closure = Kernel(match, build);
    NODE_PTR destination = Scatter_base(*closure.body, closure.operands);
    if (!destination) destination = Storage(build, node, result);
    const bool is_scattered_into = result && result != node && result.Operand(0).Is(OPCODE::SCATTER);
    if (const NODE_PTR input = is_scattered_into ? Sole_copy_of(node) : NODE_PTR())
      destination.Sym().Set_attr(UPDATES_KEY, input.Sym().Name());
    if (result && result != node && result.Operand(0) != node && !is_scattered_into)
      destination = build.Make(OPCODE::VIEW, node.Type(), {destination});
    GLOB_SCOPE& glob = build.Glob();
    SCHEDULE schedule{"naive", {}, glob.Int(0), glob.Int(1)};
    if (const auto exchange = EXCHANGE::Of(node))
      std::tie(schedule.family, schedule.tile) = std::pair(EXCHANGE::FAMILY, exchange->Link());
    LAUNCH_KIND kind = Choose_kind(node);
    if (node.Is(OPCODE::SCATTER)) kind = Is_in_state(destination) ? LAUNCH_KIND::KV_WRITE : LAUNCH_KIND::ASSIGN;
    return build.Launch({destination, closure.operands, closure.body, std::string(Name_of(kind)), schedule});
  }

  NODE_PTR Input(const MATCH& match, BUILDER& build, NODE_PTR operand) {
    const NODE_PTR image = match.Image(operand);
    if (!_is_constant[operand.Id()]) return image;
    if (!_file->weights[image.Id()]) {
      TENSOR_ATTRS attrs = image.Type().Tensor_attrs();
      attrs.is_lazy = false;
      _file->weights[image.Id()] =
          build.Make(OPCODE::WEIGHT, image.Type().With(attrs), {image}, build.Fields().Int(_file->bytes));
      _file->bytes += Round_up(image.Type().Bytes(), ALIGNMENT).Evaluate({});
    }
    return _file->weights[image.Id()];
  }

  ID_MAP<NODE_ID, bool> _is_constant;
  REPEATS _repeats;
  ID_MAP<NODE_ID, int> _uses;
  ID_MAP<NODE_ID, bool> _is_overwritten;  // By a scatter.
  ID_MAP<NODE_ID, NODE_PTR> _result;      // For a node that writes an output, the result; and the reverse.
  ID_MAP<NODE_ID, NODE_PTR> _writer;
  struct WEIGHTS_FILE {
    ID_MAP<NODE_ID, NODE_PTR> weights;
    int64_t bytes = 0;
  };
  std::map<int64_t, WEIGHTS_FILE> _files;
  WEIGHTS_FILE* _file = &_files[0];
};

// An operation that only constants still name is done while the weights are written. One that only views and results
// name moves no data.
void Record_unlaunched(const FUNC_SCOPE& dag) {
  const auto is_constant = Constant_nodes(dag);
  std::vector<ORIGIN_ID> launched;
  std::vector<ORIGIN_ID> constant;
  std::vector<ORIGIN_ID> viewed;
  for (const NODE_PTR node : dag.Nodes()) {
    if (node.Is(OPCODE::LAUNCH)) launched.push_back(node.Origin());
    if (is_constant[node.Id()]) constant.push_back(node.Origin());
    if (node.Is(OPCODE::VIEW) || node.Is(OPCODE::RESULT) || node.Is(OPCODE::KEEP) || Is_control(node))
      viewed.push_back(node.Origin());
  }
  SOURCE_TAB& sources = dag.Glob().Sources();
  const std::vector<SOURCE_ID> running = sources.Flatten(launched);
  for (const auto& [origins, reason] : {std::pair{&viewed, REMOVAL::IDENTITY}, {&constant, REMOVAL::FOLDED}}) {
    for (const SOURCE_ID source : sources.Flatten(*origins)) {
      if (sources[source].Is_operation() && !std::binary_search(running.begin(), running.end(), source))
        sources.Record_removal(source, reason);
    }
  }
}

// Fails if what is computed from constants is far larger or dearer than what the model stores, before any of it is.
void Check_constant_limits(const FUNC_SCOPE& func) {
  constexpr double GIB = 1 << 30;
  const auto number = [](EXPR size) { return static_cast<double>(size.Range().max); };
  double stored = 0;
  for (const NODE_PTR node : func.Nodes(OPCODE::CONSTANT)) stored += number(node.Type().Bytes());
  // Weights of two bits become floats and are then packed. Merging a low-rank adapter is a product of that depth.
  double bytes_left = 2 * GIB + 64 * stored;
  double work_left = 16 * GIB + 4096 * stored;
  const auto is_constant = Constant_nodes(func);
  const auto is_live = func.Live_nodes();
  for (const NODE_PTR node : func.Nodes()) {
    if (!is_constant[node.Id()] || !is_live[node.Id()] || !node.Meta().Has(PROP_BODY)) continue;
    bytes_left -= number(node.Type().Bytes());
    work_left -= number(BODY(node.Func()).Work());
    if (bytes_left >= 0 && work_left >= 0) continue;
    Fail("{}, a {} that is computed from constants, takes the model past the limit of {}", Quote(node.Tensor_name()),
         node.Type().Text(),
         bytes_left < 0 ? "2 GiB, and 64 bytes for each that it stores"
                        : "2^34 operations, and 4096 for each byte that it stores");
  }
}

}  // namespace

std::vector<std::string> Roles(NODE_PTR node) {
  std::vector<std::string> roles;
  for (const ATTR_PTR attr : node.Attrs().Oldest_first()) {
    if (attr.Key().View() == KIND_KEY) roles.emplace_back(attr.Val().View());
  }
  return roles;
}

FUNC_SCOPE Build_dag(const FUNC_SCOPE& func) {
  Check_constant_limits(func);
  if (func.Nodes(OPCODE::RESULT).empty()) Fail("the function has no results");
  DAG_BUILDER builder(func);
  FUNC_SCOPE dag =
      Rewrite_with(func, [&](const MATCH& match, BUILDER& build) { return builder.Replace(match, build); });
  Record_unlaunched(dag);
  return dag;
}

}  // namespace air::dag
