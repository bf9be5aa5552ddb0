#pragma once

#include "air/ir/builder.h"
#include "air/ir/loop_views.h"

namespace air::codegen {

// Builds a loop function from another. A node may be copied more than once; its users then see the latest copy.
class KERNEL_COPY : public BUILDER {
 public:
  using BUILDER::BUILDER;

  // An expression in the old function's variables, in the new one's.
  EXPR Image(EXPR old) const;
  EXPRS Images(EXPRS old) const;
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

}  // namespace air::codegen
