#include "air/grad/forward.h"

#include <algorithm>

#include "air/base/text.h"
#include "air/grad/composite_rules.h"
#include "air/ir/expr_tab.h"
#include "air/ir/field_views.h"
#include "air/ir/verify.h"
#include "air/tensor/control.h"

namespace air::grad {

void FORWARD::Replace(NODE_PTR node, NODE_PTR image) {
  _is_replaced[node.Id()] = true;
  _images[node.Id()] = image;
}

void FORWARD::Copy(size_t first, size_t end) {
  for (size_t id = first; id < end; ++id) {
    const NODE_PTR node = _source.Node(NODE_ID(id));
    if (node.Is(OPCODE::REPEAT)) {
      Copy_repeat(node);
      id = _repeats.End(node).Id().Value();
    } else if (!_is_replaced[node.Id()] && !node.Is(OPCODE::KEEP)) {
      Copy_node(node);
    }
  }
}

void FORWARD::Copy_node(NODE_PTR node) {
  const NODES operands = Mapped(node.Operands(), [&](NODE_PTR operand) { return Image(operand); });
  if (node.Is(OPCODE::SCATTER)) Snapshot(Scatter_base(node.Func(), operands));
  if (Is_control(node) && _is_replaying) {
    const EXPR dim = node.As<CONTROL>().dim;
    const std::string name = _source.Glob().Dims()[dim.As_dim().Value()].name;
    _dims[dim.As_dim()] = New_measured_dim(_source.Glob(), name, dim.Upper_bound());
  }
  _build.Bind(node);
  _images[node.Id()] =
      _is_replaying ? _build.Make(node.Opcode(), Resized(node.Type()), operands, Resized_fields(node, _build.Func()))
                    : _build.Copy(node, operands, {});
  if (node.Is(OPCODE::LAYER_NORM) && _activity.Is_active(node))
    _deviations[node.Id()] = Inverse_deviation_of(_build, Image(node));
}

void FORWARD::Snapshot(NODE_PTR image) {
  _build.Bind(image.Origin());
  if (!_snapshots[image.Id()]) _snapshots[image.Id()] = Mutable(_build, image);
}

NODES FORWARD::Carried(NODE_PTR repeat) const {
  NODES carried;
  for (size_t id = repeat.Id().Value(); id < _repeats.End(repeat).Id().Value(); ++id) {
    const NODE_PTR node = _source.Node(NODE_ID(id));
    const NODE_PTR base = node.Is(OPCODE::SCATTER) ? Scatter_base(node.Func(), node.Operands()) : NODE_PTR();
    if (base && base.Id() < repeat.Id()) carried.push_back(base);
  }
  return carried;
}

void FORWARD::Copy_repeat(NODE_PTR repeat) {
  const NODE_PTR end = _repeats.End(repeat);
  const NODES carried = Carried(repeat);
  for (const NODE_PTR base : carried) Snapshot(Image(base));
  Copy_node(repeat);
  const EXPR counter = Image(repeat).As<CONTROL>().dim;
  const EXPR most = counter.Upper_bound() + 1;
  bool is_active = false;
  for (size_t id = repeat.Id().Value(); id < end.Id().Value(); ++id)
    is_active = is_active || _activity.Is_active(_source.Node(NODE_ID(id)));
  _stacks[repeat.Id()].clear();
  for (const NODE_PTR base : is_active ? carried : NODES()) {
    if (most.Range().min >= DIM_DATA::LIMIT) {
      const std::string name = _source.Glob().Dims()[end.As<CONTROL>().dim.As_dim().Value()].name;
      Fail("{} cannot be differentiated without a bound on its rounds; give one with --dim {}", Describe_origin(repeat),
           Quote(name + "=0:N"));
    }
    const NODE_PTR row = Image(base);
    const TYPE_PTR type = _source.Glob().Tensor_type(row.Dtype(), Joined({most}, row.Shape()));
    _stacks[repeat.Id()].push_back(Assign(_build, _build.Make(OPCODE::MUTABLE, type), {counter}, row));
  }
  Copy(repeat.Id().Value() + 1, end.Id().Value());
  Copy_node(end);
}

EXPR FORWARD::Rounds(NODE_PTR repeat) const {
  const NODE_PTR image = Image(repeat);
  return image.Operand_count() == 0 ? Max(image.As<CONTROL>().rounds, 0)
                                    : Image(_repeats.End(repeat)).As<CONTROL>().dim;
}

void FORWARD::Replay(NODE_PTR repeat, EXPR round, const std::function<void()>& reverse) {
  const NODES carried = Carried(repeat);
  const NODES outside = Mapped(carried, [&](NODE_PTR base) { return Image(base); });
  _is_replaying = true;
  _dims[repeat.As<CONTROL>().dim.As_dim()] = round;
  _build.Bind(repeat);
  for (size_t i = 0; i < carried.size(); ++i) {
    const auto row = [&](const EXPRS& index) { return Joined({round}, index); };
    _images[carried[i].Id()] = Mutable(_build, _build.View(_stacks[repeat.Id()].at(i), outside[i].Shape(), row));
  }
  Copy(repeat.Id().Value() + 1, _repeats.End(repeat).Id().Value());
  reverse();
  for (size_t i = 0; i < carried.size(); ++i) _images[carried[i].Id()] = outside[i];
}

SPLICE FORWARD::Splice(BODY_BUILDER& into, NODE_PTR image, const EXPRS& guard) const {
  return {into, image, [this, &into, guard](NODE_PTR operand, const EXPRS& index, const EXPRS& own) {
            return into.Load(Saved(operand), index, Joined(own, guard));
          }};
}

EXPR FORWARD::Resized(EXPR size) const {
  return Substitute_dims(size, [&](DIM_ID dim) { return _dims[dim]; });
}

TYPE_PTR FORWARD::Resized(TYPE_PTR type) const {
  GLOB_SCOPE& glob = type.Glob();
  if (type.Is(TYPE_KIND::INDEX) && type.Bound()) return glob.Index_type(Resized(type.Bound()));
  if (!type.Is(TYPE_KIND::TENSOR)) return type;
  const EXPRS shape = Mapped(type.Shape(), [&](EXPR size) { return Resized(size); });
  return shape == type.Shape() ? type : glob.Tensor_type(type.Dtype(), shape).With(type.Tensor_attrs());
}

const FUNC_SCOPE& FORWARD::Resized(const FUNC_SCOPE& body) const {
  FUNC_SCOPE copy(body.Glob());
  for (const NODE_PTR node : body.Nodes()) {
    const NODES operands = Mapped(node.Operands(), [&](NODE_PTR operand) { return copy.Node(operand.Id()); });
    copy.New_node(node.Opcode(), Resized(node.Type()), operands, Resized_fields(node, copy).Words());
  }
  return body.Glob().Intern_func(std::move(copy));
}

FIELDS FORWARD::Resized_fields(NODE_PTR node, const FUNC_SCOPE& into) const {
  const auto resized = [&](EXPR expr) {
    return Resized(expr.Substitute([&](NODE_ID var) { return into.Node(var).Var(); }));
  };
  FIELDS fields = _build.Fields();
  for (size_t i = 0; i < node.Meta().fields.size(); ++i) {
    switch (node.Meta().fields[i].kind) {
      case FIELD_KIND::EXPR: fields.Expr(resized(node.Expr(i))); break;
      case FIELD_KIND::EXPR_LIST: fields.Exprs(Mapped(node.Exprs(i), resized)); break;
      case FIELD_KIND::FUNC: fields.Func(Resized(node.Func(i))); break;
      default: fields.Int(node.Int(i));
    }
  }
  return fields;
}

}  // namespace air::grad
