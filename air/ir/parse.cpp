#include "air/ir/parse.h"

#include <algorithm>
#include <set>

#include "air/base/text.h"
#include "air/ir/type_parser.h"
#include "air/ir/verify.h"
#include "air/ir/verify_node.h"

namespace air {
namespace {

// What a node's line holds before its type.
struct NODE_HEAD {
  std::string_view name;
  OPCODE opcode;
  NODES operands;
  FIELDS fields;
  std::optional<LEXER> elements = {};       // Of a constant, which can be read only once its type is known.
  std::optional<std::string> new_sym = {};  // The name of a symbol that the node itself declares.
  std::optional<TYPE_PTR> implied_type = {};
};

class PARSER : VALUE_PARSER {
 public:
  PARSER(std::string_view text, std::string path, GLOB_SCOPE& glob, SIZE_OPTIONS& sizes, SHORTHAND shorthand)
      : VALUE_PARSER(text, path, glob), _path(std::move(path)), _glob(glob), _sizes(sizes), _shorthand(shorthand) {}

  void Parse() {
    int64_t version = 0;
    Within([&] { return _path + ":" + in.Position(); },
           [&] {
             if (in.Peek() == '\n') in.End_line();
             if (!in.Accept("air"))
               Fail("expected 'air' and a version, as `airc compile --emit` writes; this is not a .air file");
             version = in.Integer();
             if (version < 1 || version > AIR_FORMAT_VERSION)
               Fail("this is .air version {}; this airc reads versions 1 to {}", version, AIR_FORMAT_VERSION);
             for (in.End_line(); !in.Accept("entry"); in.End_line()) Parse_declaration();
             if (in.Accept("with")) Parse_attrs(_glob.Entry_sym());
             _is_in_entry = true;
             _glob.Set_entry(Parse_func());
             in.End_line();
             if (!in.At_end()) Fail("nothing may follow the entry function");
           });
    for (const auto& dim : _sizes.dims) {
      if (!dims.contains(dim.first)) Fail("{}: the model has no dimension {}", _path, Quote(dim.first));
    }
    for (const auto& shape : _sizes.shapes) {
      if (!_inputs.contains(shape.first)) Fail("{}: the model has no input {}", _path, Quote(shape.first));
    }
    Verify_entry();
    Migrate(_glob, version);
  }

 private:
  // The verifier names nodes by ID; a person needs their lines.
  void Verify_entry() const {
    try {
      Verify(_glob.Entry());
    } catch (const INVALID_NODE& error) {
      const auto place = _places.find({error.func, error.node});
      Fail("{}:{}: {}", _path, place == _places.end() ? "1:1" : place->second.Position(), error.what());
    } catch (const DIAGNOSTIC& error) {
      Fail("{}: {}", _path, error.what());
    }
  }

  void Parse_declaration() {
    if (in.Accept("dim")) {
      DIM_DATA dim{in.Word_or_string()};
      if (in.Peek() == '[') std::tie(dim.min, dim.max) = Parse_pair();
      if (in.Accept("usually")) dim.usual = Parse_expr().Id();
      if (in.Accept("<=")) dim.bound = Parse_expr().Id();
      Declare_dim(dim);
    } else if (in.Accept("require")) {
      const EXPR left = Parse_expr();
      in.Expect(">=");
      const EXPR right = Parse_expr();
      _glob.Require(left - right, in.String());
    } else if (in.Accept("source")) {
      Parse_source();
    } else if (in.Accept("type")) {
      Parse_attrs(Parse_pattern().Closed());
    } else if (in.Accept("global")) {
      Parse_sym(_glob);
    } else if (in.Accept("func")) {
      in.Expect("@");
      const std::string_view name = in.Word();
      const FUNC_SCOPE& func = _glob.Intern_func(Parse_func());
      Define(_funcs, "@", name, &func);
      Record_places(func.Id());
    } else {
      Fail("expected dim, require, source, type, global, func or entry");
    }
  }

