// ggml's K-quants: blocks of 256 weights, whose parts each have a small integer that multiplies the block's f16 scale.
#include <numeric>
#include <tuple>

#include "air/format/rounding.h"

namespace air {
namespace {

using namespace rounding;  // NOLINT(google-build-using-namespace)

// For each column, weight = level * scale + offset, with the squared error of that.
struct PART_FIT {
  void Keep_better(const PART_FIT& other) {
    for (size_t i = 0; i < PANEL; ++i) {
      if (other.error[i] < error[i])
        std::tie(scale[i], offset[i], error[i]) = std::tie(other.scale[i], other.offset[i], other.error[i]);
    }
  }
  ROW Inverse() const {
    ROW inverse;
    for (size_t i = 0; i < PANEL; ++i) inverse[i] = std::isnormal(scale[i]) ? 1 / scale[i] : 0;
    return inverse;
  }

  ROW scale{}, offset{}, error{};
};

using STEP_VALUES = std::array<float, FORMAT::MAX_GROUP>;

// How much more each step's error counts than a usual one's. Training leaves little variance among the weights that
// meet a very large input feature, so that variance estimates the feature's size without any calibration data.
STEP_VALUES Importances(std::span<const ROW> weights) {
  constexpr float CHANCE = 4;    // A panel is a small sample, so a smaller ratio means nothing.
  constexpr float LIMIT = 1024;  // The other steps must still count in sums of floats.
  STEP_VALUES variances{};
  for (size_t step = 0; step < weights.size(); ++step) {
    const float mean = std::accumulate(weights[step].begin(), weights[step].end(), 0.0F) / PANEL;
    ROW squares;
    for (size_t i = 0; i < PANEL; ++i) squares[i] = (weights[step][i] - mean) * (weights[step][i] - mean);
    variances[step] = std::accumulate(squares.begin(), squares.end(), 0.0F);
  }
  STEP_VALUES sorted = variances;
  const auto steps = std::ssize(weights);
  std::nth_element(sorted.begin(), sorted.begin() + steps / 2, sorted.begin() + steps);
  const float usual = sorted[weights.size() / 2] / CHANCE;
  STEP_VALUES importances;
  importances.fill(1);
  for (size_t step = 0; step < weights.size(); ++step) {
    if (std::isnormal(usual) && variances[step] < usual)
      importances[step] = usual / std::max(variances[step], usual / LIMIT);
  }
  return importances;
}

// The weights of one part. Large ones matter more to a model than their share of the squared error says.
class BLOCK_PART {
 public:
  BLOCK_PART(std::span<const ROW> weights, LEVELS levels)
      : _weights(weights), _levels(levels), _importances(Importances(weights)) {
    ROW squares{};
    for (const ROW& row : weights) {
      for (size_t i = 0; i < PANEL; ++i) squares[i] += row[i] * row[i] / static_cast<float>(weights.size());
    }
    for (size_t step = 0; step < weights.size(); ++step) {
      for (size_t i = 0; i < PANEL; ++i) {
        const float x = weights[step][i];
        const float share = _shares[step][i] =
            _importances[step] * (std::isnormal(squares[i]) ? 1 + std::abs(x) / std::sqrt(squares[i]) : 1);
        _total[i] += share;
        _sum[i] += share * x;
        _squares[i] += share * x * x;
      }
    }
  }

  // Tries several places for the ends of the range, and fits a scale and an offset to the levels of each.
  PART_FIT Best_fit() const {
    ROW from{};
    ROW to = Has_offset() ? _weights[0] : Extremes(_weights);
    for (const ROW& row : Has_offset() ? _weights : std::span<const ROW>()) {
      for (size_t i = 0; i < PANEL; ++i) from[i] = std::min(from[i], row[i]), to[i] = std::max(to[i], row[i]);
    }
    PART_FIT best;
    best.error = _squares;
    for (const float beyond : {0.0F, -1.0F, -0.6F, -0.3F, 0.3F, 0.6F, 0.9F, 1.3F}) {
      PART_FIT start;
      for (size_t i = 0; i < PANEL; ++i) {
        start.scale[i] = (to[i] - from[i]) / (Has_offset() ? _levels.highest + beyond : _levels.lowest - beyond);
        start.offset[i] = Has_offset() ? from[i] + start.scale[i] * beyond / 2 : 0;
      }
      best.Keep_better(Refitted(start));
    }
    best.Keep_better(Refitted(best));
    return best;
  }

  // How far from the nearest factor to look for a scale. If one step outweighs the rest, a coarser scale that puts a
  // level right on its weight wins. An offset does that without changing the scale.
  int Reach() const { return !Has_offset() && std::ranges::max(_importances) > 4 ? 16 : 1; }

  ROW Errors(const PART_FIT& fit) const {
    const ROW inverse = fit.Inverse();
    ROW errors{};
    for (size_t step = 0; step < _weights.size(); ++step) {
      for (size_t i = 0; i < PANEL; ++i) {
        const float x = _weights[step][i] - fit.offset[i];
        const float error = _levels.Of(x, inverse[i]) * fit.scale[i] - x;
        errors[i] += _shares[step][i] * error * error;
      }
    }
    return errors;
  }

  void Write_levels(const PART_FIT& fit, std::span<UNPACKED_BLOCK::BYTES> levels) const {
    const ROW inverse = fit.Inverse();
    for (size_t step = 0; step < _weights.size(); ++step) {
      UNPACKED_BLOCK::BYTES own;
      for (size_t i = 0; i < PANEL; ++i)
        own[i] = static_cast<uint8_t>(_levels.Of(_weights[step][i] - fit.offset[i], inverse[i]) - _levels.lowest);
      levels[step] = own;
    }
  }

