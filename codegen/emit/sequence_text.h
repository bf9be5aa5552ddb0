#pragma once

#include "codegen/emit/dialect.h"

namespace air::codegen {

// A statement, or with a body the opening of a block. Its code holds no comment and no string, and any integer in it
// could as well be a variable. It may return a status, but leaves no block other than its own.
struct STEP {
  std::string code;
  std::string comment = {};  // Whole lines that stand above it.
  std::string label = {};    // What to call it where its code is elsewhere.
  std::optional<std::vector<STEP>> body = {};
};
using STEPS = std::vector<STEP>;

// A function that takes the steps and returns a status of the model `prefix`, after the functions that it calls.
//
// A C compiler's time grows faster than a function's length. So a long sequence is cut into short functions, and if
// most of its steps differ only in their integers, each form is printed once and the integers go into tables.
std::string Sequence_text(const std::string& prefix, const std::string& name, const std::vector<PARAMETER>& parameters,
                          const STEPS& steps);

}  // namespace air::codegen
