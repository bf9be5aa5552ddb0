#include "codegen/emit/kernel_text.h"

#include <fmt/args.h>

#include <algorithm>
#include <cmath>

#include "air/base/text.h"
#include "air/ir/expr_tab.h"
#include "air/tensor/scalar.h"
#include "codegen/emit/c_text.h"
#include "codegen/emit/operation_text.h"
#include "codegen/emit/signature.h"
#include "codegen/target/mma.h"

namespace air::codegen {
namespace {

std::string Spell_in_c(EXPR expr, std::function<std::string(NODE_ID)> var, std::function<std::string(DIM_ID)> dim) {
  return Spell(expr, {.var = std::move(var),
                      .dim = std::move(dim),
                      .min = "airc_min_i64",
                      .max = "airc_max_i64",
                      .floor_div = "airc_floor_div",
                      .floor_mod = "airc_floor_mod",
                      .comparison_cast = "(int64_t)"});
}

// Whether its value, and every step towards that, provably fits 32 bits.
bool Is_small(EXPR expr) {
  // Half of the range, so that a loop's counter can pass its end by a step.
  constexpr double LIMIT = 1 << 30;
  EXPR_TAB& tab = expr.Tab();
  double reach = 0;
  for (const TERM& term : tab.Terms(expr)) {
    double size = std::abs(static_cast<double>(term.coefficient));
    for (const ATOM_ID factor : tab.Factors(term)) {
      const ATOM& atom = tab.Atom(factor);
      const bool is_leaf = atom.kind == ATOM_KIND::VAR || atom.kind == ATOM_KIND::DIM;
      if (!is_leaf && !(Is_small(tab.Left(atom)) && Is_small(tab.Right(atom)))) return false;
      const RANGE range = tab.Range(atom);
      size *= static_cast<double>(std::max({range.max, -range.min, int64_t{1}}));
    }
    reach += size;
  }
  return reach < LIMIT;
}

// Whether the text can be an operand as it is: a name, a number, a call, or a subscript.
bool Is_primary(std::string_view text) {
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == ')' || c == ']' || c == '}') {
      if (--depth == 0 && text[0] == '(' && at + 1 != text.size()) return false;
    } else if (c == '(' || c == '[' || c == '{') {
      ++depth;
    } else if (depth == 0 && !Is_word_char(c) && c != '.') {
      return false;
    }
  }
  return true;
}

// The function that loads or stores a CPU's vector.
std::string Vector_access(std::string_view verb, DTYPE dtype) {
  if (dtype == DTYPE::F32) return fmt::format("airc_vec_{}", verb);
  return fmt::format("airc_{}_{}_{}", Is_float(dtype) ? "vec" : "ints", verb, Name_of(dtype));
}

class KERNEL_PRINTER {
 public:
  KERNEL_PRINTER(const FUNC_SCOPE& kernel, const TARGET& target, const std::vector<std::string>& dim_names)
      : _kernel(kernel), _target(target), _dim_names(dim_names), _signature(kernel, target) {
    int epoch = 0;
    for (const NODE_PTR node : kernel.Nodes()) {
      _epoch[node.Id()] = epoch;
      if (node.Meta().category == OPR_CAT::STMT) ++epoch;
      for (const NODE_PTR input : node.Inputs()) {
        ++_uses[input.Id()];
        _last_user[input.Id()] = node.Id();
      }
    }
  }

  std::string Print(std::string_view name) {
    const std::string head = _signature.takes_blas ? "static bool"
                             : _target.is_cuda     ? fmt::format("AIRC_KERNEL({}) void", _signature.block_threads)
                                                   : "AIRC_KERNEL void";
    _text = fmt::format("{} {}({}) {{\n", head, name, Join(Parameters()));
    if (_uses[_kernel.Nodes(OPCODE::CAPTURE)[0].Id()] == 0) Line("(void)out;");
    for (const NODE_PTR node : _kernel.Nodes()) Print_node(node);
    return _text + "}\n";
  }

