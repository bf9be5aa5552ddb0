#pragma once

#include <map>

#include "air/ir/lexer.h"
#include "air/ir/scope.h"

namespace air {

// A type as it is written. A tensor's shape may leave sizes open (`-1`), or the rank too (`[*]`).
struct TYPE_PATTERN {
  TYPE_PTR type;                    // Unranked for a tensor, whose other parts follow.
  std::optional<EXPRS> shape = {};  // An open size is an unset EXPR.
  TENSOR_ATTRS attrs = {};
  std::optional<bool> is_contiguous = {};  // A claim to check, since it is derived.

  bool Is_tensor() const { return type.Is(TYPE_KIND::UNRANKED); }
  bool Is_open() const;
  // The type, with `sizes` for what is open. Fails if they contradict the rest.
  TYPE_PTR With_shape(const EXPRS& sizes) const;
  // Fails if a size is open.
  TYPE_PTR Closed() const;
};

// Reads expressions and types.
class TYPE_PARSER {
 public:
  TYPE_PARSER(std::string_view text, GLOB_SCOPE& glob);

  TYPE_PATTERN Parse_pattern();
  // `key=value, ...`, over what the pattern has.
  void Parse_tensor_attrs(TYPE_PATTERN& pattern);
  EXPR Parse_expr(int depth = 0);
  EXPR Parse_factor(int depth = 0);
  EXPRS Parse_exprs();
  NODE_PTR Parse_use();

  template <typename T>
  using NAMES = std::map<std::string, T, std::less<>>;

  template <typename T>
  static T Look_up(const NAMES<T>& names, std::string_view sigil, std::string_view name) {
    const auto found = names.find(name);
    if (found == names.end()) Fail_undefined(sigil, name);
    return found->second;
  }

  LEXER in;
  NAMES<EXPR> dims;
  NAMES<NODE_PTR> nodes;

 private:
  [[noreturn]] static void Fail_undefined(std::string_view sigil, std::string_view name);
  // Only inside parentheses, since a `>` also ends a type.
  EXPR Parse_comparison(int depth);
  EXPR Parse_term(int depth);
  bool Parse_flag();
  void Parse_tensor_attr(TYPE_PATTERN& pattern);

  GLOB_SCOPE& _glob;
};

}  // namespace air
