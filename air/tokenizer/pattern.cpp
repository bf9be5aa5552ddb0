#include "air/tokenizer/pattern.h"

#include <algorithm>
#include <charconv>

#include "air/base/diagnostic.h"
#include "air/base/text.h"

namespace air::tokenizer {
namespace {

using KIND = PATTERN::KIND;

bool Is_ascii_letter(char32_t code) { return (code | 0x20U) >= 'a' && (code | 0x20U) <= 'z'; }

class PATTERN_PARSER {
 public:
  explicit PATTERN_PARSER(std::string_view text) : _text(Code_points(text)) {}

  PATTERN Whole() {
    constexpr size_t MAX_LENGTH = 4096;
    if (_text.size() > MAX_LENGTH) Fail("it is longer than {} characters", MAX_LENGTH);
    PATTERN pattern = Choice();
    if (!Is_at_end()) Refuse("an unmatched ')'");
    return pattern;
  }

 private:
  [[noreturn]] void Refuse(std::string_view what) const { Fail("airc cannot compile {} at character {}", what, _at); }
  bool Is_at_end() const { return _at == _text.size(); }
  bool Sees(std::u32string_view start) const { return std::u32string_view(_text).substr(_at).starts_with(start); }
  bool Take(std::u32string_view start) {
    if (!Sees(start)) return false;
    _at += start.size();
    return true;
  }
  char32_t Next() {
    if (Is_at_end()) Refuse("its sudden end");
    return _text[_at++];
  }
  std::string Until(char32_t end) {
    std::u32string word;
    for (char32_t code = Next(); code != end; code = Next()) word += code;
    return Utf8(word);
  }
  uint32_t Number(std::string_view digits, int base, uint32_t most) const {
    uint32_t value = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
    if (error != std::errc() || end != digits.end() || value > most) Refuse("the number " + Quote(digits));
    return value;
  }

  PATTERN Choice() {
    PATTERN choice{KIND::CHOICE};
    do {
      PATTERN sequence{KIND::SEQUENCE};
      while (!Is_at_end() && !Sees(U"|") && !Sees(U")")) sequence.parts.push_back(Repeated(Atom()));
      if (_ignores_case) Check_ligatures(sequence);
      choice.parts.push_back(sequence.parts.size() == 1 ? std::move(sequence.parts[0]) : std::move(sequence));
    } while (Take(U"|"));
    return choice.parts.size() == 1 ? std::move(choice.parts[0]) : std::move(choice);
  }

  // Without regard to case, Oniguruma lets one character match two, as U+00DF does "ss".
  void Check_ligatures(const PATTERN& sequence) const {
    for (size_t i = 1; i < sequence.parts.size(); ++i) {
      for (const std::u32string_view pair : {U"ss", U"st", U"ff", U"fi", U"fl"}) {
        if (sequence.parts[i - 1].set.Has(pair[0]) && sequence.parts[i].set.Has(pair[1]))
          Refuse(Quote(Utf8(pair)) + " without regard to case");
      }
    }
  }

  PATTERN Repeated(PATTERN atom) {
    constexpr uint32_t MAX_COUNT = 1000;
    const bool is_counted = Take(U"{");
    int least = Sees(U"+") ? 1 : 0;
    int most = Sees(U"?") ? 1 : PATTERN::UNBOUNDED;
    if (is_counted) {
      const std::string counts = Until('}');
      const size_t comma = counts.find(',');
      const std::string last = counts.substr(comma + 1);
      least = comma == 0 && !last.empty() ? 0 : static_cast<int>(Number(counts.substr(0, comma), 10, MAX_COUNT));
      most = last.empty() ? PATTERN::UNBOUNDED : static_cast<int>(Number(last, 10, MAX_COUNT));
      if (most != PATTERN::UNBOUNDED && most < least) Refuse("these counts");
    } else if (!Take(U"?") && !Take(U"*") && !Take(U"+")) {
      return atom;
    }
    if (most != 1 && atom.May_be_empty()) Refuse("a repetition of what may be empty");
    if (!is_counted && Take(U"+")) return Possessive(atom, least, most);
    PATTERN repeat = PATTERN::Repeat(std::move(atom), least, most);
    repeat.is_lazy = least != most && Take(U"?");
    return repeat;
  }

  // It stops only where the next character does not fit.
  PATTERN Possessive(const PATTERN& atom, int least, int most) const {
    if (atom.kind != KIND::CHARACTER) Refuse("a possessive repetition of a group");
    const PATTERN stop = PATTERN::Of(atom.set, KIND::NOT_AHEAD);
    if (most == 1) return {.kind = KIND::CHOICE, .parts = {atom, stop}};
    return {.kind = KIND::SEQUENCE, .parts = {PATTERN::Repeat(atom, least, most), stop}};
  }

  PATTERN Atom() {
    if (Take(U"(")) return Group();
    if (Take(U"[")) return PATTERN::Of(Bracket());
    if (Take(U".")) return PATTERN::Of(~CODE_SET('\n'));
    if (Take(U"$")) return PATTERN::Of(~CODE_SET('\n'), KIND::NOT_AHEAD);
    if (std::u32string_view(U"^?*+{").find(_text[_at]) != std::u32string_view::npos)
      Refuse(Quote(Utf8(_text.substr(_at, 1))));
    const std::optional<CODE_SET> named = Named_set();
    return PATTERN::Of(Cased(named ? *named : CODE_SET(Character())));
  }

