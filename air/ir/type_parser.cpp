#include "air/ir/type_parser.h"

#include <algorithm>

#include "air/base/file.h"
#include "air/ir/text.h"

namespace air {

bool TYPE_PATTERN::Is_open() const {
  return Is_tensor() && (!shape || std::ranges::any_of(*shape, [](EXPR size) { return !size; }));
}

TYPE_PTR TYPE_PATTERN::With_shape(const EXPRS& sizes) const {
  if (shape &&
      !std::ranges::equal(*shape, sizes, [](EXPR written, EXPR size) { return !written || written == size; })) {
    Fail("the shape is written as [{}], but is {}",
         Join(*shape, ", ", [](EXPR size) { return size ? size.Text() : "-1"; }), Shape_text(sizes));
  }
  const TYPE_PTR result = type.Glob().Tensor_type(type.Dtype(), sizes).With(attrs);
  if (is_contiguous && *is_contiguous != result.Is_contiguous())
    Fail("is_contiguous={} contradicts the strides of {}", *is_contiguous, result.Text());
  return result;
}

TYPE_PTR TYPE_PATTERN::Closed() const {
  if (!Is_tensor()) return type;
  if (!shape) return type.With(attrs);
  if (Is_open()) Fail("a size of -1 needs a parameter to stand for it, or a node to infer it from");
  return With_shape(*shape);
}

TYPE_PARSER::TYPE_PARSER(std::string_view text, GLOB_SCOPE& glob) : in(text), _glob(glob) {
  dims.insert(glob.Dim_aliases().begin(), glob.Dim_aliases().end());
  for (size_t i = 0; i < glob.Dims().size(); ++i) dims[glob.Dims()[i].name] = glob.Dim(DIM_ID(i));
}

void TYPE_PARSER::Fail_undefined(std::string_view sigil, std::string_view name) {
  Fail("{}{} is not defined above", sigil, Printable(name));
}

TYPE_PATTERN TYPE_PARSER::Parse_pattern() {
  if (in.Accept("none")) return {_glob.None_type()};
  const bool is_narrow = in.Accept("index32");
  const bool is_index = is_narrow || in.Accept("index");
  const std::string_view word = is_index ? "i64" : in.Word();
  const auto dtype = Find_dtype(word);
  if (!dtype) Fail("there is no type `{}`", word);
  EXPR size;
  if (in.Accept("<")) {
    size = Parse_expr();
    in.Expect(">");
  }
  if (is_index) return {is_narrow ? _glob.Index32_type(size) : _glob.Index_type(size)};
  if (size) {
    const int64_t lanes = size.Constant().value_or(0);
    if (lanes < 2 || lanes > 64 || (lanes & (lanes - 1)) != 0 || (lanes > 16 && lanes * Size_of(*dtype) > 64))
      Fail("a vector has 2, 4, 8 or 16 lanes, or 32 or 64 if they fit in 64 bytes");
    return {_glob.Vector_type(*dtype, static_cast<int>(lanes))};
  }
  if (in.Accept("*")) return {_glob.Pointer_type(*dtype)};
  if (in.Peek() != '[') return {_glob.Scalar_type(*dtype)};

  TYPE_PATTERN pattern{_glob.Unranked_type(*dtype)};
  if (!in.Accept("[*]")) {
    pattern.shape = Parse_exprs();
    std::replace(pattern.shape->begin(), pattern.shape->end(), _glob.Int(-1), EXPR());
  }
  if (in.Accept("<")) {
    Parse_tensor_attrs(pattern);
    in.Expect(">");
  }
  return pattern;
}

void TYPE_PARSER::Parse_tensor_attrs(TYPE_PATTERN& pattern) {
  Parse_tensor_attr(pattern);
  while (in.Accept(",")) Parse_tensor_attr(pattern);
}

bool TYPE_PARSER::Parse_flag() {
  if (!in.Accept("=") || in.Accept("true") || in.Accept("True") || in.Accept("1")) return true;
  if (!in.Accept("false") && !in.Accept("False") && !in.Accept("0")) Fail("a flag is true or false");
  return false;
}

void TYPE_PARSER::Parse_tensor_attr(TYPE_PATTERN& pattern) {
  TENSOR_ATTRS& attrs = pattern.attrs;
  const std::string_view key = in.Word();
  if (!Is_identifier(key)) Fail("expected a key after the comma; only strides and named_dims hold several values");
  const std::map<std::string_view, bool*> flags = {{"requires_grad", &attrs.requires_grad},
                                                   {"pin_memory", &attrs.pin_memory},
                                                   {"is_lazy", &attrs.is_lazy},
                                                   {"is_distributed", &attrs.is_distributed}};
  if (flags.contains(key)) {
    *flags.at(key) = Parse_flag();
    return;
  }
  if (key == "is_contiguous") {
    pattern.is_contiguous = Parse_flag();
    return;
  }
  if (!Is_tensor_key(key) || key == "dtype" || key == "shape")
    Fail("`{}` is not an attribute that a tensor type takes here", key);
  in.Expect("=");
  if (key == "scale" || key == "zero_point") {
    QUANTISATION quantisation = attrs.quantisation.value_or(QUANTISATION{});
    if (key == "scale") quantisation.scale = in.Number(DTYPE::F64).real;
    if (key == "zero_point") quantisation.zero_point = in.Integer();
    attrs.quantisation = quantisation;
  } else if (key == "strides") {
    attrs.strides = Parse_exprs();
  } else if (key == "storage_offset") {
    attrs.storage_offset = Parse_expr();
  } else if (key == "memory_format") {
    const std::string format = in.Word_or_string();
    if (format != "contiguous" && format != "channels_last")
      Fail("the memory_format {} is not contiguous or channels_last", Quote(format));
    attrs.memory_format = format == "contiguous" ? MEMORY_FORMAT::CONTIGUOUS : MEMORY_FORMAT::CHANNELS_LAST;
  } else if (key == "encoding") {
    const std::string name = in.Word_or_string();
    attrs.encoding = Find_encoding(name).value_or(ENCODING::NONE);
    if (attrs.encoding == ENCODING::NONE)
      Fail("the encoding {} is not f32, f16, bf16, q8, q4 or another known format", Quote(name));
  } else if (key == "device") {
    attrs.device = in.Word_or_string();
    if (in.Accept(":")) attrs.device.append(":").append(in.Word());
  } else {
    attrs.named_dims.clear();
    in.List("[", "]", [&] { attrs.named_dims.push_back(in.Accept("_") ? "" : in.Word_or_string()); });
  }
}

NODE_PTR TYPE_PARSER::Parse_use() {
  in.Expect("%");
  return Look_up(nodes, "%", in.Word());
}

EXPRS TYPE_PARSER::Parse_exprs() {
  EXPRS exprs;
  in.List("[", "]", [&] { exprs.push_back(Parse_expr()); });
  return exprs;
}

EXPR TYPE_PARSER::Parse_expr(int depth) {
  for (EXPR sum = Parse_term(depth);;) {
    const bool is_added = in.Accept("+");
    if (!is_added && !in.Accept("-")) return sum;
    sum = is_added ? sum + Parse_term(depth) : sum - Parse_term(depth);
  }
}

EXPR TYPE_PARSER::Parse_comparison(int depth) {
  const EXPR left = Parse_expr(depth);
  if (in.Accept(">=")) return (left >= Parse_expr(depth)).Value();
  if (in.Accept("<=")) return (left <= Parse_expr(depth)).Value();
  if (in.Accept(">")) return (left > Parse_expr(depth)).Value();
  return in.Accept("<") ? (left < Parse_expr(depth)).Value() : left;
}

EXPR TYPE_PARSER::Parse_term(int depth) {
  for (EXPR product = Parse_factor(depth);;) {
    if (in.Accept("*")) {
      product = product * Parse_factor(depth);
    } else if (in.Accept("/")) {
      product = product / Parse_factor(depth);
    } else if (in.Accept("%")) {
      product = product % Parse_factor(depth);
    } else {
      return product;
    }
  }
}

EXPR TYPE_PARSER::Parse_factor(int depth) {
  constexpr int MAX_DEPTH = 200;
  if (depth > MAX_DEPTH) Fail("the expression nests more than {} deep", MAX_DEPTH);
  if (in.Accept("-")) return -Parse_factor(depth + 1);
  if (in.Peek() >= '0' && in.Peek() <= '9') return _glob.Int(in.Integer());
  if (in.Peek() == '%') {
    const NODE_PTR node = Parse_use();
    if (!node.Type().Is(TYPE_KIND::INDEX)) Fail("an expression can name only nodes of index type");
    return node.Var();
  }
  const std::string name = in.Peek() == '(' ? "" : in.Word_or_string();
  if (in.Peek() != '(') return Look_up(dims, "dimension ", name);
  EXPRS arguments;
  in.List("(", ")", [&] { arguments.push_back(Parse_comparison(depth + 1)); });
  if (name.empty() && arguments.size() == 1) return arguments[0];
  if (name == "select" && arguments.size() == 3) return Select(arguments[0] > 0, arguments[1], arguments[2]);
  if ((name != "min" && name != "max") || arguments.size() != 2)
    Fail("expected (a), min(a, b), max(a, b) or select(a < b, c, d)");
  return name == "min" ? Min(arguments[0], arguments[1]) : Max(arguments[0], arguments[1]);
}

TYPE_PTR With_attrs_text(TYPE_PTR type, std::string_view text) {
  TYPE_PARSER parser(text, type.Glob());
  TYPE_PATTERN pattern{type.Glob().Unranked_type(type.Dtype()), std::nullopt, type.Tensor_attrs()};
  parser.Parse_tensor_attrs(pattern);
  if (!parser.in.At_end()) parser.in.Expect(",");
  return type.Is(TYPE_KIND::UNRANKED) ? pattern.Closed() : pattern.With_shape(type.Shape());
}

std::pair<int64_t, int64_t> VALUE_PARSER::Parse_pair() {
  in.Expect("[");
  const int64_t first = in.Integer();
  in.Expect(",");
  const int64_t second = in.Integer();
  in.Expect("]");
  return {first, second};
}

void VALUE_PARSER::Parse_source() {
  const std::string_view number = in.Word();
  SOURCE_OP op{in.String(), in.String()};
  for (const auto& [label, items] :
       {std::pair{"tags", &op.tags}, {"aliases", &op.aliases}, {"inputs", &op.inputs}, {"outputs", &op.outputs}}) {
    if (in.Accept(label)) in.List("[", "]", [this, list = items] { list->push_back(in.String()); });
  }
  if (in.Accept("bytes")) std::tie(op.file_offset, op.file_size) = Parse_pair();
  const SOURCE_ID id = _glob.Sources().Add(std::move(op));
  Define(_sources, "source ", number, id);
  if (!in.Accept("removed")) return;
  for (const REMOVAL reason : {REMOVAL::DEAD, REMOVAL::FOLDED, REMOVAL::IDENTITY}) {
    if (in.Accept(Name_of(reason))) return _glob.Sources().Record_removal(id, reason);
  }
  Fail("expected dead, folded or identity");
}

LEXER VALUE_PARSER::Skip_constant() {
  const LEXER start = in;
  if (in.Accept("file")) {
    Parse_location();
  } else {
    in.List("[", "]", [&] { in.Number(DTYPE::F64); });
  }
  return start;
}

STORED_CONSTANT VALUE_PARSER::Parse_location() {
  in.Expect("(");
  std::string file = in.String();
  in.Expect(",");
  const uint64_t offset = in.Unsigned();
  in.Expect(")");
  return {std::move(file), offset};
}

std::vector<std::byte> VALUE_PARSER::Parse_numbers(DTYPE dtype, std::string_view open, std::string_view close) {
  std::vector<std::byte> bytes;
  const auto size = static_cast<size_t>(Size_of(dtype));
  in.List(open, close, [&] {
    bytes.resize(bytes.size() + size);
    Write_element(dtype, in.Number(dtype), &bytes[bytes.size() - size]);
  });
  return bytes;
}

CONST_ID VALUE_PARSER::Parse_constant(TYPE_PTR type) {
  if (!type.Is(TYPE_KIND::TENSOR)) Fail("a constant needs a tensor type, such as f32[3]");
  if (!in.Accept("file")) {
    const BLOB bytes(Parse_numbers(type.Dtype(), "[", "]"));
    const int64_t count = std::ssize(bytes.Bytes()) / Size_of(type.Dtype());
    if (type.Elements() != count) Fail("{} elements do not make a constant of type {}", count, type.Text());
    return _glob.New_constant(type, bytes);
  }
  const STORED_CONSTANT stored = Parse_location();
  return Within([&] { return Quote(stored.file); },
                [&] {
                  if (!_files.contains(stored.file)) _files[stored.file] = Map_companion(_path, stored.file);
                  const auto size = static_cast<size_t>(type.Bytes().Evaluate({}));
                  return _glob.New_constant(type, _files[stored.file].Slice(stored.offset, size), stored);
                });
}

STR_ID VALUE_PARSER::Parse_value() {
  STR_TAB& strings = _glob.Strings();
  if (in.Peek() == '"') return strings.Intern(in.String());
  if (in.Peek() == '[') {
    SOURCE_TAB& sources = _glob.Sources();
    ORIGIN_ID origin;
    in.List("[", "]", [&] { origin = sources.Union(origin, sources.Origin(Look_up(_sources, "source ", in.Word()))); });
    return Intern_origin(strings, origin);
  }
  if (in.Accept("bytes")) {
    in.Expect("(");
    const std::string type = in.String();
    if (type == ORIGIN_TYPE || Find_dtype(type)) Fail("a value of type {} is not written as bytes", type);
    in.Expect(",");
    const std::string bytes = in.String();
    in.Expect(")");
    return strings.Intern(bytes, type);
  }
  const auto dtype = Is_word_char(in.Peek()) ? Find_dtype(in.Word()) : std::nullopt;
  if (!dtype) Fail("expected a string, a list of sources, or typed numbers such as i64(3) or f32[1, 2]");
  const bool is_array = in.Peek() == '[';
  const std::vector<std::byte> bytes = is_array ? Parse_numbers(*dtype, "[", "]") : Parse_numbers(*dtype, "(", ")");
  if (!is_array && std::ssize(bytes) != Size_of(*dtype)) Fail("parentheses hold one number; an array has brackets");
  return strings.Intern({reinterpret_cast<const char*>(bytes.data()), bytes.size()},
                        std::string(Name_of(*dtype)).append(is_array ? ARRAY_SUFFIX : ""));
}

}  // namespace air
