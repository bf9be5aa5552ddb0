#include "codegen/emit/sequence_text.h"

#include <algorithm>
#include <charconv>
#include <unordered_map>

#include "air/base/text.h"
#include "codegen/emit/c_text.h"

namespace air::codegen {
namespace {

// gcc takes some milliseconds for each step of a function, and more the longer the function is.
constexpr size_t MAX_FUNCTION_STEPS = 256;
constexpr size_t MAX_CASES = 32;
constexpr size_t MIN_TABLE_ROWS = 8;
constexpr size_t MAX_ROW_STEPS = 12;
constexpr char HOLE = '#';

// A step's code with a HOLE for each integer.
struct PATTERN {
  explicit PATTERN(std::string_view code) {
    for (size_t at = 0; at < code.size();) {
      size_t end = at;
      while (end < code.size() && (Is_word_char(code[end]) || code[end] == '.')) ++end;
      const std::string_view token = code.substr(at, std::max<size_t>(end - at, 1));
      int64_t number = 0;
      const auto [stop, error] = std::from_chars(token.data(), token.data() + token.size(), number);
      const bool is_integer = error == std::errc() && stop == token.data() + token.size();
      if (is_integer) numbers.push_back(number);
      text += is_integer ? std::string_view(&HOLE, 1) : token;
      at += token.size();
    }
  }

  std::string text;
  std::vector<int64_t> numbers;
};

std::string Indented(std::string_view lines) {
  std::string text;
  for (const char c : lines) {
    if (c != '\n' && (text.empty() || text.back() == '\n')) text += "  ";
    text += c;
  }
  return text;
}

std::string Under_comment(const STEP& step, const std::string& code) {
  return (step.comment.empty() ? "" : "\n" + step.comment) + code + "\n";
}

size_t Step_count(const STEP& step) {
  size_t size = 1;
  for (size_t i = 0; step.body && i < step.body->size(); ++i) size += Step_count((*step.body)[i]);
  return size;
}

// How many steps its own code counts as. A very long one names so many values that its neighbours should not share
// them: gcc would try to keep them all in registers.
size_t Weight(const STEP& step) {
  constexpr size_t USUAL_LENGTH = 1000;
  return 1 + (std::max(step.code.size(), USUAL_LENGTH) - USUAL_LENGTH) / 8;
}

// A block as one statement, under all its comments.
STEP Flattened(const STEP& step) {
  if (!step.body) return step;
  STEP flat = {step.code + "\n", step.comment};
  for (const STEP& inner : *step.body) {
    const STEP part = Flattened(inner);
    flat.code += Indented(part.code + "\n");
    flat.comment += part.comment;
  }
  flat.code += "}";
  return flat;
}

class SEQUENCE_PRINTER {
 public:
  SEQUENCE_PRINTER(const std::string& prefix, const std::string& name, const std::vector<PARAMETER>& parameters)
      : _status(prefix + "_status"),
        _ok(Upper_case(prefix) + "_OK"),
        _name(name),
        _parameters(Join(parameters, ", ", [](const PARAMETER& one) { return one.type + " " + one.name; })),
        _arguments(Join(parameters, ", ", [](const PARAMETER& one) { return one.name; })),
        _unused(Join(parameters, ", ", [](const PARAMETER& one) { return "(void)" + one.name; })) {}

  std::string Print(const STEPS& steps) {
    Find_tables(steps);
    if (_rows <= MAX_FUNCTION_STEPS || _rows < 3 * _forms.size()) _tables.clear();
    if (!_tables.empty()) Print_interpreter();
    const std::string body = Block(steps).text;
    Define("static", _name, "", body);
    return std::move(_text);
  }

 private:
  struct FORM {
    PATTERN first;
    std::vector<bool> varies;  // Of each integer.
  };
  struct ROW {
    size_t form;
    std::vector<int64_t> numbers;
  };
  struct PIECE {
    std::string text;
    size_t steps = 0;
  };

  // Each stretch of statements and short blocks can be a table.
  void Find_tables(const STEPS& steps) {
    for (auto first = steps.begin(); first != steps.end();) {
      const auto end =
          std::find_if(first, steps.end(), [](const STEP& step) { return Step_count(step) > MAX_ROW_STEPS; });
      if (static_cast<size_t>(end - first) >= MIN_TABLE_ROWS) {
        for (const STEP& step : std::span(first, end)) _tables[&*first].push_back(Row(step));
      }
      if (end == steps.end()) break;
      Find_tables(*end->body);
      first = end + 1;
    }
  }

  ROW Row(const STEP& step) {
    PATTERN pattern(step.body ? Flattened(step).code : step.code);
    const size_t number = _form_numbers.try_emplace(pattern.text, _forms.size()).first->second;
    if (number == _forms.size()) _forms.push_back({pattern, std::vector<bool>(pattern.numbers.size())});
    FORM& form = _forms[number];
    for (size_t i = 0; i < pattern.numbers.size(); ++i) {
      if (pattern.numbers[i] == form.first.numbers[i]) continue;
      form.varies[i] = true;
      if (std::max(pattern.numbers[i], form.first.numbers[i]) > INT32_MAX) _cell = "int64_t";
    }
    ++_rows;
    return {number, std::move(pattern.numbers)};
  }

