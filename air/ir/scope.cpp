#include "air/ir/scope.h"

#include <algorithm>

#include "air/base/diagnostic.h"
#include "air/base/lists.h"
#include "air/ir/expr_facts.h"
#include "air/ir/expr_tab.h"
#include "air/ir/tensor_attrs_form.h"
#include "air/ir/views.h"

namespace air {
namespace {

SYM_PTR Add_sym(SYM_TAB& tab, std::string_view name, TYPE_PTR type) {
  return {tab, tab.syms.Add({tab.attr_tab.Strings().Intern(name), type.Id(), {}})};
}

}  // namespace

FUNC_SCOPE::FUNC_SCOPE(GLOB_SCOPE& glob)
    : _tab(std::make_unique<NODE_TAB>(NODE_TAB{SYM_TAB{&glob, ATTR_TAB(glob.Strings())}})) {}

NODES FUNC_SCOPE::Nodes() const {
  NODES nodes;
  nodes.reserve(Size());
  for (size_t i = 0; i < Size(); ++i) nodes.push_back(Node(NODE_ID(i)));
  return nodes;
}

NODES FUNC_SCOPE::Nodes(OPCODE opcode) const {
  NODES nodes;
  for (size_t i = 0; i < Size(); ++i) {
    if (Node(NODE_ID(i)).Is(opcode)) nodes.push_back(Node(NODE_ID(i)));
  }
  return nodes;
}

NODE_PTR FUNC_SCOPE::New_node(OPCODE opcode, TYPE_PTR type, std::span<const NODE_PTR> operands,
                              std::span<const int64_t> fields) {
  if (operands.size() > NODE_PTR::MAX_OPERANDS) Fail("a node has more than {} operands", NODE_PTR::MAX_OPERANDS);
  const META_INFO& meta = Meta_info(opcode);
  // As in the text form, a list or a `z` may be left out. A field that an opcode gains is one of those.
  const FIELD_KIND next = fields.size() < meta.fields.size() ? meta.fields[fields.size()].kind : FIELD_KIND::INT;
  if (next == FIELD_KIND::INT_OR_ZERO || next == FIELD_KIND::INT_LIST || next == FIELD_KIND::EXPR_LIST) {
    std::vector<int64_t> more(fields.begin(), fields.end());
    more.push_back(next == FIELD_KIND::INT_OR_ZERO ? 0 : Glob().Intern_list(std::span<const int64_t>()).Value());
    return New_node(opcode, type, operands, more);
  }
  if (fields.size() != meta.fields.size())
    Fail("`{}` takes {} fields, not {}", meta.name, meta.fields.size(), fields.size());
  NODE_DATA data{opcode, static_cast<uint16_t>(operands.size()), type.Id(), {}, Glob().Intern_list(fields), {}};
  const bool is_spilled = operands.size() > data._operands.size();
  if (is_spilled) data._operands[0] = NODE_ID(_tab->spilled.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i] != Node(operands[i].Id())) Fail("an operand of `{}` belongs to another function", meta.name);
    (is_spilled ? _tab->spilled.emplace_back() : data._operands[i]) = operands[i].Id();
  }
  return Node(_tab->nodes.Add(data));
}

SYM_PTR FUNC_SCOPE::New_sym(std::string_view name, TYPE_PTR type) { return Add_sym(_tab->locals, name, type); }

ID_MAP<NODE_ID, bool> FUNC_SCOPE::Live_nodes() const {
  ID_MAP<NODE_ID, bool> is_live;
  for (size_t i = Size(); i-- > 0;) {
    const NODE_PTR node = Node(NODE_ID(i));
    if (node.Meta().Has(PROP_ROOT) || Writes_in_place(node) || Is_exchange(node)) is_live[node.Id()] = true;
    if (!is_live[node.Id()]) continue;
    for (size_t k = 0; k < node.Operand_count(); ++k) is_live[node.Operand(k).Id()] = true;
    for (const EXPR expr : node.All_exprs()) {
      for (const NODE_ID var : expr.Vars()) is_live[var] = true;
    }
  }
  return is_live;
}

GLOB_SCOPE::GLOB_SCOPE() : _exprs(std::make_unique<EXPR_TAB>()), _globals{this, ATTR_TAB(_strings)} {
  _tensor_attr_keys.Intern({});
  _tensor_attrs.emplace_back();
  New_sym("main", None_type());
  Set_entry(FUNC_SCOPE(*this));
}