 private:
  bool Has_offset() const { return _levels.lowest == 0; }

  // By least squares, for the levels that `start` gives. An offset is never positive.
  PART_FIT Refitted(const PART_FIT& start) const {
    const ROW inverse = start.Inverse();
    ROW levels{};
    ROW squares{};
    ROW products{};
    for (size_t step = 0; step < _weights.size(); ++step) {
      for (size_t i = 0; i < PANEL; ++i) {
        const float level = _levels.Of(_weights[step][i] - start.offset[i], inverse[i]);
        const float shared = _shares[step][i] * level;
        levels[i] += shared;
        squares[i] += shared * level;
        products[i] += shared * _weights[step][i];
      }
    }
    PART_FIT fit;
    for (size_t i = 0; i < PANEL; ++i) {
      const float spread = _total[i] * squares[i] - levels[i] * levels[i];
      const float offset = spread > 1 ? (squares[i] * _sum[i] - levels[i] * products[i]) / spread : start.offset[i];
      fit.offset[i] = Has_offset() ? std::min(offset, 0.0F) : 0;
      fit.scale[i] = squares[i] > 0 ? (products[i] - fit.offset[i] * levels[i]) / squares[i] : 0;
      fit.error[i] = _squares[i] - fit.scale[i] * products[i] -
                     fit.offset[i] * (2 * _sum[i] - fit.offset[i] * _total[i] - fit.scale[i] * levels[i]);
    }
    return fit;
  }

  std::span<const ROW> _weights;
  LEVELS _levels;
  STEP_VALUES _importances;
  std::array<ROW, FORMAT::MAX_GROUP> _shares{};
  ROW _total{}, _sum{}, _squares{};
};

// The f16 of which `factor` times is the greatest in magnitude of a member of the fits.
ROW Unit_of_factors(const std::vector<PART_FIT>& fits, ROW PART_FIT::*member, float factor) {
  std::vector<ROW> rows(fits.size());
  std::ranges::transform(fits, rows.begin(), member);
  ROW units = Extremes(rows);
  for (float& unit : units) unit = As_f16(unit / factor);
  return units;
}

// The nearest factors are not always the best, since the levels are then chosen anew. So their neighbours are tried.
void Quantise_parts(std::span<const ROW> weights, UNPACKED_BLOCK& block, LEVELS levels, LEVELS factors) {
  const size_t steps = weights.size() / block.factors.size();
  const bool has_offsets = !block.offset_factors.empty();
  std::vector<BLOCK_PART> parts;
  std::vector<PART_FIT> fits;
  parts.reserve(block.factors.size());
  for (size_t first = 0; first < weights.size(); first += steps)
    fits.push_back(parts.emplace_back(weights.subspan(first, steps), levels).Best_fit());
  block.scales = Unit_of_factors(fits, &PART_FIT::scale, has_offsets ? factors.highest : factors.lowest);
  block.zeros = Unit_of_factors(fits, &PART_FIT::offset, factors.highest);
  const auto factor = [&](float value, float unit, int beside) {
    return unit == 0 ? 0 : factors.Of(value / unit + static_cast<float>(beside), 1);
  };
  for (size_t part = 0; part < parts.size(); ++part) {
    PART_FIT best;
    best.error.fill(HUGE_VALF);
    const int reach = parts[part].Reach();
    const int side = 2 * reach + 1;
    for (int neighbour = 0; neighbour < (has_offsets ? side * side : side); ++neighbour) {
      PART_FIT tried;
      for (size_t i = 0; i < PANEL; ++i) {
        tried.scale[i] = block.scales[i] * factor(fits[part].scale[i], block.scales[i], neighbour % side - reach);
        tried.offset[i] = block.zeros[i] * factor(fits[part].offset[i], block.zeros[i], neighbour / side - reach);
      }
      tried.error = parts[part].Errors(tried);
      best.Keep_better(tried);
    }
    for (size_t i = 0; i < PANEL; ++i) {
      block.factors[part][i] = static_cast<int8_t>(factor(best.scale[i], block.scales[i], 0));
      if (has_offsets) block.offset_factors[part][i] = static_cast<int8_t>(factor(best.offset[i], block.zeros[i], 0));
    }
    parts[part].Write_levels(best, std::span(block.levels).subspan(part * steps, steps));
  }
}

template <int HIGHEST>
void Quantise_with_offsets(std::span<const ROW> weights, UNPACKED_BLOCK& block) {
  Quantise_parts(weights, block, {0, HIGHEST}, {0, 63});
}

void Quantise_q6_k(std::span<const ROW> weights, UNPACKED_BLOCK& block) {
  Quantise_parts(weights, block, {-32, 31}, {-128, 127});
}

}  // namespace

std::vector<FORMAT> K_formats() {
  using enum DTYPE;
  // clang-format off
  return {
    // name  real block bits signed zero rounds quantise                  high offsets part table finer
    {"q4_k", F16, 256,  4,   false, F16, true,  Quantise_with_offsets<15>, 0,  true,   32,  {},   "q6_k"},
    {"q5_k", F16, 256,  4,   false, F16, true,  Quantise_with_offsets<31>, 1,  true,   32,  {},   "q6_k"},
    {"q6_k", F16, 256,  4,   false, {},  true,  Quantise_q6_k,             2,  false,  16},
  };
  // clang-format on
}

}  // namespace air
