#include "codegen/emit/kernel_text.h"

#include <fmt/args.h>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "air/ir/expr_tab.h"
#include "air/ir/legality.h"
#include "air/ir/loop_views.h"
#include "air/tensor/scalar.h"
#include "codegen/emit/c_text.h"
#include "codegen/emit/operation_text.h"
#include "codegen/emit/signature.h"
#include "codegen/target/mma.h"

namespace air::codegen {
namespace {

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
  KERNEL_PRINTER(const FUNC_SCOPE& kernel, const DIALECT& dialect, const std::vector<std::string>& dim_names)
      : _kernel(kernel), _dialect(dialect), _dim_names(dim_names), _signature(kernel, dialect) {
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

  std::string Prototype(std::string_view name) {
    const std::string head =
        _signature.takes_blas ? "AIRC_LINKAGE bool" : Fill(_dialect.kernel_head, _signature.block_threads);
    return fmt::format("{} {}({})", head, name, Join(Parameters()));
  }

  std::string Print(std::string_view name) {
    _text = Prototype(name) + " {\n";
    if (_signature.takes_thread) Line("AIRC_TEAM(thread, threads);");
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
    if (_signature.takes_scratch)
      parameters.emplace_back(_signature.takes_barrier ? "float* scratch" : _dialect.scratch_parameter);
    for (const DIM_ID dim : _signature.dims)
      parameters.push_back(fmt::format("{} {}", Index_type(_dialect.dim_type), _dim_names[dim.Value()]));
    if (_signature.takes_failed) parameters.emplace_back("int* failed");
    if (_signature.takes_counters) parameters.emplace_back("unsigned* counters");
    if (_signature.takes_thread) parameters.emplace_back("int64_t thread, int64_t threads");
    if (_signature.takes_barrier) parameters.emplace_back("airc_barrier* barrier");
    if (_signature.takes_blas) parameters.emplace_back("const airc_queues& queues");
    return parameters;
  }

  template <typename... ARGS>
  void Line(fmt::format_string<ARGS...> format, ARGS&&... args) {
    _text += std::string(2 * _depth, ' ') + fmt::format(format, std::forward<ARGS>(args)...) + "\n";
  }

  static std::string_view Index_type(DTYPE dtype) { return dtype == DTYPE::I32 ? "int" : "int64_t"; }

  std::string Type_text(NODE_PTR node) const { return Type_text(node.Type()); }
  std::string Type_text(TYPE_PTR type) const {
    if (type.Is(TYPE_KIND::VECTOR)) return _dialect.vector_type(type);
    return std::string((type.Is(TYPE_KIND::INDEX) ? Index_type : C_type)(type.Dtype()));
  }

  const std::string& Text(NODE_PTR node) const { return _texts[node.Id()]; }
  std::string Texts(const NODES& nodes) const {
    return Join(nodes, ", ", [&](NODE_PTR node) { return Text(node); });
  }
  std::string Operand(NODE_PTR node) const { return Is_primary(Text(node)) ? Text(node) : "(" + Text(node) + ")"; }
  // The IR's arithmetic is exact, and C's is as wide as its operands.
  std::string Index(EXPR expr) const {
    std::optional<bool> fits;
    const auto leaf = [&](const std::string& name, DTYPE dtype) {
      if (dtype != DTYPE::I32) return name;
      if (!fits) fits = Fits_32_bits(expr);
      return *fits ? name : "(int64_t)" + name;
    };
    return Expr_text(
        expr, [&](NODE_ID var) { return leaf(_texts[var], _kernel.Node(var).Dtype()); },
        [&](DIM_ID dim) { return leaf(_dim_names[dim.Value()], _dialect.dim_type); });
  }
  std::string Indices(const EXPRS& exprs) const {
    return Join(exprs, ", ", [&](EXPR expr) { return Index(expr); });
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
        if (!_dialect.coordinate.empty()) Line("{}", Fill(_dialect.coordinate, Type_text(node), text));
        return;
      case OPCODE::SHARED:
        text = name;
        return Line("{0}* const {1} = ({0}*)(airc_shared + {2});", C_type(node.Dtype()), name,
                    node.As<SHARED_ARRAY>().offset);
      case OPCODE::FRAGMENT: text = name; return Line("airc_sums {0};\n{1:{2}}airc_clear({0});", name, "", 2 * _depth);
      case OPCODE::READ_FRAGMENT: {
        const FRAGMENT_ACCESS read = node.As<FRAGMENT_ACCESS>();
        text = name;
        Line("airc_{}<airc_{}> {};", read.is_right ? "right" : "left", Name_of(node.Dtype()), name);
        return Line("airc_read_fragment({}, {}, {});", name, Address(read.pointer, read.at), read.stride);
      }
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
    if (node.Is(OPCODE::SHUFFLE) || node.Is(OPCODE::ARRIVE) || node.Is(OPCODE::LOAD_MATRICES) ||
        node.Is(OPCODE::MULTIPLY_IN_WARP))
      return false;
    return !node.Type().Is(TYPE_KIND::INDEX) && _uses[node.Id()] == 1 && value.size() <= MAX_LENGTH &&
           _epoch[_last_user[node.Id()]] == _epoch[node.Id()];
  }

  void Print_statement(NODE_PTR node) {
    const NODES in = node.Operands();
    switch (node.Opcode()) {
      case OPCODE::FOR: {
        const std::string& i = _texts[node.Id()] = fmt::format("i{}", node.Id().Value());
        const COUNTED_LOOP loop = node.As<COUNTED_LOOP>();
        const std::string step = loop.step == 1 ? "++" + i : i + " += " + Index(loop.step);
        Line("for ({4} {0} = {1}; {0} < {2}; {3}) {{", i, Index(loop.from), Index(loop.to), step, Type_text(node));
        ++_depth;
        return;
      }
      case OPCODE::IF:
        Line("if ({}) {{", Text(in[0]));
        ++_depth;
        return;
      case OPCODE::END: --_depth; return Line("}}");
      case OPCODE::VACATE:
      case OPCODE::COMMIT_COPIES:
      case OPCODE::CLAIM_TILES:
      case OPCODE::RELEASE_TILES: return Line("airc_{}();", node.Meta().name);
      case OPCODE::ZERO_TILE: return Line("airc_zero_tile({});", node.Int());
      case OPCODE::LOAD_TILE:
      case OPCODE::STORE_TILE: {
        const TILE_ACCESS access = node.As<TILE_ACCESS>();
        return Line("airc_{}({}, {}, {});", access.streams ? "stream_tile" : node.Meta().name, access.tile,
                    Address(access.pointer, access.at), Index(access.stride));
      }
      case OPCODE::MULTIPLY_TILES: {
        const TILE_STEP step = node.As<TILE_STEP>();
        return Line("{};", Fill(Find_mma(step.mma).spelling, step.sums, step.left, step.right));
      }
      case OPCODE::SET: return Line("{} = {};", Text(in[0]), Text(in[1]));
      case OPCODE::PREFETCH: {
        const auto [streams, bytes] = node.As<PREFETCH_STREAMS>();
        if (streams == 0) return Line("airc_prefetch({}, {});", Text(in[0]), Index(node.Expr()));
        return Line("airc_prefetch_streams({}, {}, {}, {});", Text(in[0]), Index(node.Expr()), streams, bytes);
      }
      case OPCODE::ROUND_BLOCK: return Line("airc_round_block({}, {});", Text(in[0]), Text(in[1]));
      case OPCODE::MULTIPLY_BLOCK:
        return Line("airc_multiply_{}({}, {});", node.As<BLOCK_STEP>().encoding, Texts(in),
                    Index(node.As<BLOCK_STEP>().rows));
      case OPCODE::MULTIPLY_ROWS: {
        const ROWS_STEP step = node.As<ROWS_STEP>();
        return Line("{}({}, {}, {}, {} != 0);", Find_mma(step.mma).spelling, Texts(in), step.depth, step.stride,
                    Index(step.adds));
      }
      case OPCODE::SORT_ROW:
      case OPCODE::SORT_IN_BLOCK:
        return Line("airc_{}({}, {}, {});", node.Meta().name, Texts(in), Indices(node.As<ROW_SORT>().sizes),
                    Indices(node.As<ROW_SORT>().strides));
      case OPCODE::BARRIER:
        if (_signature.takes_barrier) return Line("AIRC_BARRIER(barrier, threads)");
        return Line("__sync{}();", node.Int() == 0 ? "threads" : "warp");
      case OPCODE::COPY_ASYNC: {
        const ASYNC_COPY copy = node.As<ASYNC_COPY>();
        return Line("airc_copy_async<{}>({}, {}, {}, {});", copy.count, Address(copy.to, copy.to_at), Text(copy.from),
                    Index(copy.from_at), Guard(copy.guard));
      }
      case OPCODE::WAIT_COPIES: return Line("airc_wait_copies<{}>();", node.Int());
      case OPCODE::MULTIPLY_FRAGMENTS: return Line("airc_multiply_fragments({});", Texts(in));
      case OPCODE::WRITE_FRAGMENT: {
        const FRAGMENT_ACCESS write = node.As<FRAGMENT_ACCESS>();
        return Line("airc_write_fragment({}, {}, {});", Address(write.pointer, write.at), write.stride, Text(in[1]));
      }
      case OPCODE::BLAS_PRODUCT: {
        const BLAS_CALL call = node.As<BLAS_CALL>();
        const auto type = [&](size_t operand) { return "AIRC_" + Upper_case(Name_of(in[operand].Dtype())); };
        return Line("return airc_blas_product(queues, {}, {}, {}, {{{}}}, {{{}}}, {{{}}});", type(0), type(1),
                    Texts(in), Indices(call.sizes), Indices(call.left_strides), Indices(call.right_strides));
      }
      default:
        if (in[1].Type().Lanes() == 1) return Line("{}[{}] = {};", Text(in[0]), Index(node.Expr()), Text(in[1]));
        return Line("{};",
                    Fill(Active_lanes(node).empty() ? _dialect.vector_store : Masked(_dialect.masked_store),
                         Type_text(in[1]), Address(in[0], node.Expr()), Text(in[1]), Indices(Active_lanes(node))));
    }
  }

  static std::string_view Masked(std::string_view spelling) {
    if (spelling.empty()) Fail("this target cannot mask a vector");
    return spelling;
  }

  std::string Read(NODE_PTR node) const {
    const auto [pointer, at, guard] = node.As<GUARDED_READ>();
    const int lanes = node.Type().Lanes();
    const EXPRS active = Active_lanes(node);
    const std::string stored = Type_text(Stored_type(node));
    std::string read =
        lanes == 1       ? fmt::format("{}[{}]{}", Text(pointer), Index(at), node.Dtype() == DTYPE::BOOL ? " != 0" : "")
        : active.empty() ? Fill(_dialect.vector_load, stored, Address(pointer, at), lanes)
                         : Fill(Masked(_dialect.masked_load), stored, Address(pointer, at), Indices(active));
    if (pointer.Dtype() != node.Dtype()) read = fmt::format("airc_vec_of_{}({})", Name_of(pointer.Dtype()), read);
    if (guard.empty()) return read;
    return fmt::format("{} ? {} : {}", Guard(guard), read,
                       lanes == 1 ? "0" : Fill(_dialect.vector_zero, Type_text(node)));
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
      case OPCODE::PACK: return Fill(_dialect.vector_of, Type_text(node), C_type(node.Dtype()), Texts(node.Operands()));
      case OPCODE::ADD_QUADS:
      case OPCODE::MULTIPLY_ADD: {
        const MMA_STEP step = node.As<MMA_STEP>();
        return Fill(Find_mma(step.mma).spelling, Text(step.sums), Address(step.left, step.at), Text(step.right));
      }
      case OPCODE::LOAD_MATRICES: {
        const MATRIX_LOAD load = node.As<MATRIX_LOAD>();
        return fmt::format("airc_load_matrices<{}>({})", load.is_transposed, Address(load.pointer, load.at));
      }
      case OPCODE::MULTIPLY_IN_WARP:
        return Fill(Find_mma(node.Str()).spelling, Text(node.Operand(0)), Text(node.Operand(1)), Text(node.Operand(2)));
      case OPCODE::SHUFFLE:
        return fmt::format("airc_shuffle<{}>({}, {})", C_type(node.Dtype()), Text(node.Operand(0)), node.Int());
      case OPCODE::ARRIVE:
        return fmt::format("airc_arrive(&counters[{}], {})", Index(node.As<ARRIVAL>().counter),
                           Index(node.As<ARRIVAL>().blocks));
      default: break;
    }
    const std::string format = Operation_format(node);
    const bool is_call = Is_word_char(format[0]);
    fmt::dynamic_format_arg_store<fmt::format_context> operands;
    for (const NODE_PTR operand : node.Operands()) operands.push_back(is_call ? Text(operand) : Operand(operand));
    return fmt::vformat(format, operands);
  }

  const FUNC_SCOPE& _kernel;
  const DIALECT& _dialect;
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

std::string Expr_text(EXPR expr, std::function<std::string(NODE_ID)> var, std::function<std::string(DIM_ID)> dim) {
  return Spell(expr, {.var = std::move(var),
                      .dim = std::move(dim),
                      .min = "airc_min_i64",
                      .max = "airc_max_i64",
                      .floor_div = "airc_floor_div",
                      .floor_mod = "airc_floor_mod",
                      .comparison_cast = "(int64_t)"});
}

std::string Kernel_text(const FUNC_SCOPE& kernel, std::string_view name, const DIALECT& dialect,
                        const std::vector<std::string>& dim_names) {
  return KERNEL_PRINTER(kernel, dialect, dim_names).Print(name);
}

std::string Kernel_prototype(const FUNC_SCOPE& kernel, std::string_view name, const DIALECT& dialect,
                             const std::vector<std::string>& dim_names) {
  return KERNEL_PRINTER(kernel, dialect, dim_names).Prototype(name);
}

}  // namespace air::codegen
