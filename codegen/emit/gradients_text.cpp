#include "codegen/emit/gradients_text.h"

#include <array>

#include "air/base/text.h"
#include "codegen/emit/c_text.h"
#include "codegen/emit/prelude.h"

namespace air::codegen {
namespace {

struct FUNCTION_TEXT {
  SECTION section;
  std::string_view name, comment;
};

// In the order of the header's model_function, from 1 on.
constexpr std::array<FUNCTION_TEXT, 3> ADDED_FUNCTIONS = {{
    {SECTION::BACKWARD, "backward",
     "Takes the outputs' cotangents back to gradients, for the last run that had the context's tape and workspace.\n"
     " * It may be called again. After another run in that workspace, or a change of the weights, it fails as stale."},
    {SECTION::JACOBIAN, "jacobian",
     "Runs the model. Each Jacobian has the axes of an output, and then those of an input."},
    {SECTION::UPDATE, "train_step",
     "Runs the model, and takes one step of the optimiser. The outputs and the loss are from before that step.\n"
     " * The cache is the whole training state: zero it to start from the model's weights, or copy it to save it."},
}};

// Of the tensors that a function takes, in order.
std::vector<size_t> Argument_numbers(const UNIT& unit, SECTION function) {
  std::vector<size_t> numbers;
  const NODES& tensors = unit.tensors;
  for (const OPCODE side : {OPCODE::PARAM, OPCODE::RESULT}) {
    for (size_t i = 0; i < tensors.size(); ++i) {
      const SECTION own = unit.Function_of(tensors[i]);
      if (tensors[i].Is(side) && (own == function || (own == SECTION::RUN && function != SECTION::BACKWARD)))
        numbers.push_back(i);
    }
  }
  return numbers;
}

std::string Function_prototype(const UNIT& unit, const FUNCTION_TEXT& function) {
  std::string text = fmt::format("{0}_status {0}_{1}(\n    const {0}_context* context", unit.name, function.name);
  for (const size_t number : Argument_numbers(unit, function.section)) text += ",\n    " + unit.Parameter(number);
  return text + ")";
}

}  // namespace

std::string Gradient_declarations(const UNIT& unit) {
  if (!Has_sections(unit.entry)) return "";
  std::string text = fmt::format(
      "\n/* With those that the functions below take. */\n#define {0}TENSOR_COUNT {1}\n#define {0}TAPE_SIZES {2}\n\n",
      unit.macro_prefix, unit.tensors.size(), unit.glob.Dims().size() + 1);
  text += Named_prelude("gradients.h", unit.name);
  for (const FUNCTION_TEXT& function : ADDED_FUNCTIONS) {
    if (!Has_section(unit.entry, function.section)) continue;
    text += fmt::format("\n#define {}HAS_{} 1\n/* {} */\n{};\n", unit.macro_prefix, Upper_case(function.name),
                        function.comment, Function_prototype(unit, function));
  }
  return text;
}

std::string Gradient_definitions(const UNIT& unit) {
  if (!Has_sections(unit.entry)) return "";
  const auto function_number = [&](NODE_PTR tensor) {
    const auto* found = std::ranges::find(ADDED_FUNCTIONS, unit.Function_of(tensor), &FUNCTION_TEXT::section);
    return std::to_string(found == ADDED_FUNCTIONS.end() ? 0 : found - ADDED_FUNCTIONS.begin() + 1);
  };
  std::string text =
      fmt::format("\nstatic const unsigned char tensor_functions[] = {{{}}};\n#define AIRC_STAMP_OFFSET {}\n",
                  Join(unit.tensors, ", ", function_number), unit.workspace.reserved - Stamp_bytes(unit.entry));
  if (Has_section(unit.entry, SECTION::UPDATE))
    text += fmt::format("static const int64_t training_header[] = {{{}}};\n", Join(Training_header(unit.glob)));
  text += "\n" + Named_prelude("gradients.c", unit.name);
  for (const FUNCTION_TEXT& function : ADDED_FUNCTIONS) {
    if (!Has_section(unit.entry, function.section)) continue;
    std::vector<std::string> pointers(unit.argument_names.size(), "NULL");
    for (const size_t number : Argument_numbers(unit, function.section))
      pointers[number] = "(void*)" + unit.argument_names[number];
    text += fmt::format(
        "\nAIRC_GATE {0} {{\n  if (!airc_processor_fits()) return {1}ERROR_PROCESSOR;\n  void* const tensors[] = "
        "{{{2}}};\n"
        "  return {3}_call(context, {1}FUNCTION_{4}, tensors);\n}}\n",
        Function_prototype(unit, function), unit.macro_prefix, Join(pointers), unit.name, Upper_case(function.name));
  }
  return text;
}

}  // namespace air::codegen
