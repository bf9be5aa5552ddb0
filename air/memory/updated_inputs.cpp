#include "air/memory/updated_inputs.h"

#include <algorithm>

#include "air/base/diagnostic.h"
#include "air/base/text.h"

namespace air::dag {

NODE_PTR Updated_input(const FUNC_SCOPE& dag, NODE_PTR output) {
  const bool is_output = output.Is(OPCODE::OUTPUT) || output.Is(OPCODE::RESULT);
  const char* name = is_output ? output.Sym().Attr(UPDATES_KEY) : nullptr;
  if (name == nullptr) return {};
  for (size_t id = 0; id < dag.Size(); ++id) {
    const NODE_PTR input = dag.Node(NODE_ID(id));
    if (input.Is(OPCODE::PARAM) && input.Sym().Name() == name && input.Dtype() == output.Dtype() &&
        input.Rank() == output.Rank())
      return input;
  }
  Fail("the output {} updates {}, which is no input of its type", Quote(output.Sym().Name()), Quote(name));
}

NODE_PTR Copied_input(const FUNC_SCOPE& dag, NODE_PTR launch) {
  const NODE_PTR input = Updated_input(dag, launch.Operand(0));
  if (input && launch.Operands(1) != NODES{input})
    Fail("the output {} must start as a copy of {}", Quote(launch.Operand(0).Sym().Name()), Quote(input.Sym().Name()));
  return input;
}

}  // namespace air::dag
