#include "codegen/legalise/kernel_copy.h"

namespace air::codegen {

EXPR KERNEL_COPY::Image(EXPR old) const {
  return old.Substitute([&](NODE_ID var) { return _image[var].Var(); });
}

EXPRS KERNEL_COPY::Images(const EXPRS& old) const {
  return Mapped(old, [&](EXPR expr) { return Image(expr); });
}

NODES KERNEL_COPY::Operands_of(NODE_PTR old) const {
  return Mapped(old.Operands(), [&](NODE_PTR operand) { return _image[operand.Id()]; });
}

void KERNEL_COPY::Copy_node(NODE_PTR old, const NODES& operands, const std::function<EXPR(EXPR)>& image) {
  FIELDS fields = Fields();
  for (size_t i = 0; i < old.Meta().fields.size(); ++i) {
    const FIELD_KIND kind = old.Meta().fields[i].kind;
    if (kind == FIELD_KIND::EXPR_LIST) {
      fields.Exprs(Mapped(old.Exprs(i), image));
    } else {
      kind == FIELD_KIND::EXPR ? fields.Expr(image(old.Expr(i))) : fields.Int(old.Int(i));
    }
  }
  Replace(old, Make(old.Opcode(), old.Type(), operands, fields));
}

void KERNEL_COPY::Copy_node(NODE_PTR old) {
  Copy_node(old, Operands_of(old), [&](EXPR expr) { return Image(expr); });
}

FUNC_SCOPE Edit_kernels(const FUNC_SCOPE& entry, const std::function<bool(const FUNC_SCOPE&, KERNEL_COPY&)>& edit) {
  ID_MAP<FUNC_ID, const FUNC_SCOPE*> edited;
  return Edit_launches(entry, [&](LAUNCH& launch, NODE_PTR) {
    const FUNC_SCOPE*& kernel = edited[launch.kernel->Id()];
    if (kernel == nullptr) {
      FUNC_SCOPE func(entry.Glob());
      KERNEL_COPY copy(func);
      kernel = edit(*launch.kernel, copy) ? &copy.Finish() : launch.kernel;
    }
    launch.kernel = kernel;
  });
}

}  // namespace air::codegen
