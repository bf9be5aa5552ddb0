#pragma once

#include "air/base/lists.h"
#include "air/ir/builder.h"
#include "air/ir/loop_views.h"

namespace air::codegen {

// Builds a loop function from another. A node may be copied more than once; its users then see the latest copy.
class KERNEL_COPY : public BUILDER {
 public:
  using BUILDER::BUILDER;

  // An expression in the old function's variables, in the new one's.
  EXPR Image(EXPR old) const;
  EXPRS Images(const EXPRS& old) const;
  NODES Operands_of(NODE_PTR old) const;
  void Replace(NODE_PTR old, NODE_PTR image) { _image[old.Id()] = image; }
  // `image(expr)` gives each new expression.
  void Copy_node(NODE_PTR old, const NODES& operands, const std::function<EXPR(EXPR)>& image);
  void Copy_node(NODE_PTR old);
  void Copy_read(NODE_PTR old, EXPR at, const EXPRS& guard) {
    const FIELDS fields = Fields().Expr(at).Exprs(guard).Exprs(Images(Active_lanes(old)));
    Replace(old, Make(OPCODE::READ, old.Type(), Operands_of(old), fields));
  }
  const FUNC_SCOPE& Finish() { return Glob().Intern_func(Compact(std::move(Func()))); }

 private:
  ID_MAP<NODE_ID, NODE_PTR> _image;
};

// Runs `edit(kernel, copy)` once on each kernel. It returns false to keep the kernel as it is.
FUNC_SCOPE Edit_kernels(const FUNC_SCOPE& entry, const std::function<bool(const FUNC_SCOPE&, KERNEL_COPY&)>& edit);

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
  NODES Images(const NODES& nodes) const {
    return Mapped(nodes, [&](NODE_PTR node) { return _image[node.Id()]; });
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
