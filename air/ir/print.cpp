#include <algorithm>
#include <filesystem>
#include <map>

#include "air/base/file.h"
#include "air/base/text.h"
#include "air/ir/attr_value.h"
#include "air/ir/text.h"

namespace air {
namespace {

std::string String_text(std::string_view text) { return Quote(text, '"'); }

std::string Strings_text(std::string_view label, const std::vector<std::string>& items) {
  return items.empty() ? "" : fmt::format(" {} [{}]", label, Join(items, ", ", String_text));
}

std::string Number_text(DTYPE dtype, NUMBER value) {
  if (dtype == DTYPE::F64) return fmt::format("{}", value.real);
  if (Is_float(dtype)) return fmt::format("{}", static_cast<float>(value.real));
  return dtype == DTYPE::U64 ? std::to_string(static_cast<uint64_t>(value.integer)) : std::to_string(value.integer);
}

class PRINTER {
 public:
  PRINTER(GLOB_SCOPE& glob, const CONSTANT_STORE& store) : _glob(glob), _store(store) {}

  std::string Print() {
    _text = fmt::format("air {}\n", AIR_FORMAT_VERSION);
    Print_dims();
    Print_sources();
    Print_globals();
    for (const NODE_PTR node : _glob.Entry().Nodes()) {
      if (!node.Meta().Has(PROP_BODY) && !node.Is(OPCODE::LAUNCH)) continue;
      if (!_func_numbers.emplace(node.Func().Id(), _func_numbers.size()).second) continue;
      Print_func(fmt::format("func @{}", _func_numbers.size() - 1), node.Func());
    }
    const std::string attrs = Attrs_text(_glob.Entry_sym().Attrs());
    Print_func(attrs.empty() ? "entry" : "entry with" + attrs, _glob.Entry());
    return std::move(_text);
  }

 private:
  void Print_dims() {
    for (size_t i = 0; i < _glob.Dims().size(); ++i) {
      const DIM_DATA& dim = _glob.Dims()[i];
      const bool is_free = dim.min == 0 && dim.max == DIM_DATA::LIMIT;
      const EXPR size = _glob.Dim(DIM_ID(i));
      _text += "dim " + size.Text() + (is_free ? "" : fmt::format(" [{}, {}]", dim.min, dim.max));
      if (dim.usual) _text += " usually " + EXPR(_glob.Exprs(), dim.usual).Text();
      _text += dim.bound ? fmt::format(" <= {}\n", size.Upper_bound().Text()) : "\n";
    }
    for (const REQUIREMENT& fact : _glob.Requirements()) {
      _text += fmt::format("require {} >= 0 {}\n", fact.nonnegative.Text(), String_text(fact.reason));
    }
  }

  void Print_sources() {
    const SOURCE_TAB& sources = _glob.Sources();
    for (size_t i = 0; i < sources.Size(); ++i) {
      const SOURCE_OP& op = sources[SOURCE_ID(i)];
      _text += fmt::format("source {} {} {}", i, String_text(op.type), String_text(op.name));
      _text += Strings_text("tags", op.tags) + Strings_text("aliases", op.aliases);
      _text += Strings_text("inputs", op.inputs) + Strings_text("outputs", op.outputs);
      if (op.file_size != 0) _text += fmt::format(" bytes [{}, {}]", op.file_offset, op.file_size);
      const REMOVAL removal = sources.Removal(SOURCE_ID(i));
      _text += removal == REMOVAL::NONE ? "\n" : fmt::format(" removed {}\n", Name_of(removal));
    }
  }

  void Print_globals() {
    std::vector<std::string> types;
    for (size_t i = 0; i < _glob.Type_count(); ++i) {
      const TYPE_PTR type(_glob, TYPE_ID(i));
      const std::string attrs = Attrs_text(type.Attrs(), true);
      if (!attrs.empty()) types.push_back(fmt::format("type {}{}\n", type.Text(), attrs));
    }
    std::sort(types.begin(), types.end());
    _text += Join(types, "");
    for (size_t i = 1; i < _glob.Sym_count(); ++i) _text += "global " + Sym_text(_glob.Sym(SYM_ID(i)));
  }

  void Print_func(const std::string& heading, const FUNC_SCOPE& func) {
    _text += "\n" + heading + " {\n";
    for (size_t i = 0; i < func.Sym_count(); ++i)
      _text += fmt::format("  ${} = local {}", i, Sym_text(func.Sym(SYM_ID(i))));
    size_t depth = 1;
    for (const NODE_PTR node : func.Nodes()) {
      if (node.Is(OPCODE::END) && depth > 1) --depth;
      _text += std::string(2 * depth, ' ') + Node_text(node) + "\n";
      if (node.Is(OPCODE::FOR) || node.Is(OPCODE::IF)) ++depth;
    }
    _text += "}\n";
  }

