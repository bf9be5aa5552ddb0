#include "air/tensor/compare.h"

#include <algorithm>
#include <cmath>

#include "air/base/diagnostic.h"
#include "air/format/format.h"
#include "air/ir/precision.h"

namespace air {

DIFFERENCE Compare_tensors(const HOST_TENSOR& actual, const HOST_TENSOR& reference) {
  if (actual.shape != reference.shape)
    Fail("it is {}, but the reference is {}", actual.Type_text(), reference.Type_text());
  DIFFERENCE difference;
  double largest = 0;
  for (size_t at = 0; at < actual.Elements(); ++at) {
    const double got = actual.Real_at(at);
    const double wanted = reference.Real_at(at);
    difference.has_nan = difference.has_nan || std::isnan(got);
    difference.reference_has_nan = difference.reference_has_nan || std::isnan(wanted);
    if (std::isfinite(wanted)) largest = std::max(largest, std::abs(wanted));
    if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
    difference.error = std::max(difference.error, std::isfinite(got - wanted) ? std::abs(got - wanted) : HUGE_VAL);
  }
  if (difference.error > 0) difference.error = largest > 0 ? difference.error / largest : HUGE_VAL;
  return difference;
}

double Usual_tolerance(DTYPE dtype) {
  return !Is_float(dtype) ? 0 : dtype == DTYPE::BF16 ? 5e-2 : dtype == DTYPE::F16 ? 1e-2 : 1e-4;
}

double Rounding_tolerance(const FUNC_SCOPE& func) {
  double tolerance = 0;
  for (const NODE_PTR node : func.Nodes()) {
    // Eight bits for a block are about what bf16 keeps of each element.
    if (Format_of(node.Type().Encoding()).rounds_activations)
      tolerance = std::max(tolerance, 2 * Usual_tolerance(DTYPE::BF16));
    tolerance = std::max(tolerance, PRECISION::Of(node).tolerance);
    if (node.Is(OPCODE::STATE)) tolerance = std::max(tolerance, Usual_tolerance(node.Dtype()));
  }
  return tolerance;
}

}  // namespace air
