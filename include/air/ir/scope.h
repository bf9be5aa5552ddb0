#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>

#include "air/ir/node.h"

namespace air {

// A function: nodes in ID order, which is also an order of execution. It owns its nodes, its local symbols and the
// attributes of both.
class FUNC_SCOPE {
 public:
  explicit FUNC_SCOPE(GLOB_SCOPE& glob);

  GLOB_SCOPE& Glob() const { return *_tab->locals.glob; }
  ATTR_TAB& Attr_tab() const { return _tab->locals.attr_tab; }
  // Set once GLOB_SCOPE has interned the function.
  FUNC_ID Id() const { return _id; }

  size_t Size() const { return _tab->nodes.Size(); }
  NODE_PTR Node(NODE_ID id) const { return {*_tab, id}; }
  NODE_PTR Last() const { return Node(NODE_ID(Size() - 1)); }
  NODES Nodes() const;
  NODES Nodes(OPCODE opcode) const;
  // Appends a node as it is. BUILDER is the usual way.
  NODE_PTR New_node(OPCODE opcode, TYPE_PTR type, std::span<const NODE_PTR> operands, std::span<const int64_t> fields);

  SYM_PTR New_sym(std::string_view name, TYPE_PTR type);
  size_t Sym_count() const { return _tab->locals.syms.Size(); }
  SYM_PTR Sym(SYM_ID id) const { return {_tab->locals, id}; }

  // Which nodes some root needs. A write in place and an exchange are roots: each has an effect beyond its value.
  ID_MAP<NODE_ID, bool> Live_nodes() const;

 private:
  friend class GLOB_SCOPE;

  std::unique_ptr<NODE_TAB> _tab;
  FUNC_ID _id;
};

// A fact about the dimensions that could not be proved, and that the generated function checks: on entry, or once
// the dimensions in it have been measured.
struct REQUIREMENT {
  EXPR nonnegative;
  std::string reason;
};

// One program: everything that its functions share. Two GLOB_SCOPEs share nothing, so each may have its own thread.
class GLOB_SCOPE {
 public:
  GLOB_SCOPE();
  GLOB_SCOPE(const GLOB_SCOPE&) = delete;
  GLOB_SCOPE& operator=(const GLOB_SCOPE&) = delete;
  ~GLOB_SCOPE();

  STR_TAB& Strings() { return _strings; }
  ATTR_TAB& Attr_tab() { return _globals.attr_tab; }
  SOURCE_TAB& Sources() { return _sources; }
  LIST_ID Intern_list(std::span<const int64_t> words) { return _lists.Intern(words); }
  LIST_ID Intern_list(std::span<const EXPR> exprs);
  std::span<const int64_t> List(LIST_ID id) const { return _lists[id]; }
  EXPRS Expr_list(LIST_ID id);

  EXPR_TAB& Exprs() { return *_exprs; }
  EXPR Int(int64_t value);
  EXPRS Ints(std::span<const int64_t> values);
  EXPR Product(std::span<const EXPR> factors);
  EXPR New_dim(DIM_DATA dim);
  EXPR Dim(DIM_ID id);
  const std::vector<DIM_DATA>& Dims() const;
  // Those that the caller gives, which is all but the measured ones.
  std::span<const DIM_DATA> Given_dims() const;
  // Those of them that have no usual size, and so a place in the generated interface's `dims`.
  std::span<const DIM_DATA> Listed_dims() const;
  // Remembers the name of a dimension that was fixed, or found to be another, so that options can still use it.
  void Alias_dim(const std::string& name, EXPR size) { _dim_aliases.emplace(name, size); }
  const std::map<std::string, EXPR>& Dim_aliases() const { return _dim_aliases; }
  // Does nothing if the fact is provable, and fails with `reason` if it is provably false.
  void Require(EXPR nonnegative, const std::string& reason);
  const std::vector<REQUIREMENT>& Requirements() const { return _requirements; }
  // Removes all but the first `kept`, and returns them.
  std::vector<REQUIREMENT> Take_requirements(size_t kept);

  // Adds the measured dimensions, at their bounds, to the sizes of the given ones.
  std::vector<int64_t> With_bounds(std::vector<int64_t> sizes);

  TYPE_PTR None_type();
  TYPE_PTR Scalar_type(DTYPE dtype);
  // One lane gives the scalar type.
  TYPE_PTR Vector_type(DTYPE dtype, int lanes);
  TYPE_PTR Index_type(EXPR bound = {});
  // An index that a kernel holds in 32 bits. Its dtype is i32.
  TYPE_PTR Index32_type(EXPR bound);
  TYPE_PTR Pointer_type(DTYPE dtype);
  TYPE_PTR Tensor_type(DTYPE dtype, std::span<const EXPR> shape);
  TYPE_PTR Unranked_type(DTYPE dtype);
  size_t Type_count() const { return _types.Size(); }

  // Constants up to this size are merged when equal, and are computed as soon as their operands are known.
  static constexpr int64_t SMALL_CONSTANT_BYTES = 4096;
  CONST_ID New_constant(TYPE_PTR type, BLOB bytes, STORED_CONSTANT stored = {});
  const CONST_DATA& Constant(CONST_ID id) const { return _constants[id.Value()]; }

  SYM_PTR New_sym(std::string_view name, TYPE_PTR type);
  size_t Sym_count() const { return _globals.syms.Size(); }
  SYM_PTR Sym(SYM_ID id) { return {_globals, id}; }

  // Interns a body or a kernel by its structure.
  const FUNC_SCOPE& Intern_func(FUNC_SCOPE func);
  const FUNC_SCOPE& Func(FUNC_ID id) const { return _funcs[id.Value()]; }

  // The model's function, and its global symbol, whose attributes describe the whole program.
  const FUNC_SCOPE& Entry() const { return *_entry; }
  void Set_entry(FUNC_SCOPE func) { _entry = std::make_unique<FUNC_SCOPE>(std::move(func)); }
  SYM_PTR Entry_sym() { return Sym(SYM_ID(0)); }

 private:
  friend class TYPE_PTR;
  TYPE_PTR Intern_type(TYPE_KIND kind, DTYPE dtype, int lanes, std::span<const EXPR> shape,
                       const std::optional<TENSOR_ATTRS>& attrs = {});

  STR_TAB _strings;
  INTERN_TAB<LIST_ID, int64_t> _lists;
  std::unique_ptr<EXPR_TAB> _exprs;
  std::map<std::string, EXPR> _dim_aliases;
  std::vector<REQUIREMENT> _requirements;
  ID_MAP<EXPR_ID, bool> _is_required;
  SOURCE_TAB _sources;
  SYM_TAB _globals;
  ARENA<TYPE_DATA> _types;
  HASH_INDEX _type_index;
  std::deque<TENSOR_ATTRS> _tensor_attrs;  // The first is empty.
  INTERN_TAB<ID<TENSOR_ATTRS>, char> _tensor_attr_keys;
  std::deque<CONST_DATA> _constants;
  HASH_INDEX _constant_index;
  std::deque<FUNC_SCOPE> _funcs;
  INTERN_TAB<FUNC_ID, int64_t> _func_keys;
  std::unique_ptr<FUNC_SCOPE> _entry;
};

using PROGRAM = std::unique_ptr<GLOB_SCOPE>;

}  // namespace air
