#include <map>

#include "air/base/file.h"
#include "air/base/text.h"
#include "air/ir/builder.h"
#include "air/ir/lexer.h"
#include "air/ir/text.h"
#include "air/ir/verify.h"
#include "air/ir/verify_node.h"

namespace air {
namespace {

template <typename T>
using NAMES = std::map<std::string, T, std::less<>>;

template <typename T>
T Look_up(const NAMES<T>& names, std::string_view sigil, std::string_view name) {
  const auto found = names.find(name);
  if (found == names.end()) Fail("{}{} is not defined above", sigil, Printable(name));
  return found->second;
}

template <typename T>
void Define(NAMES<T>& names, std::string_view sigil, std::string_view name, T value) {
  if (!names.emplace(name, value).second) Fail("{}{} is defined twice", sigil, Printable(name));
}

class PARSER {
 public:
  PARSER(std::string_view text, std::string path, GLOB_SCOPE& glob) : _in(text), _path(std::move(path)), _glob(glob) {}

  void Parse() {
    Within([&] { return _path + ":" + _in.Position(); },
           [&] {
             if (_in.Peek() == '\n') _in.End_line();
             _in.Expect("air");
             const int64_t version = _in.Integer();
             if (version != AIR_FORMAT_VERSION)
               Fail("this is .air version {}; this airc reads version {}", version, AIR_FORMAT_VERSION);
             for (_in.End_line(); !_in.Accept("entry"); _in.End_line()) Parse_declaration();
             if (_in.Accept("with")) Parse_attrs(_glob.Entry_sym());
             _glob.Set_entry(Parse_func());
             _in.End_line();
             if (!_in.At_end()) Fail("nothing may follow the entry function");
           });
  }

 private:
  void Parse_declaration() {
    if (_in.Accept("dim")) {
      DIM_DATA dim{_in.Word_or_string()};
      if (_in.Peek() == '[') std::tie(dim.min, dim.max) = Parse_pair();
      Define(_dims, "dimension ", dim.name, _glob.New_dim(dim));
    } else if (_in.Accept("require")) {
      const EXPR left = Parse_expr();
      _in.Expect(">=");
      const EXPR right = Parse_expr();
      _glob.Require(left - right, _in.String());
    } else if (_in.Accept("source")) {
      Parse_source();
    } else if (_in.Accept("type")) {
      Parse_attrs(Parse_type());
    } else if (_in.Accept("global")) {
      Parse_sym(_glob);
    } else if (_in.Accept("func")) {
      _in.Expect("@");
      const std::string_view name = _in.Word();
      Define(_funcs, "@", name, &_glob.Intern_func(Parse_func()));
    } else {
      Fail("expected dim, require, source, type, global, func or entry");
    }
  }

  std::pair<int64_t, int64_t> Parse_pair() {
    _in.Expect("[");
    const int64_t first = _in.Integer();
    _in.Expect(",");
    const int64_t second = _in.Integer();
    _in.Expect("]");
    return {first, second};
  }

  void Parse_source() {
    const std::string_view number = _in.Word();
    SOURCE_OP op{_in.String(), _in.String()};
    for (const auto& [label, items] : {std::pair{"tags", &op.tags}, {"inputs", &op.inputs}, {"outputs", &op.outputs}}) {
      if (_in.Accept(label)) _in.List("[", "]", [this, list = items] { list->push_back(_in.String()); });
    }
    if (_in.Accept("bytes")) std::tie(op.file_offset, op.file_size) = Parse_pair();
    const SOURCE_ID id = _glob.Sources().Add(std::move(op));
    Define(_sources, "source ", number, id);
    if (!_in.Accept("removed")) return;
    for (const REMOVAL reason : {REMOVAL::DEAD, REMOVAL::FOLDED, REMOVAL::IDENTITY}) {
      if (_in.Accept(Name_of(reason))) return _glob.Sources().Record_removal(id, reason);
    }
    Fail("expected dead, folded or identity");
  }

