#pragma once

#include <fmt/core.h>

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "air/ir/dtype.h"

// How text and numbers are written in C. Whatever a model's names hold, they stay text.
namespace air::codegen {

std::string Comment_text(std::string_view text);
// A block comment, wrapped between words.
std::string Comment(const std::vector<std::string>& paragraphs, std::string_view indent);
std::string String_literal(std::string_view text);
std::string Number_literal(DTYPE dtype, NUMBER value);
// The 16-bit floats are their bits, and a bool is a byte.
std::string_view C_type(DTYPE dtype);
std::string Upper_case(std::string_view text);

// A format of a DIALECT with its arguments.
template <typename... ARGS>
std::string Fill(std::string_view format, const ARGS&... args) {
  return fmt::vformat(format, fmt::make_format_args(args...));
}

// Hands out distinct lower-case words. They can be keywords, so they are only ever used behind a prefix.
class WORDS {
 public:
  std::string Take(std::string_view wish);

 private:
  std::set<std::string> _taken;
};

}  // namespace air::codegen