 private:
  std::vector<std::string> Parameters() {
    std::vector<std::string> parameters;
    size_t position = 0;
    for (const NODE_PTR capture : _kernel.Nodes(OPCODE::CAPTURE)) {
      if (!_signature.takes_pointer[position++]) continue;
      const bool is_input = !parameters.empty();
      _is_read_only[capture.Id()] = is_input;
      _texts[capture.Id()] = is_input ? fmt::format("in{}", parameters.size() - 1) : "out";
      parameters.push_back(
          fmt::format("{}{}* AIRC_RESTRICT {}", is_input ? "const " : "", C_type(capture.Dtype()), Text(capture)));
    }
    // A GPU's blocks read each other's scratch.
    if (_signature.takes_scratch)
      parameters.emplace_back(_target.is_cuda ? "float* scratch" : "float* AIRC_RESTRICT scratch");
    for (const DIM_ID dim : _signature.dims)
      parameters.push_back((_target.is_cuda ? "int " : "int64_t ") + _dim_names[dim.Value()]);
    if (_signature.takes_failed) parameters.emplace_back("int* failed");
    if (_signature.takes_counters) parameters.emplace_back("unsigned* counters");
    if (_signature.takes_thread) parameters.emplace_back("int64_t thread, int64_t threads");
    if (_signature.takes_blas) parameters.emplace_back("const airc_queues& queues");
    return parameters;
  }

  template <typename... ARGS>
  void Line(fmt::format_string<ARGS...> format, ARGS&&... args) {
    _text += std::string(2 * _depth, ' ') + fmt::format(format, std::forward<ARGS>(args)...) + "\n";
  }

  // A GPU's registers have 32 bits, so there an index is only as wide as it must be.
  bool Is_narrow(NODE_PTR index) const {
    return _target.is_cuda && Is_small(index.Var()) &&
           (!index.Is(OPCODE::FOR) || std::ranges::all_of(index.All_exprs(), Is_small));
  }

  std::string Type_text(NODE_PTR node) const {
    const TYPE_PTR type = node.Type();
    if (type.Is(TYPE_KIND::INDEX)) return Is_narrow(node) ? "int" : "int64_t";
    if (!type.Is(TYPE_KIND::VECTOR)) return std::string(C_type(type.Dtype()));
    if (_target.is_cuda) return fmt::format("airc_pack<{}, {}>", C_type(type.Dtype()), type.Lanes());
    return type.Dtype() == DTYPE::BOOL ? "airc_mask" : Is_integer_vector(type) ? "airc_ints" : "airc_vec";
  }

  const std::string& Text(NODE_PTR node) const { return _texts[node.Id()]; }
  std::string Texts(const NODES& nodes) const {
    return Join(nodes, ", ", [&](NODE_PTR node) { return Text(node); });
  }
  std::string Operand(NODE_PTR node) const { return Is_primary(Text(node)) ? Text(node) : "(" + Text(node) + ")"; }
  std::string Index(EXPR expr) const {
    const bool is_widened = _target.is_cuda && !Is_small(expr);
    const auto leaf = [&](const std::string& name, bool is_narrow) {
      return is_widened && is_narrow ? "(int64_t)" + name : name;
    };
    return Spell_in_c(
        expr, [&](NODE_ID var) { return leaf(_texts[var], Is_narrow(_kernel.Node(var))); },
        [&](DIM_ID dim) { return leaf(_dim_names[dim.Value()], true); });
  }
  std::string Address(NODE_PTR pointer, EXPR at) const {
    return at == 0 ? Text(pointer) : fmt::format("&{}[{}]", Text(pointer), Index(at));
  }
  std::string Guard(const EXPRS& guard) const {
    return guard.empty() ? "1" : Join(guard, " && ", [&](EXPR part) { return Index(part) + " >= 0"; });
  }

  void Print_node(NODE_PTR node) {
    const std::string name = fmt::format("v{}", node.Id().Value());
    std::string& text = _texts[node.Id()];
    switch (node.Opcode()) {
      case OPCODE::CAPTURE: return;
      case OPCODE::SCRATCH: text = "scratch"; return;
      case OPCODE::THREAD:
      case OPCODE::THREADS:
      case OPCODE::BLOCK:
        text = node.Meta().name;
        if (_target.is_cuda) Line("const {0} {1} = ({0}){1}Idx.x;", Type_text(node), text);
        return;
      case OPCODE::SHARED:
        text = name;
        return Line("{0}* const {1} = ({0}*)(airc_shared + {2});", C_type(node.Dtype()), name, node.Int(0));
      case OPCODE::FRAGMENT: text = name; return Line("airc_sums {0};\n{1:{2}}airc_clear({0});", name, "", 2 * _depth);
      case OPCODE::READ_FRAGMENT:
        text = name;
        Line("airc_{}<airc_{}> {};", node.Int(2) == 0 ? "left" : "right", Name_of(node.Dtype()), name);
        return Line("airc_read_fragment({}, {}, {});", name, Address(node.Operand(0), node.Expr()), node.Int(1));
      case OPCODE::VAR: text = name; return Line("{} {} = {};", Type_text(node), name, Text(node.Operand(0)));
      case OPCODE::ADVANCE:
        text = name;
        _is_read_only[node.Id()] = bool{_is_read_only[node.Operand(0).Id()]};
        return Print_advance(node);
      default: break;
    }
    if (node.Meta().category == OPR_CAT::STMT) return Print_statement(node);
    std::string value = Value(node);
    if (!Is_inlined(node, value)) Line("const {} {} = {};", Type_text(node), name, std::exchange(value, name));
    text = value;
  }

