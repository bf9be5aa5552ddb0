#include "codegen/emit/operation_text.h"

#include <array>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "codegen/emit/c_text.h"

namespace air::codegen {
namespace {

// In `real`, $f is libm's suffix and $t the dtype. In `integer`, $T is the C type, $w is i64 or u64, and $n is the same
// or i32 if that holds the type. Arithmetic is done in uint64_t, where it wraps.
struct SPELLING {
  OPCODE opcode;
  std::string_view real;
  std::string_view vector = {};
  std::string_view integer = {};
};

// clang-format off
constexpr std::array SPELLINGS = {
    SPELLING{OPCODE::ADD,      "{0} + {1}",             "{0} + {1}",              "($T)((uint64_t){0} + (uint64_t){1})"},
    SPELLING{OPCODE::SUB,      "{0} - {1}",             "{0} - {1}",              "($T)((uint64_t){0} - (uint64_t){1})"},
    SPELLING{OPCODE::MUL,      "{0} * {1}",             "{0} * {1}",              "($T)((uint64_t){0} * (uint64_t){1})"},
    SPELLING{OPCODE::DIV,      "{0} / {1}",             "{0} / {1}",              "($T)airc_div_$n({0}, {1})"},
    SPELLING{OPCODE::REM,      "fmod$f({0}, {1})",      "",                       "($T)airc_rem_$w({0}, {1})"},
    SPELLING{OPCODE::POW,      "pow$f({0}, {1})",       "airc_vec_pow({0}, {1})", "($T)airc_pow_$w({0}, {1})"},
    SPELLING{OPCODE::MIN,      "airc_min_$t({0}, {1})", "airc_vec_min({0}, {1})", "($T)airc_min_$n({0}, {1})"},
    SPELLING{OPCODE::MAX,      "airc_max_$t({0}, {1})", "airc_vec_max({0}, {1})", "($T)airc_max_$n({0}, {1})"},
    SPELLING{OPCODE::NEG,      "-{0}",                  "-{0}",                   "($T)(0 - (uint64_t){0})"},
    SPELLING{OPCODE::ABS,      "fabs$f({0})",           "airc_vec_abs({0})",      "($T)airc_abs_$w({0})"},
    SPELLING{OPCODE::SQRT,     "sqrt$f({0})",           "airc_vec_sqrt({0})"},
    SPELLING{OPCODE::EXP,      "exp$f({0})",            "airc_vec_exp({0})"},
    SPELLING{OPCODE::LOG,      "log$f({0})",            "airc_vec_log({0})"},
    SPELLING{OPCODE::SIN,      "sin$f({0})",            "airc_vec_sin({0})"},
    SPELLING{OPCODE::COS,      "cos$f({0})",            "airc_vec_cos({0})"},
    SPELLING{OPCODE::TAN,      "tan$f({0})"},
    SPELLING{OPCODE::ASIN,     "asin$f({0})"},
    SPELLING{OPCODE::ACOS,     "acos$f({0})"},
    SPELLING{OPCODE::ATAN,     "atan$f({0})"},
    SPELLING{OPCODE::SINH,     "sinh$f({0})"},
    SPELLING{OPCODE::COSH,     "cosh$f({0})"},
    SPELLING{OPCODE::ASINH,    "asinh$f({0})"},
    SPELLING{OPCODE::ACOSH,    "acosh$f({0})"},
    SPELLING{OPCODE::ATANH,    "atanh$f({0})"},
    SPELLING{OPCODE::LOG1P,    "log1p$f({0})",          "airc_vec_log1p({0})"},
    SPELLING{OPCODE::TANH,     "tanh$f({0})",           "airc_vec_tanh({0})"},
    SPELLING{OPCODE::ERF,      "erf$f({0})",            "airc_vec_erf({0})"},
    SPELLING{OPCODE::GELU,     "airc_gelu_$t({0})",     "airc_vec_gelu({0})"},
    SPELLING{OPCODE::FLOOR,    "floor$f({0})",          "airc_vec_floor({0})"},
    SPELLING{OPCODE::CEIL,     "ceil$f({0})",           "airc_vec_ceil({0})"},
    SPELLING{OPCODE::ROUND,    "nearbyint$f({0})",      "airc_vec_round({0})"},
    SPELLING{OPCODE::AND,      "",                      "{0} & {1}",              "($T)({0} & {1})"},
    SPELLING{OPCODE::OR,       "",                      "{0} | {1}",              "($T)({0} | {1})"},
    SPELLING{OPCODE::SHL,      "",                      "",                       "($T)airc_shl_u64({0}, {1})"},
    SPELLING{OPCODE::SHR,      "",                      "",                       "($T)airc_shr_$n({0}, {1})"},
    SPELLING{OPCODE::MUL_HIGH, "",                      "",                       "airc_mul_high({0}, {1})"},
    SPELLING{OPCODE::NOT,      "",                      "~{0}",                   "!{0}"},
    SPELLING{OPCODE::EQ,       "{0} == {1}",            "{0} == {1}",             "airc_equal_$w({0}, {1})"},
    SPELLING{OPCODE::LT,       "{0} < {1}",             "{0} < {1}",              "airc_less_$w({0}, {1})"},
    SPELLING{OPCODE::LE,       "{0} <= {1}",            "{0} <= {1}",             "!airc_less_$w({1}, {0})"},
    SPELLING{OPCODE::IS_NAN,   "isnan({0}) != 0",       "airc_vec_is_nan({0})"},
    SPELLING{OPCODE::LANE_SUM, "",                      "airc_vec_reduce_add({0})"},
    SPELLING{OPCODE::LANE_MAX, "",                      "airc_vec_reduce_max({0})"},
    SPELLING{OPCODE::LANE_MIN, "",                      "airc_vec_reduce_min({0})"},
    SPELLING{OPCODE::PAIR,     "",                      "airc_pair({0}, {1})"},
    SPELLING{OPCODE::SPLAT,    "airc_vec_splat({0})"},
};
// clang-format on

std::string Cast_format(DTYPE from, DTYPE to) {
  if (Is_half(from) || Is_half(to)) return fmt::format("airc_{}_to_{}({{0}})", Name_of(from), Name_of(to));
  if (to == DTYPE::BOOL) return "{0} != 0";
  if (Is_float(from) && !Is_float(to))
    return fmt::format("({})airc_f64_to_{}({{0}})", C_type(to), to == DTYPE::U64 ? "u64" : "i64");
  return fmt::format("({}){{0}}", C_type(to));
}

// Integers convert by way of i32. A float is within the range of the integer that it is cast to, or NaN.
std::string Vector_cast_format(DTYPE from, DTYPE to) {
  if (Is_half(from)) return fmt::format("airc_vec_of_{}({{0}})", Name_of(from));
  if (Is_half(to)) return fmt::format("airc_vec_to_{}({{0}})", Name_of(to));
  const std::string ints = from == DTYPE::I32 ? "{0}" : fmt::format("airc_ints_of_{}({{0}})", Name_of(from));
  return to == DTYPE::I32 ? ints : fmt::format("airc_ints_to_{}({})", Name_of(to), ints);
}

// One side is an unsigned integer. The 16-bit floats are such integers in C already.
std::string Bitcast_format(DTYPE from, DTYPE to) {
  if (Is_half(from) || Is_half(to)) return "(uint16_t){0}";
  return Is_float(from) ? fmt::format("airc_{}_to_bits({{0}})", Name_of(from))
                        : fmt::format("airc_bits_to_{}({{0}})", Name_of(to));
}

std::string Expand(std::string_view spelling, DTYPE dtype) {
  std::string out;
  for (size_t at = 0; at < spelling.size(); ++at) {
    if (spelling[at] != '$') {
      out += spelling[at];
      continue;
    }
    switch (spelling[++at]) {
      case 'f': out += dtype == DTYPE::F32 ? "f" : ""; break;
      case 't': out += Name_of(dtype); break;
      case 'T': out += C_type(dtype); break;
      default:
        const bool is_narrow = spelling[at] == 'n' && Size_of(dtype) <= 4 && dtype != DTYPE::U32;
        out += is_narrow ? "i32" : dtype == DTYPE::U64 ? "u64" : "i64";
    }
  }
  return out;
}

}  // namespace

std::string C_vector_type(TYPE_PTR type) {
  if (type.Dtype() == DTYPE::F32) return "airc_vec";
  if (type.Dtype() == DTYPE::BOOL) return "airc_mask";
  if (type.Dtype() == DTYPE::I32) return "airc_ints";
  return fmt::format("airc_{}x{}", Name_of(Is_half(type.Dtype()) ? DTYPE::U16 : type.Dtype()), type.Lanes());
}

std::string Operation_format(NODE_PTR node) {
  const TYPE_PTR type = node.Operand(0).Type();
  const bool is_vector = type.Is(TYPE_KIND::VECTOR);
  if (node.Is(OPCODE::CAST)) return (is_vector ? Vector_cast_format : Cast_format)(type.Dtype(), node.Dtype());
  if (node.Is(OPCODE::BITCAST)) return Bitcast_format(type.Dtype(), node.Dtype());
  if (node.Is(OPCODE::SELECT))
    return is_vector ? C_vector_type(node.Type()) + "_select({0}, {1}, {2})" : "{0} ? {1} : {2}";
  if (node.Is(OPCODE::PERMUTE)) return fmt::format("airc_permute({{0}}, {{1}}, {})", Join(node.Ints()));
  if (node.Is(OPCODE::LOOK_UP)) {
    std::array<uint64_t, 2> halves{};
    for (size_t i = 0; i < node.Ints().size(); ++i)
      halves[i / 8] |= uint64_t{static_cast<uint8_t>(node.Ints()[i])} << i % 8 * 8;
    return fmt::format("airc_{}look_up({{0}}, {:#x}ull, {:#x}ull)", is_vector ? "ints_" : "", halves[0], halves[1]);
  }
  if (node.Is(OPCODE::LANE)) return fmt::format("{{0}}[{}]{}", node.Int(), node.Dtype() == DTYPE::BOOL ? " != 0" : "");
  if (Is_integer_vector(node.Type()) && (node.Is(OPCODE::SPLAT) || node.Meta().Is_arithmetic())) {
    return fmt::format("{}_{}({})", C_vector_type(node.Type()), node.Meta().name,
                       node.Operand_count() == 1 ? "{0}" : "{0}, {1}");
  }
  for (const SPELLING& spelling : SPELLINGS) {
    if (spelling.opcode != node.Opcode()) continue;
    const std::string_view text = is_vector                ? spelling.vector
                                  : Is_float(type.Dtype()) ? spelling.real
                                                           : spelling.integer;
    if (!text.empty()) return Expand(text, type.Dtype());
  }
  Fail("`{}` on {} has no form in C", node.Meta().name, type.Text());
}

}  // namespace air::codegen
