#pragma once

#include <map>

#include "air/base/text.h"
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

// Reads constants, attributes, and the source operations that origins name.
class VALUE_PARSER : public TYPE_PARSER {
 public:
  // Constants may lie in files beside `path`.
  VALUE_PARSER(std::string_view text, std::string path, GLOB_SCOPE& glob)
      : TYPE_PARSER(text, glob), _path(std::move(path)), _glob(glob) {}

  std::pair<int64_t, int64_t> Parse_pair();
  void Parse_source();
  // Returns where it began, since a constant's type comes after it.
  LEXER Skip_constant();
  CONST_ID Parse_constant(TYPE_PTR type);

  template <typename OWNER>
  void Parse_attrs(const OWNER& owner) {
    if (in.Peek() != '{') return;
    in.List("{", "}", [&] {
      const std::string key = in.Word_or_string();
      owner.Check_key(key);
      in.Expect("=");
      ATTR_TAB& tab = owner.Attr_tab();
      const STR_ID key_id = _glob.Strings().Intern(key);
      const ATTR_ID entry = tab.With({}, key_id, Parse_value());
      owner.Set_attr_id(Merge_attrs(_glob, tab, owner.Attr_id(), {tab, entry}));
    });
  }

  template <typename T>
  static void Define(NAMES<T>& names, std::string_view sigil, std::string_view name, T value) {
    if (!names.emplace(name, value).second) Fail("{}{} is defined twice", sigil, Printable(name));
  }

 private:
  STORED_CONSTANT Parse_location();
  std::vector<std::byte> Parse_numbers(DTYPE dtype, std::string_view open, std::string_view close);
  STR_ID Parse_value();

  std::string _path;
  GLOB_SCOPE& _glob;
  NAMES<SOURCE_ID> _sources;
  NAMES<BLOB> _files;
};

}  // namespace air