  void Define(std::string_view storage, const std::string& name, const std::string& more, const std::string& body) {
    _text += fmt::format("\n{} {} {}({}{}) {{\n  {};\n{}  return {};\n}}\n", storage, _status, name, more, _parameters,
                         _unused, Indented(body), _ok);
  }
  std::string Call(const std::string& function, const std::string& more = "") const {
    return fmt::format("AIRC_PASS_ON({}({}{}));\n", function, more, _arguments);
  }

  std::string Case(size_t number) const {
    const FORM& form = _forms[number];
    std::string code;
    size_t hole = 0;
    size_t cell = 0;
    for (const char c : form.first.text) {
      if (c != HOLE) {
        code += c;
        continue;
      }
      code += form.varies[hole] ? fmt::format("row[{}]", ++cell) : std::to_string(form.first.numbers[hole]);
      ++hole;
    }
    return fmt::format("case {}:\n{}", number, Indented(code + "\nbreak;\n"));
  }

  void Print_interpreter() {
    const std::string row = fmt::format("const {}* row, ", _cell);
    std::string dispatch;
    _text += "\n/* A row of a table is the number of one of these cases, and then the integers that the case reads. */";
    for (size_t first = 0; first < _forms.size(); first += MAX_CASES) {
      std::string cases;
      for (size_t i = first; i < std::min(first + MAX_CASES, _forms.size()); ++i) cases += Case(i);
      const std::string function = fmt::format("{}_cases{}", _name, first / MAX_CASES);
      Define("AIRC_APART", function, row, "switch (row[0]) {\n" + Indented(cases + "default: break;\n") + "}\n");
      dispatch += fmt::format("if (row[0] / {} == {}) {}", MAX_CASES, first / MAX_CASES, Call(function, "row, "));
    }
    const auto length = [](const FORM& form) { return std::to_string(1 + std::ranges::count(form.varies, true)); };
    Define("AIRC_APART", _name + "_rows", row + "size_t cells, ",
           fmt::format("static const int32_t lengths[] = {{{}}};\n"
                       "for (const {}* const end = row + cells; row < end; row += lengths[row[0]]) {{\n{}}}\n",
                       Join(_forms, ", ", length), _cell, Indented(dispatch)));
  }

  PIECE Table(std::span<const STEP> steps, const std::vector<ROW>& rows) {
    const std::string table = fmt::format("{}_table{}", _name, _count++);
    std::string lines;
    for (size_t i = 0; i < rows.size(); ++i) {
      std::string cells = fmt::format("{},", rows[i].form);
      for (size_t hole = 0; hole < rows[i].numbers.size(); ++hole) {
        if (_forms[rows[i].form].varies[hole]) cells += fmt::format(" {},", rows[i].numbers[hole]);
      }
      const STEP step = Flattened(steps[i]);
      lines += Under_comment(step, step.label.empty() ? cells : cells + " /* " + step.label + " */");
    }
    _text += fmt::format("\nstatic const {} {}[] = {{\n{}}};\n", _cell, table, Indented(lines));
    return {Call(_name + "_rows", fmt::format("{0}, sizeof {0} / sizeof *{0}, ", table)), 1};
  }

  // Joins the pieces, and first moves neighbours into functions of their own until they are few enough.
  PIECE Outline(const std::vector<PIECE>& pieces) {
    std::vector<PIECE> groups(1);
    for (const PIECE& piece : pieces) {
      if (groups.back().steps > 0 && groups.back().steps + piece.steps > MAX_FUNCTION_STEPS) groups.emplace_back();
      groups.back().text += piece.text;
      groups.back().steps += piece.steps;
    }
    if (groups.size() == 1) return std::move(groups[0]);
    for (PIECE& group : groups) {
      const std::string function = fmt::format("{}_part{}", _name, _count++);
      Define("AIRC_APART", function, "", group.text);
      group = {Call(function), 1};
    }
    return Outline(groups);
  }

  PIECE Block(const STEPS& steps) {
    std::vector<PIECE> pieces;
    for (size_t i = 0; i < steps.size();) {
      const STEP& step = steps[i];
      if (const auto table = _tables.find(&step); table != _tables.end()) {
        pieces.push_back(Table(std::span(steps).subspan(i, table->second.size()), table->second));
        i += table->second.size();
        continue;
      }
      const PIECE inside = step.body ? Block(*step.body) : PIECE();
      const std::string code = step.body ? step.code + "\n" + Indented(inside.text) + "}" : step.code;
      pieces.push_back({Under_comment(step, code), inside.steps + Weight(step)});
      ++i;
    }
    return Outline(pieces);
  }

  std::string _status, _ok, _name, _parameters, _arguments, _unused;
  std::vector<FORM> _forms;
  std::unordered_map<std::string, size_t> _form_numbers;
  std::unordered_map<const STEP*, std::vector<ROW>> _tables;  // By their first steps.
  size_t _rows = 0;
  std::string_view _cell = "int32_t";
  size_t _count = 0;  // Of tables and parts.
  std::string _text;
};

}  // namespace

std::string Sequence_text(const std::string& prefix, const std::string& name, const std::vector<PARAMETER>& parameters,
                          const STEPS& steps) {
  return SEQUENCE_PRINTER(prefix, name, parameters).Print(steps);
}

}  // namespace air::codegen
