#pragma once

#include <string>

#include "air/tensor/read.h"

namespace air::test {

// A program from the lines of its entry function. It has the dimension `n`, and whatever `declarations` adds.
inline PROGRAM From_text(const std::string& lines, const std::string& declarations = "",
                         const SIZE_OPTIONS& sizes = {}) {
  return Parse_air("air 1\ndim n\n" + declarations + "\nentry {\n" + lines + "\n}\n", "test.air", sizes);
}

// The types of the results, a line each.
inline std::string Result_types(const PROGRAM& program) {
  std::string text;
  for (const NODE_PTR result : program->Entry().Nodes(OPCODE::RESULT))
    text += (text.empty() ? "" : "\n") + result.Type().Text();
  return text;
}

}  // namespace air::test