  EXPR Declare_dim(DIM_DATA dim) {
    const auto given = _sizes.dims.find(dim.name);
    if (given != _sizes.dims.end() && dim.bound)
      Fail("{} is measured, so its bound is set in the file", Quote(dim.name));
    if (given != _sizes.dims.end() && (given->second.min > dim.max || given->second.max < dim.min)) {
      Fail("dimension {} runs from {} to {}, and --dim asks for a size outside that", Quote(dim.name), dim.min,
           dim.max);
    }
    if (given != _sizes.dims.end())
      dim = {dim.name, std::max(dim.min, given->second.min), std::min(dim.max, given->second.max), {}, dim.usual};
    const EXPR size = given != _sizes.dims.end() && dim.min == dim.max ? _glob.Int(dim.min) : _glob.New_dim(dim);
    Define(dims, "dimension ", dim.name, size);
    if (size.Constant()) _glob.Alias_dim(dim.name, size);
    return size;
  }

  template <typename SCOPE>
  SYM_PTR Parse_sym(SCOPE& scope) {
    const std::string name = in.String();
    in.Expect(":");
    const TYPE_PATTERN pattern = Parse_pattern();
    // What a local leaves open is settled by the param or the result that names it.
    const bool is_deferred = std::is_same_v<SCOPE, FUNC_SCOPE> && pattern.Is_tensor();
    const SYM_PTR sym = scope.New_sym(name, is_deferred && pattern.Is_open() ? pattern.type : pattern.Closed());
    if (is_deferred) _sym_patterns.emplace(sym.Id(), pattern);
    Parse_attrs(sym);
    return sym;
  }

  FUNC_SCOPE Parse_func() {
    FUNC_SCOPE func(_glob);
    in.Expect("{");
    for (in.End_line(); !in.Accept("}"); in.End_line()) {
      const LEXER start = in;
      if (in.Accept("$")) {
        const std::string_view name = in.Word();
        in.Expect("=");
        in.Expect("local");
        Define(_locals, "$", name, Parse_sym(func));
      } else {
        Parse_node(func);
        _lines.resize(func.Size(), start);
      }
    }
    nodes.clear();
    _locals.clear();
    _sym_patterns.clear();
    if (_is_in_entry) Record_places(FUNC_ID());
    return func;
  }

  void Record_places(FUNC_ID func) {
    for (size_t i = 0; i < _lines.size(); ++i) _places.emplace(std::pair(func, NODE_ID(i)), _lines[i]);
    _lines.clear();
  }

  void Parse_node(FUNC_SCOPE& func) {
    std::string_view name;
    if (in.Accept("%")) {
      name = in.Word();
      in.Expect("=");
    }
    const std::string_view word = in.Word();
    const LEXER at_word = in;
    const auto opcode = Find_opcode(word);
    const bool is_shorthand =
        _is_in_entry && (!opcode || (Meta_info(*opcode).domain > OPR_DOMAIN::DAG && opcode != OPCODE::INDEX));
    if (!opcode && !is_shorthand) Fail("there is no opcode `{}`", word);
    NODES operands;
    for (bool more = in.Peek() == '%'; more; more = in.Accept(",")) operands.push_back(Parse_use());
    const NODE_PTR node = is_shorthand ? Parse_shorthand(func, name, at_word, {word, operands, {}, {}, {}})
                                       : Parse_plain(func, {name, *opcode, operands, FIELDS(_glob)});
    if (!name.empty()) Define(nodes, "%", name, node);
  }

  // A node written by hand is its own source operation.
  ORIGIN_ID New_origin(std::string_view type, std::string_view name) {
    return _glob.Sources().Origin(_glob.Sources().Add({std::string(type), std::string(name)}));
  }

