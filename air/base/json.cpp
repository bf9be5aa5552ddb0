#include "air/base/json.h"

#include "air/base/blob.h"
#include "air/base/diagnostic.h"

namespace air {
namespace {

template <typename TEXT>
TEXT Without_python_numbers(const TEXT& text, std::string_view stand_in) {
  TEXT out;
  bool is_in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    bool is_replaced = false;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (is_in_string || is_replaced || text.size() - at < word.size() ||
          !std::equal(word.begin(), word.end(), &text[at]))
        continue;
      out.append(stand_in.begin(), stand_in.end());
      at += word.size() - 1;
      is_replaced = true;
    }
    if (is_replaced) continue;
    out += text[at];
    if (text[at] == '"') is_in_string = !is_in_string;
    if (text[at] == '\\' && at + 1 < text.size()) out += text[++at];
  }
  return out;
}

std::u16string Utf16(std::string_view bytes) {
  const size_t high = bytes[0] == '\xff' ? 1 : 0;
  std::u16string text;
  for (size_t at = 2; at + 1 < bytes.size(); at += 2) {
    text += static_cast<char16_t>(static_cast<unsigned char>(bytes[at + high]) << 8U |
                                  static_cast<unsigned char>(bytes[at + 1 - high]));
  }
  return text;
}

}  // namespace

PARSED_JSON Parse_json(std::string_view text, std::string_view not_finite) {
  if (text.empty()) Fail("the file is empty");
  if (text.starts_with("version https://git-lfs")) Fail("this is a Git LFS pointer; fetch it with `git lfs pull`");
  try {
    if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
      return PARSED_JSON::parse(Without_python_numbers(Utf16(text), not_finite));
    return PARSED_JSON::parse(Without_python_numbers(std::string(text), not_finite));
  } catch (const PARSED_JSON::exception& error) {
    constexpr size_t MAX_LENGTH = 200;  // The message quotes the token, however long.
    const std::string_view what = error.what();
    Fail("this is not valid JSON: {}", what.substr(what.find("] ") + 2, MAX_LENGTH));
  }
}

PARSED_JSON Read_json(const std::string& path) { return Parse_json(BLOB::Map_file(path).Text()); }

std::string Json_text(const JSON& json) { return json.dump(1, ' ', false, JSON::error_handler_t::replace) + "\n"; }

void Append(JSON& object, std::string key, JSON value) {
  object.get_ref<JSON::object_t&>().emplace_back(std::move(key), std::move(value));
}

}  // namespace air
