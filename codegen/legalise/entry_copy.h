#pragma once

#include "air/ir/builder.h"

namespace air::codegen {

// Builds an entry from another, node by node. It serves passes that add statements and change fields but replace no
// value, which need none of a REWRITER's bookkeeping.
class ENTRY_COPY {
 public:
  explicit ENTRY_COPY(const FUNC_SCOPE& old) : _func(Empty_like(old)), _build(_func) {}

  void Copy(NODE_PTR node) {
    _build.Bind(node);
    _image[node.Id()] = _build.Copy(node, Images(node.Operands()), [&](NODE_ID var) { return _image[var].Var(); });
  }
  // `launch` is an edited view of `node`.
  void Copy(NODE_PTR node, LAUNCH launch) {
    _build.Bind(node);
    launch.destination = _image[launch.destination.Id()];
    launch.inputs = Images(launch.inputs);
    _image[node.Id()] = _build.Launch(launch);
  }
  void Add_statement(OPCODE opcode, std::initializer_list<int64_t> fields = {}) {
    _func.New_node(opcode, _func.Glob().None_type(), {}, {fields.begin(), fields.end()});
  }
  FUNC_SCOPE Finish() { return std::move(_func); }

 private:
  NODES Images(NODES nodes) const {
    for (NODE_PTR& node : nodes) node = _image[node.Id()];
    return nodes;
  }

  FUNC_SCOPE _func;
  BUILDER _build;
  ID_MAP<NODE_ID, NODE_PTR> _image;
};

// `change(launch, node)` edits the view of each launch.
template <typename CHANGE>
FUNC_SCOPE Edit_launches(const FUNC_SCOPE& entry, const CHANGE& change) {
  ENTRY_COPY copy(entry);
  for (const NODE_PTR node : entry.Nodes()) {
    if (node.Is(OPCODE::LAUNCH)) {
      LAUNCH launch = node.As<LAUNCH>();
      change(launch, node);
      copy.Copy(node, std::move(launch));
    } else {
      copy.Copy(node);
    }
  }
  return copy.Finish();
}

}  // namespace air::codegen
