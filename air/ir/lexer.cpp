#include "air/ir/lexer.h"

#include <algorithm>
#include <charconv>

#include "air/base/diagnostic.h"
#include "air/base/text.h"

namespace air {

LEXER::LEXER(std::string_view text) : _text(text) {
  if (_text.starts_with("\xEF\xBB\xBF")) _text.remove_prefix(3);
}

std::string LEXER::Position() const {
  const std::string_view before = _text.substr(0, _token);
  return fmt::format("{}:{}", std::count(before.begin(), before.end(), '\n') + 1, _token - before.rfind('\n'));
}

char LEXER::Peek() {
  _at = std::min(_text.find_first_not_of(" \t\r", _at), _text.size());
  if (_at < _text.size() && _text[_at] == ';') _at = std::min(_text.find('\n', _at), _text.size());
  _token = _at;
  return _at < _text.size() ? _text[_at] : '\n';
}

bool LEXER::At_end() {
  Peek();
  return _at == _text.size();
}

bool LEXER::Accept(std::string_view token) {
  Peek();
  if (!_text.substr(_at).starts_with(token)) return false;
  const size_t after = _at + token.size();
  if (Is_word_char(token.back()) && after < _text.size() && Is_word_char(_text[after])) return false;
  _at = after;
  return true;
}

void LEXER::Expect(std::string_view token) {
  if (!Accept(token)) Fail_expecting(Quote(token));
}

void LEXER::End_line() {
  if (Peek() != '\n') Fail_expecting("the end of the line");
  while (!At_end() && Peek() == '\n') ++_at;
}

std::string_view LEXER::Word() {
  if (!Is_word_char(Peek())) Fail_expecting("a name");
  while (_at < _text.size() && Is_word_char(_text[_at])) ++_at;
  return _text.substr(_token, _at - _token);
}

std::string LEXER::String() {
  Expect("\"");
  std::string value;
  for (; _at < _text.size() && _text[_at] != '\n'; ++_at) {
    char c = _text[_at];
    if (c == '"') {
      ++_at;
      return value;
    }
    if (c == '\\' && _at + 1 < _text.size()) {
      c = _text[++_at];
      const std::string_view digits = _text.substr(_at + 1, 2);
      uint8_t byte = 0;
      if (c == 'x' && std::from_chars(digits.begin(), digits.end(), byte, 16).ptr == digits.begin() + 2) {
        c = static_cast<char>(byte);
        _at += 2;
      } else if (c != '"' && c != '\\') {
        Fail(R"(a string may hold only the escapes \", \\ and \xHH)");
      }
    }
    value += c;
  }
  Fail("the string does not end on its line");
}

NUMBER LEXER::Number(DTYPE dtype) {
  Peek();
  const auto read = [&](auto value) {
    const auto [end, error] = std::from_chars(_text.data() + _at, _text.data() + _text.size(), value);
    if (error != std::errc()) Fail_expecting(fmt::format("a number of type {}", Name_of(dtype)));
    _at = static_cast<size_t>(end - _text.data());
    return value;
  };
  if (dtype == DTYPE::F64) return {.real = read(0.0)};
  if (Is_float(dtype)) return {.real = read(0.0F)};
  const NUMBER number{.integer = dtype == DTYPE::U64 ? static_cast<int64_t>(read(uint64_t{0})) : read(int64_t{0})};
  if (Narrow(dtype, number).integer != number.integer) Fail("{} does not fit {}", number.integer, Name_of(dtype));
  return number;
}

void LEXER::Fail_expecting(std::string_view wanted) {
  if (Peek() == '\n') Fail("expected {}, but the {} ends", wanted, At_end() ? "file" : "line");
  const std::string_view rest = _text.substr(_at, 24);
  Fail("expected {}, found {}", wanted, Quote(rest.substr(0, rest.find_first_of(" \t\r\n"))));
}

}  // namespace air