  template <typename SCOPE>
  SYM_PTR Parse_sym(SCOPE& scope) {
    const std::string name = _in.String();
    _in.Expect(":");
    const SYM_PTR sym = scope.New_sym(name, Parse_type());
    Parse_attrs(sym);
    return sym;
  }

  FUNC_SCOPE Parse_func() {
    FUNC_SCOPE func(_glob);
    _in.Expect("{");
    for (_in.End_line(); !_in.Accept("}"); _in.End_line()) {
      if (!_in.Accept("$")) {
        Parse_node(func);
        continue;
      }
      const std::string_view name = _in.Word();
      _in.Expect("=");
      _in.Expect("local");
      Define(_locals, "$", name, Parse_sym(func));
    }
    _nodes.clear();
    _locals.clear();
    return func;
  }

  void Parse_node(FUNC_SCOPE& func) {
    std::string_view name;
    if (_in.Accept("%")) {
      name = _in.Word();
      _in.Expect("=");
    }
    const std::string_view word = _in.Word();
    const auto opcode = Find_opcode(word);
    if (!opcode) Fail("there is no opcode `{}`", word);
    NODES operands;
    for (bool more = _in.Peek() == '%'; more; more = _in.Accept(",")) operands.push_back(Parse_use());

    FIELDS fields(_glob);
    // A constant's elements can be read only once its type is known, so they are skipped and then revisited.
    std::optional<LEXER> elements;
    for (const FIELD_INFO& field : Meta_info(*opcode).fields) {
      if (field.kind == FIELD_KIND::CONSTANT) {
        elements = Skip_constant(field);
      } else {
        Parse_field(field, fields);
      }
    }
    const TYPE_PTR type = _in.Accept(":") ? Parse_type() : _glob.None_type();
    if (elements) {
      std::swap(_in, *elements);
      fields.Constant(Parse_constant(type));
      _in = *elements;
    }

    const NODE_PTR node = func.New_node(*opcode, type, operands, fields.Words());
    Parse_attrs(node);
    Verify_node(node);
    if (node.Meta().Has(PROP_ATTR) && !node.Origin()) node.Set_attr(NODE_PTR::ORIGIN_KEY, Default_origin(node, name));
    if (!name.empty()) Define(_nodes, "%", name, node);
  }

  // A node written by hand is its own source operation.
  ORIGIN_ID Default_origin(NODE_PTR node, std::string_view name) {
    if (node.Is(OPCODE::RESULT)) return node.Operand(0).Origin();
    std::string_view type = node.Meta().name;
    if (node.Is(OPCODE::PARAM)) type = SOURCE_OP::INPUT;
    if (node.Is(OPCODE::CONSTANT)) type = SOURCE_OP::INITIALIZER;
    return _glob.Sources().Origin(_glob.Sources().Add({std::string(type), std::string(name)}));
  }

  NODE_PTR Parse_use() {
    _in.Expect("%");
    return Look_up(_nodes, "%", _in.Word());
  }

  void Parse_field(const FIELD_INFO& field, FIELDS& fields) {
    if (!_in.Accept(field.name)) {
      if (field.kind != FIELD_KIND::INT_LIST && field.kind != FIELD_KIND::EXPR_LIST) _in.Expect(field.name);
      fields.Ints({});
      return;
    }
    _in.Expect("=");
    std::vector<int64_t> ints;
    switch (field.kind) {
      case FIELD_KIND::INT: fields.Int(_in.Integer()); break;
      case FIELD_KIND::REAL: fields.Real(_in.Number(DTYPE::F64).real); break;
      case FIELD_KIND::EXPR: fields.Expr(Parse_factor(0)); break;
      case FIELD_KIND::EXPR_LIST: fields.Exprs(Parse_exprs()); break;
      case FIELD_KIND::STR: fields.Str(_in.String()); break;
      case FIELD_KIND::INT_LIST:
        _in.List("[", "]", [&] { ints.push_back(_in.Integer()); });
        fields.Ints(ints);
        break;
      case FIELD_KIND::FUNC:
        _in.Expect("@");
        fields.Func(*Look_up(_funcs, "@", _in.Word()));
        break;
      default: _in.Expect("$"); fields.Sym(Look_up(_locals, "$", _in.Word()));
    }
  }

