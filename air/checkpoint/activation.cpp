#include <map>
#include <numbers>

#include "air/base/text.h"
#include "air/checkpoint/description.h"

namespace air::checkpoint {
namespace {

SCALAR Silu(SCALAR x) { return x / (1 + Exp(-x)); }
SCALAR Gelu(SCALAR x) { return Apply(OPCODE::GELU, {x}); }
SCALAR Tanh(SCALAR x) { return Apply(OPCODE::TANH, {x}); }

SCALAR Gelu_by_tanh(SCALAR x) {
  return 0.5 * x * (1 + Tanh(std::numbers::sqrt2 * std::numbers::inv_sqrtpi * (x + 0.044715 * x * x * x)));
}

}  // namespace

ACTIVATION Find_activation(const std::string& name) {
  const std::map<std::string_view, ACTIVATION> known = {
      {"silu", Silu},
      {"swish", Silu},
      {"gelu", Gelu},
      {"gelu_python", Gelu},
      {"gelu_new", Gelu_by_tanh},
      {"gelu_pytorch_tanh", Gelu_by_tanh},
      {"gelu_fast", Gelu_by_tanh},
      {"gelu_accurate", Gelu_by_tanh},
      {"quick_gelu", [](SCALAR x) { return x / (1 + Exp(-1.702 * x)); }},
      {"relu", [](SCALAR x) { return Max(x, 0); }},
      {"relu2", [](SCALAR x) { return Max(x, 0) * Max(x, 0); }},
      {"tanh", Tanh},
  };
  const auto found = known.find(name);
  if (found != known.end()) return found->second;
  Fail("the activation {} is unknown; airc knows {}", Quote(name),
       Join(known, ", ", [](const auto& entry) { return std::string(entry.first); }));
}

}  // namespace air::checkpoint
