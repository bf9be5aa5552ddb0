#include "air/tflite/variables.h"

#include <algorithm>

#include "air/base/text.h"
#include "air/tensor/control.h"

namespace air::tflite {

void VARIABLES::Initialise(const std::string& name, NODE_PTR constant) {
  VARIABLE& variable = _variables[name];
  if (!variable.state) variable.initial = constant;
}

VARIABLES::VARIABLE& VARIABLES::Declared(const std::string& name, TYPE_PTR type) {
  constexpr int64_t STATE_ALIGNMENT = 64;
  VARIABLE& variable = _variables[name];
  for (const NODE_PTR known : {variable.initial, variable.state}) {
    if (known && known.Type().Bare() != type.Bare())
      Fail("the variable {} is {}, not {}", Quote(name), known.Type().Text(), type.Text());
  }
  if (variable.state) return variable;
  variable.state = _build.State(name, type.Bare(), _bytes);
  _bytes += Round_up(type.Bytes(), STATE_ALIGNMENT).Evaluate({});
  const auto is_zero = [](std::byte part) { return part == std::byte{}; };
  // Anything but stored bytes may be far larger than the file.
  if (variable.initial && variable.initial.Is(OPCODE::CONSTANT) &&
      std::ranges::all_of(variable.initial.Constant().Bytes(), is_zero))
    variable.initial = {};
  return variable;
}

NODE_PTR VARIABLES::Toggled(const VARIABLE& variable, NODE_PTR value) {
  if (!variable.initial) return value;
  const DTYPE bits = value.Dtype() == DTYPE::F32 ? DTYPE::U32 : value.Dtype();
  return _build.Map({variable.initial, value}, [&](SCALAR initial, SCALAR own) {
    const SCALAR a = Bitcast(initial, bits);
    const SCALAR b = Bitcast(own, bits);
    return Bitcast(Or(a, b) - And(a, b), value.Dtype());
  });
}

// The copy keeps fusion from moving the read past an assignment.
NODE_PTR VARIABLES::Read(const std::string& name, TYPE_PTR type) {
  VARIABLE& variable = Declared(name, type);
  if (!variable.value) variable.value = Mutable(_build, Toggled(variable, variable.state));
  return variable.value;
}

void VARIABLES::Assign(const std::string& name, NODE_PTR value) {
  VARIABLE& variable = Declared(name, value.Type());
  const NODE_PTR stored = Toggled(variable, value);
  variable.state = _build.Compute(value.Shape(), [&](BODY_BUILDER& body, const EXPRS& at) {
    return body.Place(variable.state, at, body.Load(stored, at));
  });
  variable.value = value;
}

}  // namespace air::tflite
