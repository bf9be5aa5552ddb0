#include "codegen/emit/kernel_text.h"

#include <fmt/args.h>

#include <algorithm>

#include "air/base/text.h"
#include "air/ir/expr_tab.h"
#include "air/tensor/scalar.h"
#include "codegen/emit/c_text.h"
#include "codegen/emit/operation_text.h"

namespace air::codegen {
namespace {

std::string Spell_in_c(EXPR expr, const std::vector<std::string>& dim_names, std::function<std::string(NODE_ID)> var) {
  return Spell(expr, {.var = std::move(var),
                      .dim = [&](DIM_ID dim) { return dim_names[dim.Value()]; },
                      .min = "airc_min_i64",
                      .max = "airc_max_i64",
                      .floor_div = "airc_floor_div",
                      .floor_mod = "airc_floor_mod"});
}

std::string Type_text(TYPE_PTR type) {
  if (type.Is(TYPE_KIND::VECTOR)) return type.Dtype() == DTYPE::BOOL ? "airc_mask" : "airc_vec";
  return std::string(C_type(type.Dtype()));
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

class KERNEL_PRINTER {
 public:
  KERNEL_PRINTER(const FUNC_SCOPE& kernel, const TARGET& target, const std::vector<std::string>& dim_names)
      : _kernel(kernel), _target(target), _dim_names(dim_names) {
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
    _text = fmt::format("AIRC_KERNEL void {}({}) {{\n", name, Join(Parameters()));
    if (_uses[_kernel.Nodes(OPCODE::CAPTURE)[0].Id()] == 0) Line("(void)out;");
    for (const NODE_PTR node : _kernel.Nodes()) Print_node(node);
    return _text + "}\n";
  }

 private:
  std::vector<std::string> Parameters() {
    std::vector<std::string> parameters;
    const SIGNATURE signature(_kernel, _target);
    size_t position = 0;
    for (const NODE_PTR capture : _kernel.Nodes(OPCODE::CAPTURE)) {
      if (!signature.takes_pointer[position++]) continue;
      const bool is_input = !parameters.empty();
      _is_read_only[capture.Id()] = is_input;
      _texts[capture.Id()] = is_input ? fmt::format("in{}", parameters.size() - 1) : "out";
      parameters.push_back(
          fmt::format("{}{}* AIRC_RESTRICT {}", is_input ? "const " : "", C_type(capture.Dtype()), Text(capture)));
    }
    if (signature.takes_scratch) parameters.emplace_back("float* AIRC_RESTRICT scratch");
    for (const DIM_ID dim : signature.dims) parameters.push_back("int64_t " + _dim_names[dim.Value()]);
    if (signature.takes_failed) parameters.emplace_back("int* failed");
    if (signature.takes_thread) parameters.emplace_back("int64_t thread, int64_t threads");
    return parameters;
  }

  template <typename... ARGS>
  void Line(fmt::format_string<ARGS...> format, ARGS&&... args) {
    _text += std::string(2 * _depth, ' ') + fmt::format(format, std::forward<ARGS>(args)...) + "\n";
  }

  const std::string& Text(NODE_PTR node) const { return _texts[node.Id()]; }
  std::string Operand(NODE_PTR node) const { return Is_primary(Text(node)) ? Text(node) : "(" + Text(node) + ")"; }
  std::string Index(EXPR expr) const {
    return Spell_in_c(expr, _dim_names, [&](NODE_ID var) { return _texts[var]; });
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
        text = node.Meta().name;
        if (!_target.is_cuda) return;
        return Line("const int64_t {} = {};", text,
                    node.Is(OPCODE::THREAD) ? "(int64_t)blockIdx.x * blockDim.x + threadIdx.x"
                                            : "(int64_t)gridDim.x * blockDim.x");
      case OPCODE::VAR: text = name; return Line("{} {} = {};", Type_text(node.Type()), name, Text(node.Operand(0)));
      case OPCODE::ADVANCE:
        text = name;
        _is_read_only[node.Id()] = bool{_is_read_only[node.Operand(0).Id()]};
        return Print_advance(node);
      default: break;
    }
    if (node.Meta().category == OPR_CAT::STMT) return Print_statement(node);
    std::string value = Value(node);
    if (!Is_inlined(node, value)) Line("const {} {} = {};", Type_text(node.Type()), name, std::exchange(value, name));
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
    return !node.Type().Is(TYPE_KIND::INDEX) && _uses[node.Id()] == 1 && value.size() <= MAX_LENGTH &&
           _epoch[_last_user[node.Id()]] == _epoch[node.Id()];
  }

  void Print_statement(NODE_PTR node) {
    const NODES in = node.Operands();
    switch (node.Opcode()) {
      case OPCODE::FOR: {
        const std::string& i = _texts[node.Id()] = fmt::format("i{}", node.Id().Value());
        const std::string step = node.Expr(2) == 1 ? "++" + i : i + " += " + Index(node.Expr(2));
        Line("for (int64_t {0} = {1}; {0} < {2}; {3}) {{", i, Index(node.Expr(0)), Index(node.Expr(1)), step);
        ++_depth;
        return;
      }
      case OPCODE::IF:
        Line("if ({}) {{", Text(in[0]));
        ++_depth;
        return;
      case OPCODE::END: --_depth; return Line("}}");
      case OPCODE::SET: return Line("{} = {};", Text(in[0]), Text(in[1]));
      case OPCODE::PREFETCH: return Line("airc_prefetch({}, {});", Text(in[0]), Index(node.Expr()));
      case OPCODE::ROUND_BLOCK: return Line("airc_round_block({}, {});", Text(in[0]), Text(in[1]));
      case OPCODE::MULTIPLY_BLOCK:
        return Line("airc_multiply_{}({}, {}, {}, {});", node.Str(), Text(in[0]), Text(in[1]), Text(in[2]),
                    Index(node.Expr(1)));
      default:
        if (in[1].Type().Lanes() > 1) return Line("airc_vec_store({}, {});", Address(in[0], node.Expr()), Text(in[1]));
        return Line("{}[{}] = {};", Text(in[0]), Index(node.Expr()), Text(in[1]));
    }
  }

  std::string Read(NODE_PTR node) const {
    const bool is_vector = node.Type().Lanes() > 1;
    const DTYPE stored = node.Operand(0).Dtype();
    const std::string suffix = Is_half(stored) ? fmt::format("_{}", Name_of(stored)) : "";
    std::string value = is_vector ? fmt::format("airc_vec_load{}({})", suffix, Address(node.Operand(0), node.Expr()))
                                  : fmt::format("{}[{}]", Text(node.Operand(0)), Index(node.Expr()));
    if (node.Dtype() == DTYPE::BOOL) value += " != 0";
    if (node.Exprs(1).empty()) return value;
    return fmt::format("{} ? {} : {}", Guard(node.Exprs(1)), value, is_vector ? "airc_vec_splat(0.0f)" : "0");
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
        return "(airc_vec){" + Join(node.Operands(), ", ", [&](NODE_PTR lane) { return Text(lane); }) + "}";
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
  ID_MAP<NODE_ID, int> _uses;
  ID_MAP<NODE_ID, NODE_ID> _last_user;
  ID_MAP<NODE_ID, int> _epoch;  // How many statements come before the node.
  ID_MAP<NODE_ID, std::string> _texts;
  ID_MAP<NODE_ID, bool> _is_read_only;
  std::string _text;
  size_t _depth = 1;
};

}  // namespace

SIGNATURE::SIGNATURE(const FUNC_SCOPE& kernel, const TARGET& target)
    : takes_scratch(!kernel.Nodes(OPCODE::SCRATCH).empty()),
      takes_failed(!kernel.Nodes(OPCODE::CHECK).empty()),
      takes_thread(!target.is_cuda && !kernel.Nodes(OPCODE::THREAD).empty()) {
  const auto is_live = kernel.Live_nodes();
  for (const NODE_PTR capture : kernel.Nodes(OPCODE::CAPTURE))
    takes_pointer.push_back(takes_pointer.empty() || is_live[capture.Id()]);
  std::set<DIM_ID> used;
  for (const NODE_PTR node : kernel.Nodes()) {
    for (const EXPR expr : node.Is(OPCODE::CHECK) ? node.Shape() : node.All_exprs())
      used.insert(expr.Dims().begin(), expr.Dims().end());
  }
  dims.assign(used.begin(), used.end());
}

std::string Expr_text(EXPR expr, const std::vector<std::string>& dim_names) {
  return Spell_in_c(expr, dim_names, [](NODE_ID var) { return fmt::format("v{}", var.Value()); });
}

std::string Kernel_text(const FUNC_SCOPE& kernel, std::string_view name, const TARGET& target,
                        const std::vector<std::string>& dim_names) {
  return KERNEL_PRINTER(kernel, target, dim_names).Print(name);
}

}  // namespace air::codegen