  LEXER Skip_constant(const FIELD_INFO& field) {
    if (!_in.Accept(field.name)) return LEXER("[]");
    _in.Expect("=");
    const LEXER start = _in;
    if (_in.Accept("file")) {
      Parse_location();
    } else {
      _in.List("[", "]", [&] { _in.Number(DTYPE::F64); });
    }
    return start;
  }

  STORED_CONSTANT Parse_location() {
    _in.Expect("(");
    std::string file = _in.String();
    _in.Expect(",");
    const uint64_t offset = _in.Unsigned();
    _in.Expect(")");
    return {std::move(file), offset};
  }

  CONST_ID Parse_constant(TYPE_PTR type) {
    if (_in.Accept("file")) {
      const STORED_CONSTANT stored = Parse_location();
      return Within([&] { return Quote(stored.file); },
                    [&] {
                      if (!_files.contains(stored.file)) _files[stored.file] = Map_companion(_path, stored.file);
                      const auto size = static_cast<size_t>(type.Bytes().Evaluate({}));
                      return _glob.New_constant(type, _files[stored.file].Slice(stored.offset, size), stored);
                    });
    }
    std::vector<std::byte> bytes;
    const auto size = static_cast<size_t>(Size_of(type.Dtype()));
    _in.List("[", "]", [&] {
      bytes.resize(bytes.size() + size);
      Write_element(type.Dtype(), _in.Number(type.Dtype()), &bytes[bytes.size() - size]);
    });
    return _glob.New_constant(type, BLOB(std::move(bytes)));
  }

  template <typename OWNER>
  void Parse_attrs(const OWNER& owner) {
    if (_in.Peek() != '{') return;
    _in.List("{", "}", [&] {
      const std::string key = _in.Word_or_string();
      _in.Expect("=");
      const STR_ID value = Parse_value();
      owner.Set_attr_id(owner.Attr_tab().With(owner.Attr_id(), _glob.Strings().Intern(key), value));
    });
  }

  STR_ID Parse_value() {
    STR_TAB& strings = _glob.Strings();
    if (_in.Peek() == '"') return strings.Intern(_in.String());
    if (_in.Peek() == '[') {
      SOURCE_TAB& sources = _glob.Sources();
      ORIGIN_ID origin;
      _in.List("[", "]",
               [&] { origin = sources.Union(origin, sources.Origin(Look_up(_sources, "source ", _in.Word()))); });
      return strings.Intern({reinterpret_cast<const char*>(&origin), sizeof origin}, STR_KIND::ORIGIN);
    }
    for (const STR_KIND kind :
         {STR_KIND::BOOL, STR_KIND::I32, STR_KIND::I64, STR_KIND::U32, STR_KIND::U64, STR_KIND::F32, STR_KIND::F64}) {
      if (!_in.Accept(Name_of(kind))) continue;
      const DTYPE dtype = Find_dtype(Name_of(kind)).value();
      std::string bytes(static_cast<size_t>(Size_of(dtype)), '\0');
      _in.Expect("(");
      Write_element(dtype, _in.Number(dtype), reinterpret_cast<std::byte*>(bytes.data()));
      _in.Expect(")");
      return strings.Intern(bytes, kind);
    }
    Fail("expected a string, a list of sources, or a typed number such as i64(3)");
  }