  void Print_advance(NODE_PTR node) {
    const std::string type = fmt::format("{}{}*", _is_read_only[node.Id()] ? "const " : "", C_type(node.Dtype()));
    const std::string cast = node.Dtype() == node.Operand(0).Dtype() ? "" : "(" + type + ")";
    Line("{} const {} = {}{};", type, Text(node), cast, Address(node.Operand(0), node.Expr()));
  }

  // A value is written where it is used if that is once, and no statement between could change what it reads.
  bool Is_inlined(NODE_PTR node, const std::string& value) const {
    constexpr size_t MAX_LENGTH = 72;
    if (Literal_value(node)) return true;
    // Every thread must get to these, so they cannot go into one side of a choice.
    if (node.Is(OPCODE::SHUFFLE) || node.Is(OPCODE::ARRIVE)) return false;
    return !node.Type().Is(TYPE_KIND::INDEX) && _uses[node.Id()] == 1 && value.size() <= MAX_LENGTH &&
           _epoch[_last_user[node.Id()]] == _epoch[node.Id()];
  }

  void Print_statement(NODE_PTR node) {
    const NODES in = node.Operands();
    switch (node.Opcode()) {
      case OPCODE::FOR: {
        const std::string& i = _texts[node.Id()] = fmt::format("i{}", node.Id().Value());
        const std::string step = node.Expr(2) == 1 ? "++" + i : i + " += " + Index(node.Expr(2));
        Line("for ({4} {0} = {1}; {0} < {2}; {3}) {{", i, Index(node.Expr(0)), Index(node.Expr(1)), step,
             Type_text(node));
        ++_depth;
        return;
      }
      case OPCODE::IF:
        Line("if ({}) {{", Text(in[0]));
        ++_depth;
        return;
      case OPCODE::END: --_depth; return Line("}}");
      case OPCODE::VACATE: return Line("airc_vacate();");
      case OPCODE::SET: return Line("{} = {};", Text(in[0]), Text(in[1]));
      case OPCODE::PREFETCH: return Line("airc_prefetch({}, {});", Text(in[0]), Index(node.Expr()));
      case OPCODE::ROUND_BLOCK: return Line("airc_round_block({}, {});", Text(in[0]), Text(in[1]));
      case OPCODE::MULTIPLY_BLOCK:
        return Line("airc_multiply_{}({}, {}, {}, {});", node.Str(), Text(in[0]), Text(in[1]), Text(in[2]),
                    Index(node.Expr(1)));
      case OPCODE::SORT_ROW:
        return Line("airc_sort_row({}, {}, {}, {}, {});", Texts(in), Index(node.Exprs(0)[0]), Index(node.Exprs(0)[1]),
                    Index(node.Exprs(1)[0]), Index(node.Exprs(1)[1]));
      case OPCODE::BARRIER: return Line("__sync{}();", node.Int() == 0 ? "threads" : "warp");
      case OPCODE::MULTIPLY_FRAGMENTS: return Line("airc_multiply_fragments({});", Texts(in));
      case OPCODE::WRITE_FRAGMENT:
        return Line("airc_write_fragment({}, {}, {});", Address(in[0], node.Expr()), node.Int(1), Text(in[1]));
      case OPCODE::BLAS_PRODUCT: {
        const auto list = [&](size_t field) {
          return Join(node.Exprs(field), ", ", [&](EXPR size) { return Index(size); });
        };
        const auto type = [&](size_t operand) { return "AIRC_" + Upper_case(Name_of(in[operand].Dtype())); };
        return Line("return airc_blas_product(queues, {}, {}, {}, {{{}}}, {{{}}}, {{{}}});", type(0), type(1),
                    Texts(in), list(0), list(1), list(2));
      }
      default:
        if (in[1].Type().Lanes() > 1) {
          const std::string store = _target.is_cuda ? "airc_store" : Vector_access("store", in[0].Dtype());
          return Line("{}({}, {});", store, Address(in[0], node.Expr()), Text(in[1]));
        }
        return Line("{}[{}] = {};", Text(in[0]), Index(node.Expr()), Text(in[1]));
    }
  }

