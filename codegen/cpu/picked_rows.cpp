#include "codegen/cpu/picked_rows.h"

#include "codegen/loop/access.h"

namespace air::codegen::cpu {

NODES PICKED_ROWS::Axes(const BODY& body, const PRODUCT& product) {
  return Axes_in(body, body.Axes(), ~body.Free(product.column));
}

EXPR PICKED_ROWS::List_words(const BODY& body, const PRODUCT& product) {
  return Volume(body, Axes(body, product)) * (product.Picked_matrix() ? 1 : 0);
}

PICKED_ROWS::PICKED_ROWS(LOOP_BUILDER& loop, const BODY& body, const PRODUCT& product, NODE_PTR scratch, EXPR list_at)
    : _loop(loop),
      _body(body),
      _product(product),
      _axes(Axes(body, product)),
      _count(Volume(body, _axes)),
      _picked(product.Picked_matrix()),
      _list(_picked ? loop.Advance_as(DTYPE::I32, scratch, list_at) : NODE_PTR()) {}

void PICKED_ROWS::For_each_matrix(const std::function<void(EXPR, EXPR)>& multiply) const {
  if (!_picked) return multiply(_count.Lift(0), _count);
  // A matrix that no row picks is never read.
  _loop.Serial(_product.right.Operand(0).Shape()[0], [&](EXPR matrix) {
    const VARIABLE count(Literal(_loop, DTYPE::I64, 0));
    _loop.Serial(_count, [&](EXPR row) {
      const EXPR picked = LOWERING(_loop, _body).At(_axes, row).Index(_picked);
      _loop.If(Equal(Value_of(_loop, picked), Value_of(_loop, matrix)), [&] {
        _loop.Write(_list, _loop.Checked(count.Get(), _count), Cast(Value_of(_loop, row), DTYPE::I32));
        count.Set(count.Get() + 1);
      });
    });
    multiply(matrix, _loop.Checked(count.Get(), _count + 1));
  });
  const EXPRS guard = _product.right.As<LOAD>().guard;
  if (guard.empty()) return;
  _loop.Parallel(_count, [&](EXPR position) {
    LOWERING row = LOWERING(_loop, _body).At(_axes, position);
    EXPRS inside;
    for (const EXPR part : guard) inside.push_back(row.Index(part));
    _loop.If(Not(Within_guard(_loop, inside)), [&] {
      _loop.Vectorised(_product.column.Type().Bound(), [&](EXPR at) {
        row.At({_product.column}, at).With(_product.dot, Literal(_loop, DTYPE::F32, 0)).Store();
      });
    });
  });
}

LOWERING PICKED_ROWS::Row(EXPR position) const {
  const EXPR row = _picked ? _loop.Checked(_loop.Read(_list, position), _count) : _loop.Let(position, _count);
  return LOWERING(_loop, _body).At(_axes, row);
}

NODE_PTR PICKED_ROWS::Panel(EXPR matrix, EXPR panel) const {
  EXPRS corner = {panel * FORMAT::PANEL, panel.Lift(0)};
  if (_picked) corner.insert(corner.begin(), matrix);
  const NODE_PTR right = _product.right;
  return _loop.Advance(LOWERING(_loop, _body).Pointer(right), right.Operand(0).Type().Offset(corner));
}

}  // namespace air::codegen::cpu
