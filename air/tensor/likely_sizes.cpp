#include "air/tensor/likely_sizes.h"

#include <algorithm>
#include <cmath>

#include "air/ir/section.h"

namespace air {

LIKELY_SIZES::LIKELY_SIZES(const FUNC_SCOPE& entry) : _glob(&entry.Glob()), _given(_glob->Given_dims().size()) {
  constexpr double IMAGE_ELEMENTS = 3 * 224 * 224;
  constexpr int64_t TOKENS = 128;
  const int64_t batch = Has_section(entry, SECTION::UPDATE) ? 16 : 1;
  const auto guess = [&](EXPR size, int64_t value) {
    for (const DIM_ID dim : size.Dims()) {
      if (dim.Value() < _given.size() && _given[dim.Value()] == 0) _given[dim.Value()] = std::max<int64_t>(value, 1);
    }
  };
  for (const NODE_PTR input : entry.Nodes(OPCODE::PARAM)) {
    EXPRS shape = input.Type().Is(TYPE_KIND::TENSOR) ? input.Shape() : EXPRS();
    if (shape.size() > 1 && !shape[0].Constant()) guess(std::exchange(shape[0], shape[0].Lift(1)), batch);
    double left = input.Dtype() == DTYPE::I64 || input.Dtype() == DTYPE::I32 ? TOKENS : IMAGE_ELEMENTS;
    double unknown = 0;
    for (const EXPR size : shape) {
      left /= static_cast<double>(std::max<int64_t>(size.Constant().value_or(1), 1));
      unknown += size.Constant() ? 0 : 1;
    }
    for (const EXPR size : shape) guess(size, unknown == 0 ? 1 : std::llround(std::pow(left, 1 / unknown)));
  }
  for (size_t i = 0; i < _given.size(); ++i)
    _given[i] = std::clamp(_given[i] == 0 ? TOKENS : _given[i], _glob->Dims()[i].min, _glob->Dims()[i].max);
}

const std::vector<int64_t>& LIKELY_SIZES::Dims(EXPR expr) const {
  if (!expr.Dims().empty() && _all.size() != _glob->Dims().size()) _all = _glob->With_bounds(_given);
  return _all;
}

}  // namespace air
