#include "air/dag/summary.h"

#include <algorithm>
#include <map>
#include <set>

#include "air/dag/dag.h"
#include "air/dag/offsets.h"
#include "air/tensor/body.h"

namespace air::dag {
namespace {

class MODULE_TREE {
 public:
  explicit MODULE_TREE(EXPR zero) : _modules{{{"/", 0, 0, zero}, {}}} {}

  // The modules from the root down to `path`.
  std::vector<size_t> Chain(std::string_view path) {
    std::vector<size_t> chain = {0};
    for (size_t end = 1; end <= path.size(); ++end) {
      if ((end < path.size() && path[end] != '/') || path[end - 1] == '/') continue;
      const auto [entry, is_new] = _index.emplace(path.substr(0, end), _modules.size());
      if (is_new) {
        _modules[chain.back()].children.push_back(entry->second);
        _modules.push_back({{entry->first, static_cast<int>(chain.size()), 0, _modules[0].summary.flops.Lift(0)}, {}});
      }
      chain.push_back(entry->second);
    }
    return chain;
  }

  MODULE_SUMMARY& operator[](size_t index) { return _modules[index].summary; }

  std::vector<MODULE_SUMMARY> In_order() const {
    std::vector<MODULE_SUMMARY> ordered;
    for (std::vector<size_t> pending = {0}; !pending.empty();) {
      const MODULE& module = _modules[pending.back()];
      pending.pop_back();
      ordered.push_back(module.summary);
      pending.insert(pending.end(), module.children.rbegin(), module.children.rend());
    }
    return ordered;
  }

 private:
  struct MODULE {
    MODULE_SUMMARY summary;
    std::vector<size_t> children;
  };
  std::vector<MODULE> _modules;
  std::map<std::string, size_t> _index;
};

std::vector<size_t> Common_chain(MODULE_TREE& tree, const std::vector<std::string>& paths) {
  std::vector<size_t> common = tree.Chain(paths.empty() ? "" : paths[0]);
  for (const std::string& path : paths) {
    const std::vector<size_t> chain = tree.Chain(path);
    common.erase(std::mismatch(common.begin(), common.end(), chain.begin(), chain.end()).first, common.end());
  }
  return common;
}

}  // namespace

SUMMARY Summarise(const FUNC_SCOPE& dag) {
  const SOURCE_TAB& sources = dag.Glob().Sources();
  MODULE_TREE tree(dag.Glob().Int(0));
  for (size_t i = 0; i < sources.Size(); ++i) {
    const SOURCE_OP& op = sources[SOURCE_ID(i)];
    if (!op.Is_operation()) continue;
    for (const size_t module : Common_chain(tree, op.tags)) ++tree[module].operations;
  }
  const NODES launches = dag.Nodes(OPCODE::LAUNCH);
  std::set<FUNC_ID> kernels;
  for (const NODE_PTR launch : launches) {
    kernels.insert(launch.Func().Id());
    const EXPR flops = BODY(launch.Func()).Work();
    for (const size_t module : Common_chain(tree, launch.Tags())) tree[module].flops = tree[module].flops + flops;
  }
  int64_t parameters = 0;
  for (const NODE_PTR constant : dag.Nodes(OPCODE::CONSTANT)) {
    if (Is_float(constant.Dtype())) parameters += constant.Type().Elements().Evaluate({});
  }
  const std::vector<int64_t> dims = Dims_near(dag.Glob(), TYPICAL_SIZE);
  const int64_t planned = Workspace_bytes(dag, dims, 0);
  return {tree.In_order(),
          parameters,
          launches.size(),
          kernels.size(),
          Weight_bytes(dag),
          dims,
          planned,
          Live_bytes(dag, dims),
          Workspace_bytes(dag, dims, 1) - planned};
}

}  // namespace air::dag
