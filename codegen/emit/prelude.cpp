#include "codegen/emit/prelude.h"

#include <initializer_list>

#include "air/base/diagnostic.h"
#include "air/base/text.h"
#include "codegen/emit/c_text.h"

namespace air::codegen {

std::string_view Prelude(std::string_view file) {
  const std::initializer_list<std::pair<std::string_view, std::string_view>> files = {
#include "prelude_files.inc"
  };
  for (const auto& [name, text] : files) {
    if (name == file) return text;
  }
  Fail("the prelude has no {}", file);
}

std::string Named_prelude(std::string_view file, std::string_view name) {
  constexpr std::string_view PLACEHOLDER = "model";
  const std::string_view text = Prelude(file);
  std::string out;
  for (size_t at = 0; at < text.size();) {
    const std::string_view rest = text.substr(at);
    const bool starts_word = at == 0 || !Is_word_char(text[at - 1]) || text.substr(0, at).ends_with("lib");
    const bool is_file = rest.starts_with("model.") && rest.size() > 6 && Is_word_char(rest[6]);
    if (starts_word && (is_file || rest.starts_with("model_") || rest.starts_with("MODEL_"))) {
      out += rest[0] == 'M' ? Upper_case(name) : std::string(name);
      at += PLACEHOLDER.size();
    } else {
      out += text[at++];
    }
  }
  return out;
}

std::string Replace_all(std::string_view text, std::string_view marker, std::string_view replacement) {
  std::string out;
  for (size_t at = text.find(marker); at != std::string_view::npos; at = text.find(marker)) {
    out.append(text.substr(0, at)).append(replacement);
    text.remove_prefix(at + marker.size());
  }
  return out.append(text);
}

}  // namespace air::codegen