GLOB_SCOPE::~GLOB_SCOPE() = default;

LIST_ID GLOB_SCOPE::Intern_list(std::span<const EXPR> exprs) {
  return Intern_list(Mapped(exprs, [](EXPR expr) { return int64_t{expr.Id().Value()}; }));
}

EXPRS GLOB_SCOPE::Expr_list(LIST_ID id) {
  return Mapped(List(id), [&](int64_t word) { return EXPR(*_exprs, EXPR_ID(static_cast<size_t>(word))); });
}

EXPR GLOB_SCOPE::Int(int64_t value) { return _exprs->Constant(value); }
EXPR GLOB_SCOPE::New_dim(DIM_DATA dim) { return _exprs->Add_dim(std::move(dim)); }
EXPR GLOB_SCOPE::Dim(DIM_ID id) { return _exprs->Dim(id); }
const std::vector<DIM_DATA>& GLOB_SCOPE::Dims() const { return _exprs->Dims(); }

std::span<const DIM_DATA> GLOB_SCOPE::Given_dims() const {
  return {Dims().begin(), std::ranges::partition_point(Dims(), [](const DIM_DATA& dim) { return !dim.bound; })};
}

std::span<const DIM_DATA> GLOB_SCOPE::Listed_dims() const {
  const std::span<const DIM_DATA> given = Given_dims();
  return {given.begin(), std::ranges::partition_point(given, [](const DIM_DATA& dim) { return !dim.usual; })};
}

std::vector<int64_t> GLOB_SCOPE::With_bounds(std::vector<int64_t> sizes) {
  sizes.resize(Dims().size());
  for (size_t i = Given_dims().size(); i < sizes.size(); ++i)
    sizes[i] = std::clamp<int64_t>(Dim(DIM_ID(i)).Upper_bound().Evaluate(sizes), 0, Dims()[i].max);
  return sizes;
}

EXPRS GLOB_SCOPE::Ints(std::span<const int64_t> values) {
  return Mapped(values, [&](int64_t value) { return Int(value); });
}

EXPR GLOB_SCOPE::Product(std::span<const EXPR> factors) {
  EXPR product = Int(1);
  for (const EXPR factor : factors) product = product * factor;
  return product;
}

void GLOB_SCOPE::Require(EXPR nonnegative, const std::string& reason) {
  if (_is_required[nonnegative.Id()] || nonnegative.Is_nonnegative()) return;
  if (nonnegative.Range().max < 0) throw REFUTED(reason);
  _is_required[nonnegative.Id()] = true;
  _requirements.push_back({nonnegative, reason});
}

std::vector<REQUIREMENT> GLOB_SCOPE::Take_requirements(size_t kept) {
  std::vector<REQUIREMENT> taken(_requirements.begin() + static_cast<ptrdiff_t>(kept), _requirements.end());
  _requirements.resize(kept);
  for (const REQUIREMENT& fact : taken) _is_required[fact.nonnegative.Id()] = false;
  return taken;
}

TYPE_PTR GLOB_SCOPE::Intern_type(TYPE_KIND kind, DTYPE dtype, int lanes, std::span<const EXPR> shape,
                                 const std::optional<TENSOR_ATTRS>& attrs) {
  TYPE_DATA data{kind, dtype, static_cast<uint16_t>(lanes), Intern_list(shape), ID<TENSOR_ATTRS>(0), {}};
  if (attrs) {
    // The text leaves out the strides that a memory format implies, and those depend on the shape.
    const std::string key = Tensor_attrs_text(*attrs) + (attrs->strides.empty() ? "" : Shape_text(attrs->strides));
    data._tensor_attrs = _tensor_attr_keys.Intern(key);
    if (data._tensor_attrs.Value() == _tensor_attrs.size()) _tensor_attrs.push_back(*attrs);
  }
  const auto fresh = static_cast<uint32_t>(_types.Size());
  const uint64_t hash = Hash_bytes(std::as_bytes(std::span(&data, 1)));
  const uint32_t id = _type_index.Find_or_add(hash, fresh, [&](uint32_t other) {
    const TYPE_DATA& known = _types[TYPE_ID(other)];
    return known._kind == kind && known._dtype == dtype && known._lanes == lanes && known._shape == data._shape &&
           known._tensor_attrs == data._tensor_attrs;
  });
  if (id == fresh && attrs) data._attr = Tensor_attr_list(Attr_tab(), *attrs);
  if (id == fresh) _types.Add(data);
  return {*this, TYPE_ID(id)};
}