  NODE_PTR Parse_shorthand(FUNC_SCOPE& func, std::string_view name, const LEXER& at_word, SHORTHAND_CALL call) {
    while (Is_word_char(in.Peek())) {
      const std::string key(in.Word());
      in.Expect("=");
      call.arguments[key] = in.Peek() == '[' ? Parse_exprs() : EXPRS{Parse_factor()};
    }
    std::optional<TYPE_PATTERN> written;
    if (in.Accept(":")) written = Parse_pattern();
    if (written && !written->Is_tensor()) Fail("`{}` gives a tensor here", call.name);
    if (written) std::tie(call.dtype, call.attrs) = std::pair(written->type.Dtype(), written->attrs);
    const ORIGIN_ID origin = New_origin(call.name, name);
    // An error in the operation points at its name.
    const LEXER rest = std::exchange(in, at_word);
    const NODE_PTR node = _shorthand(func, origin, call);
    in = rest;
    if (written && !Fit(*written, node.Type()).Is_plain())
      Fail("only inputs, outputs and dag views have strides or a storage_offset");
    if (node.Origin() != origin) _glob.Sources().Record_removal(_glob.Sources().Flatten(origin)[0], REMOVAL::IDENTITY);
    Parse_attrs(node);
    return node;
  }

  // What is written, completed from what is inferred.
  static TYPE_PTR Fit(const TYPE_PATTERN& written, TYPE_PTR inferred) {
    if (written.type.Dtype() != inferred.Dtype())
      Fail("the dtype is written as {}, but is {}", Name_of(written.type.Dtype()), Name_of(inferred.Dtype()));
    return inferred.Is(TYPE_KIND::UNRANKED) ? written.Closed() : written.With_shape(inferred.Shape());
  }

  NODE_PTR Parse_plain(FUNC_SCOPE& func, NODE_HEAD head) {
    const OPCODE opcode = head.opcode;
    for (const FIELD_INFO& field : Meta_info(opcode).fields) Parse_field(field, head);
    std::optional<TYPE_PATTERN> written;
    if (in.Accept(":")) written = Parse_pattern();

    SYM_PTR sym;
    if (opcode == OPCODE::PARAM || opcode == OPCODE::RESULT || opcode == OPCODE::OUTPUT) {
      sym = head.new_sym ? func.New_sym(*head.new_sym, _glob.None_type())
                         : func.Sym(SYM_ID(static_cast<size_t>(head.fields.Words()[0])));
      if (head.new_sym) head.fields.Sym(sym);
      if (!written && _sym_patterns.contains(sym.Id())) written = _sym_patterns.at(sym.Id());
    }
    const TYPE_PTR type = Node_type(head, written, sym);
    if (sym && (head.new_sym || sym.Type().Is(TYPE_KIND::UNRANKED))) sym.Set_type(type);
    if (head.elements) {
      std::swap(in, *head.elements);
      head.fields.Constant(Parse_constant(type));
      in = *head.elements;
    }

    const NODE_PTR node = func.New_node(opcode, type, head.operands, head.fields.Words());
    Parse_attrs(node);
    Verify_node(node);
    if (!node.Meta().Has(PROP_ATTR) || node.Origin()) return node;
    const bool is_marker = opcode == OPCODE::RESULT || opcode == OPCODE::KEEP;
    const std::string_view source = opcode == OPCODE::PARAM      ? SOURCE_OP::INPUT
                                    : opcode == OPCODE::CONSTANT ? SOURCE_OP::INITIALIZER
                                                                 : node.Meta().name;
    node.Set_attr(NODE_PTR::ORIGIN_KEY, is_marker ? node.Operand(0).Origin() : New_origin(source, head.name));
    return node;
  }

  TYPE_PTR Node_type(NODE_HEAD& head, const std::optional<TYPE_PATTERN>& written, SYM_PTR sym) {
    if (head.opcode == OPCODE::PARAM && written && written->Is_tensor())
      return Input_type(std::string(sym.Name()), *written);
    if (written && !written->Is_open()) return written->Closed();
    const META_INFO& meta = Meta_info(head.opcode);
    const bool is_like_operand = !head.operands.empty() && meta.domain <= OPR_DOMAIN::DAG && !meta.Has(PROP_BODY) &&
                                 (meta.category != OPR_CAT::STMT || head.opcode == OPCODE::RESULT);
    if (is_like_operand)
      head.implied_type = head.opcode == OPCODE::LAUNCH ? head.operands[0].Type() : head.operands[0].Type().Bare();
    if (!head.implied_type) return written ? written->Closed() : _glob.None_type();
    return written ? Fit(*written, *head.implied_type) : *head.implied_type;
  }

