#include <algorithm>

#include "air/base/diagnostic.h"
#include "air/dag/dag.h"
#include "air/tensor/builder.h"

namespace air::dag {
namespace {

std::string Kind_of(NODE_PTR node) {
  const char* attr = node.Attr(KIND_KEY);
  const std::string kind = attr != nullptr ? attr : "";
  switch (node.Opcode()) {
    case OPCODE::ATTENTION: return "Attention";
    case OPCODE::CONTRACT: return kind == "Conv" ? kind : "Linear";
    case OPCODE::REDUCE: return kind == "Softmax" || kind == "Norm" ? kind : "Reduce";
    default: return node.Func().Nodes(OPCODE::CHECK).empty() || !Is_float(node.Dtype()) ? "Elementwise" : "Embedding";
  }
}

class DAG_BUILDER {
 public:
  explicit DAG_BUILDER(const FUNC_SCOPE& func) : _is_constant(Constant_nodes(func)) {
    for (const NODE_PTR result : func.Nodes(OPCODE::RESULT)) {
      const NODE_PTR value = result.Operand(0);
      if (value.Meta().Has(PROP_BODY) && !_is_constant[value.Id()] && !_result[value.Id()])
        _result[value.Id()] = result;
    }
  }

  std::optional<NODE_PTR> Replace(const MATCH& match, BUILDER& build) {
    const NODE_PTR node = match.Node();
    if (node.Is(OPCODE::PARAM) || _is_constant[node.Id()]) return std::nullopt;
    if (node.Meta().Has(PROP_BODY))
      return Launch(match, build, {&node.Func(), node.Operands()}, Kind_of(node), node.Type(), _result[node.Id()]);
    if (!node.Is(OPCODE::RESULT)) Fail("a `{}` node cannot be launched; decompose first", node.Meta().name);
    if (_result[node.Operand(0).Id()] == node) return std::nullopt;

    // The result is an input, a constant or another result, so it needs a copy of its own.
    FUNC_SCOPE copy(build.Glob());
    BODY_BUILDER body(copy);
    const AXES axes = body.New_axes(node.Shape());
    const auto closure = body.Finish(body.Load(node.Operand(0), axes.index), axes);
    return build.Copy(node, {Launch(match, build, closure, "Elementwise", node.Type(), node)}, {});
  }

 private:
  // The closure's operands are old nodes. `result` is the old result to write, if any.
  NODE_PTR Launch(const MATCH& match, BUILDER& build, const BODY_BUILDER::CLOSURE& closure, std::string kind,
                  TYPE_PTR type, NODE_PTR result) {
    NODES inputs;
    for (const NODE_PTR operand : closure.operands) {
      inputs.push_back(_is_constant[operand.Id()] ? Weight(build, match.Image(operand)) : match.Image(operand));
    }
    const NODE_PTR destination = result ? build.Make(OPCODE::OUTPUT, type, {}, build.Fields().Sym(result.Sym()))
                                        : build.Make(OPCODE::ALLOC, type);
    GLOB_SCOPE& glob = build.Glob();
    return build.Launch({destination, inputs, closure.body, std::move(kind), {"naive", {}, glob.Int(0), glob.Int(1)}});
  }

  NODE_PTR Weight(BUILDER& build, NODE_PTR constant) {
    if (!_weight[constant.Id()]) {
      _weight[constant.Id()] =
          build.Make(OPCODE::WEIGHT, constant.Type(), {constant}, build.Fields().Int(_weight_bytes));
      _weight_bytes += Round_up(constant.Type().Bytes(), ALIGNMENT).Evaluate({});
    }
    return _weight[constant.Id()];
  }

  ID_MAP<NODE_ID, bool> _is_constant;
  ID_MAP<NODE_ID, NODE_PTR> _result;
  ID_MAP<NODE_ID, NODE_PTR> _weight;
  int64_t _weight_bytes = 0;
};

// What is left in constant nodes alone is done while the weights are written.
void Record_folded_sources(const FUNC_SCOPE& dag) {
  const auto is_constant = Constant_nodes(dag);
  std::vector<ORIGIN_ID> launched;
  std::vector<ORIGIN_ID> constant;
  for (const NODE_PTR node : dag.Nodes()) {
    if (node.Is(OPCODE::LAUNCH)) launched.push_back(node.Origin());
    if (is_constant[node.Id()]) constant.push_back(node.Origin());
  }
  SOURCE_TAB& sources = dag.Glob().Sources();
  const std::vector<SOURCE_ID> running = sources.Flatten(launched);
  for (const SOURCE_ID source : sources.Flatten(constant)) {
    if (sources[source].Is_operation() && !std::binary_search(running.begin(), running.end(), source))
      sources.Record_removal(source, REMOVAL::FOLDED);
  }
}

}  // namespace

FUNC_SCOPE Build_dag(const FUNC_SCOPE& func) {
  if (func.Nodes(OPCODE::RESULT).empty()) Fail("the function has no results");
  DAG_BUILDER builder(func);
  FUNC_SCOPE dag =
      Rewrite_with(func, [&](const MATCH& match, BUILDER& build) { return builder.Replace(match, build); });
  Record_folded_sources(dag);
  return dag;
}

int64_t Weight_bytes(const FUNC_SCOPE& dag) {
  int64_t end = 0;
  for (const NODE_PTR weight : dag.Nodes(OPCODE::WEIGHT)) {
    end = std::max(end, (Round_up(weight.Type().Bytes(), ALIGNMENT) + weight.Int()).Evaluate({}));
  }
  return end;
}

}  // namespace air::dag