TYPE_PTR GLOB_SCOPE::None_type() { return Intern_type(TYPE_KIND::NONE, DTYPE::BOOL, 1, {}); }
TYPE_PTR GLOB_SCOPE::Scalar_type(DTYPE dtype) { return Intern_type(TYPE_KIND::SCALAR, dtype, 1, {}); }
TYPE_PTR GLOB_SCOPE::Unranked_type(DTYPE dtype) { return Intern_type(TYPE_KIND::UNRANKED, dtype, 1, {}); }
TYPE_PTR GLOB_SCOPE::Pointer_type(DTYPE dtype) { return Intern_type(TYPE_KIND::POINTER, dtype, 1, {}); }

TYPE_PTR GLOB_SCOPE::Vector_type(DTYPE dtype, int lanes) {
  return Intern_type(lanes == 1 ? TYPE_KIND::SCALAR : TYPE_KIND::VECTOR, dtype, lanes, {});
}

TYPE_PTR GLOB_SCOPE::Index_type(EXPR bound) {
  if (bound && !bound.Vars().empty()) Fail("the bound {} of an index depends on another index", bound.Text());
  return Intern_type(TYPE_KIND::INDEX, DTYPE::I64, 1, {&bound, bound ? 1U : 0U});
}

TYPE_PTR GLOB_SCOPE::Index32_type(EXPR bound) {
  return Intern_type(TYPE_KIND::INDEX, DTYPE::I32, 1, Index_type(bound).Shape());
}

TYPE_PTR GLOB_SCOPE::Tensor_type(DTYPE dtype, std::span<const EXPR> shape) {
  if (shape.size() > TYPE_PTR::MAX_RANK) Fail("rank {} is past the limit of {}", shape.size(), TYPE_PTR::MAX_RANK);
  auto bytes = static_cast<double>(Size_of(dtype));
  for (const EXPR size : shape) {
    if (size.Range().max < 0 || !size.Vars().empty()) Fail("{} is not a valid shape", Shape_text(shape));
    bytes *= static_cast<double>(std::max<int64_t>(size.Range().min, 1));
  }
  if (bytes > static_cast<double>(TYPE_PTR::MAX_BYTES))
    Fail("a tensor of shape {} is past the limit of 1 TiB", Shape_text(shape));
  return Intern_type(TYPE_KIND::TENSOR, dtype, 1, shape);
}

CONST_ID GLOB_SCOPE::New_constant(TYPE_PTR type, BLOB bytes, STORED_CONSTANT stored) {
  type = type.Bare();
  const auto size = static_cast<int64_t>(bytes.Size());
  if (!type.Is(TYPE_KIND::TENSOR) || type.Bytes() != size)
    Fail("{} bytes do not make a constant of type {}", size, type.Text());
  const auto fresh = static_cast<uint32_t>(_constants.size());
  if (size <= SMALL_CONSTANT_BYTES) {
    const uint32_t id =
        _constant_index.Find_or_add(Hash_bytes(bytes.Bytes(), type.Id().Value()), fresh, [&](uint32_t other) {
          return _constants[other]._type == type.Id() && _constants[other]._bytes.Text() == bytes.Text();
        });
    if (id != fresh) return CONST_ID(id);
  }
  _constants.push_back({type.Id(), std::move(bytes), std::move(stored)});
  return CONST_ID(fresh);
}

SYM_PTR GLOB_SCOPE::New_sym(std::string_view name, TYPE_PTR type) { return Add_sym(_globals, name, type); }

const FUNC_SCOPE& GLOB_SCOPE::Intern_func(FUNC_SCOPE func) {
  std::vector<int64_t> key;
  key.reserve(6 * func.Size());
  for (const NODE_PTR node : func.Nodes()) {
    const NODE_DATA& data = func._tab->nodes[node.Id()];
    key.insert(key.end(),
               {static_cast<int64_t>(data._opcode), data._type.Value(), data._fields.Value(), data._operand_count});
    for (size_t i = 0; i < data._operand_count; ++i) key.push_back(node.Operand(i).Id().Value());
  }
  func._id = _func_keys.Intern(key);
  if (func._id.Value() < _funcs.size()) return Func(func._id);
  return _funcs.emplace_back(std::move(func));
}

}  // namespace air