  // An open size becomes a dimension of its own, unless the options fix it.
  TYPE_PTR Input_type(const std::string& name, const TYPE_PATTERN& written) {
    _inputs.insert(name);
    const auto given = _sizes.shapes.find(name);
    if (given != _sizes.shapes.end()) {
      for (size_t axis = 0; written.shape && axis < std::min(written.shape->size(), given->second.size()); ++axis) {
        const EXPR size = (*written.shape)[axis];
        const int64_t value = given->second[axis];
        // The dimension was declared above, so it is fixed by the next attempt.
        if (size && size.As_dim() && size.Range().min <= value && value <= size.Range().max) {
          _sizes.dims[_glob.Dims()[size.As_dim().Value()].name] = {value, value};
        }
      }
      return written.With_shape(_glob.Ints(given->second));
    }
    if (!written.shape) return written.Closed();
    EXPRS shape = *written.shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!shape[axis]) shape[axis] = Declare_dim({fmt::format("{}_dim{}", name, axis)});
    }
    return written.With_shape(shape);
  }

  void Parse_field(const FIELD_INFO& field, NODE_HEAD& head) {
    FIELDS& fields = head.fields;
    if (!in.Accept(field.name)) {
      if (field.kind == FIELD_KIND::INT_OR_ZERO) return void(fields.Int(0));
      if (field.kind != FIELD_KIND::INT_LIST && field.kind != FIELD_KIND::EXPR_LIST) in.Expect(field.name);
      return void(fields.Ints({}));
    }
    in.Expect("=");
    std::vector<int64_t> ints;
    switch (field.kind) {
      case FIELD_KIND::INT:
      case FIELD_KIND::INT_OR_ZERO: fields.Int(in.Integer()); break;
      case FIELD_KIND::REAL: fields.Real(in.Number(DTYPE::F64).real); break;
      case FIELD_KIND::EXPR: fields.Expr(Parse_factor()); break;
      case FIELD_KIND::EXPR_LIST: fields.Exprs(Parse_exprs()); break;
      case FIELD_KIND::STR: fields.Str(in.String()); break;
      case FIELD_KIND::CONSTANT: head.elements = Skip_constant(); break;
      case FIELD_KIND::INT_LIST:
        in.List("[", "]", [&] { ints.push_back(in.Integer()); });
        fields.Ints(ints);
        break;
      case FIELD_KIND::FUNC: {
        in.Expect("@");
        const FUNC_SCOPE& callee = *Look_up(_funcs, "@", in.Word());
        fields.Func(callee);
        if (callee.Size() > 0 && callee.Last().Is(OPCODE::YIELD)) head.implied_type = Yielded_type(callee);
        break;
      }
      default:
        if (in.Peek() == '"') return void(head.new_sym = in.String());
        in.Expect("$");
        fields.Sym(Look_up(_locals, "$", in.Word()));
    }
  }

  std::string _path;
  GLOB_SCOPE& _glob;
  SIZE_OPTIONS& _sizes;
  SHORTHAND _shorthand;
  bool _is_in_entry = false;
  NAMES<const FUNC_SCOPE*> _funcs;
  NAMES<SYM_PTR> _locals;
  std::map<SYM_ID, TYPE_PATTERN> _sym_patterns;
  std::set<std::string> _inputs;
  std::vector<LEXER> _lines;  // Where each node of the current function starts.
  std::map<std::pair<FUNC_ID, NODE_ID>, LEXER> _places;
};

}  // namespace

PROGRAM Parse_program(std::string_view text, const std::string& path, SIZE_OPTIONS sizes, SHORTHAND shorthand) {
  const auto fixed = [&] {
    return std::ranges::count_if(sizes.dims, [](const auto& dim) { return dim.second.min == dim.second.max; });
  };
  while (true) {
    const auto before = fixed();
    auto program = std::make_unique<GLOB_SCOPE>();
    try {
      PARSER(text, path, *program, sizes, shorthand).Parse();
      return program;
    } catch (const DIAGNOSTIC&) {
      if (fixed() == before) throw;
    }
  }
}

}  // namespace air