  std::string Node_text(NODE_PTR node) {
    const auto name = [](NODE_PTR value) { return fmt::format("%{}", value.Id().Value()); };
    const bool has_value = !node.Type().Is(TYPE_KIND::NONE);
    std::string text = (has_value ? name(node) + " = " : "") + std::string(node.Meta().name);
    if (node.Operand_count() > 0) text += " " + Join(node.Operands(), ", ", name);
    for (size_t i = 0; i < node.Meta().fields.size(); ++i) {
      if (node.Meta().fields[i].kind == FIELD_KIND::INT_OR_ZERO && node.Int(i) == 0) continue;
      const std::string value = Field_text(node, i);
      if (value != "[]" || node.Is(OPCODE::CONSTANT)) text += fmt::format(" {}={}", node.Meta().fields[i].name, value);
    }
    if (has_value) text += " : " + node.Type().Text();
    text += Attrs_text(node.Attrs());
    const std::vector<std::string> tags = node.Tags();
    return tags.empty() ? text : text + "  ; " + Join(tags, " ", Printable);
  }

  std::string Field_text(NODE_PTR node, size_t field) {
    switch (node.Meta().fields[field].kind) {
      case FIELD_KIND::INT:
      case FIELD_KIND::INT_OR_ZERO: return std::to_string(node.Int(field));
      case FIELD_KIND::INT_LIST: return "[" + Join(node.Ints(field)) + "]";
      case FIELD_KIND::REAL: return fmt::format("{}", node.Real(field));
      case FIELD_KIND::EXPR: return "(" + node.Expr(field).Text() + ")";
      case FIELD_KIND::EXPR_LIST: return Shape_text(node.Exprs(field));
      case FIELD_KIND::STR: return String_text(node.Str(field));
      case FIELD_KIND::FUNC: return fmt::format("@{}", _func_numbers.at(node.Func(field).Id()));
      case FIELD_KIND::SYM: return fmt::format("${}", node.Int(field));
      default: return Constant_text(node.Dtype(), _glob.Constant(CONST_ID(static_cast<size_t>(node.Int(field)))));
    }
  }

  std::string Constant_text(DTYPE dtype, const CONST_DATA& constant) {
    const BLOB& bytes = constant._bytes;
    if (bytes.Size() > GLOB_SCOPE::SMALL_CONSTANT_BYTES && (_store || !constant._stored.file.empty())) {
      const STORED_CONSTANT stored = _store ? _store(bytes) : constant._stored;
      return fmt::format("file({}, {})", String_text(stored.file), stored.offset);
    }
    std::string text = "[";
    for (size_t at = 0; at < bytes.Size(); at += static_cast<size_t>(Size_of(dtype))) {
      text += (at == 0 ? "" : ", ") + Number_text(dtype, Read_element(dtype, &bytes.Bytes()[at]));
    }
    return text + "]";
  }

  std::string Sym_text(SYM_PTR sym) {
    return fmt::format("{} : {}{}\n", String_text(sym.Name()), sym.Type().Text(), Attrs_text(sym.Attrs()));
  }

  // A type's tensor attributes are in its own text.
  std::string Attrs_text(ATTR_LIST attrs, bool is_of_type = false) {
    std::vector<std::string> entries;
    for (const ATTR_PTR attr : Sorted_attrs(attrs)) {
      const std::string_view key = attr.Key().View();
      if (is_of_type && Is_tensor_key(key)) continue;
      entries.push_back((Is_identifier(key) ? std::string(key) : String_text(key)) + "=" + Value_text(attr.Val()));
    }
    return entries.empty() ? "" : " {" + Join(entries) + "}";
  }

  std::string Value_text(STR_PTR value) {
    if (value.Type().empty()) return String_text(value.View());
    if (value.Type() == ORIGIN_TYPE) {
      return "[" +
             Join(_glob.Sources().Flatten(Read_origin(value)), ", ",
                  [](SOURCE_ID id) { return std::to_string(id.Value()); }) +
             "]";
    }
    const auto numbers = Attr_numbers(value);
    if (!numbers) {
      const auto hex = [](char c) { return fmt::format("\\x{:02x}", static_cast<unsigned char>(c)); };
      return fmt::format("bytes({}, \"{}\")", String_text(value.Type()), Join(value.View(), "", hex));
    }
    const std::string items =
        Join(numbers->values, ", ", [&](NUMBER number) { return Number_text(numbers->dtype, number); });
    return std::string(Name_of(numbers->dtype)) + (numbers->is_array ? "[" + items + "]" : "(" + items + ")");
  }

  GLOB_SCOPE& _glob;
  const CONSTANT_STORE& _store;
  std::map<FUNC_ID, size_t> _func_numbers;
  std::string _text;
};

}  // namespace

std::string Print_air(GLOB_SCOPE& glob, const CONSTANT_STORE& store) { return PRINTER(glob, store).Print(); }

void Write_air(GLOB_SCOPE& glob, const std::string& path) {
  const std::filesystem::path file = path;
  const std::string data_name = file.stem().string() + (file.extension() == ".data" ? ".constants" : ".data");
  STAGING staging(file.parent_path());
  std::optional<OUTPUT_FILE> data;
  uint64_t size = 0;
  const std::string text = Print_air(glob, [&](const BLOB& bytes) {
    if (!data) data.emplace(staging.Add(data_name));
    data->Write(bytes.Bytes());
    size += bytes.Size();
    return STORED_CONSTANT{data_name, size - bytes.Size()};
  });
  if (data) data->Close();
  staging.Write(file.filename(), text);
  staging.Commit();
}

}  // namespace air