  PATTERN Group() {
    constexpr int MAX_DEPTH = 32;
    if (++_depth > MAX_DEPTH) Refuse("groups so deep");
    const bool ignored_case = _ignores_case;
    const KIND kind = Take(U"?=") ? KIND::AHEAD : Take(U"?!") ? KIND::NOT_AHEAD : KIND::SEQUENCE;
    if (kind == KIND::SEQUENCE && Take(U"?i:")) {
      _ignores_case = true;
    } else if (kind == KIND::SEQUENCE && !Take(U"?:") && Sees(U"?")) {
      Refuse("this kind of group");
    }
    PATTERN inner = Choice();
    if (!Take(U")")) Refuse("an unmatched '('");
    --_depth;
    _ignores_case = ignored_case;
    if (kind == KIND::SEQUENCE) return inner;
    if (inner.kind != KIND::CHARACTER) Refuse("a look-ahead of more than one character");
    return PATTERN::Of(inner.set, kind);
  }

  CODE_SET Bracket() {
    const bool is_negated = Take(U"^");
    CODE_SET set;
    do {
      if (Sees(U"[") || Sees(U"&&") || Sees(U"]")) Refuse("this kind of class");
      const std::optional<CODE_SET> named = Named_set();
      const char32_t first = named ? 0 : Character();
      const bool is_range = !Sees(U"-]") && Take(U"-");
      if (is_range && (named || Sees(U"["))) Refuse("this range");
      const char32_t last = is_range ? Character() : first;
      if (last < first) Refuse("this range");
      set = set | named.value_or(CODE_SET(first, last));
    } while (!Take(U"]"));
    return is_negated ? ~Cased(set) : Cased(set);
  }

  std::optional<CODE_SET> Named_set() {
    if (Take(U"\\s")) return White_space();
    if (Take(U"\\S")) return ~White_space();
    if (Take(U"\\d")) return Category("Nd");
    if (Take(U"\\D")) return ~Category("Nd").value();
    const bool is_upper = Take(U"\\P{");
    if (!is_upper && !Take(U"\\p{")) return std::nullopt;
    const bool is_negated = Take(U"^") != is_upper;
    const std::string name = Until('}');
    const std::optional<CODE_SET> set = Category(name);
    if (!set) Refuse("the property " + Quote(name));
    return is_negated ? ~*set : *set;
  }

  char32_t Character() {
    if (!Take(U"\\")) return Next();
    if (Take(U"x{")) return Number(Until('}'), 16, CODE_POINT_COUNT - 1);
    const char32_t code = Next();
    if (code == 'x' || code == 'u') {
      std::u32string digits;
      while (digits.size() < (code == 'x' ? 2U : 4U)) digits += Next();
      return Number(Utf8(digits), 16, code == 'x' ? 0x7f : 0xffff);  // Past ASCII, \x gives a byte.
    }
    const size_t control = std::u32string_view(U"tnvfr").find(code);
    if (control != std::u32string_view::npos) return static_cast<char32_t>('\t' + control);
    if (Is_ascii_letter(code) || (code >= '0' && code <= '9')) Refuse("the escape \\" + Utf8({&code, 1}));
    return code;
  }

  CODE_SET Cased(CODE_SET set) const {
    constexpr char32_t LONG_S = 0x17f;
    constexpr char32_t KELVIN = 0x212a;
    if (!_ignores_case) return set;
    if (set.Edges().back() > 0x80) Refuse("characters past ASCII without regard to case");
    for (char32_t lower = 'a'; lower <= 'z'; ++lower) {
      if (set.Has(lower) || set.Has(lower - 0x20)) set = set | CODE_SET(lower) | CODE_SET(lower - 0x20);
    }
    if (set.Has('s')) set = set | CODE_SET(LONG_S);
    return set.Has('k') ? set | CODE_SET(KELVIN) : set;
  }

  std::u32string _text;
  size_t _at = 0;
  int _depth = 0;
  bool _ignores_case = false;
};

}  // namespace

PATTERN PATTERN::Parse(std::string_view text) { return PATTERN_PARSER(text).Whole(); }

PATTERN PATTERN::Literal(std::string_view text) {
  return {.kind = KIND::SEQUENCE, .parts = Mapped(Code_points(text), [](char32_t code) { return Of(CODE_SET(code)); })};
}

PATTERN PATTERN::Repeat(PATTERN part, int least, int most) {
  PATTERN repeat{.kind = KIND::REPEAT, .least = least, .most = most};
  repeat.parts.push_back(std::move(part));
  return repeat;
}

bool PATTERN::May_be_empty() const {
  switch (kind) {
    case KIND::CHARACTER: return false;
    case KIND::SEQUENCE: return std::ranges::all_of(parts, &PATTERN::May_be_empty);
    case KIND::CHOICE: return std::ranges::any_of(parts, &PATTERN::May_be_empty);
    case KIND::REPEAT: return least == 0 || parts[0].May_be_empty();
    default: return true;
  }
}

}  // namespace air::tokenizer