  TYPE_PTR Parse_type() {
    if (_in.Accept("none")) return _glob.None_type();
    const bool is_index = _in.Accept("index");
    const std::string_view word = is_index ? "i64" : _in.Word();
    const auto dtype = Find_dtype(word);
    if (!dtype) Fail("there is no type `{}`", word);
    EXPR size;
    if (_in.Accept("<")) {
      size = Parse_expr();
      _in.Expect(">");
    }
    if (is_index) return _glob.Index_type(size);
    if (size) {
      const int64_t lanes = size.Constant().value_or(0);
      if (lanes != 4 && lanes != 8 && lanes != 16) Fail("a vector has 4, 8 or 16 lanes");
      return _glob.Vector_type(*dtype, static_cast<int>(lanes));
    }
    if (_in.Accept("*")) return _glob.Pointer_type(*dtype);
    return _in.Peek() == '[' ? _glob.Tensor_type(*dtype, Parse_exprs()) : _glob.Scalar_type(*dtype);
  }

  EXPRS Parse_exprs() {
    EXPRS exprs;
    _in.List("[", "]", [&] { exprs.push_back(Parse_expr()); });
    return exprs;
  }

  EXPR Parse_expr(int depth = 0) {
    for (EXPR sum = Parse_term(depth);;) {
      const bool is_added = _in.Accept("+");
      if (!is_added && !_in.Accept("-")) return sum;
      sum = is_added ? sum + Parse_term(depth) : sum - Parse_term(depth);
    }
  }

  EXPR Parse_term(int depth) {
    for (EXPR product = Parse_factor(depth);;) {
      if (_in.Accept("*")) {
        product = product * Parse_factor(depth);
      } else if (_in.Accept("/")) {
        product = product / Parse_factor(depth);
      } else if (_in.Accept("%")) {
        product = product % Parse_factor(depth);
      } else {
        return product;
      }
    }
  }

  EXPR Parse_factor(int depth) {
    constexpr int MAX_DEPTH = 200;
    if (depth > MAX_DEPTH) Fail("the expression nests more than {} deep", MAX_DEPTH);
    if (_in.Accept("-")) return -Parse_factor(depth + 1);
    if (_in.Peek() >= '0' && _in.Peek() <= '9') return _glob.Int(_in.Integer());
    if (_in.Peek() == '%') {
      const NODE_PTR node = Parse_use();
      if (!node.Type().Is(TYPE_KIND::INDEX)) Fail("an expression can name only nodes of index type");
      return node.Var();
    }
    const std::string name = _in.Peek() == '(' ? "" : _in.Word_or_string();
    if (_in.Peek() != '(') return Look_up(_dims, "dimension ", name);
    EXPRS arguments;
    _in.List("(", ")", [&] { arguments.push_back(Parse_expr(depth + 1)); });
    if (name.empty() && arguments.size() == 1) return arguments[0];
    if ((name != "min" && name != "max") || arguments.size() != 2) Fail("expected (a), min(a, b) or max(a, b)");
    return name == "min" ? Min(arguments[0], arguments[1]) : Max(arguments[0], arguments[1]);
  }

  LEXER _in;
  std::string _path;
  GLOB_SCOPE& _glob;
  NAMES<EXPR> _dims;
  NAMES<SOURCE_ID> _sources;
  NAMES<const FUNC_SCOPE*> _funcs;
  NAMES<BLOB> _files;
  NAMES<NODE_PTR> _nodes;
  NAMES<SYM_PTR> _locals;
};

}  // namespace

PROGRAM Parse_air(std::string_view text, const std::string& path) {
  auto program = std::make_unique<GLOB_SCOPE>();
  PARSER(text, path, *program).Parse();
  Within([&] { return path; }, [&] { Verify(program->Entry()); });
  return program;
}

PROGRAM Read_air(const std::string& path) {
  const BLOB file = Within([&] { return path; }, [&] { return BLOB::Map_file(path); });
  return Parse_air(file.Text(), path);
}

}  // namespace air
