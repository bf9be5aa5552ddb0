#include "air/base/file.h"
#include "air/ir/type_parser.h"

namespace air {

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