  std::string Unguarded_read(NODE_PTR node) const {
    const NODE_PTR pointer = node.Operand(0);
    if (node.Type().Lanes() == 1)
      return fmt::format("{}[{}]{}", Text(pointer), Index(node.Expr()), node.Dtype() == DTYPE::BOOL ? " != 0" : "");
    if (_target.is_cuda) return fmt::format("airc_load<{}>({})", node.Type().Lanes(), Address(pointer, node.Expr()));
    return fmt::format("{}({})", Vector_access("load", pointer.Dtype()), Address(pointer, node.Expr()));
  }

  std::string Read(NODE_PTR node) const {
    if (node.Exprs(1).empty()) return Unguarded_read(node);
    const std::string zero = node.Type().Lanes() == 1 ? "0"
                             : _target.is_cuda        ? Type_text(node) + "()"
                                                      : Type_text(node) + "_splat(0)";
    return fmt::format("{} ? {} : {}", Guard(node.Exprs(1)), Unguarded_read(node), zero);
  }

  std::string Value(NODE_PTR node) const {
    if (const auto literal = Literal_value(node)) return Number_literal(node.Dtype(), *literal);
    switch (node.Opcode()) {
      case OPCODE::INDEX: return Index(node.Expr());
      case OPCODE::WITHIN: return Guard(node.Exprs());
      case OPCODE::GET: return Text(node.Operand(0));
      case OPCODE::READ: return Read(node);
      case OPCODE::CHECK:
        return fmt::format("airc_check_index({}, {}, failed)", Text(node.Operand(0)), Index(node.Type().Bound()));
      case OPCODE::PACK:
        if (_target.is_cuda) return fmt::format("airc_pack_of<{}>({})", C_type(node.Dtype()), Texts(node.Operands()));
        return fmt::format("({}){{{}}}", Type_text(node), Texts(node.Operands()));
      case OPCODE::ADD_QUADS:
      case OPCODE::MULTIPLY_ADD: {
        const MMA& mma =
            node.Is(OPCODE::ADD_QUADS) ? *Choose_mma(_target, DTYPE::U8, DTYPE::I8) : Find_mma(node.Str(1));
        return fmt::format(fmt::runtime(mma.spelling), Text(node.Operand(0)), Address(node.Operand(1), node.Expr()),
                           Text(node.Operand(2)));
      }
      case OPCODE::SHUFFLE:
        return fmt::format("airc_shuffle<{}>({}, {})", C_type(node.Dtype()), Text(node.Operand(0)), node.Int());
      case OPCODE::ARRIVE:
        return fmt::format("airc_arrive(&counters[{}], {})", Index(node.Expr(0)), Index(node.Expr(1)));
      default: break;
    }
    const std::string format = Operation_format(node);
    const bool is_call = Is_word_char(format[0]);
    fmt::dynamic_format_arg_store<fmt::format_context> operands;
    for (const NODE_PTR operand : node.Operands()) operands.push_back(is_call ? Text(operand) : Operand(operand));
    return fmt::vformat(format, operands);
  }

  const FUNC_SCOPE& _kernel;
  const TARGET& _target;
  const std::vector<std::string>& _dim_names;
  SIGNATURE _signature;
  ID_MAP<NODE_ID, int> _uses;
  ID_MAP<NODE_ID, NODE_ID> _last_user;
  ID_MAP<NODE_ID, int> _epoch;  // How many statements come before the node.
  ID_MAP<NODE_ID, std::string> _texts;
  ID_MAP<NODE_ID, bool> _is_read_only;
  std::string _text;
  size_t _depth = 1;
};

}  // namespace

std::string Expr_text(EXPR expr, const std::vector<std::string>& dim_names) {
  return Spell_in_c(
      expr, [](NODE_ID var) { return fmt::format("v{}", var.Value()); },
      [&](DIM_ID dim) { return dim_names[dim.Value()]; });
}

std::string Kernel_text(const FUNC_SCOPE& kernel, std::string_view name, const TARGET& target,
                        const std::vector<std::string>& dim_names) {
  return KERNEL_PRINTER(kernel, target, dim_names).Print(name);
}

}  // namespace air::codegen
