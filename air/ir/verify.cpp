#include "air/ir/verify.h"

#include <algorithm>
#include <map>
#include <set>

#include "air/base/text.h"
#include "air/ir/field_views.h"
#include "air/ir/launch_kind.h"
#include "air/ir/legality.h"
#include "air/ir/rewrite.h"
#include "air/ir/section.h"
#include "air/ir/verify_node.h"

namespace air {
namespace {

bool Is_body(const FUNC_SCOPE& func) { return func.Size() > 0 && func.Last().Is(OPCODE::YIELD); }

bool Is_narrow(NODE_PTR node) { return node.Type().Is(TYPE_KIND::INDEX) && node.Dtype() == DTYPE::I32; }

template <typename CHECK>
void Check_each(const FUNC_SCOPE& func, const CHECK& check) {
  for (const NODE_PTR node : func.Nodes()) {
    try {
      Verify_node(node);
      check(node);
    } catch (const INVALID_NODE&) {
      throw;
    } catch (const DIAGNOSTIC& error) {
      throw INVALID_NODE(fmt::format("%{} ({}): {}", node.Id().Value(), node.Meta().name, error.what()), func.Id(),
                         node.Id());
    }
  }
}

// A `place` or a `ranked` says how the whole body runs.
void Verify_whole_value(NODE_PTR value, NODE_PTR user) {
  if (!user.Is(OPCODE::YIELD)) Fail("only a yield can take a `{}`", value.Meta().name);
  const NODES axes = user.Operands(1);
  if (value.Is(OPCODE::PLACE)) return Expect(value.As<PLACE>().serial <= axes.size(), "it has too few axes");
  Expect(!axes.empty() && value.Expr() == axes.back().Var() &&
             (value.Operand(1).Type().Bound() - axes.back().Type().Bound()).Is_nonnegative(),
         "a rank is the last axis, which is no longer than the keys'");
}

void Verify_body(const FUNC_SCOPE& body) {
  if (body.Size() > MAX_BODY_NODES) Fail("a body has more than {} nodes", MAX_BODY_NODES);
  ID_MAP<NODE_ID, uint64_t> free_axes;
  ID_MAP<NODE_ID, bool> is_bound;
  size_t axes = 0;
  Check_each(body, [&](NODE_PTR node) {
    const OPR_DOMAIN domain = node.Meta().domain;
    Expect((domain == OPR_DOMAIN::BODY || domain == OPR_DOMAIN::SCALAR) && node.Type().Lanes() == 1 && !Is_narrow(node),
           "it cannot stand in a body");
    Expect(node.Is(OPCODE::YIELD) == (node == body.Last()), "a body has one yield, at its end");
    for (const NODE_PTR operand : node.Operands()) {
      if (operand.Is(OPCODE::PLACE) || operand.Is(OPCODE::RANKED)) Verify_whole_value(operand, node);
    }
    uint64_t free = 0;
    if (node.Is(OPCODE::AXIS)) {
      if (axes == MAX_BODY_AXES) Fail("a body has more than {} axes", MAX_BODY_AXES);
      free = uint64_t{1} << axes++;
    }
    for (const NODE_PTR input : node.Inputs()) free |= free_axes[input.Id()];
    if (node.Meta().Has(PROP_FOLD) || node.Is(OPCODE::YIELD)) {
      for (const NODE_PTR axis : node.As<FOLD>().axes) {
        Expect(!std::exchange(is_bound[axis.Id()], true), "an axis is bound twice");
        free &= ~free_axes[axis.Id()];
      }
    }
    free_axes[node.Id()] = free;
  });
  Expect(free_axes[body.Last().Id()] == 0, "an axis is used outside the fold that binds it");
  for (const NODE_PTR axis : body.Nodes(OPCODE::AXIS)) Expect(is_bound[axis.Id()], "nothing binds an axis");
}

void Verify_loops(const FUNC_SCOPE& func) {
  // A block is named by the node that opens it; the function's own block by the unset ID.
  std::vector<NODE_ID> open;
  ID_MAP<NODE_ID, NODE_ID> block_of;
  ID_MAP<NODE_ID, bool> is_closed;
  Check_each(func, [&](NODE_PTR node) {
    const OPR_DOMAIN domain = node.Meta().domain;
    Expect(domain == OPR_DOMAIN::LOOP || domain == OPR_DOMAIN::SCALAR, "it cannot stand in a loop function");
    Expect(!Is_narrow(node) || May_be_narrow(node), "it may not fit 32 bits");
    for (const NODE_PTR input : node.Inputs()) {
      const NODE_ID block = block_of[input.Id()];
      Expect(!block || !is_closed[block], "it uses a value of a closed block");
    }
    if (node.Is(OPCODE::FOR) || node.Is(OPCODE::IF)) open.push_back(node.Id());
    if (!open.empty()) block_of[node.Id()] = open.back();
    if (node.Is(OPCODE::END)) {
      Expect(!open.empty(), "no block is open");
      is_closed[open.back()] = true;
      open.pop_back();
    }
  });
  Expect(open.empty(), "a block is not closed");
}

// `result` has the type of what the function computes.
void Verify_call(const FUNC_SCOPE& callee, NODE_PTR result, NODES operands) {
  GLOB_SCOPE& glob = callee.Glob();
  if (Is_body(callee)) {
    Expect(result.Type().Bare() == Yielded_type(callee), "its type is not its body's");
  } else {
    operands.insert(operands.begin(), result);
  }
  const NODES captures = callee.Nodes(OPCODE::CAPTURE);
  Expect(captures.size() == operands.size(), "it does not have an operand for each capture");
  for (size_t i = 0; i < captures.size(); ++i) {
    const TYPE_PTR passed =
        Is_body(callee) ? operands[i].Type().Storage_type() : glob.Pointer_type(operands[i].Type().Storage_dtype());
    if (captures[i].Type() != passed)
      Fail("it passes {} for a capture of {}", passed.Text(), captures[i].Type().Text());
  }
}

bool Is_writable(NODE_PTR storage) {
  return storage.Is(OPCODE::ALLOC) || storage.Is(OPCODE::BUFFER) || storage.Is(OPCODE::OUTPUT) ||
         storage.Is(OPCODE::STATE);
}

void Verify_launch(NODE_PTR node, LEVEL level, const ID_MAP<NODE_ID, NODE_PTR>& storages) {
  const LAUNCH launch = node.As<LAUNCH>();
  Expect(Is_writable(storages[node.Id()]), "its first operand must lie in an alloc, a buffer, a state or an output");
  for (const NODE_PTR input : launch.inputs) {
    Expect(input.Is(OPCODE::LAUNCH) || input.Is(OPCODE::VIEW) || input.Is(OPCODE::PARAM) || input.Is(OPCODE::WEIGHT) ||
               input.Is(OPCODE::STATE) || (input == launch.destination && Kind_of(node) == LAUNCH_KIND::ASSIGN),
           "it can read only launches, views, params, states and weights");
  }
  if (Kind_of(node) == LAUNCH_KIND::TRANSFER) {
    Expect(launch.inputs.size() == 1 && launch.inputs[0].Type().Bare() == node.Type().Bare(),
           "a transfer copies one tensor");
  }
  Expect(Is_body(*launch.kernel) == (level == LEVEL::DAG), "some kernels are bodies and some are loops");
  Expect(launch.offsets.empty() || (level == LEVEL::LOOP && launch.offsets.size() == node.Operand_count() &&
                                    !Is_exchange(node) && Kind_of(node) != LAUNCH_KIND::TRANSFER),
         "only the launch of a loop function has offsets, and then one for each operand");
  Expect(level == LEVEL::LOOP || (launch.guard.empty() && !launch.is_single), "only the loop level has conditions");
  Verify_call(*launch.kernel, node, launch.inputs);
  const NODE_PTR base = Scatter_base(*launch.kernel, launch.inputs);
  Expect(!base || base == launch.destination, "a scatter's destination must be what it scatters into");
}

void Verify_view(NODE_PTR view, NODE_PTR storage) {
  Expect(Is_writable(storage) || storage.Is(OPCODE::PARAM) || storage.Is(OPCODE::WEIGHT), "its operand has no storage");
  if (!Fits_storage(view.Type(), storage.Type())) Fail("it reaches past its storage, a {}", storage.Type().Text());
}

void Verify_result(NODE_PTR result, LEVEL level, NODE_PTR storage) {
  const NODE_PTR value = result.Operand(0);
  if (level == LEVEL::TENSOR)
    return Expect(value.Type().Bare() == result.Type().Bare(), "its operand has another type");
  Expect(value != storage && storage.Is(OPCODE::OUTPUT) && storage.Sym().Id() == result.Sym().Id(),
         "a result must be a launch into its own output");
}

void Verify_graph(const FUNC_SCOPE& entry) {
  const LEVEL level = Level_of(entry);
  const auto storages = Storages(entry);
  ID_MAP<FUNC_ID, bool> is_checked;
  Check_each(entry, [&](NODE_PTR node) {
    const OPR_DOMAIN domain = node.Meta().domain;
    const bool is_dag = domain == OPR_DOMAIN::DAG || (node.Is(OPCODE::INDEX) && node.Type().Is(TYPE_KIND::INDEX));
    Expect(domain == OPR_DOMAIN::TENSOR || (is_dag && level != LEVEL::TENSOR), "it cannot stand in this function");
    const bool is_for_host = domain == OPR_DOMAIN::DAG && node.Meta().category == OPR_CAT::STMT;
    Expect(!Is_narrow(node) && (!is_for_host || level == LEVEL::LOOP), "it cannot stand in this function");
    Expect(!node.Meta().Has(PROP_ATTR) || node.Origin(), "it has no origin");
    if (node.Is(OPCODE::RESULT)) Verify_result(node, level, storages[node.Operand(0).Id()]);
    if (node.Is(OPCODE::VIEW)) Verify_view(node, storages[node.Id()]);
    if (!node.Meta().Has(PROP_BODY) && !node.Is(OPCODE::LAUNCH)) return;
    const FUNC_SCOPE& callee = node.Func();
    Expect(node.Is(OPCODE::LAUNCH) || Is_body(callee), "its body has no yield");
    if (!std::exchange(is_checked[callee.Id()], true)) (Is_body(callee) ? Verify_body : Verify_loops)(callee);
    if (node.Is(OPCODE::LAUNCH)) return Verify_launch(node, level, storages);
    if (!node.Is(Opcode_for(callee))) Fail("its body makes it a `{}`", Meta_info(Opcode_for(callee)).name);
    Verify_call(callee, node, node.Operands());
    const NODE_PTR base = Scatter_base(callee, node.Operands());
    Expect(!base || base.Is(OPCODE::STATE) || base.Is(OPCODE::MUTABLE) || base.Is(OPCODE::SCATTER),
           "it can scatter only into a state or a mutable");
  });
  const auto is_constant = Constant_nodes(entry);
  for (const NODE_PTR weight : entry.Nodes(OPCODE::WEIGHT))
    Expect(is_constant[weight.Id()], "a weight is not constant");
  for (const NODE_PTR encoded : entry.Nodes(OPCODE::ENCODE))
    Expect(is_constant[encoded.Id()], "only constants are encoded");
}

void Verify_phases(const FUNC_SCOPE& entry) {
  if (entry.Nodes(OPCODE::BEGIN_PHASE).empty() && entry.Nodes(OPCODE::END_PHASE).empty()) return;
  const auto is_constant = Constant_nodes(entry);
  NODE_ID open;
  ID_MAP<NODE_ID, NODE_ID> phase_of;
  Check_each(entry, [&](NODE_PTR node) {
    if (node.Is(OPCODE::BEGIN_PHASE) || node.Is(OPCODE::END_PHASE)) {
      Expect(node.Is(OPCODE::END_PHASE) == static_cast<bool>(open), "each phase must end before the next begins");
      open = open ? NODE_ID() : node.Id();
      for (const int64_t shard : open ? node.As<PHASE_START>().shards : std::span<const int64_t>())
        Expect(shard >= 0 && shard < MESH::Of(entry.Glob()).Shards(), "it names a shard that the mesh lacks");
    }
    phase_of[node.Id()] = open;
    const bool is_work = node.Meta().category == OPR_CAT::EXPR && !is_constant[node.Id()] && !node.Is(OPCODE::INDEX);
    if (!is_work && !node.Is(OPCODE::STATE)) return;
    Expect(static_cast<bool>(open), "it stands outside every phase");
    for (const NODE_PTR operand : node.Operands())
      Expect(is_constant[operand.Id()] || operand.Is(OPCODE::PARAM) || phase_of[operand.Id()] == open,
             "it uses a value of another phase");
  });
  Expect(!open, "a phase does not end");
}

void Verify_control(const FUNC_SCOPE& entry) {
  GLOB_SCOPE& glob = entry.Glob();
  if (glob.Given_dims().size() == glob.Dims().size() && !Has_control(entry)) return;
  Expect(entry.Nodes(OPCODE::BEGIN_PHASE).empty(), "a function with phases can neither measure nor repeat");
  const REPEATS repeats(entry);
  const auto is_constant = Constant_nodes(entry);
  ID_MAP<DIM_ID, bool> is_known;
  for (size_t i = 0; i < glob.Given_dims().size(); ++i) is_known[DIM_ID(i)] = true;
  const auto has_value = [&](EXPR size) {
    return std::ranges::all_of(size.Dims(), [&](DIM_ID dim) { return is_known[dim]; });
  };
  Check_each(entry, [&](NODE_PTR node) {
    Expect((!node.Type().Is(TYPE_KIND::TENSOR) || std::ranges::all_of(node.Shape(), has_value)) &&
               (!node.Is(OPCODE::REPEAT) || has_value(node.As<CONTROL>().rounds)),
           "it names a dimension that has not been measured yet");
    if (Is_control(node))
      Expect(!std::exchange(is_known[node.As<CONTROL>().dim.As_dim()], true), "its dimension is measured twice");
    Expect(!repeats.Around(node) || (!node.Is(OPCODE::RESULT) && !node.Is(OPCODE::STATE) && !node.Is(OPCODE::PARAM)),
           "it cannot stand in a repeat");
    if (node.Is(OPCODE::LAUNCH)) Expect(node.As<LAUNCH>().stream == 0, "with measures or repeats there is one stream");
    for (const NODE_PTR operand : node.Operands()) {
      const NODE_PTR repeat = repeats.Around(operand);
      Expect(!repeat || repeats.Holds(repeat, node) || is_constant[operand.Id()] || operand.Is(OPCODE::MUTABLE) ||
                 operand.Is(OPCODE::SCATTER) || operand.Is(OPCODE::LAUNCH),
             "of the values in a repeat, only a mutable or a scatter can be used after it");
    }
  });
}

void Verify_streams(const FUNC_SCOPE& entry) {
  int64_t first_of_phase = 0;
  int64_t count = 0;
  for (const NODE_PTR node : entry.Nodes()) {
    if (node.Is(OPCODE::BEGIN_PHASE)) first_of_phase = count;
    if (!node.Is(OPCODE::LAUNCH)) continue;
    const LAUNCH launch = node.As<LAUNCH>();
    if (launch.stream < 0 || launch.stream >= LAUNCH::MAX_STREAMS)
      Fail("launch {} is on stream {}, but the streams are 0 to {}", count, launch.stream, LAUNCH::MAX_STREAMS - 1);
    for (const int64_t other : launch.waits) {
      if (other < first_of_phase || other >= count)
        Fail("launch {} waits for {}, which is not an earlier launch of its phase", count, other);
    }
    ++count;
  }
}

// Each phase names a state once, and on one shard a name means the same bytes in all of them.
void Verify_states(const FUNC_SCOPE& entry) {
  std::map<std::pair<int64_t, int64_t>, NODE_PTR> placed;
  std::set<std::string_view> named;
  int64_t shard = 0;
  for (const NODE_PTR node : entry.Nodes()) {
    if (node.Is(OPCODE::BEGIN_PHASE)) {
      named.clear();
      shard = node.As<PHASE_START>().First_shard();
    }
    if (!node.Is(OPCODE::STATE)) continue;
    const STATE state = node.As<STATE>();
    const NODE_PTR first = placed.emplace(std::pair(shard, state.offset), node).first->second;
    if (!named.insert(state.name).second || first.As<STATE>().name != state.name || first.Type() != node.Type())
      Fail("the state {} is declared twice, or at the offset of another", Quote(state.name));
  }
  std::pair<int64_t, int64_t> end;
  std::set<std::pair<int64_t, std::string_view>> shards_names;
  for (const auto& [start, node] : placed) {
    if (!shards_names.emplace(start.first, node.As<STATE>().name).second)
      Fail("the state {} is at two offsets", Quote(node.As<STATE>().name));
    if (start < end) Fail("the state {} overlaps the one before it", Quote(node.As<STATE>().name));
    end = {start.first, start.second + node.Type().Bytes().Evaluate({})};
  }
}

void Verify_origins(const FUNC_SCOPE& entry) {
  const SOURCE_TAB& sources = entry.Glob().Sources();
  const std::vector<SOURCE_ID> named = sources.Flatten(Mapped(entry.Nodes(), &NODE_PTR::Origin));
  for (size_t i = 0; i < sources.Size(); ++i) {
    const SOURCE_ID id(i);
    if (sources.Removal(id) == REMOVAL::NONE && !std::binary_search(named.begin(), named.end(), id)) {
      Fail("{} was lost: it is in no origin and is not recorded as removed", sources[id].Describe());
    }
  }
}

}  // namespace

LEVEL Level_of(const FUNC_SCOPE& entry) {
  const NODES launches = entry.Nodes(OPCODE::LAUNCH);
  if (launches.empty()) return LEVEL::TENSOR;
  return Is_body(launches[0].Func()) ? LEVEL::DAG : LEVEL::LOOP;
}

TYPE_PTR Yielded_type(const FUNC_SCOPE& body) {
  const NODE_PTR value = body.Last().Operand(0);
  if (value.Is(OPCODE::PLACE)) return value.As<PLACE>().target.Operand(0).Type().Bare();
  const EXPRS shape = Mapped(body.Last().Operands(1), [](NODE_PTR axis) { return axis.Type().Bound(); });
  return body.Glob().Tensor_type(body.Last().Operand(0).Dtype(), shape);
}

NODE_PTR Scatter_base(const FUNC_SCOPE& body, const NODES& operands) {
  if (!Is_body(body) || !body.Last().Operand(0).Is(OPCODE::PLACE)) return {};
  const NODES captures = body.Nodes(OPCODE::CAPTURE);
  const NODE_PTR capture = body.Last().Operand(0).As<PLACE>().target.Operand(0);
  return operands[static_cast<size_t>(std::ranges::find(captures, capture) - captures.begin())];
}

OPCODE Opcode_for(const FUNC_SCOPE& body) {
  if (body.Last().Operand(0).Is(OPCODE::PLACE)) return OPCODE::SCATTER;
  if (body.Last().Operand(0).Is(OPCODE::RANKED)) return OPCODE::SORT;
  OPCODE opcode = OPCODE::MAP;
  for (const NODE_PTR node : body.Nodes()) {
    if (node.Is(OPCODE::ATTEND)) return OPCODE::ATTENTION;
    if (node.Is(OPCODE::DOT)) opcode = OPCODE::CONTRACT;
    if (node.Meta().Has(PROP_FOLD) && opcode == OPCODE::MAP) opcode = OPCODE::REDUCE;
  }
  return opcode;
}

bool Fits_storage(TYPE_PTR view, TYPE_PTR storage) {
  return view.Elements() == 0 || (storage.Storage_elements() - view.Storage_elements()).Is_nonnegative();
}

void Verify(const FUNC_SCOPE& entry) {
  Verify_graph(entry);
  Verify_phases(entry);
  Verify_control(entry);
  Verify_sections(entry);
  Verify_streams(entry);
  Verify_host_sequence(entry);
  Verify_states(entry);
  Verify_origins(entry);
}

}  // namespace air
